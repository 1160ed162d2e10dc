"""What only Discord has: roles, autocomplete, and channels that are deleted."""

import shutil

import pytest

from bots.locales import say
from tests.standins.discord import DiscordStandIn
from tests.standins.discord_payloads import BOT_ROLE, GUILD
from tests.support.running import ADMIN, histories, until

GROUP, OTHER = 50, 51
pytestmark = pytest.mark.parametrize("app", [DiscordStandIn], ids=[""], indirect=True)


@pytest.mark.parametrize(("intent", "answer"), [(True, "echo: hi"), (False, say("en", "withheld"))])
async def test_a_mention_of_the_bots_role_is_for_the_bot(app, start, intent, answer):
    async with start(discord_message_content=intent):
        await app.say(1, "<@&77> another role", group=GROUP)
        await app.say(1, f"<@&{BOT_ROLE}> hi", group=GROUP)
        assert await app.texts(GROUP, 1) == [answer]


async def test_roles_and_servers_can_be_allowed_and_blocked(app, start):
    app.roles[2].append(77)
    async with start(allow=f"discord:server:{GUILD}"):
        assert await app.ask(2, "hi") == say("en", "unlisted")
        assert await app.ask(2, "hi", group=GROUP) == "echo: hi"
        await app.run(ADMIN, "block", "<@&77>")
        await app.say(2, "blocked", group=GROUP, topic=7, mention=True)
        ignored = app.interactions[await app.command(2, "chat", "blocked", group=GROUP)]
        await until(lambda: ignored.state == "deleted")
    async with start(allow="discord:role:78"):
        app.roles[3].append(78)
        assert await app.ask(3, "allowed", group=GROUP) == "echo: allowed"
    assert len(app.sent[GROUP]) == 2


async def test_autocomplete_offers_only_what_one_may_choose(app, start_with_model, catalog):
    for number in range(30):
        shutil.copytree(catalog.folder("robot"), catalog.folder(f"v{number}"))
    app.promote(1, GROUP)
    async with start_with_model():
        assert await app.suggestions(ADMIN, "model", "RO") == ["robot"]
        assert len(await app.suggestions(ADMIN, "default")) == 25
        assert await app.suggestions(1, "model", group=GROUP) == []
        assert await app.suggestions(1, "settings", "memb", group=GROUP) == ["memory member"]
        assert await app.suggestions(2, "settings", group=GROUP) == []
    assert not any(app.sent.values())


async def test_a_deleted_thread_or_channel_is_erased_but_not_in_an_outage(app, start, store):
    async with start():
        for group, topic in ((GROUP, None), (GROUP, 7), (GROUP, 70), (OTHER, None), (OTHER, 7)):
            said = app.say(1, f"{group} {topic}", group=group, topic=topic, mention=True)
            await app.answer_to(group, said)
        await app.delete_channel(GROUP, 7)
        await app.delete_channel(OTHER)
        await app.remove_bot(GROUP, unavailable=True)
        await app.run(1, "id")
    assert sorted(histories(store).values()) == [["50 70"], ["50 None"]]
