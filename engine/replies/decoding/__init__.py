"""Turns a model's predictions into replies."""
