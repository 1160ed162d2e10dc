"""Where a checkpoint's graphs come from."""

import sys
import zipfile
from concurrent.futures import ThreadPoolExecutor
from io import BytesIO

import pytest
import torch

from engine.backends.loaded import LoadedModel
from engine.checkpoints.checkpoint import load
from engine.checkpoints.graph_file import exported
from engine.checkpoints.manifest import GRAPHS
from engine.checkpoints.publishing import publish
from engine.errors import CheckpointError
from engine.model import seq2seq
from engine.replies.responder import Request, bare_replies


def answer(catalog, name="sailor"):
    return bare_replies(LoadedModel.of(load(catalog, name)), [Request(["Say red"], seed=0)])[0]


def without(monkeypatch, *libraries):
    monkeypatch.delitem(sys.modules, "engine.export.programs", raising=False)
    for library in libraries:
        monkeypatch.setitem(sys.modules, library, None)


def test_a_published_checkpoint_brings_its_own(catalog, monkeypatch):
    without(monkeypatch, "torch")
    assert answer(catalog) == "Ahoy red"


@pytest.mark.parametrize("damage", [None, b"", b"PK\x05\x06" + bytes(18)])
def test_missing_or_damaged_ones_are_made_once_beside_it(catalog, monkeypatch, damage):
    file = catalog.folder("sailor") / GRAPHS
    file.unlink() if damage is None else file.write_bytes(damage)
    before = {path: path.read_bytes() for path in file.parent.iterdir()}
    with ThreadPoolExecutor(3) as pool:
        assert set(pool.map(answer, [catalog] * 3)) == {"Ahoy red"}
    assert {path: path.read_bytes() for path in file.parent.iterdir()} == before
    assert len(list((catalog.root / ".graphs").iterdir())) == 1
    without(monkeypatch, "torch")
    assert answer(catalog) == "Ahoy red"


def test_a_cache_that_cannot_be_written_is_done_without(catalog):
    (catalog.folder("sailor") / GRAPHS).unlink()
    (catalog.root / ".graphs").touch()
    assert answer(catalog) == "Ahoy red"


def test_with_neither_graphs_nor_torch_the_advice_is_to_install_it(catalog, monkeypatch):
    (catalog.folder("sailor") / GRAPHS).unlink()
    without(monkeypatch, "torch")
    with pytest.raises(CheckpointError, match=r"once, needs torch.*pip install"):
        answer(catalog)


def test_a_layer_that_cannot_be_exported_runs_in_pytorch(catalog, monkeypatch, caplog):
    class Block(torch.nn.Module):
        def __init__(self, config, dropout):
            super().__init__()
            self.stock = torch.nn.TransformerEncoderLayer(config.width, 2, 32, batch_first=True)

        def forward(self, x, mask):
            return self.stock(x, src_key_padding_mask=~mask)

    sailor = load(catalog, "sailor")
    monkeypatch.setattr(seq2seq, "EncoderBlock", Block)
    model = seq2seq.Seq2Seq(sailor.manifest.model, len(sailor.tokenizer))
    publish(catalog, "odd", model, sailor.tokenizer, sailor.manifest)
    assert isinstance(answer(catalog, "odd"), str)
    assert "cannot be exported" in caplog.text


def test_the_starters_are_those_of_todays_modules(starter, tmp_path):
    def contents(content):
        with zipfile.ZipFile(BytesIO(content)) as archive:
            return archive.comment, {name: archive.read(name) for name in archive.namelist()}

    checkpoint = starter.checkpoint
    shipped, fresh = checkpoint.catalog.folder("starter") / GRAPHS, exported(checkpoint.model)
    (tmp_path / GRAPHS).write_bytes(fresh)
    same = contents(shipped.read_bytes()) == contents(fresh)
    assert same, f"Copy {tmp_path / GRAPHS} over it; if results changed, first raise _VERSION"
