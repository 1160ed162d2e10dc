"""The stand-in refuses what Discord would, so that the other tests can fail."""

import aiohttp
import pytest

from tests.standins import discord_payloads as payloads
from tests.standins.discord import TOKEN, DiscordStandIn
from tests.standins.discord_spec import SPEC

needs_spec = pytest.mark.skipif(not SPEC.exists(), reason="../shared/specs is not present")


async def post(discord, body):
    await discord.say(1, "hi", group=50)
    origin = discord.env["BACKCHAT_DISCORD_API_URL"]
    url = f"{origin}/api/v10/channels/{payloads.Place(50).id}/messages"
    headers = {"Authorization": f"Bot {TOKEN}"}
    async with aiohttp.request("POST", url, json=body, headers=headers) as response:
        return await response.json()


async def post_once(body):
    async with DiscordStandIn() as discord:
        return await post(discord, body)


@pytest.mark.parametrize(
    ("body", "code"),
    [
        ({"content": " "}, 50006),
        ({"content": "😀" * 1001}, 50035),
        ({"content": "hi", "message_reference": {"message_id": "1"}}, 50035),
    ],
)
async def test_it_refuses_a_bad_message(body, code):
    assert (await post_once(body))["code"] == code


async def test_a_careless_message_pings_and_unfurls():
    async with DiscordStandIn() as discord:
        await post(discord, {"content": "@everyone https://example.org"})
    assert (discord.pings, discord.unfurled) == (["@everyone"], ["https://example.org"])


@pytest.mark.specs
@needs_spec
@pytest.mark.parametrize("field", [{"nonce": "n" * 26}, {"tts": "no"}, {"alowed_mentions": {}}])
async def test_a_request_that_departs_from_the_api_description_fails_the_test(field):
    with pytest.raises(AssertionError, match=next(iter(field))):
        await post_once({"content": "hi", **field})


@pytest.mark.specs
@needs_spec
async def test_a_response_that_departs_from_the_api_description_fails_the_test(monkeypatch):
    monkeypatch.delitem(payloads.BOT_USER, "username")
    with pytest.raises(AssertionError, match="username"):
        await post_once({"content": "hi"})
