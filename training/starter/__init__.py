"""The starter's data, and the command that rebuilds it."""
