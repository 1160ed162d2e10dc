import pytest

from engine.replies.book.answer_book import AnswerBook
from engine.text.language import language_of

BOOK = AnswerBook()


@pytest.mark.parametrize(
    "text",
    [
        "r u a bot",
        "wait are you actually a real person??",
        "Hi, who are you",
        "am i talking to a real human being",
        "That was an odd thing to say. Are you a bot?",
        "你是不是机器人啊",
        "你到底是人还是机器人",
        "你好，你是谁",
        "你是个AI吧",
    ],
)
def test_it_says_that_it_is_a_bot(text):
    expected = {"en": "I'm a bot, not a person", "zh": "我是聊天机器人，不是真人"}
    assert BOOK.answer(text).startswith(expected[language_of(text)])


@pytest.mark.parametrize(
    "text",
    [
        "",
        "Are you a computer programmer?",
        "Are you a cat person?",
        "What are you doing?",
        "How are you?",
        "Is he a bot?",
        "你是哪里人",
        "你是什么意思",
        "我是谁",
    ],
)
def test_other_questions_go_to_the_model(text):
    assert BOOK.answer(text) is None
