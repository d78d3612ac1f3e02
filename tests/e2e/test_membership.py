"""Observers, reconfig, seeds, and forcing a new ensemble."""

import shutil
import subprocess

import pytest

from harness import wait_until
from harness.wire import OPEN, Change, Client, Err, Mode, Op
from members import RECONFIG, config_lines, line, list_only, reconfig, start_first
from programs import run
from serving import Load, children, create, fill, logged, refusal

pytestmark = pytest.mark.asan


def test_an_observer_serves_and_is_not_needed_for_a_quorum(make_ensemble):
    ensemble = make_ensemble(4, start=False)
    *voters, observer = ensemble.servers
    for server in ensemble.servers:
        server.configure({"server.4": f"{observer.peer_address}:observer"})
    ensemble.start()
    assert observer.mode() == "observer"
    with Load([observer]) as load:
        ensemble.leader().kill()
        load.progress()
        assert load.drops([observer]) == 0
    observer.kill()
    fill(ensemble.leader(), "/two-of-three", 1)


def start_newcomer(server):
    """A reconfig waits only 2 s for a link to it, and a start may take longer."""
    server.start()
    logged(server, "the ensemble has history and this server has none")


def test_reconfig_grows_and_shrinks_under_load_and_outlasts_restarts(make_ensemble, paddock):
    ensemble = make_ensemble(5, {**RECONFIG, "electionTimeoutMs": 5000}, start=False)
    first, second, third, fourth, fifth = ensemble.servers
    start_first(ensemble, 3)
    assert config_lines(first)[-1] == "version=100000000"
    hand_over = (paddock, "shell", "--server", first.address, "--auth", "super:secret", "leader", third.myid)
    wait_until(lambda: third.mode() == "leader" or run(*hand_over).returncode == 0, "the third to lead")
    start_newcomer(fourth)
    start_newcomer(fifth)
    with Load([first, second]) as load, Client(second.port) as watcher:
        watcher.call(Op.getData, "/zookeeper/config", True)
        reply = reconfig(first, joining=f"{line(fourth)},{line(fifth)}", version=1 << 32)
        assert reply.err == Err.Ok
        wait_until(fifth.mode)
        expected = [*map(line, ensemble.servers), f"version={reply.value[1].mzxid:x}"]
        assert reply.value[0].decode().split("\n") == expected == config_lines(fifth)
        assert watcher.read_event().type == Change.NodeDataChanged

        assert ensemble.leader() is third
        assert reconfig(third, joining=line(fourth, "observer"), leaving="3").err == Err.Ok
        load.progress()
        assert load.drops([first, second]) == 0
    wait_until(lambda: third.mode() == "", "the removed server to stop serving")

    for server in ensemble.servers:
        server.kill()
    for server in (first, fourth, fifth):  # Two of the three voters that are left, and the observer.
        server.start()
    ensemble.wait_serving()
    assert fourth.mode() == "observer"
    assert config_lines(fourth)[:-1] == [line(first), line(second), line(fourth, "observer"), line(fifth)]


def test_an_ensemble_of_one_grows_and_shrinks_back(make_ensemble):
    ensemble = make_ensemble(2, {**RECONFIG, "standaloneEnabled": "false"}, start=False)
    first, second = ensemble.servers
    start_first(ensemble, 1)
    fill(first, "/kept", 2)
    start_newcomer(second)
    assert reconfig(first, joining=line(second)).err == Err.Ok
    wait_until(second.mode)
    assert reconfig(second, members=line(second)).err == Err.Ok
    for server in ensemble.servers:
        server.kill()
    second.start()
    assert children(ensemble.leader(), "/kept") == {"0", "1"}


def test_a_bad_reconfig_is_refused_with_its_reason_and_changes_nothing(make_ensemble):
    ensemble = make_ensemble(4, RECONFIG, start=False)
    first, second, _, absent = ensemble.servers
    start_first(ensemble, 3)
    before = config_lines(first)
    with Client(first.port) as anonymous:
        assert anonymous.call(Op.reconfig, None, "3", None, -1).err == Err.NoAuth
    assert reconfig(first, leaving="3", version=7).err == Err.BadVersion
    for request, reason in (({"leaving": "2,3"}, "at least 2 must remain"), ({"leaving": "x"}, "not a server id"),
                            ({"joining": f"server.4={absent.peer_address}"}, "no client port"),
                            ({"joining": line(second).replace("server.2", "server.4")}, "refused a reconfig")):
        assert reconfig(first, **request).err == Err.BadArguments
        logged(first, reason)
    assert reconfig(first, joining=line(absent)).err == -13
    wait_until(lambda: any("must be running and reachable" in server.output() for server in ensemble.servers))
    assert config_lines(first) == before


def reseed(paddock, server):
    subprocess.run([paddock, "reseed", server.config], check=True, stdout=subprocess.DEVNULL)


def test_an_emptied_server_with_other_lines_joins_the_members_as_they_are(make_ensemble):
    ensemble = make_ensemble(4, start=False)
    three = start_first(ensemble, 3)
    three[0].kill()
    shutil.rmtree(three[0].data_dir / "paddock")
    list_only(three[:1], ensemble.servers)
    three[0].start()
    ensemble.wait_serving()
    assert config_lines(three[0])[:-1] == [line(server) for server in three]


@pytest.mark.parametrize("cloned", [False, True])
def test_a_standalone_server_seeds_the_ensemble_that_it_becomes(make_ensemble, cloned):
    ensemble = make_ensemble(3, start=False)
    first, *others = ensemble.servers
    list_only([first], [])
    first.start()
    fill(ensemble.leader(), "/kept", 30, bytes(50_000))
    first.stop()
    for server in others if cloned else []:
        shutil.copytree(first.data_dir / "paddock", server.data_dir / "paddock")
    first.start()
    holder = Client(ensemble.leader().port)
    create(holder, "/after-the-clone", mode=Mode.ephemeral)
    first.kill()

    list_only([first], ensemble.servers)
    ensemble.start()
    with holder.resume(others[1].port) as resumed:
        assert resumed.call(Op.getEphemerals, "/").value == (["/after-the-clone"],)
    for server in ensemble.servers:
        server.kill()
    ensemble.start()
    assert len(children(others[0], "/kept")) == 30


def test_one_survivor_forces_a_new_ensemble_and_the_old_members_are_kept_out(make_ensemble, paddock):
    ensemble = make_ensemble(3)
    survivor, lost, returning = ensemble.servers
    with Client(survivor.port) as client:
        create(client, "/kept")
    for server in ensemble.servers:
        server.stop()
    reseed(paddock, survivor)
    shutil.rmtree(lost.data_dir / "paddock")
    returning.start()
    survivor.start()
    logged(survivor, "still belongs to the ensemble that this server's seed replaces")
    returning.kill()
    shutil.rmtree(returning.data_dir / "paddock")
    ensemble.start()
    with Client(lost.port, last_zxid=client.last_zxid) as after:
        reply = after.call(Op.exists, "/kept", False)
    assert reply.err == Err.Ok and reply.zxid >> 32 > client.last_zxid >> 32


def test_stale_seeds_wait_for_a_majority_of_the_former_voters(make_ensemble, paddock):
    ensemble = make_ensemble(5)
    first, second, third, *_ = ensemble.servers
    first.stop()
    second.stop()
    fill(ensemble.leader(), "/kept", 30)
    for server in ensemble.servers:
        server.stop()
    for server in ensemble.servers:
        reseed(paddock, server)
    list_only([first, second, third], [first, second, third])
    first.start()
    second.start()
    wait_until(lambda: first.mode() or "1 more of the former voters" in first.output() + second.output())
    assert (first.mode(), second.mode()) == ("", "")
    third.start()
    ensemble.wait_serving()
    assert len(children(first, "/kept")) == 30


def test_seeds_from_a_majority_of_the_former_voters_bootstrap_without_the_rest(make_ensemble, paddock):
    ensemble = make_ensemble(3)
    fill(ensemble.leader(), "/kept", 3)
    for server in ensemble.servers:
        server.stop()
    for server in ensemble.servers[:2]:
        reseed(paddock, server)
        server.start()
    assert len(children(ensemble.leader(), "/kept")) == 3


def bootstrap_beside_a_standalone_server(ensemble):
    """The first has data and runs alone, while the other two bootstrap an ensemble of three."""
    first, *others = ensemble.servers
    list_only([first], [])
    first.start()
    fill(ensemble.leader(), "/kept", 30, bytes(50_000))
    for server in others:
        server.start()
    wait_until(lambda: all(server.mode() for server in others), "two of three to bootstrap")
    list_only([first], ensemble.servers)
    return first, others


def test_an_unused_tree_gives_way_to_data_that_comes_late(make_ensemble):
    ensemble = make_ensemble(3, start=False)
    first, others = bootstrap_beside_a_standalone_server(ensemble)
    idler = Client(others[0].port)
    assert idler.call(Op.exists, "/kept", False).err == Err.NoNode
    first.stop()
    first.start()
    wait_until(lambda: first.mode() or not first.running())
    for _ in range(2):
        ensemble.start()
        assert [len(children(server, "/kept")) for server in ensemble.servers] == [30] * 3
        assert idler.resume().handshake.timeout_ms == 0
        for server in ensemble.servers:
            server.kill()


def test_a_tree_that_was_written_to_stays_and_the_late_data_is_kept(make_ensemble, paddock):
    ensemble = make_ensemble(3, start=False)
    first, others = bootstrap_beside_a_standalone_server(ensemble)
    fill(others[0], "/newer", 1)
    first.stop()
    status, said = refusal(first)
    assert status == 1 and "clients have written to it" in said
    assert children(others[1], "/") == {"zookeeper", "newer"}

    for server in others:  # As the message says.
        server.stop()
        shutil.rmtree(server.data_dir / "paddock")
    reseed(paddock, first)
    ensemble.start()
    assert len(children(others[1], "/kept")) == 30


def test_a_tree_that_was_emptied_again_stays_too(make_ensemble):
    first, others = bootstrap_beside_a_standalone_server(make_ensemble(3, start=False))
    with Client(others[0].port) as client:  # Its number must never be given out again.
        assert client.call(Op.create, "/job-", b"", OPEN, Mode.ephemeralSequential).err == Err.Ok
    first.stop()
    status, said = refusal(first)
    assert status == 1 and "clients have written to it" in said


def test_a_late_seed_waits_for_a_majority_of_the_former_voters(make_ensemble, paddock):
    ensemble = make_ensemble(6, start=False)
    stale, current, lost, *empty = ensemble.servers
    list_only([stale, current, lost], [stale, current, lost])
    list_only(empty, [stale, current, *empty])
    for server in (stale, current, lost):
        server.start()
    wait_until(lambda: stale.mode() and current.mode() and lost.mode())
    stale.stop()
    wait_until(lambda: "leader" in (current.mode(), lost.mode()))
    fill(current, "/kept", 30)
    for server in (stale, current, lost):
        server.stop()
        reseed(paddock, server)
    for server in empty:
        server.start()
    wait_until(lambda: all(server.mode() for server in empty), "three of five to bootstrap")
    list_only([stale, current], [stale, current, *empty])
    stale.start()
    wait_until(lambda: stale.mode() or "it may have newer data" in stale.output())
    current.start()
    wait_until(lambda: all(server.mode() for server in (stale, current, *empty)))
    assert len(children(stale, "/kept")) == 30


def test_copies_of_a_standalone_server_wait_for_it(make_ensemble):
    ensemble = make_ensemble(3, start=False)
    original, *copies = ensemble.servers
    list_only([original], [])
    original.start()
    ensemble.wait_serving()
    original.stop()
    for server in copies:
        shutil.copytree(original.data_dir / "paddock", server.data_dir / "paddock")
    original.start()
    fill(ensemble.leader(), "/kept", 30)
    for server in copies:
        server.start()
    wait_until(lambda: copies[0].mode() or "so it takes all voters" in copies[0].output())
    original.stop()
    list_only([original], ensemble.servers)
    ensemble.start()
    assert [len(children(server, "/kept")) for server in ensemble.servers] == [30] * 3


def test_a_late_seed_does_not_wait_for_an_observer_that_has_never_run(make_ensemble):
    ensemble = make_ensemble(4, start=False)
    first, *pair, observer = ensemble.servers
    for server in ensemble.servers:
        server.configure({f"server.{observer.myid}": f"{observer.peer_address}:observer"})
    settings = dict(first.settings)
    list_only([first], [])
    first.start()
    fill(ensemble.leader(), "/kept", 3)
    for server in pair:
        server.start()
    wait_until(lambda: all(server.mode() for server in pair), "two of three to bootstrap")
    first.stop()
    first.configure(settings)
    first.start()
    wait_until(first.mode)
    assert len(children(first, "/kept")) == 3
