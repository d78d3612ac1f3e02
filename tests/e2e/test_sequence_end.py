"""At the end of a parent's sequence counter, our recipes carry on in order and other clients learn the cause."""

import struct
import subprocess
import zlib

import pytest
from kazoo.exceptions import BadArgumentsError

from actors import MUTEX, READ_WRITE, SEMAPHORE, SHARED, TRY, Stage, await_contenders, fails, kazoo_client
from harness import APACHE
from harness.ensemble import four_letter
from harness.wire import Op
from serving import logged

pytest_plugins = ["actors"]
pytestmark = pytest.mark.asan
LAST = 2**31 - 1
COUNTERS = {"/ended": LAST, "/downgrade": LAST, "/remade": LAST, "/election": LAST - 1, "/semaphore": 2,
            "/semaphore/locks": LAST, "/semaphore/leases": LAST - 1, "/lost": LAST, "/wrapped": -5,
            **{f"/near-{left}": LAST - left for left in (4, 5, 6)}}


def write_snapshot(server, counters):
    """As Apache ZooKeeper writes one, with an open parent for each counter."""
    def text(value):
        return struct.pack(">i", len(value)) + value.encode()

    def sealed(data):
        return data + struct.pack(">q", zlib.adler32(data)) + text("/")

    nodes = {"": 0, "/zookeeper": 0, "/zookeeper/config": 0, "/zookeeper/quota": 0, **counters}
    data = b"ZKSN" + struct.pack(">iqii", 2, -1, 0, 0)  # no sessions and no ACLs
    for path, counter in nodes.items():
        zxid = int(path in counters)
        data += text(path) + text("") + struct.pack(">qqqqqiiiqq", -1, zxid, zxid, 0, 0, 0, counter, 0, 0, zxid)
    folder = server.data_dir / "version-2"
    folder.mkdir()
    (folder / "snapshot.1").write_bytes(sealed(data + text("/")))


def start_with(make, kind, counters):
    ensemble = make(1, {"forceSync": "no"}, kind=kind, start=False)
    server = ensemble.servers[0]
    write_snapshot(server, counters)
    if kind != APACHE:  # There is no log.
        subprocess.run([server.program, "choose", "apache", server.config], check=True, capture_output=True)
    ensemble.start()
    return ensemble


@pytest.fixture(scope="module")
def worn(make_module_ensemble, kind):
    return start_with(make_module_ensemble, kind, COUNTERS).servers[0]


@pytest.fixture
def stage(binary, worn):
    with Stage(binary("recipes-actor"), worn) as made:
        yield made


@pytest.fixture(scope="module")
def observer(worn):
    with kazoo_client(worn.address) as client:
        yield client


def test_a_queue_carries_on_in_order(stage, observer, kind):
    # Apache would count on from a wrapped counter, but never stores one itself.
    for path in ["/ended", "/near-4", "/near-5", "/near-6"] + ["/wrapped"] * (kind != "apache"):
        check_queue_order(stage, observer, path)


def check_queue_order(stage, observer, path):
    grant = stage.actor().lock(MUTEX, path).acquire()
    waiters = []
    for _ in range(5):
        actor, proxy = stage.behind_proxy()
        waiters.append(actor.lock(MUTEX, path).start())
        proxy.await_waits(path)
    while waiters:
        assert all(waiter.waits() for waiter in waiters)
        grant.release()
        grant, earlier = waiters.pop(0).grant(), grant
        assert grant.token > earlier.token
    assert grant.path.endswith(str(LAST))
    grant.release()
    assert observer.get_children(path) == []


def test_readers_share_and_a_downgraded_writer_keeps_its_place(stage):
    actor, proxy = stage.behind_proxy()
    lock = actor.lock(READ_WRITE, "/downgrade")
    write = lock.acquire()
    second = lock.start(thread=2)
    proxy.await_request(Op.getData, write.path)
    read = lock.acquire(SHARED)
    write.release()
    proxy.await_request(Op.getData, read.path)
    assert second.waits()
    read.release()
    second.grant().release()
    for thread in (3, 4):
        lock.acquire(SHARED | TRY, thread=thread)
    with fails("Taken"):
        lock.acquire(TRY)


def test_elections_and_semaphores_carry_on(stage):
    actor = stage.actor()
    elections = [actor.one("join", "/election", name) for name in "abcd"]
    for index, election in enumerate(elections):
        actor("lead", election)
        assert [actor.one("leader_token", other) for other in elections[index + 1:]] == ["0"] * (3 - index)
        actor("leave", election)
    semaphore = actor.lock(SEMAPHORE, "/semaphore", leases=2)
    leases = [semaphore.acquire(), semaphore.acquire()]
    with fails("Taken"):
        semaphore.acquire(TRY)
    leases[0].release()
    semaphore.acquire()


def test_a_lost_reply_leaves_no_orphan(stage, observer):
    actor, proxy = stage.behind_proxy()
    cut = proxy.cut_reply(Op.multi, str(LAST).encode())
    grant = actor.lock(MUTEX, "/lost").acquire()
    assert cut.is_set() and await_contenders(observer, "/lost", 1) == [grant.path]


def test_a_parent_that_is_made_anew_gets_the_servers_numbers_again(stage, observer):
    lock = stage.actor().lock(MUTEX, "/remade")
    lock.acquire().release()
    observer.delete("/remade")
    assert not lock.acquire().path.endswith(str(LAST))
    assert not observer.Lock("/remade").acquire(blocking=False)
    with fails("Taken"):
        stage.actor().lock(MUTEX, "/remade").acquire(TRY)


def test_the_server_names_the_parent_and_shows_the_highest_counter(make_ensemble):
    mark = 1_500_000_000
    counters = {"/wrapped": -5, "/last": LAST - 1, "/high": mark, "/low": 7}
    server = start_with(make_ensemble, "paddock", counters).servers[0]

    def highest():
        lines = four_letter(server.port, "mntr", 60).splitlines()
        return int(dict(line.split("\t") for line in lines)["zk_paddock_highest_sequence_number"])

    with kazoo_client(server.address) as client:
        assert highest() == LAST
        client.delete("/wrapped")
        assert highest() == LAST - 1
        undone = client.transaction()
        undone.create("/last/a")
        undone.check("/missing", 0)
        undone.commit()
        assert highest() == LAST - 1
        client.create("/last/a")
        assert highest() == LAST and "sequence numbers" not in server.output()
        with pytest.raises(BadArgumentsError):
            client.Lock("/last").acquire()
        logged(server, "/last has used up its sequence numbers")
        client.delete("/last", recursive=True)
        client.create("/high/a")
        assert highest() == mark + 1
        logged(server, f"/high has used {mark} of its {LAST} sequence numbers")
        client.delete("/high", recursive=True)
        assert highest() == 7
        for _ in range(9):
            client.create("/new/", sequence=True, makepath=True)
        assert highest() == 9
