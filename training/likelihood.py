"""How well a model predicts held-out replies: bits per byte and perplexity."""

import math
from collections.abc import Sequence

import numpy as np
import torch

from engine.model.config import TextConfig
from engine.model.seq2seq import Seq2Seq
from engine.text.language import language_of
from engine.text.tokenizer import Tokenizer
from training.dialogues import Dialogue
from training.pairs import Pairs

MAX_REPLY_BYTES = 200
_BATCH = 64
_LANGUAGE_SHARE = 0.02  # below this, a language's replies are strays and not worth a score


def is_scored(reply: str) -> bool:
    return len(reply.encode()) <= MAX_REPLY_BYTES


class HeldOut:
    """The replies of at most 200 bytes in some dialogues, tokenised once and scored often."""

    def __init__(self, dialogues: Sequence[Dialogue], tokenizer: Tokenizer, text: TextConfig):
        scored = [dialogue.keeping(is_scored) for dialogue in dialogues]
        replies = [reply for dialogue in scored for reply in dialogue.replies]
        self.pairs = Pairs.build(scored, tokenizer, text)
        self._bytes = np.array([len(reply.encode()) for reply in replies])
        self._languages = np.array([language_of(reply) or "" for reply in replies])

    @torch.no_grad()
    def score(self, model: Seq2Seq) -> dict[str, float]:
        """Overall scores, and bits per byte for each language where there are two."""
        nats = np.zeros(len(self.pairs))
        for rows in self.pairs.bucketed(np.arange(len(self.pairs)), _BATCH):
            source, target = (part.to(model.device) for part in self.pairs.tensors(rows))
            nats[rows] = model(source, target).sum(1).cpu().numpy()
        bits = nats / math.log(2)
        scores = {
            "bits_per_byte": bits.sum() / max(1, self._bytes.sum()),
            "perplexity": np.exp(nats.sum() / (self.pairs.end - self.pairs.reply).sum()),
        }
        parts = {language: self._languages == language for language in ("en", "zh")}
        if all(part.mean() >= _LANGUAGE_SHARE for part in parts.values()):
            for language, part in parts.items():
                scores[f"bits_per_byte_{language}"] = bits[part].sum() / self._bytes[part].sum()
        return {name: round(float(value), 4) for name, value in scores.items()}
