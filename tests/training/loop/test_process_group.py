import pytest
import torch

from engine.errors import BackchatError
from training.loop.process_group import join


def test_more_processes_than_gpus_are_refused(monkeypatch):
    monkeypatch.setenv("WORLD_SIZE", "3")
    monkeypatch.setenv("LOCAL_RANK", "2")
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    with pytest.raises(BackchatError, match="at most 2"), join(torch.device("cuda")):
        pass
