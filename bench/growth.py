"""Measure Paddock at a usual size and at ten times that. Time an operation and memory an item should stay flat.

Every size gets new servers: one, or three for turns, slow syncs, snapshots and catching up. Times are the wall
clock's divided by the operations, unless they say CPU, which is the server's. Memory is the growth of the server's
resident set. A figure is the median of the rounds, but a longest wait is their worst. This prints a Markdown table.
The exit status is 1 if a figure passes its limit.

Run it with PYTHONPATH=tests, after building the target `benchmarks`.
"""

from __future__ import annotations

import argparse
import re
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import stalls
from harness import Ensemble, Server, four_letter, wait_until
from measuring import (UNTIL_INTERRUPTED, Bench, Figure, Result, add_only_option, at_least, bench, figure, measure,
                       measure_mutex, print_heading, print_row, require_disk, verdict)

PAUSE_MS_MAX = 50.0
SLOW_SYNC_MS = 5.0
WRITES_A_SLOW_SYNC_MIN = 10.0
LOOP_SHARE_MAX = 0.25
SECONDS = 1
TRIM_SECONDS = 1.2
CPU_CLOCK_KIND = 2  # Linux names a process's CPU clock by its id and this


class Cost(NamedTuple):
    result: Result
    cpu_us: float  # an operation
    memory_bytes: float  # an operation


def cpu_seconds(server: Server) -> float:
    """To the nanosecond, where Server.cpu_seconds counts hundredths."""
    assert server.process
    return time.clock_gettime(~server.process.pid << 3 | CPU_CLOCK_KIND)


def counter(server: Server, name: str) -> int:
    return int(re.findall(rf"^{name}\t(\d+)", four_letter(server.port, "mntr"), re.MULTILINE)[0])


def cost_of(running: Bench, server: Server) -> Cost:
    cpu, kib = cpu_seconds(server), server.rss_kib()
    result = running.measure()
    return Cost(result, (cpu_seconds(server) - cpu) * 1e6 / result.operations,
                (server.rss_kib() - kib) * 1024 / result.operations)


def time_of(label: str, result: Result) -> Figure:
    return Figure(label, 1e6 / result.per_second, "µs")


def pause_of(result: Result) -> Figure:
    return Figure("longest wait", result.max_ms, "ms", None, PAUSE_MS_MAX, of_rounds=max)


@contextmanager
def alone(build: Path, *arguments: object) -> Iterator[tuple[Bench, Server]]:
    with Ensemble(build / "paddock") as ensemble, bench(build, ensemble.servers, "--keep", *arguments) as running:
        yield running, ensemble.servers[0]


def nodes(build: Path, size: int, *options: str) -> Iterator[Figure]:
    with alone(build, "fill", "read-pipelined", "write-pipelined", "--count", size, "--seconds", SECONDS,
               *options) as (running, server):
        cost = cost_of(running, server)
        yield time_of("a create", cost.result)
        yield Figure("memory a node", cost.memory_bytes, "B")
        yield pause_of(cost.result)
        sync_ms = max(counter(server, "zk_max_fsynctime"), 1)  # It counts whole ms, and 0 would give no ratio.
        yield Figure("the disk's longest sync", sync_ms, "ms", None, of_rounds=max)
        for label in ("a read of any node", "a write of any node"):
            running.advance()
            yield time_of(label, running.measure())


def children(build: Path, size: int) -> Iterator[Figure]:
    return nodes(build, size, "--flat")


def watches(build: Path, size: int) -> Iterator[Figure]:
    with alone(build, "watch", "--count", size) as (running, server):
        cost = cost_of(running, server)
        yield time_of("setting one", cost.result)
        yield Figure("memory a watch", cost.memory_bytes, "B")
        yield time_of("a write meanwhile", measure(build, [server], "write-pipelined", "--seconds", SECONDS))


def connections(build: Path, size: int) -> Iterator[Figure]:
    with alone(build, "connect", "read", "--connections", size, "--seconds", SECONDS) as (running, server):
        cost = cost_of(running, server)
        yield time_of("opening one", cost.result)
        yield Figure("memory a connection", cost.memory_bytes, "B")
        yield time_of("a read while they idle", measure(build, [server], "read", "--seconds", SECONDS))
        running.advance()
        yield time_of("a read while all read", running.measure())


def expiry(build: Path, size: int) -> Iterator[Figure]:
    with alone(build, "expire", "--connections", size) as (running, server):
        cost = cost_of(running, server)
        yield Figure("CPU a session", cost.cpu_us, "µs")
        yield Figure("the last, after its timeout", cost.result.max_ms, "ms")


def waking(build: Path, size: int) -> Iterator[Figure]:
    with alone(build, "wake", "--connections", size, "--seconds", SECONDS) as (running, _):
        yield time_of("waking one", running.measure())


def mutex(build: Path, size: int) -> Iterator[Figure]:
    with Ensemble(build / "paddock") as ensemble:
        yield time_of("a hand-over", measure_mutex(build, ensemble.servers, size, 2 * SECONDS))


def turns(build: Path, size: int) -> Iterator[Figure]:
    with Ensemble(build / "paddock", 3) as ensemble:
        result = measure(build, ensemble.servers, "turn", "--connections", size, "--seconds", 4 * SECONDS)
    yield time_of("a hand-over", result)


def syncs(build: Path, slowed: int) -> Iterator[Figure]:
    ensemble = Ensemble(build / "paddock", 3)
    for server in ensemble.servers if slowed else []:
        server.environment["LD_PRELOAD"] = str((build / "slow-sync.so").resolve(strict=True))
    with ensemble:
        leader = ensemble.leader()
        lone = measure(build, [leader], "write-alone", "--keep", "--count", 1, "--flat", "--seconds", SECONDS / 2)
        yield Figure("a lone write, median", lone.p50_ms, "ms", None, large_min=SLOW_SYNC_MS)
        quiet = measure(build, ensemble.servers, "read", "--keep", "--connections", 3, "--seconds", SECONDS)
        yield Figure("a read with no writers, median", quiet.p50_ms, "ms")
        with bench(build, ensemble.servers, "read", "--keep", "--connections", 3, "--seconds", SECONDS) as readers, \
                bench(build, ensemble.servers, "write", *UNTIL_INTERRUPTED) as writers:
            before = counter(leader, "zk_cnt_fsynctime")
            writers.start()
            reads = readers.measure()
            writes = writers.interrupt()
            count = counter(leader, "zk_cnt_fsynctime") - before
        yield Figure("a read beside 64 writers, median", reads.p50_ms, "ms")
        yield Figure("the same, p99", reads.p99_ms, "ms")
        yield Figure("their writes a sync", writes.operations / count, "", None, large_min=WRITES_A_SLOW_SYNC_MIN)
        pipelined = measure(build, ensemble.servers, "write-pipelined", "--keep", "--seconds", SECONDS)
        yield Figure("pipelined writes a second", pipelined.per_second, "", None)
        steady = measure(build, ensemble.servers, "write-steady", "--keep", "--seconds", 2 * SECONDS)
        yield Figure("2,000 writes arrive a second, median", steady.p50_ms, "ms", None)
        yield Figure("the same, p99", steady.p99_ms, "ms", None)


def loop_seconds(server: Server) -> float:
    assert server.process
    pid = server.process.pid
    return int(Path(f"/proc/{pid}/task/{pid}/schedstat").read_text().split()[0]) / 1e9


def io_threads(build: Path, count: int) -> Iterator[Figure]:
    with Ensemble(build / "paddock", 1, {"ioThreads": int(count)}) as ensemble, \
            bench(build, ensemble.servers, "read", "--keep", "--seconds", SECONDS) as running:
        before = loop_seconds(ensemble.servers[0])
        result = running.measure()
        took = loop_seconds(ensemble.servers[0]) - before
    yield Figure("the loop's CPU for an unpipelined read", took * 1e6 / result.operations, "µs", LOOP_SHARE_MAX)


def deleting(build: Path, size: int) -> Iterator[Figure]:
    with Ensemble(build / "paddock") as ensemble:
        server = ensemble.servers[0]
        with bench(build, [server], "fill", "--count", size) as running:
            running.measure()
            yield Figure("resident, filled", server.rss_kib() / 1024, "MiB", None)
        time.sleep(TRIM_SECONDS)
        yield Figure("resident, emptied", server.rss_kib() / 1024, "MiB", None)


def snapshots_taken(server: Server) -> int:
    return server.output().count("took a snapshot")


def snapshot(build: Path, size: int) -> Iterator[Figure]:
    with Ensemble(build / "paddock", 3) as ensemble:
        with bench(build, ensemble.servers, "fill", "write-pipelined", "--count", size, *UNTIL_INTERRUPTED) as running:
            running.measure()
            running.advance()
            running.start()
            # The first may have begun before the load did.
            goals = {server: snapshots_taken(server) + 2 for server in ensemble.servers}
            wait_until(lambda: all(snapshots_taken(server) >= goal for server, goal in goals.items()), "snapshots", 300)
            result = running.interrupt()
    yield pause_of(result)
    yield Figure("p99 of the pipelined writes", result.p99_ms, "ms", None)


def catching_up(build: Path, size: int) -> Iterator[Figure]:
    with Ensemble(build / "paddock", 3) as ensemble:
        wiped = ensemble.followers()[0]
        wiped.kill()
        myid = (wiped.data_dir / "myid").read_text()
        shutil.rmtree(wiped.data_dir)
        wiped.data_dir.mkdir()
        (wiped.data_dir / "myid").write_text(myid)
        others = [server for server in ensemble.servers if server is not wiped]
        with bench(build, others, "fill", "write", "--count", size, *UNTIL_INTERRUPTED) as running:
            running.measure()
            running.advance()
            running.start()
            began = time.monotonic()
            ensemble.start()
            took = time.monotonic() - began
            result = running.interrupt()
    yield pause_of(result)
    yield Figure("p99 of 64 writers", result.p99_ms, "ms", None)
    yield Figure("until it serves, a node", took * 1e6 / size, "µs")


def falling_behind(build: Path, size: int) -> Iterator[Figure]:
    with Ensemble(build / "paddock", 3) as ensemble:
        measure(build, ensemble.servers, "fill", "--keep", "--count", size)
        for server in ensemble.servers:
            server.stop()
            server.configure({"snapCount": 3000})
        ensemble.start()
        behind = ensemble.followers()[0]
        behind.kill()
        others = [server for server in ensemble.servers if server is not behind]
        with bench(build, others, "write-steady", "--rate", 10_000, *UNTIL_INTERRUPTED) as running:
            running.start()
            goals = {server: snapshots_taken(server) + 3 for server in others}
            wait_until(lambda: all(snapshots_taken(server) >= goal for server, goal in goals.items()), "snapshots", 300)
            began = time.monotonic()
            ensemble.start()
            yield Figure("until it serves, a node", (time.monotonic() - began) * 1e6 / size, "µs")
            running.interrupt()
        time.sleep(TRIM_SECONDS)
        yield Figure("snapshots that it installs", behind.output().count("installed the snapshot"), "", None, 1)
        yield Figure("its memory, to the leader's", behind.rss_kib() / ensemble.leader().rss_kib(), "", None)


class Case(NamedTuple):
    title: str  # {} is the two sizes
    measure: Callable[[Path, int], Iterator[Figure]]
    usual_size: int  # 0 for a case that is off, then on
    factor: int = 10


CASES = {
    "nodes": Case("{} nodes", nodes, 1_000_000),
    "children": Case("{} children of one node", children, 100_000),
    "watches": Case("{} watches", watches, 100_000),
    "connections": Case("{} connections", connections, 1000),
    "expiry": Case("{} sessions expire together", expiry, 1000),
    "waking": Case("One change wakes {} watchers", waking, 1000),
    "mutex": Case("libpaddock's mutex with {} waiters", mutex, 100),
    "turns": Case("{} waiters take turns", turns, 100, factor=100),
    "syncs": Case("Syncs as they are → slowed to 5 ms", syncs, 0),
    "snapshot": Case("Snapshots of {} nodes under load", snapshot, 100_000),
    "catch-up": Case("A wiped peer fetches {} nodes under load", catching_up, 100_000),
    "behind": Case("A follower with {} nodes returns, with snapCount=3000", falling_behind, 200_000),
    "deleting": Case("{} nodes are made and deleted", deleting, 100_000),
    "io-threads": Case("No I/O thread → one", io_threads, 0),
    **{name: Case(*case) for name, case in stalls.CASES.items()},
}


def combine(rounds: Sequence[Figure]) -> Figure:
    return rounds[0]._replace(value=rounds[0].of_rounds([each.value for each in rounds]))


def run_case(build: Path, case: Case, scale: float, round_count: int) -> Iterator[str]:
    """Prints its rows, and gives those that pass a limit."""
    size = max(round(case.usual_size * scale), 1)
    sizes = (size, case.factor * size) if case.usual_size else (False, True)
    title = case.title.format(f"{sizes[0]:,} → {sizes[1]:,}")
    rounds = [[list(case.measure(build, each)) for each in sizes] for _ in range(round_count)]
    columns = [[combine(row) for row in zip(*column)] for column in zip(*rounds)]
    for row, (small, large) in enumerate(zip(*columns)):
        if small.value <= 0:
            raise RuntimeError(f"{small.label} is {small.value} at the usual size, which gives no ratio")
        ratio = large.value / small.value
        print_row(["" if row else title, small.label,
                   *(f"{figure(each.value)} {each.unit}".strip() for each in (small, large)), f"{ratio:.2f}"])
        if small.ratio_max and ratio > small.ratio_max:
            yield f"{title}, {small.label} ({ratio:.2f} times)"
        if small.value_max and (worst := max(small.value, large.value)) > small.value_max:
            yield f"{title}, {small.label} ({figure(worst)} {small.unit})"
        if large.value < large.large_min:
            yield f"{title}, {small.label} (only {figure(large.value)})"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("build", type=Path, help="the build folder")
    add_only_option(parser, CASES)
    parser.add_argument("--scale", type=at_least(float, 0.001), default=1, help="multiplies every size")
    parser.add_argument("--rounds", type=at_least(int, 1), default=3)
    args = parser.parse_args()
    require_disk()
    print_heading(["From → to", "Measure", "From", "To", "Ratio"], text_columns=2)
    misses: list[str] = []
    for name in args.only:
        try:
            misses += run_case(args.build, CASES[name], args.scale, args.rounds)
        except (RuntimeError, OSError, ZeroDivisionError, subprocess.CalledProcessError) as error:
            misses.append(f"{name} failed: {error}")
    return verdict(misses)


if __name__ == "__main__":
    sys.exit(main())
