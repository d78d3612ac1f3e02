"""Paddock beside a live Apache ensemble. The tests share one of each, and the last ones cut over and go back."""

import json
import re
import signal

import pytest

import differential
from following import arm, follow, following, is_fenced, read_synced, resume, wait_for
from harness import APACHE, HOST, four_letter, wait_until
from harness.wire import ALL, OPEN, Acl, Change, Client, Err, Event, Mode, Op, digest, frame, kept_awake, pack
from moving import SUPER, empty, run, stop_all
from samples.record_apache import node_lines

pytestmark = pytest.mark.asan
SETTINGS = {"DigestAuthenticationProvider.superDigest": digest(SUPER)}


@pytest.fixture(scope="module")
def apache(make_module_ensemble):
    """Its leader sends the whole tree to an observer that lacks more than 500 writes."""
    made = make_module_ensemble(3, SETTINGS, kind=APACHE, jvm_flags=["-Dzookeeper.snapshotSizeFactor=-1"])
    with Client(made.leader().port) as client:
        client.call(Op.create, "/before", b"old", OPEN, Mode.persistent)
        client.call(Op.createContainer, "/before/box", None, OPEN, Mode.container)
        client.call(Op.createTTL, "/before/brief", b"", OPEN, Mode.ttl, 3_600_000)
    with kept_awake(server.port for server in made.servers):
        yield made


@pytest.fixture(scope="module")
def ensemble(apache, make_module_ensemble):
    made = follow(apache, make_module_ensemble(3, SETTINGS, start=False))
    made.start()
    return made


@pytest.fixture(autouse=True)
def never_differs(ensemble):
    yield
    assert not any("differs from Apache" in server.output() for server in ensemble.servers)


def tree(server):
    with Client(server.port) as client:
        client.pipeline([(Op.auth, 0, "digest", SUPER.encode()), (Op.sync, "/")])
        return list(node_lines(client, "/"))


def create(client, path, data=b"", mode=Mode.persistent):
    assert client.call(Op.create, path, data, OPEN, mode).err == Err.Ok


def test_it_has_apaches_tree_and_shows_how_it_follows(paddock, source_dir, apache, ensemble):
    wait_for(ensemble.servers, "linked")
    assert all(tree(server) == tree(apache.leader()) for server in ensemble.servers)
    assert read_synced(ensemble.servers[0], "/zookeeper/config").value[0].count(b"participant") == 3
    server = ensemble.servers[1]
    assert following(server)["leader"] == apache.leader().myid and following(server)["digests"] > 0
    metrics = dict(re.findall(r"zk_paddock_(\w+)\t(.*)", four_letter(server.port, "mntr")))
    assert [metrics[name] for name in ("following", "follow_linked", "follow_differences_total")] == ["1", "1", "0"]
    alerted = set(re.findall(r"paddock_(follow\w+)", (source_dir / "packaging/monitoring/alerts.yml").read_text()))
    assert alerted and alerted <= metrics.keys()
    assert "Following Apache: linked, leader" in run(paddock, "status", server.config)
    shown = json.loads(run(paddock, "status", "--json", "--server", server.address))["servers"][0]["following"]
    assert (shown["state"], shown["differences"], shown["armed"]) == ("linked", 0, False)


def test_random_requests_get_apaches_answers(make_ensemble, ensemble):
    alone = make_ensemble(kind=APACHE)
    for seed in 1, 2:
        model = differential.Model()
        transcript = differential.record(alone, model, differential.Generator(seed, model).steps(), 200)
        found = differential.compare(ensemble, transcript)
        assert found is None, f"{found.transcript[-1][0]}: {found.transcript[-1][1].text} != {found.answer.text}"


def test_apache_judges_a_write_by_the_clients_identities(apache, ensemble, unique_path):
    with Client(ensemble.servers[0].port) as ann, Client(ensemble.servers[0].port) as stranger:
        ann.call(Op.auth, 0, "digest", b"ann:secret")
        ann.call(Op.create, unique_path, b"", [Acl(ALL, "auth", "")], Mode.persistent)
        assert ann.call(Op.getACL, unique_path).value[0] == [Acl(ALL, "digest", digest("ann:secret"))]
        assert stranger.call(Op.setData, unique_path, b"", -1).err == Err.NoAuth
        assert ann.call(Op.delete, unique_path, -1).err == Err.Ok


def test_a_session_moves_both_ways_with_its_nodes(apache, ensemble, unique_path):
    ours, theirs = ensemble.servers[0].port, apache.servers[0].port
    for first, second in (ours, theirs), (theirs, ours):
        with Client(ensemble.servers[1].port) as watcher, Client(first) as client:
            create(client, unique_path, mode=Mode.ephemeral)
            watcher.pipeline([(Op.sync, "/"), (Op.exists, unique_path, True)])
            assert Client(ours, session_id=client.handshake.session_id).handshake.timeout_ms == 0
            assert client.call(Op.setData, unique_path, b"still mine", -1).err == Err.Ok
            assert watcher.read_event() == Event(Change.NodeDataChanged, 3, unique_path)
            with resume(client, second) as moved:
                assert moved.call(Op.setData, unique_path, b"new", -1).err == Err.Ok
                if first == ours:
                    with pytest.raises(ConnectionError):
                        client.call(Op.setData, unique_path, b"stale", -1)
                assert moved.call(Op.getData, unique_path, False).value[0] == b"new"
        assert read_synced(ensemble.servers[2], unique_path).err == Err.NoNode


def test_the_delete_of_a_subtree_is_answered_as_by_apache(apache, ensemble, unique_path):
    """libpaddock's recursive delete sends it for each node, and would never end if a leaf's were refused."""
    def delete_subtree(path):
        client.write(frame(pack("iisiiq", 1000, Op.delete, path, -1, 0x50444b12, 0)))
        return client.read_reply(1000, Op.delete).err

    for server in apache.servers[0], ensemble.servers[0]:
        with Client(server.port) as client:
            create(client, unique_path)
            create(client, f"{unique_path}/leaf")
            assert [delete_subtree(unique_path + end) for end in ("", "/leaf", "")] == [Err.NotEmpty, Err.Ok, Err.Ok]


def test_apaches_writes_are_in_the_history(paddock, apache, ensemble, unique_path):
    with Client(apache.servers[0].port) as client:
        create(client, unique_path)
        zxid = client.call(Op.setData, unique_path, b"then", -1).zxid
        client.call(Op.setACL, unique_path, OPEN, -1)
        client.call(Op.delete, unique_path, -1)
    shell = (paddock, "shell", "--server", ensemble.servers[0].address)
    rows = [line.split() for line in run(*shell, "history", unique_path).splitlines() if unique_path in line]
    assert [row[2:6] for row in rows] == [[hex(client.handshake.session_id), "(Apache)", "-", change]
                                          for change in ("create", "setData", "setAcl", "delete")]
    assert run(*shell, "get", unique_path, "-at", hex(zxid)) == "then\n"


def test_an_operator_can_do_all_but_evict(paddock, ensemble):
    asked, other = ensemble.followers()
    shell = (paddock, "shell", "--config", asked.config)
    with Client(other.port) as client:
        session = hex(client.handshake.session_id)
        wait_until(lambda: session in run(*shell, "sessions", "-on", str(other.myid)))
        assert "only Apache ZooKeeper ends sessions" in run(*shell, "evict", session, status=1)
        assert f"Server {other.myid} leads" in run(*shell, "leader", str(other.myid))
        assert f"Server {other.myid} is drained" in run(*shell, "drain", str(other.myid))
        assert client.closed_by_server() and other.mode() == "follower"
        run(*shell, "undrain", str(other.myid))
        with resume(client, other.port) as back:
            assert back.call(Op.sync, "/").err == Err.Ok


def test_apache_is_sent_nothing_that_it_cannot_parse(apache, ensemble):
    null_path = pack("i?i", Op.delete, False, -1) + pack("si", None, -1) + pack("i?i", -1, True, -1)
    no_ttl = pack("M", [(Op.create, "/x", b"", OPEN, Mode.ttl)])
    cases = [(Op.setData, pack("s", "/cut-short"), Err.Marshalling), (Op.multi, null_path, Err.Marshalling),
             (Op.multi, b"\0\0", Err.Marshalling), (Op.multi, no_ttl, Err.Marshalling),
             (Op.multi, pack("M", [(Op.checkCzxid, "/", 0)]), Err.Unimplemented),
             (Op.reconfig, pack("sssq", None, "3", None, -1), Err.ReconfigDisabled)]
    with Client(ensemble.servers[0].port) as client:
        before = client.call(Op.sync, "/").zxid
        for xid, (op, body, error) in enumerate(cases, 1000):
            client.write(frame(pack("ii", xid, op) + body))
            assert client.read_reply(xid, op).err == error
        assert client.call(Op.sync, "/").zxid == before
        with pytest.raises(ConnectionError):
            client.call(Op.setData, "/before", bytes(1 << 20), -1)


def test_it_goes_on_after_either_leader_dies(apache, ensemble, unique_path):
    client = Client(ensemble.followers()[0].port)
    create(client, unique_path, mode=Mode.ephemeral)
    ensemble.leader().kill()
    assert client.call(Op.setData, unique_path, b"1", -1).err == Err.Ok
    ensemble.start()
    apache.leader().kill()
    assert client.closed_by_server()
    with resume(client, client.port) as moved:
        assert moved.call(Op.setData, unique_path, b"2", 1).err == Err.Ok
    apache.start()


def test_it_takes_a_new_copy_after_falling_far_behind(apache, ensemble):
    stop_all(ensemble)
    with Client(apache.leader().port) as client:
        client.pipeline([(Op.setData, "/before", b"%d" % i, -1) for i in range(700)])
    ensemble.start()
    wait_for(ensemble.servers, "linked")
    assert sum(server.output().count("Apache has sent its tree") for server in ensemble.servers) >= 2
    assert all(tree(server) == tree(apache.leader()) for server in ensemble.servers)


def test_a_server_without_its_follow_line_decides_nothing(ensemble):
    server = ensemble.followers()[0]
    line = server.settings["follow"]
    server.stop()
    server.configure({"follow": None})
    server.start()
    assert server.process.wait(60) == 1 and "this server needs a follow line" in server.output()
    server.configure({"follow": line})
    empty(server)
    ensemble.start()


@pytest.mark.parametrize("change, complaint", [
    (lambda neighbour: {"clientPort": neighbour.port}, "Apache has port"),
    (lambda neighbour: {"dataDir": neighbour.data_dir}, "Apache has that folder"),
    (lambda neighbour: {"extendedTypesEnabled": None}, "Apache has extendedTypesEnabled"),
    (lambda neighbour: {"clientPortAddress": None}, "Set clientPortAddress here too"),
    (lambda neighbour: {"follow": neighbour.home / "gone.cfg"}, "gone.cfg"),
])
def test_settings_that_do_not_fit_the_neighbour_are_named(paddock, apache, make_ensemble, change, complaint):
    server = follow(apache, make_ensemble(3, start=False)).servers[0]
    server.configure(change(apache.servers[0]))
    assert complaint in run(paddock, "server", server.config, status=2)


def test_an_ensemble_with_data_of_its_own_keeps_it(apache, make_ensemble):
    own = make_ensemble()
    with Client(own.servers[0].port) as client:
        create(client, "/own")
    stop_all(own)
    server = follow(apache, own).servers[0]
    server.start()
    assert server.process.wait(60) == 1 and "has data of its own" in server.output()
    server.configure({"follow": None})
    own.start()
    assert read_synced(server, "/own").err == Err.Ok


@pytest.mark.parametrize("change, complaint", [
    (lambda neighbour: {f"server.{neighbour.myid}": f"{HOST}:{neighbour.quorum_port}:{neighbour.admin_port}"},
     "other ports or folders"),
    (lambda neighbour: {"dataLogDir": neighbour.home}, "check dataDir and dataLogDir"),
    (lambda neighbour: {"server.4": f"{HOST}:1:2"}, "names other voters"),
])
def test_a_server_that_could_not_cut_over_is_not_armed(paddock, apache, ensemble, change, complaint):
    neighbour, server = apache.servers[0], ensemble.servers[0]
    before = neighbour.settings
    neighbour.configure(change(neighbour))
    try:
        assert complaint in run(paddock, "cutover", server.config, status=1)
    finally:
        neighbour.settings = {}
        neighbour.configure(before)
    assert "armed" not in following(server) and not is_fenced(neighbour)


def test_an_export_leaves_a_live_apache_alone(paddock, ensemble):
    server = ensemble.followers()[0]
    server.stop()
    assert "no cut-over has fenced" in run(paddock, "export", server.config, status=3)
    ensemble.start()


def test_a_cancel_lets_apache_start_again(paddock, apache, ensemble):
    neighbour = apache.followers()[0]
    server = ensemble.servers[neighbour.myid - 1]
    neighbour.kill()
    assert "client port is free" in run(paddock, "cutover", server.config, status=1)
    arm(paddock, [server], "--apache-stopped")
    wait_until(lambda: following(server).get("fenced") == 1, "the fence")
    assert read_synced(neighbour, "/before").err == Err.Ok  # Paddock answers on its port.

    server.kill()
    neighbour.start()
    assert neighbour.process.wait(60) != 0 and "fenced by Paddock" in neighbour.output()
    server.start()
    assert "Apache can run here" in arm(paddock, [server], "--cancel")
    assert not is_fenced(neighbour)
    apache.start()
    wait_for(ensemble.servers, "linked")
    assert following(server)["fenced"] == 0


def test_a_cut_over_brings_the_writes_that_the_links_missed(paddock, apache, ensemble):
    leader = apache.leader()
    spared, left_over = apache.followers()
    advice = arm(paddock, [server for server in ensemble.servers if server.myid != left_over.myid])
    assert advice.rsplit(":", 1)[1].split()[1] == str(leader.myid)
    left_over.send_signal(signal.SIGSTOP)
    client = Client(leader.port)
    create(client, "/lock", mode=Mode.ephemeral)
    assert read_synced(ensemble.leader(), "/lock").err == Err.Ok
    stop_all(ensemble)
    last = client.pipeline([(Op.create, f"/missed-{i}", b"", OPEN, Mode.persistent) for i in range(20)])[-1].zxid
    before = tree(leader)
    spared.kill()
    leader.kill()
    ensemble.start()
    wait_for(ensemble.servers, "cut over")
    assert not any("read whole" in server.output() for server in ensemble.servers)
    assert all(tree(server) == before for server in ensemble.servers)
    with resume(client, leader.port) as moved:
        assert moved.call(Op.setData, "/lock", b"", -1).zxid >> 32 > last >> 32
    assert "cut over already" in run(paddock, "cutover", "--cancel", ensemble.servers[0].config, status=1)

    left_over.kill()
    wait_until(lambda: is_fenced(left_over), "the last fence")
    assert read_synced(left_over, "/missed-19").err == Err.Ok


def test_an_export_is_the_way_back(paddock, apache, ensemble):
    before = tree(ensemble.leader())
    stop_all(ensemble)
    for server in ensemble.servers:
        run(paddock, "export", server.config)
    apache.start()
    assert tree(apache.leader()) == before
    assert "paddock choose" in run(paddock, "server", ensemble.servers[0].config, status=3)
    assert "no cut-over has fenced" in run(paddock, "export", ensemble.servers[0].config, status=3)
