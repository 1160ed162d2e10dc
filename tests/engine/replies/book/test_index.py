import string

import pytest
from hypothesis import given
from hypothesis import strategies as st

from engine.replies.book.entry import LONGEST_QUESTION, Entry
from engine.replies.book.index import Index
from engine.replies.book.terms import bag_of
from engine.text.split import segment

SHOP = {
    "What are your opening hours?": "hours",
    "When do you open?": "hours",
    "How do I reset my password?": "password",
    "Do you ship to Canada?": "canada",
    "I love you": "love",
    "你们几点开门？": "时间",
    "怎么重置密码": "密码",
    "运费多少钱": "运费",
}
PARAPHRASES = [
    ("opening hours?", "What are your opening hours?"),
    ("Hi, could you tell me your opening hours please", "What are your opening hours?"),
    ("what time do u open", "When do you open?"),
    ("how can I reset the password", "How do I reset my password?"),
    ("reset password", "How do I reset my password?"),
    ("are you shipping to canada", "Do you ship to Canada?"),
    ("请问你们什么时候开门呀", "你们几点开门？"),
    ("密码如何重置？", "怎么重置密码"),
    ("你好，运费要多少钱", "运费多少钱"),
]
NEAR_MISSES = [
    "password",
    "I waited for hours",
    "How do I reset my router?",
    "How do I reset my router password?",
    "How do I reset it?",
    "How does he reset his password?",
    "Why do I reset my password?",
    "I don't want to reset my password",
    "Do you ship to Mexico?",
    "I don't love you",
    "You love me",
    "I love pizza",
    "密码",
    "怎么重置路由器",
    "我不想重置密码",
    "他们几点开门",
    "你们几点关门",
    "门票多少钱",
]


def index_of(book):
    return Index([Entry(question, answer) for question, answer in book.items()])


@pytest.mark.parametrize(("text", "question"), PARAPHRASES)
def test_a_paraphrase_is_found_whatever_the_size_of_the_book(text, question):
    padding = {f"What is item{n}?": "item" for n in range(100)}
    for book in ({question: SHOP[question]}, SHOP, SHOP | padding):
        assert index_of(book).similar(text) == SHOP[question]


@pytest.mark.parametrize("text", NEAR_MISSES)
def test_a_near_miss_is_left_to_the_model(text):
    for book in (SHOP, *({question: answer} for question, answer in SHOP.items())):
        assert index_of(book).similar(text) is None


def test_many_phrasings_generalise_where_a_few_do_not():
    phrasings = [
        f"{opening} a {kind}joke"
        for opening in ("Give me", "Share", "Say", "Crack", "Got", "Try")
        for kind in ("", "funny ", "good ", "quick ")
    ]
    text = "Give me a funny pirate joke"
    assert index_of(dict.fromkeys(phrasings, "joke")).similar(text) == "joke"
    assert index_of(dict.fromkeys(phrasings[:2], "joke")).similar(text) is None


def test_punctuation_counts_only_where_it_tells_questions_apart():
    index = index_of({"What is C++?": "plus", "What is C#?": "sharp", "👍": "up", "v1.5": "old"})
    asked = ["what is c#?", "WHAT IS C++?", "👍", "👎", "V1.5!", "v15"]
    assert list(map(index.exact, asked)) == ["sharp", "plus", "up", None, "old", None]
    assert index_of({"👍": "up"}).similar("hello") is None


@given(
    st.lists(st.text(string.ascii_lowercase + "你好吗开门", min_size=1), min_size=1, max_size=8),
    st.text(" ,.?!'-，。？", max_size=3),
    st.sampled_from([str.upper, str.title, str.lower]),
)
def test_the_exact_question_matches_in_any_case_and_punctuation(words, marks, case):
    index = index_of({" ".join(words) + "?": "yes"})
    assert index.exact(case(marks.join(words)) + marks) == "yes"


@given(st.text(st.characters() | st.sampled_from("我们在北京开门 '")))
def test_any_text_is_cut_without_loss_and_looked_up_without_error(text):
    assert "".join(segment(text)) == text
    assert index_of(SHOP).similar(text) in {None, *SHOP.values()}


def test_only_chinese_is_cut():
    assert segment("don't 重置密码 café") == ["don't ", "重置", "密码", " café"]


def test_a_message_longer_than_any_question_is_not_analysed(monkeypatch):
    index, analysed = index_of(SHOP), []
    index.similar("builds the index")
    monkeypatch.setattr(
        "engine.replies.book.index.bag_of", lambda text: analysed.append(text) or bag_of(text)
    )
    longest = "reset password".ljust(LONGEST_QUESTION)
    assert [index.similar(longest), index.similar(longest + " ")] == ["password", None]
    assert analysed == [longest]
