"""The settings that a recipe leaves out, picked from the corpus's size and the device."""

from training.recipes import Sections

SMALL_CORPUS = 20_000
"""Pairs below which a model learns more by starting from the starter."""
_LARGE_CORPUS = 400_000
_CPU_PAIRS = 300_000  # what two cores get through in about half an hour
_FEW_PAIRS, _FEWEST_STEPS = 1000, 200


def automatic(pairs: int, gpu: bool, fine_tuning: bool) -> Sections:
    small, large = pairs < SMALL_CORPUS, pairs >= _LARGE_CORPUS
    if gpu:
        model = {"width": 384, "heads": 6, "encoder_layers": 2 if large else 1, "decoder_layers": 3}
        epochs, batch = (5 if large else 12), (32 if small else 512)
    else:
        model = {"width": 256, "heads": 4, "encoder_layers": 1, "decoder_layers": 2}
        epochs, batch = min(12, max(1, round(_CPU_PAIRS / pairs))), (32 if small else 128)
    # Regularisation pays only when the same pairs come round again.
    train = {
        "rate": 5e-3 if gpu else 3e-3,
        "weight_decay": 0.1,
        "dropout": 0.0,
        "word_dropout": 0.0,
    }
    if epochs > 2:
        train |= (
            {"dropout": 0.1}
            if large
            else {"weight_decay": 0.5, "dropout": 0.3, "word_dropout": 0.15}
        )
    if fine_tuning:
        epochs = min(epochs, 3 if pairs >= _FEW_PAIRS else 8)
        train = {"rate": 4e-4, "weight_decay": 0.0, "dropout": 0.1, "word_dropout": 0.1}
    if pairs * epochs < _FEWEST_STEPS * batch:
        batch = max(4, pairs * epochs // _FEWEST_STEPS)
    # A GPU takes 500 steps in a few seconds, and a save stops it for a good part of one.
    save_steps = 10_000 if gpu else 500
    return {
        "text": {"vocabulary": 2000 if small else 8000},
        "model": model,
        "train": {**train, "epochs": epochs, "batch": batch, "save_steps": save_steps},
    }
