"""How a long run shares a small machine with the bot and whatever else runs there."""

import os


def wait_politely() -> None:
    """Call before torch is imported.

    Its threads spin while they wait for each other, on the very core that the late one needs. With
    many cores one is usually free, and waking sleepers would cost more.
    """
    if (os.cpu_count() or 1) <= 4 and "OMP_WAIT_POLICY" not in os.environ:
        os.environ.setdefault("GOMP_SPINCOUNT", "1000")
