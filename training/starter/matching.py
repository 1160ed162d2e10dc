"""The sentence encoder's objective: to match contexts with replies and with their own kind.

The losses are contrastive within a batch of one language, and a reply that was graded sensible
must beat one that was not. The care head learns alongside.
"""

import math
import random
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from engine.model.config import RECENT_TURNS
from engine.model.layers import pad
from engine.model.sentence_encoder import SentenceEncoder, encode_turns
from engine.text.language import Language
from engine.text.tokenizer import PAD
from engine.text.turns import TurnTokenizer
from training.data.pairs import Indexes
from training.loop.objective import Objective, Samples
from training.starter.care_loss import SMALL_TALK, UNKNOWN, care_loss, care_targets
from training.starter.noise import careless, formal, with_typo
from training.starter.talk import Talk, is_held_out, stands_alone

_SCALE = 20.0
_KIND_WEIGHT, _MEAN_WEIGHT, _QUESTION_WEIGHT, _CARE_WEIGHT = 0.4, 0.15, 1.0, 2.0
_TYPOS, _RESTYLED, _JOINED, _EARLIER_SUBJECT = 0.15, 0.5, 0.15, 0.25  # shares of the messages
_TOGETHER = 3  # messages of one group in a batch; and neighbouring groups, which are near misses
_QUESTION_REPEATS, _QUESTIONS_TOGETHER = 3, 10
_GRADED_REPEATS, _GRADED_WEIGHT = 4, 1.5
_VALID_ROWS = 100
_MOVES, _MOVE_REPEATS, _MOVES_TOGETHER = 2**31, 5, 48  # all are one unit, to be told apart
_CARE_REPEATS, _FOREIGN = 2, care_targets("foreign")[0]
CARE_HELD_OUT = 10


class MatchingRow(NamedTuple):
    language: Language
    unit: int
    """The conversation, group or line that it is from."""
    kind: int
    """Its group's number, or UNKNOWN."""
    choices: tuple[tuple[str, ...], ...]
    """For each turn of the context, oldest first, the texts that may stand there."""
    replies: tuple[str, ...] = ()
    label: int = SMALL_TALK
    new_subject: int = UNKNOWN
    wrong: tuple[str, ...] = ()
    """Replies that were retrieved for it and graded 0."""


def _graded_rows(talk: Talk) -> Iterator[MatchingRow]:
    for each in talk.shortlists:
        right = tuple(reply for reply, grade in each.grades.items() for _ in range(grade))
        wrong = tuple(reply for reply, grade in each.grades.items() if not grade)
        if right and wrong and not each.is_for_ranker:
            choices = tuple((turn,) for turn in each.turns[-RECENT_TURNS:])
            row = MatchingRow(each.language, UNKNOWN, UNKNOWN, choices, right, wrong=wrong)
            yield from [row] * _GRADED_REPEATS


def examples_of(talk: Talk) -> tuple[list[MatchingRow], list[MatchingRow]]:
    """Those to train on, and those to validate on."""
    parts: tuple[list[MatchingRow], list[MatchingRow]] = [], []
    for unit, (language, file, turns) in enumerate(talk.conversations):
        for i in range(1, len(turns), 2):
            choices: tuple[tuple[str, ...], ...] = tuple(
                (turn,) for turn in turns[:i][-RECENT_TURNS:]
            )
            opens = i == 1 and file != "hard" and stands_alone(turns[0], language)
            targets = UNKNOWN if file == "hard" else SMALL_TALK, 1 if opens else UNKNOWN
            example = MatchingRow(language, unit, UNKNOWN, choices, (turns[i],), *targets)
            parts[is_held_out(turns[0], 40)].append(example)
    for kind, group in enumerate(talk.groups, len(talk.conversations)):
        for text in group.messages:
            choices = (group.prompts, (text,)) if group.prompts else ((text,),)
            targets = SMALL_TALK, 1 if group.opens_subject(text) else UNKNOWN
            example = MatchingRow(group.language, kind, kind, choices, group.replies, *targets)
            if group.replies:
                parts[is_held_out(text, 60)].append(example)
            else:
                parts[0].extend([example] * _QUESTION_REPEATS)
    for kind, move in enumerate(talk.moves, len(talk.conversations) + len(talk.groups)):
        for turns in move.contexts:
            choices, held_out = tuple((turn,) for turn in turns), is_held_out(turns[0], 20)
            example = MatchingRow(move.language, _MOVES, kind, choices, move.replies)
            parts[held_out].extend([example] * (1 if held_out else _MOVE_REPEATS))
    parts[0].extend(row._replace(unit=n) for n, row in enumerate(_graded_rows(talk), _MOVES + 1))
    lines = [(line.language, line.text, care_targets(line.kind)) for line in talk.care]
    lines += [(s.language, s.turns[-1], (SMALL_TALK, UNKNOWN)) for s in talk.shortlists]
    for language, text, targets in dict.fromkeys(lines):
        held_out = is_held_out(text, CARE_HELD_OUT)
        for _ in range(1 if held_out or targets[0] in (SMALL_TALK, _FOREIGN) else _CARE_REPEATS):
            unit = -1 - sum(map(len, parts))
            parts[held_out].append(MatchingRow(language, unit, UNKNOWN, ((text,),), (), *targets))
    return parts


def _contrast(scores: Tensor, allowed: Tensor, right: Tensor) -> Tensor:
    """The summed loss of picking, for each row that has one, a right column among the allowed."""
    log_p = (_SCALE * scores).masked_fill(~allowed, -1e4).log_softmax(1)
    right = right & allowed
    return -((log_p * right).sum(1) / right.sum(1).clamp(min=1)).sum()


class Matching(Objective[SentenceEncoder]):
    def __init__(
        self,
        model: SentenceEncoder,
        tokenizer: TurnTokenizer,
        talk: Talk,
        conversation_share: float = 1.0,
    ) -> None:
        """An epoch takes `conversation_share` of the conversations, and all the rest."""
        self.model, self._tokenizer, self._share = model, tokenizer, conversation_share
        self._examples, self._valid = examples_of(talk)
        self.chance_loss = 3 * math.log(_VALID_ROWS)
        model.embedding.requires_grad_(False)  # so that words that the data lacks keep their place
        model.position.requires_grad_(False)

    def __len__(self) -> int:
        return len(self._examples)

    def _runs(self, units: Sequence[list[int]], rng: np.random.Generator) -> Iterator[list[int]]:
        """Rows that should share a batch."""
        slices: dict[tuple[int, int], list[list[int]]] = defaultdict(list)
        for rows in units:
            first = self._examples[rows[0]]
            if first.unit == _MOVES:
                parts = np.array_split(
                    rng.permutation(rows), math.ceil(len(rows) / _MOVES_TOGETHER)
                )
                yield from (part.tolist() for part in parts)
            elif first.kind != UNKNOWN:
                parts = np.array_split(rng.permutation(rows), math.ceil(len(rows) / _TOGETHER))
                if first.replies and len(parts) > 2 * _TOGETHER:  # it would fill the batch
                    yield from (part.tolist() for part in parts)
                else:
                    neighbours = _TOGETHER if first.replies else _QUESTIONS_TOGETHER
                    for place, part in enumerate(parts):
                        slices[neighbours, place].append(part.tolist())
            elif first.wrong or not first.replies or rng.random() < self._share:
                yield rows
        for (neighbours, _), same_place in slices.items():
            for start in range(-rng.integers(neighbours), len(same_place), neighbours):
                yield list(chain(*same_place[max(0, start) : start + neighbours]))

    def epoch(self, rng: np.random.Generator, size: int, fixed_shapes: bool) -> list[Indexes]:
        units: dict[Language, dict[int, list[int]]] = defaultdict(lambda: defaultdict(list))
        for row, example in enumerate(self._examples):
            units[example.language][example.unit].append(row)
        batches = []
        for of_language in units.values():
            runs = list(self._runs(list(of_language.values()), rng))
            rows = np.array([row for index in rng.permutation(len(runs)) for row in runs[index]])
            batches += np.array_split(rows, math.ceil(len(rows) / size))
        return [batches[index] for index in rng.permutation(len(batches))]

    def _tensors(
        self, examples: list[MatchingRow], seed: int, noisy: bool
    ) -> tuple[Tensor, Tensor]:
        rng = random.Random(seed)
        contexts = [[rng.choice(texts) for texts in example.choices] for example in examples]
        for context, example in zip(contexts, examples, strict=True):
            if noisy and example.unit < 0 and rng.random() < _RESTYLED:
                context[-1] = rng.choice([careless(context[-1]), formal(context[-1], rng)])
            if noisy and rng.random() < _TYPOS:
                context[-1] = with_typo(context[-1], rng)
        chat = [c[-1] for c, e in zip(contexts, examples, strict=True) if e.new_subject == 1]
        for context, example in zip(contexts, examples, strict=True):
            # What needs care is often said in passing; and length alone must be no sign of it.
            joins = example.unit < 0 and example.label not in (UNKNOWN, _FOREIGN)
            if noisy and chat and joins and rng.random() < _JOINED:
                parts = [context[-1], *rng.choices(chat, k=rng.choice([1, 1, 2]))]
                context[-1] = rng.choice([" ", ". ", ", "]).join(rng.sample(parts, len(parts)))
        replies = [rng.choice(example.replies or ("",)) for example in examples]
        # Earlier turns come from the same batch, where they are encoded anyway.
        exchanges = [[c[-1], r] for c, r in zip(contexts, replies, strict=True) if r] or [["", ""]]
        texts = []
        for example, context, reply in zip(examples, contexts, replies, strict=True):
            if len(context) == 2 or (example.new_subject == 1 and rng.random() < _EARLIER_SUBJECT):
                context = [*rng.choice(exchanges)[: RECENT_TURNS - len(context)], *context]
            texts += [reply, *reversed(context), *[""] * (RECENT_TURNS - len(context))]
            texts.append(rng.choice(example.wrong or ("",)))
        turns = pad([self._tokenizer.encode_turn(text) if text else () for text in texts])
        labels = [(e.kind, e.label, e.new_subject, len(e.choices) == 1) for e in examples]
        return turns.view(len(examples), RECENT_TURNS + 2, -1), torch.tensor(labels)

    def inputs(self, rows: Indexes, seed: int, fixed_rows: int | None) -> tuple[Any, ...]:
        return self._tensors([self._examples[row] for row in rows], seed, noisy=True)

    def loss(self, *inputs: Any) -> Tensor:
        return self._loss(self.model, *inputs)[0]

    def _loss(self, model: SentenceEncoder, turns: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
        """`turns` is [B, 5, S]: the reply, the context, latest first, and a wrong reply.

        Also returns, for each row with a reply, whether a right one scored best.
        """
        device = turns.device
        # The absent turn, all padding, sorts first and gets a mean of zeros.
        distinct, places = torch.unique(
            functional.pad(turns.flatten(0, 1), (0, 0, 0, 1)), dim=0, return_inverse=True
        )
        listed = [tuple(token for token in row if token != PAD) for row in distinct[1:].tolist()]
        states = encode_turns(lambda ids: model(ids.to(device)), listed)
        places = places[:-1].view(len(turns), -1)
        means = functional.pad(torch.stack([turn.mean(0) for turn in states]), (0, 0, 1, 0))[places]
        kind, label, new_subject, opening = labels.unbind(1)
        with torch.autocast(device.type, enabled=False):
            means = means.float()
            context, reply = model.context_head(means[:, 1:-1]), model.reply_head(means[:, :1])
            same_kind = (kind[:, None] == kind) & (kind != UNKNOWN)
            right = same_kind | (places[:, :1] == places[:, 0])
            replied = places[:, 0] > 0
            both, fit = replied[:, None] & replied, context @ reply.T
            loss = 0.7 * _contrast(fit, both, right) + 0.3 * _contrast(fit.T, both, right)
            ahead = (context * (reply - model.reply_head(means[:, -1:]))).sum(1)
            loss -= _GRADED_WEIGHT * functional.logsigmoid(_SCALE * ahead)[places[:, -1] > 0].sum()
            others = ~torch.eye(len(kind), dtype=torch.bool, device=device)
            loss += _KIND_WEIGHT * _contrast(context @ context.T, others, same_kind & both)
            # The mean state alone should also tell paraphrases, whatever their replies.
            mean, alone = functional.normalize(means[:, 1], dim=1), others & (opening == 1)
            for weight, rows in ((_MEAN_WEIGHT, replied), (_QUESTION_WEIGHT, ~replied)):
                loss += weight * _contrast(mean @ mean.T, alone, same_kind & rows[:, None])
            loss += _CARE_WEIGHT * care_loss(model.care_head(means[:, 1]), label, new_subject)
        best = fit.masked_fill(~replied, -1).argmax(1, keepdim=True)
        return loss, right.gather(1, best)[replied]

    @torch.no_grad()
    def validate(self, model: SentenceEncoder) -> tuple[dict[str, float], Samples]:
        shuffled = random.Random(0).sample(self._valid, len(self._valid))
        ordered = sorted(shuffled, key=lambda example: (example.language, not example.replies))
        device, total, hits = model.position.weight.device, 0.0, []
        for start in range(0, len(ordered), _VALID_ROWS):
            inputs = self._tensors(ordered[start : start + _VALID_ROWS], start, noisy=False)
            loss, right = self._loss(model, *(part.to(device) for part in inputs))
            total += loss.item()
            hits.append(right)
        perplexity = math.exp(min(total / len(ordered), 50))
        return {"perplexity": perplexity, "hits_at_1": torch.cat(hits).float().mean().item()}, []
