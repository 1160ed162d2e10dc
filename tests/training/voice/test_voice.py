import os
import shutil
import signal
from dataclasses import replace

import numpy as np
import pytest

from engine.backends import loaded
from engine.backends.loaded import LoadedModel
from engine.checkpoints import catalog as catalog_module
from engine.checkpoints.catalog import STARTER, Catalog
from engine.checkpoints.checkpoint import load
from engine.checkpoints.voice import Origin
from engine.errors import BackchatError, CheckpointError
from engine.model.config import DecodeOptions
from engine.replies.responder import Request, Responder
from engine.text.blocklist import Blocklist
from tests.engine.checkpoints.test_checkpoints import edit_manifest
from tests.support import toy, voices
from tests.support.voices import CHAT, DIALOGUES
from tests.training.runs.test_pipeline import before_step, recipe
from training.data.dialogues import Dialogue
from training.voice.bank import build_voice
from training.voice.ranker import tuned_projection

STRANGE = [
    "The committee postponed its vote on tariffs.",
    "What is the boiling point of mercury?",
    "Is a tomato a fruit?",
    "Please send the invoice to accounting.",
    "What is your favourite season?",
    "Scientists found a new kind of beetle.",
]


@pytest.fixture(scope="module")
def pal(trained_voice):
    return LoadedModel.of(load(Catalog(trained_voice), "pal"))


def answers(model, messages, **options):
    requests = [Request([message], seed=n, **options) for n, message in enumerate(messages)]
    return Responder(Blocklist.load(), cares=False).respond(model, requests)


def test_their_own_reply_is_used_where_it_fits(pal):
    found = answers(pal, [message.lower().rstrip("?.") for message in CHAT])
    right = [(a.text, a.source) == (r, "bank") for a, r in zip(found, CHAT.values(), strict=True)]
    assert sum(right) >= 0.8 * len(CHAT)


def test_where_none_fits_it_says_a_whole_line_in_their_manner(pal):
    found = answers(pal, STRANGE)
    assert {answer.text for answer in found} <= set(pal.checkpoint.voice.lines)
    assert sum(answer.source == "unsure" for answer in found) >= len(STRANGE) - 2
    assert all(a.text.islower() and not a.text.endswith(".") for a in found if a.source != "bank")


def test_it_shows_no_surprise_at_what_is_no_news(pal):
    found = answers(pal, ["You are late.", "Sorry...", "I have missed you.", "No, sir."] * 3)
    assert not [answer.text for answer in found if "really" in answer.text]


def test_a_long_chat_gets_no_repeat_and_no_splice(pal):
    turns, responder = [], Responder(Blocklist.load(), cares=False)
    for n in range(20):
        turns.append(STRANGE[n % 2])
        turns.append(responder.respond(pal, [Request(turns, seed=n)])[0].text)
    assert len(set(turns[1::2])) == 20
    assert set(turns[1::2]) <= set(pal.checkpoint.voice.lines)


def test_a_reply_is_the_same_alone_and_in_a_batch(trained_voice):
    exact = LoadedModel.of(load(Catalog(trained_voice), "pal"), "float32")
    assert answers(exact, STRANGE)[0] == answers(exact, STRANGE[:1])[0]


def test_it_keeps_to_the_language_of_the_message(pal):
    assert not answers(pal, ["你觉得明天会下雨吗？"])[0].text.isascii()


def test_care_and_the_block_list_still_apply(pal, tmp_path):
    (tmp_path / "more.txt").write_text("arsenal\n")
    requests = [
        Request(["I want to kill myself"]),
        Request(["Which football team do you support?"]),
    ]
    crisis, team = Responder(Blocklist.load(tmp_path / "more.txt")).respond(pal, requests)
    assert crisis.source == "care"
    assert "arsenal" not in team.text


def test_the_decoder_writes_when_it_is_asked_to(pal):
    found = answers(pal, STRANGE, options=DecodeOptions(decode="sample"))
    assert "model" in {answer.source for answer in found}


@pytest.fixture
def later_release(monkeypatch, tmp_path):
    """The package now ships a starter with other weights, which must not be used."""
    other = tmp_path / STARTER
    other.mkdir()
    shutil.copy(Catalog(tmp_path).folder(STARTER) / "manifest.json", other)
    edit_manifest(other, lambda fields: fields.update(weights_sha256="0" * 64))

    def install():
        monkeypatch.setattr(catalog_module, "_STARTER_FOLDER", other)
        monkeypatch.setattr(loaded, "loaded_starter", None)

    return install


def test_it_answers_as_before_beside_another_starter(pal, with_voice, later_release):
    before = answers(pal, [*CHAT, *STRANGE])
    later_release()
    assert answers(LoadedModel.of(load(with_voice, "pal")), [*CHAT, *STRANGE]) == before


def test_a_damaged_encoder_is_told_as_the_voices_damage(with_voice, later_release):
    (with_voice.folder("pal") / "encoder/weights.safetensors").write_bytes(b"x")
    later_release()
    for use in (with_voice.verified, lambda name: LoadedModel.of(load(with_voice, name))):
        with pytest.raises(CheckpointError, match="'pal' is damaged"):
            use("pal")


def test_a_bank_whose_parts_differ_in_length_is_refused(pal):
    with pytest.raises(ValueError, match="not a bank"):
        replace(pal.checkpoint.voice, lines=["one"])


def test_the_bank_leaves_out_what_must_not_be_said(starter):
    unfit = ["oh shit", "i want to kill myself", "ha ha ha ha ha ha ha ha ha ha"]
    dialogues = [*DIALOGUES, *(Dialogue.of(["How are things?", reply]) for reply in unfit)]
    bank = build_voice(starter, dialogues, Blocklist.load())
    assert not set(unfit) & set(bank.lines)
    assert bank.origins[bank.lines.index("no way.")] == Origin.SENTENCE


def test_an_interrupted_run_keeps_its_bank(home, monkeypatch):
    before_step(monkeypatch, 0, lambda _: os.kill(os.getpid(), signal.SIGTERM))
    with pytest.raises(BackchatError, match="Stopped"):
        voices.train(home, "pal")
    voices.train(home, "pal", [], resume=True)
    assert "still at the bakery" in load(Catalog(home / "models"), "pal").voice.lines


@pytest.mark.parametrize(("decode", "has_bank"), [(None, True), ("greedy", False)])
def test_a_large_corpus_gets_a_bank_from_scratch(home, monkeypatch, decode, has_bank):
    monkeypatch.setattr("training.runs.planning.SMALL_CORPUS", len(DIALOGUES))
    settings = {**recipe(steps=1), "text": {"vocabulary": 400}, "publish": {"decode": decode}}
    assert toy.train(home, "big", DIALOGUES, settings).parent is None
    model = LoadedModel.of(load(Catalog(home / "models"), "big"))
    sources = {answer.source for answer in answers(model, CHAT)}
    assert ("bank" in sources) == has_bank


def test_the_fit_is_tuned_on_the_speakers_pairs():
    rng = np.random.default_rng(0)
    contexts = rng.normal(size=(600, 16)).astype(np.float32) / 4
    replies = np.roll(contexts, 1, 1)
    projection = tuned_projection(contexts[:400], replies[:400])
    before, after = ((contexts * r)[400:].sum(1).mean() for r in (replies, replies @ projection))
    assert after > before + 0.2
