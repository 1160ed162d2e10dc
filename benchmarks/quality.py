"""Trains the default recipe from scratch on each benchmark corpus, and scores it.

    python -m benchmarks.quality FOLDER [--trial "train.dropout=0.2 train.epochs=16"]... [--test]

FOLDER has a folder for each corpus, with train, valid and test dialogue files. Trials are scored on
the validation files. Only the default recipe is ever scored on the test files.
"""

import argparse
import json
import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory

_ROOT = Path(__file__).resolve().parents[1]


def _score(corpus: Path, trial: str, options: argparse.Namespace) -> None:
    files = {path.name.partition(".")[0]: path.resolve() for path in corpus.iterdir()}
    env = {key: value for key, value in os.environ.items() if not key.startswith("BACKCHAT_")}
    env["PYTHONPATH"] = os.pathsep.join([str(_ROOT), *sys.path])
    with TemporaryDirectory() as home:

        def backchat(*arguments: object) -> str:
            done = subprocess.run(
                [sys.executable, "-m", "backchat", *map(str, arguments)],
                cwd=home,
                env=env | {"BACKCHAT_HOME": home, "BACKCHAT_DEVICE": options.device},
                capture_output=True,
                encoding="utf-8",
            )
            return sys.exit(done.stderr[-2000:]) if done.returncode else done.stdout

        started, changes = time.monotonic(), [f"--set={change}" for change in trial.split()]
        data = files["train"], "--valid", files["valid"], "--from=none"
        backchat("train", *data, "--name=trial", f"--minutes={options.minutes}", *changes)
        seconds, split = time.monotonic() - started, "test" if options.test else "valid"
        report = json.loads(backchat("eval", "trial", files[split], "--prompts=100", "--json"))
        manifest = json.loads(backchat("models", "show", "trial", "--json"))
    print(
        f"{corpus.name} {split}, {trial or 'default'}: {report['bits_per_byte']} bits per byte, "
        f"hits@1 {report['hits_at_1']}, {manifest['parameters']:,} weights, "
        f"{manifest['training']['pairs_seen'] / manifest['pairs']:.1f} epochs in {seconds:.0f} s",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder", type=Path)
    choice = parser.add_mutually_exclusive_group()
    choice.add_argument("--trial", action="append", help="recipe keys to override")
    choice.add_argument("--test", action="store_true")
    parser.add_argument("--device", default="auto")
    parser.add_argument("--minutes", type=float, default=7, help="for one training, at most")
    parser.add_argument("--at-once", type=int, default=3)
    options = parser.parse_args()
    corpora = sorted({path.parent for path in options.folder.glob("*/train.*")})
    if not corpora:
        parser.error(
            f"{options.folder} has no folder with a train file, such as cornell/train.jsonl"
        )
    with ThreadPoolExecutor(options.at_once) as pool:
        runs = product(options.trial or [""], corpora)
        list(pool.map(lambda run: _score(run[1], run[0], options), runs))


if __name__ == "__main__":
    main()
