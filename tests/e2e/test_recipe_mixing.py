"""Each of libpaddock's locks against each of Curator's and kazoo's, and beside nodes that are no contenders."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Callable, NamedTuple

import pytest
from kazoo.security import make_digest_acl

from actors import (MUTEX, READ_WRITE, SHARED, TRY, Actor, Failed, Stage, await_contenders, contenders, fails,
                    kazoo_client)
from command_line import CommandLine
from harness import wait_until
from harness.wire import Op

pytest_plugins = ["actors"]
pytestmark = [pytest.mark.asan, pytest.mark.filterwarnings("ignore:isSet:DeprecationWarning")]  # within kazoo
SIDES = {"mutex": (MUTEX, 0), "write": (READ_WRITE, 0), "read": (READ_WRITE, SHARED)}
THEIRS = ["curator-mutex", "curator-write", "curator-read", "kazoo-Lock", "kazoo-WriteLock", "kazoo-ReadLock"]
ROUNDS = 8


class Side(NamedTuple):
    take: Callable  # (thread, waits) -> the function that releases, or None
    shared: bool


def actor_side(actor, name, path):
    kind, flags = SIDES[name]
    lock = actor.lock(kind, path)

    def take(thread, waits=True):
        try:
            if waits:
                return lock.acquire(flags, thread=thread).release
            # Curator has no try, but looks once before it minds its deadline.
            return lock.acquire(flags | TRY, 0 if actor.is_curator else 60_000, thread).release
        except Failed as error:
            assert not waits and error.status in ("Taken", "Timeout")
            return None
    return Side(take, name == "read")


def kazoo_side(client, name, path):
    def take(_, waits=True):
        lock = getattr(client, name)(path)
        return lock.release if lock.acquire(blocking=waits, timeout=60) else None
    return Side(take, name == "ReadLock")


@pytest.fixture(scope="module")
def curator(java, brisk_server):
    actor = Actor(java, brisk_server.address)
    yield actor
    actor.finish()


@pytest.fixture
def their_side(curator, observer):
    def make(name, path):
        library, lock = name.split("-")
        return actor_side(curator, lock, path) if library == "curator" else kazoo_side(observer, lock, path)
    return make


@pytest.mark.parametrize("theirs", THEIRS)
def test_every_pair_excludes_in_both_orders(stage, observer, their_side, unique_path, theirs):
    actor = stage.actor()
    for name in SIDES:
        path = f"{unique_path}/{name}"
        ours, other = actor_side(actor, name, path), their_side(theirs, path)
        for first, second in ((ours, other), (other, ours)):
            release = first.take(2)
            beside = second.take(3, waits=False)
            # kazoo's readers cannot tell our reader's twin from a writer.
            shares = first.shared and second.shared and (theirs, second) != ("kazoo-ReadLock", other)
            assert (beside is not None) == shares, (name, first is ours)
            if beside:
                beside()
            await_contenders(observer, path, 1)
            with ThreadPoolExecutor(1) as pool:
                waiter = pool.submit(second.take, 3)
                await_contenders(observer, path, 2)
                release()
                waiter.result()()
        assert observer.get_children(path) == []


def contend(sides, rounds):
    inside, door = [], threading.Lock()

    def visit(thread, side):
        for _ in range(rounds):
            release = side.take(thread)
            with door:
                inside.append(side.shared)
                company = list(inside)
            time.sleep(0.002)  # the work, long enough to meet an intruder
            with door:
                inside.remove(side.shared)
            release()
            assert len(company) == 1 or all(company)

    with ThreadPoolExecutor(len(sides)) as pool:
        list(pool.map(visit, range(2, 2 + len(sides)), sides))


@pytest.mark.parametrize("theirs", THEIRS)
def test_every_pair_excludes_under_contention_without_deadlock(stage, their_side, unique_path, theirs):
    actor, other = stage.actor(), their_side(theirs, unique_path)
    ours = [actor_side(actor, name, unique_path) for name in SIDES]
    contend([*ours, other, other], 2 if theirs == "kazoo-ReadLock" else ROUNDS)


def test_a_waiting_reader_of_kazoos_does_not_deadlock_with_a_later_writer(stage, observer, unique_path):
    """Before 2.9 it also waits for those behind it."""
    lock = stage.actor().lock(MUTEX, unique_path)
    first, reader = lock.acquire(), observer.ReadLock(unique_path)
    with ThreadPoolExecutor(1) as pool:
        reading = pool.submit(reader.acquire, timeout=60)
        await_contenders(observer, unique_path, 2)
        last = lock.start(thread=2)
        await_contenders(observer, unique_path, 3)
        assert not reading.done()
        first.release()
        assert reading.result()
    assert last.waits()
    reader.release()
    last.grant()


@contextmanager
def command_holds(cli, *arguments):
    holder = cli.start("lock", *arguments, "--", "sh", "-c", "echo holding; read line")
    assert holder.line() == "holding"
    yield
    holder.send("\n")
    assert holder.status() == 0


@pytest.mark.parametrize("options, theirs", [((), "kazoo-Lock"), ((), "curator-write"), (("--shared",), "kazoo-Lock"),
                                             (("--shared",), "curator-mutex")])
def test_the_command_excludes_them(paddock, brisk_server, tmp_path, their_side, unique_path, options, theirs):
    other = their_side(theirs, unique_path)
    with CommandLine(paddock, brisk_server, tmp_path) as cli:
        with command_holds(cli, *options, unique_path):
            assert other.take(2, waits=False) is None
        release = other.take(2)
        assert cli.run("lock", *options, "--timeout", "0", unique_path, "--", "true")[0] == 124
        release()


def test_a_downgraded_writer_goes_on_excluding_them(stage, their_side, unique_path):
    lock = stage.actor().lock(READ_WRITE, unique_path)
    write, read = lock.acquire(), lock.acquire(SHARED)
    write.release()
    for name in ("curator-mutex", "curator-write", "kazoo-Lock", "kazoo-WriteLock"):
        assert their_side(name, unique_path).take(2, waits=False) is None, name
    read.release()


@pytest.mark.parametrize("deleted", range(3))
def test_deleting_any_one_of_a_holders_nodes_ends_the_hold_and_the_rest(stage, observer, unique_path, deleted):
    actor, proxy = stage.behind_proxy()
    grant = actor.lock(MUTEX, unique_path).acquire()
    names = sorted(observer.get_children(unique_path), key=lambda name: name[-10:])
    with proxy.slow_link() as under_way:
        write = actor.start("guarded_set", grant.handle, unique_path, "late")
        assert under_way.wait(60)
        observer.delete(f"{unique_path}/{names[deleted]}")
    with fails("LockLost"):
        write.result(60)
    grant.told("lost")
    wait_until(lambda: observer.get_children(unique_path) == [])


def used_mutex(stage, observer, path, uses):
    """After two uses it knows the server and the ACL, and so asks for its turn by its mark."""
    observer.create(path)
    actor, proxy = stage.behind_proxy()
    lock = actor.lock(MUTEX, path)
    for _ in range(uses):
        lock.acquire().release()
    proxy.requests.clear()
    return lock, proxy


@pytest.mark.parametrize("node, reconnects", [("-lock-", False), ("twin-__WRIT__", False), ("twin-__lock__", True)])
def test_a_holder_that_asked_by_its_mark_hears_of_any_node_that_goes(stage, observer, unique_path, kind, node,
                                                                     reconnects):
    lock, proxy = used_mutex(stage, observer, unique_path, 2)
    grant = lock.acquire()
    if kind == "paddock":
        assert [op for op, _ in proxy.requests if op != Op.ping] == [Op.multi, Op.getACL, Op.exists, Op.exists]
    if reconnects:
        proxy.cut()
        grant.told("doubt", "sure")
    [name] = (name for name in observer.get_children(unique_path) if node in name)
    observer.delete(f"{unique_path}/{name}")
    grant.told("lost")


@pytest.mark.parametrize("uses", [0, 2])
def test_a_waiter_whose_twin_was_deleted_does_not_hold_beside_one_who_passed_it(stage, observer, unique_path, kind,
                                                                                uses):
    lock, proxy = used_mutex(stage, observer, unique_path, uses)
    actor = lock.actor
    first = observer.Lock(unique_path)
    first.acquire()
    waiter = lock.start()
    proxy.await_waits(first.node)
    await_contenders(observer, unique_path, 2)  # It may have asked before its create was answered.
    [twin] = (name for name in observer.get_children(unique_path) if "twin-__lock__" in name)
    actor("list", unique_path, thread=2)
    second = observer.Lock(unique_path)
    with proxy.slow_link(), ThreadPoolExecutor(1) as pool:
        observer.delete(f"{unique_path}/{twin}")
        passing = pool.submit(second.acquire, timeout=60)
        await_contenders(observer, unique_path, 3)
        first.release()
        assert passing.result()
    wait_until(lambda: not waiter.waits() or sum(op == Op.multi for op, _ in proxy.requests) > 1)
    proxy.await_waits(second.node, 2 if kind == "paddock" else 1)
    assert waiter.waits()
    second.release()
    waiter.grant()


def test_a_hold_takes_two_commits(binary, make_ensemble, kind):
    """On the shared server, the expiry of an earlier test's session could take a zxid in between."""
    [server] = make_ensemble(kind=kind).servers
    with Stage(binary("recipes-actor"), server) as stage, kazoo_client(server.address) as observer:
        observer.create("/lock")
        lock = stage.actor().lock(MUTEX, "/lock")
        lock.acquire().release()
        grant = lock.acquire()
        grant.release()
        assert observer.exists("/lock").pzxid == grant.token + 1 == lock.acquire().token - 1


def test_persistent_children_that_end_in_digits_block_nobody(stage, observer, unique_path):
    for stem in ("item-", "release-", "block-", ""):
        observer.create(f"{unique_path}/{stem}", sequence=True, makepath=True)
    observer.create(f"{unique_path}/private-", sequence=True, acl=[make_digest_acl("ann", "secret", all=True)])
    with observer.transaction() as transaction:
        for _ in range(600):
            transaction.create(f"{unique_path}/job-", sequence=True)
    actor, proxy = stage.behind_proxy()
    for kind, flags in SIDES.values():
        actor.lock(kind, unique_path).acquire(flags | TRY).release()
    election = actor.one("join", unique_path, "me")
    actor("lead", election)
    waiter = actor.lock(MUTEX, unique_path).start(thread=2)
    proxy.await_waits("latch-")
    assert waiter.waits()
    actor("leave", election)
    waiter.grant()


def test_an_unknown_recipes_ephemeral_node_and_kazoos_persistent_one_do_block(stage, observer, unique_path):
    actor, proxy = stage.behind_proxy()
    lock = actor.lock(MUTEX, unique_path)
    observer.create(f"{unique_path}/item-", sequence=True, makepath=True)
    with kazoo_client(stage.server.address) as gone:
        assert gone.Lock(unique_path).acquire(ephemeral=False)
    [stuck] = (f"{unique_path}/{name}" for name in observer.get_children(unique_path) if "__lock__" in name)
    unknown = observer.create(f"{unique_path}/x-17-", sequence=True, ephemeral=True)
    waiter = lock.start()
    for blocker in (stuck, unknown):
        proxy.await_request(Op.getData, blocker)
        assert waiter.waits()
        observer.delete(blocker)
    assert [waiter.grant().path] == contenders(observer, unique_path)
