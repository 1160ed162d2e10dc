"""Mixes the starter model's training data: `python -m training.starter.mix CORPORA OUT`.

CORPORA holds `en/` and `zh/` folders of dialogue files, named as in the starter's model card.
"""

import random
import re
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

import typer

from engine.text.language import words
from training.data.dialogues import Dialogue, read_dialogues, write_dialogues
from training.data.folder import META, Meta

# Small talk is what people try first, and Chinese is scarce. Sources not listed are used once.
REPEATS = {
    "en/personachat": 2,
    "en/synthetic_persona_chat": 2,
    "en/chatterbot": 2,
    "zh/chatterbot": 3,
    "zh/cped": 3,
    "zh/kdconv": 2,
    "zh/ms_chitchat": 3,
    "zh/xpersona": 3,
}
REAL_PEOPLE = "en/byu_chitchat"
"""Its speakers talk as themselves, and give their names and their town."""
REPLY_CAP = 20
VALID_SHARE, VALID_PAIRS = 0.02, 300

_WORD = re.compile("[A-Za-z]+")
_INNER_WORD = re.compile(r"(?<=[\w,] )[A-Za-z]+")
_INTRODUCTION = re.compile(
    r"(?i:\bmy name|\bname'?s\b|\bcall me\b)|\b(I'm|I am) [A-Z][a-z]|我叫|我的名字|我姓|叫我"
)
_PLACE_OR_GREETING = re.compile(
    r"\b(from|live in|living in|grew up in|born in)\b|^(hi|hey|hello)\W+\w+\W*$", re.IGNORECASE
)


def common_words(dialogues: Iterable[Dialogue]) -> set[str]:
    """Words that are mostly written in lower case inside a sentence, and so are not names."""
    seen = Counter(w for d in dialogues for turn in d.turns for w in _INNER_WORD.findall(turn))
    common = {w for w, n in seen.items() if w.islower() and n >= 3 and n > seen[w.capitalize()]}
    return common | {"i", "s", "t", "m", "d", "re", "ve", "ll", "hi", "hey", "hello", "oh", "ok"}


def names_nobody(reply: str, common: set[str]) -> bool:
    """Errs on the safe side: any rare or capitalised word might be a person or a town."""
    return (
        common.issuperset(word.lower() for word in _WORD.findall(reply))
        and not any(word.istitle() and word != "I" for word in _INNER_WORD.findall(reply))
        and not _PLACE_OR_GREETING.search(reply)
    )


def capped(dialogues: list[Dialogue]) -> list[Dialogue]:
    """Each reply is learned at most REPLY_CAP times, whatever its case and punctuation."""
    seen = Counter[str]()

    def within_cap(reply: str) -> bool:
        seen[key := " ".join(words(reply))] += 1
        return seen[key] <= REPLY_CAP

    return [d for d in (d.keeping(within_cap) for d in dialogues) if d.learn]


def mix(sources: dict[str, list[Dialogue]]) -> tuple[list[Dialogue], list[Dialogue]]:
    """The training and validation dialogues. Each source is split before it is repeated."""
    common = common_words(d for name, ds in sources.items() if name != REAL_PEOPLE for d in ds)
    train: list[Dialogue] = []
    valid: list[Dialogue] = []
    for name, dialogues in sorted(sources.items()):
        kept = [d.keeping(lambda reply: not _INTRODUCTION.search(reply)) for d in dialogues]
        if name == REAL_PEOPLE:
            kept = [d.keeping(lambda reply: names_nobody(reply, common)) for d in kept]
        random.Random(0).shuffle(kept)
        kept = capped(kept)
        wanted = min(VALID_PAIRS, VALID_SHARE * sum(len(d.learn) for d in kept))
        while wanted > 0:
            valid.append(kept.pop())
            wanted -= len(valid[-1].learn)
        train += kept * REPEATS.get(name, 1)
    return train, valid


def main(corpora: Path, out: Path) -> None:
    files = {f"{p.parent.name}/{p.name.split('.')[0]}": p for p in corpora.glob("*/*.jsonl*")}
    if not files:
        raise typer.BadParameter(f"{corpora} has no dialogue files in en/ or zh/")
    train, valid = mix({name: read_dialogues(path) for name, path in files.items()})
    out.mkdir(parents=True, exist_ok=True)
    write_dialogues(out / "train.jsonl", train)
    write_dialogues(out / "valid.jsonl", valid)
    pairs = {"train": sum(len(d.learn) for d in train), "valid": sum(len(d.learn) for d in valid)}
    meta = Meta(sources=sorted(files), pairs=pairs)
    (out / META).write_text(meta.model_dump_json(indent=2), encoding="utf-8")
    typer.echo(
        f"Wrote {pairs['train']:,} training and {pairs['valid']:,} validation pairs to {out}"
    )


if __name__ == "__main__":
    typer.run(main)
