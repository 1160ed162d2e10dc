"""Slash commands: registering them, and acknowledging them until their answer is ready."""

import asyncio
import logging
from typing import Any, NamedTuple

import discord
from discord.http import Route

from bots.commands import COMMANDS, Command
from bots.discord.client import CALL_SECONDS, FAULTS, Client, describe

PATIENCE_SECONDS = 60.0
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


class _Shown(NamedTuple):
    task: asyncio.Task[None]
    kept: asyncio.Event


class Placeholders:
    """The "thinking" messages that acknowledge commands, which Discord wants within 3 seconds.

    A command that was merged with a later one, refused or erased gets no answer of its own, so
    a placeholder that nothing claims is deleted after a while.
    """

    def __init__(self) -> None:
        self._shown: dict[str, _Shown] = {}

    def show(self, interaction: discord.Interaction) -> None:
        kept = asyncio.Event()
        task = asyncio.create_task(self._hold(interaction, kept))
        self._shown[interaction.token] = _Shown(task, kept)
        task.add_done_callback(lambda _: self._shown.pop(interaction.token, None))

    async def claim(self, token: str) -> None:
        """Keep a placeholder for its answer, which Discord takes only once it exists."""
        if shown := self._shown.get(token):
            shown.kept.set()
            await asyncio.wait([shown.task])

    def keep_all(self) -> None:
        """Another process may answer from now on, and deleting would remove its answer."""
        for shown in self._shown.values():
            shown.kept.set()

    async def aclose(self) -> None:
        tasks = [shown.task for shown in self._shown.values()]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    async def _hold(self, interaction: discord.Interaction, kept: asyncio.Event) -> None:
        try:
            await asyncio.wait_for(interaction.response.defer(), CALL_SECONDS)
            try:
                await asyncio.wait_for(kept.wait(), PATIENCE_SECONDS)
            except TimeoutError:
                await asyncio.wait_for(interaction.delete_original_response(), CALL_SECONDS)
        except FAULTS as error:
            log.warning("Cannot show or remove a command's placeholder (%s)", describe(error))
