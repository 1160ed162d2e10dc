"""The bot's own messages."""

import ast
import string
from pathlib import Path

from bots.locales import phrases


def blanks(language):
    parse = string.Formatter().parse
    return {key: {p[1] for p in parse(text)} - {None} for key, text in phrases(language).items()}


def test_both_languages_have_the_same_phrases_and_blanks():
    assert blanks("en") == blanks("zh")


def test_each_cause_of_a_failed_switch_has_a_chinese_reason_with_its_blanks():
    raised = {"other": set()}
    for file in (Path(__file__).parents[2] / "engine").rglob("*.py"):
        for call in ast.walk(ast.parse(file.read_text("utf-8"))):
            made = isinstance(call, ast.Call) and getattr(call.func, "id", "") == "CheckpointError"
            if made and isinstance(cause := call.args[-1], ast.Constant) and call.args[1:]:
                raised[cause.value] = {keyword.arg for keyword in call.keywords}
    assert raised == blanks("reasons.zh")
