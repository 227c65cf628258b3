"""The address by which other nodes reach this one. Its name often leads to loopback."""

import contextlib
import re
import socket
from collections.abc import Iterable
from pathlib import Path

LOOPBACK = "127.0.0.1"


def own_address(peers: Iterable[str]) -> str:
    """The address from which this machine would reach its peers."""
    for peer in peers:
        with contextlib.suppress(OSError), socket.socket(type=socket.SOCK_DGRAM) as probe:
            probe.connect((peer, 9))  # this picks a route, and sends nothing
            if not (address := probe.getsockname()[0]).startswith("127."):
                return address
    return LOOPBACK


def free_port(address: str) -> int:
    with socket.create_server((address, 0)) as probe:
        return probe.getsockname()[1]


def hosts_file(address: str) -> str:
    """/etc/hosts, with this machine's name for `address` and no other."""
    name, known = socket.gethostname(), Path("/etc/hosts").read_text(errors="replace")
    return f"{address} {name}\n" + re.sub(rf"(?<=\s){re.escape(name)}(?!\S)", "", known)
