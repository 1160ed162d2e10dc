"""The worker and the switch, with real toy models on a real store."""

import asyncio
import itertools
import shutil
import threading
import time
from dataclasses import replace
from unittest.mock import Mock

import pytest
import torch

from engine.errors import CheckpointError
from engine.queue import policy, switch
from engine.queue.messages import ChatJob, ChatKey, Message
from engine.queue.store import open_store, redis_client
from engine.queue.switch import Heartbeat
from engine.replies.responder import Request, Responder
from engine.settings import Settings
from engine.text.blocklist import Blocklist
from engine.worker.model_cache import ModelCache
from engine.worker.model_thread import ModelThread
from tests.engine.checkpoints.test_checkpoints import edit_manifest
from tests.support.architectures import NO_GPU
from tests.support.running import eventually, rows, until, working
from tests.support.toy import COLOURS

NUMBERS = itertools.count()


@pytest.fixture
def settings(catalog):
    return Settings(decode="greedy", device="cpu", burst_seconds=0)


def message(chat, text, author="telegram:1", age=0):
    key = ChatKey("telegram", "1", str(chat))
    return Message(chat=key, id=str(next(NUMBERS)), author=author, text=text, at=time.time() - age)


async def collect(store, count):
    replies = []

    async def enough():
        heads = await store.outbox("telegram:1", [], 100)
        await store.settle([(reply, "answered") for reply in heads])
        replies.extend(heads)
        return len(replies) >= count

    await eventually(enough)
    return replies


async def ask(store, chat, text):
    await store.accept([message(chat, text)])
    return (await collect(store, 1))[0].text


async def test_each_chats_own_history_feeds_the_model(store, settings):
    async with working(store, settings):
        await ask(store, 1, "I like red")
        await ask(store, 2, "I like blue")
        assert await ask(store, 1, "What do I like") == "Ahoy you like red"
        assert await ask(store, 2, "What do I like") == "Ahoy you like blue"


async def test_one_persons_burst_gets_one_answer(store, settings):
    said = [message(1, "Say"), message(1, "red"), message(1, "Say blue", author="telegram:2")]
    await store.accept(said)
    async with working(store, settings):
        replies = await collect(store, 2)
    assert [(r.text, r.covers, r.id) for r in replies] == [
        ("Ahoy red", 2, said[1].id),
        ("Ahoy blue", 1, said[2].id),
    ]


async def test_a_message_past_its_deadline_expires_with_a_notice(store, settings):
    old = message(1, "Say red", age=7200).model_copy(update={"author": "discord:8"})
    await store.accept([old, message(1, "Say blue")])
    async with working(store, settings):
        notice, answer = await collect(store, 2)
    assert (notice.notice, answer.text) == ("expired", "Ahoy blue")
    assert await store.counts() == {"received": 2, "expired": 1, "answered": 1}


async def test_decoding_does_not_block_the_event_loop(store, settings):
    entered, released = threading.Event(), threading.Event()

    def hold(batch):
        entered.set()
        assert released.wait(20)

    async with working(store, settings, hold):
        await store.accept([message(1, "Say red")])
        await asyncio.to_thread(entered.wait, 20)
        released.set()
        assert (await collect(store, 1))[0].text == "Ahoy red"


async def test_running_out_of_memory_shrinks_the_batch(store, settings):
    sizes = []

    def small_memory(batch):
        sizes.append(len(batch))
        if len(batch) > 2:
            raise torch.OutOfMemoryError

    await store.accept([message(n, f"Say {COLOURS[n % 6]}") for n in range(8)])
    async with working(store, settings, small_memory):
        replies = await collect(store, 8)
    assert sizes[0] == 8
    assert {r.chat.chat: r.text for r in replies} == {
        str(n): f"Ahoy {COLOURS[n % 6]}" for n in range(8)
    }


async def test_a_backlog_is_answered_once_in_full_batches(store, settings):
    batches = []
    await store.accept([message(n, f"Say {COLOURS[n % 6]}") for n in range(9)])
    async with working(store, settings.model_copy(update={"batch_size": 2}), batches.append):
        replies = await collect(store, 9)
    assert sorted((int(r.chat.chat), r.text) for r in replies) == [
        (n, f"Ahoy {COLOURS[n % 6]}") for n in range(9)
    ]
    assert list(map(len, batches)) == [2, 2, 2, 2, 1]


async def test_a_message_that_crashes_the_model_harms_no_other_chat(store, settings, caplog):
    def crash(batch):
        for request in batch:
            if "poison" in request.turns[-1]:
                raise ValueError(request.turns[-1])

    await store.accept([message(1, "Say red"), message(2, "poison pill"), message(3, "Say blue")])
    async with working(store, settings, crash):
        replies = await collect(store, 3)
    assert [r.notice or r.text for r in replies] == ["Ahoy red", "failed", "Ahoy blue"]
    assert "ValueError" in caplog.text
    assert "pill" not in caplog.text


async def test_a_job_that_keeps_killing_its_workers_is_given_up(store, settings):
    await store.accept([message(1, "Say red")])
    store.limits = replace(store.limits, takeover_seconds=0)
    for _ in range(8):
        await store.claim(1)
    async with working(store, settings):
        assert (await collect(store, 1))[0].notice == "failed"


async def test_a_pin_changes_one_chat_and_survives_a_restart(store, settings):
    async with working(store, settings) as selector:
        await selector.pin("telegram:1:1", "robot")
    async with working(store, settings) as selector:
        assert [await ask(store, chat, "Say red") for chat in (1, 2)] == ["Beep red", "Ahoy red"]
        with pytest.raises(CheckpointError, match="serves telegram:1:1"):
            await selector.check_unused("robot")
        await selector.pin("telegram:1:1", None)
        assert await ask(store, 1, "Say blue") == "Ahoy blue"


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=[pytest.mark.cuda, NO_GPU])])
async def test_a_switch_under_load_leaves_no_chat_waiting(store, catalog, device):
    async def one_round():
        await store.accept([message(next(NUMBERS), f"Say {colour}") for colour in COLOURS])
        replies = [reply.text.split() for reply in await collect(store, len(COLOURS))]
        assert sorted(colour for _, colour in replies) == sorted(COLOURS)
        return {voice for voice, _ in replies}

    async with working(store, Settings(device=device, burst_seconds=0)):
        switching, heard = asyncio.create_task(switch.ModelSelector(store).set_default("robot")), []
        while not switching.done():
            heard.append(await one_round())
        await switching
        assert (heard[0], await one_round()) == ({"Ahoy"}, {"Beep"})


@pytest.mark.cuda
@NO_GPU
def test_a_gpu_that_is_really_out_of_memory_still_answers(catalog):
    checkpoint = ModelCache(Settings(device="cuda")).load("starter")
    model = ModelThread(Responder(Blocklist.load()))
    requests = [Request([f"I have {count} dogs."]) for count in range(1024)]
    asyncio.run(model.answer(checkpoint, requests[:1]))
    torch.cuda.empty_cache()
    room = torch.cuda.memory_reserved() + 2**29  # the whole batch's logits need twice as much
    refusals = torch.cuda.memory_stats()["num_ooms"]
    torch.cuda.set_per_process_memory_fraction(room / torch.cuda.mem_get_info()[1])
    try:
        assert all(asyncio.run(model.answer(checkpoint, requests)))
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
    assert torch.cuda.memory_stats()["num_ooms"] > refusals


async def test_for_a_waiting_request_a_model_is_loaded_once_and_with_no_graphs(
    settings, monkeypatch
):
    monkeypatch.setattr("engine.worker.model_cache.capture_graphs", capture := Mock())
    models = ModelCache(settings, serves=True)
    first, second = await asyncio.gather(*(models.get_or_starter(switch.ModelRef()) for _ in "12"))
    assert (first is second, capture.call_count) == (True, 0)
    await models.probe("robot")
    assert capture.call_count == 1


async def test_a_rollback_undoes_one_change_however_often_it_is_repeated(store, settings):
    async with working(store, settings) as selector:
        await selector.set_default("robot")
        await selector.set_default("starter")
        assert [await selector.rollback(request) for request in "aab"] == [
            "robot",
            "robot",
            "sailor",
        ]
        with pytest.raises(CheckpointError, match="no earlier default"):
            await selector.rollback("c")


@pytest.mark.parametrize(
    ("name", "reason"), [("robot", "damaged"), ("ghost", "no checkpoint"), ("../x", "cannot name")]
)
async def test_a_bad_checkpoint_leaves_the_old_one_serving(store, settings, catalog, name, reason):
    (catalog.folder("robot") / "weights.safetensors").write_bytes(b"rust")
    async with working(store, settings) as selector:
        with pytest.raises(CheckpointError, match=reason):
            await selector.set_default(name)
        assert await ask(store, 1, "Say red") == "Ahoy red"


async def test_the_pointer_waits_for_every_live_worker(store, settings, monkeypatch):
    monkeypatch.setattr(switch, "PROBE_SECONDS", 1.0)
    silent = Heartbeat(device="cpu", checkpoints=[]).model_dump_json()
    await store.put(switch.WORKERS, "silent", silent)
    async with working(store, settings) as selector:
        with pytest.raises(CheckpointError, match="did not load"):
            await selector.set_default("robot")
        assert (await selector.default()).name == "sailor"


async def test_a_private_model_serves_only_the_chats_it_is_allowed(store, settings, catalog):
    edit_manifest(catalog.folder("robot"), lambda fields: fields.update(private=True))
    async with working(store, settings) as selector:
        await selector.allow("robot", catalog.manifest("robot").weights_sha256, "telegram:1:1")
        await selector.pin("telegram:1:1", "robot")
        for refused in (selector.pin("telegram:1:2", "robot"), selector.set_default("robot")):
            with pytest.raises(CheckpointError, match="private"):
                await refused
        assert [await ask(store, chat, "Say red") for chat in (1, 2)] == ["Beep red", "Ahoy red"]


async def test_other_weights_under_a_pinned_name_are_not_served(store, settings, catalog, caplog):
    async with working(store, settings) as selector:
        await selector.pin("telegram:1:1", "robot")
    catalog.remove("robot")
    shutil.copytree(catalog.folder("sailor"), catalog.folder("robot"))
    async with working(store, settings):
        assert await ask(store, 1, "Say red") not in ("", "Ahoy red")
    assert "was replaced" in caplog.text


async def test_a_long_silence_starts_afresh(store, settings):
    heard = []
    brief = settings.model_copy(update={"silence_hours": 1})
    async with working(store, brief, lambda batch: heard.append(batch[0].turns)):
        await ask(store, 1, "I like red")
        await store.accept([message(1, "Say red", age=-3000), message(1, "Say blue", "b", -7000)])
        await collect(store, 2)
    assert [len(turns) for turns in heard] == [1, 3, 1]


@pytest.mark.parametrize(
    ("said", "wait"),
    [
        ([("so", 0.25)], 0.75),
        ([("so", 2)], 0),
        ([("so", -60)], 0),
        ([("How are you?", 0)], 0),
        ([("long " * 20, 0)], 0),
        ([("so", 3.5), ("well", 0)], 0.5),
    ],
)
def test_only_a_fresh_fragment_is_waited_on_and_not_for_ever(said, wait):
    messages = [message(1, text).model_copy(update={"at": 100 - age}) for text, age in said]
    assert policy.burst_wait(ChatJob("1", 1, messages, []), now=100, pause=1) == wait


async def test_stopping_answers_the_bursts_that_were_being_waited_on(store, settings):
    async with working(store, settings.model_copy(update={"burst_seconds": 10})):
        await store.accept([message(1, "Say red")])
        await until(lambda: rows(store, "SELECT 1 FROM tickets WHERE attempt > 0"))
    assert [reply.text for reply in await store.outbox("telegram:1", [], 9)] == ["Ahoy red"]


async def test_a_worker_that_was_idle_on_redis_still_answers(settings, redis_server, monkeypatch):
    monkeypatch.setattr("engine.queue.store.redis_connection.SOCKET_SECONDS", 1)
    monkeypatch.setitem(redis_client._OPTIONS, "socket_timeout", 1)
    async with open_store(Settings(redis_url=redis_server.url)) as store, working(store, settings):
        await asyncio.sleep(2.4)  # twice the time limit of the client's socket, and more
        assert await ask(store, 1, "Say red") == "Ahoy red"


async def test_a_checkpoint_that_fails_in_any_way_leaves_the_worker_running(
    store, settings, monkeypatch
):
    async with working(store, settings) as selector:
        monkeypatch.setattr("engine.worker.model_cache.load", Mock(side_effect=MemoryError))
        with pytest.raises(CheckpointError, match="MemoryError"):
            await selector.set_default("robot")
        assert await ask(store, 1, "Say red") == "Ahoy red"
