"""Refuses every network address that is not on loopback, before anything is sent."""

import ipaddress
import socket
import sys


class ForeignAddressError(RuntimeError):
    """Not an OSError, so that no library takes it for a passing fault and tries again."""


def is_local(host):
    if isinstance(host, bytes):
        host = host.decode()
    try:
        return host in (None, "localhost") or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def audit(event, args):
    if event in ("socket.connect", "socket.bind", "socket.sendto", "socket.sendmsg"):
        sock, address = args
        if sock.family not in (socket.AF_INET, socket.AF_INET6) or address is None:
            return
        host = address[0]
    elif event in ("socket.getaddrinfo", "socket.gethostbyname"):
        host = args[0]
    else:
        return
    if not is_local(host):
        raise ForeignAddressError(f"Tests stay on loopback, but {event} was given {host!r}")


sys.addaudithook(audit)
