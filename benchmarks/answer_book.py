"""Measures the answer book: paraphrases found, matches on ordinary chat, and speed.

python benchmarks/answer_book.py CORPORA [--split valid|test] [--show]
"""

import argparse
import json
import random
import statistics
import time
import timeit
from collections import Counter, defaultdict
from pathlib import Path

from engine.replies.book.answer_book import AnswerBook
from engine.replies.book.entry import Entry
from engine.replies.book.index import Index
from engine.replies.book.terms import letters
from engine.text.files import read_text

CHAT = {"en": "dailydialog", "zh": "lccc"}
CHAT_SAMPLE = 2000
REPEATED = ["a", "i ", "i just ", "我", "活着", ". ", "are you a bot "]


def dialogues(path: Path) -> list[list[str]]:
    return [json.loads(line) for line in read_text(path).split("\n") if line]


def split_phrasings(path: Path) -> dict[str, dict[str, list[str]]]:
    """Each answer's phrasings, split 80/10/10. Those that differ only in punctuation count once."""
    distinct: dict[str, list[str]] = {}
    for pair in dialogues(path):
        distinct.setdefault(letters(pair[0]), pair)
    by_answer = defaultdict(list)
    for question, answer in distinct.values():
        by_answer[answer].append(question)
    shuffler = random.Random(0)
    splits: dict[str, dict[str, list[str]]] = defaultdict(dict)
    for answer, questions in by_answer.items():
        shuffler.shuffle(questions)
        tenth = len(questions) // 10
        splits["valid"][answer] = questions[:tenth]
        splits["test"][answer] = questions[tenth : 2 * tenth]
        splits["book"][answer] = questions[2 * tenth :]
    return splits


def entries_of(phrasings: dict[str, list[str]], most: int | None = None) -> list[Entry]:
    return [Entry(q, answer) for answer, questions in phrasings.items() for q in questions[:most]]


def share(count: int, total: int) -> str:
    return f"{count}/{total} ({count / total:.2%})"


def measure_book(book: list[Entry], held_out: list[Entry], chat: list[str], show: bool) -> None:
    index = Index(book)
    started = time.perf_counter()
    index.similar(book[0].question)
    print(f"  {len(book)} phrasings, indexed in {time.perf_counter() - started:.2f} s")
    given = [(index.exact(e.question) or index.similar(e.question), e.answer) for e in held_out]
    print("  paraphrases found:", share(sum(a == b for a, b in given), len(given)))
    print("  given another answer:", share(sum(a not in (b, None) for a, b in given), len(given)))
    verbatim, times = 0, []
    matched: Counter[tuple[str, str]] = Counter()
    for turn in chat:
        started = time.perf_counter()
        if index.exact(turn):
            verbatim += 1
        elif answer := index.similar(turn):
            matched[turn, answer] += 1
        times.append(time.perf_counter() - started)
    print("  chat that is a listed question:", share(verbatim, len(chat)))
    print("  other chat matched, rightly or not:", share(matched.total(), len(chat)))
    print(f"  median lookup: {statistics.median(times) * 1000:.2f} ms")
    for (turn, answer), count in matched.items() if show else ():
        print(f"    {count} x {turn} => {answer[:40]}")


def measure_shipped(chat: list[str], show: bool) -> None:
    book = AnswerBook()
    matched = [(turn, answer) for turn in chat if (answer := book.answer(turn))]
    crisis = sum("988" in answer for _, answer in matched)
    print("  chat taken for self-harm:", share(crisis, len(chat)))
    print("  chat taken for asking who it is:", share(len(matched) - crisis, len(chat)))

    def milliseconds(text: str) -> float:
        long = (text * (4000 // len(text) + 1))[:4000]
        return 1000 * statistics.median(timeit.repeat(lambda: book.answer(long), number=1))

    print(f"  4,000 characters: {milliseconds(' '.join(chat)):.1f} ms")
    print(f"  4,000 repetitive characters, at worst: {max(map(milliseconds, REPEATED)):.1f} ms")
    for turn, answer in matched if show else ():
        print(f"    {turn} => {answer[:12]}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpora", type=Path, help="the folder that holds open/ and benchmarks/")
    parser.add_argument("--split", choices=["valid", "test"], default="valid")
    parser.add_argument("--show", action="store_true", help="list the chat turns that matched")
    args = parser.parse_args()
    for language, corpus in CHAT.items():
        splits = split_phrasings(args.corpora / "open" / language / "ms_chitchat.jsonl.xz")
        chat_file = args.corpora / "benchmarks" / corpus / f"{args.split}.jsonl.xz"
        chat = [turn for dialogue in dialogues(chat_file) for turn in dialogue]
        sample = random.Random(0).sample(chat, min(CHAT_SAMPLE, len(chat)))
        held_out = entries_of(splits[args.split])
        for name, most in (("large", None), ("small", 3)):
            print(f"{language}, {name} book")
            measure_book(entries_of(splits["book"], most), held_out, sample, args.show)
        print(f"{language}, shipped book")
        measure_shipped(chat, args.show)


if __name__ == "__main__":
    main()
