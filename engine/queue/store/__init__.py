"""The queue, history and shared state, on Redis or SQLite. Free of torch."""

from collections.abc import AsyncIterator
from contextlib import aclosing, asynccontextmanager

from engine.queue.policy import SOLO_ATTEMPT
from engine.queue.store.base import Limits, Store
from engine.settings import Settings

SQLITE_FILE = "backchat.db"


def store_exists(settings: Settings) -> bool:
    """Opening one that does not would create it."""
    return bool(settings.redis_url) or (settings.home / SQLITE_FILE).exists()


@asynccontextmanager
async def open_store(settings: Settings, temporary: bool = False) -> AsyncIterator[Store]:
    """Redis when BACKCHAT_REDIS_URL is set, and otherwise a SQLite file in BACKCHAT_HOME.

    A temporary store lives in memory, and leaves nothing behind.
    """
    limits = Limits(
        chat_queue=settings.chat_queue,
        bot_queue=settings.bot_queue,
        history_exchanges=settings.history_exchanges,
        history_seconds=settings.history_days * 86400,
        takeover_seconds=settings.takeover_seconds,
        queue_seconds=max(settings.history_days * 86400, settings.deadline_seconds),
        solo_attempt=SOLO_ATTEMPT,
    )
    store: Store
    if settings.redis_url and not temporary:
        from engine.queue.store.redis import RedisStore

        store = RedisStore(settings.redis_url.get_secret_value(), settings.home, limits)
    else:
        from engine.queue.store.sqlite import SqliteStore

        store = SqliteStore(None if temporary else settings.home / SQLITE_FILE, limits)
    async with aclosing(store):
        await store.open()
        yield store
