"""What the tests of take-over, export and backup share: whole trees, and folders as Apache ZooKeeper left them."""

import shutil
import subprocess
from pathlib import Path

from harness.wire import Client, Op
from samples.record_apache import node_lines

SAMPLES = Path(__file__).resolve().parents[1] / "samples"
SUPER = "super:secret"


def run(paddock, *arguments, status=0, **options):
    done = subprocess.run([paddock, *map(str, arguments)], capture_output=True, timeout=120, **options)
    said = (done.stdout + done.stderr).decode(errors="replace")
    assert done.returncode == status, said
    return said


def tree(server):
    """A line for each node with its data, Stat and ACL, as of now on that server."""
    with Client(server.port) as client:
        client.call(Op.sync, "/")
        return list(node_lines(client, "/"))


def zxid(server):
    with Client(server.port) as client:
        return client.call(Op.sync, "/").zxid


def seen(sample):
    """The tree that a sample's server showed, and the id and password of each session that was left open."""
    lines = (SAMPLES / sample / "seen.txt").read_text().splitlines()
    sessions = [line.split() for line in lines if line.startswith("session ")]
    return ([line for line in lines if line.startswith("/")],
            [{"session_id": int(fields[1], 16), "password": bytes.fromhex(fields[3])} for fields in sessions])


def plant(server, sample="apache-3.8.0", without=()):
    """Give the server a sample's version-2 folders, in place of any that it has."""
    server.configure({"dataLogDir": server.home / "log"})
    for name in ("data", "log"):
        shutil.rmtree(server.home / name / "version-2", ignore_errors=True)
        shutil.copytree(SAMPLES / sample / name, server.home / name, dirs_exist_ok=True,
                        ignore=shutil.ignore_patterns(*without))


def plant_stale(server):
    """The same history, as a member that missed its third epoch has it."""
    plant(server, without=("*.3000000*", "*Epoch"))


def empty(server):
    for folder in server.home.glob("*/paddock"):
        shutil.rmtree(folder)


def files(folder, pattern="**/*"):
    return {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in folder.glob(pattern) if path.is_file()}


def flip(path, offset):
    contents = bytearray(path.read_bytes())
    contents[offset] ^= 0x40
    path.write_bytes(contents)


def stop_all(ensemble):
    for server in ensemble.servers:
        server.stop()
