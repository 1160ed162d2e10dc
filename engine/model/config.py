"""Settings of the architecture and its decoding. Free of torch."""

from typing import Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

Cell = Literal["gru", "lstm"]
AttentionKind = Literal["none", "dot", "general", "concat", "bahdanau"]
Method = Literal["greedy", "beam", "sample", "rank"]
Precision = Literal["auto", "float32"]
RECENT_TURNS = 3
"""How many of the latest turns make a context's vector."""
CARE_LABELS = ("ordinary", "crisis", "grief", "distress", "bait", "foreign", "new_subject")
"""A sentence encoder's care head: one of the first six, and apart from those, yes or no."""


class SentenceEncoderConfig(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    vocabulary: int = Field(ge=4, le=1_000_000)
    width: int = Field(ge=2, le=4096)
    heads: int = Field(ge=1)
    layers: int = Field(ge=1, le=48)
    vector: int = Field(default=128, ge=2, le=4096, multiple_of=2)
    """The length of the vectors that stand for a context and for a reply."""


class ModelConfig(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    layout: Literal["residual", "classic"] = "residual"
    cell: Cell = "lstm"
    bidirectional: bool = True
    attention: AttentionKind = "general"
    heads: int = Field(default=6, ge=1)
    width: int = Field(default=384, ge=2, le=4096)
    encoder_layers: int = Field(default=1, ge=0, le=24)
    decoder_layers: int = Field(default=3, ge=1, le=24)
    tie_output: bool = True
    bridge: Literal["summed", "listed", "joined"] = "summed"
    """How a classic decoder's layers start: from the encoder's top layers, directions summed; from
    its final states in torch's order, as in the PyTorch tutorial; or from two directions of half
    the width, side by side, as in OpenNMT."""
    sentence_encoder: SentenceEncoderConfig | None = None
    """When given, the encoder's layers, if there are any, read its states and not embeddings."""

    @model_validator(mode="after")
    def _check_parts_fit(self) -> Self:
        if self.width % 2 or self.width % self.heads:
            raise ValueError(f"width {self.width} must be even and divisible by {self.heads} heads")
        if self.layout == "residual" and self.attention in ("none", "bahdanau"):
            raise ValueError(f'attention "{self.attention}" needs layout = "classic"')
        if not self.encoder_layers and not (self.sentence_encoder and self.layout == "residual"):
            raise ValueError("encoder_layers must be at least 1")
        return self


class DecodeOptions(BaseModel):
    """How one reply is decoded."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    decode: Method | None = None
    """None means the checkpoint's own, or else `rank`. With no trained prior, that is `sample`."""
    temperature: float = Field(default=0.8, ge=0.01, le=5)
    top_k: int = Field(default=40, ge=1, le=1000)
    top_p: float = Field(default=1.0, gt=0, le=1)
    candidates: int = Field(default=16, ge=1, le=128)
    beam_width: int = Field(default=5, ge=1, le=64)
    length_penalty: float = Field(default=0.7, ge=0, le=3)
    prior_weight: float = Field(default=0.7, ge=0, le=1)
