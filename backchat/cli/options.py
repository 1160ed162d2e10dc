"""The options and first steps that several commands share."""

import math
import os
import sys
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Annotated, Literal, TypeVar

from typer import Option

from bots.registry import platforms
from engine.errors import BackchatError, how_to_install

if TYPE_CHECKING:
    from bots.web.settings import WebSettings
    from engine.model.config import DecodeOptions, Method
    from engine.queue.switch import ModelSelector, ProbeResult
    from engine.queue.taught import Taught
    from engine.settings import Settings

T = TypeVar("T")
Model = Annotated[str | None, Option(help="A checkpoint's name, in place of the default one.")]
Device = Annotated[str | None, Option(help="auto, cpu, cuda or cuda:N.")]
Decode = Annotated[
    Literal["greedy", "beam", "sample", "rank"] | None, Option(help="How to decode.")
]
AsJson = Annotated[bool, Option("--json", help="Print one JSON object.")]
Speaker = Annotated[str | None, Option(help="Learn only this person's replies.")]
CorpusFormat = Annotated[str | None, Option("--format", help="If it is not recognised.")]
Encoding = Annotated[str | None, Option(help="Such as gbk, if it is not recognised.")]
KeepSecrets = Annotated[
    bool, Option("--keep-secrets", help="Keep passwords, codes, addresses and card numbers.")
]
Minutes = Annotated[float | None, Option(help="Fit the whole run into this time.")]
_EXTRAS = {
    "bots": "aiohttp",
    "model": "ijson numpy onnxruntime pysubs2 safetensors sentencepiece yaml",
    "words": "jieba",
    "train": "jinja2 onnx pyarrow torch",
    "vectors": "gensim",
}


def start(quiet: bool = False) -> "WebSettings":
    """Every command's first step."""
    from backchat.settings import load_settings
    from engine.monitoring.logs import set_up_logging

    settings = load_settings()
    set_up_logging(settings, quiet)
    return settings


def options_with(settings: "Settings", decode: "Method | None") -> "DecodeOptions":
    return settings.options.model_copy(update={"decode": decode or settings.decode})


def seconds_allowed(minutes: float | None) -> float:
    if minutes is not None and not minutes > 0:
        raise BackchatError("--minutes must be more than 0")
    return 60 * (minutes or math.inf)


def limit_thread_spinning() -> None:
    """Call before torch is imported, so that a long run shares a small machine with the bot.

    OpenMP threads spin while they wait for each other, on the core that the late one needs. With
    many cores one is usually free, and waking sleeping threads would cost more.
    """
    if (os.cpu_count() or 1) <= 4 and "OMP_WAIT_POLICY" not in os.environ:
        os.environ.setdefault("GOMP_SPINCOUNT", "1000")


def with_selector(settings: "Settings", call: Callable[["ModelSelector"], Awaitable[T]]) -> T:
    import asyncio

    from engine.queue.store import open_store
    from engine.queue.switch import ModelSelector

    async def probe_locally(name: str) -> "ProbeResult":
        from engine.worker.model_cache import ModelCache

        return await ModelCache(settings).probe(name)

    async def run() -> T:
        async with open_store(settings) as store:
            return await call(ModelSelector(store, probe_locally))

    return asyncio.run(run())


def default_model(settings: "Settings") -> str:
    return with_selector(settings, lambda selector: selector.default()).name


def taught_answers(settings: "Settings") -> list["Taught"]:
    import asyncio

    from engine.queue.store import open_store
    from engine.queue.taught import TaughtAnswers

    async def read() -> list["Taught"]:
        async with open_store(settings) as store:
            return await TaughtAnswers(store).read()

    return asyncio.run(read())


def advice_for(error: BackchatError | ModuleNotFoundError) -> str:
    """One line that says what to do. A missing module that no extra holds is raised again."""
    if isinstance(error, BackchatError):
        return " ".join(str(error).splitlines())
    extras = {library: extra for extra, names in _EXTRAS.items() for library in names.split()}
    extras |= {library: "bots" for spec in platforms().values() for library in spec.libraries}
    if error.name not in extras:
        raise error
    if error.name == "gensim" and sys.version_info >= (3, 14):
        return "Word vectors need gensim, which has no build for this Python; use Python 3.13"
    return f"This needs {error.name}; {how_to_install(extras[error.name])}"
