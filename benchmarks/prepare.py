"""Times `backchat prepare` on a generated corpus: `python -m benchmarks.prepare [PAIRS]`.

Each pair is a dialogue of its own and nearly every text is distinct, which is the costliest case.
"""

import json
import random
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import typer


def generate(path: Path, pairs: int) -> None:
    """Half English and half Chinese, at 4 to 16 words or characters a turn."""
    rng = random.Random(0)
    english = ["".join(rng.choices("etaoinshrdlu", k=rng.randint(2, 7))) for _ in range(20_000)]
    chinese = [chr(0x4E00 + offset) for offset in range(3000)]
    with path.open("w", encoding="utf-8") as file:
        for number in range(pairs):
            words, space, stop = (english, " ", ".") if number % 2 else (chinese, "", "。")
            turns = [space.join(rng.choices(words, k=rng.randint(4, 16))) + stop for _ in range(2)]
            file.write(json.dumps(turns, ensure_ascii=False) + "\n")


def main(pairs: int = typer.Argument(5_000_000)) -> None:
    with tempfile.TemporaryDirectory() as folder:
        corpus = Path(folder, "corpus.jsonl")
        generate(corpus, pairs)
        command = ["backchat", "prepare", str(corpus), "--out", str(Path(folder, "out"))]
        started = time.monotonic()
        subprocess.run([sys.executable, "-m", *command], check=True)
        seconds, usage = time.monotonic() - started, resource.getrusage(resource.RUSAGE_CHILDREN)
        peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
        typer.echo(
            f"{corpus.stat().st_size / 1e6:.0f} MB of input: {seconds:.0f} s, "
            f"{usage.ru_utime + usage.ru_stime:.0f} s of CPU, {peak / 1e6:.0f} MB at the peak"
        )


if __name__ == "__main__":
    typer.run(main)
