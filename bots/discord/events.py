"""Translates Discord's events."""

import re
from typing import Any, cast

import discord

from bots.platform import Incoming
from bots.text import parse_command
from engine.messages import ChatKey, Record


class Origin(Record):
    """What a reply attaches to. It travels through the store as the message's `route`."""

    quote: str | None = None
    interaction_token: str | None = None

    def __str__(self) -> str:
        return self.model_dump_json(exclude_none=True)


def from_message(message: discord.Message, bot: int) -> Incoming | None:
    written = message.type in (discord.MessageType.default, discord.MessageType.reply)
    if not written or message.author.bot or message.webhook_id:
        return None
    direct = isinstance(message.channel, discord.DMChannel)
    # Discord withholds most of a server's messages, even a reply to the bot if its ping is off.
    # Passed on as empty text, that reply would be taken for a picture.
    if not (direct or message.content or message.attachments or message.stickers):
        return None
    quoted = message.reference.resolved if message.reference else None
    addressed = any(user.id == bot for user in message.mentions) or (
        isinstance(quoted, discord.Message) and quoted.author.id == bot
    )
    text = re.sub(f"<@!?{bot}> ?", "", message.content)
    command, text = parse_command(text) if direct or addressed else (None, text)
    return Incoming(
        chat=_chat(message.channel, bot),
        id=str(message.id),
        author=f"discord:{message.author.id}",
        text=text,
        direct=direct,
        addressed=addressed,
        command=command,
        route=str(Origin(quote=None if direct else str(message.id))),
    )


def from_interaction(interaction: discord.Interaction, bot: int) -> Incoming | None:
    channel = interaction.channel
    if interaction.type is not discord.InteractionType.application_command or channel is None:
        return None
    data = cast("dict[str, Any]", interaction.data)
    return Incoming(
        chat=_chat(channel, bot),
        id=str(interaction.id),
        author=f"discord:{interaction.user.id}",
        text=" ".join(option["value"] for option in data.get("options", [])),
        direct=interaction.guild_id is None,
        addressed=True,
        command=data["name"],
        language="zh" if interaction.locale.value.startswith("zh") else "en",
        route=str(Origin(interaction_token=interaction.token)),
    )


def _chat(channel: discord.abc.Snowflake, bot: int) -> ChatKey:
    if isinstance(channel, discord.Thread):
        return ChatKey("discord", str(bot), str(channel.parent_id), str(channel.id))
    return ChatKey("discord", str(bot), str(channel.id))
