"""The console's calls have the rights of a client and no more, and other sites cannot make them."""

import base64
import json
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

from admin_port import ADMIN, call, command, fetch, post, seen
from harness import HOST, free_port, wait_until
from harness.certificates import Authority
from harness.wire import ALL, CREATE, OPEN, READ, Acl, Client, Err, Mode, Op, digest
from serving import logged

pytestmark = pytest.mark.asan

ALICE = "alice:sésame"
ONLY_ALICE = [Acl(ALL, "digest", digest(ALICE))]


@pytest.fixture(scope="module")
def server(make_module_ensemble):
    return make_module_ensemble(1, ADMIN).servers[0]


@pytest.fixture
def alice(server, unique_path):
    with Client(server.port) as client:
        client.call(Op.auth, 0, "digest", ALICE.encode())
        client.call(Op.create, unique_path, b"", OPEN, Mode.persistent)
        yield client


@pytest.mark.parametrize("data", [b"", b"a", b"ab", b"abc", bytes(range(256)) * 4000], ids=len)
def test_bytes_come_back_as_written(server, alice, unique_path, data):
    assert call(server, "set", **seen(server, unique_path), data=data) == {"version": 1}
    assert alice.call(Op.getData, unique_path, False).value[0] == data
    assert base64.b64decode(call(server, "node", path=unique_path)["data"]) == data


def test_writes_check_the_version(server, alice, unique_path):
    before = seen(server, unique_path)
    alice.call(Op.setData, unique_path, b"newer", 0)
    assert call(server, "set", **before, data=b"older") == {"error": "BadVersion"}
    assert call(server, "delete", **before) == {"error": "BadVersion"}
    assert call(server, "delete", **seen(server, unique_path)) == {}
    assert alice.call(Op.exists, unique_path, False).err == Err.NoNode


@pytest.mark.parametrize("name", ["set", "delete"])
def test_a_write_spares_a_node_that_was_made_again(server, alice, unique_path, name):
    before = seen(server, unique_path)
    alice.call(Op.delete, unique_path, 0)
    assert call(server, name, **before, data=b"mine") == {"error": "NoNode"}
    alice.call(Op.create, unique_path, b"new leader", OPEN, Mode.ephemeral)
    assert call(server, name, **before, data=b"mine") == {"error": "Replaced"}
    assert alice.call(Op.getData, unique_path, False).value[0] == b"new leader"


def test_the_check_holds_on_a_server_that_has_not_heard_of_the_new_node(make_ensemble):
    """The call and the news of the new node both wait for a frozen follower, which takes them in any order."""
    ensemble = make_ensemble(3, ADMIN)
    follower = ensemble.followers()[0]
    assert call(follower, "set", **seen(follower, "/"), data=b"") == {"version": 1}
    with Client(ensemble.leader().port) as client, ThreadPoolExecutor() as pool:
        for path in ("/a", "/b", "/c"):
            call(follower, "create", path=path, data=b"")
            before = seen(follower, path)
            follower.send_signal(signal.SIGSTOP)
            answer = pool.submit(call, follower, "set", **before, data=b"mine")
            client.call(Op.multi, [(Op.delete, path, 0), (Op.create, path, b"new", OPEN, Mode.ephemeral)])
            follower.send_signal(signal.SIGCONT)
            assert answer.result()["error"] in ("Replaced", "ConnectionLoss", "OutcomeUnknown")
            assert client.call(Op.getData, path, False).value[0] == b"new"


def test_an_edit_waits_for_every_member_and_a_refused_one_activates_nothing(make_ensemble):
    ensemble = make_ensemble(3, {**ADMIN, "electionTimeoutMs": 5000})  # A stall moves no leader.
    leader, away = ensemble.leader(), ensemble.followers()[0]
    away.stop()
    wait_until(lambda: command(leader, "mntr")["learners"] == 1)
    assert call(leader, "set", **seen(leader, "/"), data=b"") == {"error": "Upgrading"}
    away.start()
    wait_until(lambda: command(leader, "mntr")["synced_followers"] == 2)
    assert call(leader, "create", path="/a", data=b"") == {"path": "/a"}
    assert "version 2 is now active" not in leader.output()
    assert call(leader, "set", **seen(leader, "/"), data=b"") == {"version": 1}
    logged(leader, "version 2 is now active")
    away.stop()
    assert call(leader, "delete", **seen(leader, "/a")) == {}


@pytest.mark.parametrize("acl", [ONLY_ALICE, [*ONLY_ALICE, Acl(CREATE, "world", "anyone")], OPEN])
def test_a_new_child_gets_its_parents_acl(server, alice, unique_path, acl):
    alice.call(Op.setACL, unique_path, acl, -1)
    login = ALICE if acl == ONLY_ALICE else None
    made = call(server, "create", path=f"{unique_path}/a", data=b"", sequential=True, login=login)
    assert alice.call(Op.getACL, made["path"]).value[0] == list(acl)
    assert call(server, "create", path=f"{unique_path}/no/parent", data=b"", login=login) == {"error": "NoNode"}


def test_bad_calls_name_the_cause(server):
    for body, cause in [("[", "JSON"), ('{"version": 0}', "path"), ('{"path": "/", "data": ""}', "version"),
                        ('{"path": "/", "data": "", "version": 4294967296}', "version"),
                        ('{"path": "/", "data": "?", "version": 0}', "Base64"),
                        ('{"path": "/", "data": "", "version": 0}', "czxid"),
                        ('{"path": "/", "data": "", "version": 0, "czxid": "0xz"}', "czxid")]:
        response = post(server, "set", body)
        assert response.status == 400 and cause in response.text
    assert call(server, "create", path="/big", data=bytes(1 << 20)) == {"error": "TooLarge"}
    assert call(server, "tree", branches=[{}] * 65) == {"error": "BadArguments"}
    for name in ("tree", "node", "find", "locks", "sessions", "session"):
        for odd in (None, 7, "", "x", "//", [None, {}, {"path": "/", "anchor": 1, "names": [0], "prefix": "\x01"}]):
            assert isinstance(call(server, name, path=odd, text=odd, id=odd, branches=odd, seen=odd, login=odd), dict)


def test_the_text_of_a_search_is_bounded(server):
    for name in ("find", "locks", "sessions"):
        assert "error" not in call(server, name, path="/", text="a" * 256)
        response = post(server, name, json.dumps({"path": "/", "text": "a" * 257}))
        assert response.status == 400 and "256 bytes" in response.text


def test_acls_apply(server, alice, unique_path):
    private, shared, local = (f"{unique_path}/{name}" for name in ("private", "shared", "local"))
    assert call(server, "create", path=private, data=b"x", private=True) == {"error": "InvalidACL"}
    assert call(server, "create", path=private, data=b"x", private=True, login=ALICE) == {"path": private}
    for login in (None, "alice:wrong"):
        for name in ("node", "set"):
            assert call(server, name, path=private, data=b"", version=0, czxid="0", login=login) == {"error": "NoAuth"}
        assert call(server, "tree", branches=[{"path": private}], login=login)["pages"] == [{"error": "NoAuth"}]
    assert call(server, "node", path=private, login=ALICE)["acl"][0]["id"] == digest(ALICE)
    alice.call(Op.create, shared, b"", [*ONLY_ALICE, Acl(READ, "world", "anyone")], Mode.persistent)
    assert call(server, "node", path=shared)["acl"][0]["id"] == "alice:x"
    for address, error in ((HOST, None), ("192.0.2.1", "NoAuth")):
        alice.call(Op.create, local + address, b"", [Acl(ALL, "ip", address)], Mode.persistent)
        assert call(server, "node", path=local + address).get("error") == error


def test_no_view_shows_a_path_that_a_client_could_not_learn(server, alice, unique_path):
    alice.call(Op.create, f"{unique_path}/closed", b"", ONLY_ALICE, Mode.persistent)
    alice.call(Op.create, f"{unique_path}/closed/hidden", b"", OPEN, Mode.persistent)
    alice.call(Op.create, f"{unique_path}/closed/hidden/hidden-lock-", b"", OPEN, Mode.ephemeralSequential)
    alice.call(Op.create, f"{unique_path}/lock-", b"hidden-label", ONLY_ALICE, Mode.ephemeralSequential)
    alice.call(Op.getData, f"{unique_path}/closed/hidden", True)
    alice.call(Op.exists, f"{unique_path}/never-made", True)
    session = hex(alice.handshake.session_id)
    for name, arguments in [("find", {"text": "HIDDEN"}), ("find", {"text": f"{unique_path}/closed/"}),
                            ("locks", {}), ("session", {"id": session})]:
        assert "hidden" in json.dumps(call(server, name, **arguments, login=ALICE))
        assert "hidden" not in json.dumps(call(server, name, **arguments))
    shown = call(server, "session", id=session)
    assert [shown[name] for name in ("ephemerals", "ephemeralNodes", "watchedTotal", "watchedNodes")] == [2, [], 2, []]


def test_the_locks_view_passes_over_a_folder_too_wide_to_list(make_ensemble):
    server = make_ensemble(1, ADMIN).servers[0]
    with Client(server.port) as client:
        for folder in ("/wide", "/narrow"):
            client.call(Op.create, folder, b"", OPEN, Mode.persistent)
            client.call(Op.create, f"{folder}/lock-", b"", OPEN, Mode.ephemeralSequential)
        for _ in range(10):
            client.call(Op.multi, [(Op.create, "/wide/job-", b"", OPEN, Mode.sequential)] * 10000)
        view = call(server, "locks")
        assert (list(view["locks"]), view["complete"]) == (["/narrow"], False)
        client.call(Op.delete, "/wide/job-0000000001", -1)
        view = call(server, "locks", text="wide")
        assert (view["locks"]["/wide"]["holders"], view["locks"]["/wide"]["waiters"], view["complete"]) == (1, 0, True)


def test_required_authentication_applies(make_ensemble):
    server = make_ensemble(1, {**ADMIN, "enforce.auth.enabled": "true", "enforce.auth.schemes": "digest"}).servers[0]
    for name in ("tree", "node", "find", "locks", "sessions", "session", "set", "subtree", "sizes", "paths"):
        assert call(server, name, path="/", data=b"", version=0, czxid="0") == {"error": "LoginRequired"}
    assert call(server, "node", path="/", login=ALICE)["stat"]["version"] == 0


def test_a_server_that_needs_certificates_shows_no_node(make_ensemble, tmp_path):
    authority = Authority(tmp_path)
    settings = {**ADMIN, **authority.settings(authority.issue("server")), "clientPort": None, "clientPortAddress": None,
                "secureClientPortAddress": HOST, "secureClientPort": free_port()}
    server = make_ensemble(1, settings, start=False).servers[0]
    server.start()
    wait_until(lambda: "the console is at" in server.output())
    assert call(server, "node", path="/", login=ALICE) == {"error": "CertificateRequired"}


def test_idle_sessions_are_closed_and_their_number_is_bounded(make_ensemble):
    server = make_ensemble(1, {**ADMIN, "maxSessionTimeout": 9000}).servers[0]
    with ThreadPoolExecutor(40) as pool:
        errors = list(pool.map(lambda n: call(server, "node", path="/", login=f"user:{n}").get("error"), range(40)))
    assert set(errors) == {None, "Throttled"}
    wait_until(lambda: command(server, "mntr")["global_sessions"] == 0)
    assert command(server, "mntr")["stale_sessions_expired"] == 0
    assert "stat" in call(server, "node", path="/")


def test_a_write_without_a_quorum_is_in_doubt_and_does_not_hold_up_a_stop(make_ensemble):
    ensemble = make_ensemble(2, ADMIN)
    leader, follower = ensemble.leader(), ensemble.followers()[0]
    assert call(follower, "create", path="/a", data=b"") == {"path": "/a"}
    assert call(follower, "set", **seen(follower, "/a"), data=b"") == {"version": 1}  # Activates version 2.
    node = seen(follower, "/a")
    leader.send_signal(signal.SIGSTOP)
    assert call(follower, "set", **node, data=b"") == {"error": "OutcomeUnknown"}
    assert call(follower, "node", path="/a") == {"error": "ConnectionLoss"}
    assert call(follower, "ensemble")["mode"] is None
    leader.send_signal(signal.SIGCONT)
    wait_until(lambda: "stat" in call(follower, "node", path="/a"))
    leader.send_signal(signal.SIGSTOP)
    with ThreadPoolExecutor() as pool:
        pool.submit(call, follower, "create", path="/c", data=b"")
        wait_until(lambda: command(follower, "mntr")["outstanding_requests"] == 1)
        follower.stop()
    assert follower.process.returncode == 0
    leader.kill()


@pytest.mark.parametrize("headers, status", [
    ({"Origin": "http://{own}"}, 200),
    ({"Host": "localhost:9999", "Origin": "http://localhost:9999"}, 200),
    ({"Host": "[::1]:80"}, 200),
    ({"Origin": "https://proxy.example", "Sec-Fetch-Site": "same-origin"}, 200),
    ({"Origin": "http://other.example"}, 403),
    ({"Origin": "http://{own}.other.example"}, 403),
    ({"Origin": "http://127.0.0.1:1"}, 403),
    ({"Origin": "null"}, 403),
    ({"Referer": "http://other.example/{own}"}, 403),
    ({"Sec-Fetch-Site": "same-site"}, 403),
    ({"User-Agent": "Mozilla/5.0", "Referer": "http://{own}/commands"}, 200),
    ({"User-Agent": "Mozilla/5.0"}, 403),
    ({"Host": "other.example", "Origin": "http://other.example", "Sec-Fetch-Site": "same-origin"}, 403),
    ({"Host": "127.0.0.1.other.example:80"}, 403),
])
def test_origin_and_host(server, unique_path, headers, status):
    headers = {name: value.format(own=f"{HOST}:{server.admin_port}") for name, value in headers.items()}
    assert post(server, "create", json.dumps({"path": unique_path, "data": ""}), headers).status == status
    assert ("stat" in call(server, "node", path=unique_path)) == (status == 200)
    for name in ("stat_reset", "cons", "stat", "dump", "wchs", "wchc", "wchp"):
        assert fetch(server.admin_port, f"/commands/{name}", headers=headers).status == status, name


@pytest.mark.parametrize("headers, status", [
    ({"User-Agent": "Mozilla/5.0 (compatible; a probe)"}, 200),
    ({"Accept-Language": "en", "Sec-Fetch-Site": "none"}, 200),
    ({"Accept-Language": "en", "Referer": "http://{own}/commands"}, 200),
    ({"Sec-Fetch-Site": "cross-site"}, 403),
    ({"Origin": "http://other.example"}, 403),
    ({"Referer": "http://other.example/"}, 403),
])
def test_a_cheap_command_is_refused_only_if_another_site_shows(server, headers, status):
    headers = {name: value.format(own=f"{HOST}:{server.admin_port}") for name, value in headers.items()}
    for name in ("ruok", "mntr", "srvr"):
        assert fetch(server.admin_port, f"/commands/{name}", headers=headers).status == status, name


def test_a_form_cannot_call_and_a_strange_name_reads_nothing(server):
    assert post(server, "ensemble", "{}", {"Content-Type": "text/plain"}).status == 400
    statuses = [fetch(server.admin_port, path, headers={"Host": "other.example"}).status
                for path in ("/", "/commands/dump", "/metrics", "/readyz")]
    assert statuses == [403, 403, 403, 200]
