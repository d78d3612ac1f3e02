"""The console as a person uses it, in a browser."""

import http.server
import threading

import pytest
from kazoo.security import make_digest_acl
from selenium.webdriver.common.keys import Keys

from admin_port import ADMIN
from console_fixtures import *  # noqa: F401, F403
from harness import HOST, wait_until
from harness.wire import OPEN, Client, Mode, Op

MARKUP = "<img src=x onerror=alert(1)>&amp;\"%41#?"


def test_a_failover_shows_as_it_happens(make_ensemble, page):
    """In this order the page is left before its server stops, so it logs no refused connection."""
    ensemble = make_ensemble(3, {**ADMIN, "electionTimeoutMs": 5000})  # A stall moves no leader.
    leader, follower = ensemble.leader(), ensemble.followers()[0]
    page.open(follower)
    page.wait(".member .pill", lambda roles: sorted(roles) == ["follower", "follower", "leader"])
    leader.kill()
    page.sees("#events li", f"Server {ensemble.leader().myid} took over from server {leader.myid}")
    with Client(follower.port) as client:
        client.pipeline([(Op.setData, "/", b"", -1)] * 50)
        page.sees(".member.bad", "Lag 51 writes")
        page.sees("#health", "1 unreachable")
    wait_until(lambda: page.driver.execute_script(
        "return Chart.getChart('rate-chart').data.datasets[0].data.some(point => point.y !== null)"))
    leader.start()
    page.sees("#events li", f"Server {leader.myid} is back")
    page.wait(".member dl", lambda cards: all("Lag none" in card for card in cards))


def test_create_edit_and_delete_by_keyboard(page, server, zk, unique_path):
    zk.create(unique_path)
    page.open(server, "tree" + unique_path)
    page.sees("#crumbs", unique_path)
    page.press("n", MARKUP, Keys.TAB, MARKUP + " 鲤")
    page.control(Keys.ENTER)
    page.sees("#data", MARKUP + " 鲤")
    page.sees(".row[aria-selected=true]", MARKUP)
    assert page.texts("main img") == []
    child = f"{unique_path}/{MARKUP}"
    assert zk.get(child)[0] == f"{MARKUP} 鲤".encode()

    page.press("e")
    page.fill("#edit-dialog textarea", "mine")
    zk.set(child, b'{"id":12345678901234567890,"a":[]}')
    page.click("#edit-dialog .primary")
    page.sees("#edit-dialog .notice", "Someone else has changed")
    page.click("#edit-dialog [name=discard]")
    page.sees("#data", '{ "id": 12345678901234567890, "a": [] }')
    page.click("#edit")
    page.fill("#edit-dialog textarea", "mine")
    page.control(Keys.ENTER)
    page.sees("#data", "mine")
    assert zk.get(child)[1].version == 2

    page.press(Keys.DELETE)
    page.click("#delete-dialog .primary")
    page.wait("#crumbs", lambda shown: shown == [unique_path])
    assert zk.get_children(unique_path) == []


@pytest.mark.parametrize("data, shown", [(b"\x00\xffA", "00000000 00 ff 41 ..A"), (b"\xef\xbb\xbfa\r\nb\r\n", "a b"),
                                         (b"a\r\nb\nc", "a b c")])
def test_saving_untouched_data_changes_no_byte(page, server, zk, unique_path, data, shown):
    zk.create(unique_path, data)
    page.open(server, "tree" + unique_path)
    page.sees("#data", shown)
    page.click("#edit")
    page.click("#edit-dialog .primary")
    page.sees("#stat div", "version 1")
    assert zk.get(unique_path)[0] == data


def test_a_hundred_thousand_children(page, server):
    with Client(server.port) as client:
        client.call(Op.create, "/wide", b"", OPEN, Mode.persistent)
        for start in range(0, 100000, 10000):
            client.call(Op.multi, [(Op.create, f"/wide/n{n:05}", b"", OPEN, Mode.persistent)
                                   for n in range(start, start + 10000)])

    def lists(first, last):
        page.wait("[data-path^='/wide/']", lambda names: names == [f"n{n:05}" for n in range(first, last + 1)])

    page.open(server, "tree/wide")
    page.sees(".row", "wide 100,000")
    page.press(Keys.ARROW_RIGHT)
    lists(0, 99)
    page.click(".pager [value=next]")
    lists(100, 199)
    page.click(".pager [value=last]")
    lists(99900, 99999)
    page.click(".pager [value=previous]")
    page.sees(".pager", "99,801–99,900 of 100,000")
    page.fill(".pager input", "n9999")
    lists(99990, 99999)
    page.click("#open-finder")
    page.press("54321")
    page.sees("#finder-results", "/wide/n54321")
    page.press(Keys.ENTER)
    lists(54321, 54321)
    page.press(Keys.ARROW_LEFT)
    page.wait("#crumbs", lambda shown: shown == ["/wide"])


def test_logging_in_and_out(page, server, zk, unique_path):
    zk.create(unique_path, b"for alice", [make_digest_acl("alice", "sésame", all=True)])
    page.open(server, "tree" + unique_path)
    page.sees("#node-problem", "The ACL does not allow this")
    page.click("#account")
    page.press("alice", Keys.TAB, "sésame", Keys.ENTER)
    page.sees("#data", "for alice")
    page.sees("#acl", "digest alice:")
    page.click("#account", "Log out alice")
    page.sees("#node-problem", "The ACL does not allow this")
    assert "for alice" not in page.driver.page_source


def test_locks_and_their_sessions(page, server, zk, unique_path):
    def queue(path, label):
        return zk.create(f"{unique_path}/{path}", label.encode(), ephemeral=True, sequence=True, makepath=True)

    mutex = zk.Lock(f"{unique_path}/mutex", MARKUP)
    mutex.acquire()
    queue("mutex/a-lock-", "second")
    for name in ("z__READ__", "y__READ__", "x__WRIT__", "w__READ__"):
        queue(f"rw/{name}", name[0])
    for path, label in (("sem/leases/lease-", "granted"), ("sem/locks/lock-", "gate"), ("sem/leases/lease-", "gate")):
        queue(path, label)
    page.open(server, "locks")
    page.wait(".lock h2 + .pill", lambda kinds: kinds == ["mutex", "read-write lock", "semaphore"])
    assert page.texts(".lock td:nth-child(-n+2)") == [
        "holds", MARKUP, "#1 in line", "second",
        "reads", "z", "reads", "y", "#1 to write", "x", "#2 to read", "w",
        "holds", "granted", "#1 in line", "gate"]
    mutex.release()
    page.wait(".lock:first-child td:nth-child(-n+2)", lambda cells: cells == ["holds", "second"])

    zk.get_children(unique_path, watch=print)
    page.click(".lock td a", hex(zk.client_id[0]))
    page.sees("#session li", f"{unique_path}/sem/leases/lease-0000000000")
    page.sees("#session li", f"{unique_path} children")


def test_another_sites_page_can_neither_read_nor_write(chromium, server, zk, unique_path):
    class Blank(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.wfile.write(b"HTTP/1.0 200 OK\r\nContent-Type: text/html\r\n\r\n<p>")

    with http.server.ThreadingHTTPServer((HOST, 0), Blank) as site:
        threading.Thread(target=site.serve_forever, args=[0.02]).start()
        try:
            chromium.driver.get(f"http://{HOST}:{site.server_port}/")
            outcomes = chromium.driver.execute_script("""
                const [base, path] = arguments, body = JSON.stringify({path, data: ""}), method = "POST";
                return Promise.allSettled([
                    fetch("/"),
                    fetch(`${base}/commands/dump`),
                    fetch(`${base}/console/api/create`, {method, body, mode: "no-cors"}),
                    fetch(`${base}/console/api/create`, {method, body, headers: {"Content-Type": "application/json"}}),
                ]).then(all => all.map(one => one.status))""", f"http://{HOST}:{server.admin_port}", unique_path)
        finally:
            site.shutdown()
    assert outcomes == ["fulfilled", "rejected", "rejected", "rejected"]
    assert zk.exists(unique_path) is None
    assert chromium.faults() != []
