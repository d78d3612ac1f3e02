"""What the benchmarks share: running `paddock bench`, and printing tables."""

from __future__ import annotations

import argparse
import json
import math
import re
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from harness import Server

FLAT = 2.0
PATIENCE_MS = 60_000
UNTIL_INTERRUPTED = ("--keep", "--seconds", 600)
STARTED = time.monotonic()


class Result(NamedTuple):
    operations: int
    per_second: float
    p50_ms: float
    p99_ms: float
    max_ms: float


class Figure(NamedTuple):
    label: str
    value: float
    unit: str
    ratio_max: float | None = FLAT
    value_max: float | None = None
    large_min: float = 0  # the least that it may be at the larger size
    of_rounds: Callable[[list[float]], float] = statistics.median


class Bench:
    """A running `paddock bench --pause`, which stops before and after each measurement."""

    def __init__(self, process: subprocess.Popen[str]) -> None:
        self.process = process

    def _expect(self, start: str) -> str:
        assert self.process.stdout
        line = self.process.stdout.readline()
        if not line.startswith(start):
            raise RuntimeError(f"{self.process.args!r}: {line or 'it ended early'}")
        return line

    def _go_on(self) -> None:
        assert self.process.stdin
        self.process.stdin.write("\n")
        self.process.stdin.flush()

    def _read_result(self) -> Result:
        fields = json.loads(self._expect("{"))
        return Result(fields["operations"], fields["perSecond"],
                      fields["p50Us"] / 1000, fields["p99Us"] / 1000, fields["maxUs"] / 1000)

    def wait_ready(self) -> None:
        self._expect("paused before")

    def start(self) -> None:
        self._go_on()

    def measure(self) -> Result:
        """Run the workload that is ready. Its sessions and watches stay until advance()."""
        self.start()
        result = self._read_result()
        self._expect("paused after")
        return result

    def advance(self) -> None:
        self._go_on()
        self.wait_ready()

    def interrupt(self) -> Result:
        """End the workload that was started."""
        self.process.send_signal(signal.SIGINT)
        return self._read_result()


@contextmanager
def bench(build: Path, servers: Iterable[Server], *arguments: object) -> Iterator[Bench]:
    """Gives it with the first workload ready, and lets it finish at the end."""
    command = [str(build / "paddock"), "bench", "--json", "--pause", f"--connect-timeout={PATIENCE_MS}",
               "--server", ",".join(server.address for server in servers), *map(str, arguments)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.STDOUT,
                          text=True) as process:
        try:
            running = Bench(process)
            running.wait_ready()
            yield running
            rest, _ = process.communicate()
            if process.returncode not in (0, 128 + signal.SIGINT):
                raise RuntimeError(f"{command}: {rest}")
        finally:
            process.kill()


def measure(build: Path, servers: Iterable[Server], *arguments: object) -> Result:
    with bench(build, servers, *arguments) as running:
        return running.measure()


def measure_mutex(build: Path, servers: Iterable[Server], waiters: int, seconds: float) -> Result:
    """libpaddock's mutex, with a thread and a session for each waiter."""
    whole_seconds = math.ceil(seconds)
    command = [str(build / "mutex-handover"), ",".join(server.address for server in servers), str(waiters),
               str(whole_seconds)]
    rate, *waits_ms = map(int, re.findall(r"\b\d+", subprocess.check_output(command, text=True)))
    return Result(rate * whole_seconds, rate, *waits_ms)


def add_only_option(parser: argparse.ArgumentParser, names: Collection[str]) -> None:
    def chosen(text: str) -> list[str]:
        for name in set(text.split(",")) - set(names):
            raise argparse.ArgumentTypeError(f"{name!r} is not one of {', '.join(names)}")
        return list(dict.fromkeys(text.split(",")))

    parser.add_argument("--only", type=chosen, default=list(names), help="comma-separated, of: " + ", ".join(names))


def at_least(kind: type[int] | type[float], least: float) -> Callable[[str], float]:
    """The type of an option that takes such a number."""
    def number(text: str) -> float:
        if not least <= kind(text) < math.inf:
            raise argparse.ArgumentTypeError(f"it takes a number from {least:g} up")
        return kind(text)

    return number


def require_disk() -> None:
    """Servers keep their data in the temporary folder, and a sync to memory costs nothing."""
    folder = tempfile.gettempdir()
    kind = subprocess.check_output(["stat", "--file-system", "--format=%T", folder], text=True).strip()
    if kind in ("tmpfs", "ramfs"):
        sys.exit(f"{folder} is a {kind}, so no write would reach a disk; set TMPDIR to a folder on one")


def note(text: str) -> None:
    print(f"[{time.monotonic() - STARTED:4.0f} s] {text}", file=sys.stderr, flush=True)


def figure(value: float) -> str:
    """Three digits, or more if it is a thousand or over."""
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def print_row(cells: Iterable[str]) -> None:
    print("| " + " | ".join(cells) + " |", flush=True)


def print_heading(cells: Sequence[str], text_columns: int = 1) -> None:
    print()
    print_row(cells)
    print("|" + "---|" * text_columns + "--:|" * (len(cells) - text_columns))


def verdict(misses: Sequence[str]) -> int:
    """Say what missed its target, and give the exit status."""
    print("\n" + ("Short of the target: " + "; ".join(misses) + "." if misses else "Every target is met."))
    return 1 if misses else 0
