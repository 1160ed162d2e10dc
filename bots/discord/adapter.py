"""Discord as a platform."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import discord

from bots.discord import slash
from bots.discord.client import Client, log_in
from bots.discord.events import from_interaction, from_message
from bots.discord.gateway import Gateway
from bots.discord.inbox import Inbox
from bots.discord.markdown import escape
from bots.discord.sender import Sender
from bots.platform import Platform, Receiver
from bots.text import split
from engine.errors import BackchatError
from engine.lifecycle import race
from engine.messages import Reply
from engine.settings import Settings

_LONGEST_MESSAGE = 2000


class Discord(Platform):
    sends_per_second = 45  # of 50 requests a second, leaving room for the calls that are not sends

    _client: Client
    _sender: Sender

    def __init__(self, settings: Settings) -> None:
        if settings.discord_token is None:
            raise BackchatError(
                "Set BACKCHAT_DISCORD_TOKEN to the token from the Bot page "
                "of the Discord Developer Portal"
            )
        self._token, self._origin = settings.discord_token, settings.discord_api_url
        self._placeholders = slash.Placeholders()

    @asynccontextmanager
    async def connect(self) -> AsyncIterator[str]:
        async with await log_in(self._origin, self._token.get_secret_value()) as self._client:
            self._sender = Sender(self._client, self._placeholders)
            # In the background, because messages are missed for as long as the gateway waits.
            syncing = asyncio.create_task(slash.sync(self._client))
            try:
                yield f"discord:{self._client.bot_id}"
            finally:
                syncing.cancel()
                await asyncio.gather(syncing, self._placeholders.aclose(), return_exceptions=True)

    async def listen(self, receive: Receiver) -> None:
        inbox, bot = Inbox(receive), self._client.bot_id

        def take(event: discord.Message | discord.Interaction) -> None:
            if isinstance(event, discord.Message):
                incoming = from_message(event, bot)
            elif incoming := from_interaction(event, bot):
                self._placeholders.show(event)
            if incoming:
                inbox.add(incoming)

        self._client.take = take
        try:
            await race(Gateway(self._client, inbox.wait_for_room).run(), inbox.write())
        finally:
            self._placeholders.keep_all()

    async def send(self, reply: Reply, text: str, part: int) -> None:
        await self._sender.send(reply, text, part)

    def render(self, text: str) -> list[str]:
        return split(text, _LONGEST_MESSAGE, escape)
