"""Two flash sales on loopback: one without a lock, and one with it while the leader is killed.

usage: demo.py BUILD_FOLDER
"""

from __future__ import annotations

import signal
import sys
from contextlib import ExitStack
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "tests"))

from harness import Ensemble, wait_until  # noqa: E402
from harness.sale import Shop  # noqa: E402
from harness.stores import Nginx, Sqlite, Store  # noqa: E402

STOCK = 5000
WORK_MS = 50


def say(text: str) -> None:
    print(text, flush=True)


def sell(program: Path, store: Store, ensemble: Ensemble, product: int, lock: str) -> bool:
    """Returns whether the audit passed. With a lock, the leader dies once the first orders are in."""
    with Shop(program, store.url, ensemble.connect_string) as shop:
        shop.stock(product, STOCK, "Phone")
        instances = [shop.serve("--lock", lock, "--work-ms", WORK_MS) for _ in range(2)]
        nginx = shop.enter_context(Nginx([instance.address for instance in instances]))
        say(f"Two instances behind nginx at {nginx.url}. 1,000 buyers ask 10 times each for {STOCK:,} phones.")
        leader = ensemble.leader()
        rush = shop.start_rush("--product", product, nginx.url, progress=True)
        if lock != "none":
            wait_until(lambda: store.stock(product) < STOCK, "the first orders")
            leader.kill()
            say(f"Killed the leader, server {leader.myid}, with {store.stock(product):,} phones left.")
        say(rush.communicate()[0])
    return rush.returncode == 0


def main(build: Path) -> int:
    with ExitStack() as stack:
        ensemble = stack.enter_context(Ensemble(build / "paddock", 3))
        store = stack.enter_context(Sqlite())
        say(f"Three Paddock servers at {ensemble.connect_string}, and the stock in SQLite.\n")
        say("== Without a lock")
        sell(build / "paddock-sale", store, ensemble, 1, "none")
        say("== With the lock")
        balanced = sell(build / "paddock-sale", store, ensemble, 2, "fair")
        for product, how in (1, "Without a lock"), (2, "With the lock"):
            say(f"{how}: {len(store.orders(product)):,} orders for {STOCK:,} phones.")
    return 0 if balanced else 1


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        sys.exit(main(Path(sys.argv[1])))
    except KeyboardInterrupt:
        sys.exit(130)
