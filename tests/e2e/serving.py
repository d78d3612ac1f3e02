"""What the server's tests share: short ways to read and write, and writers that remember what was acknowledged."""

import threading
from collections import Counter
from contextlib import suppress

from harness import four_letter, wait_until
from harness.wire import OPEN, Client, Err, Mode, Op

NOT_SERVING = "This ZooKeeper instance is not currently serving requests\n"


def create(client, path, data=b"", mode=Mode.persistent, acl=OPEN):
    reply = client.call(Op.create, path, data, acl, mode)
    assert reply.err == Err.Ok
    return reply.value[0]


def fill(server, parent, count, data=b""):
    with Client(server.port) as client:
        create(client, parent)
        for first in range(0, count, 100):
            requests = [(Op.create, f"{parent}/{n}", data, OPEN, Mode.persistent)
                        for n in range(first, min(first + 100, count))]
            assert {reply.err for reply in client.pipeline(requests)} == {Err.Ok}


def set_quota(client, path, limits):
    """`limits` is the text of ZooKeeper's node, such as "count=5,bytes=-1"."""
    mirror = "/zookeeper/quota"
    for name in path.split("/")[1:]:
        mirror += f"/{name}"
        client.call(Op.create, mirror, b"", OPEN, Mode.persistent)
    create(client, f"{mirror}/zookeeper_limits", limits.encode())
    create(client, f"{mirror}/zookeeper_stats", b"count=0,bytes=0")


def children(server, path):
    """As of now, on that server. None if there is no such node."""
    with Client(server.port) as client:
        reply = client.pipeline([(Op.sync, "/"), (Op.getChildren, path, False)])[-1]
    return None if reply.err == Err.NoNode else set(reply.value[0])


def metric(server, name):
    return dict(line.split("\t") for line in four_letter(server.port, "mntr").splitlines())[f"zk_{name}"]


def logged(server, text, times=1):
    wait_until(lambda: server.output().count(text) >= times, f"server {server.myid} to log {text!r}")


def refusal(server):
    """Start a server that must not serve, and give its exit status and what it said."""
    before = len(server.output())
    server.start()
    return server.process.wait(60), server.output()[before:]


class Writer(threading.Thread):
    """Creates sequential nodes with unique names, `depth` at a time, and resumes its session when it is dropped."""

    def __init__(self, server, parent, label, depth=8):
        super().__init__(daemon=True)
        self.server, self.prefix, self.depth = server, f"{parent}/{label}.", depth
        self.client = Client(server.port, timeout_ms=40000)
        self.acknowledged, self.problems, self.drops, self.stopping = [], [], 0, False

    def run(self):
        attempt = 0
        while not self.stopping and not self.problems:
            try:
                self.client.socket.settimeout(60)
                self.client.send_all((Op.create, f"{self.prefix}{attempt + n}-", b"", OPEN, Mode.sequential)
                                     for n in range(self.depth))
                for _ in range(self.depth):
                    reply = self.client.receive()
                    self.problems += [reply.err] if reply.err else []
                    self.acknowledged += [path.rsplit("/", 1)[1] for path in reply.value]
            except OSError:
                self.drops += 1
                self.client.drop()
                wait_until(self.resume, "the session to resume")
            attempt += self.depth

    def resume(self):
        with suppress(OSError):
            self.client = self.client.resume()
            self.problems += [] if self.client.handshake.timeout_ms else ["the session was lost"]
            return True
        return self.stopping


class Load:
    """A writer on each server while the block runs. After it, every server must hold each write once and in order."""

    def __init__(self, servers, parent="/load"):
        self.servers, self.parent = list(servers), parent
        fill(self.servers[0], parent, 0)
        self.writers = {server: Writer(server, parent, f"w{server.myid}") for server in self.servers}

    def __enter__(self):
        for writer in self.writers.values():
            writer.start()
        self.progress()
        return self

    def progress(self, servers=None):
        """Wait until each of these has had writes acknowledged that it began after this call."""
        for writer in [self.writers[server] for server in servers or self.servers]:
            goal = len(writer.acknowledged) + 2 * writer.depth
            wait_until(lambda: len(writer.acknowledged) >= goal or writer.problems, "writes to go on")

    def drops(self, servers):
        return sum(self.writers[server].drops for server in servers)

    def __exit__(self, failure, *_):
        for writer in self.writers.values():
            writer.stopping = True
        if failure:
            return
        for writer in self.writers.values():
            writer.join()
            writer.client.close()
        first, *others = [children(server, self.parent) for server in self.servers]
        assert all(other == first for other in others)
        assert max(Counter(name.split("-")[0] for name in first).values()) == 1
        for writer in self.writers.values():
            assert writer.problems == []
            assert set(writer.acknowledged) <= first
            assert writer.acknowledged == sorted(writer.acknowledged, key=lambda name: name[-10:])
