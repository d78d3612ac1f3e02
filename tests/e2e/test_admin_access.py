"""The admin port gives other machines no way to the tree, and monitoring names no path that an ACL hides."""

import http.client
import json
import re

import pytest

from admin_port import ADMIN, call, command, fetch, post
from harness import four_letter
from harness.wire import ALL, OPEN, Acl, AddWatch, Client, Mode, Op, digest

pytestmark = pytest.mark.asan

KEY = "0123456789abcdef"
ELSEWHERE = "127.0.0.6"
ONLY_ALICE = [Acl(ALL, "digest", digest("alice:pw"))]
TREE_CALLS = ("tree", "node", "subtree", "find", "locks", "sessions", "session", "paths", "sizes", "create", "set",
              "setAcl", "delete", "deleteSubtree", "evict", "lead", "drain", "undrain", "history", "past",
              "undoPreview", "undo")


@pytest.fixture(scope="module")
def server(make_module_ensemble):
    return make_module_ensemble(1, ADMIN).servers[0]


def outcome(server, name, headers=None, source=ELSEWHERE, **arguments):
    response = post(server, name, json.dumps({"path": "/", "data": "", "version": 0, "czxid": "0", **arguments}),
                    headers, source)
    return response.status, json.loads(response.text).get("error")


def test_by_default_only_this_machine_reaches_the_tree(server):
    for name in TREE_CALLS:
        for key in (None, "", KEY):
            assert outcome(server, name, key=key) == (403, "LocalOnly"), name
    assert call(server, "node", path="/")["stat"]["version"] == 0
    assert outcome(server, "ensemble") == (200, None)
    assert fetch(server.admin_port, "/commands/mntr", source=ELSEWHERE).status == 200


@pytest.mark.parametrize("header", ["Forwarded", "X-Forwarded-For", "X-Real-IP", "Via"])
def test_a_proxy_on_this_machine_speaks_for_another(server, header):
    assert outcome(server, "node", {header: "127.0.0.1"}, "127.0.0.1") == (403, "LocalOnly")


def test_so_does_one_that_adds_no_header_and_speaks_http_1_0(server, monkeypatch):
    monkeypatch.setattr(http.client.HTTPConnection, "_http_vsn_str", "HTTP/1.0")
    assert outcome(server, "node", source="127.0.0.1") == (403, "LocalOnly")
    assert outcome(server, "ensemble", source="127.0.0.1") == (200, None)


def test_the_key_lets_another_machine_in_and_is_never_shown(make_ensemble):
    server = make_ensemble(1, {**ADMIN, "admin.consoleKey": KEY}).servers[0]
    for name in TREE_CALLS:
        assert outcome(server, name) == (403, "KeyRequired"), name
    for key in (KEY[:-1], KEY + "0", KEY.upper()):
        assert outcome(server, "node", key=key) == (403, "WrongKey")
    assert outcome(server, "create", key=KEY, path="/made") == (200, None)
    assert "stat" in call(server, "node", path="/made")
    settings = command(server, "initial_configuration")["initial_configuration"]
    assert "admin.consoleKey=(hidden)" in settings and KEY not in settings + server.output()


def test_a_short_key_stops_the_start(make_ensemble):
    server = make_ensemble(1, {**ADMIN, "admin.consoleKey": "sesame"}, start=False).servers[0]
    server.start()
    assert server.process.wait(10) == 2
    assert re.search(r"admin\.consoleKey.*16 characters", server.output()) and "sesame" not in server.output()


def stage_paths(client):
    client.call(Op.auth, 0, "digest", b"alice:pw")
    client.call(Op.create, "/closed", b"", ONLY_ALICE, Mode.persistent)
    client.call(Op.create, "/closed/open", b"", OPEN, Mode.persistent)
    for path in ("/public", "/closed/hidden", "/closed/open/hidden"):
        client.call(Op.create, path, b"", OPEN, Mode.ephemeral)
        client.call(Op.getData, path, True)
    client.call(Op.create, "/hidden-owner", b"", ONLY_ALICE, Mode.ephemeral)
    client.call(Op.exists, "/closed/hidden-and-not/made", True)
    client.call(Op.addWatch, "/closed/open/hidden-too", AddWatch.recursive)


def test_monitoring_names_no_path_that_an_acl_hides(server):
    with Client(server.port) as client:
        stage_paths(client)
        for word in ("dump", "wchc", "wchp"):
            for shown in (str(command(server, word)), four_letter(server.port, word)):
                assert "/public" in shown and "/closed" not in shown and "hidden" not in shown, word
        names = re.findall(r">(\w+)</a>", fetch(server.admin_port, "/commands").text)
        replies = [command(server, name) for name in names]
        assert "/closed" not in str([replies, fetch(server.admin_port, "/metrics").text, call(server, "ensemble")])


def test_only_a_word_that_the_whitelist_names_shows_every_path(make_ensemble):
    server = make_ensemble(1, {**ADMIN, "4lw.commands.whitelist": "*, dump"}).servers[0]
    with Client(server.port) as client:
        stage_paths(client)
        assert "/closed/open/hidden" in four_letter(server.port, "dump")
        assert "hidden" not in four_letter(server.port, "wchp") + str(command(server, "dump"))


def test_where_a_login_is_required_monitoring_names_no_path(make_ensemble):
    server = make_ensemble(1, {**ADMIN, "enforce.auth.enabled": "true", "enforce.auth.schemes": "digest"}).servers[0]
    with Client(server.port) as client:
        stage_paths(client)
        assert command(server, "mntr")["ephemerals_count"] == 4
        for word in ("dump", "wchc", "wchp"):
            assert "/public" not in str(command(server, word)) + four_letter(server.port, word)
