"""The whole rebuild, from a tiny stand-in for the base model and a few lines of each data file."""

import io
import json
import os
import signal
import subprocess
import sys

import pytest
import safetensors.torch
import sentencepiece
import torch

from engine.backends.loaded import LoadedModel
from engine.checkpoints.catalog import Catalog
from engine.checkpoints.checkpoint import load
from engine.errors import BackchatError, CheckpointError
from engine.replies.responder import Request, Responder
from engine.text.blocklist import Blocklist
from engine.text.language import language_of
from training.starter.base_model import base_folder
from training.starter.matching import Matching, examples_of
from training.starter.rebuild import rebuild
from training.starter.talk import DATA, read_talk

WIDTH, CPU = 12, torch.device("cpu")


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    folder = tmp_path_factory.mktemp("data")
    for path in DATA.glob("*/*"):
        (folder / path.parent.name).mkdir(exist_ok=True)
        count = 30 if path.parent.name == "dialogues" else 3
        lines = path.read_text("utf-8").split("\n")[:count]
        (folder / path.relative_to(DATA)).write_text("\n".join(lines), "utf-8")
    return folder


@pytest.fixture(scope="module")
def base(tmp_path_factory, data):
    folder, pieces = tmp_path_factory.mktemp("base"), io.BytesIO()
    texts = [turn.lower() for c in read_talk(data).conversations for turn in c.turns]
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(texts), model_writer=pieces, vocab_size=1500, minloglevel=2
    )
    (folder / "sentencepiece.bpe.model").write_bytes(pieces.getvalue())
    shape = {"hidden_size": WIDTH, "num_attention_heads": 2, "num_hidden_layers": 1}
    (folder / "config.json").write_text(json.dumps(shape))
    square, layer = (WIDTH, WIDTH), "encoder.layer.0"
    shapes = {
        "embeddings.word_embeddings": (1501, WIDTH),
        "embeddings.position_embeddings": (512, WIDTH),
        "embeddings.token_type_embeddings": (2, WIDTH),
        "embeddings.LayerNorm": (WIDTH,),
        **{f"{layer}.attention.self.{name}": square for name in ("query", "key", "value")},
        f"{layer}.attention.output.dense": square,
        f"{layer}.attention.output.LayerNorm": (WIDTH,),
        f"{layer}.intermediate.dense": (4 * WIDTH, WIDTH),
        f"{layer}.output.dense": (WIDTH, 4 * WIDTH),
        f"{layer}.output.LayerNorm": (WIDTH,),
    }
    torch.manual_seed(0)
    weights = {f"{name}.weight": torch.randn(size) for name, size in shapes.items()}
    weights |= {f"{name}.bias": torch.zeros(size[0]) for name, size in shapes.items()}
    safetensors.torch.save_file(weights, folder / "model.safetensors")
    return folder


@pytest.fixture(scope="module")
def built(tmp_path_factory, base, data):
    folder = tmp_path_factory.mktemp("built")
    options = {"work": folder / "work", "out": folder / "models/new", "base": base, "data": data}
    command = [sys.executable, "-m", "training.starter", "--steps=3", "--device=cpu"]
    command += [f"--{name}={value}" for name, value in options.items()]
    done = subprocess.run(command, capture_output=True, text=True, cwd=folder)
    assert done.returncode == 0, done.stderr
    return Catalog(folder / "models")


def test_one_command_makes_a_checkpoint_that_answers_from_its_bank(built):
    model = LoadedModel.of(load(built, "new", CPU))
    requests = [Request(["oi bot wake up"], seed=0), Request(["机器人滚出来"], seed=0)]
    answers = Responder(Blocklist(()), cares=False).respond(model, requests)
    assert [language_of(answer.text) for answer in answers] == ["en", "zh"]
    sections = model.checkpoint.bank.sections
    assert all(a.text in sections[language_of(a.text)].replies for a in answers)


def test_an_interrupted_rebuild_goes_on_to_the_same_weights(built, base, data, home, monkeypatch):
    inputs, steps = Matching.inputs, []

    def interrupting(*arguments):
        steps.append(1)
        if len(steps) == 5:
            os.kill(os.getpid(), signal.SIGINT)
        return inputs(*arguments)

    monkeypatch.setattr(Matching, "inputs", interrupting)
    with pytest.raises(BackchatError, match="the same command goes on"):
        rebuild(read_talk(data), base, home, CPU, print, 3)
    folder = rebuild(read_talk(data), base, home, CPU, print, 3)
    assert len(steps) == 12
    resumed = Catalog(folder.parent).manifest(folder.name)
    assert resumed.weights_sha256 == built.manifest("new").weights_sha256


def test_a_changed_bank_is_refused(built, tmp_path):
    copy = tmp_path / "models" / "copy"
    copy.mkdir(parents=True)
    for path in built.folder("new").iterdir():
        (copy / path.name).write_bytes(path.read_bytes() + b" " * path.name.startswith("bank"))
    with pytest.raises(CheckpointError, match=r"bank\.safetensors does not match"):
        load(Catalog(copy.parent), "copy", CPU)


def test_a_base_folder_that_lacks_a_file_is_named(tmp_path):
    with pytest.raises(BackchatError, match=r"lacks config\.json"):
        base_folder(tmp_path)


def test_a_group_without_replies_is_refused_with_its_line(tmp_path):
    (tmp_path / "dialogues").mkdir()
    (tmp_path / "dialogues/a.en.txt").write_text("hi | Hello!")
    (tmp_path / "groups").mkdir()
    (tmp_path / "groups/a.en.txt").write_text("hi | hey => Hello!\nbye | see you\n")
    with pytest.raises(BackchatError, match=r"a\.en\.txt, line 2"):
        read_talk(tmp_path)


def test_no_care_line_is_both_learned_and_validated_on():
    train, valid = ({e.choices for e in part if e.unit < 0} for part in examples_of(read_talk()))
    assert len(valid) > 500
    assert not train & valid
