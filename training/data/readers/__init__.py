"""Readers for corpus files, one module a format."""
