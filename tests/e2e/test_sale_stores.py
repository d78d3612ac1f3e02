"""The flash sale's data in each store: orders, keys, users' own tables and keys, and the stored format."""

import uuid
from contextlib import closing, contextmanager

import pytest

from harness import HOST, free_port, wait_until
from harness.certificates import Authority
from harness.sale import read_reply
from harness.stores import PASSWORD, MariaDb, Redis, Sqlite
from sale_fixtures import PATIENT, on

pytest_plugins = ["sale_fixtures"]
pytestmark = pytest.mark.asan

on_all = on("sqlite", "mariadb", "mysql", "redis")
on_sql = on("sqlite", "mariadb", "mysql")
on_mysqls = on("mariadb", "mysql")
on_redis = on("redis")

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


@contextmanager
def restarted(store, *settings):
    def restart(options):
        store.kill()
        store.settings = list(options)
        store.start()

    try:
        restart(settings)
        yield
    finally:
        restart([])


@on_all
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


@on_all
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


@on_all
def test_users_who_look_alike_do_not_share_an_order(shop, sale_store):
    users = ["ann", "ann ", "Ann", "änn", "7", "007"]
    shop.stock(1, 9)
    instance = shop.serve()
    orders = {instance.buy(1, user, "key").body["order"]: user for user in users * 2}
    assert list(orders.values()) == users
    assert sale_store.stock(1) == 3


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
    replies = queue_behind_the_lock(instance, sale_locks, 1, [1, 2, "alice", 3, 1000, 4])
    assert [reply.status for reply in replies] == [200, 200, 400, 200, 400, 200]
    assert replies[2].body["message"] == "the shop does not accept this order for this userid"
    instance.logs("userid")
    assert instance.ask("GET", "/api/lock").status == 200
    assert sorted(sale_store.orders(1).values()) == ["0", "1", "2", "3", "4", "5"]
    assert sale_store.run("SELECT product_name, stock, price FROM product") == [["phone", "35", "99"]]


@on_sql
def test_a_trigger_refuses_only_its_buyer(shop, sale_store, sale_locks):
    shop.stock(1, 9)
    if isinstance(sale_store, Sqlite):
        refusals = ["ABORT", "FAIL", "ROLLBACK"]
        with closing(sale_store.connect()) as db:
            for user, how in enumerate(refusals):
                db.execute(f"CREATE TRIGGER t{user} BEFORE INSERT ON `order` WHEN NEW.userid = '{user}' "
                           f"BEGIN SELECT RAISE({how}, 'banned'); END")
    else:
        refusals = ["'45000' SET", "'HY000' SET", "'U0001' SET MYSQL_ERRNO = 5001,"]
        sale_store.run("DELIMITER //\n" + "".join(
            f"CREATE TRIGGER t{user} BEFORE INSERT ON `order` FOR EACH ROW IF NEW.userid = '{user}' THEN "
            f"SIGNAL SQLSTATE {how} MESSAGE_TEXT = 'banned'; END IF//\n" for user, how in enumerate(refusals)))
    instance = shop.serve("--wait-ms", 15000)
    replies = queue_behind_the_lock(instance, sale_locks, 1, [0, "a", 1, "b", 2, "c"], key="key")
    assert [reply.status for reply in replies] == [400, 200] * 3
    assert (sorted(sale_store.orders(1).values()), sale_store.stock(1)) == (["a", "b", "c"], 6)
    instance.logs("banned")


@on_sql
def test_a_table_of_another_shape_is_named(shop, sale_store):
    sale_store.run("CREATE TABLE product (id INT PRIMARY KEY, product_name TEXT, amount INT, version INT)")
    done = shop.run("stock", 1, 5)
    assert done.returncode == 1
    assert "needs the table product (id, product_name, stock, version)" in done.stderr


@on_mysqls
def test_a_table_without_transactions_is_refused(shop, sale_store):
    sale_store.run(USERS_TABLES + "; ALTER TABLE `order` ENGINE=MyISAM")
    assert "ALTER TABLE `order` ENGINE=InnoDB" in shop.run("stock", 1, 5).stderr


@on_mysqls
def test_a_user_who_cannot_create_tables_can_sell_through_a_socket(shop, sale_store):
    shop.stock(1, 5)
    sale_store.run("CREATE USER clerk@localhost IDENTIFIED BY 'x';"
                   "GRANT SELECT, INSERT, UPDATE ON shop.* TO clerk@localhost")
    assert shop.serve("--store", f"mysql://clerk:x@localhost/shop?socket={sale_store.home}/socket").buy(1).status == 200


@on_redis
def test_the_stock_is_a_plain_integer_under_a_chosen_key(shop, sale_store):
    sale_store.run("SELECT 3\nSET productAppleNum 10")
    instance = shop.serve("--store", f"{sale_store.url}/3?key=productAppleNum", "--product", 8)
    assert [instance.ask("GET", path).status for path in ("/api/lock", "/stock/reduce/8", "/stock/reduce/1")] == [
        200, 200, 404]
    assert sale_store.run("SELECT 3\nGET productAppleNum")[-1] == ["8"]
    sale_store.run("SELECT 3\nSET productAppleNum '\"10\"'")
    assert instance.ask("GET", "/products/8").status == 503
    instance.logs("productAppleNum does not hold a plain integer")


@on_redis
def test_a_redis_that_can_forget_is_refused(shop, sale_store):
    shop.stock(1, 5)
    instance = shop.serve("--wait-ms", 300)

    def refuses_and_logs(remedy):
        """A wait this short can run out before a worker has reached the store."""
        assert instance.buy(1).status == 503
        return remedy in instance.output()

    for settings, remedy in [
        ("--appendonly no --appendfsync everysec", "Set `appendonly yes` `appendfsync always` in"),
        ("--no-appendfsync-on-rewrite yes", "Set `no-appendfsync-on-rewrite no` in"),
        ("--maxmemory 1gb --maxmemory-policy allkeys-lru", "Set `maxmemory-policy noeviction` in"),
        ("--rename-command CONFIG HIDDEN", "Without CONFIG GET"),
    ]:
        with restarted(sale_store, *settings.split()):
            done = shop.run("stock", 1, 5)
            assert done.returncode == 1 and remedy in done.stderr
            assert shop.run("stock", "--store", f"{sale_store.url}?durability=unchecked", 1, 5).returncode == 0
            wait_until(lambda: refuses_and_logs(remedy), remedy)
    assert sale_store.orders(1) == {}


@pytest.mark.parametrize("sale_store, setting, value", [
    ("mariadb", "innodb_flush_log_at_trx_commit", 2),
    ("mysql", "innodb_flush_log_at_trx_commit", 0),
    ("mysql", "sync_binlog", 0),  # MariaDB has no binary log by default.
], indirect=["sale_store"])
def test_a_database_that_can_forget_is_refused(shop, sale_store, setting, value):
    shop.callback(sale_store.run, f"SET GLOBAL {setting} = 1")
    sale_store.run(f"SET GLOBAL {setting} = {value}")
    assert f"Set {setting} = 1;" in shop.run("stock", 1, 5).stderr
    assert shop.run("stock", "--store", f"{sale_store.url}?durability=unchecked", 1, 5).returncode == 0


def assert_refused(shop, url, cause):
    done = shop.run("stock", "--store", url, 1, 5)
    assert done.returncode == 1 and cause in done.stderr, (url, done.stderr)


@on_mysqls
def test_a_database_that_requires_tls(shop, sale_store, tmp_path):
    authority, url = Authority(tmp_path), sale_store.url
    server, client = authority.issue("db", hosts=[HOST]), authority.issue("client")
    assert_refused(shop, f"{url}?tls-ca={authority.pem}", "SSL")  # It does not fall back to plain text.
    with restarted(sale_store, "--require-secure-transport=ON", "--tls-version=TLSv1.3", f"--ssl-ca={authority.pem}",
                   f"--ssl-cert={server.certificate}", f"--ssl-key={server.key}"):
        assert shop.run("stock", 1, 5).returncode == 0
        assert shop.serve("--store", f"{url}?tls-ca={authority.pem}").buy(1).status == 200
        assert_refused(shop, f"{url}?tls=yes", "certificate")
        assert_refused(shop, f"{url}?tls-ca={Authority(tmp_path / 'other').pem}", "certificate")
        assert_refused(shop, f"{url.replace(HOST, 'localhost')}?tls-ca={authority.pem}", "SSL")
        sale_store.run("CREATE USER holder REQUIRE X509; GRANT ALL ON shop.* TO holder")
        holder = f"mysql://holder@{HOST}:{sale_store.port}/shop?tls-ca={authority.pem}"
        assert_refused(shop, holder, "Access denied")
        assert shop.serve("--store", f"{holder}&tls-cert={client.pem}").buy(1).status == 200


@on_redis
def test_a_redis_that_requires_tls(shop, sale_store, tmp_path):
    authority, port = Authority(tmp_path), free_port()
    server, client = authority.issue("db", hosts=[HOST]), authority.issue("client")
    url = sale_store.url.replace("redis:", "rediss:").replace(f":{sale_store.port}", f":{port}")
    query = f"?tls-ca={authority.pem}&tls-cert={client.certificate}&tls-key={client.key}"
    with restarted(sale_store, "--tls-port", str(port), "--tls-ca-cert-file", authority.pem,
                   "--tls-cert-file", server.certificate, "--tls-key-file", server.key):
        assert_refused(shop, url, "certificate verify failed")
        assert_refused(shop, url.replace(HOST, "localhost") + query, "certificate verify failed")
        assert_refused(shop, f"{url}?tls-ca={tmp_path}/missing", "tls-ca: No such file")
        shop.store_url = url + query
        shop.stock(1, 900)
        result = shop.rush("--buyers", 500, "--requests", 2, shop.serve(*PATIENT).url)
        assert (result["orders"], result["audit"]["fault"]) == (900, None)


@on("mariadb", "mysql", "redis")
def test_a_wrong_password_is_refused_and_not_shown(shop, sale_store):
    done = shop.run("stock", "--store", sale_store.url.replace("w0rd", "wr0ng"), 1, 5)
    assert done.returncode == 1
    assert ("Access denied" if isinstance(sale_store, MariaDb) else "WRONGPASS") in done.stderr
    assert "wr0ng" not in done.stderr
    unescaped = shop.run("stock", "--store", f"redis://:{PASSWORD}@127.0.0.1:{sale_store.port}", 1, 5)
    assert unescaped.returncode == 2 and "%40" in unescaped.stderr and "w0rd" not in unescaped.stderr


@on_all
@pytest.mark.parametrize("version", [1, 2])
def test_each_format_is_read_and_a_later_one_refused(shop, sale_store, sale_locks, source_dir, version):
    redis = isinstance(sale_store, Redis)
    sample = (source_dir / f"tests/samples/sale-{version}.{'redis' if redis else 'sql'}").read_text("utf-8")
    sale_store.run(sample)
    if version == 2:
        sale_locks.client.create("/paddock-sale/1/mark", (source_dir / "tests/samples/sale-2.mark").read_bytes(),
                                 makepath=True)
    instance = shop.serve()
    assert instance.ask("GET", "/products/1").body == {"id": 1, "name": "苹果", "stock": 4}
    assert instance.buy(1, "alice", "first").body["order"] == "0b6f1c52-6a4e-4d0b-9d5e-3f1f4c8a7e21"
    assert instance.buy(1, "alice", "second").status == instance.buy(1, "alice ", "first").status == 200
    assert (len(sale_store.orders(1)), sale_store.stock(1)) == (3, 2)
    stored = sale_store.run("GET paddock-sale:format" if redis else "SELECT MAX(version) FROM paddock_sale_format")
    assert stored == [["2"]]
    sale_store.run("SET paddock-sale:format 3" if redis else "INSERT INTO paddock_sale_format VALUES (3)")
    assert "format 3, and this release reads up to 2" in shop.run("stock", 1, 5).stderr
