"""Partitions between real processes, each in a network namespace that the test makes."""

import subprocess
from contextlib import contextmanager, suppress

import pytest

from harness import wait_until
from harness.wire import OPEN, Client, Err, Mode, Op
from namespaces import bridged_namespaces, inside, needs_root
from serving import children, create

pytestmark = needs_root


class Host:
    """A server's machine. Its clients run on it too, over loopback, so a partition leaves them connected."""

    def __init__(self, server, namespace):
        self.server, self.namespace = server, namespace

    @contextmanager
    def entered(self):
        with inside(self.namespace):
            yield self.server

    def mode(self):
        with self.entered() as server:
            return server.mode()

    def connect(self, **hello):
        with self.entered() as server:
            return Client(server.port, **hello)

    def drop_packets(self, inward, outward):
        rules = "flush ruleset\ntable ip cut {\n"
        for hook, match, dropped in (("input", "iifname", inward), ("output", "oifname", outward)):
            rules += f'chain {hook} {{ type filter hook {hook} priority 0; {match} "eth0" drop; }}\n' * dropped
        subprocess.run(["ip", "netns", "exec", self.namespace, "nft", "-f", "-"], input=rules + "}\n", text=True,
                       check=True)


@pytest.fixture
def hosts(make_ensemble):
    """Three serving hosts on a bridge that leads nowhere else, the leader first."""
    ensemble = make_ensemble(3, {"syncLimit": 1}, start=False)
    with bridged_namespaces(3) as namespaces:
        made = list(map(Host, ensemble.servers, namespaces))
        for host in made:
            host.server.configure({f"server.{n}": f"192.0.2.{n}:2888:3888" for n in (1, 2, 3)})
            with host.entered() as server:
                server.start()
        wait_until(lambda: sorted(host.mode() for host in made) == ["follower", "follower", "leader"])
        yield sorted(made, key=Host.mode, reverse=True)


def answers(client):
    with suppress(ConnectionError):
        return client.call(Op.ping).err == Err.Ok


@pytest.mark.parametrize("victim, inward, outward", [(0, True, True), (0, True, False), (1, False, True)],
                         ids=["leader cut off", "leader hears nothing", "follower is not heard"])
def test_a_cut_off_server_lets_its_lock_holder_go_before_the_lock_is_free(hosts, victim, inward, outward):
    cut, (other, _) = hosts[victim], [host for host in hosts if host is not hosts[victim]]
    holder, doomed, rival = cut.connect(timeout_ms=4000), cut.connect(), other.connect()
    create(holder, "/lock", mode=Mode.ephemeral)
    cut.drop_packets(inward, outward)
    doomed.send(Op.create, "/from-the-minority", b"", OPEN, Mode.persistent)

    def rival_wins():
        won = rival.call(Op.create, "/lock", b"", OPEN, Mode.ephemeral).err == Err.Ok
        assert not (answers(holder) and won), "two clients hold the lock"
        return won
    wait_until(rival_wins, "the lock to pass on")
    assert doomed.closed_by_server()
    assert cut.mode() == ""

    cut.drop_packets(False, False)
    wait_until(cut.mode, "the server to serve again")
    with cut.entered() as server:
        assert holder.resume().handshake.timeout_ms == 0
        assert "lock" in children(server, "/")
