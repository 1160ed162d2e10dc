import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from engine.text.split import join_words, split_words
from engine.text.subword import SubwordTokenizer
from engine.text.tokenizer import EOS, NO_CONTEXT

TRICKY = st.lists(
    st.sampled_from([*" \t\r\n\0▁\ufeff\ufffd\u200b⁇，？你好a", "<s>", "</s>", "<unk>", "<0x41>"])
)


@pytest.fixture(scope="module", params=["small", "starter"])
def tokenizer(request):
    if request.param == "starter":
        return request.getfixturevalue("starter").checkpoint.tokenizer
    return SubwordTokenizer.train(["Hello there, how are you?", "你好，你在哪里？"] * 5, 400)


@given(st.text() | TRICKY.map("".join))
@example("I don't know")
@example("zxqv 𠮷 🦑")
@example("  ｆｕｌｌ width，？！ e\u0301 ")
@settings(max_examples=500)
def test_any_text_comes_back_unchanged_with_no_special_token(tokenizer, text):
    ids = tokenizer.encode(text)
    assert tokenizer.decode(ids) == text
    assert all(token > EOS for token in ids)


def test_the_context_keeps_the_latest_turns_and_drops_the_oldest_tokens():
    tokenizer = SubwordTokenizer.train(["Hello there, how are you?"], 400)
    turns = ["one", "two", "three"]
    whole = [*tokenizer.encode("two"), EOS, *tokenizer.encode("three"), EOS]
    assert tokenizer.encode_context(turns, 2, 100) == whole
    assert tokenizer.encode_context(turns, 2, 3) == whole[-3:]
    assert tokenizer.encode_context([], 2, 3) == list(NO_CONTEXT)


def test_a_sentence_encoder_reads_whole_turns_whatever_their_case_and_script(starter):
    tokenizer = starter.checkpoint.tokenizer
    turn = tokenizer.encode_turn
    assert turn("I’M SAD，我很難過") == turn("i'm sad,我很难过")
    assert tokenizer.encode_context(["one", "two", "three"], 2, 100) == [
        *turn("two"),
        *turn("three"),
    ]
    assert tokenizer.encode_context(["one", "two"], 2, 2) == list(turn("two"))
    assert turn("la " * 5000 + "end")[-2:] == turn("end")[-2:]


@pytest.mark.parametrize(
    "text", ['She said "no, don\'t" (twice).', "我喜欢看NBA，你呢？", "Un café, señor?"]
)
def test_words_join_up_as_they_were_written(text):
    assert join_words(split_words(text)) == text
