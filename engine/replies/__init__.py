"""From a context to a reply."""
