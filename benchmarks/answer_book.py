"""Measures the answer book on small books, on ordinary chat, and on a book of 20,000 questions.

python -m benchmarks.answer_book matching CORPORA [--split tune|test] [--show] [--model FOLDER]
python -m benchmarks.answer_book large
"""

import argparse
import itertools
import json
import logging
import random
import tempfile
import time
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from engine.backends.loaded import LoadedModel, loaded_starter
from engine.checkpoints.catalog import STARTER, Catalog
from engine.checkpoints.checkpoint import load
from engine.replies.book.answer_book import AnswerBook
from engine.replies.book.entry import MOST_QUESTIONS
from engine.replies.book.lookup import Lookup
from engine.replies.book.meaning import HEAD, Meanings
from engine.replies.book.replier import Asked, BookReply, Manner, Replier
from engine.replies.heads import read_head
from engine.replies.responder import Request, Responder
from engine.text.blocklist import Blocklist
from engine.text.files import read_text
from training.starter.books import Book, read_books
from training.starter.talk import DATA, read_talk

BOOKS = {"tune": DATA / "books", "test": Path(__file__).with_name("books")}
CHAT = {"en": "dailydialog", "zh": "lccc"}
CHAT_TURNS = 500
OUTCOMES = (
    "right",
    "right after a yes",
    "half",
    "wrong",
    "other suggestion",
    "honest",
    "small talk",
)


class Bot:
    def __init__(self, meanings: Meanings, book: Book) -> None:
        answers = AnswerBook()
        answers.set_taught({"": list(itertools.chain(*book.entries))})
        answers.update(meanings)
        self._lookup = Lookup(meanings, answers.layers())

    def reply(self, turns: Sequence[str]) -> BookReply | None:
        asked = Asked(turns[-1], (), turns, ())
        return Replier(self._lookup, Manner(), Blocklist(()), asked).reply(overheard=False)

    def outcome(self, said: Sequence[str], due: set[str]) -> tuple[str, str]:
        """One of OUTCOMES, and the reply. `due` are the right answers."""
        turns = [turn for text in said for turn in (text, "")][:-1]
        if not (found := self.reply(turns)) or (found.is_sure and not found.as_written):
            return "small talk", ""
        if found.is_sure:
            given = set(found.text.split("\n\n")[: -1 if found.missed else None])
            return "right" if given == due else "half" if given < due else "wrong", found.text
        after_yes = self.reply([*turns, found.text, "yes"])
        if not (after_yes and after_yes.confirms):
            return "honest", ""
        return "right after a yes" if {after_yes.text} == due else "other suggestion", found.text


def chat_turns(corpora: Path, language: str, split: str) -> list[str]:
    name = "valid" if split == "tune" else split
    lines = read_text(corpora / "benchmarks" / CHAT[language] / f"{name}.jsonl.xz").split("\n")
    return [turn for line in lines if line for turn in json.loads(line)]


def trials(book: Book, asker: Book) -> Iterator[tuple[str, Sequence[str], set[str]]]:
    """Each one's row of the table, its turns, and the answers that are due."""
    answers = [phrasings[0].answer for phrasings in book.entries]
    for kind, turns, place in asker.trials:
        due = set() if place is None else {answers[place]}
        if asker is book:
            yield f"{kind}, {book.language}", turns, due
        elif kind in ("close", "loose"):
            yield f"{kind}, across languages", turns, due
    close = [(t.turns[0], answers[t.place or 0]) for t in book.trials if t.kind == "close"]
    for (first, one), (second, other) in zip(close[::2], close[7::2], strict=False):
        if asker is book:
            yield "two close ones in a message", [f"{first.rstrip('?')}? {second}"], {one, other}


def matching(meanings: Meanings, corpora: Path, split: str, show: bool) -> None:
    books, counts = read_books(BOOKS[split]), defaultdict[str, Counter[str]](Counter)
    bots = [(book, Bot(meanings, book)) for book in books]

    def count(bot: Bot, row: str, turns: Sequence[str], due: set[str]) -> None:
        outcome, text = bot.outcome(turns, due)
        counts[row][outcome] += 1
        if show and outcome in ("wrong", "other suggestion" if "chat" in row else "small talk"):
            print(f"{row}: {' >> '.join(turns)} => {text[:50] or outcome}")

    for book, bot in bots:
        rows = [row for asker in books if asker.trade == book.trade for row in trials(book, asker)]
        meanings.read([turns[-1] for _, turns, _ in rows])
        for row in rows:
            count(bot, *row)
    for language in CHAT:
        sample = random.Random(0).sample(chat_turns(corpora, language, split), CHAT_TURNS)
        openers = read_text(corpora / "benchmarks" / "openers" / f"{language}.txt").splitlines()
        for name, texts in (("ordinary chat", sample), ("chat with bots", openers)):
            for text, (book, bot) in itertools.product(texts, bots):
                if book.language == language:
                    count(bot, f"{name}, {language}", [text], set())
    print(f"| | Messages | {' | '.join(OUTCOMES)} |")
    for row, found in sorted(counts.items()):
        shares = " | ".join(f"{found[outcome] / found.total():.1%}" for outcome in OUTCOMES)
        print(f"| {row} | {found.total()} | {shares} |")


def large(model: LoadedModel) -> None:
    """The starter's own questions and chat stand in for an operator's."""
    groups = sorted(read_talk().groups, key=lambda group: bool(group.replies))
    texts = {text.lower(): n for n, group in enumerate(groups) for text in group.messages}
    rows = [f'"{t}",Answer {n}\n' for t, n in texts.items() if '"' not in t][: MOST_QUESTIONS - 1]
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "book.csv")
        for step, extra in (("First start", ""), ("Restart", ""), ("Edit", "Is it new?,Yes\n")):
            path.write_text("question,answer\n" + "".join(rows) + extra, "utf-8")
            started, used = time.perf_counter(), time.process_time()
            responder = Responder(Blocklist(()), AnswerBook(path, Path(folder)))
            responder.update_book(model)
            seconds, used = time.perf_counter() - started, time.process_time() - used
            print(f"{step}: {seconds:.1f} s ({used:.1f} s of processor time)")
        asked = [t.turns[0] for book in read_books(BOOKS["tune"]) for t in book.trials][::10]
        started = time.perf_counter()
        for text in asked:
            responder.respond(model, [Request([text])])
        print(f"A reply: {1000 * (time.perf_counter() - started) / len(asked):.0f} ms")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["matching", "large"])
    parser.add_argument("corpora", type=Path, nargs="?", help="the folder that holds benchmarks/")
    parser.add_argument("--split", choices=list(BOOKS), default="tune")
    parser.add_argument("--show", action="store_true", help="list what went wrong")
    starter = Catalog(Path()).folder(STARTER)
    parser.add_argument("--model", type=Path, default=starter, help="a rebuilt starter's folder")
    args = parser.parse_args()
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    if args.what == "large":
        large(loaded_starter())
    elif args.corpora:
        model = LoadedModel.of(load(Catalog(args.model.parent), args.model.name))
        matching(Meanings(model, read_head(args.model, HEAD)), args.corpora, args.split, args.show)
    else:
        parser.error("matching needs CORPORA")


if __name__ == "__main__":
    main()
