// The conversation. It lives here, and goes whole to the server with each message.

import { replyView } from "./reply.js";
import { element, hasWords, isChinese, phrase, setLanguage } from "./words.js";

const MOST_MESSAGES = 41;
const byId = (id) => document.getElementById(id);
const [log, input, first, second] = ["log", "message", "model", "other"].map(byId);

// One list of messages for each side, so that a checkpoint reads only its own side's replies.
let sides = [[], []];
let sending = Promise.resolve();

class Refusal extends Error {
  constructor({ code, message }) {
    super(message);
    this.code = code;
  }
}

const problemView = (error) =>
  hasWords(error.code) ? phrase("span", error.code) : element("span", {}, error.message);

async function api(path, body) {
  const token = sessionStorage.getItem("token");
  const headers = { "Content-Type": "application/json" };
  if (token) headers.Authorization = `Bearer ${token}`;
  const request = body ? { method: "POST", body: JSON.stringify(body), headers } : { headers };
  const answer = await fetch(`v1/${path}`, request)
    .then((response) => response.json())
    .catch(() => ({ error: { code: "offline" } }));
  if (!answer.error) return answer;
  if (answer.error.code === "invalid_api_key") {
    byId("unlock").hidden = false;
    byId("token").focus();
  }
  throw new Refusal(answer.error);
}

async function listModels() {
  try {
    const names = (await api("models")).data.map((model) => model.id);
    const none = phrase("option", "nobody", { value: "" });
    for (const [select, more] of [[first, []], [second, [none]]]) {
      const chosen = select.value;
      select.replaceChildren(...more, ...names.map((name) => new Option(name, name)));
      if (names.includes(chosen)) select.value = chosen;
    }
    byId("problem").replaceChildren();
    return true;
  } catch (error) {
    byId("problem").replaceChildren(problemView(error));
    return false;
  }
}

async function answer(history, model, text, place) {
  const messages = [...history, { role: "user", content: text }].slice(-MOST_MESSAGES);
  try {
    const completion = await api("chat/completions", { model, messages, explain: true });
    history.splice(0, history.length, ...messages, completion.choices[0].message);
    place.replaceWith(replyView(completion));
  } catch (error) {
    place.className = "reply failed";
    place.replaceChildren(problemView(error));
    input.value ||= text;
  }
}

function send(text) {
  const models = [first.value || "default", second.value].filter(Boolean);
  const places = models.map(() => element("p", { class: "reply waiting" }, "…"));
  const said = element("p", { class: "said", dir: "auto" }, text);
  const exchange = element("section", {}, said, element("div", { class: "replies" }, ...places));
  log.append(exchange);
  exchange.scrollIntoView({ block: "end" });
  const histories = sides;
  sending = sending.then(async () => {
    // A second checkpoint joins the conversation as it stands.
    if (!histories[1].length) histories[1] = [...histories[0]];
    await Promise.all(models.map((model, n) => answer(histories[n], model, text, places[n])));
    if (models.length === 1) histories[1] = [];
    exchange.scrollIntoView({ block: "end" });
    if (!first.value) await listModels();
  });
}

byId("composer").addEventListener("submit", (event) => {
  event.preventDefault();
  const text = input.value.trim();
  input.value = "";
  if (text) send(text);
});

byId("unlock").addEventListener("submit", async (event) => {
  event.preventDefault();
  sessionStorage.setItem("token", byId("token").value.trim());
  byId("token").value = "";
  byId("unlock").hidden = await listModels();
  if (byId("unlock").hidden) input.focus();
});

byId("clear").addEventListener("click", () => {
  sides = [[], []];
  log.replaceChildren();
  input.focus();
  listModels();
});

byId("language").addEventListener("click", () => {
  setLanguage(!isChinese());
  localStorage.setItem("language", isChinese() ? "zh" : "en");
});

setLanguage((localStorage.getItem("language") ?? navigator.language).startsWith("zh"));
listModels();
