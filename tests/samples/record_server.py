"""Record a whole data folder and a backup, to pin the formats that a release writes.

    PYTHONPATH=tests:tests/e2e /usr/bin/python3 tests/samples/record_server.py build/paddock tests/samples/server-N

The folder's log has an entry of every kind, and `seed` is what a reseed makes of it.
seen.txt has a line for each node, as a client saw it.
"""

import random
import shutil
import subprocess
import sys
from contextlib import closing
from pathlib import Path

from admin_port import ADMIN, call, seen
from harness import HOST, Ensemble, free_port, wait_until
from harness.ensemble import Server
from harness.wire import OPEN, Client, Err, Mode, Op, digest
from samples.record_apache import node_lines, random_write

APACHE_SAMPLE = Path(__file__).parent / "apache-3.8.0"
SPARE_ZEROS = 256  # a record may itself end in zeros


def fill(server: Server, take_snapshot: list[str]) -> None:
    port, chance = server.port, random.Random(1)
    with Client(port) as client:
        client.pipeline(random_write(chance, old=False) for _ in range(30))
        call(server, "set", **seen(server, "/"), data=b"in the snapshot")
        subprocess.run(take_snapshot, check=True)
        call(server, "set", **seen(server, "/"), data=b"in the log")
        client.pipeline(random_write(chance, old=False) for _ in range(30))
        client.call(Op.create, "/replayed", b"after the snapshot", OPEN, Mode.persistent)
        client.call(Op.createTTL, "/reaped", b"", OPEN, Mode.ttl, 1)
        client.call(Op.auth, 0, "digest", b"super:secret")
        observer = f"server.2={HOST}:{free_port()}:{free_port()}:observer;{HOST}:{free_port()}"
        assert client.call(Op.reconfig, observer, None, None, -1).err == Err.Ok
    moved = Client(port, timeout_ms=200)
    moved.resume().call(Op.create, "/expired", b"", OPEN, Mode.ephemeral)


def record(paddock: str, folder: Path) -> None:
    with closing(Ensemble(paddock)) as one:
        server = one.servers[0]
        for name in ("data", "log"):
            shutil.copytree(APACHE_SAMPLE / name, server.data_dir, dirs_exist_ok=True)
        (server.data_dir / "myid").write_text("1")
        server.configure({"standaloneEnabled": "false", "server.1": f"{server.peer_address};{server.address}",
                          "reconfigEnabled": "true", "DigestAuthenticationProvider.superDigest": digest("super:secret"),
                          "minSessionTimeout": 200, "znode.container.checkIntervalMs": 20, **ADMIN})
        one.start()
        for line in (APACHE_SAMPLE / "seen.txt").read_text().splitlines():
            if line.startswith("session "):  # A restore would end them, and change the tree.
                _, session, _, password = line.split()
                Client(server.port, session_id=int(session, 16), password=bytes.fromhex(password)).close()
        folder.mkdir()
        backup = [paddock, "backup", "--config", str(server.config), str(folder / "backup")]
        fill(server, backup)
        with Client(server.port) as client:
            wait_until(lambda: not {"reaped", "expired"} & set(client.call(Op.getChildren, "/", False).value[0]),
                       "the TTL node and the session to end")
            (folder / "seen.txt").write_text("".join(f"{line}\n" for line in node_lines(client, "/")))
        server.stop()
        subprocess.run([*backup, "--allow-stale"], check=True)
        shutil.copytree(server.data_dir, folder / "data",
                        ignore=shutil.ignore_patterns("version-2", "*.lock", "backup-key"))
        subprocess.run([paddock, "reseed", server.config], check=True)
        shutil.copy(server.data_dir / "paddock" / "seed", folder)
    for segment in folder.glob("data/paddock/log-0*"):
        segment.write_bytes(segment.read_bytes().rstrip(b"\0") + bytes(SPARE_ZEROS))


if __name__ == "__main__":
    record(sys.argv[1], Path(sys.argv[2]))
