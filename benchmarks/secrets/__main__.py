"""python -m benchmarks.secrets SECRETS.jsonl [ORDINARY.jsonl ...] [--show]

A line of SECRETS is {"turns": ["wifi?", "it's hunter2"], "secrets": ["hunter2"]}, where each of
`secrets` is a piece of one turn. A line counts as dropped if no piece is in what `prepare` writes.
ORDINARY files are dialogue files, and each of their turns that is dropped counts as a mistake.
"""

import argparse
import json
import tempfile
from pathlib import Path

from engine.errors import BackchatError
from engine.text.language import fold
from training.data.cleaning import PrepareOptions
from training.data.corpus import prepare
from training.data.dialogues import Dialogue, read_dialogues, write_dialogues
from training.data.secrets.finder import SecretFinder


def written(turns: list[str]) -> str:
    """What is left of a dialogue. Turns around it give its first and its last turn a pair."""
    with tempfile.TemporaryDirectory() as name:
        corpus, out = Path(name, "chat.jsonl"), Path(name, "out")
        write_dialogues(corpus, map(Dialogue.of, [["Hello", "Hi"], ["Hey", *turns, "Right"]]))
        prepare([corpus], out, PrepareOptions(), (), keep_repeats=True)
        return "\n".join(turn for d in read_dialogues(out / "train.jsonl") for turn in d.turns)


def secrets(path: Path, show: bool) -> str:
    rows = [json.loads(line) for line in path.read_text("utf-8").split("\n") if line.strip()]
    dropped = 0
    for row in rows:
        pieces = [fold(piece) for piece in row["secrets"]]
        if not pieces or not all(any(p in fold(turn) for turn in row["turns"]) for p in pieces):
            raise BackchatError(f"Each secret must be a piece of one turn: {row}")
        left = fold(written(row["turns"]))
        if not any(piece in left for piece in pieces):
            dropped += 1
        elif show:
            print("  kept:", row["turns"])
    return f"{path}: {dropped} of {len(rows)} secrets dropped"


def ordinary(path: Path, show: bool) -> str:
    dialogues, finder = read_dialogues(path), SecretFinder()
    dropped = [d.turns[i] for d in dialogues for i in finder.find_in(d)]
    if show:
        print("".join(f"  dropped: {turn}\n" for turn in dropped), end="")
    turns = sum(len(dialogue.turns) for dialogue in dialogues)
    return f"{path}: {len(dropped):,} of {turns:,} turns dropped ({len(dropped) / turns:.2%})"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("secrets", type=Path)
    parser.add_argument("ordinary", type=Path, nargs="*")
    parser.add_argument("--show", action="store_true", help="List the mistakes.")
    arguments = parser.parse_args()
    print(secrets(arguments.secrets, arguments.show))
    for file in arguments.ordinary:
        print(ordinary(file, arguments.show))
