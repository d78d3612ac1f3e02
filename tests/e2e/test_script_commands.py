"""`paddock lock`, `register`, `discover` and `watch`."""

import json
import os
import signal
import sys

import pytest

from command_line import CommandLine, is_gone, process_state
from harness import free_port, wait_until
from harness.proxy import Proxy

pytest_plugins = ["brisk"]

SHORT_SESSION = "--session-timeout=2000"

# Prints its own process id and a child's, and then its signals. Only SIGKILL ends either.
STUBBORN = ("sh", "-c", "trap '' TERM; sleep 600 & trap 'echo TERM' TERM; echo $$ $!; while :; do wait; done")
# Says that it runs, and then does so until its input ends.
HOLD = ("sh", "-c", "echo held; exec cat")


@pytest.fixture
def proxy(brisk_server):
    with Proxy(brisk_server.port) as made:
        yield made


def hold(cli, *arguments):
    holder = cli.start("lock", *arguments, "--", *HOLD)
    assert holder.line() == "held"
    return holder


def hold_stubbornly(cli, *arguments):
    holder = cli.start("lock", *arguments, "--", *STUBBORN)
    return holder, [int(pid) for pid in holder.line().split()]


@pytest.mark.asan
@pytest.mark.tsan
def test_lock_excludes_and_tokens_rise(cli, unique_path, tmp_path):
    log = tmp_path / "log"
    first = hold(cli, unique_path)
    job = 'echo "in $PADDOCK_FENCING_TOKEN" >>"$0"; sync "$0"; echo out >>"$0"'
    cli.environment["PADDOCK_FENCING_TOKEN"] = "inherited"
    jobs = [cli.start("lock", unique_path, "--", "sh", "-c", job, log) for _ in range(5)]
    wait_until(lambda: len(cli.contenders(unique_path)) == 6)
    assert not log.exists()
    first.process.stdin.close()
    assert [each.status() for each in (first, *jobs)] == [0] * 6
    lines = log.read_text().splitlines()
    tokens = [int(line.removeprefix("in ")) for line in lines[::2]]
    assert lines[1::2] == ["out"] * 5 and tokens == sorted(set(tokens))
    assert cli.children(unique_path) == []


@pytest.mark.asan
def test_lock_statuses_and_arguments(cli, unique_path, tmp_path):
    def locked(*program, stdin=""):
        return cli.run("lock", unique_path, "--", *program, stdin=stdin)

    assert locked("printf", "%s|", "$HOME; *", "--timeout") == (0, "$HOME; *|--timeout|", "")
    assert locked("sh", "-c", "cat; echo e >&2; exit 7", stdin="in") == (7, "in", "e\n")
    assert locked("sh", "-c", "kill -USR1 $$")[0] == 128 + signal.SIGUSR1
    assert locked("sh", "-c", "ls /proc/$$/fd; exit")[1].split() == ["0", "1", "2"]
    assert locked("grep", "SigBlk", "/proc/self/status")[1].split() == ["SigBlk:", "0" * 16]
    assert locked("no-such-program") == (127, "", "paddock: cannot run no-such-program: No such file or directory\n")
    assert locked(tmp_path)[0] == 126
    assert cli.children(unique_path) == []
    assert cli.run("lock", "relative", "--", "echo")[:2] == (125, "")
    assert cli.run("lock", "--server", f"127.0.0.1:{free_port()}", "--connect-timeout", "100", "/a", "--", "echo")[
        :2] == (125, "")


@pytest.mark.asan
def test_wrong_command_lines_are_named(cli):
    for line, expected in [
        ("lock /a", "a command must follow --"),
        ("lock /a true", '"true" is one argument too many'),
        ("lock --timeout soon /a -- true", "--timeout takes a time"),
        ("lock --timeout=-1 /a -- true", "--timeout takes a time"),
        ("lock /a --timeout", "needs a value"),
        ("lock --connect-timeout=0 /a -- true", "--connect-timeout takes a whole number"),
        ("register /a", "an argument is missing"),
        ("register /a x --", "a command must follow --"),
        ("discover --pick=1 /a", "takes no value"),
        ("discover /a -- true", "runs no command"),
        ("watch --recursive /a", "there is no option --recursive"),
        ("watch -r /a", "there is no option -r"),
        ("discover --serv=localhost /a", "there is no option --serv\n"),
        ("shell -client-configuration zk.properties", "--tls-ca"),
    ]:
        status, out, err = cli.run(*line.split())
        assert (status, out) == (2, "") and expected in err and "\nusage: " in err, line


@pytest.mark.asan
def test_lock_timeouts_and_sharing(cli, unique_path):
    def attempt(*options):
        return cli.run("lock", *options, unique_path, "--", "echo", "ran")[:2]

    reader = hold(cli, "--shared", unique_path)
    assert attempt("--shared", "--timeout", "0") == (0, "ran\n")
    assert attempt("--timeout", "0") == attempt("--timeout=0.2") == (124, "")
    assert len(cli.contenders(unique_path)) == 1
    reader.process.stdin.close()
    hold(cli, "--timeout", "1m", unique_path)
    assert attempt("--shared", "--timeout", "100ms") == (124, "")


@pytest.mark.tsan
def test_a_waiter_that_is_signalled_leaves_the_queue(cli, unique_path):
    hold(cli, unique_path)
    waiter = cli.start("lock", unique_path, "--", "echo", "ran")
    wait_until(lambda: len(cli.contenders(unique_path)) == 2)
    assert waiter.end(signal.SIGINT) == -signal.SIGINT
    assert len(cli.contenders(unique_path)) == 1
    assert (waiter.line(), waiter.line("stderr")) == ("", "")


def test_lock_passes_signals_on_and_holds_until_the_end(cli, unique_path):
    names = ["SIGHUP", "SIGINT", "SIGQUIT", "SIGUSR1", "SIGUSR2", "SIGTERM"]
    program = (f"import signal as s\nnumbers = [getattr(s, name) for name in {names}]\n"
               "s.pthread_sigmask(s.SIG_BLOCK, numbers); print('ready')\n"
               "for _ in numbers: print(s.sigwait(numbers).name)\nraise SystemExit(int(input()))")
    holder = cli.start("lock", unique_path, "--", sys.executable, "-Suc", program)
    assert holder.line() == "ready"
    for name in names:
        holder.process.send_signal(getattr(signal, name))
        assert holder.line() == name
    assert len(cli.contenders(unique_path)) == 1
    holder.send("3\n")
    assert holder.status() == 3
    assert cli.children(unique_path) == []


def test_what_the_command_leaves_behind_does_not_outlast_the_lock(cli, unique_path):
    status, out, _ = cli.run("lock", unique_path, "--", "sh", "-c", "sleep 600 & echo $!")
    assert status == 0 and is_gone(int(out))


def test_killing_lock_kills_the_whole_command(cli, unique_path):
    holder, pids = hold_stubbornly(cli, unique_path)
    holder.end(signal.SIGKILL)
    wait_until(lambda: all(map(is_gone, pids)))


@pytest.mark.parametrize("trouble", ["partition", "frozen"])
def test_command_is_gone_before_the_next_holder_starts(cli, proxy, unique_path, trouble):
    holder, pids = hold_stubbornly(cli, "-server", proxy.address, SHORT_SESSION, unique_path)
    survivors = "for pid; do grep -s '^State:.[^Z]' /proc/$pid/status; done; echo end"
    successor = cli.start("lock", unique_path, "--", "sh", "-c", survivors, "sh", *map(str, pids))
    if trouble == "partition":
        proxy.silence()
        assert holder.line() == "TERM"
    else:
        holder.process.send_signal(signal.SIGSTOP)
    assert successor.line() == "end"
    proxy.resume()
    assert holder.end(signal.SIGCONT) == 123
    assert "the command was stopped" in holder.line("stderr")


@pytest.mark.asan
def test_lock_rides_out_a_reconnect_but_not_the_loss_of_its_node(cli, proxy, unique_path):
    holder = hold(cli, "-server", proxy.address, unique_path)
    proxy.cut()
    seen = len(proxy.requests)
    wait_until(lambda: proxy.accepted == 2 and len(proxy.requests) > seen + 1)
    holder.send("still here\n")
    assert holder.line() == "still here"
    cli.zk.delete(f"{unique_path}/{cli.contenders(unique_path)[0]}")
    assert holder.status() == 123
    assert holder.line("stderr") == f"paddock: lost the lock {unique_path}; the command was stopped"


def test_lock_rides_out_an_election(paddock, make_ensemble, tmp_path):
    ensemble = make_ensemble(3)
    leader = ensemble.leader()
    survivor = next(server for server in ensemble.servers if server is not leader)
    with CommandLine(paddock, survivor, tmp_path) as cli:
        holder = hold(cli, "-server", ensemble.connect_string, "/job")
        leader.kill()
        ensemble.wait_serving()
        assert cli.run("lock", "--timeout=0", "/job", "--", "true")[0] == 124
        holder.process.stdin.close()
        assert holder.status() == 0


def test_locked_command_has_the_terminal_and_job_control(cli, unique_path):
    terminal = cli.on_terminal("env", "PS1=$ ", "bash", "--norc", "-i", columns=200)
    terminal.ends_with("$")
    terminal.type(f"{cli.paddock} lock {unique_path} -- sh -c 'echo pid $$; exec sed s/^/read:/'\r")
    terminal.wait(lambda rows: any(row.startswith("pid ") for row in rows))
    pid = next(int(row[4:]) for row in terminal.rows() if row.startswith("pid "))
    terminal.type("one\r")
    terminal.shows("read:one")
    terminal.type("\x1a")
    terminal.ends_with("$")
    assert process_state(pid) == "T"
    terminal.type("fg\r")
    wait_until(lambda: os.tcgetpgrp(terminal.master) == pid)
    terminal.type("two\r")
    terminal.shows("read:two")
    terminal.type("\x03")
    terminal.ends_with("$")
    terminal.type("echo status $?\r")
    terminal.shows("status 130")
    assert cli.children(unique_path) == []


def next_list(watcher):
    return list(iter(watcher.line, ""))


@pytest.mark.asan
@pytest.mark.tsan
def test_discover_follows_registrations(cli, unique_path):
    assert cli.run("discover", unique_path) == (0, "", "")
    assert cli.run("discover", "--pick", unique_path)[:2] == (1, "")
    watcher = cli.start("discover", "--watch", unique_path)
    assert next_list(watcher) == []

    plain = cli.start("register", f"{unique_path}/a", "10.0.0.1:80")
    assert plain.line() == f"{unique_path}/a"
    assert next_list(watcher) == ["a\t10.0.0.1:80"]
    serving = cli.start("register", f"{unique_path}/", "two\nlines", "--", "sh", "-c", "read status; exit $status")
    (second,) = set(next_list(watcher)) - {"a\t10.0.0.1:80"}
    assert second.startswith(os.uname().nodename) and second.endswith("\ttwo\\x0alines")

    assert plain.end(signal.SIGTERM) == -signal.SIGTERM
    assert "a" not in cli.children(unique_path)
    assert next_list(watcher) == [second]
    serving.send("9\n")
    assert serving.status() == 9
    assert cli.children(unique_path) == next_list(watcher) == []
    assert watcher.end(signal.SIGINT) == -signal.SIGINT


@pytest.mark.asan
def test_discover_reads_curators_json_and_picks_the_least_loaded(cli, unique_path):
    for name, fields in {"busy": {"address": "10.0.0.1", "port": 80, "load": 5},
                         "idle": {"address": "::1", "port": None, "sslPort": 443, "load": 1},
                         "off": {"address": "10.0.0.3", "port": 80, "enabled": False}}.items():
        cli.zk.create(f"{unique_path}/{name}", json.dumps({"name": "web", "id": name, **fields}).encode(),
                      ephemeral=True, makepath=True)
    assert cli.run("discover", unique_path) == (0, "busy\t10.0.0.1:80\nidle\t[::1]:443\n", "")
    assert cli.run("discover", "--pick", unique_path) == (0, "[::1]:443\n", "")
    busy, _ = json.loads(cli.run("discover", "--json", unique_path)[1])
    assert {**busy, "data": ""} == {"id": "busy", "address": "10.0.0.1", "port": 80, "sslPort": None, "load": 5,
                                    "data": ""}
    picker = cli.start("discover", "--watch", "--pick", unique_path)
    assert picker.line() == "[::1]:443"
    cli.zk.delete(f"{unique_path}/idle")
    assert picker.line() == "10.0.0.1:80"


def test_picks_are_spread_over_equals(cli, unique_path):
    for name in "ab":
        cli.zk.create(f"{unique_path}/{name}", makepath=True)
    picked = set()
    wait_until(lambda: picked.add(cli.run("discover", "--pick", unique_path)[1]) or picked == {"a\n", "b\n"})


def test_register_and_watch_outlast_their_sessions(cli, proxy, unique_path):
    far = ("--server", proxy.address, "--session-timeout=1000")
    instance = cli.start("register", *far, f"{unique_path}/a", "here")
    instance.line()
    watcher = cli.start("watch", *far, f"{unique_path}/config")
    cli.zk.create(f"{unique_path}/config", b"old")
    assert watcher.line().endswith("\told")
    proxy.refuse()
    wait_until(lambda: not cli.zk.exists(f"{unique_path}/a"))
    cli.zk.set(f"{unique_path}/config", b"new")
    proxy.resume()
    assert watcher.line() == f"changed\t{unique_path}/config\tnew"
    wait_until(lambda: cli.zk.exists(f"{unique_path}/a"))
    assert instance.line("stderr") == "paddock: the session is suspended"


@pytest.mark.asan
@pytest.mark.tsan
def test_watch_prints_changes(cli, unique_path):
    cli.zk.create(unique_path, b"top")
    one, whole = cli.start("watch", "--json", unique_path), cli.start("watch", "-R", unique_path)
    assert json.loads(one.line()) == {"event": "present", "path": unique_path, "data": "top"}
    assert whole.line() == f"present\t{unique_path}\ttop"
    cli.zk.create(f"{unique_path}/a", b"x\ty")
    assert whole.line() == f"created\t{unique_path}/a\tx\\x09y"
    cli.zk.delete(f"{unique_path}/a")
    assert whole.line() == f"deleted\t{unique_path}/a\t"
    whole.process.stdout.close()
    cli.zk.set(unique_path, b"\xff")
    assert json.loads(one.line()) == {"event": "changed", "path": unique_path, "dataBase64": "/w=="}
    assert whole.status() == -signal.SIGPIPE


def test_watch_and_discover_make_do_with_a_read_only_server(paddock, make_ensemble, tmp_path):
    ensemble = make_ensemble(2, {"readonlymode.enabled": "true"})
    alone, other = ensemble.servers
    with CommandLine(paddock, alone, tmp_path) as cli:
        assert cli.run("shell", "create", "-p", "/web/a", "host:80")[0] == 0
        other.kill()
        wait_until(lambda: alone.mode() == "read-only")
        assert cli.run("discover", "--read-only", "/web") == (0, "a\thost:80\n", "")
        assert cli.start("watch", "--read-only", "/web/a").line() == "present\t/web/a\thost:80"


@pytest.mark.asan
@pytest.mark.tsan
def test_watch_runs_a_command_for_each_change(cli, unique_path):
    path = f"{unique_path}/$(id) *"
    cli.zk.create(path, b"x" * 200_000, makepath=True)
    program = 'echo "$PADDOCK_EVENT $PADDOCK_PATH $(wc -c)"; [ $PADDOCK_EVENT = deleted ] && exec sleep 600'
    watcher = cli.start("watch", path, "--", "sh", "-c", program)
    assert watcher.line() == f"present {path} 200000"
    assert watcher.line("stderr") == "paddock: sh exited with status 1"
    cli.zk.set(path, b"")
    assert watcher.line() == f"changed {path} 0"
    assert cli.run("watch", path, "--", "no-such-program")[0] == 127
    cli.zk.delete(path)
    assert watcher.line() == f"deleted {path} 0"
    assert watcher.end(signal.SIGTERM) == -signal.SIGTERM
    assert watcher.process.stdout.read() == b""  # The end of the pipe: the command has gone too.
