"""Serves replies from a checkpoint. Knows no platform and no corpus format."""
