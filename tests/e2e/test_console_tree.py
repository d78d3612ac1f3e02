"""Finding one's way in the console's tree, on a desktop and on a phone."""

import pytest
from kazoo.security import make_acl
from selenium.webdriver.common.keys import Keys

from admin_port import call
from browser import DESKTOP, PHONE
from console_fixtures import *  # noqa: F401, F403
from harness.wire import OPEN, Client, Mode, Op

LONG = "/long" + "/a-rather-long-folder-name" * 8 + "/haystack-end"


def make_children(server, parent, count):
    with Client(server.port) as client:
        client.call(Op.multi, [(Op.create, path, b"", OPEN, Mode.persistent)
                               for path in [parent, *(f"{parent}/n{n:04}" for n in range(count))]])


def is_within(page, inner, outer):
    """Whether the text of each element that matches is whole within the other's width, and is not squeezed away."""
    return page.driver.execute_script("""
        const [inner, outer] = arguments, frame = document.querySelector(outer).getBoundingClientRect();
        const all = [...document.querySelectorAll(inner)].filter(e => e.checkVisibility());
        return all.length > 0 && all.every(e => {
            const box = e.getBoundingClientRect();
            return box.left >= frame.left && box.right <= frame.right && e.scrollWidth <= Math.ceil(box.width);
        })""", inner, outer)


@pytest.fixture(scope="module")
def corp(server, zk):
    for path in ("/corp/needle-archive", "/corp/a/b/needle", "/old/corp/needle", "/corp/payments/eu/child",
                 "/corp/payments/eu-west", "/corp/spaced /name ", "/corporal/needle", LONG):
        zk.create(path, makepath=True)
    make_children(server, "/many", 200)
    zk.create("/many/n0199/deep/N0", makepath=True)


@pytest.mark.parametrize("text, paths", [
    ("/corp/needle", ["/old/corp/needle", "/corp/a/b/needle", "/corp/needle-archive"]),
    ("payments/eu", ["/corp/payments/eu", "/corp/payments/eu-west"]),
    (" Payments / EU-west\t", ["/corp/payments/eu-west"]),
    ("/corp/spaced/name", ["/corp/spaced /name "]),
    ("/corp/payments/eu ", ["/corp/payments/eu", "/corp/payments/eu-west"]),
    ("/corp/payments/", ["/corp/payments", "/corp/payments/eu", "/corp/payments/eu-west"]),
    ("/corp/spaced /", ["/corp/spaced ", "/corp/spaced /name "]),
    ("eu/payments", []),
])
def test_what_the_finder_finds(server, corp, text, paths):
    assert call(server, "find", text=text) == {"paths": paths, "complete": True}


def test_an_exact_name_comes_first_among_more_than_are_shown(server, corp):
    found = call(server, "find", text="n0")
    assert (found["paths"][0], len(found["paths"]), found["complete"]) == ("/many/n0199/deep/N0", 50, False)


@pytest.mark.parametrize("text, path", [("/corp/needle", "/corp/a/b/needle"), ("payments/eu ", "/corp/payments/eu")])
def test_the_finder_looks_deep_in_the_tree(page, server, corp, text, path):
    page.open(server, "tree")
    page.sees(".row", "corp")
    page.press("/", text)
    page.wait("#finder-results .row", lambda paths: path in paths)


def test_the_finder_waits_for_a_quick_enter_and_shows_the_end_of_a_path(page, relay, corp):
    page.open(relay, "tree")
    page.sees(".row", "corp")
    with relay.holding("find"):
        page.press("/", "eu-w", Keys.ENTER)
    page.sees("#crumbs", "/corp/payments/eu-west")
    page.press("/", "hays")
    page.sees("#finder-results", "haystack-end")
    assert is_within(page, "#finder-results .name", "#finder")


def test_typing_a_prefix_goes_on_while_rows_come_and_go(page, server, zk, unique_path):
    make_children(server, unique_path, 101)
    page.open(server, f"tree{unique_path}/n0000")
    page.click(".pager input")
    page.press("n")
    zk.create("/above")
    page.sees(".row", "above")
    page.press("00")
    zk.delete("/above")
    page.wait("[data-path='/above']", lambda rows: rows == [])
    page.press("7")
    assert page.value(".pager input") == "n007"
    page.sees(".pager", "1–10 of 10")
    zk.delete(f"{unique_path}/n0100")
    page.press(Keys.BACKSPACE * 4)
    page.sees(".pager", "1–100 of 100")
    page.press("n")
    assert (page.value(".pager input"), page.texts("dialog[open]")) == ("n", [])


def test_rows_under_a_wide_node_stay_current(page, server, zk, unique_path):
    make_children(server, unique_path, 2001)
    page.open(server, f"tree{unique_path}/n0000")
    page.sees(".row", "n0002")
    zk.create(f"{unique_path}/n0001/child")
    zk.set_acls(f"{unique_path}/n0002", [make_acl("ip", "192.0.2.1", all=True)])
    page.sees(".row", "n0001 1")
    page.sees(".row", "n0002 no access")
    page.sees(".pager", "1–100 of 2,001")


def test_stat_and_acl_say_exactly_what_is_so(page, server, zk, unique_path):
    acl = [make_acl("world", "anyone", read=True, admin=True), make_acl("ip", "192.0.2.1")]
    zk.create(unique_path, b"x" * 12345, acl)
    page.driver.execute_cdp_cmd("Emulation.setTimezoneOverride", {"timezoneId": "Asia/Kolkata"})
    page.open(server, "tree" + unique_path)
    page.wait("#acl tbody tr", lambda rows: rows == ["world anyone read admin", "ip 192.0.2.1 none"])
    page.sees("#stat div", "dataLength 12,345 bytes")
    page.sees("#stat div", "UTC+05:30")


@pytest.mark.parametrize("size", [DESKTOP, PHONE], ids=["desktop", "phone"])
def test_everything_fits_at_depth_thirty(page, server, zk, unique_path, size):
    path = unique_path + "/level" * 28 + "/the-name"
    zk.ensure_path(path)
    zk.set_acls(path, [make_acl("world", "anyone", all=True), make_acl("digest", "someone:" + "x" * 28, all=True)])
    page.resize(size)
    page.open(server, "tree" + path)
    page.sees(".row[aria-selected=true]", "the-name")
    page.sees("#acl", "someone")
    assert is_within(page, ".row[aria-selected=true] .name", "#outline")
    assert is_within(page, "#acl table, #crumbs, .actions", ".detail")
    page.click("#edit")
    page.press("a")
    zk.set(path, b"b")
    page.control(Keys.ENTER)
    page.sees("#theirs", "version 1")
    assert is_within(page, "#edit-dialog, #edit-dialog :is(h2, textarea, button)", "body")
    bottom = page.driver.execute_script("return document.querySelector('dialog[open]').getBoundingClientRect().bottom")
    assert bottom <= size[1]
