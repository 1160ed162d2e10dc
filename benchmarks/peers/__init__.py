"""Runs backchat and its peers side by side, on one model and one workload."""
