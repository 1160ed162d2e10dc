"""Other ways to type a line, so that the encoder and its heads ignore how it is written."""

import random
import re

_CONTRACTION = re.compile(r"\b((?:ca|do|wo|did|does|is|was|could|would)n(?=t\b)|i(?=m\b|ve\b))")


def careless(text: str) -> str:
    return re.sub("['’]", "", text).rstrip(".!。！") or text


def formal(text: str, rng: random.Random) -> str:
    text = _CONTRACTION.sub(r"\1'", text)
    stop = rng.choice("...!" if text.isascii() else "。。。！")
    return text + stop if text[-1].isalnum() else text


def with_typo(text: str, rng: random.Random) -> str:
    """A character left out, doubled or swapped with the next; or the last marks left off."""
    if len(text) < 8:
        return text
    i = rng.randrange(len(text) - 1)
    start, one, other, end = text[:i], text[i], text[i + 1], text[i + 2 :]
    typos = (start + middle + end for middle in (other, one + one + other, other + one))
    return rng.choice([*typos, text.rstrip(".?!。？！") or text])
