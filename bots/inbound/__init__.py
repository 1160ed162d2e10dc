"""From a platform's events to the store."""
