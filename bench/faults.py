"""Break a three-server ensemble under writes and see what its clients notice.

Two writers on each server create sequential nodes with unique names. For each
fault this prints the longest pause and the dropped connections of the writers on
the servers that were left alone, then checks on every server that no acknowledged
write is missing, none was applied twice, and every session is still alive.
Writers reconnect within 5 ms, far sooner than a stock client does. A kill
leaves the page cache whole, so this is no test of what survives a power cut.

Run it with PYTHONPATH=tests.
"""

from __future__ import annotations

import argparse
import signal
import sys
import threading
import time
from collections import Counter
from collections.abc import Callable

from harness import Ensemble, Server, wait_until
from harness.wire import OPEN, Client, Err, Mode, Op, ProtocolError
from measuring import add_only_option, at_least, print_heading, print_row, require_disk, verdict

SEQUENCE_DIGITS = 10


class Writer(threading.Thread):
    def __init__(self, server: Server, parent: str, label: str) -> None:
        super().__init__(daemon=True)
        self.server, self.parent, self.label = server, parent, label
        self.client = Client(server.port, timeout_ms=40000)
        self.acknowledged: list[str] = []
        self.last_ack = time.monotonic()
        self.longest_pause = 0.0
        self.drops = 0
        self.problem = ""
        self.stopping = False

    def run(self) -> None:
        try:
            self.write_until_stopped()
        except ProtocolError as error:
            self.problem = f"an answer broke the protocol: {error}"

    def write_until_stopped(self) -> None:
        attempt = 0
        while not self.stopping and not self.problem:
            attempt += 1
            try:
                self.client.socket.settimeout(30)
                path = f"{self.parent}/{self.label}.{attempt}-"
                reply = self.client.call(Op.create, path, b"", OPEN, Mode.sequential)
            except OSError:
                self.drops += 1
                self.reconnect()
                continue
            if reply.err != Err.Ok:
                self.problem = f"a create answered {reply.err!r}"
                return
            now = time.monotonic()
            self.longest_pause, self.last_ack = max(self.longest_pause, now - self.last_ack), now
            self.acknowledged.append(reply.value[0].rsplit("/", 1)[1])
            time.sleep(0.002)

    def reconnect(self) -> None:
        self.client.drop()
        while not self.stopping:
            try:
                self.client = self.client.resume()
            except OSError:
                time.sleep(0.005)
                continue
            if self.client.handshake.timeout_ms <= 0:
                self.problem = "a session was lost"
            return


def wait_for_progress(writers: list[Writer]) -> None:
    """Wait until each writer has had a write acknowledged that it began after this call."""
    goals = [len(writer.acknowledged) + 2 for writer in writers]
    wait_until(lambda: all(len(writer.acknowledged) >= goal or writer.problem for writer, goal in zip(writers, goals)),
               "writes to resume", 40)


def inspect(ensemble: Ensemble, parent: str, writers: list[Writer]) -> list[str]:
    problems = [writer.problem for writer in writers if writer.problem]
    listings = []
    for server in ensemble.servers:
        with Client(server.port) as client:
            client.call(Op.create, f"{parent}-fence", b"", OPEN, Mode.ephemeralSequential)
            listings.append(set(client.call(Op.getChildren, parent, False).value[0]))
    lost = {name for writer in writers for name in writer.acknowledged} - set.intersection(*listings)
    twice = [name for name, count in Counter(name[:-SEQUENCE_DIGITS] for name in listings[0]).items() if count > 1]
    if lost:
        problems.append(f"{len(lost)} acknowledged writes lost")
    if twice:
        problems.append(f"{len(twice)} writes applied twice")
    if any(listing != listings[0] for listing in listings):
        problems.append("the servers disagree")
    return problems


def the_leader(ensemble: Ensemble) -> list[Server]:
    return [ensemble.leader()]


def a_follower(ensemble: Ensemble) -> list[Server]:
    return ensemble.followers()[:1]


# name: (victims, signal, the target in ms for the median of the rounds' longest pauses)
FAULTS: dict[str, tuple[Callable[[Ensemble], list[Server]], int, float]] = {
    "kill-leader": (the_leader, signal.SIGKILL, 100),
    "stop-leader": (the_leader, signal.SIGTERM, 50),
    "freeze-leader": (the_leader, signal.SIGSTOP, 1500),
    "kill-follower": (a_follower, signal.SIGKILL, 50),
    "kill-all": (lambda ensemble: ensemble.servers, signal.SIGKILL, 0),
}


def try_fault(ensemble: Ensemble, fault: str, parent: str) -> tuple[float, int, list[str]]:
    """The longest pause in ms, the connections dropped on untouched servers, and what went wrong."""
    choose, number, _ = FAULTS[fault]
    with Client(ensemble.leader().port) as client:
        client.call(Op.create, parent, b"", OPEN, Mode.persistent)
    writers = [Writer(server, parent, f"w{index}") for index, server in enumerate(ensemble.servers * 2)]
    for writer in writers:
        writer.start()
    time.sleep(0.4)
    victims = choose(ensemble)
    bystanders = [writer for writer in writers if writer.server not in victims]
    for writer in bystanders:
        writer.longest_pause = 0.0
    for server in victims:
        server.send_signal(number)
    if number != signal.SIGSTOP:
        for server in victims:
            assert server.process
            server.process.wait(30)
    wait_for_progress(bystanders)
    pause = max((writer.longest_pause for writer in bystanders), default=0.0) * 1000
    for server in victims:
        if number == signal.SIGSTOP:
            server.send_signal(signal.SIGCONT)
        else:
            server.start()
    wait_for_progress(writers)
    for writer in writers:
        writer.stopping = True
    for writer in writers:
        writer.join()
        writer.client.close()
    return pause, sum(writer.drops for writer in bystanders), inspect(ensemble, parent, writers)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("program", help='a paddock binary, or "apache"')
    parser.add_argument("--rounds", type=at_least(int, 1), default=3)
    add_only_option(parser, FAULTS)
    args = parser.parse_args()
    require_disk()
    short = []
    print_heading(["Fault", "Writes and sessions", "Median pause", "Worst", "Connections dropped"], text_columns=2)
    with Ensemble(args.program, 3) as ensemble:
        for fault in args.only:
            results = [try_fault(ensemble, fault, f"/{fault}-{index}") for index in range(args.rounds)]
            pauses = sorted(pause for pause, _, _ in results)
            median, drops = pauses[len(pauses) // 2], sum(count for _, count, _ in results)
            problems = [problem for _, _, found in results for problem in found]
            # A fault that leaves no server alone has nobody to see a pause.
            seen = [f"{median:,.0f} ms", f"{pauses[-1]:,.0f} ms", str(drops)] if pauses[-1] else ["", "", ""]
            print_row([fault, "; ".join(problems) or "nothing lost", *seen])
            if problems or drops or median > FAULTS[fault][2]:
                short.append(f"{fault} ({'; '.join(problems) or f'{median:.0f} ms, {drops} dropped'})")
    return verdict(short)


if __name__ == "__main__":
    sys.exit(main())
