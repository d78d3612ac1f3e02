"""Signals at each stage of a server's life. A named pipe in place of a file holds it where it reads that."""

import os
import resource
import signal
import subprocess
from contextlib import contextmanager

import pytest

from harness import wait_until
from harness.certificates import Authority
from moving import plant, seen, tree
from serving import fill, logged

pytestmark = pytest.mark.asan
HARMLESS = [signal.SIGHUP, signal.SIGQUIT, signal.SIGUSR1, signal.SIGUSR2, signal.SIGPIPE]


@contextmanager
def held(server, stage):
    """Starts the server on Apache's files, and lets it go on from that stage at the end of the block."""
    plant(server)
    path = server.config if stage == "configuring" else server.data_dir / "version-2/currentEpoch"
    contents = path.read_bytes()
    path.rename(server.home / "aside")
    os.mkfifo(path)
    server.start()
    with path.open("wb", buffering=0) as pipe:
        (server.home / "aside").rename(path)
        yield
        if server.running():
            pipe.write(contents)


@pytest.mark.parametrize("stage", ["configuring", "loading"])
def test_a_starting_server_outlasts_harmless_signals(make_ensemble, stage):
    ensemble = make_ensemble(start=False)
    [server] = ensemble.servers
    with held(server, stage):
        for number in HARMLESS:
            server.send_signal(number)
    assert tree(ensemble.wait_serving()) == seen("apache-3.8.0")[0]


def test_a_hangup_during_the_start_is_made_up_for(make_ensemble, tmp_path):
    authority = Authority(tmp_path)
    [server] = make_ensemble(start=False).servers
    server.configure({"secureClientPort": server.quorum_port, "secureClientPortAddress": "127.0.0.1",
                      **authority.settings(authority.issue("server"))})
    with held(server, "loading"):
        server.send_signal(signal.SIGHUP)
    logged(server, "reloaded the certificates")


@pytest.mark.parametrize("stage", ["configuring", "loading"])
@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT], ids=lambda number: number.name)
def test_a_starting_server_stops_at_once_and_loses_nothing(make_ensemble, stage, number):
    ensemble = make_ensemble(start=False)
    [server] = ensemble.servers
    with held(server, stage):
        server.kill(number)
    assert server.process.returncode == 0
    ensemble.start()
    assert tree(server) == seen("apache-3.8.0")[0]


def test_a_serving_server_outlasts_harmless_signals(make_ensemble):
    [server] = make_ensemble().servers
    for number in HARMLESS:
        server.send_signal(number)
    fill(server, "/after", 1)


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT, signal.SIGHUP], ids=lambda number: number.name)
def test_more_signals_do_not_cut_a_stop_short(make_ensemble, number):
    [server] = make_ensemble().servers
    fill(server, "/to-free", 3000)
    server.send_signal(signal.SIGTERM)
    while server.running():
        server.send_signal(number)
    assert server.process.returncode == 0


@pytest.mark.parametrize("inherited", ["--block-signal", "--ignore-signal"])
def test_it_stops_whatever_its_parent_did_with_signals(make_ensemble, inherited):
    [server] = make_ensemble(start=False).servers
    with server.log.open("ab") as log:
        server.process = subprocess.Popen(["env", inherited, *server.command()], stderr=log)
    wait_until(server.mode)
    server.process.terminate()
    assert server.process.wait(20) == 0


def test_a_limit_on_file_sizes_is_named(make_ensemble):
    [server] = make_ensemble(start=False).servers
    plant(server)
    done = subprocess.run(server.command(), capture_output=True, text=True, timeout=60,
                          preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000)))
    assert done.returncode > 0 and "File too large" in done.stderr
