"""A Redis that comes back empty gets back what people have chosen."""

import shutil

import pytest

from engine.queue.store import open_store
from engine.queue.switch import ModelRef, ModelSelector
from engine.queue.taught import TaughtAnswers
from engine.settings import Settings
from tests.support.running import eventually, until


@pytest.fixture
def settings(redis_server):
    return Settings(redis_url=redis_server.url)


def restart_empty(server):
    server.kill()
    shutil.rmtree(server.folder)
    server.folder.mkdir()
    server.start()


async def choose(store):
    await store.put("blocked", "discord:66", "discord:1")
    await ModelSelector(store).start_with(ModelRef(name="mine"))
    await TaughtAnswers(store).teach("几点开门？", "九点")


async def chosen(store):
    return (
        list(await store.read("blocked")),
        (await ModelSelector(store).default()).name,
        [taught.answer for taught in await TaughtAnswers(store).read()],
    )


async def test_the_next_call_already_sees_the_choices(store, redis_server, caplog):
    await choose(store)
    restart_empty(redis_server)
    assert await chosen(store) == (["discord:66"], "mine", ["九点"])
    assert "Redis has lost data" in caplog.text


async def test_they_survive_a_restart_of_everything(settings, redis_server, home):
    async with open_store(settings) as store:
        await choose(store)
    restart_empty(redis_server)
    async with open_store(settings) as store:
        assert await chosen(store) == (["discord:66"], "mine", ["九点"])
    assert {file.stat().st_mode & 0o777 for file in home.rglob("*.json")} == {0o600}


async def test_a_host_that_only_watched_restores_them_and_the_newest_copy_wins(
    settings, redis_server, tmp_path
):
    def host(name):
        return open_store(settings.model_copy(update={"home": tmp_path / name}))

    async with host("stale") as store:
        await choose(store)
    async with host("watching"):
        (copy,) = (tmp_path / "watching").rglob("choices.json")
        async with host("gone") as store:
            await store.put("blocked", "discord:66", None)
        await until(lambda: "discord:66" not in copy.read_text("utf-8"))
    for order in (["stale", "watching"], ["watching", "stale"]):
        restart_empty(redis_server)
        async with host(order[0]) as store, host(order[1]):
            assert await chosen(store) == ([], "mine", ["九点"])


async def test_a_home_that_cannot_be_written_keeps_the_copy_in_memory(settings, redis_server, home):
    home.touch()
    async with open_store(settings) as store:
        await choose(store)
        restart_empty(redis_server)
        assert await chosen(store) == (["discord:66"], "mine", ["九点"])


async def test_a_redis_that_restarts_from_an_old_snapshot_gets_the_later_choices(
    store, redis_server
):
    await store.put("blocked", "discord:5", "discord:1")
    with redis_server.client() as client:
        client.save()
    await store.put("blocked", "discord:66", "discord:1")
    redis_server.kill()
    redis_server.start(appendonly="no")
    assert await eventually(lambda: store.get("blocked", "discord:66"))
