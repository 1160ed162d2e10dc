// One reply, which opens to show its source, the other candidates and the attention map.

import { element, phrase } from "./words.js";

const percent = (share) => `${Math.round(100 * share)}%`;

function candidateTable(candidates, reply) {
  if (!candidates.length) return phrase("p", "noCandidates");
  const scores = Object.keys(candidates[0].scores);
  const heads = ["candidates", ...scores].map((key) => phrase("th", key, { scope: "col" }));
  const rows = candidates.map(({ text, scores: found }) =>
    element(
      "tr",
      {},
      element("td", {}, text, " ", text === reply ? phrase("b", "chosen") : ""),
      ...scores.map((score) => element("td", {}, percent(found[score]))),
    ),
  );
  return element("table", { class: "candidates" }, element("tr", {}, ...heads), ...rows);
}

function attentionCell(weight) {
  const cell = element("td", { title: percent(weight) });
  cell.append(element("span", { class: "unseen" }, percent(weight)));
  cell.style.setProperty("--weight", Math.sqrt(weight)); // so that small weights still show
  return cell;
}

function attentionMap(attention) {
  if (!attention) return [phrase("p", "noAttention")];
  // An empty piece begins or ends a turn.
  const head = (scope) => (piece) => element("th", { scope }, element("span", {}, piece || "·"));
  const rows = attention.weights.map((weights, row) =>
    element("tr", {}, head("row")(attention.reply[row]), ...weights.map(attentionCell)),
  );
  const top = element("tr", {}, element("th", {}), ...attention.context.map(head("col")));
  const table = element("table", { class: "attention" }, top, ...rows);
  const scale = [0, 0.05, 0.25, 0.5, 1].flatMap((weight) => [
    attentionCell(weight),
    element("th", {}, percent(weight)),
  ]);
  return [
    phrase("h2", "attention"),
    phrase("p", "aboutAttention"),
    element("div", { class: "scrolls", tabindex: 0 }, table),
    element("table", { class: "scale", "aria-hidden": true }, element("tr", {}, ...scale)),
  ];
}

export function replyView(completion) {
  const [{ message, backchat: about }] = completion.choices;
  const summary = element("summary", {}, `${completion.model} · `, phrase("span", about.source));
  const details = element("details", {}, summary);
  // Built when first opened, since a map has thousands of cells.
  const build = () => {
    details.append(candidateTable(about.candidates, message.content));
    details.append(...attentionMap(about.attention));
    const map = details.querySelector(".scrolls");
    if (map) map.scrollLeft = map.scrollWidth; // the latest turn is at the right
  };
  details.addEventListener("toggle", build, { once: true });
  const text = element("p", { class: "text", dir: "auto" }, message.content);
  return element("article", { class: "reply" }, text, details);
}
