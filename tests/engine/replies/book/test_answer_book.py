import logging
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from engine.errors import BackchatError
from engine.replies.book import vectors
from engine.replies.book.answer_book import AnswerBook
from engine.replies.book.entry import Entry
from engine.replies.book.lookup import Lookup


@pytest.fixture
def path(tmp_path):
    path = tmp_path / "book.csv"
    path.write_text("question,answer\nWhen do you open?,At ten.\n怎么重置密码,找客服\n", "utf-8")
    return path


@pytest.fixture
def answer(meanings):
    def answer(book, text="when do u open", room=""):
        book.update(meanings)
        (part,) = Lookup(meanings, book.layers(room)).parts(text)
        return part.entry.answer if part.is_sure else None

    return answer


@pytest.fixture
def encoded(meanings, monkeypatch):
    means, texts = meanings.means, []
    monkeypatch.setattr(meanings, "means", lambda new: texts.extend(new) or means(new))
    return texts


def test_a_missing_file_is_refused(tmp_path):
    with pytest.raises(BackchatError, match=r"gone\.yaml.*BACKCHAT_ANSWERS"):
        AnswerBook(tmp_path / "gone.yaml")


def test_a_helpline_is_for_its_own_language(path, meanings):
    path.write_text("Are you a bot?,Beep.\nI want to end my life,Call 116 123.\n")
    book = AnswerBook(path)
    assert book.helpline(meanings, "Some days I feel suicidal", "en") == "Call 116 123."
    assert book.helpline(meanings, "我不想活了", "zh") is None


@pytest.mark.parametrize(
    "question",
    [
        "I want to end my life insurance plan",
        "What if I hurt myself at the gym?",
        "Do you sell Suicide Squad?",
        "我想死你了",
    ],
)
def test_a_like_worded_entry_is_no_helpline(path, question):
    path.write_text(f"{question},Use form B.\n", "utf-8")
    assert not AnswerBook(path).helplines()


def test_an_edit_takes_effect(path, answer):
    book = AnswerBook(path)
    assert answer(book) == "At ten."
    path.write_text("When do you open?,At eleven.\n")
    assert answer(book) == "At eleven."


@pytest.mark.parametrize("edit", ["", 'question,answer\nWhen do you open?,"At el', None])
def test_a_bad_edit_keeps_the_last_good_book_and_is_logged_once(path, answer, caplog, edit):
    book = AnswerBook(path)
    if edit is None:
        path.unlink()
    else:
        path.write_text(edit)
    assert [answer(book) for _ in range(3)] == ["At ten."] * 3
    (line,) = caplog.messages
    assert "book.csv" in line
    assert "open" not in line.replace(str(path), "")
    path.write_text("When do you open?,At noon.\n")
    assert answer(book) == "At noon."


def test_threads_see_a_whole_book_during_edits(path, answer):
    book = AnswerBook(path)
    with ThreadPoolExecutor(2) as pool:
        answers = pool.map(answer, [book] * 100)
        for hour in range(20):
            path.write_text(f'When do you open?,"At {hour}."\n')
        assert all(text.startswith("At ") and text.endswith(".") for text in answers)
    assert answer(book) == "At 19."


def test_a_rooms_answer_overrides_everywheres_and_that_the_files(path, answer):
    path.write_text("When do you open?,We open at ten.\nOpening hours?,We open at ten.\n")
    book, question = AnswerBook(path), "When do you open?"
    book.set_taught({"": [Entry(question, "At nine.")], "a": [Entry(question, "At eight.")]})
    for text in (question, "when do u open", "Opening hours?"):
        assert [answer(book, text, room) for room in "ab"] == ["At eight.", "At nine."]
    book.set_taught({})
    assert answer(book, room="a") == "We open at ten."


def test_a_restart_or_an_edit_encodes_only_what_changed(path, home, meanings, encoded, answer):
    def start():
        book = AnswerBook(path, home)
        book.set_taught({"": [Entry("Is there wifi?", "Yes.")]})
        book.update(meanings)
        return book

    start()
    assert len(encoded) == 3
    book = start()
    path.write_text(path.read_text("utf-8") + "Can I park?,No.\n", "utf-8")
    book.update(meanings)
    assert encoded[3:] == ["Can I park?"]
    assert answer(start()) == "At ten."
    assert b"open" not in (home / "book.vectors").read_bytes()


def test_vectors_that_are_damaged_or_another_encoders_are_made_again(path, home, meanings, encoded):
    AnswerBook(path, home).update(meanings)
    meanings.encoder = "another"
    AnswerBook(path, home).update(meanings)
    (home / "book.vectors").write_bytes(b"cut sh")
    AnswerBook(path, home).update(meanings)
    assert len(encoded) == 3 * 2


def test_a_home_that_cannot_be_written_costs_only_a_warning(path, answer, caplog):
    assert answer(AnswerBook(path, home=path)) == "At ten."
    assert "Cannot write" in caplog.text


def test_it_answers_while_a_large_book_is_encoded(path, meanings, answer, monkeypatch, caplog):
    caplog.set_level(logging.INFO, "engine")
    monkeypatch.setattr(vectors, "AT_ONCE", 2)
    book, means, go_on = AnswerBook(path, waits=False), meanings.means, threading.Event()
    assert answer(book) == "At ten."

    def held(texts):
        assert threading.current_thread().name != "book" or go_on.wait(60)
        return means(texts)

    monkeypatch.setattr(meanings, "means", held)
    added = "Is there parking?,Yes.\nCan I bring my dog?,Woof.\nDo you deliver?,No.\n"
    path.write_text(path.read_text("utf-8") + added, "utf-8")
    asked = ["when do u open", "can i bring my dog", "could I bring my dog along?"]
    try:
        assert [answer(book, text) for text in asked] == ["At ten.", "Woof.", None]
    finally:
        go_on.set()
    for thread in threading.enumerate():
        if thread.name == "book":
            thread.join()
    assert answer(book, asked[2]) == "Woof."
    assert "0 of 3 questions" in caplog.text
    assert "all 5 questions are ready" in caplog.text
