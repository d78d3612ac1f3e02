"""paddock start, stop, restart, status, check and cluster, and the zkServer.sh and zkCli.sh wrappers."""

import os
import re
import select
import signal
import socket
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from harness import APACHE, HOST, four_letter, free_port, free_ports, wait_until
from harness.certificates import PASSWORD, Authority
from harness.wire import OPEN, Client, Mode, Op
from programs import run

pytestmark = pytest.mark.asan


def outcome(result):
    """The exit status and the last line of stdout."""
    return result.returncode, result.stdout.splitlines()[-1]


def pid_file(server):
    return server.data_dir / "zookeeper_server.pid"


def alive(pid):
    try:
        handle = os.pidfd_open(pid)
    except ProcessLookupError:
        return False
    exited, _, _ = select.select([handle], [], [], 0)
    os.close(handle)
    return not exited


@pytest.fixture
def configured(paddock, make_ensemble):
    """configured(size) gives servers that are not started. Whatever `paddock start` starts of them is stopped."""
    servers = []

    def make(size=1, settings=None):
        made = make_ensemble(size, {"4lw.commands.whitelist": None, **(settings or {})}, start=False).servers
        servers.extend(made)
        return made

    yield make
    for server in servers:
        run(paddock, "stop", server.config)


def test_a_server_is_started_restarted_and_stopped(paddock, configured):
    [server] = configured()
    found = f"Client port found: {server.port}. Client address: {HOST}. Client SSL: false.\n"
    status = run(paddock, "status", server.config)
    assert (status.returncode, status.stdout) == (1, found + "Error contacting service. It is probably not running.\n")

    started = run(paddock, "start", server.config)
    assert (started.returncode, started.stdout) == (0, "Starting zookeeper ... STARTED\n")
    assert started.stderr.startswith(f"Using config: {server.config}\n")
    assert server.mode() == "standalone"
    first = int(pid_file(server).read_text())
    again = run(paddock, "start", server.config)
    assert outcome(again) == (1, f"Starting zookeeper ... already running as process {first}.")
    status = run(paddock, "status", server.config)
    assert (status.returncode, status.stdout) == (0, found + "Mode: standalone\n")

    restarted = run(paddock, "restart", server.config)
    assert restarted.stdout == "Stopping zookeeper ... STOPPED\nStarting zookeeper ... STARTED\n"
    second = int(pid_file(server).read_text())
    assert restarted.returncode == 0 and not alive(first) and alive(second)

    server.configure({"tickTime": "soon"})
    refused = run(paddock, "restart", server.config)
    assert refused.returncode == 1 and f"nothing was stopped: {server.config}:1: tickTime" in refused.stderr
    assert alive(second)

    os.kill(second, signal.SIGSTOP)
    assert outcome(run(paddock, "stop", server.config)) == (0, "Stopping zookeeper ... STOPPED")
    assert not alive(second)
    assert outcome(run(paddock, "stop", server.config)) == (
        0, f"Stopping zookeeper ... no zookeeper to stop (could not find file {pid_file(server)})")


def test_another_program_on_the_port_is_named_by_start_and_status(paddock, configured):
    [server] = configured()
    with socket.create_server((HOST, server.port)) as stranger:
        started = run(paddock, "start", server.config)
        assert outcome(started) == (1, "Starting zookeeper ... FAILED TO START")
        assert re.search(rf"{server.config}:\d+: clientPort: .*address already in use", started.stderr, re.I)
        assert not pid_file(server).exists()

        def answer():
            with stranger.accept()[0] as connection:
                connection.recv(4)
                connection.sendall(b"HTTP/1.1 400 Bad Request\r\n\r\nMode: leader\n")
        threading.Thread(target=answer, daemon=True).start()
        assert outcome(run(paddock, "status", server.config)) == (
            1, f"Error contacting service. Another program has port {server.port}: "
            "it does not answer as ZooKeeper does.")


@pytest.mark.parametrize("closed", ["<&-", ">&-", "2>&-", "<&- >&- 2>&-"])
def test_the_commands_work_with_closed_streams(paddock, configured, closed):
    [server] = configured()

    def status(command):
        return run("sh", "-c", f'exec "$0" {command} "$1" {closed}', paddock, server.config).returncode

    assert status("start") == 0
    assert alive(int(pid_file(server).read_text()))
    assert [status("status"), status("stop"), status("status")] == [0, 0, 1]


def test_a_stale_pid_file_harms_no_other_process(paddock, configured):
    [server] = configured()
    with subprocess.Popen([sys.executable, "-c", "input()"], stdin=subprocess.PIPE) as bystander:
        pid_file(server).write_text(str(bystander.pid))
        assert outcome(run(paddock, "stop", server.config)) == (
            0, f"Stopping zookeeper ... no zookeeper to stop (the process in {pid_file(server)} is gone)")
        pid_file(server).write_text(str(bystander.pid))
        assert outcome(run(paddock, "start", server.config)) == (0, "Starting zookeeper ... STARTED")
        bystander.communicate(b"\n")
    assert bystander.returncode == 0


@pytest.mark.apache
def test_an_apache_server_in_the_pid_file_is_seen_and_stopped(paddock, make_ensemble):
    [server] = make_ensemble(kind=APACHE).servers
    pid_file(server).write_text(str(server.process.pid))
    assert outcome(run(paddock, "status", server.config)) == (0, "Mode: standalone")
    assert outcome(run(paddock, "start", server.config)) == (
        1, f"Starting zookeeper ... already running as process {server.process.pid}.")
    assert outcome(run(paddock, "stop", server.config)) == (0, "Stopping zookeeper ... STOPPED")
    assert not server.running()


def table(result):
    header, *rows = (line.split() for line in result.stdout.splitlines())
    return [dict(zip(header, row, strict=True)) for row in rows]


def test_status_follows_an_ensemble_from_no_quorum_to_all_serving(paddock, configured):
    servers = configured(3)
    first, second, third = servers
    assert run(paddock, "start", first.config).returncode == 0
    assert outcome(run(paddock, "status", first.config)) == (
        1, "Error contacting service. It is running, but has no quorum or is still catching up.")
    unsure = run(paddock, "status", "--all", first.config)
    assert [row["ROLE"] for row in table(unsure)] == ["no-quorum", "unknown", "unknown"]
    assert ";clientPort" in unsure.stderr

    first.configure({f"server.{s.myid}": f"{s.peer_address};{s.port}" for s in servers})
    assert run(paddock, "start", second.config).returncode == 0
    partly = run(paddock, "status", "--all", first.config)
    assert partly.returncode == 1
    assert sorted(row["ROLE"] for row in table(partly)) == ["down", "follower", "leader"]

    assert run(paddock, "start", third.config).returncode == 0
    wait_until(third.mode)
    with Client(third.port) as client:
        zxid = client.call(Op.create, "/a", b"", OPEN, Mode.persistent).zxid

        def shows_the_write():
            expected = [(str(s.myid), str(s.port), s.mode(), hex(zxid), "0", str(int(s is third))) for s in servers]
            result = run(paddock, "status", "--all", first.config)
            rows = [(r["ID"], r["PORT"], r["ROLE"], r["ZXID"], r["LAG"], r["CLIENTS"]) for r in table(result)]
            return result.returncode == 0 and rows == expected
        wait_until(shows_the_write, "the rows to show the write")


def test_status_reaches_a_server_that_speaks_only_tls(paddock, configured, tmp_path):
    authority, port = Authority(tmp_path), free_port()
    identity = authority.issue("server", hosts=["zk.example.com"])
    [server] = configured(1, {"clientPort": None, "clientPortAddress": None, "secureClientPort": port,
                              "secureClientPortAddress": HOST, **authority.settings(identity)})
    assert run(paddock, "start", server.config).returncode == 0
    expected = f"Client port found: {port}. Client address: {HOST}. Client SSL: true.\nMode: standalone\n"
    wait_until(lambda: run(paddock, "status", server.config).stdout == expected)


def test_the_wrappers_take_an_apache_installation_as_it_is(paddock, source_dir, configured, tmp_path):
    [server] = configured()
    home = tmp_path / "old home"
    for folder in "bin", "conf":
        (home / folder).mkdir(parents=True)
    for script in "zkServer.sh", "zkCli.sh":
        (home / "bin" / script).symlink_to(source_dir / "scripts" / script)
    (home / "conf/other.cfg").write_text(server.config.read_text())
    (home / "conf/zookeeper-env.sh").write_text(f'ZOO_LOG_DIR="$ZOOCFGDIR/../logs"\nZOOPIDFILE={pid_file(server)}\n')
    (home / "conf/java.env").write_text('SERVER_JVMFLAGS="-Xmx1g -Dzookeeper.4lw.commands.whitelist=ruok"\n')

    def script(name, *arguments, **environment):
        return run(home / "bin" / name, *arguments, PADDOCK=paddock, USER="ann", **environment)

    assert outcome(script("zkServer.sh", "start", "other.cfg")) == (0, "Starting zookeeper ... STARTED")
    assert (home / f"logs/zookeeper-ann-server-{socket.gethostname()}.out").stat().st_size > 0
    assert four_letter(server.port, "ruok") == "imok"
    assert outcome(script("zkServer.sh", "--config", server.home, "status")) == (0, "Mode: standalone")
    assert outcome(script("zkCli.sh", "-server", server.address, "ls", "/")) == (0, "[zookeeper]")
    assert outcome(script("zkServer.sh", "stop", ZOOCFG="other.cfg")) == (0, "Stopping zookeeper ... STOPPED")

    assert script("zkServer.sh", "print-cmd").stdout == (
        f"env ZOOCFGDIR='{home}/conf' '{paddock}' server '{home}/conf/zoo.cfg'\n")
    missing = script("zkServer.sh", "start-foreground")
    assert missing.returncode == 2 and "conf/zoo.cfg: open: No such file" in missing.stderr
    assert script("zkServer.sh", "version").stdout.startswith("paddock ")
    assert script("zkServer.sh", "dance").stderr.startswith("Usage: ")


def test_zkcli_takes_the_java_clients_tls_flags(paddock, source_dir, make_ensemble, tmp_path):
    authority, port = Authority(tmp_path), free_port()
    make_ensemble(1, {"secureClientPort": port, "secureClientPortAddress": HOST,
                      **authority.settings(authority.issue("server"))})
    ann = authority.issue("ann")
    (tmp_path / "password").write_text(f"\ufeff{PASSWORD}\r\n", encoding="utf-8")
    flags = {"zookeeper.client.secure": "true", **authority.settings(ann, "zookeeper.ssl"),
             "zookeeper.ssl.keyStore.location": ann.encrypted_pem,
             "zookeeper.ssl.keyStore.passwordPath": tmp_path / "password", "zookeeper.ssl.keyStore.password": "old"}
    words = " ".join(f"-D{key}={value}" for key, value in flags.items())
    (tmp_path / "java.env").write_text(f'CLIENT_JVMFLAGS="$CLIENT_JVMFLAGS {words}"\n')
    for options, environment in ([], {"CLIENT_JVMFLAGS": words}), (["--config", tmp_path], {}):
        result = run(source_dir / "scripts/zkCli.sh", *options, "-server", f"{HOST}:{port}", "whoami",
                     PADDOCK=paddock, **environment)
        assert result.returncode == 0 and "CN=ann" in result.stdout


def test_check_prints_the_settings_and_changes_nothing(paddock, tmp_path):
    (tmp_path / "zoo.cfg").write_bytes(b"\xef\xbb\xbfdatadir = new/data\r\nclientPort: 2181 # usual\r\ntickeTime=1\r\n")
    result = run(paddock, "check", "zoo.cfg", cwd=tmp_path, JVMFLAGS="-Djute.maxbuffer=0x400000")
    assert result.returncode == 0
    assert {"dataDir=new/data", "clientPort=2181", "jute.maxbuffer=4194304"} < set(result.stdout.splitlines())
    assert result.stderr == (
        'paddock: warning: zoo.cfg:3: unknown key "tickeTime" is ignored; the nearest known key is tickTime\n')
    assert os.listdir(tmp_path) == ["zoo.cfg"]


@pytest.mark.parametrize("command", ["check", "server"])
@pytest.mark.parametrize("lines, status, message", [
    ("dataLogDir=log # fast", 2, 'zoo.cfg:4: dataLogDir: a "#" follows the path'),
    ("dataLogDir=zoo.cfg/log", 3, "zoo.cfg:4: dataLogDir: "),
    ("server.1=127.0.0.1:1:2\nserver.2=127.0.0.1:3:4", 2, "zoo.cfg:1: dataDir: data/myid is missing"),
    ("secureClientPort=1\nssl.keyStore.location=k.pem\nssl.trustStore.location=k.pem", 2,
     "zoo.cfg:5: ssl.keyStore.location: "),
    ("java.security.auth.login.config=jaas.conf", 2, "zoo.cfg:4: java.security.auth.login.config: "),
])
def test_check_refuses_what_the_server_refuses(paddock, tmp_path, command, lines, status, message):
    (tmp_path / "zoo.cfg").write_text(
        f"dataDir=data\nclientPortAddress={HOST}\nclientPort={free_port()}\n{lines}\nadmin.enableServer=false\n")
    result = run(paddock, command, "zoo.cfg", cwd=tmp_path)
    assert (result.returncode, result.stdout) == (status, "")
    assert message in result.stderr


def test_the_sample_has_no_stale_key_and_the_docs_miss_none(paddock, source_dir, tmp_path):
    authority = Authority(tmp_path)
    sample = (source_dir / "conf/zoo_sample.cfg").read_text()
    sample = re.sub(r"(?m)^#(?=\S)", "", sample).replace("/etc/paddock/ca.pem", authority.pem)
    sample = sample.replace("/etc/paddock/server.pem", authority.issue("server", hosts=["zk2.example.com"]).pem)
    (tmp_path / "zoo.cfg").write_text(re.sub(r"Dir=.*", "Dir=.", sample))
    (tmp_path / "myid").write_text("2\n")
    result = run(paddock, "check", "zoo.cfg", cwd=tmp_path)
    assert (result.returncode, result.stderr) == (0, "")
    assert result.stdout.startswith("# server 2, in an ensemble of 3\n") and "no meaning" not in result.stdout

    keys = set(re.findall(r'\{"([\w.]+)", +AT', (source_dir / "src/config/settings.c").read_text()))
    keys |= {key.replace("ssl.quorum.", "ssl.") for key in re.findall(r"(?m)^(ssl\.[\w.]+)=", result.stdout)
             if "clientHostname" not in key}
    assert len(keys) > 50
    assert keys <= set(re.findall(r"`([\w.]+)`", (source_dir / "docs/configuration.md").read_text()))


class Cluster:
    def __init__(self, paddock, *arguments, through=(), **environment):
        self.process = subprocess.Popen([*through, paddock, "cluster", *map(str, arguments)], stdout=subprocess.PIPE,
                                        text=True, env={**os.environ, **environment})
        self.watchdog = threading.Timer(120, self.process.kill)

    def __enter__(self):
        self.watchdog.start()
        self.lines = []
        for line in self.process.stdout:
            self.lines.append(line)
            if line.startswith("Ctrl-C"):
                break
        self.rows = [line.split() for line in self.lines if line[0].isdigit()]
        return self

    def __exit__(self, *_):
        self.process.send_signal(signal.SIGINT)
        self.process.communicate()
        self.watchdog.cancel()


def test_cluster_serves_outlives_a_server_and_cleans_up(paddock, tmp_path):
    ports = free_ports(40)
    with Cluster(paddock, "--port", ports[0], TMPDIR=str(tmp_path)) as cluster:
        assert sorted(row[1] for row in cluster.rows) == ["follower", "follower", "leader"]
        assert f"export PADDOCK_SERVER={HOST}:{ports[0]},{HOST}:{ports[1]},{HOST}:{ports[2]}\n" in cluster.lines
        assert run(paddock, "status", "--all", Path(cluster.rows[0][5]).with_name("zoo.cfg")).returncode == 0
        pids = [int(row[2]) for row in cluster.rows]
        os.kill(pids[2], signal.SIGKILL)
        assert cluster.process.stdout.readline().startswith("Server 3 was ended by signal 9.")
        wait_until(lambda: run(paddock, "shell", "-server", f"{HOST}:{ports[0]}", "create", "-s", "/a").returncode == 0)
    assert cluster.process.returncode == 0
    assert not any(map(alive, pids)) and os.listdir(tmp_path) == []


def test_cluster_under_nohup_outlasts_a_hangup(paddock, tmp_path):
    with Cluster(paddock, "--port", free_ports(40)[0], through=["nohup"], TMPDIR=str(tmp_path)) as cluster:
        cluster.process.send_signal(signal.SIGHUP)
        for row in cluster.rows[:2]:  # The first may be seen to end before the hangup is looked at.
            os.kill(int(row[2]), signal.SIGKILL)
            assert cluster.process.stdout.readline().startswith(f"Server {row[0]} was ended by signal 9.")


def test_cluster_sees_a_server_end_though_its_caller_ignores_children(paddock, tmp_path):
    with Cluster(paddock, "--port", free_ports(40)[0], through=["env", "--ignore-signal=CHLD"],
                 TMPDIR=str(tmp_path)) as cluster:
        os.kill(int(cluster.rows[0][2]), signal.SIGKILL)
        assert select.select([cluster.process.stdout], [], [], 60)[0]
        assert cluster.process.stdout.readline().startswith("Server 1 was ended by signal 9.")


def test_cluster_keeps_a_named_folder_and_says_why_it_cannot_start(paddock, tmp_path):
    ports = free_ports(40)
    arguments = ["--servers", 1, "--port", ports[0], "--dir", tmp_path / "a #1 \\ folder"]
    with Cluster(paddock, *arguments), Client(ports[0]) as client:
        assert client.call(Op.create, "/kept", b"yes", OPEN, Mode.persistent).err == 0
    with Cluster(paddock, *arguments), Client(ports[0]) as client:
        assert client.call(Op.getData, "/kept", False).value[0] == b"yes"

    resized = run(paddock, "cluster", *arguments, "--servers", 3)
    assert resized.returncode == 1 and "holds an ensemble of 1" in resized.stderr
    with socket.create_server((HOST, ports[1])):
        taken = run(paddock, "cluster", "--port", ports[0], TMPDIR=tmp_path)
    assert taken.returncode == 1 and "already in use" in taken.stderr and "server 2 did not start" in taken.stderr
    assert run(paddock, "cluster", "--port", ports[0], "--servers", "ten").returncode == 2
