"""Draws a token. Both PyTorch and the exported graphs sample by this."""

import torch
from torch import Tensor


def choose(best: Tensor, tokens: Tensor, settings: Tensor) -> Tensor:
    """One of each row's best tokens, [B, 1], by inverting the cumulative distribution."""
    temperature, top_k, top_p, noise = settings.chunk(4, 1)
    weights = (best / temperature).softmax(1)
    weights *= torch.arange(best.shape[1], device=best.device) < top_k
    mass = weights.cumsum(1)
    weights *= mass - weights < top_p * mass[:, -1:]
    mass = weights.cumsum(1)
    return tokens.gather(1, (mass < noise * mass[:, -1:]).sum(1, keepdim=True))
