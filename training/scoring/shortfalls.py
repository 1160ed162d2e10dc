"""What `train` and `eval` both say of a model that has learned too little."""

from collections import Counter
from collections.abc import Mapping, Sequence

from engine.checkpoints.voice import VoiceBank
from engine.text.language import words

COLLAPSED = (
    "{} has collapsed: it gives the same few replies to everything. "
    "Train it for longer, or on more varied replies."
)
LIKE_A_UNIGRAM = (
    "{} predicts no better than counting words does (a unigram model). "
    "Train it for longer, or on more pairs."
)
_FEWEST_REPLIES = 10
_UNIGRAM_SHARE = 0.95  # of its perplexity; a smaller gain is within a small validation set's noise


def top_share(replies: Sequence[str], top: int) -> float:
    """The share that the `top` commonest replies make up."""
    counts = Counter(" ".join(words(reply)) or reply for reply in replies)
    return sum(n for _, n in counts.most_common(top)) / len(replies)


def mostly_one(replies: Sequence[str]) -> bool:
    return len(replies) >= _FEWEST_REPLIES and top_share(replies, 1) >= 0.5


def far_narrower(replies: Sequence[str], human: Sequence[str]) -> bool:
    """Than the corpus's own replies to the same prompts."""
    return top_share(replies, 10) >= top_share(human, 10) + 0.4


def bank_has_collapsed(bank: VoiceBank) -> bool:
    """A voice's decoder writes nothing, so what counts is the replies that it chooses from."""
    return not bank.replies or mostly_one(bank.replies)


def is_like_a_unigram(scores: Mapping[str, float]) -> bool:
    """By a manifest's scores. An imported model has none."""
    unigram = scores.get("unigram_perplexity")
    return unigram is not None and scores.get("perplexity", 0) >= _UNIGRAM_SHARE * unigram
