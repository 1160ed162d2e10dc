"""The sends that are under way, noted in the store so that a successor need not repeat them."""

from collections.abc import Collection
from itertools import islice

from pydantic import ConfigDict

from bots.state.bot import Bot
from engine.queue.messages import Record, Reply

_TABLE = "sending"
_MOST_SAVED = 100


class Attempt(Record):
    """How far a group's oldest reply has got."""

    model_config = ConfigDict(frozen=False)

    reply: str
    parts_sent: int = 0
    failures: int = 0
    mark: int | None = None
    """From `Platform.mark`, before the next part was first sent."""
    may_have_arrived: bool = False


class _Saved(Record):
    by_group: dict[str, Attempt]


class Attempts:
    def __init__(self, bot: Bot) -> None:
        self._bot = bot
        self._by_group: dict[str, Attempt] = {}

    async def load(self) -> None:
        text = await self._bot.store.get(_TABLE, self._bot.account)
        if saved := text and _Saved.read(text):
            self._by_group = saved.by_group
        for attempt in self._by_group.values():
            attempt.may_have_arrived = True

    def begin(self, group: str, reply: Reply) -> Attempt:
        name, last = f"{reply.chat} {reply.id}", self._by_group.pop(group, None)
        attempt = last if last and last.reply == name else Attempt(reply=name)
        # While an earlier send is in doubt, a later mark could not tell the two apart.
        if not (last and last.may_have_arrived):
            attempt.mark = self._bot.platform.mark(reply.chat)
        self._by_group[group] = attempt
        return attempt

    def end(self, group: str) -> None:
        """One that was given up in doubt stays, to keep the group's next reply from a mark."""
        if not self._by_group[group].may_have_arrived:
            del self._by_group[group]

    def keep_only(self, groups: Collection[str]) -> None:
        self._by_group = {group: a for group, a in self._by_group.items() if group in groups}

    async def save(self) -> None:
        recent = islice(reversed(self._by_group.items()), _MOST_SAVED)
        if latest := {group: attempt for group, attempt in recent if attempt.mark}:
            text = _Saved(by_group=latest).model_dump_json(exclude_defaults=True)
            bot = self._bot
            await bot.store.put(_TABLE, bot.account, text, bot.settings.deadline_seconds)
