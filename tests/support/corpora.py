"""Writes corpus files into the test's folder, and reads them back."""

import json
from pathlib import Path

from training.data.cleaning import PrepareOptions
from training.data.corpus import prepare
from training.data.dialogues import parse_dialogues, read_dialogues
from training.data.folder import SPLITS


def write(texts, encoding="utf-8"):
    for name, text in texts.items():
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_bytes(text.encode(encoding))
    return list(texts)


def read(*names, **options):
    """Every dialogue as `prepare` cleans it, before any is dropped or held out; and the report."""
    report = prepare([Path(n) for n in names], Path("out"), PrepareOptions(**options), (), True)
    return read_dialogues(Path("out/train.jsonl")), report


def turns(*names, **options):
    return [list(dialogue.turns) for dialogue in read(*names, **options)[0]]


def pairs(*names, **options):
    return [(d.turns[i - 1], d.turns[i]) for d in read(*names, **options)[0] for i in d.learn]


def dumps(*rows, **options):
    return "".join(json.dumps(row, ensure_ascii=False, **options) + "\n" for row in rows)


def run(*names, out="out", **options):
    return prepare([Path(name) for name in names], Path(out), PrepareOptions(**options))


def count_pairs(dialogues):
    return sum(len(dialogue.learn) for dialogue in dialogues)


def splits(out="out"):
    texts = [Path(out, name).read_text("utf-8").split("\n") for name in SPLITS]
    return [list(parse_dialogues(lines, out)) for lines in texts]


def learned(dialogues):
    return [(d.turns[i - 1], d.turns[i]) for d in dialogues for i in d.learn]


def numbered(count):
    return dumps(*[[f"q{i}", f"a{i}"] for i in range(count)])
