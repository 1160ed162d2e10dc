"""`python -m benchmarks.queue [PART]`. It needs Linux, `redis-server` and the `dev` extra."""

import asyncio
import json
from collections.abc import AsyncIterator
from typing import Annotated, Literal, get_args

import typer
from rich.console import Console
from rich.table import Table

from benchmarks.queue.crowd import Row
from benchmarks.queue.rig import Rig, open_rig

Part = Literal["sqlite", "redis", "telegram", "discord", "telegram-memory", "discord-memory"]


def _rows(
    rig: Rig, part: Part, chats: int, messages: int | None, seconds: int
) -> AsyncIterator[tuple[str, Row]]:
    if part in ("sqlite", "redis"):
        from benchmarks.queue import stores

        return stores.measure(rig, part, chats, messages or 20_000, seconds)
    from benchmarks.queue import adapters

    if part.endswith("-memory"):
        return adapters.memory(rig, part.removesuffix("-memory"), chats, messages or 100_000)
    return adapters.speed(rig, part, chats, messages or 5_000)


def _shown(value: object) -> str:
    if isinstance(value, dict):
        return "(" + ", ".join(f"{name} {_shown(inner)}" for name, inner in value.items()) + ")"
    return f"{value:,}" if isinstance(value, int) else str(value)


def main(
    part: Annotated[Part | None, typer.Argument(help="By default, all of them.")] = None,
    chats: Annotated[int, typer.Option(min=100)] = 500,
    messages: Annotated[int | None, typer.Option(min=1000, help="For each figure.")] = None,
    seconds: Annotated[int, typer.Option(min=0, help="For a store's latency.")] = 30,
    batch_size: Annotated[int | None, typer.Option(min=1, help="The worker's.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
) -> None:
    """Time the stores and the adapters, with a responder that echoes in place of the model."""

    async def run(name: Part) -> dict[str, Row]:
        with open_rig(batch_size) as rig:
            return {load: row async for load, row in _rows(rig, name, chats, messages, seconds)}

    results = {name: asyncio.run(run(name)) for name in ([part] if part else get_args(Part))}
    if as_json:
        typer.echo(json.dumps(results))
        return
    table = Table("Part", "Load", "Figures")
    for name, rows in results.items():
        for load, row in rows.items():
            table.add_row(name, load, "\n".join(f"{k} {_shown(v)}" for k, v in row.items()))
    Console().print(table)


if __name__ == "__main__":
    typer.run(main)
