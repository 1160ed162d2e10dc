"""Readers for corpus files, one module a format."""

from training.data.readers.paragraphs import prose

__all__ = ["prose"]
