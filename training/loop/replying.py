"""The objective of a chat model: each token of a reply, given its context."""

import math
import random
from typing import Any

import numpy as np
import torch
from torch import Tensor

from engine.backends.device import training_dtype
from engine.backends.draws import Draw
from engine.backends.pytorch.backend import TorchBackend
from engine.backends.pytorch.sampling import sample
from engine.model.sentence_encoder import TurnStates
from engine.model.seq2seq import Seq2Seq
from engine.text.tokenizer import PAD, Tokenizer
from training.data.pairs import Indexes, Pairs
from training.loop.objective import Objective, Samples, summed_loss
from training.recipes.config import Recipe
from training.scoring.likelihood import HeldOut

_SAMPLES = 3
_KEPT_TOKENS = 1_500_000  # of a frozen encoder's states: about 1 GB in bfloat16


class Replying(Objective[Seq2Seq]):
    fits_graphs = True

    def __init__(
        self, model: Seq2Seq, tokenizer: Tokenizer, pairs: Pairs, valid: HeldOut, recipe: Recipe
    ) -> None:
        self.model, self.chance_loss = model, math.log(len(tokenizer))
        self._tokenizer, self._valid, self._recipe = tokenizer, valid, recipe
        self._whole = self._pairs = pairs
        self._dtype, self._states = training_dtype(model.device), None
        model.embedding.requires_grad_(not recipe.train.freeze_vectors)
        if encoder := model.sentence_encoder:
            # The bank's vectors come from it, and a small corpus would only make it forget.
            encoder.requires_grad_(False)
            if model.device.type == "cpu":
                self._states = TurnStates(
                    lambda ids: encoder(ids).to(self._dtype), _KEPT_TOKENS, math.inf
                )

    def __len__(self) -> int:
        return len(self._pairs)

    def epoch(self, rng: np.random.Generator, size: int, fixed_shapes: bool) -> list[Indexes]:
        data = self._recipe.data
        self._pairs = self._whole.with_less_context(rng, data.short_context, data.blank_context)
        return self._pairs.shuffled_batches(rng, size, data.buckets, fixed_shapes)

    def inputs(self, rows: Indexes, seed: int, fixed_rows: int | None) -> tuple[Any, ...]:
        forced = random.Random(seed).random() < self._recipe.train.teacher_forcing
        # In bfloat16, oneDNN would compile new kernels for each number of tokens.
        any_size = self.model.device.type == "cpu" and self._dtype == torch.float32
        return *self._pairs.tensors(rows, fixed_rows), forced, any_size and not fixed_rows

    def loss(self, *inputs: Any) -> Tensor:
        model, (source, target, forced, skip_padding) = self.model, inputs
        if not forced:
            return torch.sum(model(source, target, teacher_forced=False))
        states = self._states.of_sources(source) if self._states else None
        hidden = model.read(model.encode(source, states), target)
        weights = model.output_weight, model.output_bias
        return summed_loss(hidden, *weights, target, PAD, skip_padding)

    def terms(self, rows: Indexes) -> int:
        return int((self._pairs.end[rows] - self._pairs.reply[rows]).sum())

    def largest(self) -> list[int]:
        pairs = self._pairs
        return [int(n.argmax()) for n in (pairs.reply - pairs.context, pairs.end - pairs.reply)]

    @torch.no_grad()
    def validate(self, model: Seq2Seq) -> tuple[dict[str, float], Samples]:
        pairs, tokenizer = self._valid.pairs, self._tokenizer
        rows = np.arange(min(_SAMPLES, len(pairs)))
        sources = pairs.tensors(rows)[0].tolist()
        found = sample(
            TorchBackend(model), sources, [Draw()] * len(rows), self._recipe.text.reply_tokens
        )
        prompts = (pairs.tokens[pairs.last_turn[row] : pairs.reply[row]].tolist() for row in rows)
        return self._valid.score(model), [
            (tokenizer.decode_context(prompt), tokenizer.decode(reply.tokens))
            for prompt, (reply,) in zip(prompts, found, strict=True)
        ]
