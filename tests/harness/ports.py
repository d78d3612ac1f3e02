"""Loopback ports that no other test process will be given."""

from __future__ import annotations

import random
import socket

HOST = "127.0.0.1"

# A server binds its port later, and again after each restart. Meanwhile the port is claimed by a name in the
# abstract socket namespace, which every process sees and the kernel frees when its owner dies.
_claims: dict[int, socket.socket] = {}


def _claim(port: int) -> bool:
    claim = socket.socket(socket.AF_UNIX)
    try:
        claim.bind(f"\0paddock-test-port-{port}")
        with socket.socket() as probe:
            probe.bind((HOST, port))
    except OSError:
        claim.close()
        return False
    _claims[port] = claim
    return True


def free_ports(count: int) -> range:
    """Consecutive ports below the kernel's ephemeral range, so no outgoing connection takes them either."""
    while True:
        first = random.SystemRandom().randrange(12000, 32000)
        claimed = [port for port in range(first, first + count) if _claim(port)]
        if len(claimed) == count:
            return range(first, first + count)
        for port in claimed:
            release_port(port)


def release_port(port: int) -> None:
    _claims.pop(port).close()


def free_port() -> int:
    return free_ports(1)[0]
