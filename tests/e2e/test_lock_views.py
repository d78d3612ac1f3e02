"""The console and the shell's `locks` name the same holders and waiters as the real clients that contend."""

import json
import threading
import time
from contextlib import suppress

import pytest
from kazoo.exceptions import CancelledError

from actors import MUTEX, READ_WRITE, SEMAPHORE, SHARED, SIMPLE, Actor, Stage, curator_command, kazoo_client
from admin_port import ADMIN, call
from command_line import CommandLine
from harness import APACHE, wait_until
from harness.wire import OPEN, Client, Mode, Op

pytestmark = [pytest.mark.asan, pytest.mark.filterwarnings("ignore:isSet")]


@pytest.fixture(scope="module")
def console_server(make_module_ensemble):
    return make_module_ensemble(1, ADMIN).servers[0]


@pytest.fixture
def server(kind, request):
    return request.getfixturevalue("apache_server" if kind == APACHE else "console_server")


class Views:
    """Both of them on Paddock, and the shell alone on Apache ZooKeeper."""

    def __init__(self, cli):
        self.cli, self.server, self.zk = cli, cli.server, cli.zk
        self.on_paddock = cli.server.program != APACHE

    def shell(self, path):
        status, out, err = self.cli.run("shell", "--json", "locks", path)
        assert status == 0, err
        return {lock["path"]: lock for lock in json.loads(out)["locks"]}

    def console(self, text):
        return call(self.server, "locks", text=text)["locks"]

    def each(self, path, field):
        yield {path: (lock.get("kind"), *([one.get(field) for one in lock[side]] for side in ("holders", "waiters")))
               for path, lock in self.shell(path).items()}
        if self.on_paddock:
            yield {path: (lock["kind"], *([one.get(field) for one in lock["contenders"] if one["holds"] == holds]
                                          for holds in (True, False)))
                   for path, lock in self.console(path).items()}

    def show(self, path, expected, field="label"):
        """`expected` has the kind, the holders and the waiters of each lock."""
        with suppress(TimeoutError):
            wait_until(lambda: all(shown == expected for shown in self.each(path, field)), timeout=10)
            return
        for shown in self.each(path, field):
            assert shown == expected

    def wait_for(self, recipe):
        """A recipe of kazoo's waits in the background until the test ends."""
        def acquire():
            with suppress(CancelledError):
                recipe.acquire()
        thread = threading.Thread(target=acquire, daemon=True)
        thread.start()
        self.cli.callback(thread.join, 1)
        self.cli.callback(recipe.cancel)


def at_the_gate(label):
    """kazoo's semaphore gives its gate the label as bytes, which the gate spells as Python does."""
    return str(label.encode())


@pytest.fixture
def views(paddock, server, tmp_path):
    with CommandLine(paddock, server, tmp_path) as cli:
        yield Views(cli)


@pytest.fixture
def stage(binary, server):
    with Stage(binary("recipes-actor"), server) as made:
        yield made


def test_kazoos_locks(views, unique_path):
    zk, mutex, shared = views.zk, f"{unique_path}/m", f"{unique_path}/rw"
    zk.Lock(mutex, "ann").acquire()
    views.wait_for(zk.Lock(mutex, "bob"))
    for name in ("cy", "di"):
        zk.ReadLock(shared, name).acquire()
    views.wait_for(zk.WriteLock(shared, "ed"))
    views.show(unique_path, {mutex: ("mutex", ["ann"], ["bob"]), shared: ("read-write lock", ["cy", "di"], ["ed"])})


def test_kazoos_semaphore(views, unique_path):
    path = f"{unique_path}/pool"
    ann, bob, cy = (views.zk.Semaphore(path, name, max_leases=2) for name in ("ann", "bob", "cy"))
    ann.acquire()
    views.show(unique_path, {path: ("semaphore", ["ann"], [])})
    bob.acquire()
    views.wait_for(cy)
    for asked in (unique_path, path, f"{path}-__lock__"):
        views.show(asked, {path: ("semaphore", ["ann", "bob"], [at_the_gate("cy")])})
    ann.release()
    views.show(path, {path: ("semaphore", ["bob", "cy"], [])})


def test_a_persistent_lock_of_kazoos_is_shown_when_its_owner_has_gone(views, unique_path):
    with kazoo_client(views.server.address) as owner:
        owner.Lock(unique_path, "stuck").acquire(ephemeral=False)
    views.show(unique_path, {unique_path: ("mutex", ["stuck"], [])})
    assert " persistent " in views.cli.run("shell", "locks", unique_path)[1]


def test_what_is_no_lock_and_what_is_one_of_one_node(views, unique_path):
    def create(path, **how):
        return views.zk.create(f"{unique_path}/{path}", b"me", makepath=True, **how)

    for path in ("services/web-1767067900", "services/plain", "lock-service/a", "blocks/clock", "ids/" + "0" * 32):
        create(path, ephemeral=True)
    for path in ("services/web-", "services/block-", "services/release-"):
        create(path, ephemeral=True, sequence=True)
    create("locks/jobs/item-", sequence=True)
    create("locks/jobs/web-1767067900", ephemeral=True)
    expected = {create(path, ephemeral=True): ("simple lock", ["me"], [])
                for path in ("job.lock", "locks/report", "ha/ActiveStandbyElectorLock")}
    for _ in range(2):
        create("scheduler/n_", ephemeral=True, sequence=True)
    views.show(unique_path, {**expected, f"{unique_path}/scheduler": ("queue", ["me"], ["me"])})
    views.show(f"{unique_path}/services", {})
    named = f"{unique_path}/services/plain"
    views.show(named, {named: ("simple lock", ["me"], [])})


def test_our_own_recipes(views, stage, unique_path):
    """Each contender is listed once, however many nodes it has."""
    actor = stage.actor()
    mutex, shared, pool, election = (f"{unique_path}/{name}" for name in ("m", "rw", "pool", "e"))
    grants = [actor.lock(kind, path, label="ann").acquire()
              for kind, path in ((MUTEX, mutex), (SEMAPHORE, pool))]
    writer = actor.lock(READ_WRITE, shared, label="ann")
    grants += [writer.acquire(), writer.acquire(SHARED)]
    attempts = [actor.lock(MUTEX, mutex, label="bob").start(thread=2),
                actor.lock(SEMAPHORE, pool, label="bob").start(thread=3),
                actor.lock(READ_WRITE, shared, label="bob").start(SHARED, thread=4)]
    for name in ("ann", "bob"):
        actor("join", election, name)
    views.show(unique_path, {mutex: ("mutex", ["ann"], ["bob"]), pool: ("semaphore", ["ann"], ["bob"]),
                             shared: ("read-write lock", ["ann", "ann"], ["bob"]),
                             election: ("election", ["ann"], ["bob"])})
    for part in ("locks", "leases"):
        views.show(f"{pool}/{part}", {pool: ("semaphore", ["ann"], ["bob"])})
    for grant in grants:
        grant.release()
    for attempt in attempts:
        attempt.grant().release()


@pytest.mark.parametrize("kind", ["paddock"])
def test_kazoos_reader_waits_behind_ours_and_our_next_passes_it(views, stage, unique_path):
    actor = stage.actor()
    grants = [actor.lock(READ_WRITE, unique_path, label="ann").acquire(SHARED)]
    reader = views.zk.ReadLock(unique_path, "bob")
    views.wait_for(reader)
    views.show(unique_path, {unique_path: ("read-write lock", ["ann"], ["bob"])})
    grants.append(actor.lock(READ_WRITE, unique_path, label="cy").acquire(SHARED))
    views.show(unique_path, {unique_path: ("read-write lock", ["ann", "cy"], ["bob"])})
    assert not reader.is_acquired
    before_turn = time.time_ns() // 10**6
    for grant in grants:
        grant.release()
    wait_until(lambda: reader.is_acquired)
    [holder] = views.shell(unique_path)[unique_path]["holders"]
    assert holder["asked"] < before_turn <= holder["granted"]


def test_the_waiters_of_a_simple_lock(views, stage, unique_path):
    actors = [stage.actor() for _ in range(2)]
    holder, waiter = (hex(int(actor.one("session")) % 2**64) for actor in actors)
    grant = actors[0].lock(SIMPLE, unique_path).acquire()
    attempt = actors[1].lock(SIMPLE, unique_path).start()
    views.show(unique_path, {unique_path: ("simple lock", [holder], [waiter] * views.on_paddock)}, "session")
    views.show("/zookeeper", {})
    assert views.shell(unique_path)[unique_path]["allWaitersKnown"] == views.on_paddock
    status, out, err = views.cli.run("shell", "locks", unique_path)
    assert (status, "waiters unknown" in out, " client " in out, err) == (0, not views.on_paddock, views.on_paddock, "")
    grant.release()
    attempt.grant().release()


@pytest.mark.parametrize("kind", ["paddock"])
def test_curators_recipes(views, source_dir, tmp_path, unique_path):
    curator = Actor(curator_command(source_dir, tmp_path), views.server.address)
    views.cli.callback(curator.finish)
    threads = iter(range(2, 30))
    attempts, expected = [], {}

    def contend(name, recipe, kind, holds, waits):
        """Each contender is its flags. The nodes' own order is what the views must show."""
        path = f"{unique_path}/{name}"
        lock = curator.lock(recipe, path, leases=2)
        for flags in holds:
            lock.acquire(flags, thread=next(threads))
        for count, flags in enumerate(waits, 1):
            attempts.append(lock.start(flags, thread=next(threads)))
            expected[path] = kind, [True] * len(holds), [False] * count
            wait_until(lambda: len(views.shell(path)[path]["waiters"]) == count)

    contend("m", MUTEX, "mutex", [0], [0, 0])
    contend("rw", READ_WRITE, "read-write lock", [SHARED, SHARED], [0, SHARED])
    contend("pool", SEMAPHORE, "semaphore", [0, 0], [0, 0])
    latches = [curator.one("join", f"{unique_path}/latch", name) for name in ("ann", "bob")]
    wait_until(lambda: len(views.cli.children(f"{unique_path}/latch")) == 2)
    assert all(attempt.waits() for attempt in attempts)
    shown = views.console(unique_path)
    assert shown.pop(f"{unique_path}/latch")["contenders"][0]["label"] == curator.one("leader_id", latches[0])
    assert {path: (lock["kind"], [True] * lock["holders"], [False] * lock["waiters"])
            for path, lock in shown.items()} == expected
    assert not any(lock["mixed"] for lock in shown.values())

    assert views.zk.Lock(f"{unique_path}/m").acquire(blocking=False), "kazoo does not see Curator's mutex"
    assert views.console(unique_path)[f"{unique_path}/m"]["mixed"]
    assert "a waiter may hold it too" in views.cli.run("shell", "locks", f"{unique_path}/m")[2]


@pytest.mark.parametrize("kind", ["paddock"])
def test_many_readers_hold_and_none_waits(views, unique_path):
    for _ in range(160):
        views.zk.ReadLock(unique_path).acquire()
    lock = views.console(unique_path)[unique_path]
    assert (lock["holders"], lock["waiters"], len(lock["contenders"])) == (160, 0, 50)
    views.wait_for(views.zk.WriteLock(unique_path, "writer"))
    wait_until(lambda: views.console(unique_path)[unique_path]["contenders"][-1]["label"] == "writer")
    assert [one["connection"] for one in views.shell(unique_path)[unique_path]["holders"]] == ["connected"] * 160


@pytest.mark.parametrize("kind", ["paddock"])
@pytest.mark.parametrize("recipe", ["Lock", "Semaphore"])
def test_a_holder_holds_since_its_turn_came_and_not_since_it_asked(views, unique_path, recipe):
    def now_ms():
        """Later than all that has happened, and earlier than all that will."""
        start = time.time_ns() // 10**6
        wait_until(lambda: time.time_ns() // 10**6 > start + 1)
        return start + 1

    first, second, third = (getattr(views.zk, recipe)(f"{unique_path}/job", name) for name in ("ann", "bob", "cy"))
    shown, waiting = {"Lock": ("mutex", "bob"), "Semaphore": ("semaphore", at_the_gate("bob"))}[recipe]
    first.acquire()
    before_asking = now_ms()
    views.wait_for(second)
    views.show(unique_path, {f"{unique_path}/job": (shown, ["ann"], [waiting])})
    before_turn = now_ms()
    first.release()
    wait_until(lambda: second.is_acquired)
    views.show(unique_path, {f"{unique_path}/job": (shown, ["bob"], [])})
    after_turn = now_ms()
    assert not third.acquire(blocking=False)
    for holder in (views.shell(unique_path)[f"{unique_path}/job"]["holders"][0],
                   views.console(unique_path)[f"{unique_path}/job"]["contenders"][0]):
        assert before_asking < holder["asked"] < before_turn < holder["granted"] < after_turn


def test_a_stuck_lock_is_found_in_a_tree_too_large_to_walk(make_ensemble):
    server = make_ensemble(1, ADMIN).servers[0]
    with Client(server.port) as client, kazoo_client(server.address) as owner:
        client.call(Op.create, "/wide", b"", OPEN, Mode.persistent)
        for _ in range(11):
            client.call(Op.multi, [(Op.create, "/wide/job-", b"", OPEN, Mode.sequential)] * 10000)
        owner.Lock("/zz/stuck").acquire(ephemeral=False)
    assert list(call(server, "locks")["locks"]) == ["/zz/stuck"]
    view = call(server, "locks", text="/zz")
    assert (list(view["locks"]), view["complete"], view["wholeTree"]) == (["/zz/stuck"], True, False)
