"""Clients that misbehave cost bounded memory and harm nobody else."""

import random
import resource
import signal
import socket
import time
from contextlib import ExitStack, closing, suppress

import pytest

from harness import HOST, wait_until
from harness.wire import OPEN, AddWatch, Client, Connection, Err, Mode, Op, encode, frame, pack
from serving import Load, children, create, fill, logged, metric

MIB = 1 << 20
STEADY_LEADER = {"electionTimeoutMs": 5000}  # A busy machine must not move it.


def peak_rss_mib(server):
    return server.rss_kib(peak=True) / 1024


def test_announced_frames_and_a_deaf_client_stay_under_64_mib(make_ensemble):
    server = make_ensemble().servers[0]
    with ExitStack() as stack, Client(server.port) as polite:
        create(polite, "/big", bytes(1_000_000))
        for _ in range(500):
            announcer = Client(server.port)
            stack.callback(announcer.drop)
            announcer.write(pack("i", 1_000_000) + b"x")
        deaf = Client(server.port)
        stack.callback(deaf.drop)
        deaf.send_all([(Op.getData, "/big", False)] * 2000)
        for _ in range(200):
            assert polite.call(Op.setData, "/big", bytes(1_000_000), -1).err == Err.Ok
        assert peak_rss_mib(server) < 64
        assert all(len(deaf.receive().value[0]) == 1_000_000 for _ in range(50))
        assert peak_rss_mib(server) < 64


@pytest.mark.parametrize("before", [[], [(Op.sync, "/")]], ids=["at once", "behind a sync"])
def test_large_reads_that_arrive_together_stay_within_the_bound_of_all_buffers(make_ensemble, before):
    server = make_ensemble().servers[0]
    with ExitStack() as stack, Client(server.port) as polite:
        create(polite, "/big", bytes(1_000_000))
        crowd = [stack.enter_context(closing(Client(server.port).socket)) for _ in range(40)]
        requests = [*before, (Op.multiRead, [(Op.getData, "/big", False)] * 16)]
        server.send_signal(signal.SIGSTOP)
        for deaf in crowd:
            deaf.sendall(b"".join(frame(encode(1, *request)) for request in requests))
        server.send_signal(signal.SIGCONT)
        logged(server, "it holds most")
        create(polite, "/after")
        assert peak_rss_mib(server) < 400


@pytest.mark.asan
def test_a_client_that_leaves_its_events_unread_is_closed(make_ensemble):
    server = make_ensemble().servers[0]
    deaf, path = Client(server.port), "/" + "x" * 500_000
    deaf.call(Op.addWatch, "/", AddWatch.recursive)
    with Client(server.port) as writer:
        create(writer, path)
        for _ in range(100):
            assert writer.call(Op.setData, path, b"", -1).err == Err.Ok
    logged(server, "bytes of events and replies unread")


@pytest.mark.asan
@pytest.mark.parametrize("limit, settings", [(MIB - 1, {}), (3 * MIB, {"jute.maxbuffer": 3 * MIB})])
def test_a_request_may_be_as_long_as_the_limit_and_no_longer(make_ensemble, limit, settings):
    server = make_ensemble(3, settings).followers()[0]
    client = Client(server.port)
    room = limit - len(encode(1, Op.create, "/a", b"", OPEN, Mode.persistent))
    create(client, "/a", bytes(room))
    client.write(pack("i", limit + 1))
    assert client.closed_by_server()
    logged(server, f"a request of {limit + 1} bytes, and the limit (jute.maxbuffer) is {limit}")


@pytest.mark.asan
def test_connections_per_address_are_limited_only_when_set(make_ensemble):
    server = make_ensemble(1, {"maxClientCnxns": 3}).servers[0]
    with ExitStack() as stack:
        def connect():
            with suppress(ConnectionError):
                return stack.enter_context(Client(server.port))
        for _ in range(3):
            wait_until(connect)  # The probes that saw it start may not be closed yet.
        assert connect() is None
    logged(server, "refused a connection from 127.0.0.1: maxClientCnxns is 3")


def test_a_flood_past_the_file_limit_harms_no_client(make_ensemble):
    server = make_ensemble(1, {"snapCount": 100}).servers[0]
    resource.prlimit(server.process.pid, resource.RLIMIT_NOFILE, (300, 300))
    with ExitStack() as stack, Client(server.port) as client:
        for _ in range(400):
            stack.enter_context(socket.create_connection((HOST, server.port)))
        logged(server, "out of file descriptors")
        for number in range(150):
            create(client, f"/{number}")
        logged(server, "took a snapshot")
    wait_until(server.mode)
    fill(server, "/after", 1)


@pytest.mark.asan
def test_noise_on_the_peer_ports_is_dropped(make_ensemble):
    ensemble = make_ensemble(3, STEADY_LEADER)
    leader, chance = ensemble.leader(), random.Random(1)
    elections = metric(leader, "looking_count")
    noises = [b"GET / HTTP/1.1\r\n\r\n", b"ruok", frame(chance.randbytes(21)), pack("i", -1), chance.randbytes(5000)]
    with Load(ensemble.servers) as load:
        for port in (leader.quorum_port, leader.election_port):
            for noise in noises:
                with closing((connection := Connection(port)).socket):
                    connection.write(noise)
                    assert connection.closed_by_server()
        load.progress()
        assert load.drops(ensemble.servers) == 0
    assert ensemble.leader() is leader
    assert metric(leader, "looking_count") == elections


@pytest.mark.asan
def test_a_stranger_with_a_members_id_costs_that_member_no_link(make_ensemble):
    ours, theirs = make_ensemble(3), make_ensemble(3)
    host, stranger = ours.servers[0], theirs.servers[2]
    fill(stranger, "/foreign", 0)
    for server in ours.servers:
        fill(server, f"/linked-{server.myid}", 0)
    losses = host.output().count("lost the link")
    stranger.stop()
    stranger.configure({"server.1": host.peer_address})
    stranger.start()
    logged(host, "refused server 3")
    logged(stranger, "refused server 1")
    assert host.output().count("lost the link") == losses


@pytest.mark.asan
def test_a_sweep_of_long_paths_makes_no_giant_log_entry(make_ensemble):
    ensemble = make_ensemble(3, STEADY_LEADER)
    with Client(ensemble.leader().port) as client:
        for number in range(10):
            assert client.call(Op.createTTL, f"/{number}" + "x" * 500_000, b"", OPEN, Mode.ttl, 1).err == Err.Ok
    for server in ensemble.servers:
        server.kill()
        server.jvm_flags.append("-Dznode.container.checkIntervalMs=50")
    ensemble.start()
    wait_until(lambda: children(ensemble.leader(), "/") == {"zookeeper"})
    assert 500_000 < int(metric(ensemble.leader(), "max_proposal_size")) < 2 * MIB


@pytest.mark.asan
def test_refused_reconfigs_do_not_flood_the_log(make_ensemble):
    server = make_ensemble().servers[0]
    with Client(server.port) as client:
        began = time.monotonic()
        replies = client.pipeline([(Op.reconfig, None, "1", None, -1)] * 100)
        seconds = time.monotonic() - began
    assert {reply.err for reply in replies} == {Err.ReconfigDisabled}
    logged(server, "refused a reconfig")
    assert server.output().count("refused a reconfig") <= 10 * (seconds + 2)


@pytest.mark.asan
def test_a_silent_peers_link_is_closed_with_its_reason_and_dialled_again(make_ensemble):
    ensemble = make_ensemble(3, {"tickTime": 500, "syncLimit": 2, "maxSessionTimeout": 40000})
    silent, other, _ = ensemble.servers
    fill(silent, "/before", 1)
    silent.send_signal(signal.SIGSTOP)
    try:
        logged(other, "port of server 1: it was silent for syncLimit ticks")
    finally:
        silent.send_signal(signal.SIGCONT)

    def serves():
        with suppress(ConnectionError):
            return children(silent, "/before") == {"0"}
    wait_until(serves)
