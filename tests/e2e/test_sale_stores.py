"""The flash sale's data in each store: orders, keys, users' own tables and keys, and the stored format."""

import uuid

import pytest

from harness.sale import read_reply
from harness.stores import PASSWORD, MariaDb, Redis

pytest_plugins = ["sale_fixtures"]
pytestmark = pytest.mark.asan

on_sql = pytest.mark.parametrize("sale_store", ["sqlite", "mariadb"], indirect=True)
on_mariadb = pytest.mark.parametrize("sale_store", ["mariadb"], indirect=True)
on_redis = pytest.mark.parametrize("sale_store", ["redis"], indirect=True)

USERS_TABLES = """
    CREATE TABLE product (id INT PRIMARY KEY, product_name VARCHAR(20) NOT NULL, stock INT NOT NULL, version INT,
                          price INT DEFAULT 99);
    CREATE TABLE `order` (id VARCHAR(100) PRIMARY KEY, pid INT NOT NULL, userid INT NOT NULL CHECK (userid < 1000));
    INSERT INTO product (id, product_name, stock) VALUES (1, 'phone', 40);
    INSERT INTO `order` VALUES ('earlier', 1, 5)
"""


def queue_behind_the_lock(instance, locks, product, users, key=None):
    """The replies to purchases that one hold serves."""
    release = locks.take(product)
    pending = []
    for user in users:
        pending.append(instance.send_order(product, user, key))
        assert instance.ask("GET", f"/products/{product}").status == 200  # So the purchase has been read.
    release()
    return [read_reply(connection) for connection in pending]


def test_texts_stay_texts(shop, sale_store):
    name, user = "苹果手机 📱 '); DROP TABLE product; --", "张三 ' OR \"1\"=`1` %s"
    shop.stock(1, 9, name)
    shop.stock(1, 2)
    instance = shop.serve()
    order = instance.buy(1, user).body
    assert order == {"order": str(uuid.UUID(order["order"])), "product": 1, "userid": user}
    assert sale_store.orders(1) == {order["order"]: user}
    assert instance.ask("GET", "/products/1").body == {"id": 1, "name": name, "stock": 1}
    shop.stock(1, 1, "苹" * 255)
    assert instance.ask("GET", "/products/1").body["name"] == "苹" * 255
    assert instance.buy(2).status == instance.ask("GET", "/products/2").status == 404


def test_one_hold_serves_the_queue_in_order(shop, sale_store, sale_locks):
    shop.stock(21, 35)
    replies = queue_behind_the_lock(shop.serve("--wait-ms", 60000), sale_locks, 21, range(40))
    assert [reply.status for reply in replies] == [200] * 35 + [409] * 5
    assert sale_store.orders(21) == {reply.body["order"]: str(user) for user, reply in enumerate(replies[:35])}
    if not isinstance(sale_store, Redis):
        assert sale_store.run("SELECT version FROM product") == [["1"]]


def test_a_key_gives_one_order_on_every_instance(shop, sale_store, sale_locks):
    shop.stock(22, 4)
    instances = [shop.serve("--wait-ms", 60000), shop.serve("--lock", "simple", "--wait-ms", 60000)]
    in_one_batch = queue_behind_the_lock(instances[0], sale_locks, 22, [7, 7, 7], key="key")
    racing = [read_reply(pending) for pending in [each.send_order(22, key="KEY") for each in instances * 5]]
    for replies in in_one_batch, racing:
        assert len({reply.body["order"] for reply in replies}) == 1
    assert sale_store.stock(22) == 2

    assert instances[1].buy(22, user=8, key="key").status == instances[1].buy(22).status == 200
    assert instances[1].buy(22, key="new").status == 409
    assert instances[1].buy(22, key="key").body == in_one_batch[0].body
    assert len(sale_store.orders(22)) == 4


def test_sold_out_needs_no_lock_and_a_restock_counts_at_once(shop, sale_locks):
    shop.stock(23, 1)
    instance = shop.serve()
    assert instance.buy(23).status == 200
    release = sale_locks.take(23)
    assert instance.buy(23).body == {"error": "sold_out", "message": "the product is sold out"}
    release()
    shop.stock(23, 1)
    assert [instance.buy(23).status for _ in range(2)] == [200, 409]


@on_sql
def test_users_tables_work_as_they_are(shop, sale_store, sale_locks):
    sale_store.run(USERS_TABLES)
    instance = shop.serve("--wait-ms", 60000)
    replies = queue_behind_the_lock(instance, sale_locks, 1, [1, 2, "alice", 3, 4])
    assert [reply.status for reply in replies] == [200, 200, 400, 200, 200]
    assert "userid" in replies[2].body["message"]
    assert instance.ask("GET", "/api/lock").status == 200
    assert sorted(sale_store.orders(1).values()) == ["0", "1", "2", "3", "4", "5"]
    assert sale_store.run("SELECT product_name, stock, price FROM product") == [["phone", "35", "99"]]


@on_sql
def test_a_table_of_another_shape_is_named(shop, sale_store):
    sale_store.run("CREATE TABLE product (id INT PRIMARY KEY, product_name TEXT, amount INT, version INT)")
    done = shop.run("stock", 1, 5)
    assert done.returncode == 1
    assert "needs the table product (id, product_name, stock, version)" in done.stderr


@on_mariadb
def test_a_table_without_transactions_is_refused(shop, sale_store):
    sale_store.run(USERS_TABLES + "; ALTER TABLE `order` ENGINE=MyISAM")
    assert "ALTER TABLE `order` ENGINE=InnoDB" in shop.run("stock", 1, 5).stderr


@on_mariadb
def test_a_user_who_cannot_create_tables_can_sell_through_a_socket(shop, sale_store):
    shop.stock(1, 5)
    sale_store.run("GRANT SELECT, INSERT, UPDATE ON shop.* TO clerk@localhost IDENTIFIED BY 'x'")
    assert shop.serve("--store", f"mysql://clerk:x@localhost/shop?socket={sale_store.home}/socket").buy(1).status == 200


@on_redis
def test_the_stock_is_a_plain_integer_under_a_chosen_key(shop, sale_store):
    sale_store.run("SELECT 3\nSET productAppleNum 10")
    instance = shop.serve("--store", f"{sale_store.url}/3?key=productAppleNum", "--product", 8)
    assert [instance.ask("GET", path).status for path in ("/api/lock", "/stock/reduce/8", "/stock/reduce/1")] == [
        200, 200, 404]
    assert sale_store.run("SELECT 3\nGET productAppleNum")[-1] == ["8"]
    sale_store.run("SELECT 3\nSET productAppleNum '\"10\"'")
    assert "productAppleNum does not hold a plain integer" in instance.ask("GET", "/products/8").body["message"]


@pytest.mark.parametrize("sale_store", ["mariadb", "redis"], indirect=True)
def test_a_wrong_password_is_refused_and_not_shown(shop, sale_store):
    done = shop.run("stock", "--store", sale_store.url.replace("w0rd", "wr0ng"), 1, 5)
    assert done.returncode == 1
    assert ("Access denied" if isinstance(sale_store, MariaDb) else "WRONGPASS") in done.stderr
    assert "wr0ng" not in done.stderr
    unescaped = shop.run("stock", "--store", f"redis://:{PASSWORD}@127.0.0.1:{sale_store.port}", 1, 5)
    assert unescaped.returncode == 2 and "%40" in unescaped.stderr and "w0rd" not in unescaped.stderr


def test_format_1_is_read_and_a_later_one_refused(shop, sale_store, source_dir):
    redis = isinstance(sale_store, Redis)
    sale_store.run((source_dir / "tests/samples" / ("sale-1.redis" if redis else "sale-1.sql")).read_text("utf-8"))
    instance = shop.serve()
    assert instance.ask("GET", "/products/1").body == {"id": 1, "name": "苹果", "stock": 4}
    assert instance.buy(1, "alice", "first").body["order"] == "0b6f1c52-6a4e-4d0b-9d5e-3f1f4c8a7e21"
    assert instance.buy(1, "alice", "second").status == 200
    assert (len(sale_store.orders(1)), sale_store.stock(1)) == (2, 3)
    sale_store.run("SET paddock-sale:format 2" if redis else "UPDATE paddock_sale_format SET version = 2")
    assert "format 2, and this release reads only 1" in shop.run("stock", 1, 5).stderr
