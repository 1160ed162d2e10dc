"""What counts as calling the bot."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bots.inbound.addressing import noticing_name, only_points
from bots.platform import Incoming
from engine.queue.messages import ChatKey


def calls(name, text, **fields):
    said = Incoming(ChatKey("telegram", "1", "-2"), "3", "telegram:4", text, **fields)
    return noticing_name(said, name).addressed


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("Mocha", "Mocha, when do you open?"),
        ("Mocha", "when do you open mocha"),
        ("Mocha", "hey @MOCHA!"),
        ("Mocha", "请问Ｍｏｃｈａ几点开门"),
        ("Mocha", "Thanks, Mocha. Bye"),
        ("Mr. Bean", "hello mr.  bean"),
        ("Zoë", "ZOË?"),
        ("C++ Bot", "c++ bot, hi"),
        ("小茶", "请问小茶几点开门"),
        ("小Q", "小q你好"),
        ("茶", "茶，几点开门"),
    ],
)
def test_the_name_calls_the_bot(name, text):
    assert calls(name, text)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("Mocha", "two mochas and a mochaccino"),
        ("Mocha", "I'd love a mocha"),
        ("Mocha", "@mocha_fan hi"),
        ("Mocha", "see mocha.example or write to hi@mocha"),
        ("小茶", "https://example.org/小茶"),
        ("Mr. Bean", "mrs bean"),
        ("小Q", "小QQ"),
        ("茶", "我想喝奶茶"),
        ("", "anything"),
    ],
)
def test_a_part_of_another_word_or_of_an_address_does_not(name, text):
    assert not calls(name, text)


def test_the_name_in_another_bots_command_does_not():
    assert not calls("Mocha", "Mocha", command="order")


@given(st.text(min_size=1, max_size=8).filter(str.strip))
def test_any_name_calls_when_it_is_the_whole_message(name):
    assert calls(name.strip(), name)
    assert only_points(name, name.strip())


def test_only_a_message_with_no_subject_of_its_own_points_at_another():
    for text in ["", "^^ 👆", "Mocha?", "can you answer this one, Mocha", "帮忙回答一下这个问题"]:
        assert only_points(text, "Mocha")
    for text in ["and what about cats?", "I want to die", "周日呢", "help me", "帮帮我"]:
        assert not only_points(text, "Mocha")
