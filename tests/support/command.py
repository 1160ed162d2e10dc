"""Runs the real `backchat` command in processes of its own."""

import asyncio
import os
import subprocess
import sys
from contextlib import asynccontextmanager, suppress
from pathlib import Path

COMMAND = [sys.executable, "-m", "backchat"]


def backchat(*arguments, stdin="", check=True, **env):
    result = subprocess.run(
        [*COMMAND, *map(str, arguments)],
        input=stdin,
        capture_output=True,
        encoding="utf-8",
        env={**os.environ, **env},
        timeout=300,
    )
    assert not check or result.returncode == 0, result.stderr
    return result


def one_line_error(result):
    """What a failed command said, which must be a single line."""
    assert result.returncode == 1, result.stderr
    (line,) = result.stderr.splitlines()
    return line


@asynccontextmanager
async def started(part, log_name, **env):
    """A long-running command, whose output goes to a file that is shown if the test fails."""
    log = Path(f"{log_name}.log")
    with log.open("ab") as output:  # noqa: ASYNC230
        process = await asyncio.create_subprocess_exec(
            *COMMAND,
            part,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            env={**os.environ, **env},
        )
    try:
        yield process
    finally:
        with suppress(ProcessLookupError):
            process.kill()
        await process.wait()
        print(f"--- {log}\n{await asyncio.to_thread(log.read_text, 'utf-8')}")
