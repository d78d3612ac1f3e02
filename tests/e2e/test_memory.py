"""At its limit the tree stops growing and can be emptied, and the memory then goes back to the system."""

import resource
import subprocess

import pytest

from harness import wait_until
from harness.wire import OPEN, Client, Err, Mode, Op
from serving import children, create, logged, metric

MIB = 1 << 20
VALUE = bytes(100_000)


def fill_until_refused(client, value=VALUE):
    create(client, "/full")
    while (reply := client.call(Op.create, "/full/n", value, OPEN, Mode.sequential)).err == Err.Ok:
        pass
    assert reply.err == Err.QuotaExceeded


@pytest.mark.asan
def test_the_least_limit_of_any_voter_holds_on_every_server(make_ensemble):
    ensemble = make_ensemble(3, start=False)
    small, first, second = ensemble.servers
    small.configure({"treeMemoryLimitInMb": 2})
    ensemble.start()
    for server in (first, second):
        wait_until(lambda: int(metric(server, "paddock_tree_memory_limit_bytes")) == 2 * MIB)
    with Client(first.port) as client, Client(second.port) as other:
        fill_until_refused(client)
        logged(first, "the tree takes the 2 MiB that treeMemoryLimitInMb allows")
        names = sorted(children(second, "/full"))
        assert len(names) == 21
        node = f"/full/{names[0]}"
        replies = other.pipeline([(Op.setData, node, VALUE, -1), (Op.setData, node, VALUE + b"!", -1),
                                  (Op.getData, node, False), (Op.create, node, b"", OPEN, Mode.persistent),
                                  (Op.multi, [(Op.check, node, -1), (Op.create, "/new", b"", OPEN, Mode.ephemeral)]),
                                  (Op.delete, node, -1)])
        assert [reply.err for reply in replies] == [Err.Ok, Err.QuotaExceeded, Err.Ok, Err.NodeExists,
                                                    Err.QuotaExceeded, Err.Ok]
        assert replies[2].value[0] == VALUE and metric(second, "paddock_tree_memory_refusals_total") == "2"
        create(other, "/new")
        create(other, "/refill", VALUE)
        swap = [(Op.delete, "/new", -1), (Op.create, "/new", VALUE, OPEN, Mode.persistent)]
        assert other.call(Op.multi, swap).err == Err.QuotaExceeded
        assert [reply.err for reply in other.pipeline(swap)] == [Err.Ok, Err.QuotaExceeded]


def test_by_default_a_server_stays_within_its_ulimit_and_starts_again_when_full(make_ensemble, monkeypatch):
    def limited(*arguments, popen=subprocess.Popen, **options):
        return popen(*arguments, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (400 * MIB,) * 2), **options)

    monkeypatch.setattr(subprocess, "Popen", limited)
    ensemble = make_ensemble()
    server = ensemble.servers[0]
    with Client(server.port) as client:
        fill_until_refused(client, bytes(1_000_000))
    server.kill()
    ensemble.start()
    names = children(server, "/full")
    assert 50 < len(names) < 200
    with Client(server.port) as client:
        assert {reply.err for reply in client.pipeline((Op.delete, f"/full/{name}", -1) for name in names)} == {Err.Ok}
        create(client, "/full/again", VALUE)


def test_the_memory_of_deleted_nodes_is_given_back(make_ensemble):
    server = make_ensemble().servers[0]
    with Client(server.port) as owner, Client(server.port) as keeper:
        for _ in range(100):
            owner.call(Op.multi, [(Op.create, "/n", bytes(1000), OPEN, Mode.ephemeralSequential)] * 900)
        create(keeper, "/above-them-in-the-heap", VALUE)
        full_kib = server.rss_kib()
        owner.call(Op.closeSession)
        wait_until(lambda: server.rss_kib() < full_kib - 80 * 1024, "the resident set to shrink")
