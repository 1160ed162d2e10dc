"""Finds passwords, codes, street addresses and card, account and identity numbers."""
