"""Readers for corpus files, one module a format."""

from training.corpora.paragraphs import prose

__all__ = ["prose"]
