"""Drives recipes in other processes: libpaddock's and Curator's, by the two programs in tests/e2e/recipes.

An actor is one session. It reads lines of "thread, command, arguments" with tabs between, runs each on the
thread with that number, and answers "thread, status, values". Lines that start with "!" come from callbacks.

Tests load this as a plugin for its fixtures, after importing it: PYTEST_DONT_REWRITE.
"""

import subprocess
import threading
import time
from concurrent.futures import Future
from contextlib import ExitStack, contextmanager
from typing import NamedTuple

import pytest
from kazoo.client import KazooClient
from kazoo.exceptions import NoNodeError

from harness import QUICK_JVM, free_port, wait_until
from harness.proxy import Proxy
from harness.wire import Op, encode, frame

JARS = ("zookeeper", "zookeeper-jute", "curator-client", "curator-framework", "curator-recipes",
        "curator-x-discovery", "slf4j-nop")
CLASSPATH = ":".join(f"/usr/share/java/{name}.jar" for name in JARS)
pytest_plugins = ["brisk"]

MUTEX, SIMPLE, READ_WRITE, SEMAPHORE = 1, 2, 3, 4
TRY, SHARED = 1, 2
CALLBACK_THREAD, MAIN_THREAD = 0, 1
PATIENCE_MS = 60_000
MARK_LEN = 40  # of _c_UUID-
SANITIZER_STATUSES = (1, 66)  # Their reports fail the test, and say more.
CLOSERS = {"open": "close", "join": "leave", "cache": "uncache", "register": "unregister",
           "register_address": "unregister", "discover": "undiscover", "observe": "unobserve"}


class Failed(Exception):
    def __init__(self, status, text):
        super().__init__(f"{status}: {text}")
        self.status = status


def fails(status, text=""):
    return pytest.raises(Failed, match=f"^{status}: .*{text}")


def curator_command(source_dir, classes):
    """Compiles Curator's actor into that folder."""
    subprocess.run(["javac", *(f"-J{flag}" for flag in QUICK_JVM), "-proc:none", "-cp", CLASSPATH, "-d", classes,
                    source_dir / "tests/e2e/recipes/CuratorActor.java"], check=True)
    return ["java", *QUICK_JVM, "-cp", f"{classes}:{CLASSPATH}", "CuratorActor"]


class Actor:
    def __init__(self, command, servers, session_ms=30_000):
        self.process = subprocess.Popen([*command, servers, str(session_ms)], stdin=subprocess.PIPE,
                                        stdout=subprocess.PIPE, encoding="utf-8", errors="surrogateescape")
        self.is_curator = command[0] == "java"
        self.told = []
        self._unanswered = {}
        self._open = {}
        self._writing = threading.Lock()
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def _read(self):
        for line in self.process.stdout:
            thread, *fields = line[:-1].split("\t")
            if thread == "!":
                self.told.append(tuple(fields))
                continue
            future, command = self._unanswered.pop(int(thread))
            if fields[0] != "Ok":
                future.set_exception(Failed(*fields))
                continue
            if command in CLOSERS:
                self._open[fields[1]] = CLOSERS[command]
            future.set_result(fields[1:])
        for future, _ in self._unanswered.values():
            future.set_exception(EOFError("the actor ended"))

    def start(self, command, *args, thread=MAIN_THREAD):
        """Every command gets PATIENCE_MS as a last argument, so its deadline may be left out."""
        future = Future()
        with self._writing:
            assert thread not in self._unanswered
            self._unanswered[thread] = future, command
            if command in CLOSERS.values():
                del self._open[args[0]]
            print(thread, command, *args, PATIENCE_MS, sep="\t", file=self.process.stdin, flush=True)
        return future

    def __call__(self, command, *args, thread=MAIN_THREAD):
        return self.start(command, *args, thread=thread).result(2 * PATIENCE_MS / 1000)

    def one(self, command, *args, thread=MAIN_THREAD):
        [value] = self(command, *args, thread=thread)
        return value

    def lock(self, kind, path, leases=None, label=""):
        leases = int(kind == SEMAPHORE) if leases is None else leases
        return Lock(self, self.one("open", kind, path, leases, label))

    def await_told(self, *expected):
        """Wait for as many callbacks as are expected, check them, and forget them."""
        wait_until(lambda: len(self.told) >= len(expected), f"the callbacks {expected}")
        assert self.told == list(expected)
        self.told.clear()

    def finish(self):
        """Close what is open, so that the sanitizers can find leaks."""
        try:
            if not self._unanswered:
                for handle, closer in list(self._open.items()):
                    self.start(closer, handle, 0).exception(60)
                self.process.stdin.close()
                assert self.process.wait(60) in (0, *SANITIZER_STATUSES), f"it ended with {self.process.returncode}"
        finally:
            self.process.kill()
            self.process.wait()
            self._reader.join()


class Lock(NamedTuple):
    actor: Actor
    handle: str

    def start(self, flags=0, wait_ms=PATIENCE_MS, thread=MAIN_THREAD):
        return Attempt(self.actor, thread, self.actor.start("acquire", self.handle, flags, wait_ms, thread=thread))

    def acquire(self, flags=0, wait_ms=PATIENCE_MS, thread=MAIN_THREAD):
        return self.start(flags, wait_ms, thread).grant()


class Attempt(NamedTuple):
    actor: Actor
    thread: int
    answer: Future

    def waits(self):
        return not self.answer.done()

    def grant(self):
        handle, token, path = self.answer.result(2 * PATIENCE_MS / 1000)
        return Grant(self.actor, self.thread, handle, int(token), path)


class Grant(NamedTuple):
    actor: Actor
    thread: int
    handle: str
    token: int
    path: str

    def release(self, wait_ms=PATIENCE_MS):
        self.actor("release", self.handle, wait_ms, thread=self.thread)

    def hold(self):
        return self.actor("hold", self.handle, thread=31)[0]

    def told(self, *holds):
        self.actor.await_told(*((str(self.token), hold) for hold in holds))


class SessionProxy(Proxy):
    """Also ends sessions, so that a test need not wait for one to expire."""

    _spoils_password = False
    reply_pause_s = 0  # before each reply, so that they fall ever further behind
    _stall = None

    @contextmanager
    def slow_link(self):
        """Nothing passes until the block is over, and nothing is lost. Gives an event: a request is on its way."""
        self._stall = under_way, over = threading.Event(), threading.Event()
        try:
            yield under_way
        finally:
            self._stall = None
            over.set()

    @contextmanager
    def session_ended(self):
        """The server ends the session. The client hears nothing until the block, which waits for that, is over."""
        self.silence()
        with self._lock:
            for link in self._links:
                link.server.sendall(frame(encode(2**31 - 1, Op.closeSession)))
        yield
        self.resume()

    @contextmanager
    def no_new_connections(self):
        port, self.server_port = self.server_port, free_port()
        yield
        self.server_port = port

    def disown(self):
        """The client is told that its session has expired, while the server keeps it and its nodes."""
        self._spoils_password = True
        self.cut()

    def _pump(self, link, source, sink, passes):
        if source is link.client and self._spoils_password:
            self._spoils_password = False
            hello = source.recv(1024)
            sink.sendall(hello[:32] + bytes(16) + hello[48:])
        super()._pump(link, source, sink, passes)

    def _pass_request(self, link, request):
        if stall := self._stall:
            stall[0].set()
            stall[1].wait()
        return super()._pass_request(link, request)

    def _pass_reply(self, link, reply):
        if stall := self._stall:
            stall[1].wait()
        if self.reply_pause_s:
            time.sleep(self.reply_pause_s)
        return super()._pass_reply(link, reply)

    def await_request(self, opcode, containing, count=1):
        def seen():
            return sum(op == opcode and containing.encode() in body for op, body in self.requests) >= count
        wait_until(seen, f"{count} of {opcode!r} for {containing}")

    def await_waits(self, ahead, count=1):
        """Until contenders have asked that often for their turn or, in Curator's way, for a node ahead."""
        def seen():
            return sum((op == Op.getData and ahead.encode() in body) or (op == Op.exists and b"/turn" in body)
                       for op, body in self.requests) >= count
        wait_until(seen, f"{count} waits behind {ahead}")


@contextmanager
def kazoo_client(servers):
    client = KazooClient(servers, timeout=30)
    client.start(60)
    try:
        yield client
    finally:
        client.stop()
        client.close()


class Stage(ExitStack):
    """Actors and proxies that end with a test."""

    def __init__(self, program, server):
        super().__init__()
        self.program, self.server = program, server

    def actor(self, servers=None, session_ms=30_000):
        actor = Actor([self.program], servers or self.server.address, session_ms)
        self.callback(actor.finish)
        return actor

    def proxy(self, server=None):
        return self.enter_context(SessionProxy((server or self.server).port))

    def behind_proxy(self, session_ms=30_000):
        proxy = self.proxy()
        actor = self.actor(proxy.address, session_ms)
        actor("session")
        return actor, proxy


@pytest.fixture(scope="session")
def java(source_dir, tmp_path_factory):
    return curator_command(source_dir, tmp_path_factory.mktemp("classes"))


@pytest.fixture
def stage(binary, brisk_server):
    with Stage(binary("recipes-actor"), brisk_server) as made:
        yield made


@pytest.fixture(scope="module")
def observer(brisk_server):
    """An independent client, to look at the nodes and to meddle with them."""
    with kazoo_client(brisk_server.address) as client:
        yield client


def contenders(observer, path):
    """The ephemeral nodes at and below a path. A twin counts only if it has outlived its contender's node."""
    try:
        names, stat = observer.get_children(path, include_data=True)
    except NoNodeError:
        return []
    if stat.ephemeralOwner:
        return [path]
    marks = {name[:MARK_LEN] for name in names if not name.startswith("twin-", MARK_LEN)}
    names = [name for name in names if not (name.startswith("twin-", MARK_LEN) and name[:MARK_LEN] in marks)]
    below = [node for name in names for node in contenders(observer, f"{path}/{name}")]
    return sorted(below, key=lambda node: node[-10:])


def await_contenders(observer, path, count):
    def look():
        found = contenders(observer, path)
        return len(found) == count and [found]
    return wait_until(look, f"{count} nodes under {path}")[0]
