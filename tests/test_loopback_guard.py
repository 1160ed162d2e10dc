"""The guard is tried with audit events alone, so that a broken one would still dial nothing."""

import socket
import subprocess
import sys

import pytest
from loopback_guard import ForeignAddressError


def test_the_guard_refuses_all_but_loopback():
    with socket.socket() as sock:
        sys.audit("socket.connect", sock, ("127.0.0.1", 80))
        with pytest.raises(ForeignAddressError):
            sys.audit("socket.connect", sock, ("192.0.2.1", 80))
    with pytest.raises(ForeignAddressError):
        sys.audit("socket.getaddrinfo", "elsewhere.invalid", 443, 0, 0, 0)


def test_child_processes_are_guarded_too():
    code = "import sys; sys.audit('socket.gethostbyname', 'elsewhere.invalid')"
    child = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert "ForeignAddressError" in child.stderr
