import pytest
from hypothesis import given
from hypothesis import strategies as st

from engine.replies.unsure import form_of
from training.voice.lines import Line, Origin, neutral_lines, sentences_of
from training.voice.manner import Manner


@pytest.mark.parametrize(
    ("replies", "ours", "theirs"),
    [
        ([], "I'm not sure.", "I'm not sure."),
        (["i dont care", "im late", "are u ok"], "I'm sure you can't.", "im sure u cant"),
        (["I do not care.", "It is so, Jim."], "I don't think so.", "I do not think so."),
        (["WHAT NOW", "GO AWAY!!", "NO!!"], "I see.", "I SEE!!"),
        (["That’s it...", "I’m off..."], "It's okay.", "It’s okay..."),
        (["idk what", "idk"], "I don't know.", "idk"),
        (["好啊 走吧~", "吃了吗?", "行~"], "还行，你呢？", "还行 你呢?"),
        (["好啊 走吧~", "吃了吗?", "行~"], "不知道。", "不知道~"),
    ],
)
def test_a_line_takes_their_casing_and_punctuation(replies, ours, theirs):
    assert (
        Manner(replies, "en" if ours.isascii() else "zh", ["Oh"], ["sir"]).wording(ours) == theirs
    )


def test_only_their_own_habits_and_words_are_used():
    replies = ["Indeed, Captain.", "Is it, Captain?", "Indeed not, Captain.", "No.", "Why so?"]
    said = {each.wording for each in neutral_lines(replies, ["en"])}
    assert any(text.endswith(", Captain.") for text in said)
    assert any(text.startswith("Indeed") for text in said)
    assert not any("kidding" in text or "lol" in text for text in said)


def test_nobody_laughs_at_bad_news():
    said = {each.wording for each in neutral_lines(["same lol"] * 9, ["en"])}
    assert "oh no" in said
    assert any(text.endswith(" lol") for text in said)


@given(st.lists(st.text("aI iü好哈,，.。!?'\\1<>[]~😂", min_size=1, max_size=8), max_size=9))
def test_any_replies_give_usable_lines(replies):
    for each in neutral_lines(replies, ["en", "zh"]):
        assert any(map(str.isalpha, each.wording))
        assert "<" not in each.wording


@pytest.mark.parametrize(
    ("reply", "sentences"),
    [
        ("I see. Ask Dr. Lee... or not!", ["I see.", "Ask Dr. Lee... or not!"]),
        ("是吗？我不信。", ["是吗？", "我不信。"]),
        ('He said "No. Never."', []),
        ("Just one.", []),
    ],
)
def test_a_reply_is_cut_only_between_sentences(reply, sentences):
    assert [line.text for line in sentences_of(Line(reply, Origin.REPLY))] == sentences


@pytest.mark.parametrize(
    ("form", "messages"),
    [
        ("yes_no", ["Do you know what he wants?", "u coming", "你想吃什么吗", "I left. Okay?"]),
        ("open", ["whats the time", "Fine. Where is it?", "你几点下班", "这是谁？", "Who?!"]),
        ("request", ["Let's go.", "Jim, get down!", "you should rest", "快来", "你去吧"]),
        ("remark", ["What a day!", "Why? I was tired.", "don't know", "啥也没干", ""]),
    ],
)
def test_the_form_of_a_message(form, messages):
    assert [form_of(message) for message in messages] == [form] * len(messages)
