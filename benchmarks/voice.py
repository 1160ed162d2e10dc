"""Has voices judged blind: do they make sense, and can the speaker be told?

    backchat prepare cornell/ --speaker KIRK --out kirk        # and so on, for each speaker
    python -m benchmarks.voice answer WORK now kirk alvy --no-care
    python -m benchmarks.voice answer WORK 0.2.0 kirk alvy --command "OLD/bin/backchat"
    python -m benchmarks.voice sheets WORK SHEETS kirk:alvy alvy:kirk
    python -m benchmarks.voice score WORK SHEETS

`answer` holds out some of each speaker's dialogues, trains on the rest, and has every voice and
the starter answer every held-out message. `sheets` takes pairs of a speaker and the one to tell
them from. The sheets name no system, and the key stays in WORK.
"""

import json
import os
import random
import shlex
import subprocess
import sys
from collections import defaultdict
from pathlib import Path
from statistics import fmean

import typer

from training.data.dialogues import read_dialogues, write_dialogues

MESSAGES, LONGEST_MESSAGE, SAMPLES = 50, 200, 50
LETTERS = "ABCDEF"
INSTRUCTIONS = """\
# Judging

Read only the files in this folder. Judge each entry on its own; the order means nothing.

## sensible.txt

Someone says the message to a character, who gives each of the replies. Grade each reply 1 if it
makes complete sense there, even if it would also fit many other messages, and 0 if anything is off:
it is confusing, illogical, garbled, off the subject, wrong in feeling, or assumes something odd.
If in doubt, 0. The character may have a life and a past. Write `sensible.grades`, with a line such
as `17 10` for each entry: its number, and a digit for each reply in order.

## speaker.txt

Each part opens with things that one person has said. In each entry after them, pick the reply that
is likeliest to be in that person's voice, whether or not it makes sense. Always pick one. Write
`speaker.grades`, with a line such as `17 B` for each entry.
"""
app = typer.Typer()


def _read(path):
    return json.loads(path.read_text("utf-8"))


def _write(path, content):
    path.write_text(json.dumps(content, ensure_ascii=False, indent=1), "utf-8")


def _hold_out(folder, work):
    """The held-out messages. The other dialogues go into WORK/NAME.jsonl."""
    files = [path for path in sorted(folder.glob("*.jsonl")) if path.stat().st_size]
    dialogues, messages = [d for path in files for d in read_dialogues(path)], []
    random.Random(0).shuffle(dialogues)
    while len(messages) < MESSAGES:
        held = dialogues.pop()
        asked = (held.turns[i - 1] for i in held.learn)
        messages += [text for text in asked if len(text.encode()) <= LONGEST_MESSAGE][:3]
    write_dialogues(work / f"{folder.name}.jsonl", dialogues)
    return messages[:MESSAGES]


def _without_care(home, name, messages):
    """This release's answers as `eval` gets them: the voice alone, with its guards."""
    from engine.backends.loaded import LoadedModel
    from engine.checkpoints.catalog import Catalog
    from engine.checkpoints.checkpoint import load
    from engine.replies.responder import Request, Responder
    from engine.text.blocklist import Blocklist

    model = LoadedModel.of(load(Catalog(home / "models"), name))
    requests = [Request([message], seed=seed) for seed, message in enumerate(messages)]
    answers = Responder(Blocklist.load(), cares=False).respond(model, requests)
    return [{"reply": answer.text, "source": answer.source} for answer in answers]


@app.command()
def answer(
    work: Path,
    system: str,
    speakers: list[Path],
    command: str = f"{sys.executable} -m backchat",
    care: bool = True,
):
    """Each of `speakers` is a prepared folder. `command` runs one release of backchat."""
    work.mkdir(parents=True, exist_ok=True)
    home = (work / f"home-{system}").resolve()

    def backchat(*arguments, stdin=""):
        return subprocess.run(
            [*shlex.split(command), *arguments],
            input=stdin,
            stdout=subprocess.PIPE,
            encoding="utf-8",
            check=True,
            env={**os.environ, "BACKCHAT_HOME": str(home)},
        ).stdout

    messages = {folder.name: _hold_out(folder, work) for folder in speakers}
    asked = [message for each in messages.values() for message in each]
    replies = {}
    for name in ["starter", *messages]:
        if name != "starter" and not (home / "models" / name).exists():
            print(backchat("train", str((work / f"{name}.jsonl").resolve()), "--name", name))
        if care:
            lines = "".join(json.dumps([message]) + "\n" for message in asked)
            output = backchat("reply", "--model", name, "--seed", "0", stdin=lines)
            said = map(json.loads, output.split("\n")[:-1])
        else:
            said = _without_care(home, name, asked)
        replies[name] = dict(zip(asked, said, strict=True))
    _write(work / f"{system}.answers.json", {"messages": messages, "replies": replies})


def _entry(number, message, owners, rng):
    """Its text, and for each reply in the order shown, whose it is. Equal ones are shown once."""
    texts = rng.sample(sorted(set(owners.values())), len(set(owners.values())))
    shown = (f"  {c}. {' '.join(text.split())}" for c, text in zip(LETTERS, texts, strict=False))
    whose = [[owner for owner, its in owners.items() if its == text] for text in texts]
    return "\n".join([f"#{number} {message}", *shown]), whose


@app.command()
def sheets(work: Path, out: Path, pairs: list[str]):
    """Each of `pairs` is SPEAKER:OTHER."""
    files = sorted(work.glob("*.answers.json"))
    systems = {path.name.removesuffix(".answers.json"): _read(path) for path in files}
    rng, text, key = random.Random(0), defaultdict(list), defaultdict(list)

    def said(system, name, message):
        return systems[system]["replies"][name][message]["reply"]

    def add(sheet, message, owners, **about):
        entry, whose = _entry(len(key[sheet]) + 1, message, owners, rng)
        text[sheet].append(entry)
        key[sheet].append({**about, "whose": whose})

    for speaker, other in (pair.split(":") for pair in pairs):
        messages = next(iter(systems.values()))["messages"][speaker]
        for message in messages:
            owners = {system: said(system, speaker, message) for system in systems}
            add("sensible", message, owners, speaker=speaker)
        # A sample that also stands among the replies would give that reply away.
        entries = [(system, message) for system in systems for message in messages]
        given = {said(system, speaker, message) for system, message in entries}
        own = {reply for d in read_dialogues(work / f"{speaker}.jsonl") for reply in d.replies}
        unseen = sorted(r for r in own if len(r) <= 160 and not any(g in r for g in given))
        text["speaker"] += ["\n## The person says\n", *rng.sample(unseen, SAMPLES), ""]
        for system, message in rng.sample(entries, len(entries)):
            owners = {name: said(system, name, message) for name in (speaker, other, "starter")}
            add("speaker", message, owners, speaker=speaker, system=system)
    out.mkdir(parents=True, exist_ok=True)
    for sheet, lines in text.items():
        (out / f"{sheet}.txt").write_text("\n".join(lines) + "\n", "utf-8")
    (out / "INSTRUCTIONS.md").write_text(INSTRUCTIONS, "utf-8")
    _write(work / "key.json", key)


@app.command()
def score(work: Path, out: Path):
    found = defaultdict(list)
    for sheet, entries in _read(work / "key.json").items():
        lines = (out / f"{sheet}.grades").read_text("utf-8").upper().splitlines()
        grades = dict(line.lstrip("#").split() for line in lines if line.strip())
        for number, entry in enumerate(entries, 1):
            grade, whose, speaker = grades.get(str(number), ""), entry["whose"], entry["speaker"]
            if sheet == "sensible" and len(grade) == len(whose):
                earned = {s: int(d) for d, owners in zip(grade, whose, strict=True) for s in owners}
            elif sheet == "speaker" and grade in list(LETTERS[: len(whose)]):
                picked = whose[LETTERS.index(grade)]  # a reply that two gave earns half
                earned = {entry["system"]: (speaker in picked) / len(picked)}
            else:
                raise SystemExit(f"Entry {number} of {sheet}.grades is missing or does not fit")
            for system, points in earned.items():
                found[sheet, system, speaker].append(points)
                found[sheet, system, "(all)"].append(points)
    for (sheet, system, speaker), points in sorted(found.items()):
        print(f"{sheet:10}{system:10}{speaker:12}{fmean(points):5.0%} of {len(points)}")


if __name__ == "__main__":
    app()
