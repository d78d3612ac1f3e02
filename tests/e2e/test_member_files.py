"""What operators write about members, beyond plain server lines, and what a server writes back."""

import os
import shutil
from pathlib import Path
from contextlib import suppress

import pytest

from harness import APACHE, HOST, free_port, wait_until
from harness.certificates import Authority
from harness.wire import Err
from members import RECONFIG, config_lines, line, list_only, reconfig
from programs import run
from securing import kazoo, tls_settings, with_tls
from serving import children, fill, logged

WEIGHTS = {"group.1": "1:2:3", "weight.1": 10, "weight.2": 1, "weight.3": 1}


def dynamic_file(server):
    return Path(server.config.read_text().split("dynamicConfigFile=")[1].split("\n")[0])


def test_a_reconfig_rewrites_the_dynamic_file(make_ensemble, kind):
    flags = [f"-Dzookeeper.{key}={value}" for key, value in RECONFIG.items()]
    ensemble = make_ensemble(3, {"reconfigEnabled": "true"}, kind=kind, jvm_flags=flags, start=False)
    first, second, third = ensemble.servers
    for server in ensemble.servers:
        list_only([server], [])
        (server.home / "members").write_text("\n".join([line(first), line(second), line(third, "observer")]))
        server.configure({"dynamicConfigFile": server.home / "members"})
    third.config.chmod(0o600)
    ensemble.start()
    reply = reconfig(first, joining=line(third))
    assert reply.err == Err.Ok
    version = reply.value[0].decode().split("version=")[1]
    for server in ensemble.servers:
        wait_until(lambda: dynamic_file(server) == server.home / f"zoo.cfg.dynamic.{version}", "the rewrite")
        assert dynamic_file(server).read_text().split() == [line(each) for each in ensemble.servers]
    assert kind == APACHE or third.config.stat().st_mode & 0o777 == 0o600
    third.stop()
    ensemble.start()
    assert third.mode() != "observer"


@pytest.mark.asan
def test_server_lines_move_out_of_zoo_cfg_and_a_file_that_cannot_be_written_stops_nothing(make_ensemble):
    ensemble = make_ensemble(3, RECONFIG, start=False)
    first, second, third = ensemble.servers
    list_only(ensemble.servers, ensemble.servers)
    continued = first.config.read_text().replace(":participant", ":\\\n  participant")
    written = f"\ufeff# Ours.\n{continued}".replace("\n", "\r\n")
    first.config.write_bytes(written.encode())
    (second.home / "zoo.cfg.bak").mkdir()  # This stops even root.
    ensemble.start()
    untouched = second.config.read_text()
    assert reconfig(first, joining=line(third, "observer")).err == Err.Ok
    wait_until(lambda: "dynamicConfigFile" in first.config.read_text(), "the rewrite")
    assert "# Ours." in first.config.read_text() and "participant" not in first.config.read_text()
    assert (first.home / "zoo.cfg.bak").read_bytes() == written.encode()
    logged(second, "but not in the configuration files")
    assert second.config.read_text() == untouched
    for server in first, second:
        server.stop()
    ensemble.start()
    assert line(third, "observer") in config_lines(second)


def test_a_take_over_waits_for_the_server_whose_weight_was_a_quorum(make_ensemble, paddock):
    ensemble = make_ensemble(3, {**WEIGHTS, "tickTime": 500}, kind=APACHE)
    heavy, *light = ensemble.servers
    fill(heavy, "/everywhere", 1)

    def has_it(server):
        with suppress(ConnectionError):  # The heavy one may have led alone, and Apache then elects again.
            return children(server, "/everywhere") == {"0"}

    wait_until(lambda: all(map(has_it, light)), "the write to reach the light servers")
    for server in light:
        server.kill()
    wait_until(lambda: heavy.mode() == "leader", "the heavy server to lead alone", 60)
    fill(heavy, "/on-one", 1)
    heavy.kill()

    for server in ensemble.servers:
        server.program = str(paddock)
    checked = run(paddock, "check", heavy.config)
    assert checked.returncode == 0 and "all but server 1 have failed" in checked.stderr
    # A server with other lines cannot bring its data in, so it must not count as present either.
    heavy.configure({"server.4": f"{HOST}:{free_port()}:{free_port()}:observer"})
    heavy.start()
    for server in light:
        server.start()
    wait_until(lambda: light[0].mode() or all("more of the former voters" in server.output() for server in light))
    assert not light[0].mode() and "it needs any 2 of the 3" in light[0].output()
    heavy.stop()
    heavy.configure({"server.4": None})
    ensemble.start()
    heavy.kill()
    assert children(ensemble.leader(), "/on-one") == {"0"}


@pytest.mark.asan
def test_a_server_of_weight_zero_observes(make_ensemble):
    ensemble = make_ensemble(3, {**WEIGHTS, "weight.2": 0, "weight.3": 0})
    assert [server.mode() for server in ensemble.servers] == ["leader", "observer", "observer"]
    assert "have failed" not in ensemble.servers[0].output()


def test_servers_find_each_other_on_their_second_addresses(make_ensemble, kind):
    ensemble = make_ensemble(2, kind=kind, jvm_flags=["-Dzookeeper.multiAddress.enabled=true"], start=False)
    for server in ensemble.servers:
        for peer in ensemble.servers:  # Each has its peer's first address wrong.
            first = peer.peer_address.replace(HOST, "127.0.0.2" if peer is server else "127.0.0.3")
            server.configure({f"server.{peer.myid}": f"{first}|{peer.peer_address}"})
    ensemble.start()
    fill(ensemble.servers[0], "/linked", 1)


@pytest.mark.asan
def test_a_reconfig_takes_several_addresses_once_version_2_is_active(make_ensemble):
    ensemble = make_ensemble(2, RECONFIG, start=False)
    list_only(ensemble.servers, ensemble.servers)
    ensemble.start()
    first, second = ensemble.servers
    several = line(second).replace(":participant", f"|{second.peer_address.replace(HOST, '127.0.0.2')}:participant")
    assert "version 2 is now active" not in first.output()
    # The first try asks for that version, and is refused unless the leader has raised it by then.
    wait_until(lambda: reconfig(first, joining=several).err == Err.Ok, "version 2")
    assert "version 2 is now active" in first.output()
    assert several in config_lines(second)


def test_a_line_may_name_the_secure_client_port(make_ensemble, tmp_path):
    authority = Authority(tmp_path)
    settings = tls_settings(authority, authority.issue("server"))
    port = settings.pop("secureClientPort")
    ensemble = make_ensemble(2, start=False)
    first = ensemble.servers[0]
    first.configure({**settings, "server.1": f"{first.peer_address};;{port}"})
    ensemble.start()
    assert config_lines(first)[0].endswith(f":participant;;0.0.0.0:{port}")
    first.settings["secureClientPort"] = port
    with kazoo(first, **with_tls(authority, authority.issue("client"))) as client:
        assert client.exists("/")


def test_without_autocreate_only_the_initialize_file_bootstraps(make_ensemble, kind):
    ensemble = make_ensemble(3, kind=kind, jvm_flags=["-Dzookeeper.db.autocreate=false"], start=False)
    first, second, third = ensemble.servers
    if kind != APACHE:
        for server in ensemble.servers:
            server.start()
        wait_until(lambda: first.mode() or "3 answer" in first.output())
        assert not first.mode() and f"{first.data_dir}/initialize" in first.output()
    for server in first, second:
        server.stop()
        (server.data_dir / "initialize").touch()
    ensemble.start()
    fill(first, "/kept", 1)
    wait_until(lambda: "initialize" not in os.listdir(first.data_dir), "the file to go")
    third.kill()
    shutil.rmtree(third.data_dir / ("version-2" if kind == APACHE else "paddock"))
    ensemble.start()
    assert children(third, "/kept") == {"0"}
