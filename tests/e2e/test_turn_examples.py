"""The locks for Java, Python and Go in examples/: alone, through lost connections, and beside other libraries'."""

import json
import os
import re
import select
import subprocess
import sys
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

from actors import CLASSPATH, MUTEX, Actor, SessionProxy, await_contenders, contenders, kazoo_client
from command_line import PATIENCE, Running
from harness import QUICK_JVM, four_letter, wait_until
from harness.wire import Op
from programs import output

pytestmark = pytest.mark.filterwarnings("ignore:isSet")  # within kazoo
LANGUAGES = ["java", "python", "go"]
LEADER_KILLS = 3
GRANTS_EACH = 10


@pytest.fixture(scope="module")
def programs(source_dir, tmp_path_factory):
    """The command for each example, and for the tests' own Java."""
    made, examples, tests = tmp_path_factory.mktemp("examples"), source_dir / "examples", source_dir / "tests/e2e"
    # Debian's jars name others, and annotations, that are not installed.
    output("javac", *(f"-J{flag}" for flag in QUICK_JVM), "-proc:none", "-Xlint:all,-path,-classfile", "-Werror",
           "-cp", CLASSPATH, "-d", made, examples / "TurnLock.java", tests / "TurnLockChecks.java",
           tests / "recipes/CuratorActor.java")
    output("go", "build", "-o", made / "go", examples / "turn_lock.go", GO111MODULE="off", GOPATH="/usr/share/gocode")
    java = ["java", *QUICK_JVM, "-ea", "-cp", f"{made}:{CLASSPATH}"]
    return {"java": [*java, "TurnLock"], "python": [sys.executable, examples / "turn_lock.py"], "go": [made / "go"],
            "checks": [*java, "TurnLockChecks"], "curator": [*java, "CuratorActor"]}


class Example(Running):
    def __init__(self, stack, command, servers):
        super().__init__(stack.enter_context(subprocess.Popen([*command, servers], bufsize=0, stdin=subprocess.PIPE,
                                                              stdout=subprocess.PIPE)))
        stack.callback(self.process.kill)

    def __call__(self, command):
        self.send(f"{command}\n")
        return self.line()

    def ask(self, path):
        self.send(f"acquire {path} {PATIENCE}\n")

    def token(self):
        return int(self.line().removeprefix("token "))

    def acquire(self, path):
        self.ask(path)
        return self.token()

    def release(self):
        assert self("release") == "released"


@pytest.fixture(scope="module")
def examples(programs, any_server):
    """Each has a proxy, which it is given twice, since clients pause when they have tried every address."""
    with ExitStack() as stack:
        started = {}
        for language in LANGUAGES:
            proxy = stack.enter_context(SessionProxy(any_server.port))
            started[language] = Example(stack, programs[language], f"{proxy.address},{proxy.address}")
            started[language].proxy = proxy
        yield started


@pytest.fixture(params=LANGUAGES)
def language(request):
    return request.param


@pytest.fixture
def example(examples, language):
    examples[language].proxy.requests.clear()
    return examples[language]


@pytest.fixture
def rival(examples, language):
    return examples[LANGUAGES[LANGUAGES.index(language) - 1]]


def await_turns(zk):
    """A server's first look waits for version 2 for only a second."""
    ticket = zk.create("/first-look-", ephemeral=True, sequence=True)
    wait_until(lambda: zk.exists(f"{ticket}/queued"), "turns")
    zk.delete(ticket)


@pytest.fixture(scope="module")
def zk(any_server, kind):
    with kazoo_client(any_server.address) as client:
        if kind == "paddock":
            await_turns(client)
        yield client


def sent(example, path):
    """The opcodes of its requests whose path is that one."""
    start = len(path).to_bytes(4) + path.encode()
    return [op for op, body in example.proxy.requests if body.startswith(start)]


def await_waiting(example, ticket):
    """Its last request before it waits is a read of its ticket."""
    wait_until(lambda: sent(example, ticket), "the example to wait")


def test_it_waits_for_the_holder_by_turn_or_in_curators_way(example, rival, zk, kind, unique_path):
    lock = f"{unique_path}/missing/parents"
    first = rival.acquire(lock)
    assert example(f"acquire {lock} 0") == "timeout"
    await_contenders(zk, lock, 1)
    quitter = zk.create(f"{lock}/other-", ephemeral=True, sequence=True)
    example.ask(lock)
    ticket = await_contenders(zk, lock, 3)[-1]
    await_waiting(example, ticket)
    zk.delete(quitter)
    if kind != "paddock":
        wait_until(lambda: len(sent(example, ticket)) == 2, "the example to wait again")
    assert rival(f"write {lock} still") == "written"
    assert not select.select([example.process.stdout], [], [], 0)[0]
    rival.release()
    assert first < example.token() == zk.exists(ticket).czxid
    assert rival(f"acquire {lock} 0") == "timeout"
    example.release()
    await_contenders(zk, lock, 0)
    lists = bool({Op.getChildren, Op.getChildren2} & set(sent(example, lock)))
    assert (sent(example, f"{ticket}/turn"), lists) == (([Op.exists, Op.delete], False) if kind == "paddock" else
                                                        ([], True))


def test_a_guarded_write_fails_once_the_ticket_is_gone(example, rival, zk, unique_path):
    zk.create(unique_path)
    first = example.acquire(unique_path)
    assert example(f"write {unique_path} held") == "written"
    zk.delete(*contenders(zk, unique_path))
    assert rival.acquire(unique_path) > first
    assert example(f"write {unique_path} late") == "refused"
    example.release()
    assert zk.get(unique_path)[0] == b"held"
    assert rival(f"write {unique_path} next") == "written"
    rival.release()


def test_it_finds_its_ticket_after_a_lost_reply_and_sends_a_lost_release_again(example, zk, unique_path):
    zk.create(unique_path)
    cuts = [example.proxy.cut_reply((Op.create, Op.create2), f"{unique_path}/_c_".encode()),
            example.proxy.cut_request(Op.delete, unique_path.encode())]
    token = example.acquire(unique_path)
    assert [zk.exists(ticket).czxid for ticket in contenders(zk, unique_path)] == [token]
    example.release()
    assert contenders(zk, unique_path) == [] and all(cut.wait(PATIENCE) for cut in cuts)


@pytest.mark.parametrize("lost", ["ticket", "session"])
def test_a_waiter_that_was_cut_off_queues_again(example, rival, zk, unique_path, lost):
    rival.acquire(unique_path)
    example.ask(unique_path)
    ticket = await_contenders(zk, unique_path, 2)[-1]
    await_waiting(example, ticket)
    if lost == "ticket":
        example.proxy.silence()
        zk.delete(ticket)
        example.proxy.resume()
    else:
        with example.proxy.session_ended():
            await_contenders(zk, unique_path, 1)
    wait_until(lambda: contenders(zk, unique_path)[1:], "a new ticket")
    rival.release()
    token = example.token()
    assert [zk.exists(ticket).czxid for ticket in contenders(zk, unique_path)] == [token]
    example.release()


@pytest.mark.parametrize("language", ["java"])
def test_it_does_not_hold_by_a_ticket_of_a_session_that_curator_gave_up(example, rival, zk, unique_path):
    rival.acquire(unique_path)
    example.ask(unique_path)
    ticket = await_contenders(zk, unique_path, 2)[-1]
    await_waiting(example, ticket)
    example.proxy.disown()
    wait_until(lambda: not zk.exists(ticket), "the old ticket to go")
    rival.release()
    example.token()
    example.release()


def test_it_and_kazoos_lock_exclude_each_other_if_that_is_told_the_name(example, zk, unique_path):
    with zk.Lock(unique_path):
        assert example(f"acquire {unique_path} 0") == "timeout"
    example.acquire(unique_path)
    assert not zk.Lock(unique_path, extra_lock_patterns=["-lock-"]).acquire(blocking=False)
    example.release()


def test_the_java_one_behaves_as_curators_mutex(programs, any_server, unique_path):
    output(*programs["checks"], any_server.address, unique_path[1:])


def test_locks_shows_when_a_holder_got_its_turn(programs, paddock, paddock_server, unique_path):
    def now_ms():
        """Later than all that has happened, and earlier than all that will."""
        start = time.time_ns() // 10**6
        wait_until(lambda: time.time_ns() // 10**6 > start + 1)
        return start + 1

    with ExitStack() as stack:
        zk = stack.enter_context(kazoo_client(paddock_server.address))
        await_turns(zk)
        first, second = (Example(stack, programs["go"], paddock_server.address) for _ in range(2))
        first.acquire(unique_path)
        before_asking = now_ms()
        second.ask(unique_path)
        assert zk.exists(f"{await_contenders(zk, unique_path, 2)[-1]}/queued")
        before_turn = now_ms()
        first.release()
        token = second.token()
        after_turn = now_ms()
        [lock] = json.loads(output(paddock, "shell", "--server", paddock_server.address, "--json", "locks",
                                   unique_path))["locks"]
    [holder] = lock["holders"]
    assert (holder["token"], lock["waiters"]) == (token, [])
    assert before_asking < holder["asked"] < before_turn < holder["granted"] < after_turn


class Room:
    """What the lock protects, judged without the servers."""

    def __init__(self, ledger):
        self.ledger, self.door, self.visits, self.token = ledger, threading.Lock(), Counter(), 0

    def visit(self, name, token):
        assert self.door.acquire(blocking=False), f"{name} holds the lock beside another"
        if name != "curator":  # which has no token
            assert token > self.token, name
            self.token = token
        print(name, token, file=self.ledger, flush=True)
        os.fsync(self.ledger.fileno())  # the work, long enough to meet an intruder
        self.visits[name] += 1
        self.door.release()


def test_five_libraries_never_overlap_through_leader_kills(programs, binary, make_ensemble, tmp_path):
    ensemble, over = make_ensemble(3), threading.Event()

    def contend_as_example(name, example):
        while not over.is_set():
            room.visit(name, example.acquire("/lock"))
            example.release()

    def contend_as_actor(name, actor):
        lock = actor.lock(MUTEX, "/lock")
        while not over.is_set():
            grant = lock.acquire()
            room.visit(name, grant.token)
            grant.release()

    def given_early():
        """A busy machine can cause an election at any time, during which servers have no metrics."""
        metrics = "".join(four_letter(server.port, "mntr") for server in ensemble.servers if server.running())
        return sum(map(int, re.findall(r"paddock_turns_given_early_total\t(\d+)", metrics)))

    def await_progress():
        ensemble.wait_serving()
        visits, early = room.visits.copy(), given_early()

        def done():
            for contender in running.values():
                assert not contender.done(), contender.result()
            return all(room.visits[name] >= visits[name] + GRANTS_EACH for name in running) and given_early() > early
        wait_until(done, "every contender to hold the lock, and turns to be given early")

    # The pool outlasts the processes, whose end frees its threads after a failure.
    with ThreadPoolExecutor(5) as pool, ExitStack() as stack:
        room = Room(stack.enter_context(open(tmp_path / "ledger", "w")))
        running = {name: pool.submit(contend_as_example, name, Example(stack, programs[name], ensemble.connect_string))
                   for name in LANGUAGES}
        for name, command in ("libpaddock", [binary("recipes-actor")]), ("curator", programs["curator"]):
            actor = Actor(command, ensemble.connect_string)
            stack.callback(actor.finish)
            running[name] = pool.submit(contend_as_actor, name, actor)
        stack.callback(over.set)
        await_progress()
        for _ in range(LEADER_KILLS):
            ensemble.start()
            ensemble.leader().kill()
            await_progress()
        over.set()
        for contender in running.values():
            contender.result()
        with kazoo_client(ensemble.leader().address) as zk:
            await_contenders(zk, "/lock", 0)
