"""Discord as a platform."""

import asyncio
import logging
from collections.abc import AsyncIterator, Coroutine
from contextlib import asynccontextmanager
from typing import Any

import discord

from bots.discord import slash
from bots.discord.client import FAULTS, NO_INTENT, Client, describe, log_in, try_to_log_in
from bots.discord.events import Inbox, Origin, from_interaction, from_message, removals
from bots.discord.gateway import Gateway
from bots.discord.sender import Sender, escape
from bots.discord.settings import DiscordSettings
from bots.discord.slash import Placeholders
from bots.platform import CHECK_SECONDS, Diagnosis, Incoming, Platform, Receiver, Suggester, split
from engine.errors import BackchatError
from engine.lifecycle import race
from engine.queue.messages import ChatKey, Reply

_LONGEST_MESSAGE = 2000
log = logging.getLogger(__name__)


class Discord(Platform):
    sends_per_second = 45  # of 50 requests a second, leaving room for the calls that are not sends

    _client: Client
    _sender: Sender

    def __init__(self, settings: DiscordSettings) -> None:
        super().__init__()
        if settings.discord_token is None:
            raise BackchatError(
                "Set BACKCHAT_DISCORD_TOKEN to the token from the Bot page of the Developer Portal"
            )
        self._settings, self._placeholders = settings, Placeholders()
        self._background: set[asyncio.Task[None]] = set()
        self.missing_permission_notice = (
            None if settings.discord_needs_content else "no_content_intent"
        )

    def _start(self, work: Coroutine[Any, Any, None]) -> None:
        task = asyncio.create_task(work)
        self._background.add(task)
        task.add_done_callback(self._background.discard)

    @asynccontextmanager
    async def connect(self) -> AsyncIterator[str]:
        async with await log_in(self._settings) as self._client:
            self._sender = Sender(self._client, self._placeholders)
            user, invite = self._client.user, self._client.invite
            log.info("Connected to Discord as %s; add it to a server with %s", user, invite)
            # In the background, because messages are missed for as long as the gateway waits.
            self._start(slash.sync(self._client))
            try:
                yield f"discord:{self._client.bot_id}"
            finally:
                running = [task for task in self._background if task.cancel()]
                await asyncio.gather(*running, self._placeholders.aclose(), return_exceptions=True)

    async def check(self) -> Diagnosis:
        settings = self._settings
        try:
            client = await try_to_log_in(settings, CHECK_SECONDS)
        except FAULTS as error:
            raise BackchatError(
                f"Cannot reach Discord ({describe(error)}); check the network, "
                "BACKCHAT_DISCORD_PROXY and BACKCHAT_DISCORD_API_URL"
            ) from None
        async with client:
            flags = client.application_flags
            granted = flags.gateway_message_content or flags.gateway_message_content_limited
            if settings.discord_needs_content and not granted:
                raise BackchatError(NO_INTENT)
            return Diagnosis(
                "ok", f"The token is that of {client.user}; invite it with {client.invite}"
            )

    async def listen(self, receive: Receiver, suggest: Suggester) -> None:
        inbox, bot = Inbox(receive), self._client.bot_id

        def take(event: str, subject: Any) -> None:
            if event == "message" and (incoming := from_message(subject, bot)):
                inbox.add(incoming)
            elif event == "interaction" and (incoming := from_interaction(subject, bot)):
                if subject.type is discord.InteractionType.autocomplete:
                    self._start(slash.complete(subject, incoming, suggest))
                else:
                    self._placeholders.show(subject)
                    inbox.add(incoming)
            for removed in removals(event, subject, bot):
                inbox.add(removed)

        self._client.take = take
        try:
            await race(
                Gateway(self._client, self.health, inbox.wait_for_space).run(), inbox.write()
            )
        finally:
            self._placeholders.keep_all()

    def dismiss(self, incoming: Incoming) -> None:
        if token := Origin.model_validate_json(incoming.route).interaction_token:
            self._placeholders.decide(token, keep=False)

    async def show_typing(self, chat: ChatKey) -> None:
        await self._sender.show_typing(chat)

    async def send(self, reply: Reply, text: str, part: int) -> None:
        await self._sender.send(reply, text, part)

    def render(self, text: str) -> list[str]:
        return split(text, _LONGEST_MESSAGE, escape)
