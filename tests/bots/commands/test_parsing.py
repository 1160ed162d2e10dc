"""Whatever is typed, a command gets one reply that fits, at a cost that its length bounds."""

import asyncio
import logging
import re
import tracemalloc

import pytest
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st
from telegram import Message, User

from backchat.settings import AllSettings
from bots.clock import PlatformClock
from bots.commands.runner import CommandRunner
from bots.commands.table import COMMANDS
from bots.inbound.intake import Intake
from bots.platform import parse_command
from bots.settings import LISTABLE
from bots.state.bot import Bot, parse_target
from bots.telegram.updates import from_message
from engine.queue.messages import ChatKey
from engine.queue.store import open_store
from engine.queue.switch import ModelSelector
from engine.settings import MAX_CHARACTERS
from tests.bots.test_service import FakePlatform, said
from tests.standins.telegram_objects import BOT, direct_chat, person

CHAT = ChatKey("telegram", "1", "-5")
PIECES = [
    "/",
    " ",
    "\n",
    "\u3000",
    ":",
    "：",
    ",",
    "-",
    "@",
    "<@",
    "<@&",
    ">",
    "7",
    "٣",
    "\0",
    "😀",
]
PIECES += ["\ud83d", "{0}", "../", "here", "telegram", "discord", "role", "trigger", "all", "help"]
ANY = st.one_of(
    st.text(st.characters(exclude_categories=())),
    st.lists(st.sampled_from(PIECES), max_size=8).map("".join),
    st.sampled_from(PIECES).map(lambda piece: piece * (2 * MAX_CHARACTERS // len(piece))),
)
NAMES = st.from_regex(r"[A-Za-z][A-Za-z0-9_]{0,31}", fullmatch=True)


@given(st.sampled_from(["", "/", " /a"]), ANY)
def test_any_text_is_a_short_name_and_its_end_or_is_left_alone(start, text):
    name, rest = parse_command(text := start + text)
    if name is None:
        assert rest == text
    else:
        assert re.fullmatch("[a-z][a-z0-9_]{0,31}", name)
        assert text.removesuffix(rest).strip().lower() == f"/{name}"


@given(NAMES, ANY)
def test_a_command_is_read_whatever_follows_it(name, argument):
    assert parse_command(f"/{name} {argument}") == (name.lower(), argument.lstrip(" \t\n\r\f\v"))


@given(ANY, st.lists(st.tuples(st.integers(0, 20), st.integers(0, 9999)), max_size=4))
def test_telegram_reads_a_command_wherever_its_marks_lie(text, marks):
    entities = [{"type": "bot_command", "offset": at, "length": n} for at, n in marks]
    fields = {"message_id": 1, "date": 1, "chat": direct_chat(1), "from": person(1)}
    message = Message.de_json({**fields, "text": f"/{text}", "entities": entities})
    if incoming := from_message(message, User.de_json(BOT), PlatformClock()):
        assert len(incoming.command or "") + len(incoming.text) <= len(text) + 3
    else:
        assert "@" in text  # it is another bot's


@given(ANY)
@example("-" + "7" * 4000)
def test_a_target_is_a_short_entry_of_the_lists_or_nothing(text):
    target = parse_target(text, CHAT)
    assert target is None or (LISTABLE.fullmatch(target) and len(target) < 128)


@pytest.mark.parametrize("piece", [" ", "/a", "a", "<@1", ": "])
def test_a_megabyte_takes_linear_time_and_memory(piece):
    """A parser that took quadratic time would need hours, and so meet the tests' time limit."""
    text = piece * (1_000_000 // len(piece)) + "x"
    tracemalloc.start()
    try:
        parse_command(text), parse_command(f"/a {text}"), parse_target(text, CHAT)
        assert tracemalloc.get_traced_memory()[1] < 3 * len(text)
    finally:
        tracemalloc.stop()


async def replies_to(line):
    settings = AllSettings(admins="telegram:1")
    async with open_store(settings, temporary=True) as store:
        bot = Bot(FakePlatform(), "platform:1", store, ModelSelector(store), settings)
        runner = CommandRunner(bot)
        orders = asyncio.create_task(runner.run_pending())
        await Intake(bot, runner).receive([said(line)])
        while sum(await store.depth(bot.account)) == 0:
            await store.wait(bot.account, 1)
        orders.cancel()
        waiting = await store.oldest_waiting(bot.account, 9)
        return [*waiting, *await store.outbox(bot.account, [], 9)]


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow])
@given(st.sampled_from([*COMMANDS, "unknown"]), ANY)
@example("block", "7" * 4090)
@example("model", "\0" * 4090)
def test_any_argument_gets_one_bounded_outcome_and_no_failure(caplog, name, argument):
    (outcome,) = asyncio.run(replies_to(f"/{name} {argument}"))
    assert len(outcome.text) <= (MAX_CHARACTERS if name == "chat" else 2000)
    assert outcome.text or name == "retry"
    assert not [record for record in caplog.records if record.levelno >= logging.ERROR]
