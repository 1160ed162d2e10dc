import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from engine.errors import BackchatError
from engine.replies.book.answer_book import AnswerBook


@pytest.fixture
def path(tmp_path):
    path = tmp_path / "book.csv"
    path.write_text("question,answer\nWhen do you open?,At ten.\n怎么重置密码,找客服\n", "utf-8")
    return path


def run_python(code, **env):
    command = [sys.executable, "-W", "error", "-c", code]
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | env)
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")


def test_a_missing_file_is_refused(tmp_path):
    with pytest.raises(BackchatError, match=r"gone\.yaml.*BACKCHAT_ANSWERS"):
        AnswerBook(tmp_path / "gone.yaml")


def test_the_operator_wins_and_the_shipped_book_covers_the_rest(path):
    path.write_text("Are you a bot?,Beep.\nI want to end my life,Call 116 123.\n")
    book = AnswerBook(path)
    assert book.answer("r u a bot") == "Beep."
    assert book.answer("That was a strange reply. Are you a bot?") == "Beep."
    assert book.helpline("Some days I feel suicidal", "en") == "Call 116 123."
    assert book.helpline("我不想活了", "zh") is None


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
    assert [AnswerBook(path).helpline(question, language) for language in ("en", "zh")] == [
        None
    ] * 2


def test_an_edit_takes_effect(path):
    book = AnswerBook(path)
    assert book.answer("what time do you open") == "At ten."
    path.write_text("When do you open?,At eleven.\n")
    assert book.answer("what time do you open") == "At eleven."


@pytest.mark.parametrize("edit", ["", 'question,answer\nWhen do you open?,"At el', None])
def test_a_bad_edit_keeps_the_last_good_book_and_is_logged_once(path, caplog, edit):
    book = AnswerBook(path)
    if edit is None:
        path.unlink()
    else:
        path.write_text(edit)
    assert [book.answer("when do u open") for _ in range(3)] == ["At ten."] * 3
    (line,) = caplog.messages
    assert "book.csv" in line
    assert "open" not in line.replace(str(path), "")
    path.write_text("When do you open?,At noon.\n")
    assert book.answer("when do u open") == "At noon."


def test_threads_see_a_whole_book_during_edits(path):
    book = AnswerBook(path)
    with ThreadPoolExecutor(2) as pool:
        answers = pool.map(book.answer, ["when do u open"] * 300)
        for hour in range(20):
            path.write_text(f'When do you open?,"At {hour}."\n')
        assert all(answer.startswith("At ") and answer.endswith(".") for answer in answers)
    assert book.answer("when do u open") == "At 19."


def test_jieba_loads_only_for_chinese_and_leaves_no_trace(path, tmp_path):
    (temp := tmp_path / "temp").mkdir()
    run_python(
        "import pathlib, sys\n"
        "from engine.replies.book.answer_book import AnswerBook\n"
        "book = AnswerBook(pathlib.Path('book.csv'))\n"
        "assert 'bm25s' not in sys.modules\n"
        "assert book.answer('when do u open') and not book.answer('nice weather')\n"
        "assert 'jieba' not in sys.modules\n"
        f"assert book.answer({'密码如何重置'!a})\n"
        "assert 'jieba' in sys.modules\n",
        TMPDIR=str(temp),
    )
    assert not list(temp.iterdir())


def test_chinese_is_matched_by_character_without_jieba(path):
    run_python(
        "import pathlib, sys\n"
        "sys.modules['jieba'] = None\n"
        "from engine.replies.book.answer_book import AnswerBook\n"
        "book = AnswerBook(pathlib.Path('book.csv'))\n"
        f"assert book.answer({'密码怎么重置呀'!a}) and book.answer({'你是机器人吗'!a})\n"
    )
