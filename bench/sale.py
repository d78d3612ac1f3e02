"""Orders a second of paddock-sale on Paddock and on Apache ZooKeeper, with the same settings and store on both.

Each has three servers and two instances. Every request gets an order. A figure is the median of three rushes,
after one that warms up. Run it with PYTHONPATH=tests.
"""

from __future__ import annotations

import argparse
import itertools
import statistics
import sys
from pathlib import Path
from typing import NamedTuple

from harness import APACHE, Ensemble
from harness.sale import Shop
from harness.stores import STORES, Store
from measuring import at_least, measure, note, print_heading, print_row, require_disk

ROUNDS = 3
JVM_WORKLOADS = ("write", "lock")
PRODUCTS = itertools.count(1)  # An emptied store would be behind an earlier product's mark.


class Setting(NamedTuple):
    name: str
    options: tuple[str, ...]
    buyers: int


SETTINGS = [
    Setting("all who wait (the default)", (), 1000),
    # A hold serves one buyer however many wait, so a longer queue would only make buyers time out.
    Setting("one (`--batch 1`)", ("--batch", "1", "--wait-ms", "25000"), 20),
]


def orders_per_second(args: argparse.Namespace, store: Store, ensemble: Ensemble, setting: Setting) -> float:
    rates: list[float] = []
    store.clear()
    product = next(PRODUCTS)
    with Shop(args.build / "paddock-sale", store.url, ensemble.connect_string) as shop:
        urls = [shop.serve(*setting.options).url for _ in range(2)]
        for _ in range(1 + ROUNDS):
            requests = max(round(rates[-1] * args.seconds / setting.buyers), 1) if rates else 2
            shop.stock(product, setting.buyers * requests)
            result = shop.rush("--product", product, "--buyers", setting.buyers, "--requests", requests, *urls)
            if result["audit"]["fault"] or result["orders"] != setting.buyers * requests:
                sys.exit(f"{setting.name}: not every request got its order: {result}")
            rates.append(float(result["orders_per_second"]))
    note(f"{Path(ensemble.servers[0].program).name}, {setting.name}: " + " ".join(f"{rate:.0f}" for rate in rates))
    return statistics.median(rates[1:])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="the build folder")
    parser.add_argument("store", nargs="?", choices=list(STORES), default="sqlite")
    parser.add_argument("--seconds", type=at_least(float, 0.01), default=2, help="about how long a rush lasts")
    parser.add_argument("--warmup", type=at_least(float, 0.1), default=12, help="of Apache's JVMs, in seconds")
    args = parser.parse_args()
    require_disk()
    with STORES[args.store]() as store:
        with Ensemble(APACHE, 3) as apache:
            # These send far more requests than a sale does in that time, so more of the server gets compiled.
            for workload in JVM_WORKLOADS:
                measure(args.build, apache.servers, "--seconds", args.warmup / len(JVM_WORKLOADS), workload)
            theirs = [orders_per_second(args, store, apache, setting) for setting in SETTINGS]
        with Ensemble(args.build / "paddock", 3) as paddock:
            ours = [orders_per_second(args, store, paddock, setting) for setting in SETTINGS]
    print_heading(["Store", "Buyers a hold", "Apache ZooKeeper", "Paddock", "Ratio"], text_columns=2)
    for setting, their_rate, our_rate in zip(SETTINGS, theirs, ours):
        print_row([args.store, setting.name, f"{their_rate:,.0f} orders/s", f"{our_rate:,.0f} orders/s",
                   f"{our_rate / their_rate:.1f}"])


if __name__ == "__main__":
    main()
