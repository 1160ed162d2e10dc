"""Settings of a model's tokenizer and text lengths."""

from typing import Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator


class TextConfig(BaseModel):
    """How much text a model reads and writes."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    tokenizer: Literal["subword", "word", "char"] = "subword"
    encoder_pieces: bool = False
    """Whether contexts are read in the pieces of a sentence encoder."""
    normalize: Literal["none", "ascii", "contractions"] = "none"
    vocabulary: int = Field(default=8000, ge=1, le=1_000_000)
    min_count: int = Field(default=1, ge=1)
    max_count: int | None = Field(default=None, ge=1)
    context_turns: int = Field(default=3, ge=1, le=40)
    context_tokens: int = Field(default=64, ge=2, le=1024)
    reply_tokens: int = Field(default=64, ge=2, le=1024)

    @model_validator(mode="after")
    def _check_normalize(self) -> Self:
        if self.normalize != "none" and self.tokenizer != "word":
            raise ValueError('normalize needs tokenizer = "word"')
        return self
