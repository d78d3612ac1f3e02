"""The scripts in bench/: what they refuse, and that their checks can fail."""

import importlib
import json
import os
import shutil
import subprocess
import sys

import pytest

from harness.wire import OPEN, Client, Mode, Op, ProtocolError


@pytest.fixture
def run(source_dir):
    def run_script(name, *arguments, **environment):
        return subprocess.run([sys.executable, source_dir / "bench" / name, *arguments], capture_output=True, text=True,
                              env={**os.environ, "PYTHONPATH": source_dir / "tests", **environment}, timeout=120)
    return run_script


@pytest.fixture
def load(source_dir, monkeypatch):
    monkeypatch.syspath_prepend(source_dir / "bench")
    return importlib.import_module


@pytest.mark.parametrize("name, arguments, complaint", [
    ("compare.py", ["--rounds", "0"], "from 1 up"),
    ("compare.py", ["--servers", "-1"], "from 1 up"),
    ("compare.py", ["--nodes", "0.5"], "invalid number"),
    ("compare.py", ["--seconds", "nan"], "from 0.01 up"),
    ("compare.py", ["--warmup", "inf"], "from 0 up"),
    ("compare.py", [], "there is no"),
    ("compare.py", ["--redraw"], "there is no"),
    ("faults.py", ["--rounds", "0"], "from 1 up"),
])
def test_mistakes_are_refused(run, tmp_path, name, arguments, complaint):
    done = run(name, tmp_path, *arguments)
    assert done.returncode == 2
    assert complaint in done.stderr


@pytest.mark.parametrize("name", ["compare.py", "faults.py", "growth.py", "sale.py"])
def test_memory_does_not_pass_for_a_disk(run, build_dir, name):
    done = run(name, build_dir, TMPDIR="/dev/shm")
    assert (done.returncode, done.stdout) == (1, "")
    assert "set TMPDIR" in done.stderr


@pytest.mark.parametrize("rate, p99_ms, restart_ms, verdict", [
    (200, 1, 20, "Every target is met."),
    (199, 1, 20, "Reads, 64 connections (1.99×)"),
    (0, 0, 20, "no operation ended in time"),
    (200, 2, 20, "Reads, 64 connections (p99)"),
    (200, 1, 25, "Restart (4.00×)"),
])
def test_the_comparison_names_each_miss(run, tmp_path, rate, p99_ms, restart_ms, verdict):
    (tmp_path / "compare.json").write_text(json.dumps({
        "version": 1, "cores": 2, "servers": 3, "nodes": 10, "apache_version": "3.8.0",
        "apache": {"per_second": {"read": 100}, "p99_ms": {"read": 2}, "costs": {"restart": 100}},
        "paddock": {"per_second": {"read": rate}, "p99_ms": {"read": p99_ms}, "costs": {"restart": restart_ms}}}))
    chart = tmp_path / "new" / "chart.svg"
    done = run("compare.py", tmp_path, "--redraw", "--svg", chart)
    assert verdict in done.stdout
    assert done.returncode == (0 if verdict == "Every target is met." else 1)
    assert "Restart" in chart.read_text()


def test_a_restart_counts_only_with_every_node(load, kind, make_ensemble, monkeypatch):
    ensemble = make_ensemble(kind=kind)
    server = ensemble.servers[0]
    with Client(server.port) as client:
        client.call(Op.create, "/kept", b"", OPEN, Mode.persistent)
    assert load("compare").time_restart(ensemble) > 0

    def start_empty(start=ensemble.start):
        shutil.rmtree(server.data_dir)
        server.data_dir.mkdir()
        start()

    monkeypatch.setattr(ensemble, "start", start_empty)
    with pytest.raises(RuntimeError, match="after a restart"):
        load("compare").time_restart(ensemble)


def test_a_writer_reports_a_malformed_answer(load, paddock_server, monkeypatch):
    def malformed(*_):
        raise ProtocolError("wrong xid")

    writer = load("faults").Writer(paddock_server, "/none", "w")
    with writer.client, monkeypatch.context() as patch:
        patch.setattr(writer.client, "call", malformed)
        writer.run()
    assert "wrong xid" in writer.problem


@pytest.mark.parametrize("limits, small, large, miss", [
    ({}, [1, 1, 9], [2, 2, 9], None),
    ({}, [1, 1, 1], [1, 3, 3], "3.00 times"),
    ({"value_max": 50, "of_rounds": max}, [40, 40, 40], [40, 40, 51], "51 ms"),
    ({"large_min": 5}, [4, 4, 4], [4, 4, 4], "only 4"),
])
def test_growth_names_each_miss(load, tmp_path, limits, small, large, miss):
    growth = load("growth")
    values = {1: iter(small), 10: iter(large)}
    case = growth.Case("{}", lambda _, size: [growth.Figure("wait", next(values[size]), "ms", **limits)], 1)
    assert list(growth.run_case(tmp_path, case, 1, 3)) == ([f"1 → 10, wait ({miss})"] if miss else [])
