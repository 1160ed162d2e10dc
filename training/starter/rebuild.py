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
from engine.replies.care_head import CARE_HEAD
from engine.replies.choosing import Chooser
from engine.replies.heads import save_head
from engine.settings import Settings
from training.loop.process_group import ProcessGroup
from training.recipes import read_recipe
from training.runs import pipeline
from training.starter.bank import build_bank
from training.starter.base_model import BASE
from training.starter.book_head import fit_book_head
from training.starter.care_head import care_lines, fit_care_head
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
        say("Building the bank.")
        bank = build_bank(model, talk)
        say("Fitting the ranker.")
        unseen = [each for each in talk.shortlists if each.is_for_ranker]
        ranker = fit_ranker(graded_features(Chooser(model, bank), unseen))
        origin = {"parent": None, "sources": [BASE, *checkpoint.manifest.sources]}
        provenance = checkpoint.manifest.model_copy(update=origin)
        parts = checkpoint.model, checkpoint.tokenizer, provenance
        publish(catalog, _WHOLE, *parts, int8=True, bank=replace(bank, ranker=ranker))
    model, folder = LoadedModel.of(load(catalog, _WHOLE, device)), catalog.folder(_WHOLE)
    say("Fitting the care head.")
    save_head(folder, CARE_HEAD, fit_care_head(*care_lines(model, talk)))
    say("Fitting the answer book's head.")
    save_head(folder, HEAD, fit_book_head(model, talk))
    return folder
