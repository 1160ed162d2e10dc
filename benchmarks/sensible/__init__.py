"""Blind grading of replies, by the grades in `training/starter/data/VOICE.md`."""
