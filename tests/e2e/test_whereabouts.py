"""Any server says where the ensemble's clients are, and says so when it cannot know."""

import json
import signal
import struct

import pytest

from admin_port import ADMIN, call
from command_line import CommandLine
from harness import HOST, wait_until
from harness.wire import ALL, OPEN, Acl, Client, Mode, Op, digest, encode, frame

pytestmark = pytest.mark.asan

QUESTION_MAGIC = 0x50444b02


@pytest.fixture(scope="module")
def trio(make_module_ensemble):
    return make_module_ensemble(3, ADMIN)


@pytest.fixture
def servers(trio):
    """The one that is asked, which follows; the other follower; the leader."""
    leader = trio.leader()
    return *(server for server in trio.servers if server is not leader), leader


def whole_view(server, name, **arguments):
    """An answer leaves out a member that is not linked yet, or is silent for a second, and says so."""
    return wait_until(lambda: not (view := call(server, name, **arguments)).get("missing") and view, "every member")


def whole_output(cli, *arguments):
    status, out, _ = wait_until(lambda: "no full answer" not in (done := cli.run("shell", *arguments))[2] and done,
                                "every member")
    assert status == 0
    return out


def address_of(client):
    return f"{HOST}:{client.socket.getsockname()[1]}"


def id_of(client):
    return hex(client.handshake.session_id % 2**64)


def hold(client, path, asked):
    client.call(Op.create, path, b"", OPEN, Mode.persistent)
    client.call(Op.create, f"{path}/lock-", b"me", OPEN, Mode.ephemeralSequential)
    wait_until(lambda: call(asked, "locks", text=path)["locks"])


def holder_on_console(server, path):
    return whole_view(server, "locks", text=path)["locks"][path]["contenders"][0]["client"]


@pytest.fixture
def cli(paddock, servers, tmp_path):
    with CommandLine(paddock, servers[0], tmp_path) as made:
        yield made


def test_a_client_of_another_server(servers, unique_path):
    asked, other, _ = servers
    with Client(other.port, timeout_ms=40000) as client, Client(asked.port) as local:
        client.call(Op.create, unique_path, b"", OPEN, Mode.persistent)
        client.call(Op.create, f"{unique_path}/closed", b"", [Acl(ALL, "ip", "192.0.2.1")], Mode.persistent)
        client.call(Op.getChildren, unique_path, True)
        client.call(Op.exists, f"{unique_path}/closed/hidden", True)
        local.call(Op.sync, "/")  # The server that is asked judges by its own copy of the ACLs.
        shown = whole_view(asked, "session", id=id_of(client))
        assert (shown["watchedNodes"], shown["watchedTotal"]) == ([{"path": unique_path, "kinds": 2}], 2)
        connection = shown["client"]["connection"]
        assert (connection["address"], connection["server"]) == (address_of(client), str(other.myid))
        assert 0 < shown["client"]["expiresInMs"] <= 43000
        for server in servers:
            for text in (address_of(client), f" {address_of(client)} ", id_of(client).upper()):
                found = whole_view(server, "sessions", text=text)
                assert ([one["id"] for one in found["sessions"]], found["total"]) == ([id_of(client)], 1)


def test_more_sessions_than_are_listed(servers):
    clients = [Client(servers[n % 3].port, timeout_ms=40000) for n in range(240)]
    wait_until(lambda: call(servers[0], "sessions", text=HOST)["total"] > 240)
    shown = whole_view(servers[0], "sessions", text=HOST)
    assert [one["client"]["state"] for one in shown["sessions"]] == ["connected"] * 200
    for client in clients:
        client.close()


def test_a_holder_that_is_disconnected_and_comes_back_elsewhere(servers, cli, unique_path):
    asked, other, leader = servers
    client = Client(other.port, timeout_ms=40000)
    hold(client, unique_path, asked)
    assert f"  client {address_of(client)} on server {other.myid}  me\n" in whole_output(cli, "locks", unique_path)
    client.drop()
    wait_until(lambda: holder_on_console(asked, unique_path)["state"] == "disconnected")
    assert "  client disconnected, expires in " in whole_output(cli, "locks", unique_path)
    with client.resume(leader.port) as back:
        assert holder_on_console(asked, unique_path)["connection"]["address"] == address_of(back)
        out = whole_output(cli, "-server", asked.address + unique_path, "--json", "locks")
        [holder] = json.loads(out)["locks"][0]["holders"]
        assert (holder["client"], holder["server"]) == (address_of(back), leader.myid)


def test_a_holder_that_has_stopped_pinging(make_ensemble):
    server = make_ensemble(1, ADMIN).servers[0]
    client = Client(server.port, timeout_ms=6000)  # It counts as silent from 4 s on, and expires at 8 s.
    hold(client, "/job", server)
    wait_until(lambda: holder_on_console(server, "/job")["state"] == "silent")


def test_the_clients_of_a_frozen_member_are_unknown_and_not_disconnected(servers, cli, unique_path):
    asked, other, _ = servers
    with Client(other.port, timeout_ms=40000) as client:
        hold(client, unique_path, asked)
        other.send_signal(signal.SIGSTOP)
        try:
            view = call(asked, "locks", text=unique_path)
            status, out, err = cli.run("shell", "locks", unique_path)
        finally:
            other.send_signal(signal.SIGCONT)
    assert view["locks"][unique_path]["contenders"][0]["client"]["state"] == "unknown"
    assert str(other.myid) in view["missing"]
    assert (status, "  client unknown  " in out, f"Server {other.myid} gave no full answer" in err) == (0, True, True)


def test_a_client_learns_nothing_of_the_owner_of_a_node_that_it_may_not_read(servers, unique_path):
    def reply_to_question(client):
        ending = b"/lock-0000000000"
        client.call(Op.sync, "/")
        client.write(frame(encode(99, Op.exists, unique_path, False) +
                           struct.pack(">II", QUESTION_MAGIC, len(ending)) + ending))
        return client.read_frame().payload

    with Client(servers[1].port) as owner, Client(servers[0].port) as stranger:
        owner.call(Op.create, unique_path, b"", OPEN, Mode.persistent)
        private = [Acl(ALL, "digest", digest("a:b"))]
        owner.call(Op.create, f"{unique_path}/lock-", b"", private, Mode.ephemeralSequential)
        assert address_of(owner).encode() not in reply_to_question(stranger)
        stranger.call(Op.auth, 0, "digest", b"a:b")
        wait_until(lambda: address_of(owner).encode() in reply_to_question(stranger), "the owner's server to answer")
