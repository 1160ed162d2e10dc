"""OpenAI's chat completions: a request as calls, and their results as a response."""

import json
import secrets
import time
from collections.abc import Iterator, Sequence
from itertools import accumulate, groupby
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from bots.web.errors import ApiError
from engine.errors import first_problem
from engine.queue.calls import Call, CallResult
from engine.queue.switch import ModelRef
from engine.settings import MAX_CHARACTERS

_MOST_CHARACTERS = 8 * MAX_CHARACTERS  # of all turns together, which bounds the queue's size
_LEAST_TEMPERATURE, _LEAST_TOP_P = 0.01, 1e-6
Json = dict[str, Any]


class _Fields(BaseModel):
    """Unknown fields are ignored, because clients send many that no small model has use for."""

    model_config = ConfigDict(strict=True, allow_inf_nan=False)


class _Part(_Fields):
    type: str
    text: str = ""


def _as_parts(content: object) -> object:
    if isinstance(content, str):
        return [{"type": "text", "text": content}]
    if not isinstance(content, list | None):
        raise ValueError("Input should be a string, or a list of parts")
    return content or []


def _as_list(stop: object) -> object:
    if stop is None:
        return []
    return [stop] if isinstance(stop, str) else stop


class _Message(_Fields):
    role: Literal["system", "developer", "user", "assistant", "tool", "function"]
    content: Annotated[list[_Part], BeforeValidator(_as_parts)] = []

    @property
    def text(self) -> str:
        return "\n".join(part.text for part in self.content if part.type == "text").strip()


class _StreamOptions(_Fields):
    include_usage: bool | None = None


class _Format(_Fields):
    type: str


class Completion(_Fields):
    model: str = Field(max_length=256)
    messages: list[_Message] = Field(min_length=1, fail_fast=True)
    stream: bool | None = None
    stream_options: _StreamOptions | None = None
    n: int | None = Field(default=None, ge=1, le=8)
    temperature: float | None = Field(default=None, ge=0, le=2)
    top_p: float | None = Field(default=None, ge=0, le=1)
    seed: int | None = None
    max_tokens: int | None = Field(default=None, ge=1, lt=2**63)
    max_completion_tokens: int | None = Field(default=None, ge=1, lt=2**63)
    stop: Annotated[list[str], Field(max_length=4), BeforeValidator(_as_list)] = []
    user: str | None = Field(default=None, max_length=256)
    safety_identifier: str | None = Field(default=None, max_length=256)
    response_format: _Format | None = None
    tool_choice: object = None
    logprobs: bool | None = None
    explain: bool | None = None
    """Our own: add the candidates and the attention map."""

    @classmethod
    def parse(cls, body: bytes) -> Self:
        try:
            asked = cls.model_validate_json(body.removeprefix(b"\xef\xbb\xbf"))
        except ValidationError as error:
            field, reason = first_problem(error)
            text = f"{field}: {reason}" if field else f"Send a JSON object in UTF-8. {reason}"
            raise ApiError(400, text, param=field or None) from None
        impossible = {
            "response_format": asked.response_format and asked.response_format.type != "text",
            "tool_choice": asked.tool_choice not in (None, "none", "auto"),
            "logprobs": asked.logprobs,
        }
        for field in filter(impossible.get, impossible):
            text = f"{field}: these models write only plain text; leave it out"
            raise ApiError(400, text, "unsupported_parameter", field)
        return asked

    def turns(self, exchanges: int) -> list[str]:
        """The latest, alternating. No model here follows a system prompt, so none reads it."""
        spoken = [message for message in self.messages if message.role in ("user", "assistant")]
        if not (spoken and spoken[-1].role == "user" and spoken[-1].text):
            text = "messages: the last one must be the user's, and hold some text"
            raise ApiError(400, text, param="messages")
        runs = groupby((message for message in spoken if message.text), lambda m: m.role)
        turns = [" ".join(m.text for m in run)[-MAX_CHARACTERS:] for _, run in runs]
        lengths = accumulate(map(len, turns[::-1][: 2 * exchanges + 1]))
        return turns[-sum(length <= _MOST_CHARACTERS for length in lengths) :]

    def calls(self, turns: list[str], model: ModelRef | None) -> list[Call]:
        """One for each choice."""
        options, seed = {}, self.seed
        if self.temperature is not None:
            options["temperature"] = max(self.temperature, _LEAST_TEMPERATURE)
        if self.top_p is not None:
            options["top_p"] = max(self.top_p, _LEAST_TOP_P)
        if seed is None and self.temperature == 0:
            seed = 0
        if seed is None and self.explain:  # so that the same candidates can be found again
            seed = secrets.randbits(32)
        return [
            Call(
                turns=turns,
                model=model,
                options=options,
                seed=None if seed is None else (seed + choice) % 2**32,
                most_tokens=self.max_completion_tokens or self.max_tokens,
                stops=tuple(stop for stop in self.stop if 0 < len(stop) <= MAX_CHARACTERS),
                explain=bool(self.explain),
            )
            for choice in range(self.n or 1)
        ]


def _head(kind: str, results: Sequence[CallResult]) -> Json:
    name, now = f"chatcmpl-{secrets.token_hex(12)}", int(time.time())
    return {"id": name, "object": kind, "created": now, "model": results[0].model}


def _usage(results: Sequence[CallResult]) -> Json:
    prompt, reply = results[0].prompt_tokens, sum(result.reply_tokens for result in results)
    return {"prompt_tokens": prompt, "completion_tokens": reply, "total_tokens": prompt + reply}


def _ending(index: int, result: CallResult, explain: bool | None) -> Json:
    """A finished choice, but for its text. `backchat` is our own."""
    ours = {"source", "candidates", "attention"} if explain else {"source"}
    return {
        "index": index,
        "logprobs": None,
        "finish_reason": "length" if result.cut_short else "stop",
        "backchat": result.model_dump(include=ours),
    }


def whole(asked: Completion, results: Sequence[CallResult]) -> str:
    choices = [
        _ending(index, result, asked.explain)
        | {"message": {"role": "assistant", "content": result.text, "refusal": None}}
        for index, result in enumerate(results)
    ]
    body = _head("chat.completion", results) | {"choices": choices, "usage": _usage(results)}
    return json.dumps(body, ensure_ascii=False)


def _chunks(asked: Completion, results: Sequence[CallResult]) -> Iterator[Json]:
    head = _head("chat.completion.chunk", results)
    if with_usage := asked.stream_options and asked.stream_options.include_usage:
        head["usage"] = None
    for index, result in enumerate(results):
        going_on = {"index": index, "logprobs": None, "finish_reason": None}
        yield head | {"choices": [going_on | {"delta": {"role": "assistant", "content": ""}}]}
        yield head | {"choices": [going_on | {"delta": {"content": result.text}}]}
        yield head | {"choices": [_ending(index, result, asked.explain) | {"delta": {}}]}
    if with_usage:
        yield head | {"choices": [], "usage": _usage(results)}


def streamed(asked: Completion, results: Sequence[CallResult]) -> str:
    """A reply is chosen and checked whole, so its text comes in one piece.

    In ASCII, because some clients also end a line at Unicode's separators.
    """
    events = [*map(json.dumps, _chunks(asked, results)), "[DONE]"]
    return "".join(f"data: {event}\n\n" for event in events)
