"""From a claimed ticket to a commit."""
