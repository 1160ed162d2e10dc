"""How well a model predicts held-out replies: perplexity and bits per byte."""

import math
from functools import partial

import numpy as np
import torch
from numpy.typing import NDArray

from engine.backends.device import with_halving
from engine.model.seq2seq import Seq2Seq
from engine.text.language import language_of
from engine.text.tokenizer import Tokenizer
from training.data.pairs import Buckets, Pairs

_BATCH = 64
_LANGUAGE_SHARE = 0.02  # below this, a language's replies are too few to score
_UNIGRAM_PAIRS = 200_000


def unigram_log_p(train: Pairs, vocabulary: int) -> NDArray[np.float64]:
    """How common each token is in the replies."""
    seen = np.concatenate(train.sample(_UNIGRAM_PAIRS).replies())
    counts = np.bincount(seen, minlength=vocabulary) + 0.1
    log_p: NDArray[np.float64] = np.log(counts / counts.sum())
    return log_p


class HeldOut:
    def __init__(self, pairs: Pairs, tokenizer: Tokenizer, buckets: Buckets = ()) -> None:
        self.pairs, self._tokenizer = pairs, tokenizer
        self._tokens = pairs.end - pairs.reply
        replies = [tokenizer.decode(reply.tolist()) for reply in pairs.replies()]
        self._bytes = np.array([len(reply.encode()) for reply in replies])
        spoken = np.array([language_of(reply) or "" for reply in replies])
        self._languages = {f"_{language}": spoken == language for language in ("en", "zh")}
        if any(part.mean() < _LANGUAGE_SHARE for part in self._languages.values()):
            self._languages = {}
        bucket = pairs.bucket_of(buckets)
        self._buckets = {
            f"_{a}x{b}": bucket == i for i, (a, b) in enumerate(buckets) if i in bucket
        }

    def _nats(self, model: Seq2Seq, batch: int) -> NDArray[np.float64]:
        """Each reply's negative log-likelihood."""
        nats = np.zeros(len(self.pairs))
        for rows in self.pairs.by_length(np.arange(len(self.pairs)), batch):
            source, target = (part.to(model.device) for part in self.pairs.tensors(rows))
            nats[rows] = model(source, target).sum(1).tolist()
        return nats

    @torch.no_grad()
    def score(self, model: Seq2Seq) -> dict[str, float]:
        """Overall, for each bucket, and for each language where there are two."""
        nats, _ = with_halving(partial(self._nats, model), _BATCH)
        everything, scores = {"": np.full(len(nats), True)}, {}
        if self._tokenizer.lossless:
            for name, part in (everything | self._languages).items():
                bits = nats[part].sum() / math.log(2)
                scores[f"bits_per_byte{name}"] = bits / max(1, self._bytes[part].sum())
        for name, part in (everything | self._buckets).items():
            mean = nats[part].sum() / self._tokens[part].sum()
            scores[f"perplexity{name}"] = math.exp(min(mean, 50))
        return {name: round(float(value), 4) for name, value in scores.items()}

    def unigram_perplexity(self, train: Pairs) -> float:
        """That of a model which knows only how common each token is in the training replies."""
        log_p = unigram_log_p(train, len(self._tokenizer))
        return round(math.exp(-log_p[np.concatenate(self.pairs.replies())].mean()), 4)
