"""Reads the examples of the manual, so that tests run them as they are written."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[2]


def example(page, heading=""):
    """The first block of code after a heading."""
    text = (ROOT / page).read_text("utf-8")
    return re.search(r"```\w+\n(.*?)```", text[text.index(f"# {heading}") :], re.DOTALL)[1]
