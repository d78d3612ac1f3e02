"""The server's log: its levels, its formats, its files, and a reader that stops reading."""

import fcntl
import json
import os
import re
import signal
import subprocess

import pytest

from harness import four_letter, wait_until
from harness.wire import Client, Err, Op
from programs import run
from serving import create, fill, logged, metric, refusal

pytestmark = pytest.mark.asan

AUDIT = {"audit.enable": "true"}
LOGBACK = """<configuration><!-- <root level="OFF"> -->
  <property name="zookeeper.console.threshold" value="{threshold}" />
  <filter><level>${{zookeeper.console.threshold}}</level></filter>
  <root\r\n level = '{root}'></root></configuration>"""


def lines_of(path):
    return path.read_text().splitlines() if path.exists() else []


def created(text):
    return re.findall(r"operation=create\tznode=(\S+)\t.*result=success\n", text)


@pytest.mark.parametrize("level, settings, environment, files", [
    ("info", {}, {}, {}),
    ("debug", {"logLevel": "DEBUG"}, {"ZOO_LOG4J_PROP": "ERROR,CONSOLE"}, {}),
    ("warn", {}, {"ZOO_LOG4J_PROP": "WARN,CONSOLE"}, {"log4j.properties": "zookeeper.root.logger=INFO, CONSOLE"}),
    ("info", {}, {"ZOO_LOG4J_PROP": "LOUD,CONSOLE"}, {}),
    ("error", {}, {"ZOO_LOG_LEVEL": "error"}, {}),
    ("debug", {}, {"JVMFLAGS": "-Dzookeeper.root.logger=TRACE,CONSOLE"}, {}),
    ("error", {}, {"JVMFLAGS": "-Dzookeeper.console.threshold=ERROR -Dzookeeper.log.threshold=OFF"}, {}),
    ("off", {"logFile": "/dev/null"}, {"JVMFLAGS": "-Dzookeeper.log.threshold=OFF"}, {}),
    ("warn", {}, {}, {"zookeeper-env.sh": "ZOO_LOG4J_PROP=WARN,ROLLINGFILE"}),
    ("warn", {}, {}, {"log4j.properties": "\ufeffzookeeper.root.logger=WARN, CONSOLE\r\n"
                                          "log4j.rootLogger=${zookeeper.root.logger}\r\n"}),
    ("warn", {}, {}, {"logback.xml": LOGBACK.format(root="WARN", threshold="INFO")}),
    ("error", {}, {}, {"logback.xml": LOGBACK.format(root="DEBUG", threshold="ERROR")}),
])
def test_the_level_comes_from_where_zookeepers_users_set_it(paddock, make_ensemble, level, settings, environment,
                                                            files):
    [server] = make_ensemble(1, settings, start=False).servers
    for name, text in files.items():
        (server.home / name).write_text(text)
    checked = run(paddock, "check", server.config, **environment)
    assert f"\nlogLevel={level}\n" in checked.stdout
    assert ("is no log level" in checked.stderr) == ("LOUD" in str(environment))
    assert "no meaning" not in checked.stdout


def test_a_level_holds_back_neither_the_audit_nor_why_it_stops(make_ensemble):
    [quiet] = make_ensemble(1, {**AUDIT, "logLevel": "off", "forceSync": "no"}).servers
    fill(quiet, "/a", 0)
    logged(quiet, "znode=/a")
    assert all(" audit: " in line for line in quiet.output().splitlines())
    [second] = make_ensemble(1, {"logLevel": "off", "clientPort": quiet.port}, start=False).servers
    status, said = refusal(second)
    assert status == 1 and re.fullmatch(r"\S+ ERROR .*already in use\n", said, re.I)


def test_debug_follows_each_session(make_ensemble, paddock_server):
    [server] = make_ensemble(1, {"logLevel": "debug"}).servers
    with Client(server.port) as client, Client(paddock_server.port):
        session = f"DEBUG session 0x{client.handshake.session_id:x}"
    logged(server, f"{session} was opened by 127.0.0.1:")
    logged(server, f"{session} has ended")
    assert " DEBUG " not in paddock_server.output()


def test_every_line_is_json_and_a_clients_text_stays_text(make_ensemble):
    [server] = make_ensemble(1, {**AUDIT, "logFormat": "json", "forceSync": "no"}).servers
    with Client(server.port) as client:
        client.call(Op.auth, 0, "digest", 'ann","level":"ERROR\\:x'.encode())
        client.call(Op.delete, '/é"}\n{\t\udcff\udcc0\udc80\u2028\x9b😀', -1)
        zxid = client.call(Op.setData, "/", b"", -1).zxid
    server.stop()
    lines = [json.loads(line) for line in server.log.read_bytes().decode().splitlines()]
    assert all(re.fullmatch(r"\d{4}-\d\d-\d\dT[\d:]{8}\.\d{3}Z", line["time"]) for line in lines)
    assert "forceSync is ignored" in lines[0]["message"]
    _, refused, written, _ = (line for line in lines if line.get("log") == "audit")
    assert refused["znode"] == r'/é"}\x0a{\x09\xff\xc0\x80\xe2\x80\xa8\xc2\x9b😀'
    assert refused["user"].endswith(r'ann"\x2c"level"') and refused["level"] == "INFO"
    assert (written["operation"], written["zxid"], written["result"]) == ("setData", hex(zxid), "success")


def test_the_files_are_reopened_on_sighup(make_ensemble, tmp_path):
    folder, moved = tmp_path / "logs", tmp_path / "moved"
    folder.mkdir()
    log, audit = folder / "server.log", folder / "audit.log"
    [server] = make_ensemble(1, {**AUDIT, "logFile": log, "audit.logFile": audit}).servers
    fill(server, "/before", 0)

    folder.rename(moved)
    server.send_signal(signal.SIGHUP)
    wait_until(lambda: (moved / log.name).read_text().count("still logging to the file that was open") == 2)
    fill(server, "/between", 0)
    wait_until(lambda: "/between" in created((moved / audit.name).read_text()))

    folder.mkdir()
    server.send_signal(signal.SIGHUP)
    wait_until(lambda: log.exists() and audit.exists())
    fill(server, "/after", 0)
    server.stop()
    assert created((moved / audit.name).read_text()) == ["/before", "/between"]
    assert created(audit.read_text()) == ["/after"]
    assert "stopping on SIGTERM" in log.read_text() and "audit: " not in log.read_text()
    assert audit.stat().st_mode & 0o007 == 0 and server.output() == ""


def test_the_file_of_paddock_start_is_reopened_too(paddock, make_ensemble, tmp_path):
    [server] = make_ensemble(1, start=False).servers
    assert run(paddock, "start", server.config, ZOO_LOG_DIR=tmp_path).returncode == 0
    try:
        [log] = tmp_path.glob("*.out")
        log.rename(tmp_path / "rotated")
        os.kill(int((server.data_dir / "zookeeper_server.pid").read_text()), signal.SIGHUP)
        wait_until(log.exists)
    finally:
        run(paddock, "stop", server.config)
    assert "stopping on SIGTERM" in log.read_text()


def test_a_file_that_cannot_be_written_stops_the_start(paddock, make_ensemble, tmp_path):
    for settings, cause in (({"logFile": tmp_path / "no/log"}, "logFile: open .*No such file"),
                            ({**AUDIT, "logFile": tmp_path / "log", "audit.logFile": tmp_path / "no/log"},
                             "audit.logFile: open .*No such file"),
                            ({"audit.logFile": tmp_path / "log"}, "audit.logFile: alone it logs nothing")):
        [server] = make_ensemble(1, settings, start=False).servers
        checked = run(paddock, "check", server.config)
        for status, said in refusal(server), (checked.returncode, checked.stderr):
            assert status == 2 and re.search(rf"zoo.cfg:\d+: {cause}", said)


@pytest.fixture
def unread(make_ensemble):
    """unread(settings) starts a server whose stderr is a full pipe, and gives it and the pipe's other end."""
    reading, writing = os.pipe()
    os.write(writing, b"\n" * fcntl.fcntl(writing, fcntl.F_SETPIPE_SZ, 4096))

    def start(settings):
        [server] = make_ensemble(1, settings, start=False).servers
        server.process = subprocess.Popen(server.command(), stderr=writing)
        os.close(writing)
        return server, pipe

    with open(reading) as pipe:
        yield start


def test_an_unread_stderr_holds_up_nothing_and_loses_no_audit_line(unread):
    server, pipe = unread({**AUDIT, "fsync.warningthresholdms": 60000})  # A warning would be dropped and counted too.
    wait_until(server.mode)
    parent = "/" + "x" * 10000
    fill(server, parent, 600)
    paths = [parent] + [f"{parent}/{n}" for n in range(600)]
    fallback = server.data_dir / "unwritten.log"
    assert created(fallback.read_text()) == paths, "each is on disk before its reply"

    text = ""
    while " missed " not in (line := pipe.readline()):
        text += line
    dropped = len(paths) - len(created(text))
    assert f"stderr missed {dropped} lines; any audit lines among them are in {fallback}" in line
    assert metric(server, "paddock_log_dropped_lines_total") == str(dropped)
    assert 0 < dropped and created(text) == paths[:-dropped]
    server.stop()
    assert created(fallback.read_text()) == paths


def test_the_copy_goes_once_stderr_has_caught_up(unread):
    server, pipe = unread(AUDIT)
    wait_until(server.mode)
    fill(server, "/a", 0)
    assert created((server.data_dir / "unwritten.log").read_text()) == ["/a"]
    assert any("znode=/a" in line for line in pipe)
    wait_until(lambda: not (server.data_dir / "unwritten.log").exists())


def test_sigterm_ends_a_server_whose_stderr_is_unread(unread):
    server, _ = unread(AUDIT)
    wait_until(server.mode)
    server.kill(signal.SIGTERM)
    assert server.process.returncode == 0
    assert "operation=serverStop" in lines_of(server.data_dir / "unwritten.log")[-1]


def test_why_it_stops_gets_out_past_an_unread_stderr(unread, paddock_server):
    server, _ = unread({"clientPort": paddock_server.port})
    assert server.process.wait(60) == 1
    assert "already in use" in lines_of(server.data_dir / "unwritten.log")[0].lower()


def test_no_write_is_acknowledged_if_its_audit_line_can_go_nowhere(make_ensemble):
    [server] = make_ensemble(1, {**AUDIT, "audit.logFile": "/dev/full"}).servers
    fallback = server.data_dir / "unwritten-audit.log"
    with Client(server.port) as client:
        create(client, "/kept")
        assert created(fallback.read_text()) == ["/kept"] and four_letter(server.port, "ruok") == "imok"
        logged(server, "write /dev/full: No space left on device")
        # Until the lines of the start and the create have both failed, the server keeps the fallback file open.
        wait_until(lambda: int(metric(server, "paddock_log_dropped_lines_total")) >= 2)
        fallback.unlink()
        fallback.mkdir()
        with pytest.raises(OSError):
            assert client.call(Op.setData, "/kept", b"", -1).err != Err.Ok
        client.drop()
    assert server.process.wait(60) == 1 and "without its audit line" in server.output()
