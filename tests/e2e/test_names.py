"""Host names that hang, are slow or do not resolve, staged by preload/slow_dns.c."""

import os
import socket
import subprocess
from contextlib import suppress

import pytest

from harness import HOST, four_letter, free_port, wait_until
from serving import children, fill, logged, refusal

pytestmark = pytest.mark.asan
PATIENCE = 30


class Names:
    def __init__(self, folder, library):
        self.folder = folder
        self.environment = {"LD_PRELOAD": str(library), "TEST_NAMES": str(folder)}
        (folder / "asked").touch()

    def __setitem__(self, name, behaviour):
        (self.folder / "next").write_text(behaviour)
        (self.folder / "next").rename(self.folder / name)

    def asked(self, name):
        return (self.folder / "asked").read_text().split().count(name)

    def run(self, *command):
        return subprocess.run([str(word) for word in command], env={**os.environ, **self.environment},
                              capture_output=True, text=True, timeout=PATIENCE)


@pytest.fixture
def names(binary, tmp_path):
    return Names(tmp_path, binary("preload/slow_dns.so"))


@pytest.fixture
def named(make_ensemble, names):
    """named(size, settings) is an ensemble that is not started, whose members are zk1.test and so on."""
    def make(size=1, settings=None):
        ensemble = make_ensemble(size, settings, start=False)
        for server in ensemble.servers:
            server.environment = names.environment
            if size > 1:
                server.configure({f"server.{peer.myid}": peer.peer_address.replace(HOST, f"zk{peer.myid}.test")
                                  for peer in ensemble.servers})
        return ensemble
    yield make
    for path in names.folder.glob("*.test"):
        path.unlink()


def listens(port):
    with suppress(OSError), socket.create_connection((HOST, port)):
        return True
    return False


def stops_in_good_order(server):
    server.process.terminate()
    return server.process.wait(PATIENCE) == 0


@pytest.mark.parametrize("size", [3, 5])
def test_members_whose_names_hang_keep_the_rest_neither_from_a_quorum_nor_from_stopping(named, names, size):
    ensemble = named(size)
    dead, healthy = ensemble.servers[:size // 2], ensemble.servers[size // 2:]
    for server in dead:
        names[f"zk{server.myid}.test"] = "hang"
    for server in healthy:
        server.start()
    fill(ensemble.wait_serving(PATIENCE), "/served", 1)
    assert all(map(stops_in_good_order, healthy))


@pytest.mark.tsan
def test_a_server_answers_while_its_own_name_hangs_and_listens_once_it_resolves(named, names):
    first, second, _ = named(3).servers
    names["zk1.test"] = "hang"
    first.start()
    wait_until(lambda: four_letter(first.port, "ruok") == "imok", "ruok", PATIENCE)
    second.start()
    wait_until(first.mode, "a quorum through its own dials", PATIENCE)
    names["zk1.test"] = "unknown"
    logged(first, "does not resolve")
    assert not listens(first.quorum_port)
    names["zk1.test"] = "fine"
    wait_until(lambda: listens(first.quorum_port) and listens(first.election_port))


@pytest.mark.parametrize("host_key, port_key", [("admin.serverAddress", "admin.serverPort"),
                                                ("metricsProvider.httpHost", "metricsProvider.httpPort")])
def test_an_http_port_waits_for_the_resolver_while_clients_are_served(named, names, host_key, port_key):
    port = free_port()
    ensemble = named(1, {"admin.enableServer": "true", host_key: "http.test", port_key: port})
    [server] = ensemble.servers
    names["http.test"] = "hang"
    server.start()
    fill(ensemble.wait_serving(PATIENCE), "/served", 1)
    names["http.test"] = "again"
    logged(server, "trying again")
    names["http.test"] = "fine"
    wait_until(lambda: listens(port))


@pytest.mark.parametrize("key", ["clientPortAddress", "admin.serverAddress"])
def test_a_name_of_its_own_that_does_not_exist_stops_it_by_key(named, names, key):
    [server] = named(1, {"admin.enableServer": "true", key: "slip.test"}).servers
    names["slip.test"] = "unknown"
    status, said = refusal(server)
    assert status == 1 and f"{key}: " in said and "slip.test: the name does not resolve" in said


def test_a_server_stops_while_the_name_of_its_client_port_hangs(named, names):
    [server] = named(1, {"clientPortAddress": "zk1.test"}).servers
    names["zk1.test"] = "hang"
    server.start()
    wait_until(lambda: names.asked("zk1.test"))
    assert stops_in_good_order(server)


def test_a_named_port_takes_ipv4_and_stops_the_start_if_that_is_taken(named, names):
    ensemble = named(1, {"clientPortAddress": "zk1.test"})
    [server] = ensemble.servers
    names["zk1.test"] = "both"
    with socket.create_server((HOST, server.port)):
        status, said = refusal(server)
    assert status == 1 and "already in use" in said.lower() and "elected" not in said
    ensemble.start()
    assert children(server, "/") == {"zookeeper"}


def test_a_client_passes_names_that_hang_and_ends_without_them(paddock, paddock_server, names):
    dead = [f"dead{n}.test" for n in range(5)]
    for name in dead:
        names[name] = "hang"
    servers = ",".join(f"{name}:{paddock_server.port}" for name in [*dead, "alive.test"])
    for _ in range(20):  # The client takes its servers in a random order.
        listed = names.run(paddock, "shell", "-server", servers, "-timeout", 4000, "ls", "/zookeeper")
        assert listed.returncode == 0 and "quota" in listed.stdout
        if sum(map(names.asked, dead)) > 4:
            break


@pytest.mark.tsan
def test_a_client_connects_though_each_answer_takes_longer_than_an_attempt(paddock, paddock_server, names):
    slow = [f"slow{n}.test" for n in range(4)]
    for name in slow:
        names[name] = "slow"
    servers = ",".join(f"{name}:{paddock_server.port}" for name in slow)
    assert names.run(paddock, "shell", "-server", servers, "-timeout", 4000, "ls", "/").returncode == 0


def test_a_client_that_keeps_trying_a_name_that_hangs_asks_once_and_gives_up_in_time(paddock, names):
    names["dead.test"] = "hang"
    failed = names.run(paddock, "shell", "-server", f"dead.test:{free_port()}", "-timeout", 1000,
                       "--connect-timeout", 2500, "ls", "/")
    assert failed.returncode != 0 and "dead.test" in failed.stderr
    assert names.asked("dead.test") == 1


def test_status_shows_the_rest_while_a_name_hangs(paddock, named, names):
    ensemble = named(3)
    for server in ensemble.servers:
        server.configure({f"server.{peer.myid}": f"{server.settings[f'server.{peer.myid}']};{peer.port}"
                          for peer in ensemble.servers})
    names["zk1.test"] = "hang"
    for server in ensemble.servers[1:]:
        server.start()
    ensemble.wait_serving(PATIENCE)
    shown = names.run(paddock, "status", "--all", ensemble.servers[1].config).stdout
    assert all(role in shown for role in ("down", "follower", "leader")), shown
    logged(ensemble.servers[1], "looking its name up takes too long")
