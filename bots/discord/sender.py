"""Sends a reply to its channel, or through the slash command that asked for it."""

import asyncio
import hashlib
from contextlib import suppress
from typing import Any

import discord
from discord.http import Route

from bots.discord.client import FAULTS, Client, describe, is_refusal
from bots.discord.events import Origin
from bots.discord.placeholders import Placeholders
from bots.platform import SendLater, Undeliverable
from engine.queue.messages import ChatKey, Reply

_NO_HISTORY_PERMISSION = 160002
_TYPING_SECONDS = 5.0
_INTERACTION = "/webhooks/{webhook_id}/{webhook_token}"


class Sender:
    """It makes the calls itself, as the library cannot suppress embeds by a token alone."""

    def __init__(self, client: Client, placeholders: Placeholders) -> None:
        self._client, self._placeholders = client, placeholders

    async def send(self, reply: Reply, text: str, part: int) -> None:
        origin = Origin.model_validate_json(reply.route or "{}")
        body = {
            "content": text,
            "allowed_mentions": discord.AllowedMentions.none().to_dict(),
            "flags": discord.MessageFlags.suppress_embeds.flag,
        }
        token = origin.interaction_token
        try:
            if not (token and await self._answer_command(token, body, part)):
                await self._post(reply, body, part, origin.quote if part == 0 else None)
        except FAULTS as error:
            raise _verdict(error) from None

    async def show_typing(self, chat: ChatKey) -> None:
        route = Route("POST", "/channels/{channel_id}/typing", channel_id=chat.topic or chat.chat)
        with suppress(*FAULTS):
            await asyncio.wait_for(self._client.call(route), _TYPING_SECONDS)

    async def _answer_command(self, token: str, body: dict[str, Any], part: int) -> bool:
        """False if the token has expired, or the placeholder is gone or was never shown."""
        await self._placeholders.claim(token)
        # Editing the placeholder is safe to repeat, which a follow-up is not.
        method, path = ("POST", "") if part else ("PATCH", "/messages/@original")
        route = Route(
            method, _INTERACTION + path, webhook_id=self._client.application_id, webhook_token=token
        )
        try:
            await self._client.call(route, json=body)
        except discord.HTTPException as error:
            if error.status in (401, 404):
                return False
            raise
        return True

    async def _post(self, reply: Reply, body: dict[str, Any], part: int, quote: str | None) -> None:
        channel = reply.chat.topic or reply.chat.chat
        route = Route("POST", "/channels/{channel_id}/messages", channel_id=channel)
        nonce = hashlib.sha256(f"{reply.chat} {reply.id} {part}".encode()).hexdigest()[:25]
        body = {**body, "nonce": nonce, "enforce_nonce": True}
        if quote:
            reference = {"message_id": quote, "fail_if_not_exists": False}
            try:
                await self._client.call(route, json={**body, "message_reference": reference})
                return
            except discord.HTTPException as error:
                if error.code != _NO_HISTORY_PERMISSION:
                    raise
        await self._client.call(route, json=body)


def _verdict(error: Exception) -> SendLater | Undeliverable:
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
