"""Turns a corpus and a recipe into a run: a tokenizer, tokenised pairs and the first weights."""

import math
import os
import random
import time
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import torch

from engine.backends.loaded import loaded_starter
from engine.checkpoints.catalog import SCRATCH, STARTER, Catalog
from engine.checkpoints.checkpoint import Checkpoint, load
from engine.checkpoints.folder import write_durably
from engine.checkpoints.manifest import Provenance
from engine.errors import BackchatError
from engine.model.seq2seq import Seq2Seq
from engine.text.blocklist import Blocklist
from engine.text.config import TextConfig
from engine.text.language import Language, in_other_script, language_of
from engine.text.subword import SubwordTokenizer
from engine.text.tokenizer import SPECIALS, UNK, Tokenizer
from engine.text.vocabulary import VocabularyTokenizer
from training.data.chunks import map_chunks
from training.data.corpus import Corpus
from training.data.dialogues import Dialogue
from training.data.pairs import PairEncoder, Pairs, count_units, units_of, with_prompts
from training.data.vectors import Vectors, learn_vectors, load_vectors
from training.recipes import SMALL_CORPUS, Sections, automatic, combine
from training.recipes.config import Recipe
from training.runs.run import Run
from training.scoring.likelihood import unigram_log_p
from training.voice.bank import build_voice

_SAMPLE_TURNS = 300_000  # more does not change the pieces, and only takes longer
_KNOWN_LANGUAGE_SHARE = 0.02
_FEWEST_PAIRS = 15
_BANK_SHARE = 0.3  # of a run that has a time limit, at most
_BASE = Path(__file__).parent.parent / "voice" / "base"
_INHERITED = {"tokenizer", "encoder_pieces", "normalize", "vocabulary", "min_count", "max_count"}


@dataclass
class CorpusSample:
    """A corpus's size and a sample of it, from which the settings and the tokenizer are made."""

    pairs: int = 0
    turns: list[str] = field(default_factory=list)
    """An even sample of the replies and of the turns that open them."""

    @classmethod
    def of(cls, dialogues: Iterable[Dialogue]) -> "CorpusSample":
        sample, rng, seen = cls(), random.Random(0), 0
        for d in dialogues:
            sample.pairs += len(d.learn)
            for turn in (d.turns[i] for i in with_prompts(d.learn)):
                seen += 1
                if seen <= _SAMPLE_TURNS:
                    sample.turns.append(turn)
                elif (place := rng.randrange(seen)) < _SAMPLE_TURNS:
                    sample.turns[place] = turn
        return sample

    def _subsample(self) -> list[str]:
        return self.turns[:: len(self.turns) // 5000 + 1]

    def languages(self, tokenizer: Tokenizer) -> set[Language]:
        """Those that a model with this tokenizer will have learned to write."""
        turns = self._subsample()
        counts = Counter(language_of(tokenizer.decode(tokenizer.encode(turn))) for turn in turns)
        return {key for key, n in counts.items() if key and n >= _KNOWN_LANGUAGE_SHARE * len(turns)}

    def in_other_script(self) -> bool:
        """Whether the starter's encoder cannot read most of it."""
        turns = self._subsample()
        return 2 * sum(map(in_other_script, turns)) > len(turns)

    def unknown_share(self, tokenizer: Tokenizer) -> float:
        """Of the tokens, those that stand for a word outside the vocabulary."""
        tokens = [token for turn in self._subsample() for token in tokenizer.encode(turn)]
        return tokens.count(UNK) / max(1, len(tokens))


def _choose_parent(
    asked: str | None, sections: Sections, sample: CorpusSample, say: Callable[[str], None]
) -> str | None:
    if asked:
        return None if asked == SCRATCH else asked
    own_model = sections.get("model") or _INHERITED & sections.get("text", {}).keys()
    if own_model or sample.pairs >= SMALL_CORPUS:
        return None
    if sample.in_other_script():
        say("The starter cannot read this corpus's script, so training starts from scratch.")
        return None
    say(
        f"With under {SMALL_CORPUS:,} pairs, training starts from the starter "
        "(--from none trains from scratch)."
    )
    return STARTER


def _load_parent(catalog: Catalog, name: str) -> Checkpoint:
    """The starter's own decoder has read only small talk, so a voice begins with another."""
    return load(Catalog(_BASE.parent), _BASE.name) if name == STARTER else load(catalog, name)


def _gets_bank(recipe: Recipe, parent: Checkpoint | None, sample: CorpusSample) -> bool:
    if recipe.publish.bank is not None:
        return recipe.publish.bank
    if recipe.publish.decode not in (None, "rank") or sample.in_other_script():
        return False
    is_voice = parent and (parent.voice or parent.catalog.folder(parent.name) == _BASE)
    return bool(is_voice) or sample.pairs >= SMALL_CORPUS


def _inherit(parent: Checkpoint, sections: Sections) -> Sections:
    """Fine-tuning keeps the architecture and the tokenizer, so a recipe cannot ask for others."""
    manifest = parent.manifest
    kept = {
        "model": manifest.model.model_dump(),
        "text": manifest.text.model_dump(include=_INHERITED),
    }
    for name, section in kept.items():
        for key, value in section.items():
            if key != "vocabulary" and sections.get(name, {}).get(key, value) != value:
                raise BackchatError(
                    f"{parent.name!r} has {name}.{key} = {value}, unlike the recipe; "
                    "leave that key out, or train with --from none"
                )
    return {**kept, "data": {"vectors": None}}


def _word_vectors(source: str, turns: list[str], text: TextConfig, width: int) -> Vectors:
    if source == "learn":
        chunks = map_chunks(partial(units_of, text), turns, torch.get_num_threads())
        return learn_vectors([words for chunk in chunks for words in chunk], width)
    # Path.expanduser raises on a mistyped `~vectors.bin`.
    return load_vectors(Path(os.path.expanduser(source)))  # noqa: PTH111


@torch.no_grad()
def _embed(model: Seq2Seq, tokenizer: VocabularyTokenizer, vectors: Vectors) -> int:
    """Start the embeddings from the vectors; returns how many words have one."""
    found, known = vectors.look_up(tokenizer.words)
    if not found:
        raise BackchatError(
            "No word of the corpus has a vector; --set data.vectors=learn makes some"
        )
    chosen = torch.from_numpy(known)
    directions = torch.nn.functional.normalize(chosen - chosen.mean(0), dim=1)
    model.embedding.weight[[SPECIALS + place for place in found]] = (
        directions * model.config.width**0.5 / model.embedding_scale
    )
    return len(found)


def _listed(dropped: Counter[str]) -> str:
    return ", ".join(f"{count:,} {reason}" for reason, count in dropped.most_common()) or "none"


class Planner:
    def __init__(self, catalog: Catalog, blocklist: Blocklist, say: Callable[[str], None]) -> None:
        self._catalog, self._blocklist, self._say = catalog, blocklist, say

    def _from_scratch(
        self, recipe: Recipe, corpus: Corpus, sample: CorpusSample
    ) -> tuple[Recipe, Seq2Seq, Tokenizer]:
        if recipe.model.sentence_encoder or recipe.text.encoder_pieces:
            raise BackchatError(
                "A sentence encoder cannot be trained from scratch; leave it out of the recipe, "
                "or train with --from starter"
            )
        if recipe.text.tokenizer == "subword":
            pieces = SubwordTokenizer.train(sample.turns, recipe.text.vocabulary)
            return recipe, Seq2Seq(recipe.model, len(pieces)), pieces
        counts, count = Counter[str](), partial(count_units, recipe.text, recipe.data)
        for chunk in map_chunks(count, corpus.train, torch.get_num_threads()):
            counts.update(chunk)
        words = VocabularyTokenizer.train(counts, recipe.text)
        if not words.words:
            raise BackchatError(
                "The recipe keeps no word of this corpus; lower text.min_count or use another"
            )
        if not recipe.data.vectors:
            return recipe, Seq2Seq(recipe.model, len(words)), words
        vectors = _word_vectors(recipe.data.vectors, sample.turns, recipe.text, recipe.model.width)
        width = vectors.matrix.shape[1]
        shape = {"width": width, "heads": math.gcd(width, recipe.model.heads)}
        recipe = combine(recipe.model_dump(), {"model": shape})
        model = Seq2Seq(recipe.model, len(words))
        self._say(
            f"{_embed(model, words, vectors):,} of {len(words.words):,} words start from a vector."
        )
        return recipe, model, words

    def _encode(self, run: Run, corpus: Corpus, tokenizer: Tokenizer, recipe: Recipe) -> int:
        encoder = PairEncoder(tokenizer, recipe.text, recipe.data, self._blocklist)
        held = PairEncoder(tokenizer, recipe.text, recipe.data)
        pairs = encoder.save(corpus.train, run.train)
        valid = held.save(corpus.valid, run.valid)
        left_out = _listed(encoder.dropped)
        if not pairs:
            raise BackchatError(
                f"No pairs are left to train on (left out: {left_out}); "
                "add more dialogues, or shorter ones"
            )
        if pairs < _FEWEST_PAIRS:
            raise BackchatError(
                f"The corpus is too small to learn from: pairs to train on, {pairs} (left out: "
                f"{left_out}). It takes at least {_FEWEST_PAIRS}, and a good voice a few hundred; "
                "for a few fixed answers, use an answer book"
            )
        if not valid:
            raise BackchatError(
                f"No pairs are left to validate on (left out: {_listed(held.dropped)}); "
                "add more dialogues, or name others with --valid"
            )
        self._say(
            f"{pairs:,} pairs to train on and {valid:,} to validate on (left out: {left_out})."
        )
        run.tokenizer.write_bytes(tokenizer.serialized)
        return pairs

    def _build_bank(self, run: Run, corpus: Corpus, deadline: float) -> None:
        now = time.monotonic()
        until = now + _BANK_SHARE * (deadline - now)
        bank = build_voice(loaded_starter(), corpus.train, self._blocklist, until)
        write_durably(run.bank, bank.serialize())
        self._say(f"The bank holds {len(bank.replies):,} of the replies.")

    def plan(
        self,
        run: Run,
        corpus: Corpus,
        sections: Sections,
        parent_name: str | None,
        gpu: bool,
        deadline: float,
    ) -> tuple[Recipe, Provenance, Seq2Seq, Tokenizer]:
        """Writes the run's tokenizer, pairs and bank; the model holds the weights to start from."""
        sample = CorpusSample.of(corpus.train)
        if not any(sample.turns):
            raise BackchatError("There are no replies to learn from; add more dialogues")
        parent_name = _choose_parent(parent_name, sections, sample, self._say)
        parent = _load_parent(self._catalog, parent_name) if parent_name else None
        inherited = _inherit(parent, sections) if parent else {}
        recipe = combine(automatic(sample.pairs, gpu, bool(parent)), sections, inherited)
        torch.manual_seed(recipe.train.seed)
        if parent:
            model, tokenizer = parent.model, parent.tokenizer
            if unknown := sample.unknown_share(tokenizer):
                self._say(
                    f"{unknown:.1%} of the corpus's words are unknown to {parent_name!r}, and "
                    "fine-tuning cannot add them; --from none makes a new vocabulary."
                )
        else:
            recipe, model, tokenizer = self._from_scratch(recipe, corpus, sample)
        has_bank = _gets_bank(recipe, parent, sample)
        # A bank holds only this corpus's replies, whatever the decoder once knew.
        known = parent.manifest.languages if parent and not has_bank else []
        provenance = Provenance(
            model=recipe.model,
            text=recipe.text.model_copy(update={"vocabulary": len(tokenizer)}),
            languages=sorted(sample.languages(tokenizer).union(known)),
            has_prior=recipe.data.blank_context > 0,
            decode=recipe.publish.decode,
            private=corpus.private or bool(parent and parent.manifest.private),
            parent=parent_name,
            sources=corpus.sources,
            pairs=self._encode(run, corpus, tokenizer, recipe),
        )
        if has_bank:
            self._build_bank(run, corpus, deadline)
        if not parent:
            # Starting from the tokens' frequencies saves a short run many of its steps.
            frequencies = unigram_log_p(Pairs.open(run.train), len(tokenizer))
            model.output_bias.data = torch.from_numpy(frequencies).float()
        return recipe, provenance, model, tokenizer
