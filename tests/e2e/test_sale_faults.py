"""What the flash sale answers when the lock, the store or the ensemble fails it."""

import os
import select
import signal
import socket
import socketserver
import threading
from contextlib import ExitStack, suppress

import pytest

from harness import HOST, wait_until
from harness.sale import read_reply
from harness.stores import Redis
from sale_fixtures import PATIENT, on

pytest_plugins = ["sale_fixtures"]

on_sqlite = on("sqlite")
on_servers = on("mariadb", "redis")


class Link(socketserver.ThreadingTCPServer):
    """Stands before a store, and breaks the connection at the first commit of a sale.

    The fault is "reply" (the store commits), "request" (it never hears) or "late" (it hears after `deliver`).
    """

    daemon_threads = True

    def __init__(self, store, fault, then_down=False):
        super().__init__((HOST, 0), None)
        self.store, self.fault, self.then_down = store, fault, then_down
        self.commit = b"$4\r\nsell\r\n" if isinstance(store, Redis) else b"COMMIT"
        self.url = store.url.replace(f":{store.port}", f":{self.server_address[1]}") + "?tls=no"
        self.broken, self.deliver, self.delivered = threading.Event(), threading.Event(), threading.Event()
        threading.Thread(target=self.serve_forever, args=(0.02,)).start()

    def finish_request(self, client, _):
        if self.then_down and self.broken.is_set():
            return
        with socket.create_connection((HOST, self.store.port)) as upstream, suppress(ConnectionError):
            while data := (source := select.select([client, upstream], [], [])[0][0]).recv(1 << 20):
                if source is client and self.commit in data and not self.broken.is_set():
                    return self.break_at(data, client, upstream)
                (upstream if source is client else client).sendall(data)

    def break_at(self, commit, client, upstream):
        self.broken.set()
        if self.fault == "late":
            client.shutdown(socket.SHUT_RDWR)
            self.deliver.wait(120)
        if self.fault != "request":
            with suppress(ConnectionError):
                upstream.sendall(commit)
                upstream.recv(1 << 20)
            self.delivered.set()

    def server_close(self):
        self.shutdown()
        super().server_close()


def assert_unavailable(reply, cause):
    assert (reply.status, reply.headers["Retry-After"]) == (503, "1"), reply.body
    assert cause in reply.body["message"]
    assert HOST not in reply.body["message"] and "/" not in reply.body["message"]


def test_a_holder_frozen_past_its_session_sells_nothing_twice(shop, sale_store, sale_locks):
    shop.stock(11, 1)
    sleeper = shop.serve("--session-timeout", 600, "--work-ms", 3000, *PATIENT)
    other = shop.serve(*PATIENT)
    pending = sleeper.send_order(11, "sleeper")
    token = wait_until(lambda: sale_store.token(11), "the holder to raise the token")
    sleeper.process.send_signal(signal.SIGSTOP)
    last = other.buy(11, "other")
    assert last.status == 200 and sale_store.token(11) > token

    # The stock alone would now let the old holder's write through. Only its token is against it.
    shop.stock(11, 1)
    release = sale_locks.take(11)
    sleeper.process.send_signal(signal.SIGCONT)
    wait_until(lambda: sleeper.process.pid in sale_locks.queue(11), "the old holder to queue again")
    assert sale_store.orders(11) == {last.body["order"]: "other"}
    release()
    assert read_reply(pending).status == 200
    assert (sorted(sale_store.orders(11).values()), sale_store.stock(11)) == (["other", "sleeper"], 0)


@pytest.mark.asan
def test_a_holder_overtaken_through_the_other_lock_retries_with_both(shop, sale_store, sale_locks):
    shop.stock(10, 5)
    fair, simple = shop.serve(*PATIENT), shop.serve("--lock", "simple", *PATIENT)
    release_fair = sale_locks.take(10)
    pending = fair.send_order(10)
    wait_until(lambda: fair.process.pid in sale_locks.queue(10))
    assert simple.buy(10).status == 200
    release_simple = sale_locks.take(10, "simple")
    release_fair()
    wait_until(lambda: sale_locks.queue(10) == [], "the overtaken holder to let go")
    assert sale_store.stock(10) == 4
    release_simple()
    assert read_reply(pending).status == 200
    assert sale_store.stock(10) == 3


@on_servers
@pytest.mark.parametrize("fault, key", [("reply", None), ("reply", "k"), ("request", None)])
@pytest.mark.asan
def test_a_lost_commit_is_settled(shop, sale_store, fault, key):
    shop.stock(12, 1 if key else 2)
    link = shop.enter_context(Link(sale_store, fault))
    reply = shop.serve("--store", link.url, *PATIENT).buy(12, key=key)
    assert link.broken.is_set() and reply.status == 200
    assert (sale_store.orders(12), sale_store.stock(12)) == ({reply.body["order"]: "7"}, 0 if key else 1)


@on_servers
@pytest.mark.asan
def test_a_commit_that_cannot_be_settled_is_not_called_a_refusal(shop, sale_store):
    shop.stock(13, 5)
    link = shop.enter_context(Link(sale_store, "reply", then_down=True))
    instance = shop.serve("--store", link.url, "--wait-ms", 400)
    reply = wait_until(lambda: (answer := instance.buy(13, key="k")).status != 503 and answer)
    assert (reply.status, reply.body["error"]) == (502, "outcome_unknown")
    assert "answer was lost" in reply.body["message"] and HOST not in reply.body["message"]
    assert shop.serve().buy(13, key="k").body["order"] == reply.body["possible_order"]
    assert sale_store.stock(13) == 4


@on("mariadb", "mysql", "redis")
def test_a_commit_that_arrives_after_the_refusal_does_not_land(shop, sale_store):
    shop.stock(14, 1)
    link = shop.enter_context(Link(sale_store, "late", then_down=True))
    pending = shop.serve("--store", link.url, *PATIENT).send_order(14)
    assert link.broken.wait(60)
    shop.stock(14, 0)
    link.then_down = False
    assert read_reply(pending).status == 409
    shop.stock(14, 1)
    link.deliver.set()
    assert link.delivered.wait(60)
    assert (sale_store.orders(14), sale_store.stock(14)) == ({}, 1)


@on_servers
@pytest.mark.asan
def test_a_store_that_hangs_gives_503_and_one_that_restarts_is_reopened(shop, sale_store):
    shop.stock(15, 50)
    hasty, patient = shop.serve("--wait-ms", 300), shop.serve(*PATIENT)
    assert patient.buy(15).status == patient.ask("GET", "/products/15").status == 200
    sale_store.send_signal(signal.SIGSTOP)
    try:
        for pending in hasty.send_order(15), hasty.send("GET", "/products/15"), hasty.send("GET", "/healthz"):
            assert_unavailable(read_reply(pending), "the wait of 300 ms ran out")
        sale_store.kill()
        hasty.buy(15)
        hasty.logs(f"{HOST}:{sale_store.port}")
        assert_unavailable(hasty.buy(15), "ran out")
        assert_unavailable(hasty.ask("GET", "/products/15"), "")
        pending = patient.send_order(15)
    finally:
        sale_store.kill()
        sale_store.start()
    assert read_reply(pending).status == 200
    assert patient.ask("GET", "/products/15").body["stock"] == 48
    assert len(sale_store.orders(15)) == 2


@on_sqlite
def test_a_locked_sqlite_file_gives_503(shop, sale_store):
    shop.stock(16, 5)
    instance = shop.serve("--wait-ms", 300)
    writer = sale_store.connect()
    writer.execute("BEGIN IMMEDIATE")
    assert_unavailable(instance.buy(16), "ran out")
    writer.close()
    wait_until(lambda: instance.buy(16, key="k").status == 200)
    assert len(sale_store.orders(16)) == 1


@on_sqlite
@pytest.mark.asan
def test_a_full_queue_and_a_wait_that_runs_out_buy_nothing(shop, sale_store, sale_locks):
    shop.stock(17, 5)
    instance = shop.serve("--queue", 1, "--wait-ms", 1000)
    release = sale_locks.take(17)
    replies = [read_reply(pending) for pending in [instance.send_order(17) for _ in range(2)]]
    full, late = sorted(replies, key=lambda reply: reply.body["message"])
    assert_unavailable(full, "the queue is full")
    assert_unavailable(late, "the wait of 1000 ms ran out")
    release()
    instance.process.terminate()
    instance.process.wait(60)
    assert (sale_store.orders(17), sale_store.stock(17)) == ({}, 5)


@on_sqlite
def test_an_instance_accepts_again_once_a_crowd_at_its_limit_has_left(shop):
    def open_files():
        return len(os.listdir(f"/proc/{instance.process.pid}/fd"))

    shop.stock(20, 1)
    instance = shop.serve(open_files=200)  # Half of them are for connections.
    idle = open_files()
    with ExitStack() as crowd:
        for _ in range(100):
            crowd.enter_context(socket.create_connection((HOST, instance.port)))
        wait_until(lambda: open_files() == idle + 100, "the crowd to be accepted")
        instance.process.send_signal(signal.SIGSTOP)  # So it sees them all leave at once.
    instance.process.send_signal(signal.SIGCONT)
    wait_until(lambda: open_files() == idle, "the crowd to be gone")
    pending = instance.send_order(20)
    pending.sock.settimeout(60)  # Less than the idle timeout, which also wakes it.
    assert read_reply(pending).status == 200


@on_sqlite
@pytest.mark.asan
def test_more_buyers_than_connections_take_turns(shop):
    shop.stock(21, 600)
    result = shop.rush("--product", 21, "--buyers", 300, "--requests", 2, shop.serve(*PATIENT, open_files=200).url)
    assert (result["orders"], result["audit"]["fault"]) == (600, None), result


@on_sqlite
@pytest.mark.asan
def test_sigterm_finishes_what_is_in_hand(shop, sale_store, sale_locks):
    shop.stock(18, 50)
    instance = shop.serve(*PATIENT)
    release = sale_locks.take(18)
    pending = [instance.send_order(18, user) for user in range(5)]
    assert instance.ask("GET", "/products/18").status == 200  # So those before it have been read.
    instance.process.terminate()

    def refuses_connections():
        with socket.socket() as probe:
            return probe.connect_ex((HOST, instance.port)) != 0

    wait_until(refuses_connections)
    release()
    replies = [read_reply(connection) for connection in pending]
    assert instance.process.wait(60) == 0
    assert {reply.body["order"]: reply.body["userid"] for reply in replies} == sale_store.orders(18)
    sale_locks.client.sync("/")
    assert len(sale_store.orders(18)) == 5 and sale_locks.queue(18) == []


@pytest.mark.asan
def test_a_replaced_ensemble_is_named_and_the_tokens_can_be_reset(shop, sale_store):
    shop.stock(19, 5)
    instance = shop.serve()
    assert instance.buy(19).status == 200
    old = 2**62 + 1  # Beyond what a double holds exactly.
    sale_store.run(f"HSET paddock-sale:tokens product:19:stock {old}" if isinstance(sale_store, Redis)
                   else f"UPDATE paddock_sale_token SET token = {old}")
    reply = instance.buy(19)
    assert_unavailable(reply, "stopped")
    instance.logs(f"token {old:#x} is above the ensemble's zxid")
    instance.logs("paddock-sale reset-tokens")
    assert shop.run("reset-tokens").returncode == 0
    assert instance.buy(19).status == 200
    assert sale_store.stock(19) == 3


@on_sqlite
def test_without_the_ensemble_nothing_is_sold_but_the_stock_shows(shop, sale_store, make_ensemble):
    ensemble = make_ensemble()
    shop.servers = ensemble.connect_string
    shop.stock(1, 5)
    instance = shop.serve("--wait-ms", 300)
    wait_until(lambda: instance.ask("GET", "/healthz").body == {"status": "ok"})
    ensemble.servers[0].kill()
    assert_unavailable(instance.buy(1), "ran out")
    assert_unavailable(instance.ask("GET", "/healthz"), "no connection to the ensemble")
    assert wait_until(lambda: instance.ask("GET", "/products/1").body.get("stock")) == 5
    ensemble.start()
    wait_until(lambda: instance.buy(1, key="k").status == 200)
    assert sale_store.stock(1) == 4
