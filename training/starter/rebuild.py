"""The steps from the data to a starter: the encoder, the decoder, the bank and the ranker."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import torch

from engine.backends.loaded import LoadedModel
from engine.checkpoints.catalog import Catalog
from engine.checkpoints.checkpoint import load
from engine.checkpoints.publishing import publish
from engine.replies.book.meaning import HEAD
from engine.replies.choosing import Chooser
from engine.replies.heads import save_head
from engine.settings import Settings
from training.loop.process_group import ProcessGroup
from training.recipes import read_recipe
from training.runs import pipeline
from training.starter.bank import build_bank
from training.starter.base_model import BASE
from training.starter.book_head import fit_book_head
from training.starter.care_head import care_features, refit_care_head
from training.starter.decoder import decoder_corpus
from training.starter.encoder import tuned_model
from training.starter.ranker import fit_ranker, graded_features
from training.starter.talk import Talk

_ENCODER, _DECODER, _WHOLE = "encoder", "decoder", "whole"


def rebuild(
    talk: Talk,
    base: Path,
    work: Path,
    device: torch.device,
    say: Callable[[str], None],
    steps: int | None = None,
) -> Path:
    """Returns the checkpoint's folder. Each step publishes one in `work`, and is then skipped."""
    settings, group = Settings(home=work), ProcessGroup(device)
    catalog = Catalog(settings.models)
    if _ENCODER not in catalog.names():
        # In int8 from here on, so that the later steps learn from the weights that are shipped.
        publish(catalog, _ENCODER, *tuned_model(talk, base, work, group, say, steps), int8=True)
    if _DECODER not in catalog.names():
        say("Training the decoder.")
        recipe = read_recipe("starter", [f"train.steps={steps}"] if steps else [])
        spec = pipeline.RunSpec(_DECODER, decoder_corpus(talk), recipe, _ENCODER, resume=True)
        pipeline.train(spec, settings, group, say)
    if _WHOLE not in catalog.names():
        checkpoint = load(catalog, _DECODER, device)
        model = LoadedModel.of(checkpoint)
        say("Fitting the care head.")
        refit_care_head(model, *care_features(model, talk))
        say("Building the bank.")
        bank = build_bank(model, talk)
        say("Fitting the ranker.")
        ranker = fit_ranker(graded_features(Chooser(model, bank), talk.shortlists))
        origin = {"parent": None, "sources": [BASE, *checkpoint.manifest.sources]}
        provenance = checkpoint.manifest.model_copy(update=origin)
        parts = checkpoint.model, checkpoint.tokenizer, provenance
        publish(catalog, _WHOLE, *parts, int8=True, bank=replace(bank, ranker=ranker))
    if not (catalog.folder(_WHOLE) / f"{HEAD}.safetensors").exists():
        say("Fitting the answer book's head.")
        head = fit_book_head(LoadedModel.of(load(catalog, _WHOLE, device)), talk)
        save_head(catalog.folder(_WHOLE), HEAD, head)
    return catalog.folder(_WHOLE)
