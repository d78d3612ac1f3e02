"""Starting a server: what stops it, and how an ensemble comes together."""

import socket
import subprocess

import pytest

from harness import HOST, four_letter, wait_until
from serving import NOT_SERVING, children, fill, logged, refusal

pytestmark = pytest.mark.asan


def line_of(server, key):
    return f"{server.config}:{list(server.settings).index(key) + 1}"


def test_version_and_words(paddock, paddock_server):
    assert subprocess.check_output([paddock, "--version"], text=True).startswith("paddock 0.")
    assert four_letter(paddock_server.port, "ruok") == "imok"
    assert "Mode: standalone\n" in four_letter(paddock_server.port, "srvr")
    assert "zookeeper.version=3.9." in four_letter(paddock_server.port, "envi")


@pytest.mark.parametrize("size", [3, 5])
def test_servers_started_together_elect_the_highest_id(make_ensemble, size):
    """Its head start is 200 ms, which one slow sync uses up. So it must win three starts of five."""
    winners = []
    while winners.count(size) < 3:
        ensemble = make_ensemble(size)
        winners.append(ensemble.leader().myid)
        assert len(winners) - winners.count(size) < 3, winners
        for word in ("listening for clients", "elected", "caught up"):
            logged(ensemble.servers[0], word)
        for server in ensemble.servers:
            server.stop()


@pytest.mark.parametrize("port, key",
                         [("port", "clientPort"), ("quorum_port", "server.1"), ("election_port", "server.1")])
def test_a_taken_port_is_named_with_its_line(make_ensemble, port, key):
    server = make_ensemble(3, start=False).servers[0]
    with socket.create_server((HOST, getattr(server, port))):
        status, said = refusal(server)
    assert status == 1
    assert line_of(server, key) in said and "already in use" in said.lower()


def test_an_unusable_folder_is_named_with_its_line(make_ensemble):
    server = make_ensemble(start=False).servers[0]
    server.configure({"dataLogDir": server.config / "below-a-file"})
    status, said = refusal(server)
    assert status == 3
    assert line_of(server, "dataLogDir") in said and "Not a directory" in said


@pytest.mark.parametrize("bad, good", [("dataDir", "dataLogDir"), ("dataLogDir", "dataDir")])
def test_the_folder_that_failed_is_named_though_one_path_holds_the_other(make_ensemble, bad, good):
    server = make_ensemble(start=False).servers[0]
    (server.home / "zk-more").write_text("a file")
    server.configure({good: server.home / "zk", bad: server.home / "zk-more"})
    status, said = refusal(server)
    assert status == 3
    assert f"{line_of(server, bad)}: {bad}: " in said


def test_two_servers_cannot_share_a_folder(make_ensemble):
    first, second = make_ensemble().servers[0], make_ensemble(start=False).servers[0]
    second.configure({"dataDir": first.data_dir})
    status, said = refusal(second)
    assert status == 3
    assert line_of(second, "dataDir") in said and "another server" in said.lower()


def test_a_wrong_myid_is_refused(make_ensemble):
    ensemble = make_ensemble(3)
    for server in ensemble.servers:
        server.stop()
    (ensemble.servers[0].data_dir / "myid").write_text("2\n")
    status, said = refusal(ensemble.servers[0])
    assert status == 3
    assert "myid says 2, but the data is that of server 1" in said


def test_a_minority_waits_and_a_majority_bootstraps(make_ensemble):
    ensemble = make_ensemble(3, start=False)
    first, second, third = ensemble.servers
    first.start()
    wait_until(lambda: four_letter(first.port, "ruok") == "imok")
    assert four_letter(first.port, "srvr") == NOT_SERVING
    second.start()
    fill(ensemble.leader(), "/early", 3)
    ensemble.start()
    logged(third, "joined the ensemble")
    assert children(third, "/early") == {"0", "1", "2"}


def test_a_name_that_does_not_resolve_is_not_fatal_and_ones_own_may_be_a_wildcard(make_ensemble):
    ensemble = make_ensemble(3, start=False)
    for server in ensemble.servers[:2]:
        # A label of over 63 letters is refused without asking any name server.
        server.configure({"server.3": f"{'x' * 64}.invalid:2888:3888",
                          f"server.{server.myid}": server.peer_address.replace(HOST, "0.0.0.0")})
        server.start()
    fill(ensemble.leader(), "/served", 1)
    logged(ensemble.servers[0], "no link to server 3")


def test_a_server_may_be_numbered_zero(make_ensemble):
    ensemble = make_ensemble(3, start=False)
    zero = ensemble.servers[0]
    (zero.data_dir / "myid").write_text("0")
    for server in ensemble.servers:
        server.configure({"server.1": None, "server.0": zero.peer_address})
    ensemble.start()
    ensemble.leader().kill()
    ensemble.wait_serving()
    fill(zero, "/zero", 1)
