"""The manifest: what a checkpoint is, what it learned from and how it scored."""

from datetime import datetime

from pydantic import BaseModel, ConfigDict, JsonValue

from engine.model.config import Method, ModelConfig
from engine.text.config import TextConfig
from engine.text.language import Language

FORMAT = 3
"""2 adds the sentence encoder and the bank; 3 the voice and a smaller bank. All are read."""
MANIFEST, WEIGHTS, TOKENIZER = "manifest.json", "weights.safetensors", "tokenizer.model"
BANK = "bank.safetensors"
ENCODER = "encoder"
"""In a voice's folder: a copy of the starter that made its bank, less the starter's own bank."""
GRAPHS = "graphs.zip"
"""For ONNX Runtime. It can be made again from the rest, so it may be absent."""


class Provenance(BaseModel):
    """What training knows about a model."""

    model_config = ConfigDict(frozen=True)

    model: ModelConfig
    text: TextConfig
    languages: list[Language] = []
    has_prior: bool = False
    """Whether it also learned replies without their context, which `rank` decoding needs."""
    decode: Method | None = None
    """How it decodes when the settings do not say."""
    private: bool = False
    parent: str | None = None
    sources: list[str] = []
    pairs: int = 0
    training: dict[str, JsonValue] = {}
    scores: dict[str, float] = {}


class Manifest(Provenance):
    format: int
    created: datetime
    parameters: int
    weights_sha256: str
    tokenizer_sha256: str
    bank_sha256: str | None = None
    encoder_sha256: str | None = None
    """Of the weights in the `encoder` folder. Only a voice has one, and its bank is a voice's."""

    def serialize(self) -> bytes:
        return self.model_dump_json(indent=2).encode() + b"\n"
