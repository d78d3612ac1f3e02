"""What the console says of an ensemble's members, sessions and locks, in a browser."""

import signal
import time

import pytest
from kazoo.recipe.lock import ReadLock

from actors import kazoo_client
from admin_port import ADMIN, call
from browser import PHONE
from console_fixtures import *  # noqa: F401, F403
from harness import HOST, wait_until
from harness.wire import OPEN, Client, Mode, Op


@pytest.fixture(scope="module")
def trio(make_module_ensemble):
    """Open the list of sessions on the first: another console's idle session would end, and move the rows."""
    return make_module_ensemble(3, ADMIN)


def is_on_screen(page, selector):
    return page.driver.execute_script("""
        const box = document.querySelector(arguments[0]).getBoundingClientRect();
        return box.width > 0 && box.top >= 0 && box.bottom <= innerHeight && box.right <= innerWidth""", selector)


def test_a_session_of_another_server_is_found_by_the_address_that_the_list_shows(trio, page):
    asked, other, _ = trio.servers
    with Client(other.port, timeout_ms=40000) as client:
        client.call(Op.getChildren, "/zookeeper", True)
        address = f"{HOST}:{client.socket.getsockname()[1]}"
        page.open(asked, "sessions")
        page.sees("#session-list td", f"{address} on server {other.myid}")
        page.fill("#session-filter", address)
        page.wait("#session-list tbody tr", lambda rows: len(rows) == 1 and address in rows[0])
        page.click("#session-list tbody a")
        page.sees("#session li", "/zookeeper children")


def test_on_a_phone_a_chosen_session_takes_the_lists_place(trio, page):
    server = trio.servers[0]
    clients = [Client(server.port, timeout_ms=40000) for _ in range(40)]
    chosen = hex(clients[20].handshake.session_id)
    page.resize(PHONE)
    page.open(server, "sessions")
    page.click(f"[data-id='{chosen}'] a", chosen)
    page.sees("#session h2", chosen)
    assert is_on_screen(page, "#session h2")
    page.click("#session a", "All sessions")
    page.sees("#session-list a", chosen)
    assert is_on_screen(page, f"[data-id='{chosen}']")
    for client in clients:
        client.close()


def test_locks_count_their_holders_and_waiters_and_fit_a_phone(trio, page, unique_path):
    asked, other = trio.followers()
    path = f"{unique_path}/job.lock"
    with kazoo_client(other.address) as zk, Client(other.port, timeout_ms=40000) as holder:
        for _ in range(60):
            ReadLock(zk, f"{unique_path}/rw").acquire()
        holder.call(Op.create, path, b"db1", OPEN, Mode.ephemeral)
        zk.exists(path, watch=print)
        page.resize(PHONE)
        page.open(asked, "locks")
        page.wait(".lock .heading .hint", lambda hints: hints == ["1 waiting", "60 holding, nobody waiting"])
        page.sees(".lock p", "And 10 more holding.")
        holder.drop()
        page.sees(".lock td", "disconnected expires in")
        assert page.driver.execute_script("return [...document.querySelectorAll('html, .lock')]"
                                          ".every(one => one.scrollWidth <= one.clientWidth)")


def test_a_hidden_tab_misses_no_outage(make_ensemble, page):
    ensemble = make_ensemble(3, ADMIN)
    leader, (asked, other) = ensemble.leader(), ensemble.followers()
    page.open(asked)
    page.sees("#health", "follower")
    console = page.driver.current_window_handle
    page.driver.switch_to.new_window("tab")
    began = time.time()
    for server in (leader, other):
        server.send_signal(signal.SIGSTOP)
    frozen = time.time()
    wait_until(lambda: "quorumLost" in [event["kind"] for event in call(asked, "ensemble")["events"]])
    other.send_signal(signal.SIGCONT)
    wait_until(asked.mode)
    page.driver.close()
    page.driver.switch_to.window(console)
    page.sees("#events li", "This server has a quorum again")
    times = {time.strftime("%H:%M:%S", time.localtime(at)) for at in range(int(began - 1), int(frozen) + 1)}
    assert {f"{at} This server lost its quorum." for at in times} & set(page.texts("#events li"))
    page.sees(".member.bad", f"Server {leader.myid} unreachable")
    page.sees("#health.warn", "1 unreachable")
