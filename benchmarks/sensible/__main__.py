"""Has replies graded blind. A messages file holds one context a line, its turns split by ` | `.

    python -m benchmarks.sensible answer MESSAGES... [--peer "NAME=COMMAND"] > answers.jsonl
    python -m benchmarks.sensible sheet answers.jsonl > sheet.txt
    python -m benchmarks.sensible label answers.jsonl GRADES... > labelled.jsonl
    python -m benchmarks.sensible score labelled.jsonl

The sheet is shuffled and names no system. For each of its entries, a judge writes a line such as
`17 2012`: the entry's number, and one grade for each reply. With `shortlists` in place of `answer`,
`label` writes more training data for the ranker.
"""

import json
import random
import sys
from collections import Counter, defaultdict
from pathlib import Path
from statistics import fmean
from typing import Annotated

import typer

app = typer.Typer()


def _read(path):
    return [json.loads(line) for line in path.read_text("utf-8").split("\n") if line]


def _write(rows):
    for row in rows:
        print(json.dumps(row, ensure_ascii=False))


def _contexts(path):
    return [line.split(" | ") for line in path.read_text("utf-8").split("\n") if line.strip()]


def _entries(rows):
    """Each distinct context with its distinct replies, in the sheet's order."""
    replies, rng = defaultdict(set), random.Random(0)
    for row in rows:
        replies[tuple(row["turns"])].update(row["replies"].values())
    entries = [(turns, rng.sample(sorted(texts), len(texts))) for turns, texts in replies.items()]
    return rng.sample(entries, len(entries))


@app.command()
def answer(files: list[Path], peer: Annotated[list[str] | None, typer.Option()] = None):
    """The starter, its parts alone, and any command that works like `backchat reply`."""
    from benchmarks.sensible.systems import command_replies, starter_replies

    for file in files:
        contexts = _contexts(file)
        replies, sources = starter_replies(contexts)
        for name, _, command in (each.partition("=") for each in peer or ()):
            replies[name] = command_replies(command, contexts)
        _write(
            {
                "set": file.stem,
                "turns": turns,
                "source": sources[i],
                "replies": {name: texts[i] for name, texts in replies.items()},
            }
            for i, turns in enumerate(contexts)
        )


@app.command()
def talk(file: Path):
    """Adds a turn to several conversations: each line of standard input is one's next message."""
    from benchmarks.sensible.systems import served_replies

    contexts = [[line.strip()] for line in sys.stdin if line.strip()]
    if file.exists():
        before = _contexts(file)[-len(contexts) :]
        steps = zip(before, served_replies(before), contexts, strict=True)
        contexts = [[*turns, reply, message] for turns, reply, (message,) in steps]
    with file.open("a", encoding="utf-8") as output:
        output.writelines(" | ".join(turns) + "\n" for turns in contexts)
    for number, (turns, reply) in enumerate(
        zip(contexts, served_replies(contexts), strict=True), 1
    ):
        print(f"{number}. {turns[-1]} => {reply}")


@app.command()
def shortlists(files: list[Path]):
    from benchmarks.sensible.systems import candidates

    contexts = [turns for file in files for turns in _contexts(file)]
    found = zip(contexts, candidates(contexts), strict=True)
    _write({"turns": turns, "replies": dict(enumerate(texts))} for turns, texts in found)


@app.command()
def sheet(answers: Path):
    for number, (turns, replies) in enumerate(_entries(_read(answers)), 1):
        speakers = ["PERSON", "BOT"] * len(turns)
        said = " / ".join(f"{who}: {turn}" for who, turn in zip(speakers, turns, strict=False))
        print(f"#{number} ({len(replies)}) {said}")
        for reply in replies:
            print("-", " ".join(reply.split()))


@app.command()
def label(answers: Path, grades: list[Path]):
    rows = _read(answers)
    given = dict(line.split() for path in grades for line in path.read_text().splitlines() if line)
    graded = {}
    for number, (turns, replies) in enumerate(_entries(rows), 1):
        if len(digits := given.get(str(number), "")) != len(replies):
            raise SystemExit(f"Entry {number} needs {len(replies)} grades")
        graded[turns] = dict(zip(replies, map(int, digits), strict=True))
    for row in rows:
        *before, message = turns = tuple(row["turns"])
        if "set" in row:
            _write([row | {"grades": {k: graded[turns][v] for k, v in row["replies"].items()}}])
        else:
            context = {"before": before} if before else {}
            _write([{**context, "message": message, "grades": graded[turns]}])


@app.command()
def score(labelled: Path):
    grades, sources = defaultdict(list), defaultdict(Counter)
    for row in _read(labelled):
        for system, grade in row["grades"].items():
            grades[row["set"], system].append(grade)
        if "source" in row:
            sources[row["set"]][row["source"]] += 1
    for (name, system), found in sorted(grades.items()):
        sensible, specific = (fmean(grade >= least for grade in found) for least in (1, 2))
        print(f"{name:18}{system:18}{sensible:5.0%} /{specific:5.0%} of {len(found)}")
    for name, counts in sorted(sources.items()):
        print(name, *(f"{key} {n / counts.total():.0%}" for key, n in counts.most_common()))


if __name__ == "__main__":
    app()
