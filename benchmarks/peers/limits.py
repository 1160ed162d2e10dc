"""The most that the machine could do on a row, from the model's weights and its ceilings.

Only the products with weight matrices are counted, with no padding, and none is precomputed.
"""

import re
from statistics import fmean

from benchmarks.hardware import Ceilings
from benchmarks.peers.job import REPLY_TOKENS, Job
from benchmarks.peers.workload import reference_model

_BYTES = {"float32": 4, "bfloat16": 2, "int8": 1}


def _weights(job: Job) -> tuple[int, int]:
    """How many a source token is multiplied by, and how many a reply token."""
    matrices = {k: w.numel() for k, w in reference_model(job).named_parameters() if w.dim() == 2}
    reading = sum(n for name, n in matrices.items() if re.search("encoder|key|value", name))
    return reading, sum(matrices.values()) - reading


def limit(task: str, job: Job, ceilings: Ceilings) -> tuple[float, str]:
    """Pairs or replies a second, and what bounds them."""
    reading, writing = _weights(job)
    if task == "train":
        # The backward pass costs twice the forward one.
        flops = 6 * fmean(reading * len(a) + writing * len(b) for a, b in job.pairs())
        kind = "bfloat16" if "bfloat16" in ceilings.flops else "float32"
        return ceilings.flops[kind] / flops, f"{kind} arithmetic"
    length = fmean(len(source) for batch in job.sources() for source in batch)
    flops = 2 * (reading * length + writing * REPLY_TOKENS)
    # A batch reads the decoder's weights at each step, and the encoder's at least once.
    read = (reading + writing * REPLY_TOKENS) / job.batch
    kinds = [kind for kind in ceilings.flops if job.device == "cpu" or kind != "int8"]
    return max(
        min(
            (ceilings.flops[kind] / flops, f"{kind} arithmetic"),
            (ceilings.cache / (read * _BYTES[kind]), f"reading {kind} weights from cache"),
        )
        for kind in kinds
    )
