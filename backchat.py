"""The `backchat` command. Heavy libraries load only inside the command that needs them."""

import io
import logging
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING

import typer

import training.cli
from engine.cli import Model, default_model, models, start
from engine.errors import BackchatError
from engine.extras import missing_extra

if TYPE_CHECKING:
    from bots.platform import Platform
    from engine.settings import Settings

app = typer.Typer(
    help="A chat bot that you train and run yourself, in English and Chinese.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
app.add_typer(training.cli.app)
app.add_typer(models, name="models")


def _telegram(settings: "Settings") -> "Platform":
    from bots.telegram.adapter import Telegram

    return Telegram(settings)


def _discord(settings: "Settings") -> "Platform":
    from bots.discord.adapter import Discord

    return Discord(settings)


def _serve(
    settings: "Settings",
    platforms: Sequence["Platform"],
    with_worker: bool,
    terminal_model: str | None = None,
) -> None:
    import asyncio
    from functools import partial

    from bots.service import serve
    from engine.lifecycle import stop_signal, together
    from engine.store import open_store
    from engine.switch import Switchboard

    async def run_parts() -> None:
        async with open_store(settings, temporary=terminal_model is not None) as store:
            stop = stop_signal()
            switchboard = Switchboard(store, terminal=terminal_model is not None)
            parts = [
                partial(serve, platform, store, switchboard, settings) for platform in platforms
            ]
            if with_worker:
                from engine.worker import Worker

                worker = Worker(store, settings)
                await worker.start(terminal_model)
                parts.append(partial(worker.run))
                if not platforms:
                    logging.getLogger("backchat").info(
                        "The worker is ready on %s", worker.shelf.device
                    )
            await together(stop, *(part(stop) for part in parts))

    asyncio.run(run_parts())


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
    adapters = [(settings.telegram_token, _telegram), (settings.discord_token, _discord)]
    if platforms := [adapter(settings) for token, adapter in adapters if token]:
        _serve(settings, platforms, with_worker=True)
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
    _serve(terminal_settings(settings), [Console()], with_worker=True, terminal_model=name)


@app.command()
def telegram() -> None:
    """Run only the Telegram bot, over Redis."""
    settings = start()
    if not settings.telegram_token:
        raise BackchatError("Set BACKCHAT_TELEGRAM_TOKEN to the token that @BotFather gave you")
    _serve(_over_redis(settings), [_telegram(settings)], with_worker=False)


@app.command()
def discord() -> None:
    """Run only the Discord bot, over Redis."""
    settings = start()
    if not settings.discord_token:
        raise BackchatError(
            "Set BACKCHAT_DISCORD_TOKEN to the token on the Developer Portal's Bot page"
        )
    _serve(_over_redis(settings), [_discord(settings)], with_worker=False)


@app.command()
def worker() -> None:
    """Run only a worker, over Redis."""
    _serve(_over_redis(start()), [], with_worker=True)


@app.command()
def doctor() -> None:
    """Check the settings, tokens, store, device and checkpoints, and say how to mend each."""
    import asyncio

    from bots.checkup import CHECKS
    from engine.doctor import examine

    async def report() -> bool:
        failed = False
        async for subject, (grade, text) in examine(CHECKS):
            typer.echo(f"{grade:5}{subject:11}{text}")
            failed |= grade == "FAIL"
        return failed

    raise typer.Exit(int(asyncio.run(report())))


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    try:
        app(prog_name="backchat")
    except BackchatError as error:
        sys.exit(" ".join(str(error).splitlines()))
    except ModuleNotFoundError as error:
        sys.exit(missing_extra(error))
    except Exception:
        # Through the log, whose formatter blanks out tokens and passwords.
        logging.getLogger("backchat").exception("backchat stopped on an unexpected error")
        sys.exit(1)


if __name__ == "__main__":
    main()
