"""python -m benchmarks.big_export DIALOGUES.jsonl [MEGABYTES]

Writes a WhatsApp export of that size from the dialogues' words, runs `backchat prepare` on it, and
prints that process's peak memory and processor time.
"""

import random
import resource
import subprocess
import sys
import tempfile
from datetime import datetime, timedelta
from pathlib import Path

from training.data.dialogues import read_dialogues


def write_export(path: Path, words: list[str], size: float) -> None:
    """Short messages cost the most memory, so these have one to eight words."""
    rng, when, written = random.Random(0), datetime(2000, 1, 1), 0
    with path.open("wb") as file:
        while written < size:
            when += timedelta(seconds=rng.choice([20] * 199 + [7200]))
            start = rng.randrange(len(words) - 8)
            text = " ".join(words[start : start + rng.randint(1, 8)]) + " 😀" * (start % 20 == 0)
            line = f"{when:%d/%m/%Y, %H:%M} - {rng.choice(['Ann', 'Bo', 'Cy'])}: {text}\n"
            written += file.write(line.encode())


if __name__ == "__main__":
    source, megabytes = Path(sys.argv[1]), float(sys.argv[2]) if sys.argv[2:] else 200
    with tempfile.TemporaryDirectory() as folder:
        export = Path(folder, "chat.txt")
        said = [word for d in read_dialogues(source) for turn in d.turns for word in turn.split()]
        write_export(export, said, megabytes * 1e6)
        command = ["prepare", str(export), "--out", f"{folder}/out"]
        subprocess.run([sys.executable, "-m", "backchat", *command], check=True)
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    peak = used.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    print(
        f"{peak / 1e6:.0f} MB at the peak; {used.ru_utime + used.ru_stime:.0f} s of processor time"
    )
