"""SASL between servers, with DIGEST-MD5. test_kerberos.py has the other mechanism."""

import socket
import struct
from contextlib import suppress

import pytest

from harness import HOST, wait_until
from harness.wire import frame
from logins import REQUIRED, STEPS, give_jaas, password_section, peer_sections, switch_on_under_load
from serving import children, fill, logged, refusal

pytestmark = pytest.mark.asan


def trio(make_ensemble, settings=None):
    made = make_ensemble(3, settings, start=False)
    for server in made.servers:
        give_jaas(server, peer_sections())
    return made


def test_three_steps_switch_it_on_under_load(make_ensemble):
    switch_on_under_load(trio(make_ensemble))


@pytest.fixture(scope="module")
def ensemble(make_module_ensemble):
    """Two run and require SASL. The third is each test's."""
    made = trio(make_module_ensemble, REQUIRED)
    made.start()
    made.servers[2].stop()
    fill(made.wait_serving(), "/private", 1)
    return made


@pytest.fixture
def third(ensemble):
    server = ensemble.servers[2]
    yield server
    server.stop()
    server.configure(REQUIRED)
    give_jaas(server, peer_sections())


@pytest.mark.parametrize("settings, jaas, ours, its", [
    (dict.fromkeys(STEPS), peer_sections(), "it did not log in with SASL",
     "this server does not have quorum.auth.enable"),
    ({}, peer_sections("wrong-secret", "wrong-secret"), "its SASL login failed: wrong password",
     "refused our SASL login"),
], ids=["off", "wrong password"])
def test_a_server_without_the_password_gets_no_link(ensemble, third, settings, jaas, ours, its):
    before = [server.output().count(ours) for server in ensemble.servers[:2]]
    start = len(third.output())
    third.configure(settings)
    give_jaas(third, jaas)
    third.start()
    for server, count in zip(ensemble.servers, before):
        logged(server, ours, count + 1)
    logged(third, its)
    assert third.mode() == "" and "following" not in third.output()[start:]
    assert not any("-secret" in server.output() for server in ensemble.servers)


def test_a_server_whose_own_login_fails_is_linked_by_the_others(ensemble, third):
    give_jaas(third, peer_sections("wrong-secret"))
    ensemble.start()
    assert children(third, "/private") == {"0"}


def greeting(peer_port, sender, receiver):
    return frame(b"PDCK" + struct.pack(">BQQQ", peer_port, sender, receiver, 0))


def read_frame(connection):
    with suppress(ConnectionError):
        if length := connection.recv(4, socket.MSG_WAITALL):
            return connection.recv(int.from_bytes(length, "big"), socket.MSG_WAITALL)
    return None


@pytest.mark.parametrize("peer_port, port", [(0, "election_port"), (1, "quorum_port")])
def test_neither_port_answers_a_greeting_without_a_login(ensemble, peer_port, port):
    for tried in (b"", frame(b"PDSA\0")):
        with socket.create_connection((HOST, getattr(ensemble.servers[0], port)), 60) as caller:
            if tried:
                caller.sendall(tried)
                assert b"nonce=" in read_frame(caller)
            caller.sendall(greeting(peer_port, 3, 1))
            assert read_frame(caller) is None


@pytest.mark.parametrize("peer_port, port", [(0, "election_port"), (1, "quorum_port")])
@pytest.mark.parametrize("answers", [
    [], [b""], [b"rspauth=0"], [b'nonce="n",qop="auth",charset=utf-8,algorithm=md5-sess', b"rspauth=0"],
    [b'nonce="n",qop="auth",charset=utf-8,algorithm=md5-sess', b""]])
def test_a_dial_greets_nobody_who_has_not_proved_the_password(ensemble, peer_port, port, answers):
    with socket.create_server((HOST, getattr(ensemble.servers[2], port))) as listener:
        listener.settimeout(60)
        with listener.accept()[0] as called:
            called.settimeout(60)
            for answer in answers:
                assert read_frame(called).startswith(b"PDSA")
                called.sendall(frame(b"PDSA\0" + answer))
            if not answers:
                assert read_frame(called).startswith(b"PDSA")
                called.sendall(greeting(peer_port, 3, 1) + greeting(peer_port, 3, 2))
            assert read_frame(called) is None
    assert all(server.mode() for server in ensemble.servers[:2])


def test_a_login_is_good_for_the_server_that_was_dialled_alone(ensemble):
    """A forwarder at the third's address hands each login to the first, and then greets as the second."""
    first, _, third = ensemble.servers

    def forward_one():
        with listener.accept()[0] as caller, socket.create_connection((HOST, first.election_port), 60) as called:
            while (message := read_frame(caller)) and message.startswith(b"PDSA"):
                called.sendall(frame(message))
                caller.sendall(frame(read_frame(called)))
            called.sendall(greeting(0, 2, 1))
            assert read_frame(called) is None
        return "its SASL login was meant for another server" in first.output()

    with socket.create_server((HOST, third.election_port)) as listener:
        listener.settimeout(60)
        wait_until(forward_one, "the first server to say why it refuses")


@pytest.mark.parametrize("jaas, said", [
    (password_section("QuorumServer", user_a="b"), 'jaas.conf: it has no section "QuorumLearner"'),
    (password_section("QuorumLearner", username="a", password="b"), 'jaas.conf: it has no section "QuorumServer"'),
    (password_section("QuorumServer", user_a="b") + password_section("QuorumLearner", username="a"),
     "jaas.conf: line 5: a login with DIGEST-MD5 needs a username and a password"),
], ids=["no learner", "no server", "no password"])
def test_a_bad_file_stops_the_start(third, jaas, said):
    give_jaas(third, jaas)
    status, output = refusal(third)
    assert status == 2 and said in output and "zoo.cfg:" in output, output
