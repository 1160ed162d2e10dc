"""Platforms in, replies out. Never imports torch."""
