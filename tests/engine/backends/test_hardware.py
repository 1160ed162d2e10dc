"""A GPU that is there and cannot be used. The card is simulated."""

import os
import subprocess
import sys
import warnings

import pytest
import torch

from engine.backends import hardware
from engine.errors import BackchatError

OLD_CARD = "Found GPU0 GTX 960 which is of cuda capability 5.2.\n  The minimum is 7.5."
OLD_DRIVER = "The NVIDIA driver on your system is too old (found version 11040)."


@pytest.fixture(
    params=[
        (OLD_CARD, RuntimeError("no kernel image")),
        (OLD_CARD, torch.cuda.DeferredCudaCallError("CUDA call failed lazily")),
        (None, RuntimeError(f"{OLD_DRIVER}\nA long trace")),
    ]
)
def reason(request, monkeypatch):
    warning, error = request.param

    def ones(*_, device):
        if warning:
            warnings.warn(warning, stacklevel=1)
        raise error

    monkeypatch.setattr(hardware, "_has_driver", lambda: True)
    monkeypatch.setattr(torch.backends.cuda, "is_built", lambda: True)
    monkeypatch.setattr(torch, "ones", ones)
    for name in ("gpu_problem", "_automatic"):
        monkeypatch.setattr(hardware, name, getattr(hardware, name).__wrapped__)
    return "capability 5.2. The minimum" if warning else "driver on your system is too old"


def test_auto_takes_the_cpu_and_says_why(reason, caplog):
    assert hardware.choose_device("auto") == "cpu"
    assert reason in caplog.text


def test_asking_for_it_by_name_gives_the_reason(reason):
    with pytest.raises(BackchatError, match=reason):
        hardware.choose_device("cuda")


@pytest.mark.parametrize(
    "start",
    [
        "import training.runs.pipeline",
        "from engine.backends.hardware import choose_device; choose_device('cuda')",
        "from backchat.cli import main; sys.argv[1:] = ['reply', '--device', 'cuda']; main()",
    ],
)
def test_torch_is_told_to_compile_no_kernels_before_it_is_imported(start):
    code = f"""
import os, sys
def watch(event, arguments):
    if event == "import" and arguments[0] == "torch":
        print(os.environ.get("TORCH_DISABLE_NATIVE_JIT"), flush=True)
        os._exit(0)
sys.addaudithook(watch)
{start}"""
    env = {key: value for key, value in os.environ.items() if "TORCH" not in key}
    assert subprocess.check_output([sys.executable, "-c", code], env=env).strip() == b"1"
