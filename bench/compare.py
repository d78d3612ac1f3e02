"""Measure Paddock beside Apache ZooKeeper, in one run, on the same work.

Both sync every write to disk. Apache is warmed up first, so that its code is compiled. Then the two take turns, and
each figure is the median of the rounds. The footprint is that of a single server. This prints Markdown tables, saves
the figures as JSON and draws them as SVG. The exit status is 1 if a target is missed.

Run it with PYTHONPATH=tests.
"""

from __future__ import annotations

import argparse
import json
import os
import re
import statistics
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple, TypedDict

from chart import Pair, Panel, draw
from harness import APACHE, Ensemble, Server, four_letter
from measuring import (Result, add_only_option, at_least, figure, measure, measure_mutex, note, print_heading,
                       print_row, require_disk, verdict)

SETTLE_SECONDS = 2
CONTENDERS = 100  # as `paddock bench lock` has
SECONDS_MIN = 0.01  # of `paddock bench`
FOOTPRINT = "footprint"


class Line(NamedTuple):
    label: str
    unit: str
    target: float  # how many times better than Apache
    slow_disk_target: float = 0  # 0 if the disk does not matter to it


WORKLOADS = {
    "read": Line("Reads, 64 connections", "/s", 2),
    "read-pipelined": Line("Reads, pipelined", "/s", 12),
    "write-alone": Line("Writes, one client", "/s", 2, 1),
    "write": Line("Writes, 64 connections", "/s", 3.5, 1.5),
    "write-pipelined": Line("Writes, pipelined", "/s", 10, 5),
    "mixed-pipelined": Line("One write in ten, pipelined", "/s", 12),
    "lock": Line("Lock hand-overs, Curator's way", "/s", 2.5, 1.8),
    "turn": Line("Lock hand-overs, by turns", "/s", 10, 35),
    "mutex": Line("Lock hand-overs, libpaddock's mutex", "/s", 8, 28),
}
COSTS = {
    "idle": Line("Resident memory, empty", " MiB", 5),
    "resident": Line("Resident memory, filled", " MiB", 3),
    "heap": Line("The same, against Apache's live heap", " MiB", 1.5),
    "wait": Line("Longest wait while filling", " ms", 5),
    "restart": Line("Restart", " ms", 5),
}


def line_of(workload: str, slow_disk: bool) -> Line:
    line = WORKLOADS[workload]
    return line._replace(target=line.slow_disk_target) if slow_disk else line


class Side(TypedDict):
    per_second: dict[str, float]
    p99_ms: dict[str, float]
    costs: dict[str, float]


class Figures(TypedDict):
    version: int
    cores: int
    servers: int
    nodes: int
    apache_version: str
    apache: Side
    paddock: Side


def run_workload(build: Path, ensemble: Ensemble, name: str, seconds: float) -> Result:
    servers = [ensemble.leader()] if name == "write-alone" else ensemble.servers
    if name in ("turn", "mutex") and servers[0].program == APACHE:  # It has no turns.
        name = "lock"
    if name == "mutex":
        return measure_mutex(build, servers, CONTENDERS, seconds)
    return measure(build, servers, name, "--seconds", f"{seconds:.2f}")


def version_of(apache: Server) -> str:
    return str(re.findall(r"version: ([\d.]+)", four_letter(apache.port, "srvr"))[0])


def measure_speed(args: argparse.Namespace, names: list[str], figures: Figures) -> None:
    apache, paddock = Ensemble(APACHE, args.servers), Ensemble(args.build / "paddock", args.servers)
    for server in apache.servers + paddock.servers if args.slow_disk else []:
        server.environment["LD_PRELOAD"] = str((args.build / "slow-sync.so").resolve(strict=True))
    with apache, paddock:
        figures["apache_version"] = version_of(apache.leader())
        for name in names * 2 if args.warmup else []:
            note(f"warming Apache up: {name}")
            run_workload(args.build, apache, name, max(args.warmup / len(names) / 2, SECONDS_MIN))
        for name in names:
            rounds = [[run_workload(args.build, ensemble, name, args.seconds) for ensemble in (apache, paddock)]
                      for _ in range(args.rounds)]
            note(f"{name}: " + ", ".join(f"{ours.per_second:,.0f} to {its.per_second:,.0f}" for its, ours in rounds))
            for side, results in zip((figures["apache"], figures["paddock"]), zip(*rounds)):
                side["per_second"][name] = statistics.median(result.per_second for result in results)
                side["p99_ms"][name] = statistics.median(result.p99_ms for result in results)


def live_heap_mib(apache: Server) -> float:
    """What its data needs after a full collection, whatever heap it was given."""
    assert apache.process
    histogram = subprocess.check_output(["jcmd", str(apache.process.pid), "GC.class_histogram"], text=True)
    return int(re.findall(r"Total +\d+ +(\d+)", histogram)[0]) / 2**20


def node_count(server: Server) -> int:
    return int(re.findall(r"Node count: (\d+)", four_letter(server.port, "srvr", timeout=30))[0])


def time_restart(ensemble: Ensemble) -> float:
    """In ms, from a kill until it serves all that it held."""
    server = ensemble.leader()
    held = node_count(server)
    server.kill()
    began = time.monotonic()
    ensemble.start()
    took_ms = (time.monotonic() - began) * 1000
    if (found := node_count(server)) != held:
        raise RuntimeError(f"{server.program} had {held:,} nodes, and serves {found:,} after a restart")
    return took_ms


def measure_costs(build: Path, program: str | Path, figures: Figures) -> dict[str, float]:
    note(f"filling {program} with {figures['nodes']:,} nodes")
    with Ensemble(program) as ensemble:
        server = ensemble.leader()
        costs = {"idle": server.rss_kib() / 1024}
        costs["wait"] = measure(build, [server], "fill", "--keep", "--count", figures["nodes"]).max_ms
        time.sleep(SETTLE_SECONDS)
        costs["heap"] = costs["resident"] = server.rss_kib() / 1024
        if program == APACHE:
            costs["heap"] = live_heap_mib(server)
            figures["apache_version"] = version_of(server)
        costs["restart"] = time_restart(ensemble)
    return costs


def measure_all(args: argparse.Namespace) -> Figures:
    figures = Figures(version=1, cores=len(os.sched_getaffinity(0)), servers=args.servers, nodes=args.nodes,
                      apache_version="", apache=Side(per_second={}, p99_ms={}, costs={}),
                      paddock=Side(per_second={}, p99_ms={}, costs={}))
    if names := [name for name in args.only if name != FOOTPRINT and line_of(name, args.slow_disk).target]:
        measure_speed(args, names, figures)
    if FOOTPRINT in args.only and not args.slow_disk:
        figures["apache"]["costs"] = measure_costs(args.build, APACHE, figures)
        figures["paddock"]["costs"] = measure_costs(args.build, args.build / "paddock", figures)
    return figures


def speed_pairs(figures: Figures) -> dict[str, Pair]:
    ours, its = figures["paddock"]["per_second"], figures["apache"]["per_second"]
    return {name: Pair(line.label, line.unit, ours[name], its[name], ours[name] / its[name])
            for name, line in WORKLOADS.items() if ours.get(name) and its.get(name)}


def cost_pairs(figures: Figures) -> dict[str, Pair]:
    ours, its = figures["paddock"]["costs"], figures["apache"]["costs"]
    return {name: Pair(line.label, line.unit, ours[name], its[name], its[name] / ours[name])
            for name, line in COSTS.items() if name in ours}


def print_tables(figures: Figures, slow_disk: bool) -> list[str]:
    """Returns what missed its target."""
    misses = [f"{WORKLOADS[name].label} (no operation ended in time)"
              for name in figures["paddock"]["per_second"].keys() - speed_pairs(figures).keys()]

    def print_pair(pair: Pair, line: Line, *more: str) -> None:
        print_row([pair.label, figure(pair.apache) + pair.unit, figure(pair.paddock) + pair.unit,
                   f"{pair.ratio:.1f}×", f"{line.target:g}×", *more])
        if pair.ratio < line.target:
            misses.append(f"{pair.label} ({pair.ratio:.2f}×)")

    columns = ["Apache", "Paddock", "Ratio", "Target"]
    if pairs := speed_pairs(figures):
        print_heading(["Workload", *columns, "Apache's p99", "Paddock's p99"])
    for name, pair in pairs.items():
        its, ours = figures["apache"]["p99_ms"][name], figures["paddock"]["p99_ms"][name]
        print_pair(pair, line_of(name, slow_disk), f"{figure(its)} ms", f"{figure(ours)} ms")
        if ours >= its:
            misses.append(f"{pair.label} (p99)")
    if pairs := cost_pairs(figures):
        print_heading([f"One server, {figures['nodes']:,} nodes", *columns])
    for name, pair in pairs.items():
        print_pair(pair, COSTS[name])
    return misses


def draw_chart(figures: Figures) -> str:
    panels = [Panel(f"Operations a second, ensemble of {figures['servers']} (longer is better)", "times as many",
                    list(speed_pairs(figures).values())),
              Panel(f"Footprint of one server with {figures['nodes']:,} nodes (shorter is better)", "times less",
                    list(cost_pairs(figures).values()))]
    return draw(f"Paddock beside Apache ZooKeeper {figures['apache_version']}",
                f"Servers and load share {figures['cores']} cores. Values are 100 bytes, and every write is synced to "
                "disk. Each row has its own scale.", [panel for panel in panels if panel.pairs])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("build", type=Path, help="the build folder")
    add_only_option(parser, [*WORKLOADS, FOOTPRINT])
    parser.add_argument("--servers", type=at_least(int, 1), default=3)
    parser.add_argument("--slow-disk", action="store_true", help="every sync takes 5 ms, on both sides")
    parser.add_argument("--warmup", type=at_least(float, 0), default=84, help="in seconds")
    parser.add_argument("--seconds", type=at_least(float, SECONDS_MIN), default=2, help="of each round")
    parser.add_argument("--rounds", type=at_least(int, 1), default=3)
    parser.add_argument("--nodes", type=at_least(int, 1), default=1_000_000, help="for the footprint")
    parser.add_argument("--json", type=Path, help="where the figures go (default: compare.json in the build folder)")
    parser.add_argument("--svg", type=Path, help="where the chart goes (default: beside the figures)")
    parser.add_argument("--redraw", action="store_true", help="measure nothing, and use the saved figures")
    args = parser.parse_args()
    saved = args.json or args.build / ("compare-slow-disk.json" if args.slow_disk else "compare.json")
    chart = args.svg or saved.with_suffix(".svg")
    if not (needed := saved if args.redraw else args.build / "paddock").is_file():
        parser.error(f"there is no {needed}")
    for output in (saved, chart):
        output.parent.mkdir(parents=True, exist_ok=True)
    if not args.redraw:
        require_disk()
        saved.write_text(json.dumps(measure_all(args), indent=2) + "\n")
    figures: Figures = json.loads(saved.read_text())
    misses = print_tables(figures, args.slow_disk)
    chart.write_text(draw_chart(figures), encoding="utf-8")
    note(f"the figures are in {saved} and the chart is {chart}")
    return verdict(misses)


if __name__ == "__main__":
    sys.exit(main())
