"""A call: a request that carries its whole conversation, and leaves no history. Free of torch.

It travels as the text of a `standalone` message, and its result as the text of the reply, so a
store protects and erases both like any other text.
"""

from pydantic import Field

from engine.queue.messages import ChatJob, Record
from engine.queue.switch import ModelRef

WEB = "web"
"""The platform of every call, and the place for which `models allow` lets a private model serve."""


class Call(Record):
    turns: list[str]
    """Oldest first, alternating, and ending with the user's."""
    model: ModelRef | None = None
    """None means the default."""
    options: dict[str, float] = Field(default_factory=dict)
    """The DecodeOptions that differ from the worker's."""
    seed: int | None = None
    most_tokens: int | None = None
    stops: tuple[str, ...] = ()
    explain: bool = False


class Candidate(Record):
    text: str
    source: str
    scores: dict[str, float]


class Attention(Record):
    context: list[str]
    reply: list[str]
    weights: list[list[float]]


class CallResult(Record):
    text: str
    source: str
    model: str
    """The one that really answered."""
    prompt_tokens: int = 0
    reply_tokens: int = 0
    cut_short: bool = False
    candidates: tuple[Candidate, ...] = ()
    attention: Attention | None = None


def call_in(job: ChatJob) -> Call | None:
    first = job.messages[0]
    return Call.read(first.text) if first.standalone else None
