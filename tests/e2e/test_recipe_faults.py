"""libpaddock's locks and elections when replies, connections, sessions, nodes and memory are lost."""

import random
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import count

import pytest

from actors import (CALLBACK_THREAD, MUTEX, READ_WRITE, SEMAPHORE, SHARED, SIMPLE, TRY, Failed, await_contenders,
                    contenders, fails)
from harness import wait_until
from harness.wire import Op

pytest_plugins = ["actors"]
pytestmark = pytest.mark.asan
KINDS = {"mutex": MUTEX, "simple": SIMPLE, "semaphore": SEMAPHORE}
every_kind = pytest.mark.parametrize("lock_kind", KINDS.values(), ids=KINDS)
SHORT_SESSION_MS = 2000
CREATES, DELETES = (Op.create2, Op.multi), (Op.delete, Op.multi)  # A node with twins or a claim takes a multi.


@pytest.fixture
def path(observer, unique_path):
    """A lock whose parents exist, so that the first create is that of a contender's node."""
    observer.ensure_path(f"{unique_path}/queue/locks")
    observer.ensure_path(f"{unique_path}/queue/leases")
    return lambda lock_kind: f"{unique_path}/simple" if lock_kind == SIMPLE else f"{unique_path}/queue"


def waiting_behind(stage, lock_kind, path):
    actor, proxy = stage.behind_proxy()
    attempt = actor.lock(lock_kind, path).start(thread=2)
    if lock_kind == SEMAPHORE:
        proxy.await_request(Op.getChildren2, "leases")
    else:
        proxy.await_waits(path)
    return attempt, proxy


@every_kind
def test_any_request_or_reply_may_be_lost(stage, observer, path, lock_kind):
    actor, proxy = stage.behind_proxy()
    lock = actor.lock(lock_kind, path(lock_kind))
    for cut in (proxy.cut_reply, proxy.cut_request):
        for skip in range(2 if lock_kind == SEMAPHORE else 1):
            # The second and third cuts hit the search for the node.
            cuts = [cut(CREATES, skip=skip), cut(Op.sync), cut(Op.getChildren2)]
            grant = lock.acquire()
            assert await_contenders(observer, path(lock_kind), 1) == [grant.path]
            wait_until(lambda: all(done.is_set() for done in cuts) and grant.hold() == "sure")
            done = cut(DELETES, grant.path.encode())
            grant.release()
            assert done.is_set() and contenders(observer, path(lock_kind)) == []


@every_kind
def test_a_lost_reply_and_a_timeout_leave_no_orphan(stage, observer, path, lock_kind):
    actor, proxy = stage.behind_proxy()
    lock = actor.lock(lock_kind, path(lock_kind))
    cut = proxy.cut_reply(CREATES)
    with proxy.no_new_connections():
        attempt = lock.start(wait_ms=500)
        assert cut.wait(60)
        with fails("Unreachable", "no server reachable"):
            attempt.grant()
        assert len(contenders(observer, path(lock_kind))) == 1
    await_contenders(observer, path(lock_kind), 0)


@every_kind
def test_a_release_outlasts_its_deadline(stage, observer, path, lock_kind):
    actor, proxy = stage.behind_proxy()
    lock = actor.lock(lock_kind, path(lock_kind))
    grant = lock.acquire()
    proxy.refuse()
    with fails("OutcomeUnknown", "background"):
        grant.release(20)
    actor("close", lock.handle)
    assert grant.path in contenders(observer, path(lock_kind))
    proxy.resume()
    await_contenders(observer, path(lock_kind), 0)


def test_a_repeated_release_spares_the_simple_locks_next_holder(stage, observer, unique_path):
    actor, proxy = stage.behind_proxy()
    first = actor.lock(SIMPLE, unique_path).acquire()
    attempt, _ = waiting_behind(stage, SIMPLE, unique_path)
    cut = proxy.cut_reply(DELETES)
    with proxy.no_new_connections():
        release = actor.start("release", first.handle)
        second = attempt.grant()
        assert cut.wait(60)
    release.result(60)
    assert observer.exists(unique_path).czxid == second.token


@every_kind
@pytest.mark.tsan
def test_a_holder_hears_of_doubt_and_loss(stage, observer, path, lock_kind):
    actor, proxy = stage.behind_proxy()
    lock = actor.lock(lock_kind, path(lock_kind))
    grant = lock.acquire()
    assert grant.hold() == "sure"
    proxy.refuse()
    grant.told("doubt")
    assert grant.hold() == "doubt"
    proxy.resume()
    grant.told("sure")

    with proxy.session_ended():
        await_contenders(observer, path(lock_kind), 0)
    wait_until(lambda: actor.told[-1:] == [(str(grant.token), "lost")])
    assert actor("hold", grant.handle) == ["lost", "0"]
    if lock_kind != SEMAPHORE:
        with fails("LockLost", "session"):
            lock.acquire()
    with fails("LockLost", "session"):
        grant.release()

    actor.told.clear()
    grant = lock.acquire()
    observer.delete(grant.path)
    grant.told("lost")
    with fails("LockLost", "node was deleted"):
        grant.release()


def test_doubt_shows_while_the_callback_thread_is_busy(stage, observer, unique_path):
    actor, proxy = stage.behind_proxy()
    lock = actor.lock(MUTEX, unique_path)
    grant = lock.acquire()
    attempt = lock.start(thread=CALLBACK_THREAD)
    await_contenders(observer, unique_path, 2)
    proxy.refuse()
    wait_until(lambda: grant.hold() == "doubt")
    assert actor.told == []
    proxy.resume()
    grant.release()
    attempt.grant()


def test_a_holder_that_is_cut_off_or_frozen_doubts_before_another_gets_the_lock(stage, unique_path):
    cut_off, proxy = stage.behind_proxy(SHORT_SESSION_MS)
    frozen, other = stage.actor(session_ms=SHORT_SESSION_MS), stage.actor()
    grants = [actor.lock(MUTEX, f"{unique_path}/{name}").acquire() for name, actor in enumerate([cut_off, frozen])]
    frozen.process.send_signal(signal.SIGSTOP)
    try:
        proxy.silence()
        safe_until_ms = int(cut_off("hold", grants[0].handle)[1])
        other.lock(MUTEX, f"{unique_path}/0").acquire()
        assert time.monotonic() * 1000 > safe_until_ms
        assert cut_off.told[0] == (str(grants[0].token), "doubt")
        other.lock(MUTEX, f"{unique_path}/1").acquire()
        first_look = frozen.start("hold", grants[1].handle)
    finally:
        frozen.process.send_signal(signal.SIGCONT)
        proxy.resume()
    assert first_look.result(60)[0] != "sure"


def test_a_holder_that_was_frozen_for_two_thirds_of_the_timeout_does_not_wake_up_sure(stage, unique_path):
    """Several, since a holder's first look races with its network thread, which raises the doubt too."""
    holders = [stage.behind_proxy(SHORT_SESSION_MS) for _ in range(8)]
    grants = [actor.lock(MUTEX, f"{unique_path}/{name}").acquire() for name, (actor, _) in enumerate(holders)]
    for _, proxy in holders:
        proxy.silence()
    safe_until_ms = max(int(grant.actor("hold", grant.handle)[1]) for grant in grants)
    try:
        for actor, _ in holders:
            actor.process.send_signal(signal.SIGSTOP)
        wait_until(lambda: time.monotonic() * 1000 > safe_until_ms - SHORT_SESSION_MS / 6 + 1)
        first_looks = [grant.actor.start("hold", grant.handle) for grant in grants]
    finally:
        for actor, _ in holders:
            actor.process.send_signal(signal.SIGCONT)
    for hold, until_ms in (look.result(60) for look in first_looks):
        assert hold != "sure" or int(until_ms) > safe_until_ms  # An answer may have been on its way.
    for _, proxy in holders:
        proxy.resume()


def test_a_holder_whose_answers_come_late_is_told_of_doubt_though_the_connection_stays(stage, unique_path):
    session_ms = 6000  # A server that stalls for a third of it closes the connection.
    actor, proxy = stage.behind_proxy(session_ms)
    grant = actor.lock(MUTEX, f"{unique_path}/lock").acquire()
    election = actor.one("join", f"{unique_path}/election", "me")
    actor.await_told((actor.one("lead", election),))

    # All these are sent now, and answered one by one over two timeouts.
    proxy.reply_pause_s = session_ms / 1000 / 10
    reads = [actor.start("list", f"{unique_path}/none", thread=thread) for thread in range(2, 22)]
    wait_until(lambda: len(actor.told) >= 2 or all(read.done() for read in reads))
    assert set(actor.told) == {(str(grant.token), "doubt"), ("0",)}

    proxy.reply_pause_s = 0
    wait_until(lambda: (str(grant.token), "sure") in actor.told and actor.one("leader_token", election) != "0")
    assert [read.result(60) for read in reads] == [[]] * len(reads) and proxy.accepted == 1


@every_kind
def test_a_waiter_survives_a_reconnect_and_a_lost_session(stage, observer, path, lock_kind):
    lock = stage.actor().lock(lock_kind, path(lock_kind))
    grant = lock.acquire()
    attempt, proxy = waiting_behind(stage, lock_kind, path(lock_kind))
    places = contenders(observer, path(lock_kind))
    proxy.refuse()
    grant.release()
    proxy.resume()
    second = attempt.grant()
    assert second.path in places

    attempt, proxy = waiting_behind(stage, lock_kind, path(lock_kind))
    session = attempt.actor.one("session")
    with proxy.session_ended():
        await_contenders(observer, path(lock_kind), 1)
    second.release()
    third = attempt.grant()
    assert await_contenders(observer, path(lock_kind), 1) == [third.path]
    assert lock_kind == SIMPLE or attempt.actor.one("session") != session


@pytest.mark.parametrize("lock_kind", [MUTEX, SEMAPHORE])
def test_a_waiter_whose_node_is_deleted_queues_again(stage, observer, path, lock_kind):
    grant = stage.actor().lock(lock_kind, path(lock_kind)).acquire()
    attempt, _ = waiting_behind(stage, lock_kind, path(lock_kind))
    deleted = set(contenders(observer, path(lock_kind))) - {grant.path}
    with observer.transaction() as transaction:
        for node in deleted:
            transaction.delete(node)
    grant.release()
    second = attempt.grant()
    assert second.path not in deleted and await_contenders(observer, path(lock_kind), 1) == [second.path]


def test_nodes_of_a_session_that_only_the_client_has_lost_are_removed(stage, observer, unique_path):
    actor, proxy = stage.behind_proxy()
    lock = actor.lock(MUTEX, unique_path)
    grant = lock.acquire()
    attempt = lock.start(thread=2)
    await_contenders(observer, unique_path, 2)
    proxy.disown()
    second = attempt.grant()
    assert grant.hold() == "lost" and contenders(observer, unique_path) == [second.path]
    assert observer.exists(second.path).ephemeralOwner == int(actor.one("session"))


@every_kind
def test_a_guarded_write_lands_only_under_the_lock(stage, observer, unique_path, path, lock_kind):
    actor, proxy = stage.behind_proxy()
    grant = actor.lock(lock_kind, path(lock_kind)).acquire()
    actor("guarded_set", grant.handle, unique_path, "first")
    with fails("NoNode"):
        actor("guarded_set", grant.handle, f"{unique_path}/absent", "")
    # The holder has not heard of the loss when it writes.
    proxy.refuse()
    grant.told("doubt")
    write = actor.start("guarded_set", grant.handle, unique_path, "second")
    observer.delete(grant.path)
    proxy.resume()
    with fails("LockLost"):
        write.result(60)
    assert observer.get(unique_path)[0] == b"first"


@pytest.mark.tsan
def test_a_leader_steps_down_in_doubt_and_stands_again_after_loss(stage, observer, unique_path):
    (actor, proxy), rival = stage.behind_proxy(), stage.actor()
    election = actor.one("join", unique_path, "me")
    token = actor.one("lead", election)
    actor.await_told((token,))
    other = rival.one("join", unique_path, "rival")
    proxy.refuse()
    actor.await_told(("0",))
    assert actor.one("leader_token", election) == rival.one("leader_token", other) == "0"
    proxy.resume()
    actor.await_told((token,))

    with proxy.session_ended():
        rival("lead", other)
    await_contenders(observer, unique_path, 2)
    assert rival("list", unique_path) == ["candidate holds rival", "candidate waits me"]
    rival("leave", other)
    later = actor.one("lead", election)
    actor.await_told(("0",), (later,))
    assert int(later) > int(token)


@pytest.mark.parametrize("lock_kind", [MUTEX, SIMPLE, READ_WRITE, SEMAPHORE])
@pytest.mark.tsan
def test_threads_that_time_out_at_random_exclude_each_other(stage, observer, unique_path, lock_kind):
    actor, proxy = stage.behind_proxy()
    lock = actor.lock(lock_kind, unique_path)
    inside = []

    def contend(thread):
        dice = random.Random(thread)
        for _ in range(15):
            flags = dice.choice([0, TRY]) | dice.choice([0, SHARED if lock_kind == READ_WRITE else 0])
            try:
                grant = lock.acquire(flags, dice.choice([0, 1, 3, 10, 60_000]), thread)
            except Failed as error:
                assert error.status in ("Taken", "Timeout", "Unreachable")
                continue
            inside.append(flags & SHARED)
            grant.actor("hold", grant.handle, thread=thread)
            company = list(inside)
            assert len(company) == 1 or all(company)
            inside.remove(flags & SHARED)
            if dice.random() < 0.1:
                proxy.cut()
            with suppress(Failed):
                grant.release(dice.choice([0, 60_000]))

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(contend, range(2, 10)))
    lock.acquire().release()
    await_contenders(observer, unique_path, 0)


@pytest.mark.parametrize("kind", ["paddock"], indirect=True)
def test_any_allocation_may_fail(stage, observer, unique_path):
    actor = stage.actor()
    actor("session")

    def use_everything():
        for name, lock_kind in KINDS.items():
            lock = actor.lock(lock_kind, f"{unique_path}/{name}")
            yield "close", lock.handle
            lock.acquire()
        yield "leave", actor.one("join", f"{unique_path}/election", "me")
        actor("list", f"{unique_path}/semaphore")
        yield "unregister", actor.one("register_address", f"{unique_path}/service/id", "host", 1)
        discovery = actor.one("discover", f"{unique_path}/service")
        yield "undiscover", discovery
        assert actor("instances", discovery) == ["id host 1 0 0"]

    for allocations in count(0, 3):
        actor("starve", allocations)
        closers = []
        try:
            closers.extend(use_everything())
        except Failed as error:
            assert error.status == "NoMemory"
        for closer in closers:
            actor(*closer)
        if actor.one("starve", -1) == "0":
            break
        await_contenders(observer, unique_path, 0)
    assert allocations > 100
