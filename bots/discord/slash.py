"""Slash commands: registering them, completing their arguments, and acknowledging them."""

import asyncio
import logging
from collections.abc import Callable, Coroutine
from typing import Any, NamedTuple

import discord
from discord.app_commands import Choice
from discord.http import Route

from bots.commands.table import COMMANDS, Command
from bots.discord.client import CALL_SECONDS, FAULTS, Client, describe
from bots.platform import Incoming, Suggester

_ANSWER_SECONDS = 3.0  # all that Discord allows
_MOST_CHOICES, _LONGEST_CHOICE = 25, 100
_SERVERS, _DIRECT_MESSAGES = 0, 1
PLACEHOLDER_SECONDS = 60.0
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
        await client.request(route, json=[_definition(command) for command in COMMANDS.values()])
    except FAULTS as error:
        log.warning(
            "Cannot register the slash commands (%s); typed commands still work", describe(error)
        )


async def complete(
    interaction: discord.Interaction, incoming: Incoming, suggest: Suggester
) -> None:
    try:
        async with asyncio.timeout(_ANSWER_SECONDS):
            fitting = [text for text in await suggest(incoming) if len(text) <= _LONGEST_CHOICE]
            texts = fitting[:_MOST_CHOICES]
            await interaction.response.autocomplete([Choice(name=t, value=t) for t in texts])
    except FAULTS as error:
        log.debug("Suggestions were not shown (%s)", describe(error))


class _Shown(NamedTuple):
    task: asyncio.Task[None]
    kept: asyncio.Future[bool]


class Placeholders:
    """The "thinking" messages that acknowledge commands, which Discord wants within 3 seconds.

    A command that was merged with a later one or erased gets no answer of its own, so
    a placeholder that nothing claims is deleted after a while.
    """

    def __init__(self, start: Callable[[Coroutine[Any, Any, None]], asyncio.Task[None]]) -> None:
        self._start = start
        self._shown: dict[str, _Shown] = {}

    def show(self, interaction: discord.Interaction) -> None:
        kept = asyncio.get_running_loop().create_future()
        task = self._start(self._hold(interaction, kept))
        self._shown[interaction.token] = _Shown(task, kept)
        task.add_done_callback(lambda _: self._shown.pop(interaction.token, None))

    async def claim(self, token: str) -> None:
        """Keep a placeholder for its answer, which Discord takes only once it exists."""
        if shown := self._shown.get(token):
            self.decide(token, keep=True)
            await asyncio.wait([shown.task])

    def decide(self, token: str, keep: bool) -> None:
        if (shown := self._shown.get(token)) and not shown.kept.done():
            shown.kept.set_result(keep)

    def keep_all(self) -> None:
        """Another process may answer from now on, and deleting would remove its answer."""
        for token in self._shown:
            self.decide(token, keep=True)

    async def _hold(self, interaction: discord.Interaction, kept: asyncio.Future[bool]) -> None:
        try:
            await asyncio.wait_for(interaction.response.defer(), CALL_SECONDS)
            await asyncio.wait([kept], timeout=PLACEHOLDER_SECONDS)
            if not (kept.done() and kept.result()):
                await asyncio.wait_for(interaction.delete_original_response(), CALL_SECONDS)
        except FAULTS as error:
            log.warning("Cannot show or remove a command's placeholder (%s)", describe(error))
