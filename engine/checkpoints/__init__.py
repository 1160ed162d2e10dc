"""Checkpoints: immutable folders of weights, a tokenizer and a manifest."""
