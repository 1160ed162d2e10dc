"""The shapes in which JSON and YAML files hold one dialogue."""

import functools
from collections.abc import Iterable, Sequence
from typing import Any

from engine.text.tables import column_kind
from training.data.dialogues import Dialogue, dialogue_from
from training.data.readers.source import extended

TURN_LISTS = ("turns", "messages", "conversations", "conversation", "dialog", "dialogue")
_TEXTS = ("content", "value", "text", "utterance")
_SPEAKERS = ("role", "from", "speaker", "name")
_MORE_KINDS = {
    **dict.fromkeys(["user", "human", "instruction", "context", "post", "src"], "question"),
    **dict.fromkeys(["assistant", "gpt", "chatgpt", "bot", "model"], "answer"),
    **dict.fromkeys(["completion", "target", "tgt"], "answer"),
}
_INSTRUCTIONS = {"system", "developer"}
_TOOLS = {"tool", "function", "function_call", "observation"}


@functools.lru_cache(maxsize=1024)
def kind_of(title: str) -> str | None:
    """Whether a key, a column or a role means "question" or "answer"."""
    return column_kind(title) or _MORE_KINDS.get(title.strip().casefold())


def _first(fields: dict[str, Any], keys: Sequence[str]) -> Any:
    return next((fields[key] for key in keys if key in fields), None)


def is_turn(value: object) -> bool:
    if isinstance(value, dict):
        return any(key in value for key in _TEXTS) and any(key in value for key in _SPEAKERS)
    return isinstance(value, str)


def _message(message: object) -> tuple[str, str]:
    if not (isinstance(message, dict) and any(key in message for key in _TEXTS)):
        raise ValueError("one of its turns has no text")
    text = _first(message, _TEXTS)
    if isinstance(text, list):  # parts, of which some may be pictures
        parts = [part.get("text") if isinstance(part, dict) else part for part in text]
        text = " ".join(part for part in parts if isinstance(part, str))
    if not isinstance(text, str | None):
        raise ValueError("one of its turns is not text")
    speaker = _first(message, _SPEAKERS)
    return "" if speaker is None else str(speaker), text or ""


def attributed(messages: Iterable[tuple[str, str]]) -> Dialogue:
    """From speakers and texts. Between a user and an assistant, only the assistant is learned."""
    speakers: list[str] = []
    turns: list[str] = []
    for speaker, text in messages:
        if speaker.casefold() in _INSTRUCTIONS | _TOOLS:
            continue
        if speaker and speakers[-1:] == [speaker]:
            turns[-1] = extended(turns[-1], text)
        else:
            speakers.append(speaker)
            turns.append(text)
    kinds = [kind_of(speaker) for speaker in speakers]
    has_roles = "question" in kinds and "answer" in kinds
    learn = tuple(i for i in range(1, len(turns)) if not has_roles or kinds[i] == "answer")
    return Dialogue(tuple(turns), learn, tuple(speakers) if any(speakers) else ())


def _pair(fields: dict[str, Any]) -> Dialogue:
    """A question may come in parts, as an instruction and its input do."""
    questions = [text for key, text in fields.items() if kind_of(key) == "question"]
    answers = [text for key, text in fields.items() if kind_of(key) == "answer"]
    if not questions or len(answers) != 1:
        raise ValueError('it has no "turns" or "messages", nor a "question" with one "answer"')
    if not all(isinstance(text, str) for text in questions + answers):
        raise ValueError("its question or answer is not text")
    return Dialogue((" ".join(questions).strip(), answers[0]), (1,))


def record(value: object) -> Dialogue:
    """Raises ValueError, saying what is wrong with the value."""
    fields = value if isinstance(value, dict) else {}
    turns = _first(fields, TURN_LISTS) if fields else value
    if fields and turns is None:
        return _pair(fields)
    if isinstance(turns, list) and turns and isinstance(turns[0], dict):
        return attributed(map(_message, turns))
    return dialogue_from({**fields, "turns": turns})
