"""The chat commands, written once for every platform."""
