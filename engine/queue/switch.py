"""Which checkpoint serves which chat, and how that changes. Free of torch.

A switch has two steps: every live worker loads the checkpoint and answers a probe, and only then
does the pointer move.
"""

import asyncio
import time
import uuid
from collections.abc import Awaitable, Callable, Sequence

from engine.checkpoints.catalog import STARTER, check_name
from engine.checkpoints.runs import RunStatus
from engine.errors import CheckpointError
from engine.queue.messages import ChatKey, Record
from engine.queue.store.base import Store

WORKERS, PROBES, PROBE_RESULTS = "workers", "probes", "findings"
_POINTER, _PINS, _ALLOWED = "pointer", "pins", "allowed"
PROBE_SECONDS = 60.0
_POLL_SECONDS = 0.05
_ROLLBACKS = 10


class ModelRef(Record):
    """A model is its name and its weights' hash. The starter's changes with the package."""

    name: str = STARTER
    sha256: str = ""


class Listing(Record):
    """What a host with no models folder needs to know in order to offer a checkpoint."""

    model: ModelRef
    private: bool
    created: int


class Heartbeat(Record):
    device: str
    checkpoints: list[str]
    listings: tuple[Listing, ...] = ()
    training: tuple[RunStatus, ...] = ()


class ProbeResult(Record):
    """A worker's answer to a probe."""

    model: ModelRef = ModelRef()
    private: bool = False
    problem: str | None = None
    cause: str = "other"
    values: tuple[tuple[str, str], ...] = ()

    @classmethod
    def failed(cls, error: CheckpointError) -> "ProbeResult":
        return cls(problem=str(error), cause=error.cause, values=tuple(error.values.items()))


class DefaultPointer(Record):
    """The default model, and the earlier ones for /rollback."""

    current: ModelRef = ModelRef()
    earlier: tuple[ModelRef, ...] = ()
    request: str = ""
    """The rollback that moved it last, so that one repeated after a crash has no effect."""


class ModelSelector:
    """Reads and changes the default model and each room's own, in the store."""

    def __init__(
        self,
        store: Store,
        probe_locally: Callable[[str], Awaitable[ProbeResult]] | None = None,
        terminal: bool = False,
    ) -> None:
        """`terminal` says that the store serves only the terminal, which may use private models."""
        self._store, self._probe_locally, self._terminal = store, probe_locally, terminal

    async def _pointer(self) -> tuple[DefaultPointer, str | None]:
        """With its stored text, which `_move_pointer` compares."""
        stored = await self._store.get(_POINTER, "default")
        return (DefaultPointer.read(stored) if stored else None) or DefaultPointer(), stored

    async def _move_pointer(self, stored: str | None, moved: DefaultPointer) -> bool:
        return await self._store.swap(_POINTER, "default", stored, moved.model_dump_json())

    async def default(self) -> ModelRef:
        return (await self._pointer())[0].current

    async def pins(self, rooms: Sequence[str] | None = None) -> dict[str, ModelRef]:
        stored = await self._store.read(_PINS, rooms)
        return {room: model for room, pin in stored.items() if (model := ModelRef.read(pin))}

    async def serving(self, chats: Sequence[ChatKey]) -> list[ModelRef]:
        default, pins = await self.default(), await self.pins([chat.room for chat in chats])
        return [pins.get(chat.room, default) for chat in chats]

    async def workers(self) -> list[Heartbeat]:
        return Heartbeat.read_all((await self._store.read(WORKERS)).values())

    async def checkpoints(self) -> list[str]:
        """What the live workers can see, for hosts that have no models folder."""
        beats = await self.workers()
        return list(dict.fromkeys(name for beat in beats for name in beat.checkpoints))

    async def offered(self, room: str) -> dict[str, Listing]:
        """The checkpoints that may serve a room, by name. Empty while no worker is alive."""
        listings = {each.model.name: each for b in await self.workers() for each in b.listings}
        allowed = await self._store.read(_ALLOWED, [f"{room} {name}" for name in listings])
        return {
            name: each
            for name, each in listings.items()
            if not each.private or allowed.get(f"{room} {name}") == each.model.sha256
        }

    async def set_default(self, name: str) -> None:
        model = await self._approve(name, room=None)
        while True:
            pointer, stored = await self._pointer()
            if pointer.current == model:
                return
            earlier = (*pointer.earlier, pointer.current)[-_ROLLBACKS:]
            if await self._move_pointer(stored, DefaultPointer(current=model, earlier=earlier)):
                return

    async def start_with(self, model: ModelRef) -> None:
        """Give a new store its first default."""
        await self._move_pointer(None, DefaultPointer(current=model))

    async def rollback(self, request: str = "") -> str:
        """Undo the last change of the default; returns the name that now serves."""
        pointer, stored = await self._pointer()
        if request and pointer.request == request:
            return pointer.current.name
        if not pointer.earlier:
            raise CheckpointError("There is no earlier default to go back to", "no_earlier")
        *earlier, previous = pointer.earlier
        if await self._approve(previous.name, room=None) != previous:
            raise CheckpointError(
                f"{previous.name!r} is no longer the model that it was; choose one with /default",
                "replaced",
                name=previous.name,
            )
        moved = DefaultPointer(current=previous, earlier=tuple(earlier), request=request)
        if not await self._move_pointer(stored, moved):
            raise CheckpointError(
                "Someone changed the default meanwhile; look at /models first", "changed_meanwhile"
            )
        return previous.name

    async def pin(self, room: str, name: str | None) -> None:
        """Give one chat its own model, or with None, the default again."""
        model = None if name is None else (await self._approve(name, room)).model_dump_json()
        await self._store.put(_PINS, room, model)

    async def allow(self, name: str, sha256: str, room: str) -> None:
        """Let a private model serve a chat."""
        await self._store.put(_ALLOWED, f"{room} {name}", sha256)

    async def move(self, old: str, new: str) -> None:
        """A group has a new id: its model follows it, with the right to use a private one."""
        for key in await self._store.read(_ALLOWED):
            if key.startswith(f"{old} "):
                await self._store.rename(_ALLOWED, key, new + key.removeprefix(old))
        await self._store.rename(_PINS, old, new)

    async def check_unused(self, name: str) -> None:
        if (await self.default()).name == name:
            raise CheckpointError(f"{name!r} is the default; `backchat models use` another first")
        if rooms := [room for room, model in (await self.pins()).items() if model.name == name]:
            raise CheckpointError(f"{name!r} serves {rooms[0]}; send /model - in that chat first")

    async def _approve(self, name: str, room: str | None) -> ModelRef:
        check_name(name)
        results = await self._probe(name)
        for result in results:
            if result.problem:
                raise CheckpointError(result.problem, result.cause, **dict(result.values))
        if len(set(results)) > 1:
            raise CheckpointError(
                f"The workers hold different files as {name!r}; share one folder",
                "different_files",
                name=name,
            )
        model = results[0].model
        if results[0].private and not self._terminal:
            if room is None:
                raise CheckpointError(
                    f"{name!r} is private, so it cannot serve every chat; "
                    f"to lift that, run `backchat models share {name}` on the host",
                    "private",
                    name=name,
                )
            if await self._store.get(_ALLOWED, f"{room} {name}") != model.sha256:
                raise CheckpointError(
                    f"{name!r} is private; run `backchat models allow {name} {room}` on the host",
                    "private_here",
                    name=name,
                    room=room,
                )
        return model

    async def _probe(self, name: str) -> list[ProbeResult]:
        probe, deadline = uuid.uuid4().hex, time.monotonic() + PROBE_SECONDS
        await self._store.put(PROBES, probe, name, PROBE_SECONDS)
        try:
            # Read afresh each time: a worker that dies drops out, and one that starts joins in.
            while workers := await self._store.read(WORKERS):
                found = await self._store.read(PROBE_RESULTS)
                answers = [found.get(f"{probe} {worker}", "") for worker in workers]
                if all(answers):
                    return list(map(ProbeResult.model_validate_json, answers))
                if time.monotonic() > deadline:
                    raise CheckpointError(
                        f"A worker did not load {name!r} within {PROBE_SECONDS:.0f} s; see its log",
                        "slow",
                        name=name,
                        seconds=f"{PROBE_SECONDS:.0f}",
                    )
                await asyncio.sleep(_POLL_SECONDS)
        finally:
            await self._store.put(PROBES, probe, None)
        if self._probe_locally is None:
            raise CheckpointError(
                "No worker is running to try it; start `backchat worker`", "no_worker"
            )
        return [await self._probe_locally(name)]
