"""Record a sample: the files of a real Apache ZooKeeper after random writes, and what its clients saw.

    PYTHONPATH=tests /usr/bin/python3 tests/samples/record_apache.py FOLDER [--classpath JARS] [--old] [--writes N]

The server is killed and restarted twice, and takes snapshots while writes are in flight.
FOLDER gets data/ (dataDir), log/ (dataLogDir) and seen.txt, which has a line for each node and session.
"""

import argparse
import random
import shutil
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from harness import APACHE, QUICK_JVM, Ensemble, ensemble
from harness.wire import ALL, OPEN, READ, Acl, Client, Mode, Op, Request, pack

PATHS = ("/a", "/b", "/é", "/a/a", "/a/b", "/a/c", "/b/a", "/b/b", "/a/a/a", "/a/a/b")
QUOTA = "/zookeeper/quota/a"


def random_write(chance: random.Random, old: bool, in_multi: bool = False) -> Request:
    path, data = chance.choice(PATHS), chance.choice((None, b"", chance.randbytes(5)))
    acl = chance.choice((OPEN, (*OPEN, Acl(READ, "digest", f"user{chance.randrange(50)}:hash"))))
    writes: list[Request] = [(Op.create, path, data, acl, mode) for mode in (*[Mode.persistent] * 3, Mode.ephemeral)]
    writes += [(Op.delete, path, -1)] * 4 + [(Op.setData, path, data, -1)] * 2
    if not old:
        writes += [(Op.createContainer, path, data, acl, Mode.container),
                   (Op.createTTL, path, data, acl, Mode.ttl, 86_400_000)]
    if in_multi:
        return chance.choice([*writes, (Op.check, path, -1)])
    multi = (Op.multi, [random_write(chance, old, True) for _ in range(chance.randrange(4))])
    return chance.choice([*writes, multi, multi, multi, (Op.setACL, path, acl, -1)])


def lasting_nodes(old: bool) -> Iterator[Request]:
    yield Op.create, "/kept", None, (*OPEN, Acl(ALL, "ip", "10.0.0.1")), Mode.persistent
    yield Op.setData, "/", b"the root's", -1
    for path, data in ((QUOTA, None), (f"{QUOTA}/zookeeper_limits", b"count=99,bytes=-1"),
                       (f"{QUOTA}/zookeeper_stats", b"count=0,bytes=0")):
        yield Op.create, path, data, OPEN, Mode.persistent
    if not old:
        yield Op.createContainer, "/kept/container", b"", OPEN, Mode.container
        yield Op.createTTL, "/kept/ttl", b"", OPEN, Mode.ttl, 86_400_000
        yield Op.createTTL, "/kept/reaped", b"", OPEN, Mode.ttl, 1


def node_lines(client: Client, path: str) -> Iterator[str]:
    replies = client.pipeline([(Op.getData, path, False), (Op.getACL, path), (Op.getChildren, path, False)])
    (data, stat), (acl, _), (children,) = (reply.value for reply in replies)
    if path == "/zookeeper" and "config" not in children:  # any later release adds that child to 3.4's tree
        stat = stat._replace(numChildren=stat.numChildren + 1, cversion=stat.cversion - 1)
    if path != "/zookeeper/config":  # each start rewrites it, with no transaction
        yield f"{path} {pack('bqqqqiiiqiiq', data, *stat).hex()} {pack('A', acl).hex()}"
    for name in sorted(children):
        yield from node_lines(client, f"{path.rstrip('/')}/{name}")


def record(folder: Path, old: bool, writes: int) -> None:
    chance, sessions = random.Random(1), []
    with closing(Ensemble(APACHE)) as one:
        server = one.servers[0]
        server.configure({"dataLogDir": server.home / "log", "maxSessionTimeout": 600_000})
        if not old:  # an ensemble of one, which has epochs
            (server.data_dir / "myid").write_text("1")
            server.configure({"standaloneEnabled": "false", "server.1": server.peer_address})
        for run, compression in enumerate(("", "gz", "snappy")):
            server.jvm_flags = [*QUICK_JVM, "-Dzookeeper.preAllocSize=1", f"-Dzookeeper.snapCount={writes // 2}",
                                f"-Dzookeeper.snapshot.compression.method={compression}",
                                f"-Dznode.container.checkIntervalMs={20 if run == 0 else 600_000}"]
            one.start()
            for closes in (True, False):
                client = Client(server.port, timeout_ms=600_000)
                client.pipeline([*lasting_nodes(old), (Op.create, "/kept/", b"", OPEN, Mode.ephemeralSequential)])
                for _ in range(0, writes, 200):
                    client.pipeline(random_write(chance, old) for _ in range(100))
                if closes:
                    client.close()
            sessions.append(client.handshake)
            lines = list(node_lines(client, "/"))
            server.kill()
        lines += [f"session {s.session_id:x} {s.timeout_ms} {s.password.hex()}" for s in sessions]
        for name in ("data", "log"):
            shutil.copytree(server.home / name / "version-2", folder / name / "version-2")
        (folder / "seen.txt").write_text("".join(f"{line}\n" for line in lines))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--classpath", default=ensemble.APACHE_CLASSPATH, help="of a release other than Debian's")
    parser.add_argument("--old", action="store_true", help="for 3.4: standalone, with no containers or TTL nodes")
    parser.add_argument("--writes", type=int, default=200, metavar="N", help="in each of the three runs")
    options = parser.parse_args()
    ensemble.APACHE_CLASSPATH = options.classpath
    record(options.folder, options.old, options.writes)


if __name__ == "__main__":
    main()
