"""paddock bench: every workload on both kinds of server, its clean-up, and its errors."""

import json
import os
import pty
import select
import signal
import subprocess
from contextlib import suppress

import pytest

from command_line import process_state
from harness import four_letter, free_port, wait_until
from harness.wire import OPEN, Client, Err, Mode, Op

pytestmark = pytest.mark.asan

USUAL = ["read", "read-pipelined", "write-alone", "write", "write-pipelined", "mixed-pipelined", "lock"]
SMALL = ["--flat", "--connections", "4", "--count", "50", "--connect-timeout", "60000"]


class Place:
    """A chroot on a server, to run the command in."""

    def __init__(self, paddock, server, path):
        self.server, self.path = server, path
        self.command = [paddock, "bench", "--server", server.address + path, *SMALL]

    def call(self, *request):
        with Client(self.server.port) as client:
            return client.call(*request)

    def children(self, below=""):
        return self.call(Op.getChildren, self.path + below, False).value[0]

    def run(self, *arguments):
        return subprocess.run([*self.command, *arguments], capture_output=True, text=True, timeout=120)

    def start(self, *arguments, stderr=subprocess.PIPE):
        return subprocess.Popen([*self.command, *arguments], stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                                stderr=stderr, text=True)


def make_place(paddock, server, path):
    made = Place(paddock, server, path)
    assert made.call(Op.create, path, b"", OPEN, Mode.persistent).err == Err.Ok
    return made


def read_until(screen, text):
    shown = b""
    while text not in shown:
        assert select.select([screen], [], [], 60)[0], shown
        shown += screen.read(4096)


@pytest.fixture
def place(paddock, paddock_server, unique_path):
    return make_place(paddock, paddock_server, unique_path)


def test_workloads_run_and_leave_nothing(paddock, any_server, unique_path):
    place = make_place(paddock, any_server, unique_path)
    counts = {"fill": 50, "watch": 50, "connect": 4}
    done = place.run("--json", "--seconds", "0.05", *USUAL, "wake", *counts)
    assert (done.returncode, done.stderr) == (0, "")
    results = {result["workload"]: result for result in map(json.loads, done.stdout.splitlines())}
    assert list(results) == [*USUAL, "wake", *counts]
    assert {name: results[name]["operations"] for name in counts} == counts
    assert results["wake"]["operations"] in range(4, 10**6, 4)
    for result in results.values():
        assert result["p50Us"] <= result["p99Us"] <= result["p999Us"] <= result["maxUs"]
        assert result["perSecond"] == pytest.approx(result["operations"] / result["seconds"])
    assert place.children() == []


def test_abandoned_sessions_expire(place):
    done = place.run("--json", "--session-timeout", "6000", "expire")  # The session that watches gets it too.
    assert json.loads(done.stdout)["operations"] == 4
    assert place.children() == []


def test_a_node_that_goes_long_before_its_sessions_timeout_fails_the_run(paddock, make_ensemble, unique_path):
    server = make_ensemble(settings={"maxSessionTimeout": 600000}).servers[0]
    place = make_place(paddock, server, unique_path)
    with place.start("expire", "--json", "--pause", "--connections", "1", "--session-timeout", "600000") as process:
        assert process.stderr.readline().startswith("paused before expire")
        [root] = place.children()
        process.stdin.write("\n")
        process.stdin.flush()
        wait_until(lambda: four_letter(server.port, "cons").count("sid=") == 1, "the session to be abandoned")
        assert place.call(Op.delete, f"{place.path}/{root}/live/node-0000000000", -1).err == Err.Ok
        output, errors = process.communicate(timeout=60)
    assert (process.returncode, output) == (1, "")
    assert "before its timeout" in errors


def test_a_stall_past_the_end_is_in_the_latencies_and_not_the_rate(paddock, make_ensemble, unique_path):
    server = make_ensemble().servers[0]
    place = make_place(paddock, server, unique_path)
    terminal, line = pty.openpty()
    with open(terminal, "rb", buffering=0) as screen, open(line, "wb") as errors:
        with place.start("read", "--json", "--pause", "--seconds", "0.01", stderr=errors) as process:
            read_until(screen, b"paused before read")
            server.send_signal(signal.SIGSTOP)
            wait_until(lambda: process_state(server.process.pid) == "T")
            process.stdin.write("\n")
            process.stdin.flush()
            read_until(screen, b"measuring, 100%")
            server.send_signal(signal.SIGCONT)
            result = json.loads(process.communicate(timeout=60)[0])
    assert (result["operations"], result["perSecond"], result["seconds"]) == (0, 0, 0.01)
    assert result["p50Us"] >= 9000


def test_kept_nodes_are_those_that_were_counted(place):
    done = place.run("fill", "--keep", "--bytes", "7")
    [root] = place.children()
    assert f"remain under {place.path}/{root}" in done.stderr
    assert [line.split()[0] for line in done.stdout.splitlines()] == ["workload", "fill"]
    assert sorted(place.children(f"/{root}/000")) == [f"node-{number:010}" for number in range(50)]
    assert len(place.call(Op.getData, f"{place.path}/{root}/000/node-0000000049", False).value[0]) == 7


def test_a_terminal_sees_progress_and_an_interrupt_reports_and_cleans_up(place):
    terminal, line = pty.openpty()
    os.set_blocking(terminal, False)
    shown = bytearray()

    def has_progressed():
        with suppress(BlockingIOError):
            shown.extend(os.read(terminal, 4096))
        return any(b"lock: measuring" in part and part.endswith(b" a second") and b", 0 a" not in part
                   for part in shown.split(b"\r"))

    with place.start("lock", "--json", "--seconds", "100", stderr=line) as process:
        wait_until(has_progressed, "a progress line")
        process.send_signal(signal.SIGINT)
        output, _ = process.communicate(timeout=60)
    os.close(line)
    os.close(terminal)
    assert process.returncode == 130
    assert json.loads(output)["operations"] > 0
    assert place.children() == []


@pytest.mark.parametrize("op, rest, complaint", [
    (Op.setData, (b"other", -1), "a value that was never written"),
    (Op.delete, (-1,), "answered getData with NoNode"),
])
def test_a_wrong_answer_fails_the_run_and_it_still_cleans_up(place, op, rest, complaint):
    with place.start("read", "--json", "--pause", "--count", "1", "--seconds", "100") as process:
        assert process.stderr.readline().startswith("paused before read")
        [root] = place.children()
        assert place.call(op, f"{place.path}/{root}/000/node-0000000000", *rest).err == Err.Ok
        output, errors = process.communicate("\n", timeout=60)
    assert (process.returncode, output) == (1, "")
    assert complaint in errors
    assert place.children() == []


def test_servers_that_will_not_do_are_named(paddock, place, make_ensemble):
    nobody = f"127.0.0.1:{free_port()}"
    limited = make_ensemble(settings={"maxClientCnxns": 2}).servers[0]
    for server, complaint in [(nobody, f"no session on {nobody}"), (limited.address, "maxClientCnxns"),
                              (place.server.address + "/no/such", "the chroot /no/such does not exist")]:
        done = place.run("--server", server, "--json", "connect")
        assert (done.returncode, done.stdout) == (1, "")
        assert complaint in done.stderr


@pytest.mark.parametrize("arguments, complaint", [
    (["raed"], 'no workload "raed"'),
    (["--depth", "0"], "--depth takes a whole number from 1 to 1024"),
    (["--count", "1.5"], "--count takes a whole number"),
    (["--seconds", "nan"], "--seconds takes a number"),
    (["--server", "127.0.0.1:port"], "is not host"),
    (["--read-only"], "only --server, the timeouts and those for"),
])
def test_mistakes_are_refused(place, arguments, complaint):
    done = place.run(*arguments)
    assert done.returncode == 2
    assert complaint in done.stderr
