"""One batch's gradients, in as many pieces as memory demands."""

import logging
from contextlib import nullcontext

import torch
from torch import Tensor, nn

from engine.backends.device import is_out_of_memory, training_dtype
from engine.model.seq2seq import Seq2Seq
from engine.text.tokenizer import PAD
from training.loop.fast.output import summed_loss
from training.loop.fast.swap import use_fast_parts
from training.loop.process_group import ProcessGroup

log = logging.getLogger(__name__)


class _Loss(nn.Module):
    """The sum of the model's losses. A module, because that is what a team can wrap."""

    def __init__(self, model: Seq2Seq, skip_padding: bool) -> None:
        super().__init__()
        self.model, self._skip_padding = model, skip_padding

    def forward(self, source: Tensor, target: Tensor, forced: bool) -> Tensor:
        model = self.model
        if not forced:
            return torch.sum(model(source, target, teacher_forced=False))
        hidden = model.read(model.encode(source), target)
        weights = model.output_weight, model.output_bias
        return summed_loss(hidden, *weights, target, PAD, self._skip_padding)


class Gradients:
    def __init__(self, model: Seq2Seq, rows: int, team: ProcessGroup, fixed_shapes: bool) -> None:
        self._model, self._rows, self._team = model, rows, team
        self.dtype = training_dtype(model.device)
        use_fast_parts(model)
        # In bfloat16, oneDNN would compile new kernels for each number of tokens.
        any_size = model.device.type == "cpu" and self.dtype == torch.float32 and not fixed_shapes
        self._loss: nn.Module = _Loss(model, skip_padding=any_size)
        self._may_retry = True

    def share(self) -> None:
        """From now on, average them over the team, which cannot retry a step half-way."""
        self._loss, self._may_retry = self._team.wrap(self._loss), False

    def compute(self, source: Tensor, target: Tensor, forced: bool, scale: float) -> Tensor:
        """Fill in the gradients of the summed loss times `scale`, and return that sum."""
        while True:
            self._model.zero_grad()
            try:
                return self._accumulate(source, target, forced, scale)
            except RuntimeError as error:
                # What did not fit in a graph has just fitted outside one.
                capturing = source.is_cuda and torch.cuda.is_current_stream_capturing()
                stuck = self._rows == 1 or capturing or not self._may_retry
                if stuck or not is_out_of_memory(error):
                    raise
            self._rows = max(1, min(self._rows, len(source)) // 2)
            log.warning("Out of memory; a batch is now taken %d pairs at a time", self._rows)

    def _accumulate(self, source: Tensor, target: Tensor, forced: bool, scale: float) -> Tensor:
        sums, reduced = [], self.dtype != torch.float32
        for start in range(0, len(source), self._rows):
            piece = slice(start, start + self._rows)
            more = piece.stop < len(source)
            with getattr(self._loss, "no_sync", nullcontext)() if more else nullcontext():
                # Autocast keeps its copies of the weights only until this block ends, so a graph
                # that holds the block also makes them anew.
                with torch.autocast(source.device.type, self.dtype, enabled=reduced):
                    loss = self._loss(source[piece], target[piece], forced)
                (loss * scale).backward()
            sums.append(loss.detach())
        return torch.stack(sums).sum()
