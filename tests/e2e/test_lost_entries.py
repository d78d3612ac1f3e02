"""Logs that have lost synced entries, snapshots that have rotted, and disks that were put back from copies."""

import os
import shutil
import signal
import subprocess
from contextlib import suppress

import pytest

from folders import contents, damage, files, fill_past_snapshots, log_with
from harness import wait_until
from harness.wire import Client, Err, Op
from moving import flip, run
from serving import children, create, fill, logged, metric, refusal

pytestmark = pytest.mark.asan


def write_thirty(server):
    """One by one, so that each has a sync of its own. The session stays open, so the last one ends the log."""
    client = Client(server.port, timeout_ms=40000)
    create(client, "/w")
    for n in range(30):
        create(client, f"/w/{n}", b"value %d." % n)
    return client


def change_last_byte(segment):
    damage(segment, b"value 29.")


def cut_short(segment):
    os.truncate(segment, segment.read_bytes().index(b"value 10."))


def zero_tail(segment):
    content = segment.read_bytes()
    kept = content.index(b"value 9.") + len(b"value 9.")
    kept = content.index(b"\0\0\0\0\0\0\0", content.index(b"anyone", kept) + len(b"anyone") + 4)
    segment.write_bytes(content[:kept] + bytes(len(content) - kept))


def rot_early(segment):
    damage(segment, b"value 3.")


def remove(segment):
    segment.unlink()


def remove_whole_log(segment):
    for path in segment.parent.glob("log-*"):
        path.unlink()


def first_unmarked_index(server):
    mark = server.data_dir / "paddock" / "synced"
    return int.from_bytes(mark.read_bytes()[40:48], "big") if mark.exists() else 0


def kill_when_idle(server):
    last_index = int(metric(server, "paddock_applied_index"))
    wait_until(lambda: first_unmarked_index(server) > last_index, "the idle log to be marked as synced")
    server.kill()


@pytest.mark.parametrize("end", [lambda server: server.stop(), kill_when_idle], ids=["stopped", "killed"])
@pytest.mark.parametrize("harm", [change_last_byte, cut_short, zero_tail, remove_whole_log])
def test_a_lone_server_does_not_serve_without_writes_that_it_synced(make_ensemble, paddock, harm, end):
    ensemble = make_ensemble()
    server = ensemble.servers[0]
    client = write_thirty(server)
    end(server)
    client.drop()
    whole = contents(server)
    harm(log_with(server, b"value 29."))
    harmed = contents(server)
    server.start()
    wait_until(lambda: server.mode() or not server.running())
    assert server.process.poll() == 3
    assert "was synced up to entry" in server.output() and "`paddock reseed`" in server.output()
    inspected = subprocess.run([paddock, "inspect", server.config], capture_output=True, text=True)
    assert inspected.returncode != 0 and "DAMAGED" in inspected.stdout
    assert contents(server) == harmed

    for name, content in whole.items():
        (server.data_dir / "paddock" / name).write_bytes(content)
    ensemble.start()
    assert len(children(server, "/w")) == 30


@pytest.mark.parametrize("harm, kept", [(cut_short, 10), (rot_early, 3)])
def test_reseed_goes_on_without_the_lost_writes_and_above_their_zxids(make_ensemble, paddock, harm, kept):
    ensemble = make_ensemble()
    server = ensemble.servers[0]
    client = write_thirty(server)
    server.stop()
    harm(log_with(server, b"value 29."))
    subprocess.run([paddock, "reseed", server.config], check=True, stdout=subprocess.DEVNULL)
    ensemble.start()
    assert children(server, "/w") == {str(n) for n in range(kept)}
    assert kept_aside(server, b"value 0.")
    with Client(server.port) as after:
        assert after.call(Op.exists, "/w", False).zxid > client.last_zxid


def test_a_lone_server_that_has_lost_writes_does_not_seed_an_ensemble(make_ensemble):
    ensemble = make_ensemble(3, start=False)
    server = ensemble.servers[0]
    lines = {key: value for key, value in server.settings.items() if key.startswith("server.")}
    server.configure(dict.fromkeys(lines))
    server.start()
    write_thirty(ensemble.leader())
    server.stop()
    cut_short(log_with(server, b"value 29."))
    server.configure(lines)
    status, said = refusal(server)
    assert status == 3 and "Acknowledged writes are missing" in said


def kept_aside(server, marker):
    return any(marker in path.read_bytes() for path in server.data_dir.glob("paddock-aside-*/paddock/*"))


@pytest.mark.parametrize("harm", [cut_short, rot_early, remove])
def test_a_member_that_has_lost_entries_has_no_vote_and_mends_itself(make_ensemble, harm):
    ensemble = make_ensemble(3)
    whole, (harmed, stale) = ensemble.leader(), ensemble.followers()
    stale.stop()
    write_thirty(whole)
    harmed.stop()
    whole.stop()
    harm(log_with(harmed, b"value 29."))
    left = contents(harmed)
    harmed.start()
    stale.start()
    wait_until(lambda: stale.mode() or not harmed.running() or "still joining" in harmed.output())
    assert harmed.running() and (harmed.mode(), stale.mode()) == ("", "")
    assert contents(harmed) == left

    ensemble.start()
    assert [len(children(server, "/w")) for server in ensemble.servers] == [30] * 3
    assert harm is remove or kept_aside(harmed, b"value 0.")
    whole.kill()
    assert len(children(ensemble.leader(), "/w")) == 30


def test_when_every_member_has_lost_entries_reseed_keeps_the_longest_log(make_ensemble, paddock):
    ensemble = make_ensemble(3)
    write_thirty(ensemble.leader())
    assert [len(children(server, "/w")) for server in ensemble.servers] == [30] * 3
    for server in ensemble.servers:
        server.stop()
    for server, harm in zip(ensemble.servers, [cut_short, change_last_byte, zero_tail]):
        harm(log_with(server, b"value 29."))
        server.start()
    logged(ensemble.servers[0], "run `paddock reseed` on each")
    for server in ensemble.servers:
        server.stop()
        subprocess.run([paddock, "reseed", server.config], check=True, stdout=subprocess.DEVNULL)
    ensemble.start()
    assert len(children(ensemble.servers[0], "/w")) >= 28


def test_the_last_good_snapshot_stays_while_newer_ones_are_cut_short(make_ensemble):
    ensemble = make_ensemble(1, {"snapCount": 300})
    server = ensemble.servers[0]
    with Client(server.port) as client:  # The log goes a segment of 16 MiB at a time.
        create(client, "/ballast")
        for _ in range(20):
            assert client.call(Op.setData, "/ballast", bytes(1_000_000), -1).err == Err.Ok
        client.call(Op.setData, "/ballast", b"", -1)
    names = fill_past_snapshots(server, 2)
    server.stop()
    good = files(server, "snapshot*")[-1]
    ensemble.start()
    for _ in range(4):
        names |= fill_past_snapshots(server, 1)
        for path in files(server, "snapshot*"):
            if path > good:
                with suppress(FileNotFoundError):  # The server removes one that it has found cut short.
                    os.truncate(path, 100)
    server.stop()
    assert good.exists()
    server.start()
    wait_until(lambda: server.mode() or not server.running())
    assert server.running() and all(len(children(server, f"/{name}")) == 100 for name in names)


def value_of(server):
    with Client(server.port) as client:
        return client.pipeline([(Op.sync, "/"), (Op.getData, "/value", False)])[-1].value[0]


def set_often(server, value, times):
    with Client(server.port) as client:
        for _ in range(times):
            assert client.call(Op.setData, "/value", value, -1).err == Err.Ok


def wait_for_pair(pair):
    wait_until(lambda: all(server.mode() for server in pair), "the restored servers to serve")


@pytest.mark.parametrize("forgotten, other, elections, frozen", [
    (5, 5, 0, False), (5, 50, 0, False), (1500, 5, 0, False), (50, 5, 3, False), (5, 50, 0, True)])
def test_a_member_that_differs_from_the_majority_sets_its_data_aside(make_ensemble, forgotten, other, elections,
                                                                     frozen):
    ensemble = make_ensemble(3)
    *pair, third = ensemble.servers
    with Client(third.port) as client:
        create(client, "/value")
    for server in ensemble.servers:
        server.stop()
    for server in pair:
        shutil.copytree(server.data_dir / "paddock", server.home / "copy")
    ensemble.start()
    for _ in range(elections):
        ensemble.leader().stop()
        ensemble.wait_serving()
        ensemble.start()
    set_often(third, b"a forgotten value", forgotten)
    third.send_signal(signal.SIGSTOP) if frozen else third.stop()
    for server in pair:
        server.kill()
    for server in pair:
        shutil.rmtree(server.data_dir / "paddock")
        shutil.copytree(server.home / "copy", server.data_dir / "paddock")
        server.start()
    wait_for_pair(pair)
    set_often(pair[0], b"the majority's value", other)

    third.send_signal(signal.SIGCONT) if frozen else third.start()

    def third_answers():
        try:
            return value_of(third)
        except OSError:
            return None

    assert wait_until(third_answers, "the third to serve", 30) == b"the majority's value"
    assert kept_aside(third, b"a forgotten value")
    wait_for_pair(pair)
    assert [value_of(server) for server in pair] == [b"the majority's value"] * 2
    assert not any(kept_aside(server, b"") for server in pair)


def test_one_restored_member_does_not_elect_the_member_that_was_not(make_ensemble):
    """Their last entries have one term, and the third is further ahead than digests are kept."""
    ensemble = make_ensemble(3)
    first, second, third = ensemble.servers
    fill(third, "/value", 0)
    for server in ensemble.servers:
        server.kill()
    for server in (first, second):
        shutil.copytree(server.data_dir / "paddock", server.home / "copy")
    ensemble.start()
    set_often(third, b"a forgotten value", 1500)
    for server in (third, first, second):
        server.kill()
    for server in (first, second):
        shutil.rmtree(server.data_dir / "paddock")
        shutil.copytree(server.home / "copy", server.data_dir / "paddock")
        server.start()
    wait_for_pair([first, second])
    set_often(first, b"the majority's value", 35)
    second.kill()
    third.start()
    logged(third, "differs from this server's")
    second.start()
    wait_until(lambda: kept_aside(third, b"a forgotten value"), "the third to set its data aside")
    ensemble.wait_serving()
    assert [value_of(server) for server in ensemble.servers] == [b"the majority's value"] * 3
    assert not kept_aside(first, b"") and not kept_aside(second, b"")


def fill_a_segment(server):
    with Client(server.port) as client:
        create(client, "/large")
        for data in [bytes(1_000_000)] * 18 + [b""]:
            client.call(Op.setData, "/large", data, -1)


@pytest.mark.parametrize("first_segment_is_gone", [False, True])
def test_a_log_volume_that_comes_back_is_not_taken_for_the_new_log(make_ensemble, first_segment_is_gone):
    ensemble = make_ensemble(3, {"snapCount": 100}, start=False)
    for server in ensemble.servers:
        server.configure({"dataLogDir": server.home / "log"})
    ensemble.start()
    leader, (remounted, stale) = ensemble.leader(), ensemble.followers()
    if first_segment_is_gone:
        fill_a_segment(leader)
    fill_past_snapshots(remounted, 3)
    remounted.stop()
    (remounted.home / "log").rename(remounted.home / "volume")
    ensemble.start()
    stale.stop()
    write_thirty(leader).drop()
    remounted.stop()
    leader.stop()
    shutil.rmtree(remounted.home / "log")
    (remounted.home / "volume").rename(remounted.home / "log")
    stale.start()
    remounted.start()
    wait_until(lambda: remounted.mode() or "is an older copy" in remounted.output())
    assert remounted.mode() == ""
    ensemble.start()
    assert [len(children(server, "/w")) for server in ensemble.servers] == [30] * 3


def test_reseed_keeps_the_segments_before_one_that_is_gone(make_ensemble, paddock):
    ensemble = make_ensemble()
    server = ensemble.servers[0]
    write_thirty(server).drop()
    fill_a_segment(server)
    server.stop()
    os.truncate(files(server, "log-0*")[1], 0)
    run(paddock, "reseed", server.config)
    ensemble.start()
    assert len(children(server, "/w")) == 30


def test_reseed_does_not_make_an_empty_server_of_one_that_has_lost_all(make_ensemble, paddock):
    server = make_ensemble().servers[0]
    server.stop()
    os.truncate(files(server, "log-0*")[0], 0)
    assert "nothing before that is left" in run(paddock, "reseed", server.config, status=3)


def test_damage_that_the_snapshot_covers_loses_nothing(make_ensemble):
    ensemble = make_ensemble(1, {"snapCount": 100})
    server = ensemble.servers[0]
    fill(server, "/old", 1, b"an old value")
    fill_past_snapshots(server, 2)
    write_thirty(server).drop()
    server.stop()
    damage(log_with(server, b"an old value"), b"an old value")
    for path in ("/later", "/last"):
        ensemble.start()
        assert children(server, "/old") == {"0"} and len(children(server, "/w")) == 30
        fill(server, path, 1)
        server.stop()


def test_a_flipped_bit_in_a_format_version_is_damage(make_ensemble):
    ensemble = make_ensemble(1, {"snapCount": 100})
    server = ensemble.servers[0]
    names = fill_past_snapshots(server, 2)
    server.stop()
    flip(files(server, "snapshot-*")[-1], 10)
    ensemble.start()
    assert names <= children(server, "/")
