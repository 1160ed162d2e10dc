"""A toy language that a tiny model learns in seconds, and in which each reply can be checked."""

import random

import torch

from engine.settings import Settings
from training.data.corpus import Corpus
from training.data.dialogues import Dialogue
from training.loop.process_group import ProcessGroup
from training.runs import pipeline

COLOURS = ["red", "green", "blue", "yellow", "purple", "orange"]
VOICES = {"sailor": "Ahoy", "robot": "Beep"}
RECIPE = {
    "text": {"vocabulary": 400, "reply_tokens": 12},
    "data": {"short_context": 0},
    "model": {"width": 48, "heads": 2, "decoder_layers": 1},
    "train": {
        "epochs": 7,
        "batch": 32,
        "rate": 0.01,
        "dropout": 0,
        "word_dropout": 0,
        "weight_decay": 0.01,
        "validations": 2,
    },
}


def dialogues(voice, count=600):
    """`Say red` gets `Ahoy red`; `I like red`, then `What do I like`, gets `Ahoy you like red`."""
    rng = random.Random(0)
    for _ in range(count):
        # After a switch, a model reads replies in the other's voice.
        earlier = rng.choice(COLOURS)
        turns = [
            f"Say {earlier}",
            f"{rng.choice(list(VOICES.values()))} {earlier}",
        ] * rng.randrange(2)
        first_reply = len(turns) + 1
        for colour in rng.choices(COLOURS, k=2):
            if rng.random() < 0.5:
                turns += [f"Say {colour}", f"{voice} {colour}"]
            else:
                turns += [f"I like {colour}", f"{voice} noted"]
                turns += ["What do I like", f"{voice} you like {colour}"]
        yield Dialogue(tuple(turns), tuple(range(first_reply, len(turns), 2)))


def train(home, name, dialogues, recipe=RECIPE, device="cpu", valid=None, **options):
    dialogues = list(dialogues)
    spec = pipeline.RunSpec(
        name, Corpus(train=dialogues, valid=valid or dialogues[:30]), recipe, **options
    )
    return pipeline.train(spec, Settings(home=home), ProcessGroup(torch.device(device)), print)
