"""Measures how many secrets `prepare` drops, and how many ordinary turns with them."""
