"""The `backchat` command. Heavy libraries load only inside the command that needs them."""

import io
import logging
import sys
from collections.abc import Mapping
from typing import TYPE_CHECKING

import typer

from backchat.cli.evaluate import eval_
from backchat.cli.extras import missing_extra
from backchat.cli.models import models
from backchat.cli.options import Model, default_model, start
from backchat.cli.prepare import prepare
from backchat.cli.reply import reply
from backchat.cli.train import train
from backchat.cli.writer import writers
from engine.errors import BackchatError

if TYPE_CHECKING:
    from bots.platform import Platform
    from engine.queue.store.base import Store
    from engine.settings import Settings

app = typer.Typer(
    help="A chat bot that you train and run yourself, in English and Chinese.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
app.command()(prepare)
app.command()(train)
app.command("eval")(eval_)
app.command()(reply)
app.add_typer(writers, name="writer")
app.add_typer(models, name="models")
log = logging.getLogger("backchat")


def _telegram(settings: "Settings") -> "Platform":
    from bots.telegram.adapter import Telegram

    return Telegram(settings)


def _discord(settings: "Settings") -> "Platform":
    from bots.discord.adapter import Discord

    return Discord(settings)


def _serve(
    command: str,
    settings: "Settings",
    platforms: Mapping[str, "Platform"],
    terminal_model: str | None = None,
) -> None:
    import asyncio
    import gc
    from contextlib import AsyncExitStack

    from bots.service import serve
    from engine.lifecycle import race, stop_signal, together
    from engine.monitoring.monitor import Monitor
    from engine.queue.store import open_store
    from engine.queue.switch import Switchboard

    terminal, with_worker = command == "chat", command not in ("telegram", "discord")

    async def run_parts() -> None:
        async with open_store(settings, temporary=terminal) as store, AsyncExitStack() as stack:
            stop, parts = stop_signal(), []
            monitor = Monitor(store, settings, stop)
            monitor.parts = {name: platform.health.state for name, platform in platforms.items()}
            if with_worker:
                monitor.parts["worker"] = lambda: "starting"
            if not terminal:
                await stack.enter_async_context(monitor.serving(command))
            await race(_report_risks(store), stop.wait())
            if with_worker:
                from engine.worker.loop import Worker

                worker = Worker(store, settings)
                await worker.start(terminal_model)
                monitor.parts["worker"] = worker.state
                parts.append(worker.run(stop))
                if not platforms:
                    log.info("The worker is ready on %s", worker.models.device)
            gc.freeze()  # a full collection of torch's objects would stall every chat
            switchboard = Switchboard(store, terminal=terminal)
            parts += [serve(p, store, switchboard, settings, stop) for p in platforms.values()]
            await together(stop, *parts)

    asyncio.run(run_parts())


async def _report_risks(store: "Store") -> None:
    for risk in await store.risks():
        log.warning("%s", risk)


def _over_redis(settings: "Settings") -> "Settings":
    if not settings.redis_url:
        raise BackchatError(
            "Separate processes meet in Redis: set BACKCHAT_REDIS_URL, or use `backchat run`"
        )
    return settings


@app.command()
def run() -> None:
    """Serve each platform that has a token, with a worker. With no token, chat in the terminal."""
    settings = start()
    platforms = {}
    if settings.telegram_token:
        platforms["telegram"] = _telegram(settings)
    if settings.discord_token:
        platforms["discord"] = _discord(settings)
    if platforms:
        _serve("run", settings, platforms)
    else:
        typer.echo(
            "No BACKCHAT_TELEGRAM_TOKEN or BACKCHAT_DISCORD_TOKEN is set, so the chat is here.",
            err=True,
        )
        chat()


@app.command()
def chat(model: Model = None) -> None:
    """Talk in the terminal. Nothing that is said is kept."""
    from bots.console import Console, terminal_settings

    settings = start(quiet=True)
    name = default_model(settings) if model is None else model
    _serve("chat", terminal_settings(settings), {"console": Console()}, terminal_model=name)


@app.command()
def telegram() -> None:
    """Run only the Telegram bot, over Redis."""
    settings = start()
    platforms = {"telegram": _telegram(settings)}
    _serve("telegram", _over_redis(settings), platforms)


@app.command()
def discord() -> None:
    """Run only the Discord bot, over Redis."""
    settings = start()
    platforms = {"discord": _discord(settings)}
    _serve("discord", _over_redis(settings), platforms)


@app.command()
def worker() -> None:
    """Run only a worker, over Redis."""
    _serve("worker", _over_redis(start()), {})


@app.command()
def doctor() -> None:
    """Check the settings, tokens, store, device and checkpoints, and say how to mend each."""
    import asyncio

    from backchat.cli.doctor import examine
    from bots.checkup import CHECKS

    async def report() -> bool:
        failed = False
        async for subject, (grade, text) in examine(CHECKS):
            typer.echo(f"{grade:5}{subject:11}{text}")
            failed |= grade == "FAIL"
        return failed

    raise typer.Exit(int(asyncio.run(report())))


def _fail(reason: str) -> None:
    from engine.monitoring.logs import logs_json

    if logs_json():
        log.error("%s", reason)
        sys.exit(1)
    sys.exit(reason)


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    try:
        app(prog_name="backchat")
    except BackchatError as error:
        _fail(" ".join(str(error).splitlines()))
    except ModuleNotFoundError as error:
        _fail(missing_extra(error))
    except Exception:
        # Through the log, whose formatter blanks out tokens and passwords.
        log.exception("backchat stopped on an unexpected error")
        sys.exit(1)
