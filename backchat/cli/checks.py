"""The checks of `backchat doctor`. Each fails by raising BackchatError."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from functools import partial
from importlib.util import find_spec

from backchat.cli.options import advice_for
from backchat.settings import load_settings
from bots.platform import Diagnosis, Platform
from bots.registry import PlatformSpec, platforms
from bots.settings import BotSettings
from engine.errors import BackchatError
from engine.monitoring.logs import redact
from engine.queue.store import open_store
from engine.queue.switch import ModelRef, ModelSelector
from engine.settings import Settings
from engine.text.blocklist import Blocklist

_STORE_SECONDS = 8.0


async def _admins(settings: BotSettings) -> Diagnosis:
    if any(spec.has_token(settings) for spec in platforms().values()) and not settings.admins:
        return Diagnosis("warn", "Nobody is an admin; send /id to the bot and set BACKCHAT_ADMINS")
    return Diagnosis("ok", "They are all valid")


async def _platform(spec: PlatformSpec, settings: Settings) -> Diagnosis:
    if not spec.has_token(settings):
        return Diagnosis("skip", f"{spec.token_variable} is not set; see docs/{spec.name}.md")
    adapter: Platform = spec.adapter_class()(settings)
    return await adapter.check()


async def _store(settings: Settings) -> Diagnosis:
    try:
        async with open_store(settings) as store, asyncio.timeout(_STORE_SECONDS):
            await store.takes_writes()
            risks = await store.risks()
    except TimeoutError:
        raise BackchatError("It takes no writes; make room on its disk or in its memory") from None
    if risks:
        raise BackchatError(". ".join(risks))
    return Diagnosis("ok", "Redis" if settings.redis_url else f"SQLite, in {settings.home}")


async def _device(settings: Settings) -> Diagnosis:
    from engine.backends.hardware import choose_device, why_not_the_gpu

    if settings.device == "auto" and (reason := why_not_the_gpu()):
        return Diagnosis("warn", f"Using the CPU, because the GPU cannot be used: {reason}")
    return Diagnosis("ok", choose_device(settings.device))


async def _checkpoints(settings: Settings) -> Diagnosis:
    from engine.worker.model_cache import ModelCache

    try:
        async with open_store(settings) as store:
            selector = ModelSelector(store)
            models = [await selector.default(), *(await selector.pins()).values()]
    except BackchatError:  # which the store's own check reports
        models = [ModelRef()]
    cache = ModelCache(settings)
    for model in dict.fromkeys(models):
        await cache.get(model)
    for name in cache.catalog.names():
        cache.catalog.verified(name)
    names = ", ".join(dict.fromkeys(model.name for model in models))
    return Diagnosis("ok", f"Loaded and got an answer from {names}")


async def _answers(settings: Settings) -> Diagnosis:
    from engine.replies.book.answer_book import AnswerBook

    AnswerBook(settings.answers)
    Blocklist.load(settings.blocklist)
    return Diagnosis("ok", "The answer book and the list of blocked words can be read")


async def _workers_elsewhere(settings: Settings) -> Diagnosis:
    async with open_store(settings) as store:
        workers = await ModelSelector(store).workers()
    if not workers:
        return Diagnosis("warn", "This host cannot run a model; start `backchat worker` elsewhere")
    return Diagnosis("ok", f"Running elsewhere, on {', '.join(w.device for w in workers)}")


async def examine() -> AsyncIterator[tuple[str, Diagnosis]]:
    """Each subject with its diagnosis, as soon as that is known."""
    try:
        settings = load_settings()
    except BackchatError as error:
        yield "settings", Diagnosis("FAIL", str(error))
        return
    checks: dict[str, Callable[[BotSettings], Awaitable[Diagnosis]]] = {
        "settings": _admins,
        **{name: partial(_platform, spec) for name, spec in platforms().items()},
        "store": _store,
    }
    if settings.redis_url and not any(map(find_spec, ("onnxruntime", "torch"))):
        checks["workers"] = _workers_elsewhere
    else:
        checks |= {"device": _device, "checkpoint": _checkpoints, "answers": _answers}
    for subject, check in checks.items():
        try:
            grade, text = await check(settings)
        except (BackchatError, ModuleNotFoundError) as error:
            grade, text = "FAIL", advice_for(error)
        yield subject, Diagnosis(grade, redact(text, settings.secrets()))
