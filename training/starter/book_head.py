"""Fits the answer book's head to an encoder: `python -m training.starter.book_head` does it alone.

The head says what a message asks, whether a word is a name, and how sure a match is.
"""

import random
from collections.abc import Callable, Iterator, Sequence
from itertools import chain, product
from pathlib import Path
from typing import Any, NamedTuple, get_args

import numpy as np
import torch
import typer
from torch import Tensor
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence

from engine.backends.base import Floats
from engine.backends.loaded import LoadedModel
from engine.checkpoints.catalog import STARTER, Catalog
from engine.checkpoints.checkpoint import load
from engine.replies.book.entry import Entry
from engine.replies.book.index import Index, letters
from engine.replies.book.matching import Candidate, candidates, described, match_logits
from engine.replies.book.meaning import ASKS, HEAD, Meaning, Meanings, unit
from engine.replies.book.names import name_logits, name_probe
from engine.replies.book.wording import sentences
from engine.replies.heads import save_head
from engine.text.files import read_text
from engine.text.language import Language, language_of, words
from engine.text.turns import TurnTokenizer
from training.starter.books import Book, Trial, read_books
from training.starter.talk import Talk, read_talk

_SAMPLE = 7000  # of the questions, and of each of two kinds of chat
_LISTED_WEIGHT = 10.0  # of a line of `asks/`, which was written to be a hard case
_COMMON_WORDS, _SMALL_TALK_ENTRIES = 1200, 25
_HIDDEN, _CHAT_A_BOOK, _VARIED_SHARE, _WORDING_DIRECTIONS = 8, 250, 0.25, 64
Head = dict[str, Floats]


def _listed(folder: Path, name: str, separator: str | None = " | ") -> list[str]:
    lines = chain(*(read_text(path).splitlines() for path in sorted(folder.glob(f"{name}.*"))))
    return [text for line in lines for text in line.split(separator)]


def _sample(texts: Iterator[str], size: int) -> list[str]:
    distinct = list(dict.fromkeys(texts))
    return random.Random(0).sample(distinct, min(size, len(distinct)))


def _fitted(start: dict[str, Tensor], loss: Callable[[Any], Tensor], decay: float) -> Head:
    optimizer = torch.optim.LBFGS(
        [x.requires_grad_() for x in start.values()], max_iter=150, line_search_fn="strong_wolfe"
    )

    def step() -> Tensor:
        optimizer.zero_grad()
        size = sum(x.square().sum() for name, x in start.items() if not name.endswith("bias"))
        (total := loss(start) + decay * size).backward()  # type: ignore[no-untyped-call]
        return total

    optimizer.step(step)  # type: ignore[no-untyped-call]
    return {name: x.detach().numpy() for name, x in start.items()}


def _vectors(meanings: Meanings, texts: Sequence[str]) -> Tensor:
    return torch.from_numpy(meanings.centred(meanings.means(texts)))


def _rarity(tokenizer: TurnTokenizer, texts: Sequence[str]) -> Floats:
    pieces = [piece for text in texts for piece in set(tokenizer.encode_turn(text)[1:-1])]
    counts = np.bincount(pieces, minlength=len(tokenizer.reading))
    return np.log(len(texts) / (counts + 3)).astype(np.float32)


def _fit_space(meanings: Meanings, groups: Sequence[Sequence[str]]) -> Head:
    """The centre of all questions, and the directions in which one's wordings differ most.

    Those are scaled down towards the rest: within-class covariance normalisation, of low rank.
    """
    means = meanings.means(list(chain(*groups)))
    centre, ends = means.mean(0), np.cumsum([len(group) for group in groups[:-1]])
    within = np.concatenate([each - each.mean(0) for each in np.split(unit(means - centre), ends)])
    variances, directions = np.linalg.eigh(within.T @ within)
    variances = (variances + variances.mean())[-_WORDING_DIRECTIONS:]
    removed = 1 - np.sqrt(variances[0] / variances)
    return {"centre": centre, "wording": directions[:, -_WORDING_DIRECTIONS:] * np.sqrt(removed)}


def _small_talk(talk: Talk) -> list[str]:
    """Without the groups about a name or about being a bot, which are asks of their own."""
    about = {letters(text) for ask in ASKS[2:] for text in _listed(talk.folder / "asks", ask)}
    groups = [g for g in talk.groups if g.replies and about.isdisjoint(map(letters, g.messages))]
    said = chain((s.turns[-1] for s in talk.shortlists), (c.turns[0] for c in talk.conversations))
    return [
        *(text for group in groups if group.file == "about_the_bot" for text in group.messages[:3]),
        *_sample(chain(*(group.messages for group in groups)), _SAMPLE),
        *_sample((text for text in said if letters(text) not in about), _SAMPLE),
    ]


def _fit_asks(meanings: Meanings, talk: Talk, chat: list[str], questions: list[str]) -> Head:
    rows = [(text, 0, 1.0) for text in chat] + [(text, 1, 1.0) for text in questions]
    for label, ask in enumerate(ASKS):
        rows += [(text, label, _LISTED_WEIGHT) for text in _listed(talk.folder / "asks", ask)]
    texts, *numbers = zip(*rows, strict=True)
    vectors, (labels, weights) = _vectors(meanings, texts), map(torch.tensor, numbers)

    def losses(head: Any) -> Tensor:
        logits = vectors @ torch.as_tensor(head["asks"]) + torch.as_tensor(head["asks_bias"])
        return functional.cross_entropy(logits, labels, reduction="none")

    def fit() -> Head:
        start = {"asks": torch.zeros(vectors.shape[1], len(ASKS)), "asks_bias": torch.zeros(5)}
        return _fitted(start, lambda head: (weights * losses(head)).mean(), 5e-6)

    # The chat holds some questions of fact too. A first fit shows which, and they are left out.
    weights[: len(chat)] *= losses(fit())[: len(chat)] < 1
    return fit()


def _fit_names(meanings: Meanings, talk: Talk) -> Head:
    """The bot's replies use no names, so their words serve as further examples of what is none."""
    names, others = (
        _listed(talk.folder / "names", "names", None),
        _listed(talk.folder / "names", "others"),
    )
    weights = [3.0] * len(names) + [6.0] * len(others)  # above those of the words that follow
    replies = [reply for group in talk.groups for reply in group.replies]
    english = (word for reply in replies if language_of(reply) == "en" for word in words(reply))
    chinese = (reply[: 2 + len(reply) % 2] for reply in replies if language_of(reply) == "zh")
    listed = {name.lower() for name in names}
    for found in (english, chinese):
        others += _sample((w for w in found if w.isalpha() and w not in listed), _COMMON_WORDS)
    vectors = _vectors(meanings, list(map(name_probe, names + others)))
    labels = (torch.arange(len(vectors)) < len(names)).float()
    weighted = torch.tensor(weights + [1.0] * (len(vectors) - len(weights)))

    def loss(head: Any) -> Tensor:
        logits: Any = name_logits(head, vectors)  # type: ignore[arg-type]
        return functional.binary_cross_entropy_with_logits(logits, labels, weighted)

    return _fitted({"name": torch.zeros(vectors.shape[1]), "name_bias": torch.zeros(1)}, loss, 1e-5)


class Case(NamedTuple):
    """A text, and the entries of one book that are nearest to it."""

    text: str
    meaning: Meaning
    found: list[Candidate]
    right: Sequence[Entry]


def _cases(meanings: Meanings, book: Book, asker: Book, chat: list[str]) -> Iterator[Case]:
    index, rng = Index(list(chain(*book.entries))), random.Random(book.trade + asker.language)
    questions = [entry.question for entry in index.entries]
    index.set_vectors(dict(zip(questions, _vectors(meanings, questions).numpy(), strict=True)))
    chat = [text for text in chat if language_of(text) == asker.language]
    trials = [(t.turns[0], t.place) for t in asker.trials if t.kind != "follow-up"]
    # Near misses count twice, since an answer to one is a false fact.
    trials += [(t.turns[0], None) for t in asker.trials if t.kind == "near"]
    for text in rng.sample(chat, min(_CHAT_A_BOOK, len(chat))):
        trials += [(part, None) for part in dict.fromkeys([text, *sentences(text)])]
    for (text, place), meaning in zip(trials, meanings.read([t for t, _ in trials]), strict=True):
        found = candidates(meanings, [index], text, meaning.vector)
        yield Case(text, meaning, found, () if place is None else book.entries[place])


def _varied(case: Case, rng: random.Random) -> Iterator[list[Candidate]]:
    """Its candidates; and at times as they would be in a book that lacks it, or in a tiny one."""
    yield case.found
    right = [each for each in case.found if each.entry in case.right]
    wrong = [each for each in case.found if each.entry not in case.right]
    if right and wrong and rng.random() < _VARIED_SHARE:
        yield wrong
    if rng.random() < _VARIED_SHARE:
        yield right or [rng.choice(wrong)]


def small_talk_books(talk: Talk) -> Iterator[Book]:
    """An operator may list small talk too, where ordinary chat comes much nearer."""
    for language in get_args(Language):
        groups = [g for g in talk.groups if g.language == language and g.replies and not g.prompts]
        groups = random.Random(0).sample(groups, min(_SMALL_TALK_ENTRIES, len(groups)))
        yield Book(
            f"small talk, {language}",
            language,
            [[Entry(text, g.replies[0]) for text in g.messages[:2]] for g in groups],
            [Trial("loose", (t,), n) for n, g in enumerate(groups) for t in g.messages[2:6]],
        )


def match_cases(meanings: Meanings, books: Sequence[Book], chat: list[str]) -> list[Case]:
    pairs = [(book, asker) for book, asker in product(books, books) if book.trade == asker.trade]
    return [case for book, asker in pairs for case in _cases(meanings, book, asker, chat)]


def _fit_closeness(cases: Sequence[Case]) -> Head:
    """Weighs the features of likeness so that the right entry comes first."""
    cases = [case for case in cases if any(each.entry in case.right for each in case.found)]
    rows = [torch.from_numpy(np.array([each.likeness for each in c.found])) for c in cases]
    marks = [torch.tensor([each.entry in c.right for each in c.found]) for c in cases]
    features, right = pad_sequence(rows, True), pad_sequence(marks, True)

    def scores(head: Any) -> Tensor:
        closeness = features @ torch.as_tensor(head["closeness"])
        return closeness.masked_fill(~features.any(2), -1e4)

    start = {"closeness": torch.zeros(features.shape[2])}
    head = _fitted(start, lambda head: -scores(head).log_softmax(1)[right].mean(), 2e-4)
    nearest_wrong = scores(head).masked_fill(right, -1e4).amax(1)
    return head | {"no_rival": nearest_wrong.quantile(0.2)[None].numpy()}


def _fit_chances(meanings: Meanings, cases: Sequence[Case]) -> Head:
    rng = random.Random(0)
    rows = [
        (*described(meanings, found, case.text, case.meaning), case.right)
        for case in cases
        for found in _varied(case, rng)
    ]
    features = torch.tensor([row for _, row, _ in rows])
    right = torch.tensor([float(entry in entries) for entry, _, entries in rows])
    size, seeded = features.shape[1], torch.Generator().manual_seed(0)
    fixed = {"match_mean": features.mean(0), "match_deviation": features.std(0).clamp(min=0.01)}
    start = {
        "match_hidden": torch.randn(size, _HIDDEN, generator=seeded) * size**-0.5,
        "match_hidden_bias": torch.zeros(_HIDDEN),
        "match_output": torch.zeros(_HIDDEN),
        "match": torch.zeros(size),
        "match_bias": torch.zeros(1),
    }

    def loss(head: Any) -> Tensor:
        logits: Any = match_logits(fixed | head, features)  # type: ignore[arg-type]
        return functional.binary_cross_entropy_with_logits(logits, right)

    return {name: x.numpy() for name, x in fixed.items()} | _fitted(start, loss, 1.3e-3)


def fit_book_head(model: LoadedModel, talk: Talk) -> Head:
    head: Head = {}
    meanings, chat = Meanings(model, head), _small_talk(talk)
    groups = [group.messages for group in talk.groups if not group.replies]
    head["rarity"] = _rarity(model.checkpoint.turn_tokenizer, [*chain(*groups), *chat])
    head |= _fit_space(meanings, groups)
    questions = _sample(chain(*groups), _SAMPLE)
    head |= _fit_asks(meanings, talk, chat, questions)
    head |= _fit_names(meanings, talk)
    # The encoder was not tuned on these books, so their scores are like those of an operator's.
    books = [*read_books(talk.folder / "books"), *small_talk_books(talk)]
    cases = match_cases(meanings, books, chat)
    head |= _fit_closeness(cases)
    head |= _fit_chances(meanings, cases)
    return head


def main(folder: Path = Catalog(Path()).folder(STARTER)) -> None:  # noqa: B008
    """Fit the book's head to the checkpoint in this folder, and write it there."""
    model = LoadedModel.of(load(Catalog(folder.parent), folder.name))
    save_head(folder, HEAD, fit_book_head(model, read_talk()))


if __name__ == "__main__":
    typer.run(main)
