"""Decides which pairs stay, and in which split."""

import math
from collections.abc import Sequence

import numpy as np

from training.data.prepare.repeats import Mask, within_cap
from training.data.prepare.report import Report
from training.data.prepare.spool import Fates, Indexes, Spool

TRAIN, VALID, TEST = 1, 2, 3
LEAST_CAP, CAP_SHARE = 20, 0.002
HELD_SHARE, HELD_PAIRS = 0.05, 2000


def thin(spool: Spool, report: Report, cap: int | None) -> Indexes:
    """The replies that are left without repeated pairs, and with each reply under the cap."""
    distinct = spool.replies[within_cap(spool.pair_prints(spool.replies), 1)]
    report.reply_cap = cap or max(LEAST_CAP, int(CAP_SHARE * len(distinct)))
    # Shuffled, or a common reply would be learned only from the first file.
    shuffled = np.random.default_rng(0).permutation(distinct)
    passes = within_cap(spool.prints[shuffled], report.reply_cap)
    over = np.sort(shuffled[~passes])
    report.dropped["duplicate"] += len(spool.replies) - len(distinct)
    report.dropped["reply too common"] += len(over)
    _, firsts, counts = np.unique(spool.prints[over], return_index=True, return_counts=True)
    for worst in np.argsort(-counts, kind="stable")[:5]:
        report.capped[spool.text(over[firsts[worst]])] = int(counts[worst]) + report.reply_cap
    return np.sort(shuffled[passes])


def _overlapping(spool: Spool, alive: Mask) -> Mask:
    """The dialogues with two adjacent turns that occur again, be it only as context."""
    follows = np.repeat(alive, np.diff(spool.starts))
    follows[spool.starts[:-1]] = False
    turns = np.flatnonzero(follows)
    prints = spool.pair_prints(turns)
    again = ~within_cap(prints, 1)
    result = np.zeros(len(alive), np.bool_)
    result[spool.dialogue_of(turns[np.isin(prints, prints[again])])] = True
    return result


def split(
    spool: Spool, replies: Indexes, held_out: Sequence[int], held_share: float | None
) -> Fates:
    """Holds out whole dialogues at random, and first those that share nothing with another."""
    fates = np.zeros(len(spool.prints), np.uint8)
    fates[replies] = TRAIN
    if not held_out:
        return fates
    sizes = np.bincount(spool.dialogue_of(replies), minlength=len(spool.starts) - 1)
    order = np.random.default_rng(0).permutation(np.flatnonzero(sizes))
    order = order[np.argsort(_overlapping(spool, sizes > 0)[order], kind="stable")]
    left = len(replies)
    share = held_share * left if held_share else min(HELD_PAIRS, HELD_SHARE * left)
    for fate in held_out:
        # Training needs some validation, however small the corpus; a test split can be empty.
        wanted = min(math.ceil(share) if fate == VALID else round(share), left - 1)
        held = 0
        for number in order:
            if held >= wanted:
                break
            if 0 < sizes[number] <= min(2 * wanted - held, left - held - 1):
                turns = fates[spool.starts[number] : spool.starts[number + 1]]
                turns[turns == TRAIN] = fate
                held, sizes[number] = held + int(sizes[number]), 0
        if wanted and not held:  # every dialogue is too long to give up, so one loses its end
            fates[np.flatnonzero(fates == TRAIN)[-wanted:]] = fate
            held = wanted
        left -= held
    return fates
