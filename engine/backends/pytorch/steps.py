"""A model as the loops of sampling and beam search drive it."""

from collections.abc import Callable
from functools import cached_property
from typing import TypeVar, TypeVarTuple

from torch import Tensor

from engine.backends.base import CACHED_SECONDS, CACHED_TOKENS
from engine.model.layers import DecoderState, Layer, pad
from engine.model.sentence_encoder import TurnStates
from engine.model.seq2seq import Seq2Seq
from engine.text.tokenizer import NO_CONTEXT

T = TypeVar("T")
Args = TypeVarTuple("Args")


class Steps:
    fixed_shapes = False
    """Whether callers of `run` should round their shapes up to a few sizes."""
    _cached_tokens = CACHED_TOKENS

    def __init__(self, model: Seq2Seq, sentence_encoder: Layer | None = None) -> None:
        """`sentence_encoder` takes ids on the host, and may be called from several threads."""
        self.model, self.device, self._turn_states = model, model.device, None
        if encoder := model.sentence_encoder:
            encode = sentence_encoder or (lambda ids: encoder(ids.to(model.device)))
            self._turn_states = TurnStates(encode, self._cached_tokens, CACHED_SECONDS)

    def run(self, function: Callable[[*Args], T], *args: *Args) -> T:
        """Calls a function that follows the rules of `Graphs`, perhaps by replaying it."""
        return function(*args)

    def inputs(self, source: Tensor) -> tuple[Tensor, Tensor | None]:
        """The arguments of the model's `encode` for `source`, [B, S] on the host."""
        states = self._turn_states.of_sources(source) if self._turn_states else None
        return source.to(self.device), states

    def step(self, token: Tensor, state: DecoderState) -> tuple[Tensor, DecoderState]:
        """The next token's logits, [B, V], after `token`, [B, 1]."""
        hidden, state = self.model.decode(token, state)
        return self.model.logits(hidden.squeeze(1)), state

    @cached_property
    def prior_state(self) -> DecoderState:
        """The decoder's first state when nothing was said."""
        return self.model.encode(*self.inputs(pad([NO_CONTEXT])))
