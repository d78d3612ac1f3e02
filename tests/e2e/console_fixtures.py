"""A server, a client and a browser for the tests that use the console as a person does."""

import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from kazoo.client import KazooClient

from admin_port import ADMIN, fetch
from browser import DESKTOP, Browser
from harness import HOST


@pytest.fixture(scope="module")
def server(make_module_ensemble):
    return make_module_ensemble(1, ADMIN).servers[0]


@pytest.fixture(scope="module")
def zk(server):
    client = KazooClient(server.address, timeout=40)
    client.start(60)
    yield client
    client.stop()
    client.close()


@pytest.fixture(scope="module")
def chromium():
    browser = Browser()
    yield browser
    browser.driver.quit()


@pytest.fixture
def page(chromium):
    chromium.resize(DESKTOP)
    yield chromium
    chromium.leave()
    assert chromium.faults() == []


class Relay:
    """Stands before a server's admin port, and can hold back the answers to one of the console's calls."""

    def __init__(self, server, source=HOST):
        self.held, self.released = None, threading.Event()
        relay = self

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
                response = fetch(server.admin_port, self.path, self.command, body, dict(self.headers), source)
                if self.path == relay.held:
                    relay.released.wait()
                self.send_response(response.status)
                self.send_header("Content-Type", response.headers["Content-Type"])
                self.end_headers()
                self.wfile.write(response.text.encode())

            do_POST = do_GET

            def log_message(self, *_):
                pass

        self.http = ThreadingHTTPServer((HOST, 0), Handler, bind_and_activate=False)
        self.http.request_queue_size = 64
        self.http.server_bind()
        self.http.server_activate()
        self.admin_port = self.http.server_port
        threading.Thread(target=self.http.serve_forever, args=[0.02]).start()

    @contextmanager
    def holding(self, name):
        self.released.clear()
        self.held = f"/console/api/{name}"
        try:
            yield
        finally:
            self.released.set()

    def close(self):
        self.http.shutdown()
        self.http.server_close()


@pytest.fixture(scope="module")
def relay(server):
    made = Relay(server)
    yield made
    made.close()
