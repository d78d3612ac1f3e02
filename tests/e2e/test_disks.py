"""Torn, damaged, emptied, full and hanging disks, with real processes."""

import os
import select
import shutil
import signal
import subprocess
from contextlib import contextmanager, suppress

import pytest

from folders import damage, files, fill_past_snapshots, log_with
from harness import Server, wait_until
from harness.wire import OPEN, Client, Connection, Err, Mode, Op, frame, hello
from programs import run
from serving import Load, children, create, fill, logged, metric, refusal

pytestmark = pytest.mark.asan
needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can mount a volume")

OFTEN = {"snapCount": 100}


def wipe(server):
    server.kill()
    shutil.rmtree(server.data_dir / "paddock")


def test_a_torn_last_record_is_cut_off(make_ensemble):
    ensemble = make_ensemble()
    server = ensemble.servers[0]
    client = Client(server.port)
    create(client, "/whole")
    mark = server.data_dir / "paddock" / "synced"
    wait_until(mark.exists, "the log to be marked as synced")
    before = mark.read_bytes()
    create(client, "/torn", b"never reached the platter")
    server.kill()
    mark.write_bytes(before)  # As it would be, had the sync not ended.
    damage(log_with(server, b"the platter"), b"the platter")
    ensemble.start()
    assert children(server, "/") == {"zookeeper", "whole"}


def test_earlier_damage_stops_a_lone_server_and_names_the_way_back(make_ensemble):
    server = make_ensemble().servers[0]
    with Client(server.port) as client:
        create(client, "/early", b"rotted since")
        create(client, "/late", b"a later sync")
    server.stop()
    segment = log_with(server, b"rotted since")
    damage(segment, b"rotted since")
    status, said = refusal(server)
    assert status == 3
    assert str(segment) in said and "offset" in said and "`paddock restore`" in said


def test_a_damaged_newest_snapshot_falls_back_and_old_ones_are_removed(make_ensemble):
    ensemble = make_ensemble(1, OFTEN)
    server = ensemble.servers[0]
    names = fill_past_snapshots(server, 4)
    wait_until(lambda: len(files(server, "snapshot*")) == 2, "old snapshots to go")
    server.stop()
    damage(files(server, "snapshot*")[-1], b"in a snapshot")
    ensemble.start()
    logged(server, "is damaged, so trying what came before it")
    assert all(len(children(server, f"/{name}")) == 100 for name in names)


def test_the_retained_snapshots_outlast_a_restart(make_ensemble):
    ensemble = make_ensemble(1, {**OFTEN, "autopurge.snapRetainCount": 5})
    server = ensemble.servers[0]
    fill_past_snapshots(server, 5)
    server.stop()
    oldest = files(server, "snapshot*")[0]
    ensemble.start()
    fill(server, "/more", 100)
    wait_until(lambda: not oldest.exists(), "the oldest snapshot to go")
    server.stop()
    assert len(files(server, "snapshot*")) >= 5


def test_a_server_that_fell_behind_catches_up_from_the_log_on_disk(make_ensemble):
    ensemble = make_ensemble(3)
    behind = ensemble.followers()[0]
    behind.kill()
    fill(ensemble.leader(), "/missed", 300, bytes(50_000))  # More than the leader keeps in memory.
    ensemble.start()
    assert len(children(behind, "/missed")) == 300
    assert "snapshot" not in behind.output()


@pytest.mark.parametrize("wiped", [False, True])
def test_a_server_that_the_log_no_longer_reaches_gets_a_snapshot(make_ensemble, wiped):
    ensemble = make_ensemble(3, OFTEN)
    leader, behind = ensemble.leader(), ensemble.followers()[0]
    wipe(behind) if wiped else behind.kill()
    fill(leader, "/big", 40, bytes(100_000))
    names = fill_past_snapshots(leader, 3)
    with Load([leader]):
        ensemble.start()
    logged(behind, "installed the snapshot")
    behind.kill()
    ensemble.start()
    assert children(behind, "/") == {"zookeeper", "big", "load", *names}
    assert children(behind, "/load") == children(leader, "/load")


def test_an_emptied_server_cannot_help_a_stale_one_to_win(make_ensemble):
    ensemble = make_ensemble(3)
    leader, (stale, emptied) = ensemble.leader(), ensemble.followers()
    stale.kill()
    fill(leader, "/only-on-two", 1)
    leader.kill()
    wipe(emptied)
    stale.start()
    emptied.start()
    logged(emptied, "still joining")
    assert (stale.mode(), emptied.mode()) == ("", "")
    ensemble.start()
    assert children(emptied, "/only-on-two") == {"0"}


def test_a_server_from_another_ensemble_is_refused(make_ensemble):
    ours, theirs = make_ensemble(3), make_ensemble(3)
    fill(theirs.leader(), "/foreign", 1)
    host, stranger = ours.servers[0], theirs.servers[0]
    wipe(host)
    stranger.stop()
    shutil.copytree(stranger.data_dir / "paddock", host.data_dir / "paddock")
    host.start()
    logged(ours.servers[1], "refused server 1")
    logged(host, "belongs to ensemble")
    assert host.mode() == ""
    assert children(ours.servers[1], "/foreign") is None


@contextmanager
def mounted(server, *arguments):
    """Puts the server's log on a volume of its own."""
    folder = server.home / "volume"
    folder.mkdir()
    subprocess.run(["mount", *arguments, folder], check=True)
    try:
        server.configure({"dataLogDir": folder})
        yield folder
    finally:
        server.kill()
        subprocess.run(["umount", "--lazy", folder], check=True)


@needs_root
def test_a_full_disk_acknowledges_nothing_and_recovers_unaided(make_ensemble):
    ensemble = make_ensemble(start=False)
    server = ensemble.servers[0]
    with mounted(server, "-t", "tmpfs", "-o", "size=16m", "tmpfs") as volume:
        ballast = volume / "ballast"
        ballast.write_bytes(bytes(10 << 20))
        ensemble.start()
        with Client(server.port) as writer, Client(server.port) as reader:
            writer.send_all((Op.create, f"/{n}", bytes(100_000), OPEN, Mode.persistent) for n in range(10))
            assert {writer.receive().err for _ in range(10)} == {Err.Ok}
            acknowledged = 10
            while True:
                writer.send(Op.create, f"/{acknowledged}", bytes(100_000), OPEN, Mode.persistent)
                wait_until(lambda: select.select([writer.socket], [], [], 0)[0] or "No space" in server.output())
                if "No space" in server.output():
                    break
                assert writer.receive().err == Err.Ok
                acknowledged += 1
            assert reader.call(Op.sync, "/").err == Err.Ok
            assert reader.call(Op.exists, f"/{acknowledged}", False).err == Err.NoNode
            ballast.unlink()
            assert writer.receive().err == Err.Ok
        server.kill()
        ensemble.start()
        assert len(children(server, "/")) == acknowledged + 2


@needs_root
def test_history_gives_way_to_writes(make_ensemble):
    ensemble = make_ensemble(1, {"snapSizeLimitInKb": 2048}, start=False)
    server = ensemble.servers[0]
    with mounted(server, "-t", "tmpfs", "-o", "size=96m", "tmpfs") as volume:
        ensemble.start()
        with Client(server.port) as writer:
            while not list(volume.glob("paddock/history-log-*")):
                assert writer.call(Op.setData, "/", bytes(1_000_000), -1).err == Err.Ok
            with (volume / "ballast").open("wb") as ballast, suppress(OSError):
                os.posix_fallocate(ballast.fileno(), 0, shutil.disk_usage(volume).free)
            for _ in range(18):  # Past the end of the segment that was already claimed.
                assert writer.call(Op.setData, "/", bytes(1_000_000), -1).err == Err.Ok
            (volume / "ballast").unlink()
            for _ in range(100):
                assert writer.call(Op.setData, "/", bytes(1_000_000), -1).err == Err.Ok


@needs_root
def test_handshakes_do_not_pile_up_behind_a_full_disk(make_ensemble):
    ensemble = make_ensemble(start=False)
    server = ensemble.servers[0]
    with mounted(server, "-t", "tmpfs", "-o", "size=32m", "tmpfs") as volume:
        ensemble.start()
        reader, *writers = [Client(server.port) for _ in range(17)]
        with suppress(OSError):
            (volume / "ballast").write_bytes(bytes(32 << 20))
        for writer in writers:
            writer.send(Op.setData, "/", bytes(1_000_000), -1)
        logged(server, "No space")
        wait_until(lambda: int(metric(server, "outstanding_requests")) >= 5)
        taken = metric(server, "connection_request_count")
        newcomer = Connection(server.port)
        newcomer.write(frame(hello()))
        assert reader.call(Op.sync, "/").err == Err.Ok
        assert metric(server, "connection_request_count") == taken
        (volume / "ballast").unlink()
        assert newcomer.read_handshake().timeout_ms > 0


def freezable(server):
    image = server.home / "volume.img"
    subprocess.run(["mkfs.ext4", "-q", image, "256M"], check=True, stdout=subprocess.DEVNULL)
    return mounted(server, "-o", "loop", image)


@contextmanager
def frozen(volume):
    subprocess.run(["fsfreeze", "--freeze", volume], check=True)
    try:
        yield
    finally:
        subprocess.run(["fsfreeze", "--unfreeze", volume], check=True)


@needs_root
def test_the_first_delete_of_a_subtree_waits_for_a_slow_disk(make_ensemble):
    """Version 2 must be committed before it."""
    ensemble = make_ensemble(start=False)
    server = ensemble.servers[0]
    with freezable(server) as volume:
        ensemble.start()
        fill(server, "/tree", 2)
        with Client(server.port, timeout_ms=40000) as client:
            with frozen(volume):
                client.send(Op.deleteSubtree, "/tree", -1, Op.deleteSubtree, 0)
                sent_ms = int(metric(server, "uptime"))
                wait_until(lambda: int(metric(server, "uptime")) > sent_ms + 2000, "the sync to have taken two seconds")
            assert client.receive().err == Err.Ok
        assert children(server, "/tree") is None


@needs_root
def test_a_leader_whose_disk_hangs_transfers_leadership(make_ensemble, paddock):
    ensemble = make_ensemble(3, start=False)
    *others, hanging = ensemble.servers
    with freezable(hanging) as volume:
        ensemble.start()
        with Load(ensemble.servers) as load:
            wait_until(lambda: run(paddock, "shell", "--config", hanging.config, "leader", 3).returncode == 0)
            with frozen(volume):
                wait_until(lambda: "leader" in [server.mode() for server in others], "another leader")
                load.progress(others)
            assert load.drops(others) == 0
            load.progress()


def test_overlapping_syncs_lose_nothing_in_a_kill_or_a_stop(make_ensemble, build_dir):
    ensemble = make_ensemble(3, start=False)
    for server in ensemble.servers:
        server.environment["LD_PRELOAD"] = str(build_dir / "slow-sync.so")
    ensemble.start()
    with Load(ensemble.servers) as load:
        for end in (Server.kill, Server.stop):
            leader = ensemble.leader()
            wait_until(lambda: leader.count_threads("paddock-sync") == 8)
            end(leader)
            ensemble.start()
            load.progress()


def test_the_leader_keeps_the_log_that_a_slow_follower_still_needs(make_ensemble):
    ensemble = make_ensemble(3, {**OFTEN, "syncLimit": 30, "initLimit": 30, "electionTimeoutMs": 5000})
    leader, slow = ensemble.leader(), ensemble.followers()[0]
    slow.send_signal(signal.SIGSTOP)
    with Client(leader.port) as client:
        create(client, "/value")
        while leader.output().count("took a snapshot") < 5:
            client.pipeline([(Op.setData, "/value", bytes(20_000), -1)] * 100)
        create(client, "/last")
    slow.send_signal(signal.SIGCONT)
    ensemble.wait_serving()
    assert "last" in children(slow, "/") and "sending it a snapshot" not in leader.output()
