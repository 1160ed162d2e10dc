"""The few checkpoints that a worker keeps loaded."""

import asyncio
import logging
import time
from collections.abc import Iterable
from contextlib import suppress

from cachetools import LRUCache

from engine.backends.hardware import choose_device
from engine.backends.loaded import LoadedModel, loaded_starter
from engine.checkpoints.catalog import STARTER, Catalog
from engine.checkpoints.checkpoint import load
from engine.checkpoints.manifest import Manifest
from engine.errors import BackchatError, CheckpointError
from engine.queue.switch import Listing, ModelRef, ProbeResult
from engine.replies.care_reader import care_reader
from engine.replies.decoding.decoder import capture_graphs
from engine.replies.responder import Request, bare_replies
from engine.settings import Settings

_MOST_LOADED = 4
_RETRY_SECONDS = 30.0
log = logging.getLogger(__name__)


def _named(name: str, manifest: Manifest) -> ModelRef:
    return ModelRef() if name == STARTER else ModelRef(name=name, sha256=manifest.weights_sha256)


def _reference(loaded: LoadedModel) -> ModelRef:
    return _named(loaded.name, loaded.checkpoint.manifest)


class ModelCache:
    def __init__(self, settings: Settings, device: str | None = None, serves: bool = False) -> None:
        """If it `serves`, CUDA graphs are captured at loading, unless a request is waiting."""
        self.catalog = Catalog(settings.models)
        self.device = choose_device(device or settings.device)
        self.batch_size = settings.batch_size_on(self.device.partition(":")[0])
        self._settings, self._serves = settings, serves
        self._loaded: LRUCache[ModelRef, LoadedModel] = LRUCache(_MOST_LOADED)
        self._failed: dict[ModelRef, float] = {}
        self._loading = asyncio.Lock()

    def listings(self, names: Iterable[str]) -> tuple[Listing, ...]:
        """Without those whose manifest is damaged."""
        found = []
        for name in names:
            with suppress(CheckpointError):
                manifest = self.catalog.manifest(name)
                model, created = _named(name, manifest), int(manifest.created.timestamp())
                found.append(Listing(model=model, private=manifest.private, created=created))
        return tuple(found)

    def load(self, name: str) -> LoadedModel:
        if name == STARTER:
            return loaded_starter(self.device, self._settings.precision)
        return LoadedModel.of(load(self.catalog, name, self.device), self._settings.precision)

    def _load_and_try(self, name: str, request_waits: bool = False) -> LoadedModel:
        try:
            loaded = self.load(name)
            bare_replies(loaded, [Request(["Hello!"]), Request(["你好！"])])
            care_reader(loaded.device, loaded.precision).read(["Hello!"])
            if self._serves and not request_waits:
                capture_graphs(loaded, self._settings.options, self.batch_size)
        except CheckpointError:
            raise
        except BackchatError as error:
            raise CheckpointError(f"Checkpoint {name!r} cannot answer. {error}") from None
        except Exception as error:  # or one bad checkpoint would crash every worker that tries it
            raise CheckpointError(
                f"Checkpoint {name!r} cannot answer on {self.device} ({type(error).__name__}); "
                "free some memory or choose a smaller one",
                "cannot_answer",
                name=name,
                device=self.device,
            ) from None
        return loaded

    def _keep(self, loaded: LoadedModel) -> LoadedModel:
        self._loaded[_reference(loaded)] = loaded
        return loaded

    async def probe(self, name: str) -> ProbeResult:
        """Load a checkpoint afresh and make it answer, on a thread of its own."""
        try:
            if name == STARTER:  # its one copy may be answering now, on the model's thread
                loaded = await self.get(ModelRef())
            else:
                loaded = self._keep(await asyncio.to_thread(self._load_and_try, name))
        except CheckpointError as error:
            return ProbeResult.failed(error)
        return ProbeResult(model=_reference(loaded), private=loaded.checkpoint.manifest.private)

    async def get(self, model: ModelRef, request_waits: bool = False) -> LoadedModel:
        if loaded := self._loaded.get(model):
            return loaded
        async with self._loading:  # so that two callers do not both load it
            loaded = self._loaded.get(model) or await asyncio.to_thread(
                self._load_and_try, model.name, request_waits
            )
        if _reference(loaded) != model:
            raise CheckpointError(
                f"Checkpoint {model.name!r} was replaced after it was chosen; choose it again",
                "replaced",
                name=model.name,
            )
        return self._keep(loaded)

    def set_aside(self, model: ModelRef, problem: object) -> None:
        """For a while, after which it is loaded afresh."""
        self._loaded.pop(model, None)
        self._failed[model] = time.monotonic() + _RETRY_SECONDS
        log.error("%s. The starter answers in its place.", problem)

    async def get_or_starter(self, model: ModelRef) -> LoadedModel:
        """A checkpoint that was lost from the disk must not leave its chats unanswered."""
        if model in self._loaded or time.monotonic() >= self._failed.get(model, 0):
            try:
                return await self.get(model, request_waits=True)
            except CheckpointError as error:
                self.set_aside(model, error)
        return await self.get(ModelRef(), request_waits=True)
