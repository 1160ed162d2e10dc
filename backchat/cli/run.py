"""`backchat run`, `chat`, `serve`, `worker`, `doctor` and each platform's command."""

from collections.abc import Callable
from typing import Annotated

import typer

from backchat.cli.options import Model, default_model, start, taught_answers
from bots.registry import PlatformSpec, platforms
from bots.web import DEFAULT_PORT
from engine.errors import BackchatError

_RUN_METRICS_PORT, _WORKER_METRICS_PORT, _SERVE_METRICS_PORT = 9700, 9730, 9740


def run(
    port: Annotated[
        int | None, typer.Option(min=0, max=65535, help="Also serve the web page and API there.")
    ] = None,
) -> None:
    """Serve each platform that has a token, with a worker. With no token or port, chat here."""
    from backchat.process import run_process

    settings, specs = start(), platforms().values()
    adapters = {s.name: s.adapter_class()(settings) for s in specs if s.has_token(settings)}
    port = settings.http_port if port is None else port
    http = None if port is None else settings.model_copy(update={"http_port": port})
    if adapters or http:
        run_process(settings, adapters, metrics_port=_RUN_METRICS_PORT, http=http)
    else:
        variables = " or ".join(spec.token_variable for spec in specs)
        typer.echo(f"No {variables} is set, so the chat is here.", err=True)
        chat()


def chat(model: Model = None) -> None:
    """Talk in the terminal. Nothing that is said is kept."""
    from backchat.process import run_process
    from bots.console import Console, terminal_settings
    from engine.queue.taught import EVERYWHERE, holding_in

    settings = start(quiet=True)
    name = default_model(settings) if model is None else model
    taught = holding_in(taught_answers(settings), EVERYWHERE) if model is None else []
    console = {"console": Console(settings.name)}
    run_process(terminal_settings(settings), console, terminal_model=name, taught=taught)


def serve(
    port: Annotated[
        int | None, typer.Option(min=0, max=65535, help=f"By default, {DEFAULT_PORT}.")
    ] = None,
) -> None:
    """Serve the web page and OpenAI's chat API: with a worker, or over Redis without one."""
    from backchat.process import run_process

    settings = start()
    port = next(each for each in (port, settings.http_port, DEFAULT_PORT) if each is not None)
    http = settings.model_copy(update={"http_port": port})
    run_process(settings, {}, not settings.redis_url, _SERVE_METRICS_PORT, http=http)


def _run_over_redis(spec: PlatformSpec | None) -> None:
    """One platform's bot in a process of its own, or with None, a worker."""
    from backchat.process import run_process

    settings = start()
    adapters = {spec.name: spec.adapter_class()(settings)} if spec else {}
    if not settings.redis_url:
        raise BackchatError(
            "Separate processes meet in Redis: set BACKCHAT_REDIS_URL, or use `backchat run`"
        )
    port = spec.metrics_port if spec else _WORKER_METRICS_PORT
    run_process(settings, adapters, with_worker=spec is None, metrics_port=port)


def platform_command(spec: PlatformSpec) -> Callable[[], None]:
    return lambda: _run_over_redis(spec)


def worker() -> None:
    """Run only a worker, over Redis."""
    _run_over_redis(None)


def doctor() -> None:
    """Check the settings, tokens, store, device and checkpoints, and say how to mend each."""
    import asyncio

    from backchat.cli.checks import examine

    async def report() -> bool:
        failed = False
        async for subject, (grade, text) in examine():
            typer.echo(f"{grade:5}{subject:11}{text}")
            failed |= grade == "FAIL"
        return failed

    raise typer.Exit(int(asyncio.run(report())))
