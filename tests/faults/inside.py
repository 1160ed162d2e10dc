"""A process of the harness: the real command, with a tracing model and a few gauges.

The fork server imports this once, so that a restart need not import and load everything again.
"""

import gc
import multiprocessing
import os
import resource
import secrets
import signal
import sys
import threading
import time
from contextlib import contextmanager

import httpcore  # noqa: F401 (httpx imports it late)
from redis.asyncio import Redis

import backchat.cli
import backchat.process
import engine.queue.store.redis
import engine.worker.loop
from bots.discord.adapter import Discord
from bots.telegram.adapter import Telegram
from engine.backends.loaded import loaded_starter
from engine.replies.book.answer_book import AnswerBook
from engine.replies.responder import Answer, Responder
from engine.text.blocklist import Blocklist
from tests.faults.trace import Trace

RAISES, KILLS = "raises", "kills"
"""A message with one of these words crashes the model."""
_FENCE = b"if results[i] == 1 then"

# Most of a worker's start goes on these, or on their imports and patterns, which are all cached.
loaded_starter()
Responder(Blocklist.load(), AnswerBook(None))
gc.freeze()  # or each process's first collection would copy all that was imported


@contextmanager
def _at_work(gauges):
    gauges.at_work += 1
    try:
        yield
    finally:
        gauges.at_work -= 1


def _trace_replies(gauges, seconds):
    def respond(_self, checkpoint, requests):
        with _at_work(gauges):
            time.sleep(seconds)
        words = " ".join(request.turns[-1] for request in requests)
        if KILLS in words:
            os.kill(os.getpid(), signal.SIGKILL)
        if RAISES in words:
            raise RuntimeError(words)
        traces = (Trace.of(checkpoint.name, secrets.token_hex(4), r.turns) for r in requests)
        pairs = zip(requests, traces, strict=True)
        return [Answer("" if request.late else str(trace), "model") for request, trace in pairs]

    Responder.respond = respond


def _watch_listening(platform, gauges):
    listen = platform.listen

    async def watched(*arguments):
        gauges.telegram_turns += platform is Telegram
        gauges.discord_turns += platform is Discord
        with _at_work(gauges):
            await listen(*arguments)

    platform.listen = watched


def _watch_commits(gauges):
    commit = engine.queue.store.redis.RedisStore.commit

    async def watched(*arguments):
        results = await commit(*arguments)
        gauges.stale_commits += results.count(False)
        return results

    engine.queue.store.redis.RedisStore.commit = watched


def _remove_fence():
    """A commit still reports that its ticket was spent, but is written all the same."""
    register = Redis.register_script

    def register_unfenced(client, script):
        assert script.count(_FENCE) == 1, "the fence has changed; make this remove the new one"
        return register(client, script.replace(_FENCE, b"if true then"))

    Redis.register_script = register_unfenced


def _watch_memory_and_parent(gauges):
    unit = 1 if sys.platform == "darwin" else 1024
    while (parent := multiprocessing.parent_process()).is_alive():
        gauges.peak_bytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit
        parent.join(0.5)
    os._exit(1)


def main(arguments, env, log, gauges, model_seconds, fenced):
    os.chdir(log.parent)
    os.environ.update(env)
    with log.open("ab") as output:
        os.dup2(output.fileno(), 1)
        os.dup2(output.fileno(), 2)
    _trace_replies(gauges, model_seconds)
    _watch_commits(gauges)
    _watch_listening(Telegram, gauges)
    _watch_listening(Discord, gauges)
    if not fenced:
        _remove_fence()
    threading.Thread(target=_watch_memory_and_parent, args=[gauges], daemon=True).start()
    sys.argv = ["backchat", *arguments]
    backchat.cli.main()
