"""How one reply is decoded. Free of torch."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

Method = Literal["greedy", "beam", "sample", "rank"]
Precision = Literal["auto", "float32"]


class Options(BaseModel):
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
