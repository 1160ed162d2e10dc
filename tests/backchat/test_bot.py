"""The Python interface."""

import json
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from backchat import BackchatError, Bot
from engine.queue.switch import ModelRef, ModelSelector
from engine.queue.taught import TaughtAnswers
from tests.support.command import backchat
from tests.support.manual import example
from tests.support.toy import COLOURS, VOICES


@pytest.fixture
def bot(catalog):
    return Bot("sailor", decode="greedy")


def test_it_answers_a_message_a_context_and_a_batch(bot):
    reply = pickle.loads(pickle.dumps(bot.reply("Say red")))
    assert (reply, reply.source, bot.model) == ("Ahoy red", "model", "sailor")
    assert bot.reply(["I like blue", "Ahoy noted", "What do I like"]) == "Ahoy you like blue"
    assert bot.reply([[f"Say {c}"] for c in COLOURS * 7]) == [f"Ahoy {c}" for c in COLOURS * 7]
    assert bot.reply([]) == []
    assert bot.reply("I want to kill myself").source == "care"
    assert bot.reply("\ud800" + "long " * 10**6 + "\ud800")


@pytest.mark.parametrize("bad", [None, b"Hi", 7, ["Hi", ["Hi"]], [[1]], {"a": "b"}, "", [[]]])
def test_a_bad_context_is_refused(bot, bad):
    with pytest.raises((TypeError, ValueError), match=r"Give a string|nothing to answer"):
        bot.reply(bad)


def test_a_conversation_keeps_its_latest_turns_and_can_be_resumed(catalog, monkeypatch):
    monkeypatch.setenv("BACKCHAT_HISTORY_EXCHANGES", "2")
    bot = Bot("robot", decode="greedy")
    chat = bot.conversation()
    for message in ("Say red", "Say blue", "I like green"):
        chat.reply(message)
    with pytest.raises(ValueError, match="nothing to answer"):
        chat.reply(" ")
    assert chat.turns == ("Say blue", "Beep blue", "I like green", "Beep noted")
    assert bot.conversation(chat.turns).reply("What do I like") == "Beep you like green"
    chat.reset()
    assert chat.turns == ()


def test_threads_share_bots_and_a_conversation(catalog):
    bots = {name: Bot(name, decode="greedy") for name in VOICES}
    asked, chat = [(n, c) for n in VOICES for c in COLOURS] * 3, bots["robot"].conversation()
    with ThreadPoolExecutor(8) as threads:
        replies = list(threads.map(lambda pair: bots[pair[0]].reply(f"Say {pair[1]}"), asked))
        said = list(threads.map(chat.reply, [f"Say {colour}" for colour in COLOURS]))
    assert replies == [f"{VOICES[name]} {colour}" for name, colour in asked]
    assert sorted(chat.turns[1::2]) == sorted(said)


def test_the_manuals_example_runs():
    exec(example("docs/python.md"), names := {})
    assert (len(names["saved"]), names["chat"].turns) == (4, ())


def test_a_seed_gives_the_replies_of_the_command():
    contexts = [["Hello there!"], ["今天好累啊"], ["Hi", "Hello!", "I got a puppy"]]
    lines = backchat("reply", "--seed", 5, stdin="\n".join(map(json.dumps, contexts))).stdout
    found = [{"reply": r, "source": r.source} for r in Bot().reply(contexts, seed=5)]
    assert found == list(map(json.loads, lines.splitlines()))


async def test_with_no_name_it_is_the_installations_bot_even_inside_an_event_loop(catalog, store):
    await ModelSelector(store).start_with(ModelRef(name="robot"))
    await TaughtAnswers(store).teach("When do you open?", "At nine.")
    bot = Bot()
    assert (bot.model, bot.reply("When do you open?")) == ("robot", "At nine.")


def test_arguments_take_the_place_of_settings(catalog, home, monkeypatch):
    monkeypatch.setenv("BACKCHAT_HOME", "elsewhere")
    Path("book.csv").write_text("question,answer\nWhen do you open?,At ten.\n")
    assert Bot("robot", home=home, answers="book.csv").reply("When do you open?") == "At ten."
    with pytest.raises(BackchatError, match="no checkpoint named 'robot'"):
        Bot("robot")
    with pytest.raises(BackchatError, match="cuda:N"):
        Bot(device="abacus")


UNTOUCHED = """
import asyncio, gc, logging, os, random, signal, sys, threading, warnings
import numpy

def state():
    return (
        dict(os.environ), os.getcwd(), os.listdir(), sys.path[:], sys.stdout.errors,
        sys.getswitchinterval(), sys.excepthook, gc.isenabled(), gc.get_freeze_count(),
        logging.root.level, logging.root.handlers[:], random.getstate(), numpy.geterr(),
        numpy.random.get_state()[1].tolist(), warnings.filters[:],
    )

before, signal.signal = state(), None
from backchat import Bot
Bot().conversation().reply("Hello! 你好！")
assert "torch" not in sys.modules
assert state() == before, [pair for pair in zip(before, state()) if pair[0] != pair[1]]
"""


def test_it_changes_nothing_in_the_process_and_writes_and_prints_nothing(monkeypatch):
    monkeypatch.delenv("TORCH_DISABLE_NATIVE_JIT")
    monkeypatch.setenv("BACKCHAT_DEVICE", "cpu")
    result = subprocess.run([sys.executable, "-c", UNTOUCHED], capture_output=True, text=True)
    assert (result.returncode, result.stdout, result.stderr) == (0, "", "")
