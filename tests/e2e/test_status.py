"""paddock status as JSON, for servers elsewhere, and right after a start."""

import json

import pytest

from harness import HOST, free_port
from harness.certificates import Authority
from harness.wire import Client, Op
from programs import run
from serving import metric

pytestmark = pytest.mark.asan


def test_two_empty_servers_of_three_have_modes_as_soon_as_they_are_started(paddock, source_dir, make_ensemble):
    first, second, _ = make_ensemble(3, start=False).servers

    def script(command, server):
        return run(source_dir / "scripts/zkServer.sh", "--config", server.home, command, PADDOCK=paddock)

    try:
        assert script("start", first).returncode == 0
        assert "has no quorum" in script("status", first).stdout
        assert script("start", second).returncode == 0
        modes = [script("status", server).stdout.splitlines()[-1] for server in (first, second)]
        assert sorted(modes) == ["Mode: follower", "Mode: leader"]
    finally:
        script("stop", first), script("stop", second)


def test_json_has_the_versions(paddock, paddock_server):
    with Client(paddock_server.port) as client:
        zxid = client.call(Op.setData, "/", b"", -1).zxid
        result = run(paddock, "status", "--json", paddock_server.config)
    report = json.loads(result.stdout)
    [server] = report["servers"]
    release = run(paddock, "--version").stdout.split()[1]
    assert (result.returncode, report["ok"]) == (0, True)
    assert int(server.pop("zxid"), 16) >= zxid and server.pop("clients") >= 1
    assert server == {"id": 0, "host": HOST, "port": paddock_server.port, "role": "standalone", "lag": 0,
                      "version": f"3.9.4-paddock-{release}", "paddockVersion": release, "error": None,
                      "activeVersion": int(metric(paddock_server, "paddock_active_version")),
                      "pendingMembers": None, "drain": None, "following": None,
                      "newestVersion": int(metric(paddock_server, "paddock_newest_version"))}


def test_servers_are_asked_by_their_addresses(paddock, paddock_trio):
    follower, absent = paddock_trio.followers()[0], f"{HOST}:{free_port()}"
    one = run(paddock, "status", "--server", follower.address)
    assert (one.returncode, one.stdout.splitlines()[-1]) == (0, "Mode: follower")
    table = run(paddock, "status", f"--server={paddock_trio.connect_string}/chroot")
    assert table.returncode == 0
    assert sorted(row.split()[3] for row in table.stdout.splitlines()[1:]) == ["follower", "follower", "leader"]

    partly = run(paddock, "status", "--server", f"{follower.address}, {absent}", "--json")
    report = json.loads(partly.stdout)
    assert (partly.returncode, report["ok"]) == (1, False)
    assert [(each["id"], each["role"], each["lag"]) for each in report["servers"]] == [
        (None, "follower", None), (None, "down", None)]
    assert "refused" in report["servers"][1]["error"] and report["servers"][1]["version"] is None
    assert "probably not running" in run(paddock, "status", "--server", absent).stdout
    for bad in (f"{HOST}:0", f"{HOST}:x", "[::1", ":2181", ",", "::1"):
        refused = run(paddock, "status", "--server", bad)
        assert refused.returncode == 2 and "--server takes" in refused.stderr, bad


def test_a_secure_port_is_asked_with_the_tls_options(paddock, make_ensemble, tmp_path):
    authority, port = Authority(tmp_path), free_port()
    make_ensemble(1, {**authority.settings(authority.issue("server")), "secureClientPort": port,
                      "secureClientPortAddress": HOST, "ssl.clientAuth": "none", "4lw.commands.whitelist": None})
    result = run(paddock, "status", "--json", "--server", f"{HOST}:{port}", "--tls-ca", authority.pem)
    [server] = json.loads(result.stdout)["servers"]
    assert (server["role"], server["activeVersion"]) == ("standalone", None) and server["paddockVersion"]
    assert run(paddock, "status", "--server", f"{HOST}:{port}", "--tls").returncode == 1
