"""`paddock start` and `paddock stop` against each other, and against a server that dies."""

import fcntl
import os
import resource
import select
import signal
import socket
import subprocess
import sys
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import pytest

from command_line import is_gone, process_state
from harness import HOST, wait_until
from harness.certificates import Authority

pytestmark = pytest.mark.asan

# Holds the whole file's lock, as a server of the first release does, and exits with 1 if SIGCONT follows SIGTERM.
STAND_IN = """
import fcntl, os, signal, sys
signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGTERM, signal.SIGCONT})
file = open(sys.argv[1], "w")
fcntl.lockf(file, fcntl.LOCK_EX)
print(os.getpid(), file=file, flush=True)
print(flush=True)
signal.sigwait({signal.SIGTERM})
sys.exit(signal.sigtimedwait({signal.SIGCONT}, 0.3) is not None)
"""


class Control(ExitStack):
    def __init__(self, paddock, server):
        super().__init__()
        self.paddock, self.server = paddock, server
        self.pid_file = server.data_dir / "zookeeper_server.pid"
        self.log = server.data_dir / f"logs/zookeeper-ann-server-{socket.gethostname()}.out"

    def begin(self, command, **options):
        return subprocess.Popen([self.paddock, command, self.server.config], stdout=subprocess.PIPE, text=True,
                                stderr=subprocess.PIPE, env={**os.environ, "USER": "ann"}, **options)

    def servers(self):
        """The pids of all that run on this configuration."""
        found = []
        for path in Path("/proc").glob("[0-9]*/cmdline"):
            with suppress(OSError):
                if path.read_text(errors="replace").endswith(f"\0server\0{self.server.config}\0"):
                    found.append(int(path.parent.name))
        return found

    def is_claimed(self):
        with suppress(FileNotFoundError), self.pid_file.open() as file:
            return fcntl.fcntl(file, fcntl.F_GETLK, bytes(64))[0] != fcntl.F_UNLCK
        return False

    @contextmanager
    def start_that_has_no_pid_yet(self):
        """Its log is a named pipe, so it waits to open that until the end of the block."""
        self.log.parent.mkdir()
        os.mkfifo(self.log)
        start = self.begin("start")
        wait_until(self.is_claimed)
        try:
            yield start
        finally:
            self.enter_context(self.log.open("r+b", buffering=0))
            self.log.unlink()


def verdict(process):
    return process.communicate(timeout=120)[0].splitlines()[-1].split(" ... ")[1]


def under_way(process):
    """Waits until it has printed the start of its line, and has either ended or begun to wait."""
    assert select.select([process.stdout], [], [], 60)[0]
    wait_until(lambda: process_state(process.pid) in ("S", "Z"))
    return process


@pytest.fixture
def control(paddock, make_ensemble):
    made = Control(paddock, make_ensemble(start=False).servers[0])
    yield made
    for pid in made.servers():
        os.kill(pid, signal.SIGTERM)
        wait_until(lambda: is_gone(pid))
    made.close()


def test_stop_sends_no_sigcont_to_a_server_that_is_not_paused(control):
    with subprocess.Popen([sys.executable, "-c", STAND_IN, control.pid_file], stdout=subprocess.PIPE) as stand_in:
        stand_in.stdout.readline()
        assert verdict(control.begin("stop")) == "STOPPED"
    assert stand_in.returncode == 0


def test_stop_waits_for_the_pid_of_a_start_that_is_under_way(control):
    with control.start_that_has_no_pid_yet() as start:
        stop = under_way(control.begin("stop"))
    assert verdict(stop) == "STOPPED"
    verdict(start)
    assert control.servers() == [] and not control.pid_file.exists()


def test_a_second_start_waits_for_the_pid_of_the_first(control):
    with control.start_that_has_no_pid_yet() as first:
        second = under_way(control.begin("start"))
    assert verdict(first) == "STARTED"
    [pid] = control.servers()
    assert verdict(second) == f"already running as process {pid}."


def test_a_restart_during_a_start_leaves_one_server(control):
    with control.start_that_has_no_pid_yet() as start:
        restart = under_way(control.begin("restart"))
    assert verdict(restart) == "STARTED"
    verdict(start)
    assert control.servers() == [int(control.pid_file.read_text())]


def test_commands_in_a_crowd_never_lose_a_server(control):
    for _ in range(6):
        crowd = [control.begin(command) for command in ("stop", "start", "restart", "start", "stop", "start")]
        assert not {"FAILED TO STOP", "FAILED TO WRITE PID"} & set(map(verdict, crowd))
        assert control.servers() == ([int(control.pid_file.read_text())] if control.is_claimed() else [])


@pytest.mark.parametrize("only_tls", [False, True])
def test_a_server_that_dies_once_it_listens_has_not_started(control, tmp_path, only_tls):
    if only_tls:
        authority = Authority(tmp_path)
        control.server.configure({"clientPort": None, "clientPortAddress": None, "secureClientPortAddress": HOST,
                                  "secureClientPort": control.server.port,
                                  **authority.settings(authority.issue("server"))})
    # The first write to its log fails.
    start = control.begin("start", preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000)))
    said, reason = start.communicate(timeout=120)
    assert (start.returncode, said) == (1, "Starting zookeeper ... FAILED TO START\n")
    assert "listening for clients" in reason and "File too large" in reason
    assert not control.pid_file.exists()
