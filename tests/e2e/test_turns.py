"""What each call does on a ticket's turn, as docs/turns.md gives it."""

import signal
import time
from contextlib import ExitStack

import pytest

from harness import wait_until
from harness.wire import CREATE, OPEN, READ, Acl, Change, Client, Err, Mode, Op, digest
from serving import children, create, logged, metric

pytestmark = pytest.mark.asan

MARK = "_c_00000000-0000-4000-8000-000000000000-"


def await_turns(*servers):
    """A look waits for version 2 for only a second, and not at all before its server has heard every member."""
    for server in servers:
        with Client(server.port) as client:
            ticket = create(client, "/first-look-", mode=Mode.ephemeralSequential)
            wait_until(lambda: is_queued(client, ticket), "turns")
            client.call(Op.delete, ticket, -1)


@pytest.fixture(scope="module")
def trio(paddock_trio):
    await_turns(*paddock_trio.servers)
    return paddock_trio


@pytest.fixture
def clients(trio, unique_path):
    with ExitStack() as stack:
        three = [stack.enter_context(Client(server.port)) for server in trio.servers]
        create(three[0], unique_path)
        yield three


def queue(client, lock, name="lock-"):
    return client.call(Op.create, f"{lock}/{name}", b"", OPEN, Mode.ephemeralSequential).value[0]


def is_queued(client, ticket):
    return client.call(Op.exists, f"{ticket}/queued", False).err == Err.Ok


def has_turn(client, ticket, watch=True):
    return {Err.Ok: True, Err.NoNode: False}[client.call(Op.exists, f"{ticket}/turn", watch).err]


def release(client, ticket):
    return client.call(Op.delete, f"{ticket}/turn", -1).err


def guarded(client, ticket, path):
    parts = client.call(Op.multi, [(Op.check, f"{ticket}/turn", -1), (Op.setData, path, b"", -1)]).value[0]
    return parts[0].err


def told(client):
    event = client.events.pop(0) if client.events else client.read_event()
    return event.type, event.path


def test_only_paddock_says_queued(any_server, kind, unique_path):
    if kind == "paddock":
        await_turns(any_server)
    with Client(any_server.port) as client:
        create(client, unique_path)
        ticket = queue(client, unique_path)
        assert client.call(Op.exists, f"{ticket}/queued", False).err == (Err.Ok if kind == "paddock" else Err.NoNode)
        assert client.call(Op.getChildren, ticket, False).value[0] == []
        assert client.call(Op.getAllChildrenNumber, unique_path).value[0] == 1


def test_turns_come_in_order_with_the_tickets_stat_and_guard_writes(clients, unique_path):
    tickets = [queue(client, unique_path) for client in clients]
    assert [has_turn(*each) for each in zip(clients, tickets)] == [True, False, False]
    [stat] = clients[0].call(Op.exists, tickets[0], False).value
    assert clients[0].call(Op.exists, f"{tickets[0]}/turn", False).value == (stat,)
    assert [guarded(*each, unique_path) for each in zip(clients, tickets)] == [Err.Ok, Err.NoNode, Err.NoNode]
    assert release(clients[1], tickets[0]) == Err.NoAuth
    for at in (0, 1):
        assert release(clients[at], tickets[at]) == Err.Ok
        assert told(clients[at + 1]) == (Change.NodeCreated, f"{tickets[at + 1]}/turn")
        assert guarded(clients[at + 1], tickets[at + 1], unique_path) == Err.Ok
        assert guarded(clients[at], tickets[at], unique_path) == release(clients[at], tickets[at]) == Err.NoNode
    assert clients[2].call(Op.sync, "/").err == Err.Ok and clients[2].events == []


def test_a_waiter_that_gives_up_passes_nothing_and_one_that_is_deleted_is_told(clients, unique_path):
    holder, quitter, last = clients
    held, quit, deleted, waiting = (queue(client, unique_path) for client in (holder, quitter, quitter, last))
    assert not any(has_turn(*each) for each in ((quitter, deleted), (last, waiting)))
    assert release(quitter, quit) == holder.call(Op.delete, deleted, -1).err == Err.Ok
    assert told(quitter) == (Change.NodeDeleted, f"{deleted}/turn")
    assert last.call(Op.sync, "/").err == Err.Ok and not has_turn(last, waiting) and last.events == []
    assert has_turn(holder, held)
    holder.call(Op.closeSession)
    assert told(last) == (Change.NodeCreated, f"{waiting}/turn")


def test_one_multis_tickets_share_a_place_and_a_failed_multi_moves_none(clients, unique_path):
    first, second, third = clients
    made = first.call(Op.multi, [(Op.create, f"{unique_path}/{name}", b"", OPEN, Mode.ephemeralSequential)
                                 for name in "ab"]).value[0]
    twins = [part.value[0] for part in made]
    middle, last = queue(second, unique_path), queue(third, unique_path)
    third.call(Op.multi, [(Op.delete, middle, -1), (Op.setData, twins[0], bytes(500), -1), (Op.delete, twins[0], -1),
                          (Op.check, "/absent", -1)])
    assert all(has_turn(first, twin, False) for twin in twins) and not has_turn(second, middle)
    assert release(first, twins[1]) == Err.Ok
    assert told(second) == (Change.NodeCreated, f"{middle}/turn")
    assert set(first.call(Op.getChildren, unique_path, False).value[0]) == {path[-15:] for path in (middle, last)}


def test_a_writer_that_downgrades_keeps_its_place(clients, unique_path):
    writer, waiter, late = clients
    written, waiting = queue(writer, unique_path, f"{MARK}__WRIT__"), queue(waiter, unique_path)
    assert not has_turn(waiter, waiting)
    read = written.replace("__WRIT__", "__READ__")
    create(writer, read, mode=Mode.ephemeral)
    writer.call(Op.delete, written, -1)
    assert guarded(waiter, waiting, unique_path) == Err.NoNode and waiter.events == []
    assert late.call(Op.exists, f"{queue(late, unique_path)}/queued", False).err == Err.NoNode
    writer.call(Op.delete, read, -1)
    assert told(waiter) == (Change.NodeCreated, f"{waiting}/turn")


def test_reading_a_turn_takes_the_parents_read_and_releasing_it_nothing(clients, unique_path):
    client = clients[0]
    client.call(Op.setACL, unique_path, [Acl(CREATE, "world", "anyone"), Acl(READ, "digest", digest("a:b"))], -1)
    ticket = queue(client, unique_path)
    assert client.call(Op.exists, f"{ticket}/turn", False).err == guarded(client, ticket, ticket) == Err.NoAuth
    assert client.call(Op.delete, ticket, -1).err == Err.NoAuth
    client.call(Op.auth, 0, "digest", b"a:b")
    assert has_turn(client, ticket) and release(client, ticket) == Err.Ok


def test_the_turn_passes_while_nothing_can_commit(make_ensemble):
    ensemble = make_ensemble(3, {"electionTimeoutMs": 3000})
    await_turns(*ensemble.servers)
    leader, (near, far) = ensemble.leader(), ensemble.followers()
    with Client(near.port, timeout_ms=30_000) as holder, Client(far.port, timeout_ms=30_000) as waiter:
        create(holder, "/lock")
        held, waiting = queue(holder, "/lock"), queue(waiter, "/lock")
        assert has_turn(holder, held) and not has_turn(waiter, waiting)
        holder.call(Op.setData, "/lock", b"the holder's", -1)
        waiter.call(Op.sync, "/")  # Its server gives no turn before it has heard that this write is committed.
        leader.send_signal(signal.SIGSTOP)
        holder.send(Op.delete, f"{held}/turn", -1)
        assert told(waiter) == (Change.NodeCreated, f"{waiting}/turn")
        assert waiter.call(Op.getData, "/lock", False).value[0] == b"the holder's"
        assert len(waiter.call(Op.getChildren, "/lock", False).value[0]) == 2
        waiter.send(Op.multi, [(Op.check, f"{waiting}/turn", -1)])
        near.send_signal(signal.SIGSTOP)  # Its copy of the release may be the one that the leader lacks.
        leader.send_signal(signal.SIGCONT)
        assert waiter.receive().value[0][0].err == Err.Ok
        near.send_signal(signal.SIGCONT)
        assert holder.receive().err == Err.Ok
        assert metric(far, "paddock_turns_given_early_total") == metric(near, "cnt_paddock_turn_hold_time") == "1"
        assert metric(near, "cnt_paddock_turn_wait_time") == "1"


def test_the_queue_keeps_its_order_through_a_snapshot_and_a_move(make_ensemble):
    ensemble = make_ensemble(1, {"snapCount": 50})
    server = ensemble.servers[0]
    client = Client(server.port, timeout_ms=30_000)
    create(client, "/lock")
    tickets = [queue(client, "/lock") for _ in range(40)]
    for ticket in tickets[1::3]:
        client.call(Op.delete, ticket, -1)
    del tickets[1::3]
    client.pipeline([(Op.setData, "/lock", b"", -1)] * 200)
    logged(server, "took a snapshot")
    server.stop()
    ensemble.start()
    with client.resume() as resumed:
        asked = time.monotonic()
        if not is_queued(resumed, tickets[0]):
            assert time.monotonic() - asked > 0.9  # The first look waits a second for the disk.
            wait_until(lambda: is_queued(resumed, tickets[0]), "turns")
        resumed.call(Op.setWatches, resumed.last_zxid, [], [f"{ticket}/turn" for ticket in tickets], [])
        for ticket in tickets:
            assert told(resumed) == (Change.NodeCreated, f"{ticket}/turn")
            assert release(resumed, ticket) == Err.Ok
    assert children(server, "/lock") == set()


def test_there_are_no_turns_until_every_member_can_be_asked(make_ensemble):
    ensemble = make_ensemble(3)
    leader, absent = ensemble.leader(), ensemble.followers()[0]
    absent.kill()
    logged(leader, "lost the link")
    with Client(leader.port) as client:
        create(client, "/lock")
        ticket = queue(client, "/lock")
        assert client.call(Op.exists, f"{ticket}/queued", False).err == release(client, ticket) == Err.NoNode
        assert metric(leader, "paddock_active_version") == "1"
        ensemble.start()
        wait_until(lambda: is_queued(client, ticket), "turns")


def test_a_release_whose_ticket_was_just_deleted_does_not_pass_for_one_of_its_twins_too(clients, unique_path):
    client = clients[0]
    ticket, twin = (part.value[0] for part in client.call(Op.multi, [
        (Op.create, f"{unique_path}/{name}", b"", OPEN, Mode.ephemeralSequential) for name in "ab"]).value[0])
    assert has_turn(client, ticket, False)
    replies = client.pipeline([(Op.delete, ticket, -1), (Op.delete, f"{ticket}/turn", -1), (Op.exists, twin, False)])
    assert [reply.err for reply in replies] == [Err.Ok, Err.NoNode, Err.Ok]


def queue_and_ask_by_mark(client, lock, *between):
    """Gives the two tickets, and the answers for `queued` and `turn`."""
    creates = [(Op.create, f"{lock}/{MARK}{name}", b"", OPEN, Mode.ephemeralSequential) for name in "ab"]
    looks = [(Op.exists, f"{lock}/{MARK}/{end}", True) for end in ("queued", "turn")]
    made, *_, queued, turn = client.pipeline([(Op.multi, creates), *between, *looks])
    return [part.value[0] for part in made.value[0]], (queued.err, turn.err)


@pytest.mark.parametrize("deleted", [0, 1])
def test_a_mark_stands_for_its_tickets_until_one_of_them_goes(clients, unique_path, deleted):
    holder, waiter, _ = clients
    held, mark = queue(holder, unique_path), f"{unique_path}/{MARK}"
    assert waiter.call(Op.sync, "/").err == waiter.call(Op.exists, f"{held}/queued", False).err == Err.Ok
    twins, answers = queue_and_ask_by_mark(waiter, unique_path)
    assert answers == (Err.Ok, Err.NoNode)
    assert holder.call(Op.delete, queue(holder, unique_path, MARK), -1).err == release(holder, held) == Err.Ok
    assert told(waiter) == (Change.NodeCreated, f"{mark}/turn")
    assert waiter.call(Op.exists, f"{mark}/turn", False).value == waiter.call(Op.exists, twins[1], False).value
    holder.call(Op.delete, twins[deleted], -1)
    assert told(waiter) == (Change.NodeDeleted, f"{mark}/queued")
    assert not has_turn(waiter, mark, False)


def test_a_mark_means_nothing_if_a_write_came_before_the_first_look(clients, unique_path):
    client = clients[0]
    ticket = queue(client, unique_path)
    assert has_turn(client, ticket, False) and release(client, ticket) == Err.Ok
    twins, answers = queue_and_ask_by_mark(client, unique_path, (Op.delete, f"{unique_path}/{MARK}a0000000001", -1))
    assert answers == (Err.NoNode, Err.NoNode)
    assert client.call(Op.exists, twins[0], False).err == Err.NoNode and has_turn(client, twins[1], False)
