"""Nothing that the command of `paddock lock`, `register` or `watch` starts outlives it, however it breaks away."""

import os
import re
import signal
import sys
from contextlib import suppress
from pathlib import Path

import pytest

from command_line import CommandLine, is_gone, parent_of, process_state
from harness import wait_until
from harness.proxy import Proxy

pytest_plugins = ["brisk"]

needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can change users and make namespaces")

SHORT_SESSION = "--session-timeout=2000"

# Each job prints its process id once it has broken away. Only SIGKILL ends the stubborn ones.
JOB = "sh -c 'echo $$; exec sleep 100'"
STUBBORN_JOB = "sh -c 'trap \"\" TERM; echo $$; exec sleep 100'"
ESCAPES = ["timeout 100 {} &", "setsid {} &", "(setsid {} &);", "bash -c 'set -m; \"$@\" &' - {};"]


def escaping(job):
    """A command whose jobs break away in each way, and that then runs until its input ends."""
    return "sh", "-c", " ".join(escape.format(job) for escape in ESCAPES) + " read line; exit 0"


@pytest.fixture
def cli(paddock, brisk_servers, tmp_path):
    with CommandLine(paddock, brisk_servers("paddock"), tmp_path) as made:
        yield made


def job_of(cli, running):
    """The next process id that it prints. That process is killed after the test, if it is still there."""
    pid = int(running.line())
    handle = os.pidfd_open(pid)

    @cli.callback
    def kill():
        with suppress(ProcessLookupError):
            signal.pidfd_send_signal(handle, signal.SIGKILL)
        os.close(handle)
    return pid


def jobs_of(cli, running):
    return [job_of(cli, running) for _ in ESCAPES]


def queue_successor(cli, path, pids):
    """The next holder, which prints those of `pids` that are still there when its turn comes."""
    survivors = 'for pid; do grep -qs "^State:.[^Z]" /proc/$pid/status && printf "$pid "; done; echo alone'
    successor = cli.start("lock", path, "--", "sh", "-c", survivors, "sh", *map(str, pids))
    wait_until(lambda: len(cli.contenders(path)) == 2 or successor.process.poll() is not None)
    return successor


def guard_of(holder, pid):
    while parent_of(pid) != holder.pid:
        pid = parent_of(pid)
    return pid


@pytest.mark.asan
@pytest.mark.tsan
@pytest.mark.parametrize("end, status", [("exit", 0), ("SIGTERM", 128 + signal.SIGTERM), ("SIGINT", -signal.SIGINT)])
def test_jobs_end_before_the_lock_is_released(cli, unique_path, end, status):
    holder = cli.start("lock", unique_path, "--", *escaping(JOB))
    successor = queue_successor(cli, unique_path, jobs_of(cli, holder))
    if end == "exit":
        holder.process.stdin.close()
    else:
        holder.process.send_signal(getattr(signal, end))
    assert successor.line() == "alone"
    assert holder.status() == status


@pytest.mark.parametrize("trouble", ["killed", "group killed", "frozen", "partition", "guard killed", "guard frozen"])
def test_stubborn_jobs_end_before_the_next_holder_starts(cli, unique_path, trouble):
    proxy = cli.enter_context(Proxy(cli.server.port))
    holder = cli.start("lock", "-server", proxy.address, SHORT_SESSION, unique_path, "--", *escaping(STUBBORN_JOB),
                       through=["setsid"])
    pids = jobs_of(cli, holder)
    successor = queue_successor(cli, unique_path, pids)
    {
        "killed": lambda: os.kill(holder.pid, signal.SIGKILL),
        "group killed": lambda: os.killpg(holder.pid, signal.SIGKILL),
        "frozen": lambda: os.kill(holder.pid, signal.SIGSTOP),
        "partition": proxy.silence,
        "guard killed": lambda: os.kill(guard_of(holder, pids[0]), signal.SIGKILL),
        "guard frozen": lambda: (os.kill(guard_of(holder, pids[0]), signal.SIGSTOP), proxy.silence()),
    }[trouble]()
    assert successor.line() == "alone"


def test_killing_paddock_by_name_spares_the_guard(cli, unique_path):
    holder = cli.start("lock", unique_path, "--", *escaping(JOB))
    guard = guard_of(holder, jobs_of(cli, holder)[0])
    assert Path(f"/proc/{guard}/comm").read_text() == "pdk-guard\n"
    assert Path(f"/proc/{guard}/cmdline").read_text().rstrip("\0") == "pdk-guard"


def test_a_stopped_job_in_its_own_session_may_clean_up(cli, unique_path):
    job = "trap 'echo cleaned; exit' TERM; echo $$; kill -STOP $$"
    holder = cli.start("lock", unique_path, "--", "sh", "-c", 'setsid sh -c "$0" & read line', job)
    pid = job_of(cli, holder)
    wait_until(lambda: process_state(pid) == "T")
    cli.zk.delete(f"{unique_path}/{cli.contenders(unique_path)[0]}")
    assert holder.status() == 123
    assert is_gone(pid) and holder.line() == "cleaned"


def test_a_job_that_keeps_changing_its_process_id_is_caught(cli, unique_path):
    hop = ("import os, signal, time\nsignal.signal(signal.SIGTERM, signal.SIG_IGN); end = time.time() + 10\n"
           "if os.fork(): os.read(0, 1); os._exit(0)\nos.setsid(); print('hopping')\n"
           "while time.time() < end:\n    if os.fork(): os._exit(0)\nprint('survived')")
    holder = cli.start("lock", SHORT_SESSION, unique_path, "--", sys.executable, "-Suc", hop)
    assert holder.line() == "hopping"
    holder.process.stdin.close()
    assert holder.line() == ""


@pytest.mark.parametrize("end", ["exit", "guard killed"])
def test_what_paddock_inherited_is_left_alone(cli, unique_path, end):
    holder = cli.start("lock", unique_path, "--", *escaping(JOB),
                       through=["sh", "-c", 'sleep 100 & echo $!; exec "$@"', "sh"])
    inherited, pids = job_of(cli, holder), jobs_of(cli, holder)
    if end == "exit":
        holder.process.stdin.close()
    else:
        os.kill(guard_of(holder, pids[0]), signal.SIGKILL)
    assert holder.status() == (0 if end == "exit" else 128 + signal.SIGKILL)
    assert all(map(is_gone, pids)) and not is_gone(inherited)


@needs_root
def test_the_lock_is_kept_for_a_job_that_cannot_be_killed(cli, unique_path):
    job = f"setpriv --reuid=65534 {JOB} & read line; exit 0"
    holder = cli.start("lock", SHORT_SESSION, unique_path, "--", "sh", "-c", job,
                       through=["setpriv", "--bounding-set=-kill"])
    pid = job_of(cli, holder)
    successor = queue_successor(cli, unique_path, [pid])
    holder.process.stdin.close()
    assert holder.line("stderr") == f"paddock: process {pid}, which the command started, survives SIGKILL"
    assert "is not released until" in holder.line("stderr")
    assert len(cli.contenders(unique_path)) == 2
    os.kill(pid, signal.SIGKILL)
    assert (successor.line(), holder.status()) == ("alone", 0)


@needs_root
@pytest.mark.parametrize("namespace, escape", [(["--mount-proc"], "setsid"), ([], "")], ids=["own", "foreign"])
def test_as_a_containers_first_process(cli, unique_path, namespace, escape):
    job = f"{escape} sh -c 'trap \"echo cleaned; exit\" TERM; sleep 100 & echo ready; wait' & read line; exit 3"
    holder = cli.start("lock", unique_path, "--", "sh", "-c", job,
                       through=["unshare", "--pid", "--kill-child", *namespace])
    assert holder.line() == "ready"
    holder.process.stdin.close()
    assert (holder.line(), holder.status()) == ("cleaned", 3)


def test_a_shell_under_the_lock_gives_the_terminal_back_and_loses_its_jobs(cli, unique_path):
    script = f"{cli.paddock} lock {SHORT_SESSION} {unique_path} -- bash --norc -i; echo status $?; sed s/^/read:/"
    terminal = cli.on_terminal("sh", "-c", script, columns=200)
    terminal.shows("bash-")
    terminal.type("sh -c 'echo pid $$; exec sleep 100'\r")
    pid = int(wait_until(lambda: re.search(r"pid (\d+)", " ".join(terminal.rows())))[1])
    os.kill(parent_of(pid), signal.SIGKILL)
    terminal.shows("status 137")
    assert is_gone(pid)
    terminal.type("again\r")
    terminal.shows("read:again")


@pytest.mark.asan
@pytest.mark.parametrize("end", ["exit", "killed"])
@pytest.mark.parametrize("command", ["register", "watch"])
def test_register_and_watch_leave_no_job_behind(cli, unique_path, command, end):
    cli.zk.create(unique_path)
    operands = [f"{unique_path}/a", "here"] if command == "register" else [unique_path]
    # The jobs run until the test has seen them, whatever the command's input is.
    *shell, script = escaping(JOB)
    os.mkfifo(gate := cli.home / "gate")
    running = cli.start(command, *operands, "--", *shell, script.replace("read line", f"read line <{gate}"))
    pids = jobs_of(cli, running)
    if end == "exit":
        gate.write_text("\n")
    else:
        running.end(signal.SIGKILL)
    wait_until(lambda: all(map(is_gone, pids)), timeout=20)
