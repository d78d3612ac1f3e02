"""What the end-to-end tests and the benchmarks share: servers on loopback, and a raw client (harness.wire)."""

from .ensemble import APACHE, QUICK_JVM, Ensemble, Server, four_letter
from .ports import HOST, free_port, free_ports
from .waiting import wait_until

__all__ = ["APACHE", "HOST", "QUICK_JVM", "Ensemble", "Server", "four_letter", "free_port", "free_ports", "wait_until"]
