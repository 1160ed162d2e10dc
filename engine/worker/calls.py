"""A worker's side of a call: the request that it stands for, and its result."""

import logging
from dataclasses import dataclass, replace
from typing import Self

from engine.backends.loaded import LoadedModel
from engine.model.config import DecodeOptions
from engine.queue.calls import Attention, Call, CallResult, Candidate
from engine.replies.attention import attention_map
from engine.replies.responder import Answer, Request, Responder
from engine.replies.runners_up import shortlist

log = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class CallRequest(Request):
    call: Call

    @classmethod
    def of(cls, call: Call, options: DecodeOptions) -> Self:
        return cls(call.turns, options.model_copy(update=call.options), call.seed, call=call)


def _shortened(model: LoadedModel, call: Call, answer: Answer) -> tuple[str, int, bool]:
    """The text, its number of tokens, and whether it met the limit. A helpline is never cut."""
    tokenizer, text = model.checkpoint.tokenizer, answer.text
    if answer.source == "care":
        return text, len(tokenizer.encode(text)), False
    text = text[: min((text.find(stop) for stop in call.stops if stop in text), default=None)]
    tokens = tokenizer.encode(text)
    if call.most_tokens is None or len(tokens) <= call.most_tokens:
        return text, len(tokens), False
    # By length, because some tokenizers lose case or rare words, and some split a character.
    kept = tokenizer.decode(tokens[: call.most_tokens]).rstrip("\ufffd")
    return text[: len(kept)], call.most_tokens, True


def _explanation(
    responder: Responder, model: LoadedModel, request: Request, answer: Answer
) -> dict[str, object]:
    """Care and the book answer before any candidate is sought."""
    task = responder.task(model.checkpoint, request)
    if not task.turns:
        return {}
    found = [] if answer.source in ("care", "book") else shortlist(model, task)
    if answer.source != "model" and answer.text in (texts := [each.text for each in found]):
        found = found[texts.index(answer.text) :]  # those before it were too cheerful for care
    attention = attention_map(model, task.turns, answer.text)
    return {
        "candidates": tuple(Candidate(**each._asdict()) for each in found),
        "attention": attention and Attention(**attention._asdict()),
    }


def finished(responder: Responder, model: LoadedModel, request: Request, answer: Answer) -> Answer:
    """For a call, the answer's text gives way to the whole result. Any other stays as it is."""
    if not isinstance(request, CallRequest):
        return answer
    text, tokens, cut_short = _shortened(model, request.call, answer)
    result = CallResult(
        text=text,
        source=answer.source,
        model=model.name,
        prompt_tokens=len(model.checkpoint.source(request.turns)),
        reply_tokens=tokens,
        cut_short=cut_short,
    )
    if request.call.explain:
        try:
            result = result.model_copy(update=_explanation(responder, model, request, answer))
        except Exception as error:  # the reply itself is good; the error's text may quote it
            log.error("%s raised %s while explaining a reply", model.name, type(error).__name__)
    return replace(answer, text=result.model_dump_json())
