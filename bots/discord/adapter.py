"""Discord as a `Platform`: gateway events in, and replies to a channel or a slash command out."""

import asyncio
import hashlib
import logging
import re
from collections.abc import AsyncIterator, Coroutine
from contextlib import asynccontextmanager, suppress
from functools import partial
from types import SimpleNamespace
from typing import Any

import discord
from discord.http import Route

from bots.discord import lookups, slash
from bots.discord.client import (
    FAULTS,
    NO_INTENT,
    Client,
    describe,
    is_refusal,
    log_in,
    try_to_log_in,
)
from bots.discord.events import Origin, from_interaction
from bots.discord.gateway import Gateway
from bots.discord.inbox import Inbox
from bots.discord.progress import Progress
from bots.discord.reader import Reader
from bots.discord.settings import DiscordSettings
from bots.discord.slash import Placeholders
from bots.platform import (
    CHECK_SECONDS,
    Diagnosis,
    Incoming,
    Platform,
    Receiver,
    SendLater,
    Suggester,
    Undeliverable,
    split,
)
from engine.errors import BackchatError
from engine.lifecycle import race
from engine.queue.messages import ChatKey, Reply

_MARKUP = re.compile(
    r"""
      (?P<link>https?://[\w.~:/?\#@!$&+,;=%-]*[\w/=])
    | (?=[\\*_~|`\[<])                  # styles, masked links, mentions and timestamps
    | (?=:(?://|\w+:))                  # emoji names, and other links, in which escapes would show
    | ^[ \t]*(?=[-\#>])                 # bullets, headings and quotes
    | ^[ \t]*\d+(?=\.\s)                # numbered lists, which Discord would renumber
    | \A\s*(?=[!$%&+./;=?^]\w)          # other bots' commands, such as !ban
    | \A\s*[a-z]{1,3}(?=!\w)            # and m!play
    """,
    re.MULTILINE | re.VERBOSE | re.ASCII | re.IGNORECASE,
)
_TAG = r"<(?:@[!&]?|\#|a?:\w+:|/[\w -]+:)\d+> | <t:\d+(?::[a-z])?>"
"""What Discord's apps write for a person, a role, a channel, an emoji, a command or a time."""
_TAG_OR_MARKUP = re.compile(f"(?P<tag>{_TAG}) | {_MARKUP.pattern}", _MARKUP.flags)
_PERSON = re.compile(r"<@!?(\d{17,19})>", re.ASCII)
_NO_HISTORY_PERMISSION = 160002
_TYPING_SECONDS = 5.0
_INTERACTION = "/webhooks/{webhook_id}/{webhook_token}"
_LONGEST_MESSAGE = 2000
_CALLS_PER_SECOND = 45  # of 50, leaving room for typing and slash commands
log = logging.getLogger(__name__)


def _escaped(match: re.Match[str]) -> str:
    # Between angle brackets a link is clickable, has no preview and holds no markup.
    return f"<{match[0]}>" if match["link"] else f"{match[0]}\\"


def escape(text: str) -> str:
    """Makes Discord show a text as it was written.

    The library's `escape_markdown` leaves mentions, numbered lists and whatever is inside a link
    alone, and puts a visible backslash before an indented dash.
    """
    return _MARKUP.sub(_escaped, text)


def _escape_around_tags(text: str) -> str:
    return _TAG_OR_MARKUP.sub(lambda match: match["tag"] or _escaped(match), text)


def _pings(reply: Reply, text: str) -> discord.AllowedMentions:
    """Only the people whom the operator's own text names: never a role, nor everyone."""
    allowed = discord.AllowedMentions.none()
    if reply.as_written and (ids := dict.fromkeys(_PERSON.findall(text))):
        people: list[Any] = [SimpleNamespace(id=id_) for id_ in ids]  # ids as strings, see `_post`
        allowed.users = people
    return allowed


def _delivery_error(error: Exception) -> SendLater | Undeliverable:
    reason = describe(error)
    if isinstance(error, discord.RateLimited):
        return SendLater(reason, error.retry_after)
    if not isinstance(error, discord.HTTPException):
        return SendLater(reason)
    # After a 401 the reply stays in the outbox, for a restart with the right token.
    if is_refusal(error) and error.status != 401:
        return Undeliverable(reason)
    asked = error.response.headers.get("Retry-After", "")
    return SendLater(reason, float(asked) if asked.isdecimal() else None)


class Discord(Platform):
    _client: Client

    def __init__(self, settings: DiscordSettings) -> None:
        super().__init__()
        if settings.discord_token is None:
            raise BackchatError(
                "Set BACKCHAT_DISCORD_TOKEN to the token from the Bot page of the Developer Portal"
            )
        self._settings, self._placeholders = settings, Placeholders(self._start)
        self._background: set[asyncio.Task[None]] = set()
        self.missing_permission_notice = (
            None if settings.discord_needs_content else "no_content_intent"
        )

    @property
    def sends_per_second(self) -> float:
        return _CALLS_PER_SECOND - lookups.PER_SECOND * self._lookups.in_use

    def _start(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        """Runs it in the background, until the connection ends at the latest."""
        task = asyncio.create_task(work)
        self._background.add(task)
        task.add_done_callback(self._background.discard)
        return task

    @asynccontextmanager
    async def connect(self) -> AsyncIterator[str]:
        async with await log_in(self._settings) as self._client:
            self._lookups = lookups.Lookups(self._client, self._settings.pacing)
            user, invite = self._client.user, self._client.invite
            log.info("Connected to Discord as %s; add it to a server with %s", user, invite)
            # In the background, because the session lapses if the gateway waits for long.
            self._start(slash.sync(self._client))
            try:
                yield f"discord:{self._client.bot_id}"
            finally:
                running = [task for task in self._background if task.cancel()]
                await asyncio.gather(*running, return_exceptions=True)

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
        client = self._client

        def acknowledge(interaction: discord.Interaction) -> Incoming | None:
            if not (incoming := from_interaction(interaction, client.bot_id)):
                return None
            if interaction.type is discord.InteractionType.autocomplete:
                self._start(slash.complete(interaction, incoming, suggest))
                return None
            self._placeholders.show(interaction)
            return incoming

        progress = await Progress(self.store, client.bot_id, client.clock.now()).load()
        inbox, deadline = Inbox(receive, progress), self._settings.deadline_seconds
        reader = Reader(client, self._lookups, progress, inbox, acknowledge, deadline)
        gateway = Gateway(client, self.health, reader)
        try:
            await race(gateway.run(), reader.keep_catching_up(), inbox.write())
        finally:
            self._placeholders.keep_all()

    def dismiss(self, incoming: Incoming) -> None:
        if token := Origin.model_validate_json(incoming.route).interaction_token:
            self._placeholders.decide(token, keep=False)

    def render(self, text: str) -> list[str]:
        return split(text, _LONGEST_MESSAGE, escape)

    def render_as_written(self, text: str) -> list[str]:
        return split(text, _LONGEST_MESSAGE, _escape_around_tags)

    async def send(self, reply: Reply, text: str, part: int) -> None:
        origin = Origin.model_validate_json(reply.route or "{}")
        token = origin.interaction_token
        try:
            if not (token and await self._answer_command(token, reply, text, part)):
                await self._post(reply, text, part, origin.quote if part == 0 else None)
        except FAULTS as error:
            raise _delivery_error(error) from None

    async def show_typing(self, chat: ChatKey) -> None:
        with suppress(*FAULTS):
            await self._client.call(self._channel(chat).typing(), _TYPING_SECONDS)

    async def _answer_command(self, token: str, reply: Reply, text: str, part: int) -> bool:
        """False if the token has expired, or the placeholder is gone or was never shown."""
        await self._placeholders.claim(token)
        # Editing the placeholder is safe to repeat, which a follow-up is not.
        method, path = ("POST", "") if part else ("PATCH", "/messages/@original")
        route = Route(
            method, _INTERACTION + path, webhook_id=self._client.application_id, webhook_token=token
        )
        # Not through `Webhook`, whose `edit_message` cannot suppress embeds.
        body = {
            "content": text,
            "allowed_mentions": _pings(reply, text).to_dict(),
            "flags": discord.MessageFlags.suppress_embeds.flag,
        }
        try:
            await self._client.request(route, json=body)
        except discord.HTTPException as error:
            if error.status in (401, 404):
                return False
            raise
        return True

    def _channel(self, chat: ChatKey) -> discord.PartialMessageable:
        return self._client.get_partial_messageable(int(chat.topic or chat.chat))

    async def _post(self, reply: Reply, text: str, part: int, quote: str | None) -> None:
        channel = self._channel(reply.chat)
        nonce = hashlib.sha256(f"{reply.chat} {reply.id} {part}".encode()).hexdigest()[:25]
        send = partial(
            channel.send,
            text,
            nonce=nonce,
            suppress_embeds=True,
            allowed_mentions=_pings(reply, text),
        )
        if quote:
            # The library sends ids as it gets them, and Discord's API description asks for strings.
            ids: dict[str, Any] = {"message_id": quote, "channel_id": str(channel.id)}
            reference = discord.MessageReference(**ids, fail_if_not_exists=False)
            try:
                await self._client.call(send(reference=reference))
                return
            except discord.HTTPException as error:
                if error.code != _NO_HISTORY_PERMISSION:
                    raise
        await self._client.call(send())
