"""Work that is too much for one turn is spread over many, and comes out whole and in order."""

import json
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

from admin_port import ADMIN, fetch
from harness import four_letter, wait_until
from harness.wire import ALL, OPEN, AddWatch, Acl, Change, Client, Err, Mode, Op, WatchType, digest, encode, frame
from serving import create

pytestmark = [pytest.mark.asan, pytest.mark.tsan]

LONG = "n" * 1000


@pytest.fixture(scope="module", params=[0, 2], ids=["on the loop", "with I/O threads"])
def server(request, make_module_ensemble):
    return make_module_ensemble(1, {**ADMIN, "ioThreads": request.param}).servers[0]


def make_ephemerals(owner, prefix, count, acl=OPEN):
    multi = (Op.multi, [(Op.create, prefix, b"", acl, Mode.ephemeralSequential)] * 100)
    return [part.value[0] for reply in owner.pipeline([multi] * (count // 100)) for part in reply.value[0]]


def test_watchers_get_each_event_of_a_large_step_once_and_before_any_reply(server, unique_path):
    with ExitStack() as stack, Client(server.port) as owner:
        create(owner, unique_path)
        paths = make_ephemerals(owner, f"{unique_path}/{LONG}", 1000)
        watchers = [stack.enter_context(Client(server.port)) for _ in range(10)]
        for watcher in watchers:
            watcher.pipeline([(Op.addWatch, "/", AddWatch.recursive), (Op.addWatch, unique_path, AddWatch.recursive),
                              (Op.exists, paths[-1], True), (Op.getChildren, unique_path, True)])
        owner.call(Op.closeSession)
        for watcher in watchers:
            watcher.send_all([(Op.removeWatches, "/", WatchType.any), (Op.removeWatches, unique_path, WatchType.any),
                              (Op.setData, unique_path, b"", -1)])
        for watcher in watchers:
            assert watcher.receive().err == Err.Ok
            seen = [(event.type, event.path) for event in watcher.events if event.type != Change.NodeDataChanged]
            deletions = [(Change.NodeDeleted, path) for path in paths]
            assert seen == [deletions[0], (Change.NodeChildrenChanged, unique_path), *deletions[1:]]
            assert watcher.receive().err == Err.Ok
            watcher.events.clear()
            assert watcher.receive().err == Err.Ok and watcher.events == []


def test_events_that_had_to_wait_obey_the_acls_of_their_time(server, unique_path):
    with Client(server.port) as owner, Client(server.port) as alice, Client(server.port) as stranger:
        create(owner, unique_path)
        hidden = make_ephemerals(owner, f"{unique_path}/{LONG}", 2000, [Acl(ALL, "digest", digest("alice:x"))])
        shown = make_ephemerals(owner, f"{unique_path}/shown", 100)
        alice.call(Op.auth, 0, "digest", b"alice:x")
        for watcher in (alice, stranger):
            watcher.call(Op.addWatch, unique_path, AddWatch.recursive)
        owner.call(Op.closeSession)
        stranger.call(Op.auth, 0, "digest", b"alice:x")
        alice.call(Op.ping)
        assert [event.path for event in alice.events] == hidden + shown
        assert [event.path for event in stranger.events] == shown


def test_a_watcher_that_reads_is_not_closed_by_more_events_than_may_wait_unread(server, unique_path):
    with Client(server.port) as owner, Client(server.port) as watcher:
        parent = f"{unique_path}{'p' * 50_000}"
        create(owner, parent)
        for _ in range(70):
            owner.call(Op.multi, [(Op.create, f"{parent}/", b"", OPEN, Mode.ephemeralSequential)] * 10)
        watcher.call(Op.addWatch, parent, AddWatch.recursive)
        owner.send(Op.closeSession)
        assert sum(len(watcher.read_event().path) for _ in range(700)) > 32 << 20
        assert watcher.call(Op.delete, parent, -1).err == Err.Ok


def test_large_reads_that_take_turns_keep_their_order_with_writes(server, unique_path):
    with ExitStack() as stack:
        clients = [stack.enter_context(Client(server.port)) for _ in range(8)]
        for number, client in enumerate(clients):
            create(client, f"{unique_path}-{number}", bytes(400_000))
        server.send_signal(signal.SIGSTOP)
        for number, client in enumerate(clients):
            path = f"{unique_path}-{number}"
            client.send_all([(Op.sync, path), *[(Op.getData, path, False)] * 4, (Op.setData, path, b"new", -1),
                             (Op.getData, path, False)])
        server.send_signal(signal.SIGCONT)
        for client in clients:
            replies = [client.receive() for _ in range(7)]
            assert [len(reply.value[0]) for reply in replies[1:5]] == [400_000] * 4 and replies[6].value[0] == b"new"


def test_a_burst_of_small_reads_does_not_queue_behind_large_ones(make_ensemble, unique_path):
    # All input comes in one turn, and the first session does not expire while the others wait for the disk.
    server = make_ensemble(1, {"ioThreads": 0, "forceSync": "no"}).servers[0]
    take_number = (Op.create, f"{unique_path}/", b"", OPEN, Mode.sequential)
    with ExitStack() as stack:
        *crowd, bystander = clients = [stack.enter_context(Client(server.port)) for _ in range(400)]
        create(bystander, unique_path, bytes(100_000))
        server.send_signal(signal.SIGSTOP)
        for client in crowd:
            client.send_all([(Op.getData, unique_path, False), take_number])
        bystander.send_all([*[(Op.exists, unique_path, False)] * 100, take_number])
        server.send_signal(signal.SIGCONT)
        last = [[client.receive() for _ in range(101 if client is bystander else 2)][-1] for client in clients]
    assert int(last[-1].value[0][-10:]) < len(crowd) // 2


def test_long_reports_name_once_all_that_lasts_while_nodes_and_watches_change(server, unique_path):
    def churn():
        with Client(server.port) as client:
            while not reports.done():
                client.pipeline([(Op.setData, path, bytes(len(paths) % 2 * 99), -1) for path in paths[::50]])
                paths.reverse()
                with Client(server.port) as passing:
                    made = make_ephemerals(passing, f"{unique_path}/x", 100)
                    passing.pipeline((Op.exists, path, True) for path in made)

    def ask():
        names = ("dump", "wchc", "wchp")
        words = [four_letter(server.port, name, 30) for name in names]
        return words, [json.loads(fetch(server.admin_port, f"/commands/{name}").text) for name in names]

    with Client(server.port) as owner, ThreadPoolExecutor() as pool:
        create(owner, unique_path)
        paths = make_ephemerals(owner, f"{unique_path}/{LONG}", 2000)
        owner.pipeline((Op.addWatch, f"{path}/unborn", AddWatch.persistent) for path in paths)
        lasting, session = sorted(paths), owner.handshake.session_id
        reports = pool.submit(ask)
        pool.submit(churn).result()
        words, (dump, by_session, by_path) = reports.result()
    for text in words:
        assert sorted(line.strip().removesuffix("/unborn") for line in text.splitlines() if LONG in line) == lasting
    assert sorted(dump["session_id_to_ephemeral_paths"][str(session)]) == lasting
    assert sorted(by_session["session_id_to_watched_paths"][str(session)]) == [f"{path}/unborn" for path in lasting]
    assert all(by_path["path_to_session_ids"][f"{path}/unborn"] == [session] for path in lasting)


def test_a_pipeline_of_many_windows_gets_every_reply(server, unique_path):
    with Client(server.port) as client:
        create(client, unique_path)
        requests = [(Op.setData, unique_path, bytes(20_000), -1), (Op.getData, unique_path, False)] * 25
        replies = client.pipeline(requests)
        assert [reply.value[1].version for reply in replies[1::2]] == list(range(1, 26))


def test_nobody_sees_half_of_a_large_sessions_end(make_ensemble):
    ensemble = make_ensemble(3)
    first, second, _ = ensemble.servers
    with Client(first.port) as owner, Client(second.port) as reader:
        create(owner, "/many")
        create(owner, "/leaf", b"kept")
        paths = make_ephemerals(owner, "/many/n", 20_000)
        reader.call(Op.sync, "/")
        owner.send(Op.closeSession)
        seen = []
        while not seen or seen[-1][1]:
            leaf, oldest, newest, parent = reader.pipeline(
                (Op.getData, path, False) for path in ("/leaf", paths[0], paths[-1], "/many"))
            assert leaf.value[0] == b"kept" and (oldest.err, newest.err) != (Err.NoNode, Err.Ok)
            seen.append((parent.value[1].pzxid, parent.value[1].numChildren))
        assert {count for _, count in seen} <= {20_000, 0} and seen[-1][0] == owner.receive().zxid
    wait_until(lambda: len({four_letter(server.port, "hash") for server in ensemble.servers}) == 1)


def test_a_watcher_that_reads_the_node_of_each_event_gets_through_a_large_step(server, unique_path):
    with Client(server.port) as owner, Client(server.port) as watcher:
        create(owner, unique_path)
        paths = make_ephemerals(owner, f"{unique_path}/{LONG}", 3000)
        watcher.call(Op.addWatch, unique_path, AddWatch.recursive)
        owner.call(Op.closeSession)
        with ThreadPoolExecutor() as pool:
            pool.submit(watcher.write, b"".join(frame(encode(1, Op.exists, path, False)) for path in paths))
            assert {watcher.read_reply(1, Op.exists).err for _ in paths} == {Err.NoNode}
        assert [event.path for event in watcher.events] == paths
