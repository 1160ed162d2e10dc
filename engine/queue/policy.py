"""What becomes of a claimed job: which messages it covers, on what context, and how it ends."""

from dataclasses import replace
from itertools import accumulate, chain, takewhile
from operator import attrgetter

from engine.queue.messages import ChatJob, Commit, Exchange, Message, Notice

SOLO_ATTEMPT, LAST_ATTEMPT = 3, 8
"""A job whose workers keep dying may be the cause: it is first answered alone, then given up."""
_FRAGMENT_CHARACTERS = 40
_FULL_STOPS = tuple(".?!。？！")
_LONGEST_BURST = 4  # times the pause, so that someone who keeps typing is still answered
_LONGEST_TURN = 30_000  # characters; the care check reads no more than 32,768


def _stands_alone(message: Message) -> bool:
    """Joined to others, overheard chatter would enter history, and a flood would hide a cry."""
    return message.retry or message.yields or message.standalone


def burst(job: ChatJob) -> list[Message]:
    """The oldest waiting messages of one person, which get one answer together."""
    first = job.messages[0]
    if _stands_alone(first) or len(job.messages) == 1:
        return [first]
    own = list(takewhile(lambda m: m.author == first.author and not _stands_alone(m), job.messages))
    lengths = accumulate(len(message.text) + 1 for message in own)
    return own[: max(sum(length <= _LONGEST_TURN for length in lengths), 1)]


def burst_wait(job: ChatJob, now: float, pause: float) -> float:
    """How long to wait for more, if the last message looks unfinished."""
    first, last = job.messages[0], job.messages[-1]
    finished = len(last.text) > _FRAGMENT_CHARACTERS or last.text.endswith(_FULL_STOPS)
    if finished or _stands_alone(last) or burst(job) != job.messages:
        return 0
    left = min(last.at + pause, first.at + _LONGEST_BURST * pause) - now
    return left if 0 < left <= 2 * pause else 0  # any more, and the bot's clock is ahead of ours


def with_recent_history(job: ChatJob, since: float, silence: float) -> ChatJob:
    """Only the history after `since` and after the last long silence."""
    kept: list[Exchange] = []
    following = job.messages[0].at
    for exchange in reversed(job.history):
        if exchange.at <= since or following - exchange.at > silence:
            break
        kept.append(exchange)
        following = exchange.at
    earlier = [e for e in job.history[: len(job.history) - len(kept)] if e.at > since]
    return replace(job, history=kept[::-1], before_silence=earlier)


def last_own(job: ChatJob) -> Exchange | None:
    return next((e for e in reversed(job.history) if e.author == job.messages[0].author), None)


def retried(job: ChatJob) -> Exchange | None:
    """The exchange that the job is to replace."""
    return last_own(job) if job.messages[0].retry else None


def question(job: ChatJob) -> list[str]:
    """The texts that are to be answered."""
    old = retried(job)
    return [old.said] if old else [message.text for message in burst(job)]


def turns(job: ChatJob, own: bool = False) -> list[str]:
    """The history, or only the asker's `own` part of it; then the question as one turn."""
    old = retried(job)
    history = job.history[: job.history.index(old)] if old else job.history
    if own:
        history = [e for e in history if e.author == job.messages[0].author]
    return [
        *chain.from_iterable(map(attrgetter("said", "reply"), history)),
        " ".join(question(job)),
    ]


def answered(
    job: ChatJob,
    text: str,
    now: float,
    source: str = "",
    missed: bool = False,
    as_written: bool = False,
) -> Commit:
    messages, old = burst(job), retried(job)
    if old and old.reply == text:  # the answer book has only one answer
        return _notice_only(job, "no_other_answer", now)
    author, said = messages[0].author, " ".join(question(job))
    exchange = Exchange(author=author, said=said, reply=text, at=now, source=source, missed=missed)
    reply = messages[-1].reply(text, now, len(messages))
    if as_written:
        reply = reply.model_copy(update={"as_written": True})
    kept = not (messages[0].standalone or messages[0].skipped)
    return Commit(job.ticket, len(messages), reply, exchange, replaces=old, kept=kept)


def is_late(job: ChatJob, now: float, deadline_seconds: float) -> bool:
    """A turn is as old as its last message. A late one is answered only if it is a cry for help."""
    return now - burst(job)[-1].at > deadline_seconds


def unanswered(job: ChatJob, now: float, deadline_seconds: float) -> Commit:
    """Of several late turns in a row, only the last gets a notice."""
    messages = burst(job)
    if messages[0].overheard:
        return Commit(job.ticket, 1, messages[0].reply("", now), outcome="ignored")
    if messages[0].skipped:
        return Commit(job.ticket, 1, messages[0].reply("", now), outcome="busy")
    if not is_late(job, now, deadline_seconds):
        reply = messages[-1].reply("", now, notice="failed")
        return Commit(job.ticket, len(messages), reply, outcome="undeliverable")
    reply = messages[-1].reply("", now, notice="expired")
    rest = replace(job, messages=[m for m in job.messages[len(messages) :] if not m.overheard])
    if rest.messages and is_late(rest, now, deadline_seconds):
        reply = reply.model_copy(update={"uninvited": True})
    return Commit(job.ticket, len(messages), reply, outcome="expired")


def given_up(job: ChatJob, now: float, deadline_seconds: float) -> Commit | None:
    """The commit of a job that the responder is not to see."""
    if job.messages[0].retry and not retried(job):
        return _notice_only(job, "nothing_to_retry", now)
    return unanswered(job, now, deadline_seconds) if job.attempt > LAST_ATTEMPT else None


def _notice_only(job: ChatJob, notice: Notice, now: float) -> Commit:
    return Commit(job.ticket, 1, job.messages[0].reply("", now, 1, notice))
