"""A store that goes back in time: the mark in the ensemble stops the sale, and the operator goes on."""

import json
import re
import signal

import pytest
from kazoo.security import make_acl

from harness import wait_until
from harness.proxy import Proxy
from harness.sale import read_reply
from harness.wire import Op
from sale_fixtures import PATIENT, on

pytest_plugins = ["sale_fixtures"]


def assert_stopped(instance, product, key=None):
    reply = instance.buy(product, key=key)
    assert reply.status == 503 and "stopped" in reply.body["message"], reply.body
    instance.logs(f"product {product}: the store has gone back in time")


def operate(shop, command, *operands):
    return shop.run(command, "--server", shop.servers, *operands)


def marked_orders(locks, product):
    locks.client.sync("/")
    return json.loads(locks.client.get(f"/paddock-sale/{product}/mark")[0])["orders"]


@pytest.mark.asan
def test_a_restored_store_stops_every_instance_until_it_is_resumed(shop, sale_store):
    shop.stock(1, 5)
    shop.stock(2, 5)
    first, second = shop.serve(*PATIENT), shop.serve("--lock", "simple", *PATIENT)
    assert first.buy(1).status == first.buy(2).status == 200
    go_back = sale_store.back_up()
    assert [instance.buy(1).status for instance in (first, second, first)] == [200] * 3
    come_forward = sale_store.back_up()
    go_back()
    for instance in first, second, shop.serve():
        assert_stopped(instance, 1)
    shop.stock(1, 4)
    assert shop.run("reset-tokens").returncode == 0
    assert_stopped(first, 1)
    assert len(sale_store.orders(1)) == 1
    assert 'outcome="stopped"} 2' in first.metrics()

    checked = operate(shop, "check")
    assert checked.returncode == 1
    assert "4 orders were confirmed, and it has only 1" in checked.stdout
    assert "product 2: the store has every confirmed order" in checked.stdout
    assert "is not stopped" in operate(shop, "resume", 2, 99).stderr and sale_store.stock(2) == 4
    assert operate(shop, "resume", 1, 1).returncode == operate(shop, "check").returncode == 0
    assert [instance.buy(1).status for instance in (second, first)] == [200, 409]

    come_forward()  # This data lacks the order that was sold since.
    assert_stopped(first, 1)


@on("sqlite")
def test_the_sale_goes_on_by_itself_once_the_newer_data_is_back(shop, sale_store):
    shop.stock(1, 5)
    instance = shop.serve()
    go_back = sale_store.back_up()
    assert instance.buy(1).status == 200
    come_forward = sale_store.back_up()
    go_back()
    assert_stopped(instance, 1)
    come_forward()
    assert instance.buy(1).status == 200


@on("sqlite", "mariadb")
def test_a_dump_from_before_the_upgrade_counts_as_going_back(shop, sale_store, source_dir):
    dump = (source_dir / "tests/samples/sale-1.sql").read_text("utf-8")
    sale_store.run(dump)
    instance = shop.serve()
    assert instance.buy(1).status == 200
    sale_store.run(re.sub(r"CREATE TABLE (\S+)", r"DROP TABLE \1; \g<0>", dump))
    assert_stopped(instance, 1)
    assert_stopped(shop.serve(), 1)


@on("redis")
def test_a_store_that_lost_all_stays_stopped_across_restarts(shop, sale_store, make_ensemble):
    ensemble = make_ensemble()
    shop.servers = ensemble.connect_string
    shop.stock(1, 5)
    instance = shop.serve()
    assert [instance.buy(1).status for _ in range(5)] == [200] * 5
    instance.process.kill()
    ensemble.servers[0].kill()
    sale_store.clear()
    ensemble.start()
    shop.stock(1, 5)
    assert_stopped(shop.serve("--lock", "simple", *PATIENT), 1)


@on("sqlite")
def test_a_late_write_does_not_hide_the_loss(shop, sale_store, sale_locks):
    """The store goes back to a frozen holder's token, and that holder then sells more than was lost."""
    shop.stock(1, 9)
    sleeper, other = shop.serve("--session-timeout", 600, "--work-ms", 3000, "--wait-ms", 8000), shop.serve(*PATIENT)
    release = sale_locks.take(1)
    pending = [sleeper.send_order(1) for _ in range(3)]
    wait_until(lambda: sleeper.process.pid in sale_locks.queue(1))
    assert sleeper.ask("GET", "/products/1").status == 200  # So the purchases have been read.
    release()
    wait_until(lambda: sale_store.token(1) and "waiting_buyers 0" in sleeper.metrics(), "the slow work to begin")
    sleeper.process.send_signal(signal.SIGSTOP)
    go_back = sale_store.back_up()
    assert other.buy(1).status == 200
    go_back()
    sleeper.process.send_signal(signal.SIGCONT)
    assert [read_reply(connection).status for connection in pending] == [502] * 3
    assert len(sale_store.orders(1)) == 3
    assert_stopped(other, 1)


@on("sqlite")
@pytest.mark.asan
@pytest.mark.parametrize("cut", [Proxy.cut_request, Proxy.cut_reply])
def test_a_lost_write_of_the_mark_is_settled(shop, sale_store, sale_ensemble, sale_locks, cut):
    shop.stock(1, 5)
    proxy = shop.enter_context(Proxy(sale_ensemble.servers[0].port))
    instance = shop.serve("--server", proxy.address, *PATIENT)
    for sold, opcode in enumerate([Op.create2, Op.setData], 1):
        done = cut(proxy, opcode, b"/mark")
        assert instance.buy(1).status == 200 and done.is_set()
        assert len(sale_store.orders(1)) == marked_orders(sale_locks, 1) == sold


@on("sqlite")
@pytest.mark.asan
def test_no_order_is_confirmed_before_the_mark_covers_it(shop, sale_store, sale_locks):
    shop.stock(1, 2)
    hasty, patient = shop.serve("--wait-ms", 500), shop.serve(*PATIENT)
    assert patient.buy(1).status == 200
    client, path = sale_locks.client, "/paddock-sale/1/mark"
    client.set_acls(path, [make_acl("world", "anyone", read=True, admin=True)])
    wait_until(lambda: hasty.buy(1, key="k").status == 502)
    assert (sale_store.stock(1), marked_orders(sale_locks, 1)) == (0, 1)
    assert hasty.buy(1, key="k").status == 503
    client.set_acls(path, [make_acl("world", "anyone", all=True)])
    assert patient.buy(1, key="k").body["order"] in sale_store.orders(1)
    assert marked_orders(sale_locks, 1) == 2


@on("sqlite")
@pytest.mark.asan
def test_a_mark_that_is_older_or_gone_catches_up_and_a_broken_one_is_named(shop, sale_locks):
    shop.stock(1, 9)
    instance, client, path = shop.serve(*PATIENT), sale_locks.client, "/paddock-sale/1/mark"
    assert instance.buy(1).status == 200
    client.sync("/")
    older = client.get(path)[0]
    assert instance.buy(1).status == instance.buy(1).status == 200
    client.set(path, older)
    assert (instance.buy(1).status, marked_orders(sale_locks, 1)) == (200, 4)
    client.delete(path)
    assert (instance.buy(1).status, marked_orders(sale_locks, 1)) == (200, 5)
    client.set(path, b"")
    assert f"{path} does not hold a mark" in operate(shop, "check").stderr
