"""The flash sale as its users meet it: the commands, the routes, and a secured ensemble."""

import json
import socket
import subprocess
from pathlib import Path

import pytest
from kazoo.client import KazooClient

from harness import HOST, free_port, wait_until
from harness.certificates import PASSWORD, Authority
from harness.sale import read_reply
from sale_fixtures import PATIENT, on

pytest_plugins = ["sale_fixtures"]
pytestmark = on("sqlite")

FORM = {"Content-Type": "application/x-www-form-urlencoded"}
ORDERS = "/products/31/orders"


@pytest.mark.asan
def test_every_way_to_buy(shop, sale_store):
    ways = [
        ("POST", ORDERS + "?userid=a+b", None, {}, "a b"),
        ("POST", ORDERS, "x=1&user_id=%E5%BC%A0", FORM, "张"),
        ("POST", ORDERS, ' {"userId": 42}', FORM, "42"),
        ("POST", ORDERS, '{"user": "007"}', {"Content-Type": "application/json"}, "007"),
        ("POST", ORDERS, iter([b'{"userid"', b': "chunked"}']), {}, "chunked"),
        ("POST", "/product/reduce", "pid=31", FORM, "0"),
        ("GET", "/api/lock?userid=" + "u" * 64, None, {"Idempotency-Key": "k" * 255}, "u" * 64),
        *[(method, path, None, {}, "0") for method in ("GET", "POST")
          for path in ("/product/reduce?pid=31", "/stock/reduce/31", "/api/lock", "/api/lock2")],
    ]
    shop.stock(31, len(ways))
    instance = shop.serve("--product", 31)
    for *request, user in ways:
        reply = instance.ask(*request)
        assert (reply.status, reply.body.get("userid")) == (200, user), request
        assert reply.headers["Cache-Control"] == "no-store"
    assert (len(sale_store.orders(31)), sale_store.stock(31)) == (len(ways), 0)


@pytest.mark.asan
def test_bad_requests_get_their_cause_and_buy_nothing(shop, sale_store):
    shop.stock(31, 5)
    instance = shop.serve("--product", 31)
    for *request, status, cause in [
        ("POST", ORDERS, 400, "userid is missing"),
        *[("POST", f"{ORDERS}?userid={user}", 400, "userid must be")
          for user in ("", "u" * 65, "%FF", "a%00b", "a%0Ab", "a&userid=b")],
        *[("POST", ORDERS, json.dumps({"userid": user}), 400, "userid must be") for user in (None, 1.5, [1])],
        ("POST", ORDERS, '{"userid": ', 400, "not valid JSON"),
        ("POST", ORDERS, "=&&=%", FORM, 400, "not a valid form"),
        ("POST", ORDERS, None, {"Content-Length": str(10**12)}, 400, "longer than 4096"),
        ("POST", ORDERS, iter([b"x" * 3000] * 2), 400, "longer than 4096"),
        *[("GET", "/api/lock", None, {"Idempotency-Key": key}, 400, "Idempotency-Key") for key in ("", "k" * 256, "é")],
        ("GET", "/product/reduce", 400, "pid is missing"),
        *[("GET", f"/stock/reduce/{pid}", 400, "whole number") for pid in ("", "-1", "31x", "9" * 19, "1" * 99)],
        ("GET", "/stock/reduce/32", 404, "no product 32"),
        ("GET", "/products/31/", 404, "no such route"),
        ("GET", ORDERS + "?userid=1", 405, "method"),
        ("DELETE", "/api/lock", 405, "method"),
    ]:
        reply = instance.ask(*request)
        assert reply.status == status and cause in reply.body["message"], request
    head = instance.ask("HEAD", "/api/lock")
    assert (head.status, head.headers["Allow"]) == (405, "GET, POST")
    assert (sale_store.orders(31), sale_store.stock(31)) == ({}, 5)


@pytest.mark.asan
@pytest.mark.parametrize("options, path, kind", [
    (("--lock", "simple"), "/api/lock", "fair"),
    ((), "/api/lock2", "simple"),
    (("--lock", "simple"), "/stock/reduce/33", "simple"),
])
def test_a_route_waits_for_its_kind_of_lock(shop, sale_locks, options, path, kind):
    shop.stock(33, 1)
    instance = shop.serve("--product", 33, "--wait-ms", 200, *options)
    release = sale_locks.take(33, kind)
    assert instance.ask("GET", path).status == 503
    release()
    wait_until(lambda: instance.ask("GET", path, None, {"Idempotency-Key": "k"}).status == 200)


@pytest.mark.tsan
@pytest.mark.asan
def test_many_products_sell_side_by_side_and_one_lock_holds_up_only_its_own(shop, sale_store, sale_locks):
    products = range(40, 60)
    shop.stock(39, 1)
    sale_store.run(";".join(f"INSERT INTO product VALUES ({product}, '', 2, 0)" for product in products))
    instance = shop.serve("--wait-ms", 60000, "--batch", 1)
    release = sale_locks.take(39)
    blocked = instance.send_order(39)
    pending = [instance.send_order(product) for _ in range(3) for product in products]
    assert sorted(read_reply(connection).status for connection in pending) == [200] * 40 + [409] * 20
    assert sale_store.run("SELECT DISTINCT stock, version FROM product WHERE id <> 39") == [["0", "2"]]
    release()
    assert read_reply(blocked).status == 200


@pytest.mark.asan
def test_bad_commands_get_their_cause(shop, tmp_path):
    shop.stock(1, 5)
    with socket.create_server((HOST, 0)) as taken:
        for *command, status, cause in [
            ("stock", 1, 2, "give ID, COUNT"),
            ("stock", 1, "many", 2, "COUNT must be a whole number"),
            ("stock", 1, 5, "two", "words", 2, "in quotes"),
            ("stock", 1, 5, "a\nb", 2, "one line of UTF-8"),
            ("stock", "--store", "postgres://localhost/x", 1, 5, 2, "write sqlite:FILE"),
            ("stock", "--store", "redis://localhost:1?kye=x", 1, 5, 2, "unknown parameter"),
            ("stock", "--store", "mysql://localhost:1/x?tls=on", 1, 5, 2, "tls must be yes or no"),
            ("stock", "--store", "rediss://localhost:1?tls=no", 1, 5, 2, "asks for tls=yes"),
            ("stock", "--store", "mysql://localhost:1/x?tls-ca=", 1, 5, 2, "needs one value"),
            ("stock", "--store", "redis://localhost:1?durability=on", 1, 5, 2, "can only be unchecked"),
            ("resume", 1, 2, "give ID and COUNT"),
            ("stock", "--store", "mysql://localhost:1", 1, 5, 1, "names no database"),
            ("stock", "--store", "sqlite::memory:", 1, 5, 1, "needs a file"),
            ("stock", "--store", f"sqlite:{tmp_path}/no/such.db", 1, 5, 1, "no/such.db: unable to open"),
            ("stock", "--store", f"redis://{HOST}:{free_port()}", 1, 5, 1, "Connection refused"),
            ("serve", "--lock", "spin", 2, "fair, simple or none"),
            ("serve", "--batch", 0, 2, "--batch must be a whole number from 1"),
            ("serve", "--buyers=secret", 2, "--buyers is not an option"),
            ("serve", "--wait-ms", 2, "needs a value"),
            ("rush", "--timeout", 30, f"{HOST}:1", 2, "--timeout is not an option"),
            ("rush", f"{HOST}:1", "-buy=2", 2, "-buy is not an option"),
            ("serve", "--lock", "none", "--listen", "8080", 1, "HOST:PORT"),
            ("serve", "--lock", "none", "--listen", "%s:%d" % taken.getsockname(), 1, "already in use"),
            ("serve", "--server", f"{HOST}:{free_port()}", "--connect-timeout", 3000, 1, "refused"),
            ("rush", 2, "instances"),
            ("rush", "--product", 2, f"{HOST}:1", 1, "there is no product 2"),
            ("rush", "--buyers", 2, f"{HOST}:{free_port()}", 1, "no buyer was served"),
        ]:
            done = shop.run(*command)
            assert done.returncode == status and cause in done.stderr, (command, done.stderr)
    assert "--wait-ms N" in shop.run("serve", "-h").stdout


def test_the_default_port_is_not_the_admin_port(shop):
    assert "default 127.0.0.1:8090" in shop.run("serve", "--help").stdout


@pytest.mark.asan
def test_passwords_leave_the_process_list(shop, make_ensemble):
    shop.servers = make_ensemble().connect_string
    shop.stock(1, 5)
    instance = shop.serve("--store=redis://s3cret@localhost:1", "--store", "mysql://shop:s3cret@localhost:1/x",
                          "--store", shop.store_url, "--auth=shop:s3cret", "--auth", "shop:s3cret")
    with socket.create_server((HOST, 0)) as silent:
        rush = shop.start_rush("--buyers", 1, "http://ann:s3cret@%s:%d" % silent.getsockname())
        with silent.accept()[0]:
            listed = [Path(f"/proc/{process.pid}/cmdline").read_text() for process in (instance.process, rush)]
    assert all(shop.store_url in line and "s3cret" not in line for line in listed), listed
    assert instance.buy(1).status == 200


@pytest.mark.asan
def test_metrics_count_the_answers(shop, sale_locks):
    shop.stock(35, 2)
    instance = shop.serve(*PATIENT)
    release = sale_locks.take(35)
    pending = instance.send_order(35)
    wait_until(lambda: "\npaddock_sale_waiting_buyers 1\n" in instance.metrics(), timeout=10)
    release()
    assert read_reply(pending).status == 200
    assert [instance.buy(35, user).status for user in (1, 2, "")] == [200, 409, 400]
    text = instance.metrics()
    subprocess.run(["promtool", "check", "metrics"], input=text, text=True, check=True)
    assert set(text.splitlines()) >= {
        *(f'paddock_sale_purchases_total{{outcome="{outcome}"}} {count}'
          for outcome, count in {"ordered": 2, "sold_out": 1, "bad_input": 1, "stopped": 0}.items()),
        "paddock_sale_purchase_seconds_count 4", "paddock_sale_waiting_buyers 0", "paddock_sale_ensemble_connected 1"}


@pytest.mark.asan
def test_only_a_request_that_someone_meant_buys(shop, sale_store):
    shop.stock(31, 50)
    instance = shop.serve("--product", 31)
    firefox = {"User-Agent": "Mozilla/5.0 (X11; Linux x86_64; rv:128.0) Gecko/20100101 Firefox/128.0"}
    cases = [
        *[("GET", headers, 405) for headers in (
            firefox, {"Sec-Purpose": "prefetch"}, {"Purpose": "prefetch"}, {"Sec-Fetch-Site": "cross-site"},
            {"Accept": "image/webp,*/*"}, {"User-Agent": "Slackbot-LinkExpanding 1.0"})],
        *[("GET", {"User-Agent": agent}, 200) for agent in ("curl/7.88.1", "ApacheBench/2.3", "Apache-HttpClient/4.5")],
        ("GET", {**firefox, "Idempotency-Key": "k"}, 200),
        ("POST", {"Sec-Fetch-Site": "cross-site"}, 403),
        *[("POST", {"Origin": origin}, 403) for origin in ("null", "http://other.example", f"http://{HOST}:1")],
        ("POST", {**firefox, "Origin": instance.url}, 200),
        ("POST", {"Sec-Fetch-Site": "same-origin", "Origin": "https://shop.example"}, 200),
        ("POST", {"Origin": "http://shop.example", "Idempotency-Key": "behind a proxy"}, 200),
    ]
    for method, headers, status in cases:
        assert instance.ask(method, "/api/lock", None, headers).status == status, headers
    assert len(sale_store.orders(31)) == sum(status == 200 for *_, status in cases)


def test_the_store_is_a_file_here_by_default(shop, tmp_path):
    subprocess.run([shop.program, "stock", "1", "5"], cwd=tmp_path, check=True)
    shop.store_url = f"sqlite:{tmp_path}/sale.db"
    assert shop.serve().ask("GET", "/products/1").body == {"id": 1, "name": "", "stock": 5}


@pytest.mark.asan
def test_the_audit_finds_orders_that_went_elsewhere(shop, tmp_path):
    shop.stock(1, 5)
    other = ("--store", f"sqlite:{tmp_path}/other.db")
    for stock, fault in (4, "4 confirmed orders are not in the store"), (0, "refused as sold out while stock remained"):
        shop.run("stock", *other, 1, stock)
        assert fault in shop.rush("--buyers", 2, "--requests", 2, shop.serve(*other).url)["audit"]["fault"]


@pytest.mark.asan
def test_tls_and_digest_auth(shop, make_ensemble, tmp_path, monkeypatch):
    authority, port = Authority(tmp_path), free_port()
    settings = {"secureClientPortAddress": HOST, "secureClientPort": port, **authority.settings(authority.issue("zk"))}
    owner = KazooClient(make_ensemble(1, settings).connect_string, auth_data=[("digest", "shop:s3cret")])
    owner.start(60)
    shop.callback(owner.stop)
    shop.servers = f"{HOST}:{port}"
    shop.stock(1, 5)
    monkeypatch.setenv("PADDOCK_TLS_PASSWORD", PASSWORD)
    tls = ("--tls-ca", authority.pem, "--tls-cert", authority.issue("sale").pkcs12)
    (tmp_path / "auth").write_text("\ufeffshop:s3cret\r\n", "utf-8")
    instance = shop.serve(*tls, "--auth-file", tmp_path / "auth", "--wait-ms", 60000)
    owner.create("/paddock-sale/1/fair/lock-", ephemeral=True, sequence=True, makepath=True)
    pending = instance.send_order(1)
    node = wait_until(lambda: [name for name in owner.get_children("/paddock-sale/1/fair") if name.startswith("_c_")])
    acl, _ = owner.get_acls(f"/paddock-sale/1/fair/{node[0]}")
    assert {entry.id.scheme: entry.perms for entry in acl} == {"digest": 31, "x509": 31, "world": 1}
    owner.set_acls("/paddock-sale/1/fair", [entry for entry in acl if entry.id.scheme == "digest"])
    owner.delete("/paddock-sale/1/fair/lock-0000000000")
    assert read_reply(pending).status == 200

    stranger = shop.serve(*tls, "--auth", "shop:wr0ng", "--wait-ms", 200)
    wait_until(lambda: stranger.buy(1).status == 503 and "/paddock-sale/1/fair" in stranger.output())
    assert "wr0ng" not in stranger.output()
    distrust = shop.run("serve", "--server", shop.servers, "--connect-timeout", 4000,
                        "--tls-ca", Authority(tmp_path / "other").pem)
    assert distrust.returncode == 1 and "certificate" in distrust.stderr
