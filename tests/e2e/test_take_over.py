"""Starting on Apache ZooKeeper's files, which here are recorded ones, and choosing between its data and ours."""

import shutil
import signal
import socket
import subprocess
from contextlib import contextmanager
from itertools import count

import pytest

from harness import APACHE, HOST, wait_until
from harness.wire import Client, Err, Op, digest
from moving import SAMPLES, SUPER, empty, files, flip, plant, plant_stale, run, seen, stop_all, tree, zxid
from serving import children, create, fill, logged, refusal

TREE, SESSIONS = seen("apache-3.8.0")
TAKING = "taking over Apache ZooKeeper's data"


@pytest.fixture
def lone(make_ensemble):
    return make_ensemble(start=False)


@pytest.fixture
def trio(make_ensemble):
    return make_ensemble(3, start=False)


@pytest.mark.parametrize("sample", ["apache-3.4.14", "apache-3.8.0", "apache-3.9.4"])
@pytest.mark.asan
def test_it_happens_once_and_exactly(lone, sample):
    [server], (nodes, sessions) = lone.servers, seen(sample)
    plant(server, sample)
    before = files(server.home, "*/version-2/*")
    lone.start()
    assert tree(server) == nodes
    for session in sessions:
        client = Client(server.port, **session)
        assert client.handshake.session_id == session["session_id"]
        assert client.call(Op.getEphemerals, "/kept").value[0]
        client.drop()
    fill(server, "/later", 1)
    server.kill()
    lone.start()
    assert children(server, "/later") == {"0"}
    assert server.output().count(TAKING) == 1
    assert files(server.home, "*/version-2/*") == before


@pytest.mark.parametrize("best", [0, 2])
def test_neither_an_empty_nor_a_stale_member_wins(trio, best):
    ahead, stale, blank = trio.servers[best:] + trio.servers[:best]
    plant(ahead)
    plant_stale(stale)
    plant(blank, without=("log.*", "snapshot.[1-9]*", "*Epoch"))
    # It lost, but a client may have seen the first zxid of an epoch that it began.
    (stale.data_dir / "version-2/acceptedEpoch").write_text("9")
    stale.start()
    blank.start()
    logged(stale, "waiting to bootstrap the ensemble")
    trio.start()
    assert [tree(server) for server in trio.servers] == [TREE] * 3
    with Client(blank.port, last_zxid=9 << 32, **SESSIONS[0]) as client:
        assert client.handshake.session_id == SESSIONS[0]["session_id"]


@pytest.mark.apache
def test_fewer_servers_wait_for_a_majority_of_apaches_voters(make_ensemble, trio):
    """One Apache stands in for five, whose files would name them in /zookeeper/config."""
    [apache] = make_ensemble(1, {"DigestAuthenticationProvider.superDigest": digest(SUPER)}, kind=APACHE).servers
    five = "".join(f"server.{n}=zk{n}:2888:3888:participant\n" for n in range(1, 6)) + "version=0"
    with Client(apache.port) as client:
        client.call(Op.auth, 0, "digest", SUPER.encode())
        assert client.call(Op.setData, "/zookeeper/config", five.encode(), -1).err == Err.Ok
    for server, writes in zip(trio.servers, (0, 0, 30)):
        fill(apache, f"/from{server.myid}", writes)
        shutil.copytree(apache.data_dir / "version-2", server.data_dir / "version-2")
    first, second, _ = trio.servers
    first.start()
    second.start()
    wait_until(lambda: first.mode() or "1 more of the former voters" in first.output() + second.output())
    assert (first.mode(), second.mode()) == ("", "")
    trio.start()
    assert len(children(first, "/from3")) == 30


@pytest.mark.asan
def test_damage_stops_it_and_is_never_taken_for_no_data(lone):
    [server] = lone.servers
    plant(server)
    flip(server.home / "log/version-2/log.300000083", 1500)
    for _ in range(2):
        status, said = refusal(server)
        assert status == 3 and "log.300000083" in said and "offset" in said
    plant(server)
    lone.start()
    assert tree(server) == TREE


@pytest.mark.parametrize("lost", [
    ("log.2000000c8", "snapshot.2000000[cd]*", "snapshot.3*", "log.3000000[38b]?"),  # an epoch's last log
    ("log.2000000c8", "snapshot.2000000dd*", "*.3000000*")])  # the last of all, part of which the snapshot shows
@pytest.mark.asan
def test_a_lost_log_that_leaves_no_gap_stops_it_until_the_operator_accepts_that(paddock, lone, lost):
    [server] = lone.servers
    plant(server, without=lost)
    for _ in range(2):
        status, said = refusal(server)
        assert status == 3 and f"a log may be missing from {server.home}/log/version-2" in said
    run(paddock, "choose", "apache", server.config)
    lone.start()
    assert "kept" in children(server, "/")


def test_a_tree_that_fails_apaches_digest_stops_it_until_the_operator_accepts_that(paddock, lone):
    [server] = lone.servers
    plant(server, without=("snapshot.[1-9]*", "log.[23]*", "log.1000000[4a]?"))
    log = server.home / "log/version-2/log.100000001"
    contents, end = log.read_bytes(), 16
    for _ in range(4):  # The third record sets the root's data, pipelined behind a create.
        end += 13 + int.from_bytes(contents[end + 8:end + 12], "big")
    log.write_bytes(contents[:end])
    status, said = refusal(server)
    assert status == 3 and "differs from the digest" in said and "`paddock choose apache " in said
    assert "differs from the digest" in run(paddock, "choose", "apache", server.config)
    lone.start()
    assert "kept" in children(server, "/")


@contextmanager
def unmounted(server, keeps_folder=False):
    """Its dataLogDir is an empty folder meanwhile, or holds only an empty version-2."""
    logs = server.home / "log/version-2"
    logs.rename(server.home / "elsewhere")
    if keeps_folder:
        logs.mkdir()
    yield
    (server.home / "elsewhere").rename(logs)


YOUNG = ("snapshot.[1-9]*",)  # Apache has taken no snapshot since its first start, so all writes are in the logs.


@pytest.mark.parametrize("size, without, keeps_folder", [
    (1, (), False), (1, (), True), (1, YOUNG, False), (1, YOUNG, True),
    (3, (), False), (3, (), True), (3, YOUNG, False)])
@pytest.mark.asan
def test_an_empty_log_folder_stops_it_until_the_logs_are_back(paddock, make_ensemble, size, without, keeps_folder):
    ensemble = make_ensemble(size, start=False)
    server = ensemble.servers[0]
    for each in ensemble.servers:
        plant(each, without=without)
    with unmounted(server, keeps_folder):
        status, said = refusal(server)
        assert status == 3 and "no log" in said and f"{server.home}/log/version-2" in said
        assert keeps_folder or "no log" in run(paddock, "inspect", server.config, status=1)
    ensemble.start()
    assert tree(server) == TREE


@pytest.mark.parametrize("without", [(), YOUNG])
def test_the_operator_may_do_without_the_logs_and_is_asked_if_they_return(paddock, lone, without):
    [server] = lone.servers
    plant(server, without=without)
    with unmounted(server):
        assert "no log" in run(paddock, "choose", "apache", server.config)
        lone.start()
        assert ("kept" in children(server, "/")) == (without != YOUNG)
        server.stop()
    assert "have changed" in refusal(server)[1]


def test_logs_that_end_before_the_snapshot_stop_a_standalone_server(lone):
    [server] = lone.servers
    plant(server, without=("log.[23]*", "snapshot.3*", "snapshot.2000000[a-f]*"))
    status, said = refusal(server)
    assert status == 3 and "the logs end at 0x1000000" in said


def test_a_take_over_that_was_cut_short_does_not_go_on_without_the_logs(lone):
    [server] = lone.servers
    plant(server)
    subprocess.run(["strace", "-P", server.data_dir / "paddock/seed.tmp", "-e", "inject=fdatasync:signal=KILL",
                    *server.command()], capture_output=True, timeout=60)
    assert "cut short" in run(server.program, "choose", "paddock", server.config, status=3)
    with unmounted(server):
        status, said = refusal(server)
    assert status == 3 and "no log" in said
    lone.start()
    assert tree(server) == TREE


def test_an_apache_that_never_stored_a_write_counts_as_none(lone):
    [server] = lone.servers
    plant(server, without=("log.*", *YOUNG, "*Epoch"))
    server.configure({"dataLogDir": None})
    lone.start()
    assert children(server, "/") == {"zookeeper"} and TAKING not in server.output()


def test_a_crash_at_any_sync_is_harmless(lone):
    [server] = lone.servers
    plant(server)
    crashes = 0
    for call in ("fsync", "fdatasync"):
        for nth in count(1):
            empty(server)
            (server.data_dir / "paddock-handover").unlink(missing_ok=True)
            with socket.create_server((HOST, server.port)):  # ends the run in which no sync is left to crash at
                crashed = subprocess.run(["strace", "-e", f"inject={call}:signal=KILL:when={nth}", *server.command()],
                                         capture_output=True, timeout=60)
            if crashed.returncode != -signal.SIGKILL:
                break
            if b"storing them" not in crashed.stderr:
                continue
            crashes += 1
            if crashes == 3:  # The record says that it has begun.
                assert "cut short" in run(server.program, "choose", "paddock", server.config, status=3)
            lone.start()
            assert tree(server) == TREE, (call, nth)
            server.kill()
    assert crashes >= 6


def test_a_start_beside_a_running_apache_does_no_harm(lone):
    [server] = lone.servers
    plant_stale(server)
    with socket.create_server((HOST, server.port)):
        assert refusal(server)[0] == 1
    plant(server)
    lone.start()
    assert tree(server) == TREE


@pytest.mark.parametrize("keeps_record", [True, False])
def test_an_emptied_member_rejoins(trio, keeps_record):
    for server in trio.servers:
        plant(server)
    trio.start()
    server = trio.servers[2]
    fill(server, "/later", 1)
    server.stop()
    empty(server)
    if not keeps_record:
        (server.data_dir / "paddock-handover").unlink()
    trio.start()
    assert children(server, "/later") == {"0"}


def test_an_emptied_majority_bootstraps_nothing(trio):
    for server in trio.servers:
        plant(server)
    trio.start()
    survivor, *emptied = trio.servers
    fill(survivor, "/later", 1)
    stop_all(trio)
    for server in emptied:
        empty(server)
        server.start()
    for server in emptied:
        logged(server, "`paddock choose apache ")
    with pytest.raises(TimeoutError):
        trio.wait_serving(timeout=2.5)  # A bare majority bootstraps after 1.5 s.
    run(survivor.program, "reseed", survivor.config)
    trio.start()
    assert children(emptied[0], "/later") == {"0"}


def test_an_emptied_lone_server_asks(paddock, lone):
    [server] = lone.servers
    plant(server)
    lone.start()
    shown = zxid(server)
    server.stop()
    empty(server)
    status, said = refusal(server)
    assert status == 3 and "`paddock restore " in said and f"`paddock choose apache {server.config}`" in said
    run(paddock, "choose", "apache", server.config)
    lone.start()
    assert tree(server) == TREE and zxid(server) >> 32 > shown >> 32


@pytest.mark.parametrize("size", [1, 3])
@pytest.mark.parametrize("choice", ["apache", "paddock"])
@pytest.mark.asan
def test_after_apache_has_written_more_the_operator_chooses(paddock, make_ensemble, size, choice):
    ensemble = make_ensemble(size, start=False)
    first = ensemble.servers[0]
    for server in ensemble.servers:
        plant_stale(server)
    ensemble.start()
    with Client(first.port) as client:
        create(client, "/ours")
    ours = tree(first)
    stop_all(ensemble)
    for server in ensemble.servers:
        plant(server)
        status, said = refusal(server)
        assert status == 3 and all(f"`paddock choose {each} {server.config}`" in said for each in ("apache", "paddock"))
        assert "paddock choose" in run(paddock, "export", server.config, status=3)
        run(paddock, "choose", choice, server.config)
    for _ in range(2):
        ensemble.start()
        assert tree(first) == (TREE if choice == "apache" else ours)
        assert zxid(first) >= 4 << 32  # Both had reached epoch 3.
        stop_all(ensemble)
    if choice == "apache":
        [kept] = first.data_dir.glob("paddock-*.backup")
        assert "\n/ours\t" in run(paddock, "inspect", "--nodes", kept)


def test_removing_apaches_files_later_changes_nothing(lone):
    [server] = lone.servers
    plant(server)
    lone.start()
    server.stop()
    for folder in server.home.glob("*/version-2"):
        shutil.rmtree(folder)
    lone.start()
    assert tree(server) == TREE


@pytest.mark.asan
def test_an_export_to_another_folder_makes_the_next_start_ask(paddock, lone, tmp_path):
    [server] = lone.servers
    plant(server)
    lone.start()
    assert "stop the server first" in run(paddock, "export", server.config, tmp_path, status=3)
    server.stop()
    assert "extendedTypesEnabled" in run(paddock, "export", server.config, tmp_path)
    assert "already holds" in run(paddock, "export", server.config, tmp_path, status=3)
    status, said = refusal(server)
    assert status == 3 and "was exported" in said
    assert "from before the export" in run(paddock, "choose", "apache", server.config, status=3)
    run(paddock, "choose", "paddock", server.config)
    lone.start()
    assert tree(server) == TREE


@pytest.mark.parametrize("size, above", [(1, 0), (1, 1 << 50), (3, 0)])
def test_after_an_export_to_another_folder_the_zxid_passes_apaches(paddock, make_ensemble, tmp_path, size, above):
    ensemble = make_ensemble(size)
    first = ensemble.servers[0]
    fill(first, "/ours", 2)
    ours = tree(first)
    stop_all(ensemble)
    for server in ensemble.servers:
        said = run(paddock, "export", "--zxid-above", above, server.config, tmp_path / str(server.port))
        assert ("Export on every member, and do not copy" in said) == (size > 1)
    exported = max(int(path.suffix[1:], 16) for path in tmp_path.glob("*/version-2/snapshot.*"))
    for server in ensemble.servers:
        assert "was exported" in refusal(server)[1]
        run(paddock, "choose", "paddock", server.config)
    ensemble.start()
    assert tree(first) == ours
    shown = exported + (1000 << 32)  # Each of Apache's elections takes an epoch.
    with Client(first.port, last_zxid=shown) as client:
        assert client.call(Op.sync, "/").zxid > shown


def test_a_member_that_alone_exported_rejoins_once_emptied(paddock, trio, tmp_path):
    trio.start()
    server = trio.servers[2]
    fill(server, "/ours", 1)
    server.stop()
    run(paddock, "export", server.config, tmp_path)
    empty(server)
    trio.start()
    assert children(server, "/ours") == {"0"}


def test_an_export_in_place_does_not_undo_one_to_another_folder(paddock, lone, tmp_path):
    [server] = lone.servers
    lone.start()
    server.stop()
    run(paddock, "export", server.config, tmp_path)
    run(paddock, "export", server.config)
    status, said = refusal(server)
    assert status == 3 and "was exported" in said


@pytest.mark.parametrize("exports_again", [False, True])
def test_an_export_that_is_carried_off_makes_the_next_start_ask(paddock, lone, tmp_path, exports_again):
    [server] = lone.servers
    lone.start()
    server.stop()
    run(paddock, "export", "--zxid-above", 1 << 50, server.config)
    shutil.move(server.data_dir / "version-2", tmp_path)
    if exports_again:
        run(paddock, "export", "--zxid-above", 1 << 50, server.config)
    status, said = refusal(server)
    assert status == 3 and "was exported" in said
    run(paddock, "choose", "paddock", server.config)
    lone.start()
    assert zxid(server) > (1 << 50) + (1000 << 32)


def test_a_link_to_the_data_folder_is_no_other_folder(paddock, lone, tmp_path):
    [server] = lone.servers
    plant(server)
    lone.start()
    server.stop()
    (tmp_path / "link").symlink_to(server.data_dir)
    assert "Moved Apache's older files" in run(paddock, "export", server.config, tmp_path / "link")
    lone.start()
    assert tree(server) == TREE


@pytest.mark.asan
def test_an_export_that_apache_never_ran_on_stops_nothing(paddock, lone):
    [server] = lone.servers
    plant(server)
    lone.start()
    server.stop()
    for _ in range(2):
        run(paddock, "export", server.config)
    for name in ("data", "log"):
        oldest = min((server.home / name).glob("version-2.before-*"))
        assert {path.name for path in oldest.iterdir()} == {
            path.name for path in (SAMPLES / "apache-3.8.0" / name / "version-2").iterdir()}
    lone.start()
    assert tree(server) == TREE
    server.stop()
    shutil.rmtree(server.data_dir / "version-2")
    lone.start()
