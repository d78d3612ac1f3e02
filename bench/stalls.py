"""The cases of growth.py in which some clients ask for much, and a bystander reads a thousand times a second."""

from __future__ import annotations

import json
import os
import resource
import selectors
import socket
import ssl
import subprocess
import tempfile
import time
import urllib.request
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path

from harness import HOST, Ensemble, Server, four_letter, free_port
from harness.wire import OPEN, AddWatch, Client, Err, Mode, Op, Request, encode, frame, hello
from measuring import UNTIL_INTERRUPTED, Figure, bench

WAIT_MS_MAX = 25.0
WATCHERS = 1000
PARTS = 1000  # of one multi
LONG_SESSION_MS = 40_000
EVENT_BYTES = 32  # beside its path
NAME = "/e/node-0000000000"

Work = Callable[[], object]


class Stage(ExitStack):
    """A server, and the clients that are dropped at the end."""

    def __init__(self, build: Path, settings: Mapping[str, object] | None = None, start: bool = True) -> None:
        super().__init__()
        resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
        self.build = build
        self.work_ms = 0.0
        self.ensemble = Ensemble(build / "paddock", 1, {"admin.enableServer": "true", **(settings or {})})
        self.callback(self.ensemble.close)
        self.server: Server = self.ensemble.servers[0]
        if start:
            self.ensemble.start()

    def client(self) -> Client:
        client = Client(self.server.port, timeout_ms=LONG_SESSION_MS)
        self.callback(client.drop)
        return client

    def owner_of(self, count: int, mode: Mode = Mode.ephemeralSequential) -> Client:
        """A client that has made that many children of /e."""
        client = self.client()
        client.call(Op.create, "/e", b"", OPEN, Mode.persistent)
        multi = frame(encode(1, Op.multi, [(Op.create, NAME[:-10], b"", OPEN, mode)] * min(count, PARTS)))
        for _ in range(0, count, PARTS):
            client.write(multi)
            client.read_frame()
        return client

    def watchers(self) -> list[Client]:
        clients = [self.client() for _ in range(WATCHERS)]
        for client in clients:
            client.call(Op.addWatch, "/e", AddWatch.recursive)
        return clients

    def wait_during(self, work: Work, label: str = "a bystander's longest wait") -> Figure:
        with bench(self.build, [self.server], "read-steady", "--connections", 1, "--count", 1, "--flat", "--rate", 1000,
                   *UNTIL_INTERRUPTED) as bystander:
            bystander.start()
            began = time.monotonic()
            work()
            self.work_ms = (time.monotonic() - began) * 1000
            return Figure(label, bystander.interrupt().max_ms, "ms", None, WAIT_MS_MAX)


def drain(clients: Sequence[Client], bytes_each: int) -> None:
    """Read as fast as it comes. It is a failure if the server closes any."""
    space = bytearray(1 << 20)
    left = {client.socket: bytes_each for client in clients}
    with selectors.DefaultSelector() as selector:
        for each in left:
            selector.register(each, selectors.EVENT_READ, each)
        while selector.get_map():
            ready = selector.select(30)
            if not ready:
                raise RuntimeError("nothing came for 30 s")
            for key, _ in ready:
                if not (count := key.data.recv_into(space)):
                    raise RuntimeError("a client that reads at full speed was closed")
                left[key.data] -= count
                if left[key.data] <= 0:
                    selector.unregister(key.data)


def watched_session_end(build: Path, size: int) -> Iterator[Figure]:
    with Stage(build) as stage:
        owner, watchers = stage.owner_of(size), stage.watchers()

        def work() -> None:
            owner.send(Op.closeSession)
            drain(watchers, size * (EVENT_BYTES + len(NAME)))

        yield stage.wait_during(work)
        yield Figure("peak memory", stage.server.rss_kib(peak=True) / 1024, "MiB", None)


def watched_creates(build: Path, size: int) -> Iterator[Figure]:
    with Stage(build) as stage:
        writer, watchers = stage.owner_of(0), stage.watchers()

        def work() -> None:
            writer.write(frame(encode(1, Op.create, NAME[:-10], b"", OPEN, Mode.sequential)) * size)
            drain(watchers, size * (EVENT_BYTES + len(NAME)))

        yield stage.wait_during(work)


def all_ask(stage: Stage, count: int, request: Request, reply_bytes: int, label: str) -> Figure:
    clients = [stage.client() for _ in range(count)]

    def work() -> None:
        for client in clients:
            client.send(*request)
        drain(clients, reply_bytes)

    return stage.wait_during(work, label)


def large_replies(build: Path, size: int) -> Iterator[Figure]:
    with Stage(build) as stage:
        stage.owner_of(50_000, Mode.sequential).call(Op.setData, "/e", bytes(1_000_000), -1)
        yield all_ask(stage, size, (Op.getData, "/e", False), 1_000_000, "a bystander's longest wait, 1 MB values")
        yield all_ask(stage, size, (Op.getChildren, "/e", False), 50_000 * (len(NAME) + 1), "the same, 50,000 children")


def ephemeral_searches(build: Path, size: int) -> Iterator[Figure]:
    with Stage(build) as stage:
        yield stage.wait_during(partial(stage.owner_of(100_000).pipeline, [(Op.getEphemerals, "/none")] * size))


def session_end(build: Path, size: int) -> Iterator[Figure]:
    for under in ("", ", under a quota"):
        with Stage(build) as stage:
            owner = stage.owner_of(size)
            for name in ("", "/zookeeper_limits", "/zookeeper_stats") if under else ():
                if owner.call(Op.create, f"/zookeeper/quota/e{name}", b"", OPEN, Mode.persistent).err != Err.Ok:
                    raise RuntimeError("the quota was refused")
            yield stage.wait_during(partial(owner.call, Op.closeSession), f"a bystander's longest wait{under}")
            yield Figure("a write that comes just behind it waits", stage.work_ms, "ms", None)


def expect_count(text: str, part: str, count: int) -> None:
    if text.count(part) != count:
        raise RuntimeError(f"a report names {text.count(part):,} of {count:,}")


def over_http(server: Server, path: str, body: Mapping[str, str] | None = None) -> str:
    request = urllib.request.Request(f"http://{HOST}:{server.admin_port}{path}",
                                     json.dumps(body).encode() if body else None, {"Content-Type": "application/json"})
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request, timeout=60) as reply:
        return str(reply.read().decode())


def reports(build: Path, size: int) -> Iterator[Figure]:
    with Stage(build) as stage, bench(build, [stage.server], "watch", "--keep", "--count", size) as watching:
        watching.measure()
        for word, label in (("wchc", "a bystander's longest wait, wchc"), ("wchp", "the same, wchp")):
            report = partial(four_letter, stage.server.port, word, 60)
            yield stage.wait_during(lambda: expect_count(report(), "/bench-", size), label)
        stage.owner_of(size)
        yield stage.wait_during(lambda: expect_count(over_http(stage.server, "/commands/dump"), NAME[:-10], size),
                                "the same, dump by HTTP")


def deep_session(build: Path, size: int) -> Iterator[Figure]:
    with Stage(build) as stage:
        owner = stage.client()
        owner.pipeline((Op.create, "/d" * depth, b"", OPEN, Mode.persistent) for depth in range(1, 1000))
        owner.pipeline([(Op.create, "/d" * 999 + "/leaf-", b"", OPEN, Mode.ephemeralSequential)] * size)
        view = partial(over_http, stage.server, "/console/api/session", {"id": hex(owner.handshake.session_id)})
        yield stage.wait_during(lambda: expect_count(view(), "/leaf-", min(size, 500)))


def unread_log(build: Path, size: int) -> Iterator[Figure]:
    with Stage(build, {"logLevel": "DEBUG"}, start=False) as stage:
        os.mkfifo(stage.server.log)
        stage.callback(os.close, os.open(stage.server.log, os.O_RDONLY | os.O_NONBLOCK))
        stage.ensemble.start()

        def work() -> None:
            for _ in range(size):
                Client(stage.server.port).close()

        yield stage.wait_during(work)
        stage.server.stop()


def shake_hands(stage: Stage, port: int, count: int, context: ssl.SSLContext) -> None:
    """All say hello before any goes on."""
    sessions = []
    for _ in range(count):
        incoming, outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
        session = context.wrap_bio(incoming, outgoing, server_hostname=HOST)
        with suppress(ssl.SSLWantReadError):
            session.do_handshake()
        sessions.append((session, incoming, outgoing))
    with selectors.DefaultSelector() as selector:
        for each in sessions:
            plain = stage.enter_context(socket.create_connection((HOST, port)))
            plain.sendall(each[2].read())
            selector.register(plain, selectors.EVENT_READ, (plain, *each))
        while selector.get_map():
            for key, _ in selector.select():
                plain, session, incoming, outgoing = key.data
                if not incoming.write(plain.recv(1 << 16)):
                    raise RuntimeError("a TLS handshake was broken off")
                with suppress(ssl.SSLWantReadError):
                    session.do_handshake()
                    session.write(frame(hello()))
                    selector.unregister(plain)
                plain.sendall(outgoing.read())


def tls_crowd(build: Path, size: int) -> Iterator[Figure]:
    with tempfile.TemporaryDirectory() as folder:
        pem, port = f"{folder}/server.pem", free_port()
        subprocess.run(["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-noenc",
                        "-subj", "/CN=server", "-addext", f"subjectAltName=IP:{HOST}", "-keyout", pem, "-out", pem],
                       check=True, capture_output=True)
        settings = {"secureClientPort": port, "secureClientPortAddress": HOST, "ssl.clientAuth": "none",
                    "ssl.keyStore.location": pem}
        with Stage(build, settings) as stage:
            context = ssl.create_default_context(cafile=pem)
            context.set_ecdh_curve("prime256v1")  # The system's choice may cost ten times as much.
            yield stage.wait_during(partial(shake_hands, stage, port, size, context))
            yield Figure("until all have shaken hands, a client", stage.work_ms * 1000 / size, "µs")


CASES = {
    "watched-end": ("A session of {} ephemerals ends under 1,000 recursive watchers", watched_session_end, 1000),
    "watched-creates": ("{} pipelined creates under those watchers", watched_creates, 500),
    "large-replies": ("{} clients ask for a large reply at once", large_replies, 100),
    "searches": ("{} pipelined getEphemerals over 100,000", ephemeral_searches, 100),
    "session-end": ("A session of {} ephemerals ends", session_end, 100_000),
    "reports": ("Reports of {} watches or ephemerals", reports, 100_000),
    "deep-session": ("The console shows {} ephemerals at depth 1,000", deep_session, 50),
    "unread-log": ("{} sessions are logged, and nobody reads stderr", unread_log, 1000),
    "tls-crowd": ("{} TLS clients connect at once", tls_crowd, 1000),
}
