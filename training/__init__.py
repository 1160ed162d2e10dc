"""Corpus files in, checkpoints out. Knows no platform."""
