"""libpaddock's locks and elections while all goes well: order, wake-ups, arguments and listings."""

import pytest

from actors import (CALLBACK_THREAD, MUTEX, READ_WRITE, SEMAPHORE, SHARED, SIMPLE, TRY, await_contenders, contenders,
                    fails)
from harness import wait_until
from harness.wire import Op

pytest_plugins = ["actors"]
pytestmark = [pytest.mark.asan, pytest.mark.tsan]
every_kind = pytest.mark.parametrize("lock_kind", [MUTEX, SIMPLE, READ_WRITE, SEMAPHORE],
                                     ids=["mutex", "simple", "read-write", "semaphore"])


def queue_up(lock, observer, path, flags):
    """One waiter for each of `flags`, on threads 2 and up, in that order."""
    before = len(contenders(observer, path))
    attempts = []
    for number, flag in enumerate(flags, 1):
        attempts.append(lock.start(flag, thread=1 + number))
        await_contenders(observer, path, before + number)
    return attempts


def test_the_mutex_is_fair_and_its_tokens_rise(stage, observer, unique_path):
    lock = stage.actor().lock(MUTEX, f"{unique_path}/with/parents")
    grant = lock.acquire()
    assert observer.exists(grant.path).czxid == grant.token
    attempts = queue_up(lock, observer, unique_path, [0] * 5)
    while attempts:
        assert all(attempt.waits() for attempt in attempts)
        grant.release()
        grant, earlier = attempts.pop(0).grant(), grant
        assert grant.token > earlier.token
    grant.release()
    assert contenders(observer, unique_path) == []


@every_kind
def test_try_timeout_and_cancel_leave_no_node(stage, observer, unique_path, lock_kind, kind):
    grant = stage.actor().lock(lock_kind, unique_path).acquire(TRY)
    held = await_contenders(observer, unique_path, 1)
    actor, proxy = stage.behind_proxy()
    lock = actor.lock(lock_kind, unique_path)
    with fails("Taken", unique_path):
        lock.acquire(TRY)
    with fails("Timeout", unique_path):
        lock.acquire(wait_ms=50)
    assert await_contenders(observer, unique_path, 1) == held

    proxy.requests.clear()
    attempt = lock.start(thread=2)
    if (kind, lock_kind) == ("paddock", MUTEX):
        proxy.await_request(Op.exists, "/turn")
    else:
        proxy.await_request(Op.getData if lock_kind == SIMPLE else Op.getChildren2, unique_path)
    actor("cancel", lock.handle)
    with fails("Cancelled"):
        attempt.grant()
    assert await_contenders(observer, unique_path, 1) == held
    grant.release()
    with fails("Cancelled"):
        lock.acquire()
    actor.lock(lock_kind, unique_path).acquire().release()


@pytest.mark.parametrize("lock_kind", [MUTEX, SIMPLE, READ_WRITE])
def test_only_the_holding_thread_re_enters_or_releases(stage, observer, unique_path, lock_kind):
    lock = stage.actor().lock(lock_kind, unique_path)
    grant = lock.acquire()
    assert lock.acquire(TRY) == grant
    with fails("Taken"):
        lock.acquire(TRY, thread=2)
    with fails("Invalid", "another thread"):
        grant._replace(thread=2).release()
    grant.release()
    assert await_contenders(observer, unique_path, 1) == [grant.path]
    grant.release()
    assert contenders(observer, unique_path) == []


def count_events(proxies):
    return sum(len(proxy.events) for proxy in proxies)


@pytest.mark.parametrize("lock_kind", [MUTEX, SIMPLE], ids=["mutex-wakes-one", "simple-wakes-all"])
def test_wake_ups_for_each_release(stage, observer, unique_path, lock_kind, kind):
    """Counts the watch events that the server sends, to the holder too, unless they come with the reply to a turn."""
    observer.create(unique_path)
    path = f"{unique_path}/lock"
    actors, proxies = zip(*(stage.behind_proxy() for _ in range(6)))
    grant = actors[0].lock(lock_kind, path).acquire()
    waiting = {}
    for actor, proxy in zip(actors[1:], proxies[1:]):
        waiting[actor.lock(lock_kind, path).start()] = proxy
        proxy.await_waits(path)

    def settle():
        """An answer shows that the server has dealt with the requests before it, and follows earlier events."""
        for each in actors:
            each("list", f"{unique_path}/none", thread=2)

    by_turn = (kind, lock_kind) == ("paddock", MUTEX)
    for releases in range(1, len(actors)):
        settle()
        counted = list(waiting.values()) if by_turn else proxies
        before = count_events(counted)
        grant.release()
        winner = wait_until(lambda: next((attempt for attempt in waiting if not attempt.waits()), None))
        expected = 1 if lock_kind == MUTEX else len(waiting)
        grant = winner.grant()
        del waiting[winner]
        for proxy in waiting.values():
            proxy.await_waits(path, 1 if lock_kind == MUTEX else 1 + releases)
        settle()
        assert count_events(counted) - before == expected


def test_a_waiter_that_gives_up_lets_nobody_in(stage, observer, unique_path, kind):
    actor, proxy = stage.behind_proxy()
    grant = stage.actor().lock(MUTEX, unique_path).acquire()
    quitter = actor.lock(MUTEX, unique_path)
    quitter.start(thread=2)
    await_contenders(observer, unique_path, 2)
    last = actor.lock(MUTEX, unique_path).start(thread=3)
    proxy.await_waits(unique_path, 2)
    actor("cancel", quitter.handle)
    await_contenders(observer, unique_path, 2)
    if kind == "apache":
        proxy.await_request(Op.getData, grant.path, 2)
    actor("list", unique_path)
    assert last.waits()
    grant.release()
    last.grant()


def test_a_write_to_the_holders_node_lets_nobody_in(stage, observer, unique_path, kind):
    """Curator's Revoker does that."""
    grant = stage.actor().lock(MUTEX, unique_path).acquire()
    actor, proxy = stage.behind_proxy()
    attempt = actor.lock(MUTEX, unique_path).start()
    proxy.await_waits(grant.path)
    observer.set(grant.path, b"__REVOKE__")
    if kind == "apache":
        proxy.await_request(Op.getData, grant.path, 2)
    actor("list", unique_path, thread=2)
    assert attempt.waits() and grant.hold() == "sure"
    grant.release()
    attempt.grant()


def test_a_lone_waiter_lists_once_or_with_turns_never(stage, unique_path, kind):
    grant = stage.actor().lock(MUTEX, unique_path).acquire()
    actor, proxy = stage.behind_proxy()
    attempt = actor.lock(MUTEX, unique_path).start()
    proxy.await_waits(grant.path)
    grant.release()
    attempt.grant()
    assert sum(op == Op.getChildren2 and b"/_c_" not in body for op, body in proxy.requests) == (kind == "apache")


def test_readers_share_and_a_waiting_writer_holds_back_later_ones(stage, observer, unique_path):
    lock = stage.actor().lock(READ_WRITE, unique_path)
    readers = [lock.acquire(SHARED, thread=thread) for thread in (10, 11)]
    with fails("Invalid", "holds the read side"):
        lock.acquire(thread=10)
    writer, *later = queue_up(lock, observer, unique_path, [0, SHARED, SHARED])
    for reader in reversed(readers):
        assert writer.waits()
        reader.release()
    grant = writer.grant()
    assert all(attempt.waits() for attempt in later)
    grant.release()
    assert all(attempt.grant().token > grant.token for attempt in later)


def test_a_downgraded_writer_keeps_its_place(stage, observer, unique_path):
    lock = stage.actor().lock(READ_WRITE, unique_path, label="first")
    write = lock.acquire()
    actor, proxy = stage.behind_proxy()
    second = actor.lock(READ_WRITE, unique_path, label="second").start(thread=2)
    proxy.await_request(Op.getData, write.path)
    read = lock.acquire(SHARED | TRY)
    assert (read.token, read.path[-18:]) == (write.token, f"__READ__{write.path[-10:]}")
    assert actor("list", unique_path) == ["writer holds first", "reader holds first", "writer waits second"]
    write.release()
    proxy.await_request(Op.getData, read.path)
    assert second.waits()
    read.release()
    second.grant()


def test_a_mutex_and_readers_exclude_each_other(stage, unique_path):
    actor = stage.actor()
    sides = [(actor.lock(MUTEX, unique_path), 0), (actor.lock(READ_WRITE, unique_path), SHARED)]
    for (first, first_flags), (second, second_flags) in (sides, reversed(sides)):
        grant = first.acquire(first_flags)
        with fails("Taken"):
            second.acquire(second_flags | TRY)
        grant.release()


def test_a_semaphore_gives_its_leases_and_no_more(stage, observer, unique_path):
    actor = stage.actor()
    lock = actor.lock(SEMAPHORE, unique_path, leases=2, label="me")
    leases = [lock.acquire(), lock.acquire()]
    await_contenders(observer, unique_path, 2)
    third = lock.start(thread=2)
    await_contenders(observer, unique_path, 4)
    fourth = lock.start(thread=3)
    await_contenders(observer, unique_path, 5)
    assert actor("list", unique_path) == ["lease holds me"] * 2 + ["lease waits me"] * 2
    leases[1]._replace(thread=4).release()
    assert third.grant().token > leases[1].token
    await_contenders(observer, unique_path, 4)
    assert fourth.waits()
    leases[0].release()
    fourth.grant()


def test_kazoo_shares_the_queue(stage, observer, unique_path):
    theirs = observer.Lock(unique_path, "python", extra_lock_patterns=["-lock-"])
    assert theirs.acquire()
    observer.create(f"{unique_path}/no-contender")
    actor = stage.actor()
    attempt = actor.lock(MUTEX, unique_path, label="c").start(thread=2)
    await_contenders(observer, unique_path, 2)
    assert actor("list", unique_path) == ["mutex holds python", "mutex waits c"]
    assert attempt.waits()
    theirs.release()
    attempt.grant()
    assert not theirs.acquire(blocking=False)


def test_listings(stage, observer, unique_path):
    actor = stage.actor()
    assert actor("list", unique_path) == []
    actor.lock(SIMPLE, f"{unique_path}/simple").acquire()
    [simple] = actor("list", f"{unique_path}/simple")
    assert simple.startswith("simple holds ") and simple.endswith(f":{actor.process.pid}")
    observer.create(f"{unique_path}/plain", b"data", ephemeral=True)
    assert actor("list", f"{unique_path}/plain") == ["other holds data"]
    assert actor("list", unique_path) == []
    for number in range(70):
        observer.create(f"{unique_path}/many/{99 - number}__rlock__", b"%d" % number, ephemeral=True, sequence=True,
                        makepath=True)
    assert actor("list", f"{unique_path}/many") == [f"reader holds {number}" for number in range(70)]


def test_a_callback_can_wait_for_a_lock(stage, observer, unique_path):
    lock = stage.actor().lock(MUTEX, unique_path)
    grant = lock.acquire()
    attempt = lock.start(thread=CALLBACK_THREAD)
    await_contenders(observer, unique_path, 2)
    grant.release()
    attempt.grant().release()


def test_closing_releases_even_in_a_namespace_that_is_closed_too(stage, observer, unique_path):
    observer.create(unique_path)
    assert stage.actor().one("lock_in_namespace", unique_path, "/lock").startswith("/lock/_c_")
    assert observer.exists(unique_path).cversion > 0
    await_contenders(observer, unique_path, 0)


def test_a_shutdown_ends_waits(stage, observer, unique_path):
    stage.actor().lock(MUTEX, unique_path).acquire()
    actor = stage.actor()
    lock = actor.lock(MUTEX, unique_path)
    attempt = lock.start(thread=2)
    candidate = actor.start("lead", actor.one("join", unique_path, "me"), thread=3)
    await_contenders(observer, unique_path, 3)
    actor("shutdown")
    for call in (attempt.grant, candidate.result, lock.acquire, lambda: actor("cache", unique_path, 0, 1),
                 lambda: actor("register", unique_path, "")):
        with fails("Closed"):
            call()
    await_contenders(observer, unique_path, 1)


def test_refusals_name_the_cause(stage, observer, unique_path):
    actor = stage.actor()
    for arguments, cause in [((MUTEX, "relative"), "lock relative: the path must start with /"),
                             ((MUTEX, "/a/"), "must not end with /"), ((9, "/a"), "no kind of lock"),
                             ((SEMAPHORE, "/a", 0), "leases"), ((MUTEX, "/a", 2), "leases")]:
        with fails("Invalid", cause):
            actor.lock(*arguments)
    with fails("Invalid", "flags"):
        actor.lock(MUTEX, unique_path).acquire(SHARED)
    with fails("Invalid", "NULL"):
        actor("acquire", 0, 0)
    observer.create(f"{unique_path}/leaf", ephemeral=True, makepath=True)
    with fails("NodeExists", "not ephemeral"):
        actor.lock(SIMPLE, unique_path).acquire()
    with fails("NoChildrenForEphemerals", "leaf"):
        actor.lock(MUTEX, f"{unique_path}/leaf").acquire()
    with fails("NoAuth", "/zookeeper/config"):
        actor("join", "/zookeeper/config", "me")


def test_candidates_lead_in_turn(stage, unique_path):
    first, second = stage.actor(), stage.actor()
    leader, follower = first.one("join", unique_path, "甲"), second.one("join", unique_path, "乙")
    token = first.one("lead", leader)
    first.await_told((token,))
    with fails("Timeout", "waiting to lead"):
        second("lead", follower, 20)
    assert (first.one("leader_token", leader), second.one("leader_token", follower)) == (token, "0")
    assert second("list", unique_path) == ["candidate holds 甲", "candidate waits 乙"]
    first("leave", leader)
    next_token = second.one("lead", follower)
    assert int(next_token) > int(token)
    second.await_told((next_token,))
