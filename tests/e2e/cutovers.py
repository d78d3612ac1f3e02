"""Cut over from Apache ZooKeeper to Paddock again and again, with random kills, under real clients.

    cutovers.py PADDOCK [--rounds N] [--nodes N] [--jars FOLDER] [--seed N]    (with PYTHONPATH=tests)

Each round has three fresh servers of each kind. A Curator client and a kazoo client connect to Apache, and two
more to Paddock. Each writes without a break, holds a lock of its own throughout, and takes a shared lock in turn
with its twin on the other side. Apache's servers get SIGKILL or SIGTERM in a random order, and in half of the
rounds one of Paddock's gets SIGKILL meanwhile and is started again.

A round fails if an acknowledged write, a session or a lock is lost, or if a lock has two holders. A client's
pause is its slowest write. That includes its library's wait before it reconnects, so a fifth client, which
reconnects at once to Apache's ports, shows the servers' own pause.
"""

import argparse
import itertools
import json
import logging
import random
import shutil
import signal
import statistics
import subprocess
import tempfile
import threading
import time
from contextlib import ExitStack, closing, suppress
from pathlib import Path

from kazoo.client import KazooClient
from kazoo.exceptions import NodeExistsError
from kazoo.retry import KazooRetry

from actors import CLASSPATH
from following import arm, follow, following, wait_for
from harness import APACHE, QUICK_JVM, Ensemble, wait_until
from harness.wire import OPEN, Client, Mode, Op
from moving import run

CHILDREN = 1000
FOLDERS = ("/written", "/held", "/shared")


class Side:
    """A client's threads, and what they have seen."""

    def __init__(self, name):
        self.name, self.writes, self.holds, self.pause, self.faults = name, 0, 0, 0.0, 0
        self.done, self.threads = False, []

    def repeat(self, step):
        def loop():
            self.faults += 1
            while not self.done:
                step()
            self.faults -= 1
        self.threads.append(threading.Thread(target=loop, daemon=True))
        self.threads[-1].start()

    def timed_write(self):
        start = time.monotonic()
        self.write(f"/written/{self.name}-{self.writes}")
        self.pause = max(self.pause, time.monotonic() - start)
        self.writes += 1

    def finish(self):
        self.done = True
        for thread in self.threads:
            thread.join(60)
        return {"name": self.name, "writes": self.writes, "pause": self.pause, "kept": self.close(),
                "faults": self.faults}


class KazooSide(Side):
    def __init__(self, name, servers, inside):
        super().__init__(name)
        self.inside = inside
        self.client = KazooClient(servers, timeout=30, command_retry=KazooRetry(-1, delay=0.01, backoff=1))
        self.client.start()
        self.held, self.shared = self.client.Lock(f"/held/{name}"), self.client.Lock("/shared/kazoo")
        self.held.acquire()
        self.session = self.client.client_id[0]
        self.repeat(self.timed_write)
        self.repeat(self.hold)

    def write(self, path):
        with suppress(NodeExistsError):  # An earlier try of this write was committed.
            self.client.retry(self.client.create, path)

    def hold(self):
        with self.shared:
            assert self.inside.acquire(blocking=False), "two holders"
            self.client.retry(self.client.exists, "/shared")
            self.inside.release()
        self.holds += 1

    def close(self):
        stat = self.client.retry(self.client.exists, f"{self.held.path}/{self.held.node}")
        kept = stat is not None and stat.ephemeralOwner == self.session == self.client.client_id[0]
        self.client.stop()
        self.client.close()
        return kept


class EagerSide(Side):
    def __init__(self, ports):
        super().__init__("eager")
        self.ports, self.holds = itertools.cycle(ports), None
        self.client = Client(next(self.ports))
        self.repeat(self.timed_write)

    def write(self, path):
        while True:
            with suppress(OSError):
                assert self.client.call(Op.create, path, b"", OPEN, Mode.persistent).err in (0, -110)
                return
            self.client.drop()
            self.client = wait_until(self.try_next_port, "a server to take the session")
            assert self.client.handshake.timeout_ms > 0, "the session has expired"

    def try_next_port(self):
        for _ in range(3):
            with suppress(OSError):
                return self.client.resume(next(self.ports))

    def close(self):
        self.client.close()
        return True


class Curator:
    def __init__(self, folder):
        source = Path(__file__).with_name("CutoverClients.java")
        subprocess.run(["javac", *(f"-J{flag}" for flag in QUICK_JVM), "-proc:none", "-cp", CLASSPATH, "-d", folder,
                        source], check=True)
        self.process = subprocess.Popen(["java", *QUICK_JVM, "-cp", f"{folder}:{CLASSPATH}", source.stem],
                                        stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)

    def ask(self, line):
        print(line, file=self.process.stdin, flush=True)
        return json.loads(self.process.stdout.readline())

    def close(self):
        self.process.kill()
        self.process.communicate()


def make_tree(paddock, nodes, folder):
    """Writes version-2 there, with that many nodes of 100 bytes."""
    with Ensemble(paddock) as maker, Client(maker.servers[0].port) as client:
        client.pipeline((Op.create, path, b"", OPEN, Mode.persistent) for path in FOLDERS)
        for parent in range(nodes // CHILDREN):
            paths = [f"/{parent}", *(f"/{parent}/{child}" for child in range(CHILDREN - 1))]
            client.call(Op.multi, [(Op.create, path, bytes(100), OPEN, Mode.persistent) for path in paths])
        client.close()
        maker.servers[0].stop()
        run(paddock, "export", maker.servers[0].config, folder)


def strike(chance, apache, ensemble, advice):
    """Returns what it did."""
    advised = [apache.servers[int(word) - 1] for word in advice.rsplit(":", 1)[1].split()]
    order = advised if chance.random() < 0.5 else chance.sample(apache.servers, 3)
    number = chance.choice([signal.SIGKILL, signal.SIGKILL, signal.SIGTERM])
    steps = [(server, number) for server in order]
    if chance.random() < 0.5:
        steps.insert(chance.randint(0, 3), (chance.choice(ensemble.servers), signal.SIGKILL))
    for server, number in steps:
        server.send_signal(number)
        if server.program != APACHE:
            server.kill()
            server.start()
        threading.Event().wait(chance.choice([0, chance.uniform(0, 0.05), chance.uniform(0, 0.3)]))
    return " ".join(f"{'apache' if server.program == APACHE else 'paddock'}{server.myid}:{number.name[3:]}"
                    for server, number in steps)


def wait_for_progress(sides, curator):
    def counts():
        own = [count for side in sides for count in (side.writes, side.holds) if count is not None]
        return own + [count for pair in curator.ask("count") for count in pair]
    before = counts()
    wait_until(lambda: all(now > then + 2 for now, then in zip(counts(), before)), "every client to get on")


def play_round(paddock, curator, tree, chance, jars=None):
    """Returns what it did, and each client's pause in seconds."""
    with ExitStack() as stack:
        apache = stack.enter_context(closing(Ensemble(APACHE, 3, jvm_flags=QUICK_JVM)))
        ensemble = stack.enter_context(closing(follow(apache, Ensemble(paddock, 3))))
        stack.push(lambda kind, *_: kind and print(apache.log_tails(), ensemble.log_tails(), sep="\n"))
        for server in apache.servers:
            shutil.copytree(tree / "version-2", server.data_dir / "version-2")
            # The second names the system's copy of the first.
            server.classpath = f"{jars}/zookeeper-jute.jar:{jars}/zookeeper.jar:" * bool(jars) + server.classpath
            server.start()
        ensemble.start()
        apache.wait_serving()
        wait_for(ensemble.servers, "linked")
        inside, sides = threading.Lock(), [EagerSide([server.port for server in apache.servers])]
        for name, servers in ("apache", apache), ("paddock", ensemble):
            sides.append(KazooSide(f"kazoo-on-{name}", servers.connect_string, inside))
            curator.ask(f"start curator-on-{name} {servers.connect_string}")
        advice = arm(paddock, ensemble.servers)
        wait_for_progress(sides, curator)
        assert all(following(server)["differences"] == 0 < following(server)["digests"] for server in ensemble.servers)

        curator.ask("mark")
        for side in sides:
            side.pause = 0.0
        did = strike(chance, apache, ensemble, advice)
        wait_for(ensemble.servers, "cut over")
        wait_for_progress(sides, curator)
        results = curator.ask("finish") + [side.finish() for side in sides]
        assert all(result["kept"] and not result["faults"] for result in results), (did, results)
        acknowledged = {f"{result['name']}-{i}" for result in results for i in range(result["writes"])}
        for server in ensemble.servers:
            with Client(server.port) as client:
                written = client.pipeline([(Op.sync, "/"), (Op.getChildren, "/written", False)])[1].value[0]
            assert acknowledged == set(written), (did, acknowledged ^ set(written))
        whole = any("read whole" in server.output() for server in ensemble.servers)
        return f"{did}{', read whole' * whole}, {len(acknowledged)} writes", {r["name"]: r["pause"] for r in results}


def play(paddock, rounds, nodes, seed, jars=None):
    logging.getLogger("kazoo").setLevel(logging.CRITICAL)
    pauses = []
    with tempfile.TemporaryDirectory() as folder, closing(Curator(folder)) as curator:
        make_tree(paddock, nodes, folder)
        for number in range(seed, seed + rounds):
            did, pause = play_round(paddock, curator, Path(folder), random.Random(number), jars)
            print(f"seed {number}: {did}; paused {pause['eager']:.2f} s", flush=True)
            pauses.append(pause)
    print(f"{rounds} cut-overs at {nodes} nodes lost nothing. Pauses in seconds, median and longest:")
    for name in sorted(pauses[0]):
        print(f"  {name:20} {statistics.median(p[name] for p in pauses):5.2f} {max(p[name] for p in pauses):6.2f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("paddock")
    parser.add_argument("--rounds", type=int, default=50)
    parser.add_argument("--nodes", type=int, default=10000)
    parser.add_argument("--seed", type=int, default=1, help="of the first round")
    parser.add_argument("--jars", help="a folder with another release's zookeeper.jar and zookeeper-jute.jar")
    play(**vars(parser.parse_args()))
