"""The settings that a recipe leaves out, picked from the corpus's size and the device."""

from training.recipes import Sections

SMALL_CORPUS = 20_000
"""Pairs below which a model learns more by starting from the starter."""


def automatic(pairs: int, gpu: bool, fine_tuning: bool) -> Sections:
    small, large = pairs < SMALL_CORPUS, pairs >= 400_000
    if gpu:
        model = {"width": 384, "heads": 6, "encoder_layers": 2 if large else 1, "decoder_layers": 3}
        epochs, batch = (5 if large else 12), (64 if small else 512)
    else:
        model = {"width": 256, "heads": 4, "encoder_layers": 1, "decoder_layers": 2}
        epochs, batch = min(12, max(1, round(300_000 / pairs))), (32 if small else 128)
    repeats = epochs > 2
    train = {
        "epochs": epochs,
        "batch": batch,
        "rate": 5e-3,
        "weight_decay": 0.5 if repeats and not large else 0.1,
        "dropout": 0.0 if not repeats else 0.1 if large else 0.3,
        "word_dropout": 0.15 if repeats and not large else 0.0,
    }
    return {"text": {"vocabulary": 8000}, "model": model, "train": train}
