"""Tunes the pretrained encoder, in four resumable runs, and joins a new decoder to it."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import chain
from pathlib import Path

import safetensors.torch
import torch

from engine.checkpoints.folder import write_durably
from engine.checkpoints.manifest import Provenance
from engine.checkpoints.publishing import storable
from engine.errors import BackchatError
from engine.model.config import ModelConfig
from engine.model.sentence_encoder import SentenceEncoder
from engine.model.seq2seq import Seq2Seq
from engine.text.config import TextConfig
from engine.text.subword import SubwordTokenizer
from engine.text.turns import TURN_TOKENS, TurnTokenizer
from training.loop.process_group import ProcessGroup
from training.recipes.config import Recipe, TrainConfig
from training.runs.pipeline import fit
from training.runs.run import Plan, Run
from training.starter.base_model import BASE, choose_pieces, pretrained_encoder
from training.starter.matching import Matching
from training.starter.talk import Talk

_READING_PIECES, _WRITING_PIECES = 19_500, 5000  # each weighs 384 bytes in the package
_DROPOUT = 0.1
_TRAIN = TrainConfig(
    epochs=2,
    batch=128,
    optimizer="adam",
    rate=1.3e-4,
    decoder_rate_ratio=6,  # the heads', which start from nothing
    clip=5,
    weight_decay=0.01,
    dropout=_DROPOUT,
    word_dropout=0,
    validations=5,
    save_steps=200,
)
_RUNS = {
    "encoder-dialogues": (2, 1.3e-4),
    "encoder-all": (1.2, 1.3e-4),
    "encoder-again": (1.2, 1.1e-4),
    "encoder-last": (1.2, 1.1e-4),
}
"""Their epochs and rates. The first learns only the conversations, and the others everything."""
_LATER_CONVERSATIONS = 0.3  # the share of them in each later epoch


def _replies(talk: Talk) -> Iterator[str]:
    for conversation in talk.conversations:
        yield from conversation.turns[1::2]
    for group in talk.groups:
        yield from group.replies
    for move in talk.moves:
        yield from move.replies


def _texts(talk: Talk) -> Iterator[str]:
    """All but the foreign lines, whose words should stay in small pieces like any others."""
    for conversation in talk.conversations:
        yield from conversation.turns
    for group in talk.groups:
        yield from (*group.prompts, *group.messages, *group.replies)
    for move in talk.moves:
        yield from chain(move.replies, *move.contexts)
    yield from (line.text for line in talk.care if line.kind != "foreign")


def _tune(
    objective: Matching, run: Run, plan: Plan, group: ProcessGroup, say: Callable[[str], None]
) -> None:
    """A finished run leaves its weights in its folder, and is not repeated."""
    encoder, result = objective.model, run.folder / "encoder.safetensors"
    if not result.exists():
        with run.held():
            if not run.can_resume:
                run.start()
                run.write({"model": encoder.state_dict()})
                run.commit(plan)
            plan, saved = run.read()
            # Which pieces are kept depends on the data, which may have grown since the save.
            for part in saved.keys() & {"model", "average", "best"}:
                saved[part]["embedding.weight"] = encoder.embedding.weight
            progress = fit(objective, run, plan, saved, group, say)
            if not progress.finished:
                raise BackchatError(f"Stopped at {progress.share:.0%}; the same command goes on")
            tuned = {k: v for k, v in storable(encoder).items() if k != "embedding.weight"}
            write_durably(draft := result.with_suffix(".draft"), safetensors.torch.save(tuned))
            draft.replace(result)
            run.clear()
    encoder.load_state_dict(encoder.state_dict() | safetensors.torch.load_file(result))


@torch.no_grad()
def _with_decoder(
    encoder: SentenceEncoder, tokenizer: TurnTokenizer, config: ModelConfig
) -> Seq2Seq:
    """Each of the decoder's pieces starts near the encoder's for the same text."""
    model = Seq2Seq(config, len(tokenizer))
    model.sentence_encoder = encoder
    own, theirs = model.embedding.weight, encoder.embedding.weight
    theirs = theirs - theirs.mean(0)
    for piece in range(len(tokenizer)):
        ids = tokenizer.encode_turn(tokenizer.decode([piece]))[1:-1]
        # The first may be no more than the mark of a word's start.
        if ids := tuple(i for i in ids if tokenizer.reading.id_to_piece(i) != "▁"):
            direction = theirs[list(ids)].mean(0)
            own[piece] = 0.4 * own[piece] + direction * (own[piece].norm() / direction.norm())
    return model


def tuned_model(
    talk: Talk,
    base: Path,
    home: Path,
    group: ProcessGroup,
    say: Callable[[str], None],
    steps: int | None = None,
) -> tuple[Seq2Seq, TurnTokenizer, Provenance]:
    """With a decoder that has yet to learn. `steps` cuts each run short, for a rehearsal."""
    torch.manual_seed(0)
    pieces, rows = choose_pieces(base, _texts(talk), _READING_PIECES)
    tokenizer = TurnTokenizer.of(pieces, SubwordTokenizer.train(_replies(talk), _WRITING_PIECES))
    encoder = pretrained_encoder(base, rows).to(group.device)
    encoder.dropout.p, width = _DROPOUT, encoder.config.width
    config = ModelConfig(
        width=width,
        heads=math.gcd(width, 6),
        encoder_layers=0,
        decoder_layers=2,
        sentence_encoder=encoder.config,
    )
    text = TextConfig(
        encoder_pieces=True, vocabulary=len(tokenizer), context_tokens=2 * TURN_TOKENS
    )
    provenance = Provenance(model=config, text=text, sources=[BASE])
    for later, (name, (epochs, rate)) in enumerate(_RUNS.items()):
        data, share = (
            (talk, _LATER_CONVERSATIONS)
            if later
            else (replace(talk, groups=[], moves=[], care=[], shortlists=[]), 1)
        )
        changes = {"epochs": epochs, "rate": rate, "steps": steps, "seed": later}
        train = _TRAIN.model_copy(update=changes)
        recipe = Recipe(text=text, model=config, train=train)
        plan = Plan(recipe=recipe, provenance=provenance, request={}, budget=math.inf)
        say(f"Tuning the encoder ({name}).")
        _tune(Matching(encoder, tokenizer, data, share), Run(home, name), plan, group, say)
    return _with_decoder(encoder.cpu(), tokenizer, config), tokenizer, provenance
