"""Translates Discord's messages and slash commands."""

import re
from typing import Any, cast

import discord

from bots.platform import Incoming, parse_command
from engine.queue.messages import ChatKey, Record


class Origin(Record):
    """What a reply attaches to. It travels through the store as the message's `route`."""

    quote: str | None = None
    interaction_token: str | None = None

    def __str__(self) -> str:
        return self.model_dump_json(exclude_none=True)


def may_concern_bot(message: dict[str, Any], direct: bool) -> bool:
    """A first look, which spares most of a server's messages from being parsed or looked up."""
    shown = ("content", "attachments", "sticker_items", "mention_roles")
    return not message["author"].get("bot") and (direct or any(map(message.get, shown)))


def _is_blank(message: discord.Message) -> bool:
    return not (message.content or message.attachments or message.stickers)


def from_message(message: discord.Message, bot: int) -> Incoming | None:
    written = message.type in (discord.MessageType.default, discord.MessageType.reply)
    if not written or message.author.bot or message.webhook_id:
        return None
    direct = isinstance(message.channel, discord.DMChannel)
    quoted = message.reference.resolved if message.reference else None
    quoted_author = quoted.author.id if isinstance(quoted, discord.Message) else None
    own_role = message.guild.self_role if message.guild else None
    by_role = own_role is not None and own_role in message.role_mentions
    # Without the content intent most of a server's messages come empty, even a reply to the bot
    # if its ping is off. Passed on as they are, they would be taken for pictures.
    withheld = not direct and _is_blank(message)
    if withheld and not by_role:
        return None
    addressed = by_role or quoted_author == bot or any(user.id == bot for user in message.mentions)
    role_mention = f"|&{own_role.id}" if own_role else ""
    mention = re.compile(f"<@(!?{bot}{role_mention})> ?")
    command, text = parse_command(mention.sub("", message.content))
    quoted_text: str | None = ""
    if isinstance(quoted, discord.Message) and not quoted.author.bot:
        quoted_text = None if _is_blank(quoted) else mention.sub("", quoted.content)
    if command and not (direct or addressed):  # it may be for any bot in the channel
        return None
    author = message.author
    return Incoming(
        chat=_chat(message.channel, bot),
        id=str(message.id),
        author=f"discord:{author.id}",
        text=text,
        direct=direct,
        addressed=addressed,
        command=command,
        route=str(Origin(quote=None if direct else str(message.id))),
        withheld=withheld,
        quoted_author=f"discord:{quoted_author}" if quoted_author not in (None, bot) else None,
        quoted_text=quoted_text,
        memberships=_memberships(author),
        manager=command is not None and _manages(author, message.channel),
    )


def from_interaction(interaction: discord.Interaction, bot: int) -> Incoming | None:
    """A slash command, or one that is still being typed."""
    kinds = (discord.InteractionType.application_command, discord.InteractionType.autocomplete)
    if interaction.type not in kinds or interaction.channel is None:
        return None
    data = cast("dict[str, Any]", interaction.data)
    return Incoming(
        chat=_chat(interaction.channel, bot),
        id=str(interaction.id),
        author=f"discord:{interaction.user.id}",
        text=" ".join(option["value"] for option in data.get("options", [])),
        direct=interaction.guild_id is None,
        addressed=True,
        command=data["name"],
        language="zh" if interaction.locale.value.startswith("zh") else "en",
        route=str(Origin(interaction_token=interaction.token)),
        memberships=_memberships(interaction.user),
        manager=_suffices(interaction.permissions),
    )


def _memberships(author: discord.User | discord.Member) -> frozenset[str]:
    if not isinstance(author, discord.Member):
        return frozenset()
    # By id, because `roles` leaves out any that the cache lacks, which would lift their block.
    roles = (f"discord:role:{role}" for role in author._roles)
    return frozenset([f"discord:server:{author.guild.id}", *roles])


def _suffices(permissions: discord.Permissions) -> bool:
    return permissions.administrator or permissions.manage_guild or permissions.manage_channels


def _manages(author: discord.User | discord.Member, channel: object) -> bool:
    room = channel.parent if isinstance(channel, discord.Thread) else channel
    if isinstance(author, discord.Member) and isinstance(room, discord.abc.GuildChannel):
        return _suffices(room.permissions_for(author))
    return False


def _chat(channel: discord.abc.Snowflake, bot: int) -> ChatKey:
    if isinstance(channel, discord.Thread):
        return ChatKey("discord", str(bot), str(channel.parent_id), str(channel.id))
    return ChatKey("discord", str(bot), str(channel.id))
