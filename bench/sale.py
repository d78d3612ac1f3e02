"""Orders a second of paddock-sale: default settings on Paddock, beside --batch 1 on Apache ZooKeeper.

usage: PYTHONPATH=tests bench/sale.py BUILD_FOLDER [sqlite] [mariadb] [mysql] [redis]

Each side has three servers and two instances, and both use the same store. Every request gets an order. A figure
is the median of three rushes, after one that warms up.
"""

from __future__ import annotations

import itertools
import math
import statistics
import sys
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

from harness import APACHE, Ensemble
from harness.sale import Shop
from harness.stores import STORES, Store
from measuring import require_disk

USUAL_STORES = ["sqlite", "mariadb", "redis"]
ROUNDS = 3
JVM_WARM_UP_ROUNDS = 8
ROUND_S = 1.5
PRODUCTS = itertools.count(1)  # An emptied store would be behind an earlier product's mark.


class Side(NamedTuple):
    name: str
    options: tuple[str, ...]
    buyers: int
    requests: int | None  # None for as many as last about ROUND_S


# A hold serves one buyer however many wait, so a longer queue would only make buyers time out.
ONE_BY_ONE = Side("Apache ZooKeeper, `--batch 1`", ("--batch", "1", "--wait-ms", "25000"), 20, None)
DEFAULT = Side("Paddock, default settings", (), 1000, 10)


def measure(build: Path, store: Store, ensemble: Ensemble, side: Side, rounds: int = ROUNDS) -> float:
    rates: list[float] = []
    store.clear()
    product = next(PRODUCTS)
    with Shop(build / "paddock-sale", store.url, ensemble.connect_string) as shop:
        urls = [shop.serve(*side.options).url for _ in range(2)]
        for _ in range(1 + rounds):
            requests = side.requests or (math.ceil(rates[-1] * ROUND_S / side.buyers) if rates else 2)
            shop.stock(product, side.buyers * requests)
            result = shop.rush("--product", product, "--buyers", side.buyers, "--requests", requests, *urls)
            if result["audit"]["fault"] or result["orders"] != side.buyers * requests:
                sys.exit(f"{side.name}: not every request got its order: {result}")
            rates.append(float(result["orders_per_second"]))
    print(f"{type(store).__name__}; {side.name}:", *(f"{rate:.0f}" for rate in rates), file=sys.stderr)
    return statistics.median(rates[1:])


def main(build: Path, names: list[str]) -> None:
    require_disk()
    with ExitStack() as stack:
        stores = [stack.enter_context(STORES[name]()) for name in names]
        with Ensemble(APACHE, 3) as apache:
            measure(build, stores[-1], apache, ONE_BY_ONE, JVM_WARM_UP_ROUNDS)
            slow = [measure(build, store, apache, ONE_BY_ONE) for store in stores]
        with Ensemble(build / "paddock", 3) as paddock:
            fast = [measure(build, store, paddock, DEFAULT) for store in stores]
    print(f"| Store | {ONE_BY_ONE.name} | {DEFAULT.name} | Ratio |\n|---|--:|--:|--:|")
    for name, theirs, ours in zip(names, slow, fast):
        print(f"| {name} | {theirs:,.0f} orders/s | {ours:,.0f} orders/s | {ours / theirs:.1f} |")


if __name__ == "__main__":
    if len(sys.argv) < 2 or not Path(sys.argv[1]).is_dir() or not set(sys.argv[2:]) <= set(STORES):
        sys.exit(__doc__)
    main(Path(sys.argv[1]), sys.argv[2:] or USUAL_STORES)
