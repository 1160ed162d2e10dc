"""From dialogue files to a published checkpoint."""

import random
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch

from engine.checkpoints.catalog import Catalog
from engine.checkpoints.checkpoint import Checkpoint, load, publish
from engine.checkpoints.manifest import Manifest, Provenance
from engine.errors import BackchatError
from engine.model.seq2seq import Seq2Seq
from engine.text.blocklist import Blocklist
from engine.text.language import Language, language_of
from engine.text.tokenizer import Tokenizer
from training.corpus import Corpus, count_pairs
from training.dialogues import Dialogue
from training.likelihood import HeldOut
from training.pairs import Pairs
from training.recipes import Recipe, Sections, combine
from training.recipes.automatic import automatic
from training.trainer import Progress, Trainer

_SAMPLE_TURNS = 300_000  # more does not change the pieces, and only takes longer
_KNOWN_LANGUAGE_SHARE = 0.02


@dataclass(frozen=True)
class Job:
    name: str
    corpus: Corpus
    recipe: Sections
    parent: str | None
    device: torch.device
    deadline: float
    """On the monotonic clock."""


def _sample(texts: list[str], size: int) -> list[str]:
    return random.Random(0).sample(texts, min(size, len(texts)))


def _languages(dialogues: Sequence[Dialogue]) -> set[Language]:
    replies = _sample([reply for dialogue in dialogues for reply in dialogue.replies], 10_000)
    counts = Counter(map(language_of, replies))
    return {key for key, n in counts.items() if key and n >= _KNOWN_LANGUAGE_SHARE * len(replies)}


def _start(
    recipe: Recipe, parent: Checkpoint | None, dialogues: Sequence[Dialogue]
) -> tuple[Seq2Seq, Tokenizer]:
    if parent:
        tokenizer = parent.tokenizer
    else:
        turns = [t for d in dialogues for t in (d.turns[d.learn[0] - 1], *d.replies)]
        tokenizer = Tokenizer.train(_sample(turns, _SAMPLE_TURNS), recipe.text.vocabulary)
    torch.manual_seed(recipe.train.seed)
    model = Seq2Seq(recipe.model, len(tokenizer), recipe.train.dropout, recipe.train.word_dropout)
    if parent:
        model.load_state_dict(parent.model.state_dict())
    return model, tokenizer


def train(
    job: Job,
    catalog: Catalog,
    blocklist: Blocklist,
    say: Callable[[str], None],
    report: Callable[[Progress], None],
) -> Manifest:
    corpus = job.corpus
    kept = (d.keeping(lambda r: bool(r.strip()) and not blocklist.blocks(r)) for d in corpus.train)
    dialogues = [dialogue for dialogue in kept if dialogue.learn]
    usable = count_pairs(dialogues)
    if not usable:
        raise BackchatError("No replies are left to learn from; add more dialogues")
    parent = load(catalog, job.parent, torch.device("cpu")) if job.parent else None
    layers = [automatic(usable, job.device.type == "cuda", bool(parent)), job.recipe]
    if parent:
        layers.append({"model": parent.manifest.model.model_dump()})
    recipe = combine(*layers)
    model, tokenizer = _start(recipe, parent, dialogues)
    pairs = Pairs.build(dialogues, tokenizer, recipe.text).within(recipe.text.reply_tokens)
    valid = HeldOut(corpus.valid, tokenizer, recipe.text)
    if not len(pairs) or not len(valid.pairs):
        raise BackchatError("The replies are too long to learn or to score; add shorter ones")
    say(
        f"Training on {len(pairs):,} pairs and validating on {len(valid.pairs):,} ({job.device}). "
        f"Left out: {count_pairs(corpus.train) - usable:,} empty or blocked replies, and "
        f"{usable - len(pairs):,} of over {recipe.text.reply_tokens} tokens."
    )
    progress = Trainer(model.to(job.device), pairs, valid, recipe.train).run(job.deadline, report)
    provenance = Provenance(
        model=recipe.model,
        text=recipe.text.model_copy(update={"vocabulary": len(tokenizer)}),
        languages=sorted(_languages(dialogues).union(parent.manifest.languages if parent else [])),
        has_prior=recipe.train.blank_context > 0,
        private=corpus.private or bool(parent and parent.manifest.private),
        parent=job.parent,
        sources=corpus.sources,
        pairs=len(pairs),
        training={
            **recipe.train.model_dump(),
            "device": job.device.type,
            "steps": progress.steps,
            "pairs_seen": progress.pairs,
            "seconds": round(progress.seconds),
        },
        scores=progress.best,
    )
    return publish(catalog, job.name, model, tokenizer, provenance, recipe.train.int8)
