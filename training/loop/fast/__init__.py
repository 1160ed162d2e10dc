"""Quicker ways to the same losses and gradients, on the model's own weights."""
