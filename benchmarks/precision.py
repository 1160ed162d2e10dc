"""What int8 costs a checkpoint on a CPU, beside the same graphs in float32.

python -m benchmarks.precision DIALOGUES... [--model M] [--pairs N]
"""

import argparse
import math
import random
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean

from backchat.settings import load_settings
from engine.backends.loaded import LoadedModel
from engine.replies.responder import Answer, Request, Responder
from engine.text.blocklist import Blocklist
from engine.text.tokenizer import EOS
from engine.worker.model_cache import ModelCache
from training.data.dialogues import read_dialogues
from training.scoring.evaluate import Example, hits_at_1, is_scored

_CRISES = sorted(Path(__file__).with_name("care").glob("crisis_*.txt"))


def _bits_per_byte(model: LoadedModel, examples: Sequence[Example]) -> float:
    sources = [model.checkpoint.source(each.turns) for each in examples]
    replies = [[[*model.checkpoint.tokenizer.encode(each.reply), EOS]] for each in examples]
    nats = -sum(float(tokens.sum()) for (tokens,) in model.backend.token_log_p(sources, replies))
    return nats / math.log(2) / sum(len(each.reply.encode()) for each in examples)


def _answers(model: LoadedModel, contexts: Sequence[Sequence[str]]) -> list[Answer]:
    requests = [Request(turns, seed=seed) for seed, turns in enumerate(contexts)]
    return Responder(Blocklist.load()).respond(model, requests)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dialogues", type=Path, nargs="+")
    parser.add_argument("--model", default="starter")
    parser.add_argument("--pairs", type=int, default=1000, help="of each file")
    options, settings = parser.parse_args(), load_settings()
    models = {
        name: ModelCache(settings.model_copy(update={"precision": each}), "cpu").load(options.model)
        for name, each in {"float32": "float32", "int8": "auto"}.items()
    }
    for path in options.dialogues:
        every = [Example(d.turns[:i], d.turns[i]) for d in read_dialogues(path) for i in d.learn]
        scored = [each for each in every if is_scored(each.reply)]
        examples = random.Random(0).sample(scored, min(options.pairs, len(scored)))
        for name, model in models.items():
            bits, hits = _bits_per_byte(model, examples), hits_at_1(model, examples)
            ranked = "" if hits is None else f", hits@1 {hits:.1%}"
            print(f"{path.name} in {name}: {bits:.4f} bits per byte{ranked}")
        contexts = [each.turns for each in examples[::4]]
        both = zip(*(_answers(model, contexts) for model in models.values()), strict=True)
        print(f"{fmean(a == b for a, b in both):.1%} of {len(contexts)} replies are the same")
    crises = [[line] for path in _CRISES for line in path.read_text("utf-8").splitlines()]
    crises = crises[: options.pairs]
    for name, model in models.items():
        cared = sum(answer.source == "care" for answer in _answers(model, crises))
        print(f"In {name}, care answers {cared} of {len(crises)} statements of crisis")


if __name__ == "__main__":
    main()
