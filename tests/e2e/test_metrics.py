"""ZooKeeper's metrics follow what happens: by namespace, for quotas, and for catching up. Zabbix finds its names."""

import re
import shutil
import signal
import socket
import time

import pytest

from admin_port import ADMIN, command, fetch, samples
from harness import APACHE, HOST, four_letter, free_port, wait_until
from harness.certificates import Authority
from harness.wire import ALL, OPEN, Client, Err, Mode, Op, digest, frame, hello
from serving import create, fill, logged, set_quota

# What Zabbix's stock template reads from /commands/monitor, on any server and on the leader.
ZABBIX = """server_state uptime version approximate_data_size max_file_descriptor_count open_file_descriptor_count
    outstanding_requests commit_count diff_count snap_count looking_count num_alive_connections global_sessions
    local_sessions connection_drop_count connection_rejected connection_revalidate_count revalidate_count max_latency
    min_latency avg_latency znode_count ephemerals_count watch_count packets_sent packets_received
    bytes_received_count avg_election_time cnt_election_time avg_fsynctime cnt_fsynctime avg_snapshottime
    cnt_snapshottime""".split()
ZABBIX_LEADER = """pending_syncs quorum_size synced_followers synced_non_voting_followers synced_observers
    learners""".split()
ZABBIX_CLIENT = """remote_socket_address max_latency min_latency avg_latency packets_sent packets_received
    outstanding_requests""".split()


def test_the_same_work_gives_apaches_figures(make_ensemble, kind):
    [server] = make_ensemble(1, ADMIN, kind=kind, jvm_flags=["-Dzookeeper.enforceQuota=true"]).servers
    with Client(server.port) as client, Client(server.port) as watcher:
        for path in "/app", "/app/a", "/app/bb", "/soft":
            create(client, path, b"12345")
        set_quota(client, "/app/a", "count=-1,bytes=-1=;byteHardLimit=100;countHardLimit=2")
        set_quota(client, "/soft", "count=-1,bytes=6")
        for each in client, watcher:
            each.call(Op.getData, "/app/a", True)
        client.pipeline([(Op.exists, "/app/bb", False), (Op.exists, "/app/no", False), (Op.getChildren, "/app", False),
                         (Op.getChildren2, "/app", False), (Op.setData, "/app/a", b"1", -1), (Op.delete, "/app/bb", -1),
                         (Op.multiRead, [(Op.getChildren, "/app", False), (Op.getData, "/app/no", False),
                                         (Op.getData, "/app/a", False)])])
        create(client, "/app/a/1")
        assert client.call(Op.create, "/app/a/2", b"", OPEN, Mode.persistent).err == Err.QuotaExceeded
        assert client.call(Op.setData, "/soft", b"1234567", -1).err == Err.Ok
        client.drop()
        with client.resume():
            figures = command(server, "monitor")
    expected = {
        "cnt_app_read_per_namespace": 7, "sum_app_read_per_namespace": 531, "min_app_read_per_namespace": 73,
        "max_app_read_per_namespace": 79, "cnt_app_write_per_namespace": 6, "sum_app_write_per_namespace": 54,
        "avg_app_write_per_namespace": 9.0, "cnt_node_changed_watch_count": 1, "max_node_changed_watch_count": 2,
        "connection_revalidate_count": 1, "revalidate_count": 0, "app_quota_count_limit_per_namespace": 2,
        "app_quota_bytes_limit_per_namespace": 100, "app_quota_count_usage_per_namespace": 2,
        "app_quota_bytes_usage_per_namespace": 1, "app_quota_exceeded_error_per_namespace": 1,
        "soft_quota_count_limit_per_namespace": -1, "soft_quota_bytes_limit_per_namespace": 6}
    if kind == APACHE:  # Debian's is 3.8, and the quota metrics came with 3.9.
        expected = {name: value for name, value in expected.items() if "quota" not in name}
    assert {name: figures.get(name) for name in expected} == expected
    logged(server, "Quota exceeded: /app/a [current count=3, hardCountLimit=2]")
    logged(server, "Quota exceeded: /soft [current bytes=7, softByteLimit=6]")


@pytest.mark.asan
def test_namespaces_are_bounded_and_their_names_stay_text(make_ensemble):
    [server] = make_ensemble(1, ADMIN).servers

    def writes():
        found = re.findall(r'^write_per_namespace_count{key="(.*)"} (\d+)$', fetch(server.admin_port, "/metrics").text,
                           re.M)
        assert len(found) == len(dict(found))
        return {name: int(count) for name, count in found}

    with Client(server.port) as client:
        for name in '-a"} 1\\ é', "x" * 129, "__other__", *range(300):
            create(client, f"/{name}")
        assert writes() == {r'-a\"} 1\\ é': 1, **{str(n): 1 for n in range(255)}, "__other__": 47}
        lines = four_letter(server.port, "mntr").splitlines()
        assert "zk_cnt__x2da_x22_x7d_x201_x5c_x20_xc3_xa9_write_per_namespace\t1" in lines
        assert all(re.match(r"zk_\w[\w.-]*\t", line, re.A) for line in lines)

        client.call(Op.delete, "/0", -1)
        create(client, "/new")
        assert "0" not in writes() and writes()["new"] == 1


@pytest.mark.asan
@pytest.mark.parametrize("settings, shown", [({}, False), ({"metricsShowNamespaces": "true"}, True)])
def test_names_that_the_roots_acl_hides_are_not_shown(make_ensemble, settings, shown):
    [server] = make_ensemble(1, ADMIN | settings).servers
    with Client(server.port) as client:
        create(client, "/secret")
        set_quota(client, "/secret", "count=5,bytes=-1")
        client.call(Op.setACL, "/", [(ALL, "digest", digest("ann:x"))], -1)
    for reply in fetch(server.admin_port, "/metrics").text, four_letter(server.port, "mntr"):
        assert ("secret" in reply, "__other__" in reply) == (shown, not shown)


def test_checks_of_the_ensembles_name_are_counted(make_ensemble):
    provider = "org.apache.zookeeper.server.auth.EnsembleAuthenticationProvider"
    [server] = make_ensemble(1, {**ADMIN, "authProvider.1": provider, "ensembleAuthName": "ours"}).servers
    with Client(server.port) as client:
        client.pipeline([(Op.auth, 0, "ensemble", name) for name in (b"ours", b"ours", b"")])
        with pytest.raises(OSError):
            client.call(Op.auth, 0, "ensemble", b"theirs")
    figures = command(server, "monitor")
    assert [figures[f"ensemble_auth_{outcome}"] for outcome in ("success", "skip", "fail")] == [2, 1, 1]


@pytest.mark.asan
def test_an_ensembles_figures_follow_a_restart_and_a_moved_session(make_ensemble):
    ensemble = make_ensemble(3, {**ADMIN, "electionTimeoutMs": 5000})  # A busy machine must not move the leader.
    leader, (follower, other) = ensemble.leader(), ensemble.followers()
    before = wait_until(lambda: (found := command(leader, "monitor"))["synced_followers"] == 2 and found)
    assert set(ZABBIX + ZABBIX_LEADER) <= before.keys() and set(ZABBIX) <= command(follower, "monitor").keys()

    client = Client(follower.port)
    follower.stop()
    fill(leader, "/missed", 10)
    with client.resume(other.port):
        [connection] = (each for each in command(other, "connections")["connections"] if each.get("session_id"))
        assert set(ZABBIX_CLIENT) <= connection.keys()
    client.drop()
    ensemble.start()
    after = wait_until(lambda: (found := command(leader, "monitor"))["synced_followers"] == 2 and found)
    grown = {"diff_count": 1, "snap_count": 0, "revalidate_count": 1, "connection_revalidate_count": 0,
             "learner_proposal_received_count": 0, "cnt_propagation_latency": 11}
    assert {name: after[name] - before[name] for name in grown} == grown
    assert after["cnt_quorum_ack_latency"] - 11 == before["cnt_quorum_ack_latency"]
    assert after["cnt_leader_unavailable_time"] >= 1 and after["synced_non_voting_followers"] == 0
    assert command(other, "monitor")["connection_revalidate_count"] == 1

    back = command(follower, "monitor")
    assert back["cnt_unavailable_time"] == back["cnt_follower_sync_time"] >= 1 > back["cnt_leader_unavailable_time"]
    assert back["learner_proposal_received_count"] >= 3 and back["learner_commit_received_count"] >= 3
    assert back["sum_startup_txns_loaded"] >= 1 and back["sum_missed_write_per_namespace"] == 7 + 10 * 9

    follower.stop(), other.stop()

    def turned_away():
        with socket.create_connection((HOST, leader.port)) as connection:
            connection.sendall(frame(hello()))
            return samples(leader.admin_port)["cnxn_closed_without_zk_server_running"]

    wait_until(turned_away)


@pytest.mark.asan
def test_the_disks_the_certificate_and_the_ports_are_measured(make_ensemble, tmp_path):
    authority, port = Authority(tmp_path), free_port()
    [server] = make_ensemble(1, {**ADMIN, **authority.settings(authority.issue("server", days_left=9)),
                                 "secureClientPort": port, "secureClientPortAddress": HOST}).servers
    expiry = 'paddock_certificate_expiry_timestamp_seconds{use="client"}'
    before = samples(server.admin_port)
    assert before[expiry] == pytest.approx(time.time() + 9 * 86400, abs=3600)
    assert before['paddock_disk_capacity_bytes{folder="log"}'] == shutil.disk_usage(server.data_dir).total
    assert 0 < before['paddock_disk_free_bytes{folder="data"}'] < shutil.disk_usage(server.data_dir).total

    authority.issue("server", days_left=20)
    server.send_signal(signal.SIGHUP)
    (server.data_dir / "paddock/stray").write_bytes(bytes(1 << 20))
    with socket.create_connection((HOST, port)) as silent, Client(server.port) as client:
        client.call(Op.exists, "/", False)
        assert four_letter(port, "ruok, in plain text") != "imok"
        now = samples(server.admin_port)
        assert (now["outstanding_tls_handshake"], now["unsuccessful_handshake"]) == (1, 1)
        assert now["non_mtls_local_conn_count"] > before["non_mtls_local_conn_count"]
        assert now["last_client_response_size"] == now["max_client_response_size"] == 16 + 68
        silent.close()
    used = 'paddock_disk_used_bytes{folder="data"}'
    now = wait_until(lambda: (found := samples(server.admin_port))[used] >= before[used] + (1 << 20) and found)
    assert now[expiry] == pytest.approx(time.time() + 20 * 86400, abs=3600) and now["outstanding_tls_handshake"] == 0
