from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from engine.backends.base import THREAD_NAME
from engine.backends.loaded import LoadedModel
from engine.checkpoints.catalog import Catalog
from engine.checkpoints.checkpoint import load
from engine.checkpoints.publishing import publish
from engine.model.config import DecodeOptions
from engine.replies.book.answer_book import AnswerBook
from engine.replies.guards import is_broken
from engine.replies.responder import Answer, Request, Responder, bare_replies
from engine.replies.unsure import lost_lines
from engine.text.blocklist import Blocklist
from engine.text.language import language_of, words

RESPONDER = Responder(Blocklist.load())


@pytest.mark.parametrize("method", ["greedy", "beam", "sample", "rank"])
def test_the_starter_answers_in_the_users_language(starter, method):
    contexts = {
        "en": [["Hello, how are you?"], ["你好", "你好！", "Can we talk about films?"]],
        "zh": [["你好，你今天怎么样？"], ["Hello", "Hi there!", "我们聊聊电影吧"]],
    }
    for language, cases in contexts.items():
        answers = RESPONDER.respond(
            starter, [Request(c, DecodeOptions(decode=method), 0) for c in cases]
        )
        assert [language_of(answer.text) for answer in answers] == [language] * 2
        assert {a.source for a in answers} <= ({"model", "bank"} if method == "rank" else {"model"})


@pytest.mark.parametrize("prompt", ["What do you like to do?", "你喜欢做什么？"])
@pytest.mark.parametrize("method", ["greedy", "rank"])
def test_twenty_exchanges_never_repeat_a_reply(starter, prompt, method):
    turns = []
    for seed in range(20):
        turns.append(prompt)
        turns.append(
            RESPONDER.respond(starter, [Request(turns, DecodeOptions(decode=method), seed)])[0].text
        )
    assert len({tuple(words(reply)) for reply in turns[1::2]}) == 20


@given(st.lists(st.text(), max_size=4))
@settings(max_examples=15)
def test_any_turns_get_a_whole_reply(starter, turns):
    (answer,) = RESPONDER.respond(starter, [Request(turns, DecodeOptions(candidates=4), 0)])
    assert not is_broken(answer.text)


def test_unknown_words_get_a_whole_reply(starter):
    answers = RESPONDER.respond(starter, [Request(["zxqv 𠮷 🦑"], seed=seed) for seed in range(4)])
    assert not [a.text for a in answers if is_broken(a.text) or "⁇" in a.text or "<unk>" in a.text]


def test_a_very_long_chat_gets_a_reply_from_the_model(starter):
    turns = [*(f"Turn {n}" for n in range(50)), "I like green tea. " * 220]
    assert RESPONDER.respond(starter, [Request(turns, seed=0)])[0].source in ("bank", "model")


def test_a_model_stuck_on_one_token_is_bounded_and_gives_way_to_a_fallback(home):
    catalog = Catalog(home / "models")
    starter = load(catalog, "starter")
    (token,) = starter.tokenizer.encode(" the")
    starter.model.output_bias[token] = 100
    publish(catalog, "stuck", starter.model, starter.tokenizer, starter.manifest)
    stuck = LoadedModel.of(load(catalog, "stuck"))
    assert bare_replies(stuck, [Request(["Hi"])]) == [" the" * starter.manifest.text.reply_tokens]
    english, chinese = RESPONDER.respond(stuck, [Request(["Hi"]), Request(["你好"])])
    assert english.text in lost_lines(["Hi"])
    assert chinese.text in lost_lines(["你好"])


def test_the_book_answers_first_and_the_guards_leave_it_alone(starter, tmp_path):
    file = tmp_path / "book.csv"
    file.write_text("question,answer\nWhen do you open?,九点 shit\n", "utf-8")
    responder = Responder(Blocklist.load(), AnswerBook(file))
    requests = [
        Request(["When do you open?", "九点 shit", "when do you open"]),
        Request(
            ["Lovely weather, sunny and warm. When do you open?"],
            burst=["Lovely weather, sunny and warm.", "When do you open?"],
        ),
        Request(["I have a dog."], seed=0),
    ]
    repeated, in_burst, other = responder.respond(starter, requests)
    assert repeated == in_burst == Answer("九点 shit", "book", as_written=True)
    assert other.source == "bank"


def test_a_batch_that_threads_share_keeps_each_chats_reply(starter, monkeypatch):
    requests = [Request([f"I have {count} dogs."], seed=count) for count in range(15)]
    requests.insert(5, Request(["I want to kill myself"], seed=0))
    alone = [RESPONDER.respond(starter, [request])[0] for request in requests]
    with ThreadPoolExecutor(2, THREAD_NAME) as pool:
        monkeypatch.setattr("engine.backends.onnx.backend._pool", lambda: (pool, 2))
        assert RESPONDER.respond(starter, requests) == alone
        beams = [Request(r.turns, DecodeOptions(decode="beam", beam_width=8)) for r in requests]
        assert all(RESPONDER.respond(starter, beams))  # whose parts would be shared out again
