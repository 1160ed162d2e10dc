"""Sends a reply to its channel, or through the slash command that asked for it."""

import hashlib
import re
from contextlib import suppress
from functools import partial
from typing import Any

import discord
from discord.http import Route

from bots.discord.client import FAULTS, Client, describe, is_refusal
from bots.discord.events import Origin
from bots.discord.slash import Placeholders
from bots.platform import SendLater, Undeliverable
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
_NO_HISTORY_PERMISSION = 160002
_TYPING_SECONDS = 5.0
_INTERACTION = "/webhooks/{webhook_id}/{webhook_token}"


def _escaped(match: re.Match[str]) -> str:
    # Between angle brackets a link is clickable, has no preview and holds no markup.
    return f"<{match[0]}>" if match["link"] else f"{match[0]}\\"


def escape(text: str) -> str:
    """Makes Discord show a text as it was written.

    The library's `escape_markdown` leaves mentions, numbered lists and whatever is inside a link
    alone, and puts a visible backslash before an indented dash.
    """
    return _MARKUP.sub(_escaped, text)


class Sender:
    def __init__(self, client: Client, placeholders: Placeholders) -> None:
        self._client, self._placeholders = client, placeholders

    async def send(self, reply: Reply, text: str, part: int) -> None:
        origin = Origin.model_validate_json(reply.route or "{}")
        token = origin.interaction_token
        try:
            if not (token and await self._answer_command(token, text, part)):
                await self._post(reply, text, part, origin.quote if part == 0 else None)
        except FAULTS as error:
            raise _delivery_error(error) from None

    async def show_typing(self, chat: ChatKey) -> None:
        with suppress(*FAULTS):
            await self._client.call(self._channel(chat).typing(), _TYPING_SECONDS)

    async def _answer_command(self, token: str, text: str, part: int) -> bool:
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
            "allowed_mentions": discord.AllowedMentions.none().to_dict(),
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
        send = partial(channel.send, text, nonce=nonce, suppress_embeds=True)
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
