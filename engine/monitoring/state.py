"""What a part of a process says of itself."""

from typing import Literal

State = Literal["starting", "standby", "serving", "disconnected", "stopping", "stuck"]
"""A process is healthy while no part is stuck, and ready while every part is serving."""
