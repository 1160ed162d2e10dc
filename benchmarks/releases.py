"""Times checkouts of backchat in turns, each in its own `.venv`, as their users run them.

python -m benchmarks.releases DIALOGUES CHECKOUT... [--parts start,replies,memory]
"""

import argparse
import asyncio
import itertools
import os
import re
import statistics
import subprocess
import time
from pathlib import Path

from benchmarks.queue.rig import open_rig
from tests.standins.discord import DiscordStandIn
from tests.standins.telegram import TelegramStandIn
from training.data.dialogues import read_dialogues

_CHATS_EACH, _TURNS = 32, 8


def _started(checkout: Path, *module: object, **env: str) -> subprocess.Popen[str]:
    """With a home of its own, and in a folder that has no `.env`."""
    shared = os.environ["BACKCHAT_HOME"]
    home = Path(shared, re.sub(r"\W", "_", str(checkout)))
    return subprocess.Popen(
        [checkout / ".venv/bin/python", "-m", *map(str, module)],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        encoding="utf-8",
        cwd=shared,
        env=os.environ | {"PYTHONPATH": str(checkout), "BACKCHAT_HOME": str(home), **env},
    )


def _first_reply(checkout: Path) -> float:
    started = time.perf_counter()
    with _started(checkout, "backchat", "chat") as process:
        print("My neighbour painted a boat.", file=process.stdin, flush=True)
        if not process.stdout.readline():
            raise SystemExit(f"{checkout} gave no reply")
        return time.perf_counter() - started


def start(checkouts: list[Path], options: argparse.Namespace) -> None:
    rounds = [list(map(_first_reply, checkouts)) for _ in range(1 + options.starts)][1:]
    for checkout, times in zip(checkouts, zip(*rounds, strict=True), strict=True):
        print(f"{checkout}: start to first reply, median {statistics.median(times):.2f} s")


def replies(checkouts: list[Path], options: argparse.Namespace) -> None:
    command = "benchmarks.replies", options.dialogues, f"--messages={options.messages}"
    for checkout in checkouts:
        with _started(checkout, *command) as process:
            for line in process.stdout:
                print(f"{checkout}: {line}", end="")


async def _memory(checkout: Path, dialogues: Path, bots: int, chats: int) -> str:
    lines = itertools.cycle(turn for each in read_dialogues(dialogues) for turn in each.turns)

    async def talk(platform: TelegramStandIn | DiscordStandIn, person: int) -> None:
        for turn in range(_TURNS):
            await platform.ask(person, f"我今天走了{person}公里" if turn == 3 else next(lines))

    async with TelegramStandIn() as telegram, DiscordStandIn() as discord:
        platforms = [telegram, discord][:bots]
        env = {name: value for each in platforms for name, value in each.env.items()}
        with _started(checkout, "backchat", "run", BACKCHAT_METRICS_PORT="0", **env) as process:
            try:
                await asyncio.wait_for(asyncio.gather(*(each.ready() for each in platforms)), 120)
                people = itertools.product(platforms, range(2, 2 + chats))
                await asyncio.gather(*itertools.starmap(talk, people))
                await asyncio.sleep(1)  # the worker comes to rest
                status = await asyncio.to_thread(Path(f"/proc/{process.pid}/status").read_text)
            finally:
                process.kill()
    now, peak = (int(re.search(rf"{key}:\s*(\d+)", status)[1]) for key in ("VmRSS", "VmHWM"))
    return f"{now * 1024 / 1e6:.0f} MB at rest, at most {peak * 1024 / 1e6:.0f}"


def memory(checkouts: list[Path], options: argparse.Namespace) -> None:
    chats = min(_CHATS_EACH, options.messages // _TURNS)
    for checkout, bots in itertools.product(checkouts, (1, 2)):
        with open_rig():
            used = asyncio.run(_memory(checkout, options.dialogues, bots, chats))
        print(f"{checkout}: `run` with {bots} of 2 bots, {chats * _TURNS} replies each: {used}")


def _absolute(path: str) -> Path:
    return Path(path).resolve()


def main() -> None:
    parts = {part.__name__: part for part in (start, replies, memory)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dialogues", type=_absolute)
    parser.add_argument("checkouts", type=_absolute, nargs="+")
    parser.add_argument("--parts", default=",".join(parts))
    parser.add_argument("--starts", type=int, default=7)
    parser.add_argument("--messages", type=int, default=2000, help="for a busy worker")
    options = parser.parse_args()
    for name in options.parts.split(","):
        with open_rig():
            parts[name](options.checkouts, options)


if __name__ == "__main__":
    main()
