"""Slash commands: registering them, and completing their arguments."""

import asyncio
import logging
from typing import Any

import discord
from discord.app_commands import Choice
from discord.http import Route

from bots.commands.table import COMMANDS, Command
from bots.discord.client import FAULTS, Client, describe
from bots.platform import Incoming, Suggester

_ANSWER_SECONDS = 3.0  # all that Discord allows
_MOST_CHOICES = 25
_SERVERS, _DIRECT_MESSAGES = 0, 1
log = logging.getLogger(__name__)


def _definition(command: Command) -> dict[str, Any]:
    described = {
        "description": command.about("en"),
        "description_localizations": dict.fromkeys(("zh-CN", "zh-TW"), command.about("zh")),
    }
    argument = {
        "type": discord.AppCommandOptionType.string.value,
        "name": command.argument,
        "required": command.name == "chat",  # the others explain themselves when it is left out
        "autocomplete": command.suggest is not None,
        **described,
    }
    return {
        "name": command.name,
        "contexts": [_SERVERS, _DIRECT_MESSAGES],
        "options": [argument] if command.argument else [],
        **described,
    }


async def sync(client: Client) -> None:
    route = Route("PUT", "/applications/{id}/commands", id=client.application_id)
    try:
        await client.call(route, json=[_definition(command) for command in COMMANDS.values()])
    except FAULTS as error:
        log.warning(
            "Cannot register the slash commands (%s); typed commands still work", describe(error)
        )


async def complete(
    interaction: discord.Interaction, incoming: Incoming, suggest: Suggester
) -> None:
    try:
        async with asyncio.timeout(_ANSWER_SECONDS):
            texts = (await suggest(incoming))[:_MOST_CHOICES]
            await interaction.response.autocomplete([Choice(name=t, value=t) for t in texts])
    except FAULTS as error:
        log.debug("Suggestions came to nothing (%s)", describe(error))
