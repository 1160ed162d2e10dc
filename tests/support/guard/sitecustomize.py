"""Python imports this at start-up, which puts the guard into every process that a test starts."""

import loopback_guard  # noqa: F401
