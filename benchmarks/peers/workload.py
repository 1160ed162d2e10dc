"""Tokenises a corpus once, and publishes the reference model beside it."""

import hashlib
import json
import random
import shutil
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import torch

from benchmarks.peers import ours
from benchmarks.peers.job import CHECKPOINT, PAIRS, REPLY_TOKENS, Ids, Job
from engine.backends.pytorch.backend import TorchBackend
from engine.checkpoints.catalog import Catalog
from engine.checkpoints.checkpoint import load
from engine.checkpoints.manifest import TOKENIZER, Provenance
from engine.checkpoints.publishing import publish
from engine.errors import BackchatError
from engine.model.layers import pad
from engine.model.seq2seq import Seq2Seq
from engine.text.subword import SubwordTokenizer
from engine.text.tokenizer import BOS, EOS, SPECIALS
from training.data.dialogues import read_dialogues

_LONGEST = 32  # 31 pieces and the end mark
_RULED_OUT = -1e4  # finite, as a checkpoint's weights must be


def _tokenise(corpus: Path, folder: Path, vocabulary: int) -> None:
    dialogues = read_dialogues(corpus)
    tokenizer = SubwordTokenizer.train((t for d in dialogues for t in d.turns), vocabulary)
    pairs = [
        pair
        for dialogue in dialogues
        for pair in pairwise([*tokenizer.encode(turn), EOS] for turn in dialogue.turns)
        if all(1 < len(side) <= _LONGEST for side in pair)
    ]
    if not pairs:
        raise BackchatError(f"{corpus} has no pair of under {_LONGEST} pieces a side; use another")
    random.Random(0).shuffle(pairs)
    folder.mkdir(parents=True, exist_ok=True)
    (folder / TOKENIZER).write_bytes(tokenizer.serialized)
    (folder / "partial").write_text(json.dumps(pairs))
    (folder / "partial").replace(folder / PAIRS)


def prepare(corpus: Path, job: Job) -> Job:
    """The job, moved into the corpus's own folder. The weights are random: speed ignores them."""
    digest = hashlib.sha256(corpus.read_bytes()).hexdigest()[:12]
    folder = Path(job.folder, f"{digest}-{job.vocabulary}")
    if not (folder / PAIRS).exists():
        _tokenise(corpus, folder, job.vocabulary)
    tokenizer = SubwordTokenizer((folder / TOKENIZER).read_bytes())
    job = replace(job, folder=str(folder), vocabulary=len(tokenizer))
    recipe = ours.recipe(job)
    torch.manual_seed(0)
    model = Seq2Seq(recipe.model, job.vocabulary)
    model.output_bias.data[:SPECIALS] = _RULED_OUT
    text = recipe.text.model_copy(update={"reply_tokens": REPLY_TOKENS})
    provenance = Provenance(model=recipe.model, text=text, decode="greedy")
    shutil.rmtree(folder / CHECKPOINT, ignore_errors=True)
    publish(Catalog(folder), CHECKPOINT, model, tokenizer, provenance)
    return job


def reference_model(job: Job) -> Seq2Seq:
    return load(Catalog(Path(job.folder)), CHECKPOINT, torch.device("cpu")).model


def float32_replies(job: Job) -> list[Ids]:
    """Greedy replies by the model's plain step, to hold the fast paths against."""
    model, replies = reference_model(job), []
    source = pad([source for batch in job.sources() for source in batch])
    token, state = torch.full((len(source), 1), BOS), model.encode(source)
    for _ in range(REPLY_TOKENS):
        logits, state = TorchBackend(model).step(token, state)
        token = logits.argmax(-1, keepdim=True)
        replies.append(token)
    return torch.cat(replies, 1).tolist()
