"""A Paddock ensemble beside one of Apache's: what the tests of following and of the cut-over share."""

import re

from harness import four_letter, wait_until
from harness.wire import Client, Op
from moving import run


def follow(apache, ensemble):
    """Make each server follow the one with its id."""
    for server, neighbour in zip(ensemble.servers, apache.servers):
        server.configure({"follow": neighbour.config})
    return ensemble


def following(server):
    """The items of its line in `srvr`: a number for those that have one, and otherwise True."""
    line = re.search(r"^Following Apache: (.*)", four_letter(server.port, "srvr"), re.MULTILINE)
    items = (re.fullmatch(r"(.*?)(?: (\d+))?", item) for item in line[1].split(", ")) if line else ()
    return {item[1]: int(item[2]) if item[2] else True for item in items}


def wait_for(servers, item):
    for server in servers:
        wait_until(lambda: item in following(server) and server.mode(), f"server {server.myid} to be {item}")


def arm(paddock, servers, *options):
    return [run(paddock, "cutover", *options, server.config) for server in servers][0]


def is_fenced(neighbour):
    return "fenced by Paddock" in (neighbour.data_dir / "version-2/acceptedEpoch").read_text()


def resume(client, port):
    """As a stock client does, until a server takes it."""
    def attempt():
        try:
            return client.resume(port)
        except OSError:
            return None
    return wait_until(attempt, "the session to resume")


def read_synced(server, path):
    with Client(server.port) as client:
        return client.pipeline([(Op.sync, "/"), (Op.getData, path, False)])[1]
