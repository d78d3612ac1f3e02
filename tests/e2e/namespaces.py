"""Network namespaces on a bridge that leads nowhere else."""

import ctypes
import os
import subprocess
import uuid
from contextlib import ExitStack, contextmanager

import pytest

needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can make namespaces")


def ip(namespace, command):
    subprocess.run(["ip", "-n", namespace, *command.split()], check=True)


@contextmanager
def bridged_namespaces(count):
    """Their names. The first has the address 192.0.2.1 on eth0, and so on."""
    hub = f"paddock-{uuid.uuid4().hex[:8]}"
    names = [f"{hub}-{number}" for number in range(1, count + 1)]
    with ExitStack() as stack:
        for namespace in hub, *names:
            subprocess.run(["ip", "netns", "add", namespace], check=True)
            stack.callback(subprocess.run, ["ip", "netns", "delete", namespace])
        ip(hub, "link add hub up type bridge")
        for number, namespace in enumerate(names, 1):
            ip(hub, f"link add port{number} up master hub type veth peer name eth0 netns {namespace}")
            for command in ("link set lo up", f"address add 192.0.2.{number}/24 dev eth0", "link set eth0 up"):
                ip(namespace, command)
        yield names


@contextmanager
def inside(namespace):
    """Sockets and processes that this thread makes meanwhile belong to the namespace."""
    setns = ctypes.CDLL(None).setns
    with open("/proc/thread-self/ns/net") as home, open(f"/run/netns/{namespace}") as away:
        assert setns(away.fileno(), 0) == 0
        try:
            yield
        finally:
            assert setns(home.fileno(), 0) == 0
