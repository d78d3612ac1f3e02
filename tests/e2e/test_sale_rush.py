"""1,000 buyers ask 10 times each, over two instances, on each store."""

import signal
import subprocess
import sys

import pytest

from harness import wait_until
from harness.sale import read_reply, rush_result
from sale_fixtures import on

pytest_plugins = ["sale_fixtures"]

REQUESTS = 10_000
STOCK = 9_000
SHORT_SESSION = ("--session-timeout", 600)


def start(shop, product, *options):
    shop.stock(product, STOCK)
    instances = [shop.serve(*options) for _ in range(2)]
    return instances, shop.start_rush("--json", "--product", product, *(instance.url for instance in instances))


def assert_sold_exactly(result, store, product):
    assert (result["orders"], result["sold_out"]) == (STOCK, REQUESTS - STOCK), result
    assert result["audit"] == {"stock_at_start": STOCK, "orders": STOCK, "stock_left": 0, "fault": None}
    assert (len(store.orders(product)), store.stock(product)) == (STOCK, 0)


def assert_books_balance(result, store, product):
    assert result["audit"]["fault"] is None, result
    assert result["timeouts"] == result["other"] == 0
    assert len(store.orders(product)) + store.stock(product) == STOCK


def freeze_in_mid_sale(instance, locks, product):
    """Stops it at a moment when it holds the lock."""
    def frozen_with_lock():
        instance.process.send_signal(signal.SIGSTOP)
        if locks.queue(product)[:1] == [instance.process.pid]:
            return True
        instance.process.send_signal(signal.SIGCONT)
        return False

    wait_until(frozen_with_lock, "the instance to hold the lock")


@on("sqlite", "mariadb", "mysql", "redis")
def test_exactly_the_stock_is_sold(shop, sale_store):
    _, rush = start(shop, 1)
    result = rush_result(rush)
    assert_sold_exactly(result, sale_store, 1)
    assert 0 < result["latency_ms"]["median"] <= result["latency_ms"]["p99"] <= result["latency_ms"]["max"]


@on("sqlite")
def test_a_killed_leader_gives_only_200_and_409(shop, sale_store, sale_ensemble):
    leader = sale_ensemble.leader()
    _, rush = start(shop, 2)
    wait_until(lambda: sale_store.stock(2) < STOCK, "the first orders")
    try:
        leader.kill()
        assert sale_store.stock(2) > 0, "the sale was over before the leader died"
        assert_sold_exactly(rush_result(rush), sale_store, 2)
    finally:
        sale_ensemble.start()


@pytest.mark.apache
@on("sqlite")
def test_the_sale_runs_on_apache(shop, sale_store, apache_server):
    shop.servers = apache_server.address
    _, rush = start(shop, 3)
    assert_sold_exactly(rush_result(rush), sale_store, 3)


def test_the_books_balance_when_an_instance_is_killed(shop, sale_store, sale_locks):
    (victim, survivor), rush = start(shop, 4, *SHORT_SESSION, "--work-ms", 10)
    wait_until(lambda: sale_store.stock(4) < STOCK, "the first orders")
    freeze_in_mid_sale(victim, sale_locks, 4)
    victim.process.kill()
    result = rush_result(rush)
    assert_books_balance(result, sale_store, 4)
    assert result["unanswered"] > 0
    assert result["orders"] + result["sold_out"] + result["unavailable"] >= REQUESTS / 2
    assert survivor.buy(4).status in (200, 409)


def test_the_books_balance_when_an_instance_is_frozen_past_its_session(shop, sale_store, sale_locks):
    (sleeper, _), rush = start(shop, 5, *SHORT_SESSION, "--work-ms", 10)
    wait_until(lambda: sale_store.stock(5) < STOCK, "the first orders")
    freeze_in_mid_sale(sleeper, sale_locks, 5)
    wait_until(lambda: sleeper.process.pid not in sale_locks.queue(5), "its session to expire")
    sleeper.process.send_signal(signal.SIGCONT)
    result = rush_result(rush)
    assert_books_balance(result, sale_store, 5)
    assert result["unanswered"] == 0


def test_both_kinds_of_lock_at_once_do_not_oversell(shop, sale_store):
    shop.stock(6, 500)
    urls = [shop.serve("--product", 6, "--work-ms", 20, "--wait-ms", 60000).url for _ in range(2)]
    result = shop.rush("--product", 6, "--buyers", 120, "--requests", 5,
                       f"{urls[0]}/api/lock", f"{urls[1]}/api/lock2", f"{urls[0]}/api/lock2")
    assert (result["orders"], result["sold_out"], result["audit"]["fault"]) == (500, 100, None)
    assert (len(sale_store.orders(6)), sale_store.stock(6)) == (500, 0)


@on("sqlite")
def test_slow_work_ends_in_sold_out_for_the_rest(shop, sale_store):
    shop.stock(8, 5)
    instances = [shop.serve("--work-ms", 5200) for _ in range(3)]  # longer than the wait without work
    pending = [instance.send_order(8) for instance in instances for _ in range(10)]
    assert sorted(read_reply(connection).status for connection in pending) == [200] * 5 + [409] * 25


def test_no_work_is_done_once_the_stock_is_gone(shop, sale_locks):
    shop.stock(9, 1)
    instance = shop.serve("--work-ms", 3_600_000)
    shop.callback(instance.process.kill)
    release = sale_locks.take(9)
    pending = instance.send_order(9)
    wait_until(lambda: instance.process.pid in sale_locks.queue(9))
    shop.stock(9, 0)
    release()
    assert read_reply(pending).status == 409


def test_without_a_lock_the_audit_finds_overselling(shop, sale_store):
    shop.stock(7, 20)
    shop.servers = "unused"
    url = shop.serve("--lock", "none", "--batch", 1, "--work-ms", 20).url
    result = shop.rush("--product", 7, "--buyers", 20, "--requests", 2, url)
    surplus = len(sale_store.orders(7)) + sale_store.stock(7) - 20
    assert surplus > 0
    assert result["audit"]["fault"] == f"oversold by {surplus}"
    assert sale_store.token(7) == 0


def test_the_demo_shows_both_audits_and_cleans_up(source_dir, build_dir, tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    demo = subprocess.run([sys.executable, source_dir / "apps/sale/demo.py", build_dir], capture_output=True, text=True,
                          timeout=240)
    assert demo.returncode == 0, demo.stdout + demo.stderr
    unlocked, locked = demo.stdout.split("== With the lock")
    assert "FAILED, oversold by" in unlocked
    assert "Killed the leader" in locked
    assert "5000 orders + 0 left = 5000; the stock at the start was 5000: the books balance" in locked
    assert list(tmp_path.iterdir()) == []
