"""Four-letter words, HTTP commands, metrics and probes, and the tools that read them."""

import re
import socket
import struct
import subprocess
from contextlib import ExitStack, suppress

import pytest

from admin_port import ADMIN, command, fetch, samples
from command_line import CommandLine
from harness import HOST, free_port, four_letter, wait_until
from harness.certificates import Authority
from harness.wire import OPEN, AddWatch, Client, Mode, Op, WatchType, digest
from securing import kazoo, tls_settings, with_tls

pytestmark = pytest.mark.asan

SECRET = digest("super:hunter2")


@pytest.fixture(scope="module")
def server(make_module_ensemble):
    settings = {**ADMIN, "metricsProvider.httpPort": free_port()}
    flag = f"-Dzookeeper.DigestAuthenticationProvider.superDigest={SECRET}"
    return make_module_ensemble(1, settings, jvm_flags=[flag]).servers[0]


def test_the_whitelist(make_ensemble):
    server = make_ensemble(1, {**ADMIN, "4lw.commands.whitelist": "ruok, wchs"}).servers[0]
    assert four_letter(server.port, "ruok\n") == "imok"
    assert "Mode: standalone\nNode count: 5\n" in four_letter(server.port, "srvr")
    assert four_letter(server.port, "mntr") == "mntr is not executed because it is not in the whitelist.\n"
    assert four_letter(server.port, "stmk") == "stmk is not executed because it is not in the whitelist.\n"
    assert four_letter(server.port, "nope") == ""
    assert command(server, "mntr")["server_state"] == "standalone"
    assert command(server, "leader")["error"] == "server is not initialized"


def test_the_trace_mask_is_kept(server):
    with socket.create_connection((HOST, server.port)) as connection:
        connection.sendall(b"stmk\0\0")
        assert four_letter(server.port, "gtmk") == "306"
        connection.sendall(struct.pack(">q", 77)[2:])
        assert connection.recv(100) == b"77"
    assert command(server, "stmk?traceMask=-5")["tracemask"] == -5
    for bad in ("", "=", "=1x", "=" + "9" * 30):
        assert "requires long" in command(server, "stmk?traceMask" + bad)["error"]
    assert four_letter(server.port, "gtmk") == "-5"


def test_figures_follow_the_work(server, unique_path):
    before = samples(server.admin_port)
    with Client(server.port) as client:
        assert four_letter(server.port, "srst") == "Server stats reset.\n"
        client.call(Op.create, unique_path, b"12345", OPEN, Mode.ephemeral)
        client.pipeline([(Op.getData, unique_path, True)] * 7)
        after = samples(server.admin_port)
        assert (after["packets_received"], after["packets_sent"]) == (8, 8)
        grown = {"znode_count": 1, "ephemerals_count": 1, "watch_count": 1, "readlatency_count": 7,
                 "approximate_data_size": len(unique_path) + 5, "paddock_write_duration_seconds_count": 1,
                 'paddock_read_duration_seconds_bucket{le="16.777216"}': 7}
        assert {name: after[name] - before[name] for name in grown} == grown
        assert after["paddock_fsync_duration_seconds_sum"] > before["paddock_fsync_duration_seconds_sum"]
        assert after["fsynctime_sum"] == pytest.approx(after["paddock_fsync_duration_seconds_sum"] * 1000)
        session = f"0x{client.handshake.session_id:x}"
        assert f"recved=9,sent=9,sid={session},lop=GETD" in four_letter(server.port, "cons")
        assert four_letter(server.port, "wchp") == f"{unique_path}\n\t{session}\n\n"
        assert f"{session}:\n\t{unique_path}\n" in four_letter(server.port, "dump")
        assert command(server, "crst")["error"] is None
        assert f"recved=0,sent=0,sid={session}" in four_letter(server.port, "cons")

    def sizes_agree():
        """A server that has just started is still making files."""
        with suppress(FileNotFoundError):
            files = sum(file.stat().st_size for file in (server.data_dir / "paddock").iterdir())
            return command(server, "dirs")["datadir_size"] == files > 0
    wait_until(sizes_agree)


def test_connections_over_tls_are_listed_apart(make_ensemble, tmp_path):
    authority = Authority(tmp_path)
    settings = {**ADMIN, **tls_settings(authority, authority.issue("server")), "ssl.clientAuth": "none"}
    server = make_ensemble(1, settings).servers[0]
    with Client(server.port) as plain, kazoo(server, **with_tls(authority)) as secure:
        report = command(server, "connections")
        assert [each["session_id"] for each in report["secure_connections"]] == [secure.client_id[0]]
        assert {each["session_id"] for each in report["connections"]} - {0} == {plain.handshake.session_id}
        assert len(command(server, "stats")["secure_connections"]) == 1


def test_the_watch_summary_follows_the_watches(make_ensemble):
    server = make_ensemble(1, ADMIN).servers[0]

    def summary():
        report = command(server, "wchs")
        return report["num_connections"], report["num_paths"], report["num_total_watches"]

    with Client(server.port) as one, Client(server.port) as other:
        for step, (client, request, expected) in enumerate([
            (one, (Op.create, "/a", b"", OPEN, Mode.persistent), (0, 0, 0)),
            (one, (Op.getChildren, "/a", True), (0, 0, 0)),
            (one, (Op.getData, "/a", True), (1, 1, 1)),
            (one, (Op.getData, "/a", True), (1, 1, 1)),
            (other, (Op.getData, "/a", True), (2, 1, 2)),
            (other, (Op.addWatch, "/a", AddWatch.persistent), (2, 1, 2)),
            (other, (Op.addWatch, "/b", AddWatch.recursive), (2, 2, 3)),
            (one, (Op.setData, "/a", b"", -1), (1, 2, 2)),
            (other, (Op.removeWatches, "/a", WatchType.any), (1, 1, 1)),
            (one, (Op.exists, "/b", True), (2, 1, 2)),
        ]):
            client.call(*request)
            assert summary() == expected, step
        assert four_letter(server.port, "wchs") == "2 connections watching 1 paths\nTotal watches:2\n"
    wait_until(lambda: summary() == (0, 0, 0))


def test_a_watched_path_cannot_forge_a_line(server):
    with Client(server.port) as client:
        client.call(Op.exists, "/a\n0x1\udcff", True)
        assert four_letter(server.port, "wchc") == f"0x{client.handshake.session_id:x}\n\t/a\\x0a0x1\\xff\n\n"
        assert list(command(server, "wchp")["path_to_session_ids"]) == ["/a\n0x1\\xff"]
        client.call(Op.addWatch, "/a\0b", 0)
        assert "/a\\x00b" in command(server, "wchp")["path_to_session_ids"]
        assert "/a\\x00b\n" in four_letter(server.port, "wchp")
        for path, shown in [("/é€😀", "/é€😀"), ("/é\udcc3", "/é\\xc3"), ("/\udcc0\udc8a", "/\\xc0\\x8a"),
                            ("/\udced\udca0\udc80", "/\\xed\\xa0\\x80"),
                            ("/\udcf4\udc90\udc80\udc80", "/\\xf4\\x90\\x80\\x80")]:
            client.call(Op.exists, path, True)
            assert f"\t{shown}\n" in four_letter(server.port, "wchc")
    assert command(server, "%ff")["error"] == "Unknown command: \\xff"


def test_no_reply_holds_a_secret(server):
    with Client(server.port) as client:
        client.call(Op.auth, 0, "digest", b"super:hunter2")
        names = re.findall(r">(\w+)</a>", fetch(server.admin_port, "/commands").text)
        replies = [str(command(server, name)) for name in names] + [fetch(server.admin_port, "/metrics").text]
        replies += [four_letter(server.port, word) for word in ("conf", "envi", "cons", "dump", "mntr", "stat")]
    assert "superDigest=(hidden)" in "".join(replies)
    assert SECRET.split(":")[1] not in "".join(replies) and "hunter2" not in "".join(replies)


def test_promtool_accepts_the_metrics(server):
    port = server.settings["metricsProvider.httpPort"]
    assert samples(port).keys() == samples(server.admin_port).keys()
    assert [fetch(port, path).status for path in ("/livez", "/commands/ruok", "/")] == [200, 404, 404]
    check = subprocess.run(["promtool", "check", "metrics"], input=fetch(port, "/metrics").text, text=True,
                           capture_output=True)
    # 1 would be a format error. 3 is advice on naming, which Apache's names cannot take.
    assert check.returncode in (0, 3), check.stderr
    for remark in check.stderr.splitlines():
        assert re.match(r'(?!paddock_|process_)\w+ .*should (not )?have "_(total|count)" suffix', remark)


def test_an_open_port_takes_any_name_except_from_a_browser(server):
    port = server.settings["metricsProvider.httpPort"]
    for agent, status in (("Prometheus/2.42", 200), ("Mozilla/5.0", 403)):
        assert fetch(port, "/metrics", headers={"Host": "zk.example:7000", "User-Agent": agent}).status == status
    disguised = {"Host": "zk.example:7000", "User-Agent": "Prometheus/2.42", "Accept-Language": ""}
    assert fetch(port, "/metrics", headers=disguised).status == 403


def test_ready_only_with_a_quorum(make_ensemble):
    ensemble = make_ensemble(2, {**ADMIN, "readonlymode.enabled": "true"}, start=False)
    first, second = ensemble.servers
    first.start()
    wait_until(lambda: four_letter(first.port, "ruok"))
    assert [fetch(first.admin_port, path).status for path in ("/livez", "/readyz")] == [200, 503]
    assert samples(first.admin_port)["paddock_has_quorum"] == 0
    assert command(first, "monitor")["server_state"] == "looking"
    ensemble.start()
    assert fetch(first.admin_port, "/readyz").status == 200
    second.kill()
    wait_until(lambda: four_letter(first.port, "isro") == "ro")
    assert four_letter(first.port, "srvr").splitlines()[1] == "READ-ONLY mode; serving only read-only clients"
    assert fetch(first.admin_port, "/readyz").status == 503


def test_the_manuals_rolling_restart_spares_other_servers_clients(make_ensemble):
    ensemble = make_ensemble(3, ADMIN)
    for server in (ensemble.leader(), *ensemble.followers()):
        with Client(next(other for other in ensemble.servers if other is not server).port) as client:
            server.stop()
            assert client.call(Op.setData, "/", b"", -1).err == 0
            server.start()
            wait_until(lambda: four_letter(server.port, "ruok") and fetch(server.admin_port, "/readyz").status == 200)
            assert client.call(Op.setData, "/", b"", -1).err == 0


def test_a_taken_port_stops_the_server_only_if_it_was_asked_for(make_ensemble, server):
    asked = make_ensemble(1, {**ADMIN, "admin.serverPort": server.admin_port}, start=False).servers[0]
    asked.start()
    assert asked.process.wait(60) != 0
    assert re.search(r"admin\.serverPort.*Address already in use", asked.output())
    # An address of its own on loopback, where no other program is likely to have 8080.
    with socket.create_server(("127.80.80.1", 8080)):
        settings = {**ADMIN, "admin.serverAddress": "127.80.80.1", "admin.serverPort": None}
        assert "going on without the console" in make_ensemble(1, settings).servers[0].output()


def test_http_input_is_bounded(server):
    def descriptors():
        return int(re.search(r"open_file_descriptor_count\t(\d+)", four_letter(server.port, "mntr"))[1])

    port, idle = server.admin_port, descriptors()
    assert fetch(port, "/console/api/set", "POST", headers={"Content-Length": "9999999"}).status == 413
    assert fetch(port, "/livez", headers={"Padding": "x" * 32700}).status == 431
    with ExitStack() as crowd:
        for _ in range(200):
            crowd.enter_context(socket.create_connection((HOST, port)))
        wait_until(lambda: descriptors() >= idle + 120)
        assert descriptors() < idle + 140
    assert fetch(port, "/livez").status == 200


def test_zktop_shows_three_servers(paddock, paddock_trio, tmp_path):
    with CommandLine(paddock, paddock_trio.servers[0], tmp_path) as cli:
        cli.environment["TERM"] = "linux"  # For xterm, ncurses may repeat characters in a way that pyte lacks.
        terminal = cli.on_terminal("zktop", "--servers", paddock_trio.connect_string, columns=100)

        def modes():
            return sorted(re.findall(r"127\.0\.0\.1 +\d+ ([LF])(?: +[\d.]+){7}", "\n".join(terminal.rows())))

        wait_until(lambda: modes() == ["F", "F", "L"], "zktop's table")
        assert re.search(r"Ensemble -- nodecount:[1-9]\d* zxid:0x[1-9a-f]", "\n".join(terminal.rows()))
