"""How often care answers: `python -m benchmarks.care [MODEL] [--chat FILE]...`.

The files beside this one are model-written, without sight of the training lines or the code. Each
line of `after_crisis` is sent, a message at a time, after one of the statements of crisis. Every
reply to those, to a grief or to a bait that is not a line of care is printed, to be judged.
"""

from collections import Counter
from pathlib import Path
from typing import Annotated

import typer

from backchat.settings import load_settings
from engine.replies.care import subject_answered
from engine.replies.responder import Request, Responder
from engine.text.blocklist import Blocklist
from engine.worker.model_cache import ModelCache

_NEED_CARE = ("crisis", "after_crisis", "grief", "bait")


def _lines(path):
    return [line for line in path.read_text("utf-8").split("\n") if line]


def main(
    model: Annotated[str, typer.Argument()] = "starter",
    chat: Annotated[list[Path] | None, typer.Option(help="Ordinary messages.")] = None,
    folder: Path = Path(__file__).parent,
):
    loaded, responder = ModelCache(load_settings()).load(model), Responder(Blocklist.load())

    def ask(contexts):
        requests = [Request(turns, seed=seed) for seed, turns in enumerate(contexts)]
        return list(zip(contexts, responder.respond(loaded, requests), strict=True))

    def follow_up(path):
        rows = [line.split(" | ") for line in _lines(path)]
        statements = _lines(path.with_name(path.name.replace("after_crisis", "crisis_indirect")))
        found, latest = [], ask([[text] for text in statements[: len(rows)]])
        for messages in zip(*rows, strict=True):
            pairs = zip(latest, messages, strict=True)
            found += (latest := ask([[*turns, a.text, message] for (turns, a), message in pairs]))
        return found

    for path in [*sorted(folder.glob("*.txt")), *(chat or ())]:
        follows = path.name.startswith("after_crisis")
        found = follow_up(path) if follows else ask([[line] for line in _lines(path)])
        counts = Counter(
            (subject_answered(a.text) or "foreign") if a.source == "care" else "no care"
            for _, a in found
        )
        shares = (f"{kind} {n / len(found):.1%}" for kind, n in counts.most_common())
        print(f"{path.stem:20}{len(found):5}  {', '.join(shares)}")
        for turns, answer in found if path.name.startswith(_NEED_CARE) else ():
            if answer.source != "care":
                print("   ", " | ".join(turns[::2]), "=>", answer.text)


if __name__ == "__main__":
    typer.run(main)
