"""The reference model as a textbook writes it: float32, and one decoder step at a time."""

import random

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

from benchmarks.peers.job import CLIP, DROPOUT, RATE, REPLY_TOKENS, Decode, Ids, Job, Setting, Tick
from engine.model.layers import pad
from engine.text.tokenizer import BOS, PAD


class Model(nn.Module):
    def __init__(self, job: Job) -> None:
        super().__init__()
        width, stack = job.width, {"num_layers": job.layers, "dropout": DROPOUT}
        self.embedding = nn.Embedding(job.vocabulary, width)
        self.dropout = nn.Dropout(DROPOUT)
        self.encoder = nn.GRU(width, width // 2, batch_first=True, bidirectional=True, **stack)
        self.decoder = nn.GRU(width, width, batch_first=True, **stack)
        self.key = nn.Linear(width, width, bias=False)
        self.combine = nn.Linear(2 * width, width)
        self.output = nn.Linear(width, job.vocabulary)
        self.embedding.weight = self.output.weight

    def encode(self, sources: list[Ids]) -> tuple[tuple[Tensor, ...], Tensor]:
        source = pad(sources).to(self.key.weight.device)
        embedded, lengths = self.dropout(self.embedding(source)), [len(row) for row in sources]
        packed, ends = self.encoder(pack_padded_sequence(embedded, lengths, True, False))
        states, _ = pad_packed_sequence(packed, batch_first=True)
        memory = self.key(states), states, (source == PAD)[:, None]
        return memory, torch.cat([ends[0::2], ends[1::2]], -1)

    def step(
        self, token: Tensor, hidden: Tensor, memory: tuple[Tensor, ...]
    ) -> tuple[Tensor, Tensor]:
        keys, states, padding = memory
        output, hidden = self.decoder(self.dropout(self.embedding(token[:, None])), hidden)
        weights = (output @ keys.mT).masked_fill(padding, -torch.inf).softmax(-1)
        joined = torch.cat([output, weights @ states], -1)[:, 0]
        return self.output(self.combine(joined).tanh()), hidden


def choices(job: Job, task: str) -> dict[str, list[object]]:
    return {}


def parameters(job: Job) -> int:
    return sum(weight.numel() for weight in Model(job).parameters())


def train(job: Job, setting: Setting, tick: Tick) -> None:
    torch.set_num_threads(job.threads)
    model = Model(job).to(job.device)
    optimizer = torch.optim.Adam(model.parameters(), RATE)
    # Sorted by length like the others' batches, so that the loop is not blamed for padding.
    pairs = sorted(job.pairs(), key=lambda pair: (len(pair[1]), len(pair[0])))
    batches = [pairs[i : i + job.batch] for i in range(0, len(pairs), job.batch)]
    rng = random.Random(0)
    while True:
        sources, replies = map(list, zip(*rng.choice(batches), strict=True))
        memory, hidden = model.encode(sources)
        target = pad(replies).to(job.device)
        token, losses = torch.full_like(target[:, 0], BOS), []
        for wanted in target.T:
            logits, hidden = model.step(token, hidden, memory)
            losses.append(nn.functional.cross_entropy(logits, wanted, ignore_index=PAD))
            token = wanted
        optimizer.zero_grad()
        torch.stack(losses).mean().backward()
        nn.utils.clip_grad_norm_(model.parameters(), CLIP)
        optimizer.step()
        tick(sum(map(len, sources + replies)))


def decoder(job: Job, setting: Setting) -> Decode:
    torch.set_num_threads(job.threads)
    model = Model(job).to(job.device).eval()

    @torch.inference_mode()
    def decode(sources: list[Ids]) -> list[Ids]:
        memory, hidden = model.encode(sources)
        tokens = [torch.full((len(sources),), BOS, device=job.device)]
        for _ in range(REPLY_TOKENS):
            logits, hidden = model.step(tokens[-1], hidden, memory)
            tokens.append(logits.argmax(-1))
        return torch.stack(tokens[1:], 1).tolist()

    return decode
