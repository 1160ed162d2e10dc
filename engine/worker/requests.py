"""Between a job and the responder: what is asked, and how the answer is committed."""

import time
from collections.abc import Sequence
from dataclasses import replace

from engine.queue import policy
from engine.queue.calls import call_in
from engine.queue.messages import ChatJob, Commit
from engine.replies.responder import Answer, Request
from engine.replies.unsure import is_question
from engine.settings import Settings
from engine.text.language import words
from engine.worker.calls import CallRequest

_FRAGMENT_WORDS = 3


def _quoted_questions(job: ChatJob) -> list[str]:
    return list(filter(is_question, dict.fromkeys(m.quoted for m in policy.burst(job))))


def _in_lines(texts: Sequence[str]) -> str:
    """Care reads a long turn clause by clause, and few people end a message with a full stop."""
    ended = (text + ("\n" if len(words(text)) > _FRAGMENT_WORDS else " ") for text in texts)
    return "".join(ended)[:-1]


def request_for(job: ChatJob, settings: Settings) -> Request:
    if call := call_in(job):
        return CallRequest.of(call, settings.options)
    *earlier, last = policy.turns(job)
    quoted = _quoted_questions(job)
    return Request(
        [*earlier, " ".join([*quoted, last])],
        settings.options,
        burst=[*quoted, *policy.question(job)],
        avoid=[e.reply for e in job.history],
        own_turns=[*policy.turns(job, own=True)[:-1], _in_lines(policy.question(job))],
        late=job.messages[0].skipped or policy.is_late(job, time.time(), settings.deadline_seconds),
        overheard=job.messages[0].overheard,
        room=job.chat.room,
        said_before=[e.said for e in job.before_silence if e.author == job.messages[0].author],
    )


def commit_for(job: ChatJob, answer: Answer | None, now: float, deadline_seconds: float) -> Commit:
    if not (answer and answer.text):
        return policy.unanswered(job, now, deadline_seconds)
    # History holds only the person's own words, which may not be the question that was missed.
    missed = answer.missed and (
        not _quoted_questions(job) or any(map(is_question, policy.question(job)))
    )
    commit = policy.answered(job, answer.text, now, answer.source, missed, answer.as_written)
    return _as_if_understood(job, commit) if answer.confirms else commit


def _as_if_understood(job: ChatJob, commit: Commit) -> Commit:
    """After "Did you mean" and a yes, history pairs the question with its answer."""
    asked = policy.last_own(job)
    if not (asked and commit.exchange) or commit.replaces:
        return commit
    exchange = commit.exchange.model_copy(update={"said": asked.said})
    return replace(commit, exchange=exchange, replaces=asked)
