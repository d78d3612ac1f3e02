"""Changing nodes in the console loses nobody's text, and touches only the node that the person saw."""

from contextlib import closing

import pytest
from selenium.webdriver.common.by import By
from selenium.webdriver.common.keys import Keys

from admin_port import ADMIN
from console_fixtures import *  # noqa: F401, F403
from console_fixtures import Relay
from harness import wait_until

MINE, THEIRS = "#edit-dialog [name=data]", "#edit-dialog [name=theirs]"


def begin_edit(page, server, path, shown):
    page.open(server, "tree" + path)
    page.sees("#data", shown)
    page.click("#edit")
    page.control(Keys.END)


def saved(page, zk, path):
    page.wait("dialog[open]", lambda dialogs: dialogs == [])
    return zk.get(path)[0]


def test_the_second_to_save_sees_both_and_merges(page, server, zk, unique_path):
    zk.create(unique_path, b"a=1\nb=2\nc=3")
    begin_edit(page, server, unique_path, "a=1")
    page.press("0")
    zk.set(unique_path, b"a=9\nb=2\nc=3")
    page.click("#edit-dialog .primary")
    page.sees("#edit-dialog .notice", "Someone else has changed")
    assert (page.value(MINE), page.value(THEIRS)) == ("a=1\nb=2\nc=30", "a=9\nb=2\nc=3")
    assert page.texts("#edit-dialog kbd") == []
    page.control(Keys.ENTER)
    page.click("#edit-dialog button", "Merge")
    assert zk.get(unique_path)[1].version == 1
    page.click("#edit-dialog .primary")
    assert saved(page, zk, unique_path) == b"a=9\nb=2\nc=30"


def test_overwriting_replaces_only_the_version_on_show(page, server, zk, unique_path):
    zk.create(unique_path, b"old")
    begin_edit(page, server, unique_path, "old")
    page.press("er")
    zk.set(unique_path, b"first")
    page.click("#edit-dialog .primary")
    page.sees("#theirs", "version 1")
    zk.set(unique_path, b"second")
    page.click("#edit-dialog button", "Overwrite")
    page.sees("#theirs", "version 2")
    assert page.value(THEIRS) == "second"
    page.click("#edit-dialog button", "Overwrite")
    assert saved(page, zk, unique_path) == b"older"


def test_a_merge_of_the_same_line_is_not_saved_with_its_marks(page, server, zk, unique_path):
    zk.create(unique_path, b"a")
    begin_edit(page, server, unique_path, "a")
    page.press("1")
    zk.set(unique_path, b"a2")
    page.control(Keys.ENTER)
    page.click("#edit-dialog button", "Merge")
    assert page.value(MINE) == "<<<<<<< yours\na1\n=======\na2\n>>>>>>> theirs"
    page.control(Keys.ENTER)
    page.sees("#edit-dialog .notice", "remove the marks")
    assert zk.get(unique_path)[0] == b"a2"


def test_merging_lines(page, server):
    cases = [("abc", "abc", "axc", "axc"), ("abc", "bc", "abcd", "bcd"), ("abcde", "aXcde", "abcYe", "aXcYe"),
             ("abc", "axc", "axc", "axc"), ("abcabc", "abcXabc", "bcabc", "bcXabc"), ("abcd", "acd", "abc", "ac")]
    page.open(server)
    merged = page.driver.execute_script("""return import("/console/merge.js").then(({ merge }) =>
        arguments[0].map(sides => merge(...sides.map(side => [...side].join("\\n"))).replaceAll("\\n", "")))""",
                                        [case[:3] for case in cases])
    assert merged == [case[3] for case in cases]


def test_a_draft_outlives_escape_a_reload_and_its_node(page, server, zk, unique_path):
    zk.create(unique_path, b"old")
    begin_edit(page, server, unique_path, "old")
    page.press("er", Keys.ESCAPE, "e")
    assert page.value(MINE) == "older"
    page.press(Keys.ESCAPE, "n", "kid", Keys.ESCAPE)
    zk.delete(unique_path)
    page.driver.refresh()
    page.sees("#node-problem", "no such node")
    page.sees("#drafts", unique_path)
    page.click("#edit")
    assert page.value(MINE) == "older"
    page.click("#edit-dialog button", "Discard")
    page.click("#create")
    assert page.value("[name=child]") == "kid"
    page.click("#create-dialog button", "Discard")
    page.wait("#drafts", lambda shown: shown == [])


@pytest.mark.parametrize("reopened", [False, True])
def test_a_slow_save_keeps_what_was_typed_since(page, relay, zk, unique_path, reopened):
    zk.create(unique_path, b"a")
    begin_edit(page, relay, unique_path, "a")
    page.press("b")
    with relay.holding("set"):
        page.control(Keys.ENTER)
        wait_until(lambda: zk.get(unique_path)[0] == b"ab")
        if reopened:
            page.press(Keys.ESCAPE, "e")
            page.control(Keys.END)
        page.press("c")
    page.sees("#edit-dialog", "still at version 1")
    page.click("#edit-dialog .primary")
    assert saved(page, zk, unique_path) == b"abc"


def test_a_save_that_fails_after_its_dialog_was_closed_says_so(page, relay, zk, unique_path):
    zk.create(unique_path, b"a")
    begin_edit(page, relay, unique_path, "a")
    page.press("b")
    zk.set(unique_path, b"theirs")
    with relay.holding("set"):
        page.control(Keys.ENTER)
        page.press(Keys.ESCAPE)
    page.sees("#late", f"{unique_path}: Someone else has changed")
    page.sees("#data", "theirs")
    page.click("#edit")
    assert (page.value(MINE), page.value(THEIRS)) == ("ab", "theirs")


@pytest.mark.parametrize("action", ["edit", "delete"])
def test_a_node_that_was_made_again_is_spared(page, server, zk, unique_path, action):
    zk.create(unique_path, b"old leader")
    page.open(server, "tree" + unique_path)
    page.sees("#data", "old leader")
    page.click(f"#{action}")
    zk.delete(unique_path)
    zk.create(unique_path, b"new leader", ephemeral=True)
    page.click(f"#{action}-dialog .primary")
    page.sees(f"#{action}-dialog .notice", "deleted and made again")
    assert zk.get(unique_path)[0] == b"new leader"


def test_no_key_or_button_acts_on_the_row_chosen_before(page, relay, zk, unique_path):
    for name in "ab":
        zk.create(f"{unique_path}/{name}", name.encode(), makepath=True)
    page.open(relay, f"tree{unique_path}/a")
    page.sees("#data", "a")
    with relay.holding("node"):
        page.click(f"[data-path='{unique_path}/b']")
        page.sees("#crumbs", f"{unique_path}/b")
        page.press(Keys.DELETE, "e", "no", Keys.ENTER)
        assert not page.driver.find_element(By.ID, "delete").is_enabled()
        assert page.texts("dialog[open], #data") == []
    page.click("#delete")
    page.sees("#delete-dialog", f"Delete {unique_path}/b?")


def test_an_empty_or_new_node_takes_binary_data(page, server, zk, unique_path, tmp_path):
    zk.create(unique_path)
    begin_edit(page, server, unique_path, "Empty")
    page.press(Keys.TAB, "H")
    page.fill(MINE, "00 ff")
    page.control(Keys.ENTER)
    assert saved(page, zk, unique_path) == b"\x00\xff"
    (tmp_path / "blob").write_bytes(bytes(range(256)))
    page.press("n", "b")
    page.driver.find_element(By.CSS_SELECTOR, "#create-dialog [type=file]").send_keys(str(tmp_path / "blob"))
    wait_until(lambda: page.value("#create-dialog select") == "Hex")
    page.click("#create-dialog .primary")
    assert saved(page, zk, f"{unique_path}/b") == bytes(range(256))


def test_another_machine_is_asked_for_the_key(page, make_ensemble):
    server = make_ensemble(1, {**ADMIN, "admin.consoleKey": "0123456789abcdef"}).servers[0]
    with closing(Relay(server, source="127.0.0.6")) as elsewhere:
        page.open(elsewhere, "tree")
        page.click("#alert button", "Enter the key")
        page.press("0123", Keys.ENTER)
        page.sees("#alert", "That is not")
        page.click("#alert button")
        page.press("0123456789abcdef", Keys.ENTER)
        page.sees(".row", "zookeeper")
        page.leave()
    assert all("403" in fault for fault in page.faults())
