"""Loopback ports that no other test process will be given."""

from __future__ import annotations

import random
import socket

HOST = "127.0.0.1"

# A server binds its port later, and again after each restart. Meanwhile the port is claimed by a name in the
# abstract socket namespace, which every process sees and the kernel frees when its owner dies.
_claims: dict[int, socket.socket] = {}


def free_port() -> int:
    """A port below the kernel's ephemeral range, so no outgoing connection takes it either."""
    while True:
        port = random.SystemRandom().randrange(12000, 32000)
        claim = socket.socket(socket.AF_UNIX)
        try:
            claim.bind(f"\0paddock-test-port-{port}")
            with socket.socket() as probe:
                probe.bind((HOST, port))
        except OSError:
            claim.close()
            continue
        _claims[port] = claim
        return port


def release_port(port: int) -> None:
    _claims.pop(port).close()
