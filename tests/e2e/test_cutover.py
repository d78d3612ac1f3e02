"""Cut-overs that need an Apache ensemble of their own. `make test-cutovers` plays many more."""

import signal
from contextlib import closing

import pytest

import cutovers
from following import arm, follow, is_fenced, read_synced, resume, wait_for
from harness import APACHE, HOST, wait_until
from harness.certificates import PASSWORD, Authority
from harness.kdc import Kdc
from harness.wire import OPEN, Client, Err, Mode, Op
from logins import REQUIRED, give_jaas, peer_sections
from moving import plant, run, stop_all, tree
from securing import JAAS_KEY

pytestmark = pytest.mark.asan
KRB5_KEY = "java.security.krb5.conf"


def test_curator_and_kazoo_lose_nothing_on_either_side(paddock):
    cutovers.play(paddock, rounds=1, nodes=1000, seed=1)


def name_client_ports(ensemble):
    return {f"server.{each.myid}": f"{each.peer_address};{each.address}" for each in ensemble.servers}


def test_curator_is_steered_only_to_ports_that_outlast_the_move(paddock, make_ensemble, tmp_path):
    """It replaces the addresses that it was given with those in /zookeeper/config."""
    apache = make_ensemble(3, kind=APACHE, start=False)
    ensemble = follow(apache, make_ensemble(3, start=False))
    for servers in apache, ensemble:
        for server in servers.servers:
            server.configure(name_client_ports(servers))
            server.start()
    with closing(cutovers.Curator(tmp_path)) as curator:
        wait_for(ensemble.servers, "linked")
        with Client(apache.leader().port) as client:
            client.pipeline((Op.create, path, b"", OPEN, Mode.persistent) for path in cutovers.FOLDERS)
        theirs, ours = apache.connect_string, ensemble.connect_string
        for name, given in ("theirs", theirs), ("ours", ours), ("both", f"{theirs},{ours}"):
            curator.ask(f"start {name} {given}")
        arm(paddock, ensemble.servers)
        for server in apache.servers:
            server.kill()
        wait_for(ensemble.servers, "cut over")
        cutovers.wait_for_progress([], curator)
        lines = read_synced(ensemble.servers[0], "/zookeeper/config").value[0].decode().splitlines()
        assert lines[:-1] == [f"server.{server.myid}={server.peer_address}:participant;{neighbour.address}"
                              for server, neighbour in zip(ensemble.servers, apache.servers)]

        for server, neighbour in zip(ensemble.servers, apache.servers):
            server.port = neighbour.port
        for server in ensemble.servers:
            server.stop()
            server.configure({**name_client_ports(ensemble), "clientPort": server.port, "follow": None})
            ensemble.start()
            cutovers.wait_for_progress([], curator)
        assert [(result["kept"], result["faults"]) for result in curator.ask("finish")] == [(True, 0)] * 3


def test_the_link_logs_in_with_the_neighbours_kerberos_key(make_ensemble, tmp_path):
    with Kdc(tmp_path) as kdc:
        principal = f"zkquorum/{HOST}"
        kdc.add(principal)
        settings = {**REQUIRED, "quorum.auth.kerberos.servicePrincipal": "zkquorum/_HOST", KRB5_KEY: kdc.config}
        apache = make_ensemble(2, settings, kind=APACHE, start=False, jvm_flags=[f"-D{KRB5_KEY}={kdc.config}"])
        ensemble = follow(apache, make_ensemble(2, REQUIRED, start=False))
        for neighbour, server in zip(apache.servers, ensemble.servers):
            give_jaas(neighbour, kdc.section("QuorumServer", principal) + kdc.section("QuorumLearner", principal))
            neighbour.jvm_flags.append(f"-D{JAAS_KEY}={neighbour.home / 'jaas.conf'}")
            give_jaas(server, peer_sections())
        apache.start()
        ensemble.start()
        wait_for(ensemble.servers, "linked")
        with Client(ensemble.followers()[0].port) as client:
            assert client.call(Op.create, "/through", b"the link", OPEN, Mode.persistent).err == Err.Ok
        assert read_synced(apache.leader(), "/through").value[0] == b"the link"


def test_over_tls_and_sasl_with_weights_and_from_a_later_epoch(paddock, make_ensemble, tmp_path):
    authority = Authority(tmp_path)
    settings = {**REQUIRED, "sslQuorum": "true", "ssl.quorum.trustStore.location": authority.pem,
                "ssl.quorum.keyStore.location": authority.issue("server").pkcs12,
                "ssl.quorum.keyStore.password": PASSWORD}
    apache = make_ensemble(3, {**settings, "group.1": "1:2:3", "weight.1": 2, "weight.2": 2, "weight.3": 1},
                           kind=APACHE, start=False)
    ensemble = follow(apache, make_ensemble(3, settings, start=False))
    for server in apache.servers + ensemble.servers:
        give_jaas(server, peer_sections())
    for server in apache.servers:
        server.jvm_flags.append(f"-Djava.security.auth.login.config={server.home / 'jaas.conf'}")
    apache.start()
    ensemble.start()
    wait_for(ensemble.servers, "linked")
    arm(paddock, ensemble.servers)
    stop_all(ensemble)

    apache.leader().kill()
    leader = apache.leader()
    client = Client(leader.port)
    assert client.call(Op.create, "/lock", b"", OPEN, Mode.ephemeral).err == Err.Ok
    before = tree(leader)
    for server in apache.servers:
        server.kill()
    ensemble.start()
    assert any("read whole" in server.output() for server in ensemble.servers)
    assert all(tree(server) == before for server in ensemble.servers)
    with resume(client, leader.port) as moved:
        assert moved.call(Op.setData, "/lock", b"", -1).err == Err.Ok


def test_a_take_over_fences_apache_and_outwaits_a_left_over_leader(paddock, make_ensemble):
    settings = {"tickTime": 300, "syncLimit": 5, "initLimit": 50, "maxSessionTimeout": 60000}
    apache = make_ensemble(3, settings, kind=APACHE)
    leader, followers = apache.leader(), apache.followers()
    holder = Client(leader.port, timeout_ms=1500)
    assert holder.call(Op.create, "/lock", b"", OPEN, Mode.ephemeral).err == Err.Ok
    wait_until(lambda: holder.call(Op.ping) and all(read_synced(server, "/lock").err == Err.Ok for server in followers))
    leader.send_signal(signal.SIGSTOP)
    for server in followers:
        server.kill()
        server.program = str(paddock)
        server.start()
    wait_until(lambda: all(server.mode() for server in followers), "Paddock to serve")
    assert all(is_fenced(server) for server in followers)

    # This one is silent for longer, and yet it expires first.
    later = Client(followers[0].port, timeout_ms=2000)
    assert later.call(Op.create, "/later", b"", OPEN, Mode.ephemeral).err == Err.Ok
    with Client(followers[0].port) as watcher:
        watcher.pipeline([(Op.exists, path, True) for path in ("/lock", "/later")])
        assert [watcher.read_event().path, watcher.read_event().path] == ["/later", "/lock"]

    server = followers[0]
    server.stop()
    server.program = APACHE
    server.start()
    assert server.process.wait(60) != 0 and "fenced by Paddock" in server.output()
    assert "add --force" in run(paddock, "cutover", "--cancel", server.config, status=3)
    run(paddock, "cutover", "--cancel", "--force", server.config)
    assert not is_fenced(server)


def test_a_take_over_that_formed_no_ensemble_can_be_cancelled(paddock, make_ensemble):
    server = make_ensemble(3, start=False).servers[0]
    plant(server)
    epoch = server.data_dir / "version-2/acceptedEpoch"
    before = epoch.read_text()
    server.start()
    wait_until(lambda: is_fenced(server), "the fence")
    server.stop()
    run(paddock, "cutover", "--cancel", server.config)
    assert epoch.read_text() == before
