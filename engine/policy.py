"""What becomes of a claimed job: which messages it covers, on what context, and how it ends."""

from collections.abc import Sequence
from itertools import takewhile

from engine.messages import Commit, Exchange, Job, Message, Notice, Outcome

CAUTIOUS_ATTEMPT, LAST_ATTEMPT = 3, 8
"""A job whose workers keep dying may be the cause: it is first answered alone, then given up."""


def burst(job: Job) -> list[Message]:
    """The oldest waiting messages of one person, which get one answer together."""
    first = job.messages[0]
    return list(takewhile(lambda m: m.author == first.author, job.messages))


def turns(job: Job, since: float) -> list[str]:
    """The history after `since`, then the burst as one turn."""
    earlier = [turn for e in job.history if e.at > since for turn in (e.said, e.reply)]
    return [*earlier, _joined(burst(job))]


def answered(job: Job, text: str, now: float) -> Commit:
    messages = burst(job)
    exchange = Exchange(author=messages[0].author, said=_joined(messages), reply=text, at=now)
    return Commit(job.ticket, len(messages), messages[-1].reply(text, now, len(messages)), exchange)


def failed(job: Job, now: float) -> Commit:
    return _ended(job, burst(job), "failed", "undeliverable", now)


def given_up(job: Job, now: float, deadline_seconds: float) -> Commit | None:
    """The commit of a job that is not to be answered."""
    if stale := list(takewhile(lambda m: now - m.at > deadline_seconds, job.messages)):
        return _ended(job, stale, "expired", "expired", now)
    return failed(job, now) if job.attempt > LAST_ATTEMPT else None


def _ended(
    job: Job, messages: Sequence[Message], notice: Notice, outcome: Outcome, now: float
) -> Commit:
    reply = messages[-1].reply("", now, notice=notice)
    return Commit(job.ticket, len(messages), reply, outcome=outcome)


def _joined(messages: Sequence[Message]) -> str:
    return " ".join(message.text for message in messages)
