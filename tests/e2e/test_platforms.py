"""Real `backchat` processes, real models and the real client libraries, seen from the chat."""

import asyncio
import itertools
import signal
from contextlib import AsyncExitStack

import pytest
import redis

from engine.queue.store import open_store
from engine.queue.switch import WORKERS
from engine.settings import Settings
from tests.standins.discord import DiscordStandIn
from tests.standins.telegram import TelegramStandIn
from tests.support.command import backchat, started
from tests.support.running import eventually
from tests.support.toy import COLOURS

ADMIN, PERSON, OUTSIDER, GROUP = 1, 2, 3, 900
CROWD = range(100, 112)


@pytest.fixture(params=[TelegramStandIn, DiscordStandIn], ids=["telegram", "discord"])
async def platform(request):
    async with request.param() as standin:
        yield standin


@pytest.fixture
def env(platform, catalog):
    return {
        **platform.env,
        "BACKCHAT_ADMINS": platform.author(ADMIN),
        "BACKCHAT_DECODE": "greedy",
        "BACKCHAT_PACING": "false",
        "BACKCHAT_USER_RATE": "0",
        "BACKCHAT_CHAT_RATE": "0",
        "BACKCHAT_BURST_SECONDS": "0",
        "BACKCHAT_HISTORY_EXCHANGES": "1",  # or the guards would stop the toy from repeating itself
        "BACKCHAT_LOG_LEVEL": "debug",
    }


async def converse(platform):
    """A direct chat and a group, each with a second turn that only its own first can answer."""
    assert await platform.ask(PERSON, "I like red") == "Ahoy noted"
    await platform.say(PERSON, "lunch?", group=GROUP)
    mention = await platform.say(PERSON, "I like blue", group=GROUP, mention=True)
    (noted,) = await platform.replies(GROUP, 1)
    assert (noted.text, noted.reply_to) == ("Ahoy noted", mention)

    reply = platform.say(PERSON, "What do I like", group=GROUP, reply_to=noted.id)
    assert (await platform.answer_to(GROUP, reply)).text == "Ahoy you like blue"
    assert await platform.ask(PERSON, "What do I like") == "Ahoy you like red"

    assert await platform.ask(PERSON, "I like green") == "Ahoy noted"
    assert "afresh" in await platform.run(PERSON, "reset")
    # With that exchange still in history, the guards would not let the model say this again.
    assert await platform.ask(PERSON, "I like green") == "Ahoy noted"


class Traffic:
    """A crowd that keeps asking, and checks that each message gets its own answer, once."""

    def __init__(self, platform):
        self.platform, self.voices, self.going = platform, {user: [] for user in CROWD}, True

    async def chatter(self, user):
        for colour in itertools.cycle(COLOURS):
            if not self.going:
                return
            voice, said = (await self.platform.ask(user, f"Say {colour}")).split()
            assert said == colour
            self.voices[user].append(voice)

    async def everyone_hears(self, voice):
        marks = {user: len(heard) for user, heard in self.voices.items()}

        async def heard():
            return all(self.voices[u][marks[u] :][-3:] == [voice] * 3 for u in CROWD)

        await eventually(heard, 60)

    def check(self, expected):
        for user, heard in self.voices.items():
            assert [voice for voice, _ in itertools.groupby(heard)] == expected
            assert len(self.platform.sent[user]) == len(heard)


async def switch_under_traffic(platform, half_way=None):
    traffic = Traffic(platform)
    async with asyncio.TaskGroup() as crowd:
        for user in CROWD:
            crowd.create_task(traffic.chatter(user))
        for command in (["default", "robot"], ["model", "robot"], ["rollback"], ["models"]):
            assert "Only this bot's admins" in await platform.run(OUTSIDER, *command)
        await traffic.everyone_hears("Ahoy")

        assert "starter, robot, sailor" in await platform.run(ADMIN, "models")
        assert await platform.run(ADMIN, "default", "robot") == "The default is now robot."
        await traffic.everyone_hears("Beep")
        if half_way:
            await half_way()
            await traffic.everyone_hears("Beep")

        assert await platform.run(ADMIN, "model", "robot") == "This chat now uses robot."
        assert await platform.run(ADMIN, "rollback") == "The default is sailor again."
        await traffic.everyone_hears("Ahoy")
        assert await platform.ask(ADMIN, "Say red") == "Beep red"
        traffic.going = False
    traffic.check(["Ahoy", "Beep", "Ahoy"])


async def check_all_answered(store):
    async def balanced():
        counts = await store.counts()
        return counts.keys() == {"received", "answered"} and len(set(counts.values())) == 1

    await eventually(balanced)


async def stop_cleanly(process):
    process.terminate()
    assert await asyncio.wait_for(process.wait(), 30) == 0


def check_logs(folder, env):
    logs = "".join(log.read_text("utf-8") for log in folder.glob("*.log"))
    secrets = [value for name, value in env.items() if name.endswith("_TOKEN")]
    assert "ran /default" in logs
    assert not [word for word in ["Traceback", "I like", "Ahoy", *secrets] if word in logs]


async def test_one_command_serves_a_platform(platform, env, store, tmp_path):
    await asyncio.to_thread(backchat, "models", "use", "sailor")
    async with started("run", "run", **env) as process:
        await platform.ready()
        await converse(platform)
        await switch_under_traffic(platform)
        await check_all_answered(store)
        await stop_cleanly(process)
    check_logs(tmp_path, env)


async def test_the_starter_talks_and_takes_care_under_default_settings(platform, starter):
    bank = starter.checkpoint.bank.sections
    async with started("run", "run", **platform.env) as process:
        await platform.ready()
        assert await platform.ask(PERSON, "How are you today?") in bank["en"].replies
        assert await platform.ask(OUTSIDER, "你喜欢听什么歌？") in bank["zh"].replies
        assert "988" in await platform.ask(PERSON, "I can't go on living like this.")
        assert "988" in await platform.ask(PERSON, "Wish me luck.")
        await stop_cleanly(process)


async def kill_while_it_holds_tickets(victim, other, url):
    """Freezes both workers, to be sure that some pending tickets are the victim's."""
    with redis.Redis.from_url(url) as client:

        def pending():
            return {
                t["message_id"]
                for t in client.xpending_range("backchat:tickets", "workers", "-", "+", 99)
            }

        other.send_signal(signal.SIGSTOP)
        await asyncio.sleep(0.1)
        others = pending()
        for _ in range(200):
            victim.send_signal(signal.SIGSTOP)
            await asyncio.sleep(0.05)
            if held := pending() - others:
                break
            victim.send_signal(signal.SIGCONT)
            await asyncio.sleep(0.01)
        victim.kill()
        other.send_signal(signal.SIGCONT)
    assert held


@pytest.mark.slow
async def test_separate_processes_lose_nothing_when_a_worker_is_killed(
    platform, env, redis_server, tmp_path
):
    env |= {
        "BACKCHAT_REDIS_URL": redis_server.url,
        "BACKCHAT_TAKEOVER_SECONDS": "4",
        "BACKCHAT_BATCH_SIZE": "4",
    }
    await asyncio.to_thread(backchat, "models", "use", "sailor", **env)
    async with AsyncExitStack() as stack:
        store = await stack.enter_async_context(open_store(Settings(redis_url=redis_server.url)))
        adapter, victim, survivor = [
            await stack.enter_async_context(started(part, f"{part}{n}", **env))
            for n, part in enumerate([platform.name, "worker", "worker"])
        ]

        async def both_workers_are_up():
            return len(await store.read(WORKERS)) == 2

        await platform.ready()
        await eventually(both_workers_are_up, 120)
        await converse(platform)
        await switch_under_traffic(
            platform, lambda: kill_while_it_holds_tickets(victim, survivor, redis_server.url)
        )
        await check_all_answered(store)
        await asyncio.gather(stop_cleanly(adapter), stop_cleanly(survivor))
    check_logs(tmp_path, env)
