"""What an operator does in the console: sessions, load, orders, ACLs and subtrees, on three servers."""

import json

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
    return make_module_ensemble(3, {**ADMIN, "DigestAuthenticationProvider.superDigest": digest(SUPER)})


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
    [row] = wait_until(lambda: call(asked, "sessions", id=session)["sessions"])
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
    page.sees("#top-clients td", hex(ann.handshake.session_id))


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
    page.click("nav a", "Ensemble")
    for neighbour in apache.servers:
        neighbour.kill()
    page.sees("#following .bad", "Without a link for")
    page.sees("#health.bad", "no link to Apache")
