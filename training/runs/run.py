"""A run's folder: its plan, its tokenised pairs and its last save."""

import io
import logging
import pickle
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from pydantic import ValidationError

from engine.checkpoints.folder import replace_durably
from engine.checkpoints.manifest import Provenance
from engine.checkpoints.runs import hold, run_folder
from engine.errors import BackchatError
from training.loop.progress import SavedState
from training.recipes.config import Recipe

log = logging.getLogger(__name__)


class Plan(SavedState):
    recipe: Recipe
    provenance: Provenance
    request: dict[str, str]
    """The options that the run was started with, which a resumed run may repeat but not change."""
    budget: float
    """Seconds for training, after the corpus was prepared."""


class Run:
    def __init__(self, home: Path, name: str) -> None:
        self.home, self.name, self.folder = home, name, run_folder(home, name)
        self.state = self.folder / "state"
        self.scratch, self.tokenizer = self.state / "corpus", self.state / "tokenizer"
        self.train, self.valid = self.state / "train", self.state / "valid"
        self.bank = self.state / "bank"
        self._plan, self._save = self.state / "plan.json", self.state / "save.pt"

    @contextmanager
    def held(self) -> Iterator[None]:
        with hold(self.home, self.name):
            try:
                yield
            finally:
                if not self.can_resume:
                    self.clear()

    @property
    def can_resume(self) -> bool:
        return self._plan.exists()

    def clear(self) -> None:
        """Delete the copies of the corpus and the weights; the logs and the report stay."""
        shutil.rmtree(self.state, ignore_errors=True)

    def start(self) -> None:
        self.clear()
        shutil.rmtree(self.folder / "tensorboard", ignore_errors=True)
        self.scratch.mkdir(parents=True)

    def commit(self, plan: Plan) -> None:
        shutil.rmtree(self.scratch)
        replace_durably(self._plan, plan.model_dump_json().encode())

    def write(self, state: dict[str, Any]) -> None:
        content = io.BytesIO()
        torch.save(state, content)
        replace_durably(self._save, content.getvalue())

    def save(self, state: dict[str, Any]) -> None:
        """A save that fails leaves the one before it, and the training goes on."""
        try:
            self.write(state)
        except OSError as error:
            log.warning(
                "Cannot save the run in %s (%s); make room there", self.state, error.strerror
            )

    def read(self) -> tuple[Plan, dict[str, Any]]:
        try:
            plan = Plan.model_validate_json(self._plan.read_bytes())
            return plan, torch.load(self._save, "cpu", weights_only=True)
        except (OSError, EOFError, RuntimeError, ValidationError, pickle.UnpicklingError):
            raise BackchatError(
                f"The saved run is damaged; discard it with `backchat models remove {self.name}`"
            ) from None
