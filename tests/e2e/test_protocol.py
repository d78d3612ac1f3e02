"""The rules of the client protocol that a random comparison with Apache ZooKeeper 3.8 cannot reach."""

import pytest
from kazoo.client import KazooClient

from harness import wait_until
from harness.wire import (OPEN, AddWatch, Change, Client, Connection, Err, Event, Mode, Op, encode, frame, hello, pack)
from serving import create

pytestmark = pytest.mark.asan


@pytest.fixture
def follower(paddock_trio):
    return paddock_trio.followers()[0]


@pytest.fixture
def client(follower):
    with Client(follower.port) as connected:
        yield connected


def test_the_read_only_byte_is_sent_back_only_if_it_was_sent(any_server):
    for offered, answered in ((None, None), (False, False), (True, False)):
        with Client(any_server.port, read_only=offered) as client:
            assert client.handshake.read_only is answered


def test_the_timeout_is_clamped(any_server):
    for asked, granted in ((-5, 4000), (1, 4000), (9000, 9000), (10 ** 9, 40000)):
        with Client(any_server.port, timeout_ms=asked) as client:
            assert client.handshake.timeout_ms == granted


def test_requests_behind_the_handshake_are_not_lost(follower):
    connection = Connection(follower.port)
    connection.write(frame(hello()) + frame(encode(1, Op.exists, "/", False)) + frame(encode(2, Op.closeSession)))
    assert connection.read_handshake().timeout_ms > 0
    assert [connection.read_reply(1, Op.exists).err, connection.read_reply(2, Op.closeSession).err] == [Err.Ok] * 2
    assert connection.closed_by_server()


def test_a_request_may_arrive_a_byte_at_a_time(client):
    for byte in frame(encode(7, Op.exists, "/zookeeper", False)):
        client.write(bytes([byte]))
    assert client.read_reply(7, Op.exists).err == Err.Ok


@pytest.mark.parametrize("op", [Op.create, Op.getData, Op.setWatches, Op.multi, Op.auth])
def test_a_body_cut_short_is_answered_and_the_connection_lives(client, op):
    client.write(frame(pack("ii", 5, op) + b"\0\0"))
    assert client.read_reply(5, op).err == Err.Marshalling
    assert client.call(Op.ping).err == Err.Ok


@pytest.mark.parametrize("op", [999, Op.check])
def test_an_unknown_opcode_is_answered_in_its_turn_and_ends_the_connection(client, unique_path, op):
    client.write(frame(encode(1, Op.create, unique_path, b"", OPEN, Mode.persistent)) + frame(pack("ii", 2, op)))
    assert client.read_reply(1, Op.create).err == Err.Ok
    assert client.read_reply(2, Op.ping)[:2] == (-1, Err.Unimplemented)
    assert client.closed_by_server()


def test_reconfig_answers_as_when_switched_off(any_server):
    with Client(any_server.port) as client:
        assert client.call(Op.reconfig, None, "3", None, -1).err == Err.ReconfigDisabled


def test_sync_echoes_any_path_as_zookeeper_does(any_server):
    with Client(any_server.port) as client:
        echoed = client.call(Op.sync, "é😀/\U0010ffff").value[0].encode(errors="surrogateescape")
    assert echoed == "é\ud83d\ude00/\udbff\udfff".encode(errors="surrogatepass")


def test_a_pipelined_read_sees_exactly_the_writes_before_it(client, unique_path):
    create(client, unique_path)
    requests = []
    for number in range(500):
        requests += [(Op.setData, unique_path, b"%d" % number, -1), (Op.getData, unique_path, False)]
        requests += [(Op.sync, "/"), (Op.getData, unique_path, False)] if number % 50 == 0 else []
    written = None
    for request, reply in zip(requests, client.pipeline(requests)):
        written = request[2] if request[0] == Op.setData else written
        assert reply.err == Err.Ok
        assert request[0] != Op.getData or reply.value[0] == written


def test_large_pipelined_reads_hold_back_the_write_behind_them(client, unique_path):
    big = bytes(900_000)
    reads = [(Op.getData, unique_path, False)] * 60
    replies = client.pipeline([(Op.create, unique_path, big, OPEN, Mode.persistent), *reads,
                               (Op.delete, unique_path, -1)])
    assert [reply.value[0] == big for reply in replies[1:-1]] == [True] * 60


def test_watch_modes_coexist_and_are_removed_one_by_one(client, unique_path):
    persistent, recursive = 4, 5
    create(client, unique_path)
    client.call(Op.addWatch, unique_path, AddWatch.persistent)
    client.call(Op.addWatch, unique_path, AddWatch.recursive)
    client.call(Op.getData, unique_path, True)
    for _ in range(2):
        client.call(Op.setData, unique_path, b"", -1)
    assert client.events == [Event(Change.NodeDataChanged, 3, unique_path)] * 2
    assert client.call(Op.checkWatches, unique_path, 2).err == Err.NoWatcher
    assert [client.call(Op.removeWatches, unique_path, persistent).err for _ in range(2)] == [Err.Ok, Err.NoWatcher]
    assert client.call(Op.checkWatches, unique_path, recursive).err == Err.Ok
    assert client.call(Op.checkWatches, unique_path, 6).err == Err.Marshalling


def test_an_event_carries_the_zxid_of_its_change(client, follower, unique_path):
    client.call(Op.exists, unique_path, True)
    with Client(follower.port) as other:
        zxid = other.call(Op.create, unique_path, b"", OPEN, Mode.persistent).zxid
    assert client.read_frame().read("iq") == (-1, zxid)


def test_empty_containers_and_ttl_nodes_are_swept(make_ensemble):
    server = make_ensemble(3, jvm_flags=["-Dznode.container.checkIntervalMs=50"]).followers()[0]
    with Client(server.port) as client:
        for path in ("/used", "/unused"):
            client.call(Op.createContainer, path, b"", OPEN, Mode.container)
        client.call(Op.createTTL, "/lasting", b"", OPEN, Mode.ttl, 3_600_000)
        client.call(Op.createTTL, "/brief", b"", OPEN, Mode.ttl, 1)
        client.call(Op.delete, create(client, "/used/child"), -1)
        wait_until(lambda: set(client.call(Op.getChildren, "/", False).value[0]) == {"zookeeper", "unused", "lasting"})


def test_hard_quotas_hold_with_enforce_quota(make_ensemble):
    with Client(make_ensemble(1, {"enforceQuota": "true"}).servers[0].port) as client:
        for path in ("/q", "/zookeeper/quota/q"):
            create(client, path)
        create(client, "/zookeeper/quota/q/zookeeper_limits", b"count=-1,bytes=-1=;byteHardLimit=-1;countHardLimit=2")
        create(client, "/zookeeper/quota/q/zookeeper_stats", b"count=0,bytes=0")
        create(client, "/q/first")
        assert client.call(Op.create, "/q/second", b"", OPEN, Mode.persistent).err == Err.QuotaExceeded


def test_kazoo_clients_on_different_servers_exclude_each_other(paddock_trio, unique_path):
    first, second = clients = [KazooClient(server.address) for server in paddock_trio.servers[:2]]
    try:
        for kazoo in clients:
            kazoo.start(60)
        assert first.server_version()[:2] == (3, 9)
        waiting = second.Lock(unique_path, "second")
        with first.Lock(unique_path, "first"):
            assert not waiting.acquire(blocking=False)
        assert waiting.acquire(timeout=60)
        assert waiting.contenders() == ["second"]
    finally:
        for kazoo in clients:
            kazoo.stop()
            kazoo.close()
