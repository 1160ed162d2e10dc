import pytest

from engine.replies.book.wording import (
    after_yes,
    clauses,
    follow_up,
    is_no,
    sentences,
    without_name,
)


def test_a_turn_is_cut_where_another_question_may_start():
    assert sentences("Hi!! Is Dr. Rao in at 9.30? Thanks. 在吗？几点") == [
        "Hi!!",
        "Is Dr. Rao in at 9.30?",
        "Thanks.",
        "在吗？",
        "几点",
    ]
    assert clauses("when do you open and is there wifi") == ["when do you open", "is there wifi"]
    assert clauses("do you sell tea, cake and coffee") == ["do you sell tea, cake and coffee"]
    assert clauses("几点开门，有wifi吗") == ["几点开门", "有wifi吗"]
    assert len(sentences("Why? " * 1000)) == 8


@pytest.mark.parametrize(
    "text", ["yes", "Yes please!", "yep, that one", "对", "是的呀", "嗯嗯", "👍"]
)
def test_a_yes(text):
    assert (after_yes(text), is_no(text)) == ("", False)


@pytest.mark.parametrize("text", ["no", "No, thanks", "nope!", "不是", "不对啊"])
def test_a_no(text):
    assert (after_yes(text), is_no(text)) == (None, True)


@pytest.mark.parametrize(
    "text", ["", "thanks", "yesterday", "right now?", "no dogs?", "是不是要预约"]
)
def test_neither(text):
    assert (after_yes(text), is_no(text)) == (None, False)


def test_a_follow_up_has_a_subject_other_than_the_bot():
    texts = ["and on Sundays?", "What about cats", "那周日呢？", "and you?", "你呢", "android app?"]
    assert list(map(follow_up, texts)) == ["on Sundays?", "cats", "周日", None, None, None]


@pytest.mark.parametrize(
    ("text", "name", "rest"),
    [
        ("hey bean, when do you open?", "Bean", "when do you open?"),
        ("When do you open, bean?", "Bean", "When do you open?"),
        ("is there wifi Bean", "Bean", "is there wifi"),
        ("小豆几点开门", "小豆", "几点开门"),
        ("有wifi吗小豆", "小豆", "有wifi吗"),
        ("C++? what is new", "C++", "what is new"),
        *((text, "Bean", text) for text in ("Beans for sale?", "can I eat a bean", "Bean!")),
    ],
)
def test_the_bots_name_goes_only_where_it_addresses_the_bot(text, name, rest):
    assert without_name(text, name) == rest
