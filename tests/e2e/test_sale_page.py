"""The flash sale's page in Chromium, used at a person's pace."""

import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.common.by import By

from browser import Browser
from harness import HOST, wait_until
from sale_fixtures import PATIENT, on

pytest_plugins = ["sale_fixtures"]
pytestmark = on("sqlite")


class Gateway(ThreadingHTTPServer):
    """A proxy before an instance. Each purchase meets the next of `faults`, and after those `usual`:

    "lose" passes it on and hangs up, "drop" only hangs up, and "busy" answers 503 as an instance does.
    """

    def __init__(self, instance):
        super().__init__((HOST, 0), Relay)
        self.instance, self.faults, self.usual = instance, [], None
        self.url = f"http://{HOST}:{self.server_port}"
        self.elsewhere = b""  # the page at /elsewhere
        threading.Thread(target=self.serve_forever, args=(0.02,)).start()

    def server_close(self):
        self.shutdown()
        super().server_close()


class Relay(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"  # Chromium resends by itself when a connection that it reused is closed.

    def answer(self, status, body, kind="application/json"):
        self.send_response_only(status)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", len(body))
        self.end_headers()
        self.wfile.write(body)

    def pass_on(self, body=None):
        connection = self.server.instance.send(self.command, self.path, body, self.headers)
        with connection.getresponse() as response:
            return response.status, response.read(), response.headers["Content-Type"]

    def do_GET(self):
        self.answer(*((200, self.server.elsewhere, "text/html") if self.path == "/elsewhere" else self.pass_on()))

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        fault = self.server.faults.pop(0) if self.server.faults else self.server.usual
        if fault == "busy":
            return self.answer(503, b'{"error": "unavailable", "message": "the queue is full"}')
        reply = fault == "drop" or self.pass_on(body)
        self.close_connection = fault is not None
        if not fault:
            self.answer(*reply)


@pytest.fixture(scope="module")
def chromium():
    browser = Browser()
    with browser.driver:
        yield browser


@pytest.fixture
def gateway(shop, chromium):
    """The page of a product with a stock of 5 is open, through this."""
    shop.stock(34, 5, "苹果 <b>phone</b>")
    gateway = shop.enter_context(Gateway(shop.serve("--product", 34, *PATIENT)))
    shop.callback(chromium.driver.get, "about:blank")
    chromium.driver.get(gateway.url)
    chromium.sees("#stock", "5")
    return gateway


def ready_button(browser):
    button = browser.driver.find_element(By.ID, "buy")
    wait_until(button.is_enabled, "Buy to be ready")
    return button


def assert_shows_all_orders(browser, store, count):
    ready_button(browser)
    assert len(store.orders(34)) == count
    browser.wait("#orders code", lambda shown: sorted(shown) == sorted(store.orders(34)))


def test_the_page_shows_live_stock_and_buys(shop, sale_store, chromium, gateway):
    chromium.faults()
    chromium.driver.get(gateway.instance.url)
    chromium.sees("#name", "苹果 <b>phone</b>")
    chromium.fill("#user", "<i>ann</i>")
    ready_button(chromium).click()
    chromium.sees("#result", "Bought")
    chromium.sees("#result", *sale_store.orders(34))
    chromium.sees("#orders", "<i>ann</i>")
    chromium.sees("#stock", "4")
    shop.stock(34, 0)
    chromium.sees("#state", "Sold out")
    assert not chromium.driver.find_element(By.ID, "buy").is_enabled()
    assert chromium.faults() == []
    chromium.driver.get(f"{gateway.instance.url}/?pid=35")
    chromium.sees("#state", "there is no product 35")


@contextmanager
def timers_held(browser):
    """The page's new timers start after the block, so that a stall cannot turn a double click into two clicks."""
    browser.driver.execute_script("""const start = setTimeout, held = [];
        window.setTimeout = (...timer) => void held.push(timer);
        window.startTimers = () => { window.setTimeout = start; held.forEach(timer => setTimeout(...timer)); };""")
    yield
    browser.driver.execute_script("startTimers()")


def test_a_double_click_buys_one(sale_store, chromium, gateway):
    for count, gap_s in enumerate([0.1, 0.3], 1):
        button = ready_button(chromium)
        with timers_held(chromium):
            ActionChains(chromium.driver).move_to_element(button).click().pause(gap_s).click().perform()
        assert_shows_all_orders(chromium, sale_store, count)
    with timers_held(chromium):
        ActionChains(chromium.driver).click(chromium.driver.find_element(By.ID, "user")).send_keys(Keys.ENTER).pause(
            0.2).send_keys(Keys.ENTER).perform()
    assert_shows_all_orders(chromium, sale_store, 3)
    chromium.driver.refresh()
    assert_shows_all_orders(chromium, sale_store, 3)


def test_a_click_soon_after_the_answer_buys_nothing(sale_store, chromium, gateway):
    """On a busy machine both halves of a double click may come before the answer, which would hide the fault."""
    chromium.driver.execute_script("""new MutationObserver((_, observer) => {
        if (!document.getElementById("result").textContent.includes("Bought")) return;
        observer.disconnect();
        setTimeout(() => { document.getElementById("buy").click(); window.clickedAgain = true; }, 300);
    }).observe(document.getElementById("result"), {childList: true})""")
    ready_button(chromium).click()
    wait_until(lambda: chromium.driver.execute_script("return window.clickedAgain"), "the second click")
    assert_shows_all_orders(chromium, sale_store, 1)


@pytest.mark.parametrize("fault", ["lose", "drop"])
def test_a_reload_settles_a_purchase_without_an_answer(sale_store, chromium, gateway, fault):
    gateway.usual = fault
    ready_button(chromium).click()
    chromium.wait("#result", lambda shown: shown != ["Buying…"])
    chromium.driver.refresh()
    chromium.sees("#result", "not confirmed yet")
    ready_button(chromium).click()
    gateway.usual = None
    chromium.sees("#result", "Bought")
    assert_shows_all_orders(chromium, sale_store, 1)


def test_a_503_for_a_resend_is_not_called_a_refusal(sale_store, chromium, gateway):
    gateway.faults, gateway.usual = ["lose"], "busy"
    ready_button(chromium).click()
    chromium.sees("#result", "the queue is full")
    assert len(sale_store.orders(34)) == 1
    chromium.sees("#result", "not confirmed yet")
    gateway.usual = None
    chromium.sees("#result", "Bought")
    assert_shows_all_orders(chromium, sale_store, 1)


def test_a_second_tab_shares_the_purchase_and_the_orders(sale_store, chromium, gateway):
    driver = chromium.driver
    gateway.usual = "lose"
    ready_button(chromium).click()
    wait_until(lambda: sale_store.orders(34))
    first = driver.current_window_handle
    driver.switch_to.new_window("tab")
    try:
        driver.get(gateway.url)
        chromium.sees("#result", "not confirmed yet")
        gateway.usual = None
        assert_shows_all_orders(chromium, sale_store, 1)
        chromium.click("#buy", "Buy another")
        chromium.wait("#orders code", lambda shown: len(shown) == 2)
    finally:
        driver.close()
        driver.switch_to.window(first)
    assert_shows_all_orders(chromium, sale_store, 2)


def test_sold_out_goes_away_with_a_restock(shop, sale_locks, chromium, gateway):
    release = sale_locks.take(34)
    ready_button(chromium).click()
    wait_until(lambda: gateway.instance.process.pid in sale_locks.queue(34))
    shop.stock(34, 0)
    release()
    chromium.sees("#result", "sold out")
    shop.stock(34, 1)
    chromium.wait("main", lambda shown: "1 left" in shown[0] and "sold out" not in shown[0].lower())


def test_another_site_cannot_buy(sale_store, chromium, gateway):
    url = gateway.instance.url
    gateway.elsewhere = f"""<!doctype html><meta name="referrer" content="no-referrer"><script>
        const settled = (tag, fields) => new Promise(done => document.documentElement.append(
            Object.assign(document.createElement(tag), fields, {{onload: done, onerror: done}})));
        Promise.allSettled([
            settled("img", {{src: "{url}/api/lock"}}),
            settled("link", {{rel: "prefetch", href: "{url}/stock/reduce/34"}}),
            fetch("{url}/api/lock2", {{mode: "no-cors"}}),
            fetch("{url}/products/34/orders", {{mode: "no-cors", method: "POST", body: '{{"userid": 1}}'}}),
            fetch("{url}/api/lock", {{headers: {{"Idempotency-Key": "k"}}}}),
        ]).then(() => document.title = "done");</script>""".encode()
    chromium.driver.get(f"{gateway.url}/elsewhere")
    wait_until(lambda: chromium.driver.title == "done")
    assert sale_store.orders(34) == {}
