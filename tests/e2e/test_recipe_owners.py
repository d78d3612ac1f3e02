"""What an owner sends before it hears that it is one no longer: a simple lock, a registration, a leader."""

import signal
import time
import uuid
from contextlib import suppress

import pytest
from kazoo.exceptions import NoNodeError
from kazoo.security import OPEN_ACL_UNSAFE, make_acl

from actors import SIMPLE, await_contenders, fails
from harness import wait_until
from harness.wire import Op

pytest_plugins = ["actors"]
pytestmark = pytest.mark.asan
every_successor = pytest.mark.parametrize("successor", ["libpaddock", "in-a-chroot", "kazoo"])


def claims(observer, actor):
    session = int(actor.one("session"))
    paths = []
    for folder in (f"/zookeeper/{name}" for name in observer.get_children("/zookeeper") if name.startswith("claim-")):
        with suppress(NoNodeError):  # It goes with its claim.
            paths += (f"{folder}/{name}" for name in observer.get_children(folder))
    return [path for path in paths if (stat := observer.exists(path)) and stat.ephemeralOwner == session]


@pytest.fixture
def replace_node(stage, observer, unique_path):
    """Deletes the node with its parent, and has another make them again. Gives its czxid."""
    def replace(successor, take):
        observer.delete(f"{unique_path}/parent", recursive=True)
        if successor == "kazoo":
            observer.create(f"{unique_path}/parent/node", b"new", ephemeral=True, makepath=True)
        elif successor == "in-a-chroot":
            take(stage.actor(stage.server.address + unique_path), "/parent/node")
        else:
            take(stage.actor(), f"{unique_path}/parent/node")
        return observer.exists(f"{unique_path}/parent/node").czxid
    observer.create(unique_path, b"untouched")
    return replace


@every_successor
@pytest.mark.parametrize("late", ["write", "release"])
def test_a_simple_locks_old_holder_cannot_touch_the_next(stage, observer, unique_path, replace_node, successor, late):
    actor, proxy = stage.behind_proxy()
    grant = actor.lock(SIMPLE, f"{unique_path}/parent/node").acquire()
    actor("guarded_set", grant.handle, unique_path, "held")
    with proxy.slow_link() as under_way:
        sent = (actor.start("release", grant.handle) if late == "release" else
                actor.start("guarded_set", grant.handle, unique_path, "late"))
        assert under_way.wait(60)
        czxid = replace_node(successor, lambda other, path: other.lock(SIMPLE, path).acquire())
    if late == "write":
        with fails("LockLost"):
            sent.result(60)
    else:
        sent.result(60)
    assert observer.get(unique_path)[0] == b"held" and observer.exists(grant.path).czxid == czxid
    wait_until(lambda: claims(observer, actor) == [])


@every_successor
@pytest.mark.parametrize("late", ["set", "unregister"])
def test_a_registrations_old_owner_cannot_touch_the_next(stage, observer, unique_path, replace_node, successor, late):
    actor, proxy = stage.behind_proxy()
    path = f"{unique_path}/parent/node"
    registration = actor.one("register", path, "old")
    proxy.await_request(Op.getChildren2, path)
    actor("list", f"{unique_path}/none")  # So it has had the answer.
    with proxy.slow_link() as under_way:
        sent = actor.start("set", registration, "late", 0) if late == "set" else actor.start(late, registration)
        assert under_way.wait(60)
        czxid = replace_node(successor, lambda other, path: other("register", path, "new"))
    sent.exception(60)
    actor("list", f"{unique_path}/none")
    data, stat = observer.get(path)
    assert (data, stat.czxid) == (b"new", czxid)


def test_a_simple_lock_outlasts_a_write_to_its_node_and_the_loss_of_its_claim(stage, observer, unique_path):
    observer.create(unique_path)
    actor = stage.actor()
    lock = actor.lock(SIMPLE, f"{unique_path}/lock")
    for meddle in (lambda: observer.set(grant.path, b"note"), lambda: observer.delete(*claims(observer, actor))):
        grant = lock.acquire()
        meddle()
        actor("guarded_set", grant.handle, unique_path, str(grant.token))
        assert int(observer.get(unique_path)[0]) == grant.token
        grant.release()
        assert not observer.exists(grant.path) and claims(observer, actor) == []


def test_they_work_where_claims_are_forbidden(stage, observer, unique_path):
    actor = stage.actor()
    observer.set_acls("/zookeeper", [make_acl("world", "anyone", read=True, admin=True)])
    try:
        actor.lock(SIMPLE, f"{unique_path}/lock").acquire().release()
        registration = actor.one("register", f"{unique_path}/instance", "one")
        actor("set", registration, "two")
        assert observer.get(f"{unique_path}/instance")[0] == b"two"
        actor("unregister", registration)
    finally:
        observer.set_acls("/zookeeper", OPEN_ACL_UNSAFE)
    await_contenders(observer, unique_path, 0)


def test_a_frozen_leaders_write_does_not_land_in_a_later_term(stage, observer, unique_path):
    observer.create(unique_path)
    path = f"{unique_path}/election"
    frozen, rival = stage.actor(session_ms=4000), stage.actor()
    election = frozen.one("join", path, "frozen")
    token = frozen.one("lead", election)
    frozen("leader_set", election, token, unique_path, "first")
    other = rival.one("join", path, "rival")
    safe_until_ms = int(frozen.one("leads_until", election, token))
    assert safe_until_ms > 0 and rival("leads_until", other, 0) == ["0"]
    frozen.process.send_signal(signal.SIGSTOP)
    try:
        rival_token = rival.one("lead", other)
        assert time.monotonic() * 1000 > safe_until_ms
        rival("leader_set", other, rival_token, unique_path, "second")
        late = frozen.start("leader_set", election, token, unique_path, "late")
    finally:
        frozen.process.send_signal(signal.SIGCONT)
    assert late.exception(60).status in ("LockLost", "OutcomeUnknown")
    rival("leave", other)
    frozen("lead", election)
    with fails("LockLost", token):
        frozen("leader_set", election, token, unique_path, "of the old term")
    assert frozen("leads_until", election, token) == ["0"] and observer.get(unique_path)[0] == b"second"


def test_the_servers_refuse_the_write_of_a_leader_that_has_not_heard_of_its_end(stage, observer, unique_path):
    actor, proxy = stage.behind_proxy()
    election = actor.one("join", unique_path, "me")
    token = actor.one("lead", election)
    with proxy.slow_link():
        late = actor.start("leader_set", election, token, unique_path, "late")
        observer.delete(*await_contenders(observer, unique_path, 1))
    with fails("LockLost"):
        late.result(60)
    assert observer.get(unique_path)[0] == b""


@pytest.mark.tsan
def test_an_observer_hears_of_each_leader(stage, observer, unique_path):
    (bystander, proxy), candidates = stage.behind_proxy(), stage.actor()
    bystander("observe", unique_path)
    bystander.await_told(("nobody", "0"))
    observer.create(f"{unique_path}/item-", sequence=True, makepath=True)
    first, second, third = (candidates.one("join", unique_path, name) for name in ("甲", "b", "c"))
    bystander.await_told(("甲", candidates.one("lead", first)))
    candidates("leave", first)
    bystander.await_told(("b", candidates.one("lead", second)))
    proxy.refuse()
    candidates("leave", second)
    proxy.resume()
    bystander.await_told(("c", candidates.one("lead", third)))
    candidates("leave", third)
    bystander.await_told(("nobody", "0"))


def test_an_observer_does_not_take_the_second_for_a_leader_that_it_may_not_read(stage, observer, unique_path):
    bystander, candidate = stage.actor(), stage.actor()
    first = candidate.one("join", unique_path, "first")
    bystander("observe", unique_path)
    bystander.await_told(("first", candidate.one("lead", first)))
    hidden = observer.create(f"{unique_path}/_c_{uuid.uuid4()}-latch-", ephemeral=True, sequence=True,
                             acl=[make_acl("world", "anyone", admin=True)])
    last = candidate.one("join", unique_path, "last")
    wait_until(lambda: len(observer.get_children(unique_path)) == 3)
    candidate("leave", first)
    bystander.await_told(("nobody", "0"))
    observer.delete(hidden)
    bystander.await_told(("last", candidate.one("lead", last)))
