"""What an operator does in the console: sessions, load, orders, ACLs, subtrees and undo, on three servers."""

import json
import os
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from http.client import HTTPException

import pytest
from selenium.webdriver.common.by import By

from admin_port import ADMIN, call, post, seen
from console_fixtures import *  # noqa: F401, F403
from following import follow, wait_for
from harness import APACHE, four_letter, wait_until
from harness.wire import ALL, OPEN, Acl, Client, Err, Mode, Op, digest

SUPER, ANN = "super:s", "<b>ann:a"
ANNS = [Acl(ALL, "digest", digest(ANN))]


@pytest.fixture(scope="module")
def trio(make_module_ensemble):
    """A stall moves no leader, and version 2 is active, which needs every member to have been heard."""
    made = make_module_ensemble(3, {**ADMIN, "DigestAuthenticationProvider.superDigest": digest(SUPER),
                                    "electionTimeoutMs": 5000})
    leader = made.leader()
    wait_until(lambda: "version" in call(leader, "set", **seen(leader, "/"), data=b""), "version 2")
    return made


@pytest.fixture
def ann(trio):
    with Client(trio.leader().port, timeout_ms=40000) as client:
        client.call(Op.auth, 0, "digest", ANN.encode())
        yield client


def make(client, *paths, data=b"", acl=OPEN, mode=Mode.persistent):
    for path in paths:
        assert client.call(Op.create, path, data, acl, mode).err == Err.Ok


def log_in_as_super(page):
    page.click("#account")
    for name, text in zip(("user", "password"), SUPER.split(":")):
        page.driver.find_element(By.CSS_SELECTOR, f"#login-dialog [name={name}]").send_keys(text)
    page.click("#login-dialog .primary")


def open_node(page, server, path):
    """The history's buttons move down once the node has arrived."""
    page.open(server, "tree" + path)
    page.sees("#stat", "czxid")


def confirm(page, dialog, text):
    page.click(f"#{dialog}-dialog footer button", text)
    page.wait("dialog[open]", lambda dialogs: dialogs == [])


def test_a_holder_is_evicted_from_its_lock_by_the_super_user_alone(trio, page, unique_path):
    asked, other = trio.followers()
    page.open(asked, "locks")
    with Client(other.port, timeout_ms=40000) as holder:
        session = hex(holder.handshake.session_id)
        make(holder, unique_path)
        make(holder, f"{unique_path}/lock-", mode=Mode.ephemeralSequential)
        page.click(f"[data-target='{session}']")
        page.sees("#order-effects", f"It holds 1 lock: {unique_path}")
        page.sees("#order-effects", "timeout of 40 s")
        page.click("#order-dialog .primary")
        page.sees("#order-dialog .notice", "Only the super user")
        assert holder.call(Op.setData, unique_path, b"", -1).err == Err.Ok
        page.click("#order-dialog button", "Cancel")
        log_in_as_super(page)
        page.click(f"[data-target='{session}']")
        confirm(page, "order", "Evict")
        page.sees(".lock td", "evicted expires in")
        holder.drop()


def test_sessions_show_users_locks_and_rates(trio, page, ann, unique_path):
    session, asked = hex(ann.handshake.session_id), trio.followers()[0]
    make(ann, unique_path, acl=ANNS)
    make(ann, f"{unique_path}/lock-", mode=Mode.ephemeralSequential)
    [row] = wait_until(lambda: not (view := call(asked, "sessions", id=session))["missing"] and view["sessions"])
    assert (row["client"]["connection"]["users"], row["locks"]) == (None, {"holds": [], "waits": []})
    assert call(asked, "sessions", text="ann")["total"] == 0
    page.open(asked, f"sessions/{session}")
    log_in_as_super(page)
    page.sees("#session-list td", "digest:<b>ann")
    page.sees("#session li", f"{unique_path} holds")
    ann.pipeline([(Op.exists, "/", False)] * 2000)
    assert call(asked, "sessions", sort="requests")["sessions"][0]["id"] == session


def test_sessions_are_gathered_from_several_pages(trio):
    clients = [Client(server.port, timeout_ms=40000) for server in trio.servers for _ in range(20)]
    for number, client in enumerate(clients[:3]):
        client.call(Op.multi, [(Op.create, f"/e{number}-", b"", OPEN, Mode.ephemeralSequential)] * 4100)
    listed = {row["id"] for row in call(trio.leader(), "sessions")["sessions"]}
    assert listed >= {hex(client.handshake.session_id) for client in clients}
    for client in clients:
        client.close()


def test_load_shows_paths_clients_and_sizes(trio, page, ann, unique_path):
    make(ann, unique_path, f"{unique_path}/small")
    make(ann, f"{unique_path}/<i>big", data=b"x" * 2048)
    make(ann, f"{unique_path}/secret", acl=ANNS)
    make(ann, f"{unique_path}/secret/hidden")
    page.open(trio.followers()[0], "load" + unique_path)
    page.wait("#sizes tbody tr", lambda rows: rows == [
        "<i>big 2 KiB 1", "small 0 bytes 1", "secret no access", "Total 2 KiB 5"])

    def is_busy(rows):
        ann.pipeline([(Op.getData, f"{unique_path}/{name}", False) for name in ("<i>big", "secret/hidden")] * 50)
        return any("<i>big" in row for row in rows) and not any("hidden" in row for row in rows)
    page.wait("#top-paths tr", is_busy)
    page.wait("#top-clients tbody tr", lambda rows: any(
        hex(ann.handshake.session_id) in row and row.endswith("? ?") for row in rows))


def test_the_leader_is_moved_and_a_server_is_undrained_from_its_own_console(trio, page):
    asked, other = trio.followers()
    page.open(asked)
    log_in_as_super(page)
    page.click(f"[data-order=lead][data-target='{other.myid}']")
    confirm(page, "order", "Make leader")
    page.sees(".member.good", f"Server {other.myid} leader")
    page.click(f"[data-order=drain][data-target='{asked.myid}']")
    confirm(page, "order", "Drain")
    page.sees(".member .pill", "drained")
    page.sees("#health.warn", "1 drained")
    assert "stat" in call(asked, "node", path="/", login="newcomer:x")
    page.click("[data-order=undrain]")
    confirm(page, "order", "Undrain")
    assert "Drain:" not in four_letter(asked.port, "srvr")


@pytest.mark.asan
def test_bad_orders_are_refused(trio):
    server = trio.leader()
    for name in ("evict", "lead", "drain", "undrain"):
        assert call(server, name, id="0x1", member="1") == {"error": "SuperRequired"}
        assert post(server, name, json.dumps({"id": "0x1z", "member": ""})).status == 400
    assert call(server, "drain", member="9", login=SUPER)["message"] == "No member has the id 9."
    for name in ("sizes", "paths", "subtree"):
        assert "error" in call(server, name, path="no//path")
    for acl in (None, [1], [{"scheme": "ip", "id": "::1", "perms": 2 ** 40}]):
        assert post(server, "setAcl", json.dumps({**seen(server, "/"), "acl": acl})).status == 400


def test_editing_an_acl_warns_of_a_lock_out(trio, page, ann, unique_path):
    make(ann, unique_path)
    page.open(trio.followers()[0], "tree" + unique_path)
    page.click("#edit-acl")
    page.click("#acl-entries label", "admin")
    page.click("#acl-dialog button", "Add an entry")
    page.click("#acl-dialog .primary")
    page.sees("#acl-dialog .notice", "Entry 2")
    page.driver.find_element(By.CSS_SELECTOR, ".entry:last-child .id").send_keys(f" {digest(ANN)} ")
    page.click("#acl-dialog .primary")
    page.sees("#acl-dialog .notice", "This locks you out")
    assert ann.call(Op.getACL, unique_path).value[0] == list(OPEN)
    confirm(page, "acl", "Save anyway")
    assert ann.call(Op.getACL, unique_path).value[0] == [Acl(15, "world", "anyone"), *ANNS]


@pytest.mark.asan
def test_an_acl_or_a_subtree_changes_only_as_it_was_seen_and_as_acls_allow(trio, ann, unique_path):
    server, mine = trio.leader(), [{"scheme": "auth", "id": "", "perms": ALL}]
    make(ann, unique_path)
    former = seen(server, unique_path)
    ann.call(Op.delete, unique_path, -1)
    make(ann, unique_path, f"{unique_path}/closed")
    make(ann, f"{unique_path}/closed/hidden.lock", mode=Mode.ephemeral)
    assert call(server, "setAcl", **former, acl=mine, login=ANN) == {"error": "Replaced"}
    assert call(server, "deleteSubtree", **former) == {"error": "BadVersion"}
    closed = seen(server, f"{unique_path}/closed")
    assert call(server, "setAcl", **closed, acl=[{**mine[0], "perms": 16}], login=ANN) == {"error": "LosesRead"}
    assert call(server, "setAcl", **closed, acl=mine, login=ANN) == {}
    assert call(server, "setAcl", **closed, acl=mine, login=ANN) == {"error": "BadVersion"}
    assert call(server, "setAcl", **closed, acl=mine, login="bob:b") == {"error": "NoAuth"}
    assert "hidden" in json.dumps(call(server, "subtree", path=unique_path, login=ANN))
    assert "hidden" not in json.dumps(call(server, "subtree", path=unique_path))
    assert "bytes" in call(server, "subtree", path=unique_path, login=ANN)
    assert "bytes" not in call(server, "subtree", path=unique_path)
    assert call(server, "deleteSubtree", **seen(server, unique_path)) == {"error": "NoAuth"}


def test_deleting_a_subtree_shows_what_goes_and_asks_again_for_a_new_holder(trio, page, ann, unique_path):
    make(ann, unique_path, f"{unique_path}/a")
    page.open(trio.followers()[0], "tree" + unique_path)
    page.sees(".row[aria-selected=true]", " 1")
    page.click("#delete", "Delete subtree")
    page.sees("#subtree-contents", "It has 2 nodes")
    make(ann, f"{unique_path}/a/lock-", mode=Mode.ephemeralSequential)
    wait_until(lambda: call(trio.followers()[0], "subtree", path=unique_path)["holders"])
    page.click("#subtree-dialog .primary")
    page.sees("#subtree-dialog .notice", "1 lock is held")
    page.sees("#subtree-contents li", f"{unique_path}/a/lock-0000000000 {hex(ann.handshake.session_id)}")
    confirm(page, "subtree", "Delete 3 nodes")
    assert ann.call(Op.exists, unique_path, False).err == Err.NoNode


def test_deleting_a_subtree_warns_of_locks_below_a_closed_parent_and_of_hidden_nodes(trio, page, ann, unique_path):
    top = f"{unique_path}/app"
    make(ann, unique_path, acl=[Acl(8, "world", "anyone"), *ANNS])
    make(ann, top, f"{top}/a", f"{top}/b")
    make(ann, f"{top}/a/lock-", mode=Mode.ephemeralSequential)
    page.open(trio.leader(), "tree" + top)
    page.click("#delete", "Delete subtree")
    page.sees("#subtree-contents .notice", "1 lock is held")
    page.sees("#subtree-contents li", f"{top}/a/lock-0000000000")
    ann.call(Op.setACL, f"{top}/b", [Acl(8, "world", "anyone"), *ANNS], -1)
    page.click("#subtree-dialog .primary")
    page.sees("#subtree-contents .notice", "An ACL hides some of its nodes")
    assert ann.call(Op.exists, top, False).err == Err.Ok


def last_change(server, path, **arguments):
    return call(server, "history", path=path, **arguments)["changes"][-1]


def test_history_shows_who_deleted_a_node_and_undo_makes_only_what_it_showed(trio, page, ann, unique_path):
    asked, child = trio.followers()[0], f"{unique_path}/<i>c"
    make(ann, unique_path, data=b"host = a\nport = 1")
    make(ann, child, data=b"\0\1")
    ann.call(Op.setData, unique_path, b"host = a\nport = <b>2", -1)
    assert call(trio.leader(), "deleteSubtree", **seen(trio.leader(), unique_path), login=ANN) == {}
    page.open(asked, "tree" + unique_path)
    page.sees("#node-problem", "no such node")
    page.click("#history-ask")
    page.sees("#history li:first-child", "delete (deleteSubtree)")
    page.sees("#history li:first-child", "digest:<b>ann")
    page.sees("#history li:nth-child(2)", f"Session {hex(ann.handshake.session_id)} 127.0.0.1")
    assert page.texts("#history li:nth-child(2) .diff > div") == ["host = a", "- port = 1", "+ port = <b>2"]
    page.sees("#history-note", "reaches back to")
    page.click("#history-below")
    page.sees("#history li", "Binary data: 2 bytes")
    page.click("[data-undo]")
    page.sees("#undo-contents", "create 2 nodes")
    make(ann, unique_path, data=b"new")
    page.click("#undo-dialog .primary")
    page.sees("#undo-dialog .notice", "Nothing was written")
    page.sees("#undo-contents", "1 node deleted and made again")
    assert ann.call(Op.exists, child, False).err == Err.NoNode
    confirm(page, "undo", "Put back 1 node")
    assert [ann.call(Op.getData, path, False).value[0] for path in (unique_path, child)] == [b"new", b"\0\1"]


def test_a_large_value_is_fetched_and_a_large_undo_is_left_to_the_shell(trio, page, ann, unique_path, paddock):
    top, lines = f"{unique_path} it's $HOME", b"line\n" * 4000
    make(ann, top, data=lines + b"old")
    ann.call(Op.multi, [(Op.create, f"{top}/", b"", OPEN, Mode.sequential)] * 10000)
    ann.call(Op.setData, top, lines + b"new", -1)
    open_node(page, trio.leader(), top)
    page.click("#history-ask")
    page.click("#history li:first-child [data-compare]")
    page.wait("#history li:first-child .diff > div", lambda rows: rows == ["…", "line", "line", "- old", "+ new"])
    page.click("[data-undo]")
    page.sees("#undo-contents", "up to 10,000 nodes")
    assert page.texts("#undo-dialog footer button") == ["Cancel"]
    [command] = page.texts("#undo-contents .command")
    subprocess.run(f"{command} -y", shell=True, check=True, env={**os.environ, "PATH": str(paddock.parent)})
    assert call(trio.leader(), "node", path=top)["stat"]["version"] == 2


def test_a_value_from_the_middle_of_a_multi_is_not_mistaken_for_another(trio, page, ann, unique_path):
    lines = b"line\n" * 4000
    make(ann, unique_path, data=lines + b"first")
    ann.call(Op.multi, [(Op.setData, unique_path, lines + end, -1) for end in (b"second", b"third")])
    open_node(page, trio.leader(), unique_path)
    page.click("#history-ask")
    for place in (1, 2):
        page.click(f"#history li:nth-child({place}) [data-compare]")
        page.sees(f"#history li:nth-child({place})", "a value in between cannot be fetched")
    assert page.texts("#history .diff") == []


def test_a_history_whose_newest_changes_are_all_hidden_says_so(trio, page, ann, unique_path):
    child = f"{unique_path}/c"
    make(ann, unique_path, child)
    ann.pipeline([(Op.setData, child, b"", -1)] * 100 + [(Op.setACL, child, ANNS, -1)])
    open_node(page, trio.leader(), unique_path)
    page.click("#history-below")
    page.sees("#history-note", "ACLs hide the 100 changes")
    assert page.texts("#history-earlier") == []


@pytest.mark.asan
def test_lists_of_large_values_are_bounded_and_keep_what_comes_first(trio, ann, unique_path):
    server, paths = trio.leader(), [f"{unique_path}/{number:02}" for number in range(40)]
    make(ann, unique_path)
    make(ann, *paths, data=b"a" * 16384)
    zxid = ann.call(Op.multi, [(Op.setData, path, b"b" * 16384, -1) for path in paths]).zxid
    changes = call(server, "history", path=unique_path, below=True)["changes"][1:]
    assert [("data" in change["value"], change["value"]["bytes"]) for change in changes] == (
        [(False, 16384)] * 49 + [(True, 16384)] * 31)
    changes = call(server, "undoPreview", path=unique_path, before=hex(zxid))["changes"]
    assert ["data" in change["after"] for change in changes] == [True] * 16 + [False] * 24


@pytest.mark.asan
def test_history_and_undo_obey_acls_and_tell_of_a_partial_result(trio, ann, unique_path):
    server, secret, locked = trio.leader(), f"{unique_path}/secret", f"{unique_path}/z"
    make(ann, unique_path)
    make(ann, secret, data=b"old", acl=ANNS)
    make(ann, locked, acl=[Acl(1, "world", "anyone"), *ANNS])
    ann.call(Op.multi, [(Op.create, f"{unique_path}/n-", b"", OPEN, Mode.sequential)] * 300)
    names = sorted(ann.call(Op.getChildren, unique_path, False).value[0])[:300]
    ann.call(Op.multi, [(Op.delete, f"{unique_path}/{name}", -1) for name in names]
             + [(Op.setData, path, b"new", -1) for path in (secret, locked)])
    change = last_change(server, locked)
    assert (change["users"], last_change(server, locked, login=ANN)["users"]) == (None, ["digest:<b>ann"])
    listed = call(server, "history", path=unique_path, below=True)
    assert listed["more"] and len(listed["changes"]) == 100 and "secret" not in json.dumps(listed)
    for name in ("history", "past", "undoPreview"):
        assert call(server, name, path=secret, zxid=change["zxid"], before=change["zxid"]) == {"error": "NoAuth"}
        assert "error" in call(server, name, path="no//path", zxid="0x1", before="0x1")
        assert post(server, name, json.dumps({"path": "/", "until": "z", "before": "-1"})).status == 400

    asked = {"path": unique_path, "before": change["zxid"]}
    assert post(server, "undo", json.dumps(asked)).status == 400
    preview = call(server, "undoPreview", **asked)
    assert "may not be read" in preview["why"] and digest(ANN) not in json.dumps(preview)
    ann.call(Op.setACL, secret, [Acl(1, "world", "anyone"), *ANNS], -1)
    preview = call(server, "undoPreview", **asked, login=ANN)
    assert (preview["created"], preview["updated"], len(preview["changes"])) == (300, 2, 100)
    assert call(server, "undo", **asked, confirm="0x1", login=ANN) == {"error": "NotAsPreviewed"}
    ann.call(Op.setACL, locked, [Acl(17, "digest", digest(ANN))], -1)
    ann.call(Op.setACL, unique_path, [Acl(17, "world", "anyone")], -1)
    assert call(server, "undo", **asked, confirm=preview["confirm"], login=ANN) == {"error": "NotAsPreviewed"}
    assert call(server, "undo", **asked, confirm=call(server, "undoPreview", **asked, login=ANN)["confirm"],
                login=ANN) == {}
    assert ann.call(Op.getData, secret, False).value[0] == b"old"
    assert [ann.call(Op.getACL, path).value[0] for path in (unique_path, secret)] == [list(OPEN), ANNS]
    assert len(ann.call(Op.getChildren, unique_path, False).value[0]) == 302

    ann.call(Op.delete, secret, -1)
    ann.call(Op.setACL, locked, [Acl(17, "world", "anyone"), Acl(ALL, "digest", digest("bob:b"))], -1)
    ann.call(Op.multi, [(Op.delete, f"{unique_path}/{name}", -1) for name in names])
    asked["before"] = last_change(server, f"{unique_path}/{names[0]}")["zxid"]
    assert call(server, "set", **seen(server, locked), data=b"bob's", login="bob:b") == {"version": 3}
    outcome = call(server, "undo", **asked, confirm=call(server, "undoPreview", **asked)["confirm"])
    assert outcome["stopped"] == {"path": locked, "code": "NoAuth"} and 0 < outcome["written"] < outcome["writes"]


@pytest.mark.asan
def test_a_server_stops_cleanly_while_undos_are_planned(make_ensemble):
    server, answers = make_ensemble(1, ADMIN).servers[0], []
    folder = "/top/" + "x" * 4000  # Such paths are slow to sort.
    with Client(server.port, timeout_ms=40000) as client:
        make(client, "/top", folder)
        for _ in range(10):
            client.call(Op.multi, [(Op.create, f"{folder}/", b"", OPEN, Mode.sequential)] * 200)
        zxid = client.call(Op.setData, "/top", b"new", -1).zxid

    def preview():
        with suppress(OSError, HTTPException):
            while True:
                answers.append(call(server, "undoPreview", path="/top", before=hex(zxid)))

    with ThreadPoolExecutor() as pool:
        askers = [pool.submit(preview) for _ in range(3)]
        try:
            wait_until(lambda: any(answer.get("updated") == 1 for answer in answers))
        finally:
            server.stop()
    assert [asker.result() for asker in askers] == [None] * 3
    assert server.process.returncode == 0


def test_a_wide_node_is_paged_and_is_too_large_for_one_delete(server, page):
    with Client(server.port, timeout_ms=40000) as client:
        make(client, "/wide")
        for _ in range(25):
            client.call(Op.multi, [(Op.create, "/wide/", b"", OPEN, Mode.sequential)] * 10000)
        client.call(Op.setData, "/wide/0000249000", b"large", -1)
    page.open(server, "tree/wide/0000000000")
    page.click(".pager [value=last]")
    page.sees(".pager", "249,901–250,000 of 250,000")
    page.sees(".row", "0000249999")
    assert call(server, "sizes", path="/wide")["children"][0]["name"] == "0000249000"
    page.click("#crumbs a", "wide")
    page.click("#delete", "Delete subtree")
    page.sees("#subtree-contents", "at most 250,000 nodes")
    assert page.texts("#subtree-dialog footer button") == ["Cancel"]
    assert call(server, "deleteSubtree", **seen(server, "/wide")) == {"error": "SubtreeTooLarge"}


def test_following_shows_on_the_overview_and_the_tree_says_what_is_off(make_ensemble, page):
    apache = make_ensemble(3, kind=APACHE)
    ensemble = follow(apache, make_ensemble(3, ADMIN, start=False))
    ensemble.start()
    wait_for(ensemble.servers, "linked")
    server = ensemble.servers[0]
    assert call(server, "create", path="/a", data=b"") == {"path": "/a"}
    page.open(server)
    page.sees("#following", f"Apache's leader Server {apache.leader().myid} Lag none")
    page.sees("#following", "Differences none")
    page.sees("#health", "follows Apache")
    page.click("nav a", "Tree")
    page.sees("#read-only", "Until the cut-over")
    assert not page.driver.find_element(By.ID, "edit").is_enabled()
    assert call(server, "set", **seen(server, "/a"), data=b"") == {"error": "Following"}
    assert call(server, "setAcl", **seen(server, "/a"), acl=[{"scheme": "world", "id": "anyone", "perms": 17}]) == {}
    with Client(server.port) as client:
        make(client, "/b")
        client.call(Op.setData, "/b", b"new", -1)
    change = last_change(server, "/b")
    assert change["apache"] and call(server, "undoPreview", path="/b", before=change["zxid"])["obstacle"] == "Following"
    page.click("nav a", "Ensemble")
    for neighbour in apache.servers:
        neighbour.kill()
    page.sees("#following .bad", "Without a link for")
    page.sees("#health.bad", "no link to Apache")
