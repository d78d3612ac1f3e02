"""Changing the members as Helm charts and Ansible do: edited server lines, and restarts one by one."""

import json
import shutil
import signal

import pytest

from harness import APACHE, wait_until
from harness.wire import Err, kept_awake
from members import RECONFIG, config_lines, line, list_only, reconfig, start_first
from programs import run
from serving import Load, children, fill, logged, refusal

pytestmark = pytest.mark.asan


def restart_on(server, members, observers=()):
    server.stop()
    list_only([server], members)
    server.configure(dict(line(each, "observer").split("=") for each in observers))
    server.start()


def roll(servers, members, observers=()):
    """As an orchestrator does, it waits for each to be ready before it goes on."""
    for server in servers:
        restart_on(server, members, observers)
        wait_until(server.mode, f"server {server.myid} to serve")


def status(paddock, server):
    return run(paddock, "status", server.config).stdout


def await_config(server, members):
    """A server counts a change of members once that is in its log, and the node shows it once it is applied."""
    lines = [line(member) for member in members]
    wait_until(lambda: config_lines(server)[:-1] == lines, f"server {server.myid} to show {lines}")


def await_members(paddock, members):
    for server in members:
        wait_until(lambda: "Pending" not in (said := status(paddock, server)) and "Mode: " in said, "the change")
        await_config(server, members)


def test_three_grow_to_five_and_shrink_back(make_ensemble, paddock, kind):
    ensemble = make_ensemble(5, {"tickTime": 500}, kind=kind, start=False)
    first, second, third, fourth, fifth = everyone = ensemble.servers
    apaches = [server.port for server in everyone if kind == APACHE]
    three = start_first(ensemble, 3)
    with kept_awake(apaches):
        fill(first, "/kept", 3)
    if kind == APACHE:  # Its new servers need not serve before the old ones know them.
        for server in fourth, fifth:
            restart_on(server, everyone)
    else:
        roll([fourth, fifth], everyone)
        assert children(fifth, "/kept") == {"0", "1", "2"} and fifth.mode() == "observer"
        fill(fourth, "/through-a-new-server", 1)
        wait_until(lambda: "It takes these lines on 2 of the 3 voters, and they are on 0" in status(paddock, first))
    roll([second, first, third], everyone)
    ensemble.wait_serving()
    if kind != APACHE:
        await_members(paddock, everyone)
    first.kill()
    second.kill()
    with kept_awake(apaches):
        fill(ensemble.leader(), "/three-of-five", 1)

    ensemble.start()
    fourth.kill()
    fifth.kill()
    roll([third, first, second], three)
    if kind != APACHE:
        await_members(paddock, three)
    third.kill()
    with kept_awake(apaches):
        assert children(ensemble.leader(), "/three-of-five") == {"0"}
        fill(ensemble.leader(), "/two-of-three", 1)
    if kind != APACHE:  # Their volumes were kept.
        roll([fifth], everyone)
        assert children(fifth, "/two-of-three") == {"0"}


def test_an_id_is_replaced_and_an_observer_becomes_a_voter_under_load(make_ensemble, paddock):
    ensemble = make_ensemble(4, start=False)
    first, second, third, fourth = ensemble.servers
    start_first(ensemble, 3)
    # So the new server's lines do not name the leader.
    wait_until(lambda: run(paddock, "shell", "--config", third.config, "leader", 3).returncode == 0)
    roll([fourth], [first, second, fourth])
    with Load([fourth]) as load:
        roll([first, second], [first, second, fourth])
        await_members(paddock, [first, second, fourth])
        load.progress()
    wait_until(lambda: third.mode() == "", "the replaced server to stop serving")

    roll([third, first, second, fourth], ensemble.servers, observers=[third])
    wait_until(lambda: line(third, "observer") in config_lines(first), "an observer")
    roll([fourth, third, first], ensemble.servers)
    wait_until(lambda: third.mode() in ("follower", "leader"), "a voter")
    await_config(second, ensemble.servers)


def test_an_edit_that_is_rolled_back_changes_nothing(make_ensemble, paddock):
    ensemble = make_ensemble(5, start=False)
    three = start_first(ensemble, 3)
    roll([ensemble.servers[3], three[0], three[1]], ensemble.servers)
    wait_until(lambda: "5 cannot be reached" in status(paddock, three[2]), "the reason")
    [shown] = json.loads(run(paddock, "status", "--json", three[2].config).stdout)["servers"]
    assert "5 cannot be reached" in shown["pendingMembers"]
    ensemble.servers[3].kill()
    roll(three[:2], three)
    await_members(paddock, three)
    assert not any("the members are now" in server.output() for server in three)


@pytest.mark.parametrize("order", ["new first", "old first"])
@pytest.mark.parametrize("standalone", ["true", "false"])
def test_one_grows_to_three(make_ensemble, paddock, standalone, order):
    ensemble = make_ensemble(3, {"standaloneEnabled": standalone}, start=False)
    first, *others = ensemble.servers
    start_first(ensemble, 1)
    fill(first, "/kept", 2)
    if order == "old first":
        restart_on(first, ensemble.servers)
    for server in others:
        restart_on(server, ensemble.servers)
    wait_until(lambda: all(server.mode() for server in others), "the new servers to be ready")
    if order == "new first":
        roll([first], ensemble.servers)
    await_members(paddock, ensemble.servers)
    first.kill()
    assert children(ensemble.leader(), "/kept") == {"0", "1"}


def test_new_servers_bootstrap_nothing_beside_an_old_one_that_hangs(make_ensemble):
    ensemble = make_ensemble(3, {"standaloneEnabled": "false"}, start=False)
    first, *others = ensemble.servers
    start_first(ensemble, 1)
    fill(first, "/kept", 1)
    first.send_signal(signal.SIGSTOP)
    for server in others:
        restart_on(server, ensemble.servers)
    wait_until(lambda: others[0].mode() or "it does not answer" in others[0].output(), "its patience to end")
    assert "server 1 runs and may have data" in others[0].output()
    first.send_signal(signal.SIGCONT)
    ensemble.wait_serving()
    assert children(others[1], "/kept") == {"0"}


@pytest.mark.parametrize("lines_left", [1, 0])
def test_three_shrink_to_one(make_ensemble, paddock, lines_left):
    ensemble = make_ensemble(3, start=False)
    first, second, third = start_first(ensemble, 3)
    fill(first, "/kept", 2)
    copies = [server.data_dir / "paddock" / "server-lines" for server in ensemble.servers]
    wait_until(lambda: all(copy.exists() for copy in copies), "the copies of the lines")
    roll([first], [first][:lines_left])
    restart_on(second, [first])
    await_members(paddock, [first])
    second.kill()
    third.kill()
    fill(first, "/alone", 1)
    wait_until(lambda: not copies[0].exists(), "the copy to go")
    roll([first], [first][:lines_left])
    assert first.mode() == "standalone" and children(first, "/") == {"zookeeper", "kept", "alone"}


def test_one_that_is_left_alone_names_the_command(make_ensemble, paddock, tmp_path):
    ensemble = make_ensemble(3)
    first = ensemble.servers[0]
    fill(first, "/kept", 2)
    wait_until((first.data_dir / "paddock" / "server-lines").exists, "the copy of the lines")
    for server in ensemble.servers:
        server.stop()
    restart_on(first, [])
    logged(first, "`paddock reseed`")
    said = status(paddock, first)
    assert "2, 3 cannot be reached" in said and "`paddock reseed`" in said and "no quorum" in said
    first.stop()

    shutil.copytree(first.data_dir, tmp_path / "trial")  # A copy must never call the real ensemble.
    first.configure({"dataDir": tmp_path / "trial"})
    assert "the data is an ensemble member's" in refusal(first)[1]

    first.configure({"dataDir": first.data_dir})
    assert run(paddock, "reseed", first.config).returncode == 0
    roll([first], [])
    assert first.mode() == "standalone" and children(first, "/kept") == {"0", "1"}


def test_lines_that_lag_behind_a_reconfig_undo_nothing_and_edited_ones_count(make_ensemble, paddock):
    ensemble = make_ensemble(4, RECONFIG, start=False)
    first, second, third, fourth = ensemble.servers
    three = start_first(ensemble, 3)
    roll([fourth], ensemble.servers)
    assert reconfig(first, joining=line(fourth)).err == Err.Ok
    for server in three:  # On the rewritten files, and then on those that a template brings back.
        wait_until(lambda: "dynamicConfigFile" in server.config.read_text(), "the rewrite")
        server.stop()
        server.start()
        wait_until(server.mode)
    roll(three, three)
    await_members(paddock, ensemble.servers)
    assert not any("the members are now 1, 2, 3\n" in server.output() for server in three)

    version = config_lines(first)[-1]
    third.kill()
    roll([first, second, fourth], [first, second, fourth])
    wait_until(lambda: config_lines(first)[-1] != version, "the stored members to follow")
    await_members(paddock, [first, second, fourth])


def test_a_standalone_file_does_not_open_a_members_peer_ports_unprotected(make_ensemble):
    first = make_ensemble(3).servers[0]
    copy = first.data_dir / "paddock" / "server-lines"
    wait_until(copy.exists, "the copy of the lines")
    first.stop()
    copy.write_text(copy.read_text() + "sslQuorum=true\n")  # As a member with TLS writes it.
    first.configure({key: None for key in first.settings if key.startswith("server.")})
    status, said = refusal(first)
    assert status == 2 and "sslQuorum" in said and "still a member" in said


def test_a_reconfig_from_older_lines_removes_nobody_unasked(make_ensemble):
    ensemble = make_ensemble(4, RECONFIG, start=False)
    first, second, third, fourth = ensemble.servers
    start_first(ensemble, 3)
    assert reconfig(first, joining=line(third)).err == Err.Ok
    for server in first, second:
        wait_until(lambda: "dynamicConfigFile" in server.config.read_text(), "the rewrite")
    third.kill()  # So the version stays, and with it the stored lines.
    roll([fourth, first, second], ensemble.servers)
    logged(first, "the members are now 1, 2, 3, 4\n")
    ensemble.wait_serving()
    assert reconfig(first, leaving="3").err == Err.NewConfigNoQuorum
    assert not any("the members are now 1, 2\n" in server.output() for server in (first, second))
