"""Installs each peer in an ignored folder of its own: `python -m benchmarks.peers.environments`.

A folder is put first on its peer's path alone. eole takes torch from the project's environment,
so that both run on the same kernels.
"""

import subprocess
import sys

from benchmarks.peers.job import SCRATCH

_INSTALLS = {
    "eole": [
        # Its full list would bring a second torch, and much that a recurrent model never imports.
        ["--no-deps", "eole==0.6.4"],
        ["huggingface_hub", "pyonmttok", "regex", "sacrebleu", "tokenizers"],
    ],
    "transformers": [["transformers"]],
}


def main() -> None:
    for name, installs in _INSTALLS.items():
        for arguments in installs:
            pip = [sys.executable, "-m", "pip", "install", "--quiet", "--upgrade"]
            subprocess.run([*pip, "--target", str(SCRATCH / name), *arguments], check=True)


if __name__ == "__main__":
    main()
