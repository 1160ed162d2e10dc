"""Corpus files in, checkpoints out. Knows no platform."""

from engine.backends.hardware import avoid_triton

avoid_triton()
