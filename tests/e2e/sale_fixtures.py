"""What the flash sale's tests share. A test file takes it in through `pytest_plugins`.

PYTEST_DONT_REWRITE, since the test files import it before pytest does.
"""

import functools
from contextlib import ExitStack, suppress

import pytest
from kazoo.client import KazooClient
from kazoo.exceptions import NoNodeError

from harness import wait_until
from harness.sale import Shop
from harness.stores import MYSQLD, STORES

SHORT_SESSIONS = {"minSessionTimeout": 600}
PATIENT = ("--wait-ms", 60000)


def on(*stores):
    return pytest.mark.parametrize("sale_store", stores, indirect=True)


class Locks:
    """A product's locks as another client of the ensemble sees them."""

    def __init__(self, client):
        self.client = client

    def queue(self, product):
        """The process id of each instance that holds or waits for the fair lock, in order."""
        path = f"/paddock-sale/{product}/fair"
        try:
            names = sorted(self.client.get_children(path), key=lambda name: name[-10:])
            return [int(self.client.get(f"{path}/{name}")[0].rpartition(b":")[2]) for name in names]
        except NoNodeError:
            return self.queue(product) if self.client.exists(path) else []

    def take(self, product, kind="fair"):
        """Takes a lock once it is free, and returns the function that releases it."""
        wait_until(lambda: not (self.queue(product) if kind == "fair"
                                else self.client.exists(f"/paddock-sale/{product}/{kind}")))
        path = f"/paddock-sale/{product}/" + ("fair/lock-" if kind == "fair" else kind)
        node = self.client.create(path, b"test:0", ephemeral=True, sequence=kind == "fair", makepath=True)
        return lambda: self.client.delete(node)


@pytest.fixture(scope="session")
def sale_stores():
    """sale_stores(name) starts that store at its first use."""
    def start(name):
        if name == "mysql" and not MYSQLD.exists():
            pytest.skip(f"there is no {MYSQLD}: `scripts/setup test` installs it if micromamba is on the PATH")
        return stack.enter_context(STORES[name]())

    with ExitStack() as stack:
        yield functools.cache(start)


@pytest.fixture(params=["sqlite", "mariadb", "redis"])
def sale_store(request, sale_stores):
    """Each kind of store in turn, empty. A test names "mysql" where that may differ from MariaDB."""
    store = sale_stores(request.param)
    store.clear()
    return store


@pytest.fixture(scope="session")
def sale_ensemble(make_session_ensemble):
    return make_session_ensemble(3, SHORT_SESSIONS)


@pytest.fixture
def shop(binary, sale_store, sale_ensemble, sale_locks):
    """The store is new, so the ensemble must not have an earlier one's marks."""
    client = sale_locks.client
    with suppress(NoNodeError):
        for product in client.get_children("/paddock-sale"):
            client.delete(f"/paddock-sale/{product}/mark", recursive=True)
    with Shop(binary("paddock-sale"), sale_store.url, sale_ensemble.connect_string) as opened:
        yield opened


@pytest.fixture
def sale_locks(sale_ensemble):
    client = KazooClient(sale_ensemble.connect_string, timeout=30)
    client.start(60)
    client.sync("/")
    yield Locks(client)
    client.stop()
    client.close()
