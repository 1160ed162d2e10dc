"""Dropout for a CPU, where torch spends a whole random number and more on each element."""

import torch
from torch import Tensor, nn

_LEVELS = 2**16


class ThriftyDropout(nn.Dropout):
    """Cuts each 64 random bits into four draws."""

    def forward(self, input: Tensor) -> Tensor:
        if not (self.training and self.p):
            return input
        size, dropped = input.numel(), int(self.p * _LEVELS)
        bits = torch.empty(-(-size // 4), dtype=torch.int64).random_(-(2**63), None)
        draws = bits.view(torch.int16)[:size].view(input.shape)
        # Arithmetic, because comparing and then converting the booleans is several times slower.
        kept = draws.float().add_(_LEVELS // 2 + 1 - dropped).clamp_(0, 1)
        return input * kept.mul_(_LEVELS / (_LEVELS - dropped)).to(input.dtype)
