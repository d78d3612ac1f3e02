"""backup, restore and inspect, and the committed samples that pin the formats."""

import os
import shutil
import subprocess

import pytest

from harness import HOST, free_port, wait_until
from harness.certificates import Authority
from harness.wire import Client, Mode, Op, digest, frame, pack
from moving import SAMPLES, SUPER, empty, files, flip, plant, plant_stale, run, seen, stop_all, tree, zxid
from serving import Load, children, create, fill, logged

WITH_SUPER = {"DigestAuthenticationProvider.superDigest": digest(SUPER)}
SAMPLE, SAMPLE_TREE = SAMPLES / "server-1", seen("server-1")[0]
BACKUP_OPCODE, BEGIN, NEXT = 0x50444b01, 0, 1
WAIT, PART, CHUNK, END, FAILED = range(5)


@pytest.fixture(scope="module")
def shared(make_module_ensemble):
    return make_module_ensemble(1, WITH_SUPER).servers[0]


@pytest.fixture
def backup(tmp_path):
    return tmp_path / "backup"


@pytest.fixture
def restored(paddock, make_ensemble):
    def restore(*arguments, **options):
        ensemble = make_ensemble(start=False)
        run(paddock, "restore", *arguments, ensemble.servers[0].config, **options)
        ensemble.start()
        return ensemble.servers[0]
    return restore


def paths(paddock, *source):
    return {line.split("\t")[0] for line in run(paddock, "inspect", "--nodes", *source).splitlines() if "\t" in line}


def ask(client, request, key=None):
    client.write(frame(pack("iiib", 1, BACKUP_OPCODE, request, key)))
    _, _, err, body = client.read_frame().read_last("iqib")
    assert err == 0
    return body[0], body[1:]


def super_client(server):
    client = Client(server.port)
    client.call(Op.auth, 0, "digest", SUPER.encode())
    return client


@pytest.mark.asan
def test_it_holds_every_acknowledged_write_and_drops_no_client(paddock, make_ensemble, backup):
    ensemble = make_ensemble(3, WITH_SUPER)
    with Load(ensemble.servers) as load:
        for server in ensemble.servers:
            for rights in (["--server", server.address, "--auth", SUPER], ["--config", server.config]):
                before = {f"/load/{name}" for writer in load.writers.values() for name in list(writer.acknowledged)}
                run(paddock, "backup", *rights, backup)
                saved = {path for path in paths(paddock, backup) if path.startswith("/load/")}
                assert before <= saved
                assert sorted(int(path[-10:]) for path in saved) == list(range(len(saved)))
        assert load.drops(ensemble.servers) == 0
    assert backup.stat().st_mode & 0o077 == 0


def test_a_restored_ensemble_expires_old_clients_and_raises_tokens(paddock, make_ensemble, backup):
    ensemble = make_ensemble(3, {"jute.maxbuffer": 4_000_000})
    first = ensemble.servers[0]
    client = Client(first.port)
    create(client, "/large", bytes(range(256)) * 8000)
    fill(first, "/many", 600, bytes(2000))
    create(client, "/held", mode=Mode.ephemeral)
    run(paddock, "backup", "--config", first.config, backup)
    saved = [line for line in tree(first) if not line.startswith(("/ ", "/held "))]

    stop_all(ensemble)
    for server in ensemble.servers:
        run(paddock, "reseed", server.config)  # The old ensemble goes on, into a later epoch.
    ensemble.start()
    client = client.resume()
    create(client, "/lost")

    for _ in range(2):
        shown = zxid(first)
        stop_all(ensemble)
        for server in ensemble.servers:
            before = files(server.data_dir)
            assert "overwrites nothing" in run(paddock, "restore", backup, server.config, status=3)
            assert files(server.data_dir) == before
            empty(server)
            run(paddock, "restore", backup, server.config)
        ensemble.start()
        assert [tree(server)[1:] for server in ensemble.servers] == [saved] * 3
        assert client.resume(last_zxid=shown).handshake.timeout_ms == 0
        assert shown < zxid(first) < 2**53


def test_the_zxid_can_be_set_further_on(paddock, restored):
    assert zxid(restored("--zxid-above", "0x7000000000000000", SAMPLE / "backup")) > 0x7000000000000000
    for wrong in ("-1", "1a", "0x8000000000000000"):
        assert "is no zxid" in run(paddock, "restore", f"--zxid-above={wrong}", "backup", "zoo.cfg", status=2)
    assert "needs a value" in run(paddock, "restore", "--zxid-above=", "backup", "zoo.cfg", status=2)


@pytest.mark.asan
def test_it_goes_through_pipes(paddock, shared, restored, unique_path):
    fill(shared, unique_path, 3)
    piped = subprocess.run([paddock, "backup", "--config", shared.config, "-"], capture_output=True, check=True)
    assert tree(restored("-", input=piped.stdout)) == tree(shared)


@pytest.mark.parametrize("credentials", [[], ["--auth", "super:wrong"], ["--auth", "ann:secret"]])
def test_others_are_refused(paddock, shared, backup, credentials):
    assert "super user" in run(paddock, "backup", "--server", shared.address, *credentials, backup, status=1)
    assert list(backup.parent.iterdir()) == []


@pytest.mark.asan
def test_only_the_whole_key_of_this_run_will_do(make_ensemble):
    ensemble = make_ensemble(1, {"skipACL": "yes"})
    [server] = ensemble.servers
    key_file = server.data_dir / "paddock/backup-key"
    old = key_file.read_bytes()
    server.stop()
    ensemble.start()
    key = key_file.read_bytes()
    assert key_file.stat().st_mode & 0o077 == 0
    with Client(server.port) as client:
        for wrong in (None, b"", old, key[:-1], key + b"x", bytes(len(key))):
            assert ask(client, BEGIN, wrong)[0] == ask(client, NEXT, wrong)[0] == FAILED
        assert ask(client, BEGIN, key)[0] == WAIT


@pytest.mark.asan
def test_four_run_at_once_and_a_closed_connection_frees_its_place(shared):
    *four, fifth = [super_client(shared) for _ in range(5)]
    assert FAILED not in [ask(client, BEGIN)[0] for client in four]
    assert b"too many" in ask(fifth, BEGIN)[1]
    for client in four:
        client.close()
    wait_until(lambda: ask(fifth, BEGIN)[0] != FAILED, "a place")
    fifth.close()


@pytest.mark.asan
def test_a_slow_reader_keeps_its_snapshot(paddock, make_ensemble, backup):
    [server] = make_ensemble(1, WITH_SUPER).servers
    fill(server, "/many", 500, bytes(2000))
    with super_client(server) as slow:
        ask(slow, BEGIN)
        wait_until(lambda: ask(slow, NEXT)[0] == CHUNK, "the first chunk")
        for _ in range(3):
            run(paddock, "backup", "--config", server.config, backup)
        logged(server, "took a snapshot", 4)
        assert wait_until(lambda: {END, FAILED} & {ask(slow, NEXT)[0]}, "the end") == {END}


def test_over_tls_where_authentication_is_required(paddock, make_ensemble, tmp_path, backup):
    authority, port = Authority(tmp_path), free_port()
    [server] = make_ensemble(1, {
        "secureClientPort": port, "secureClientPortAddress": HOST, **authority.settings(authority.issue("server")),
        "ssl.clientAuth": "none", "enforce.auth.enabled": "true", "enforce.auth.schemes": "digest",
        **WITH_SUPER}).servers
    run(paddock, "backup", "--tls-ca", authority.pem, "--server", f"localhost:{port}", "--auth", SUPER, backup)
    run(paddock, "backup", "--tls-ca", authority.pem, "--config", server.config, backup)
    assert "/zookeeper" in paths(paddock, backup)


def test_only_a_backup_is_replaced(paddock, shared):
    before = shared.config.read_bytes()
    assert "is no backup" in run(paddock, "backup", "--config", shared.config, shared.config, status=2)
    assert shared.config.read_bytes() == before


@pytest.mark.parametrize("harm", [lambda path: flip(path, 300), lambda path: path.write_bytes(path.read_bytes()[:-9])])
@pytest.mark.asan
def test_a_damaged_backup_is_named_and_restores_nothing(paddock, make_ensemble, backup, harm):
    ensemble = make_ensemble(start=False)
    [server] = ensemble.servers
    shutil.copy(SAMPLE / "backup", backup)
    harm(backup)
    for said in (run(paddock, "inspect", backup, status=1), run(paddock, "restore", backup, server.config, status=3)):
        assert str(backup) in said and "offset" in said
    run(paddock, "restore", SAMPLE / "backup", server.config)


def test_a_folder_that_lost_its_log_gives_no_backup(paddock, make_ensemble, backup):
    [server] = make_ensemble(start=False).servers
    shutil.copytree(SAMPLE / "data", server.data_dir, dirs_exist_ok=True, ignore=shutil.ignore_patterns("log-*"))
    assert "the log is gone" in run(paddock, "backup", "--config", server.config, backup, status=3)
    assert "the log is gone" in run(paddock, "export", server.config, status=3)


@pytest.mark.parametrize("apache_runs", ["in place", "elsewhere"])
def test_a_stopped_server_gives_no_backup_after_a_move_back(paddock, make_ensemble, tmp_path, backup, apache_runs):
    ensemble = make_ensemble(start=False)
    [server] = ensemble.servers
    plant_stale(server)
    ensemble.start()
    server.stop()
    run(paddock, "backup", "--config", server.config, backup)
    before = files(tmp_path, backup.name)
    if apache_runs == "in place":
        plant(server)
    else:
        run(paddock, "export", server.config, tmp_path / "elsewhere")
    assert "may be the older" in run(paddock, "backup", "--config", server.config, backup, status=3)
    assert files(tmp_path, backup.name) == before
    run(paddock, "choose", "paddock", server.config)
    run(paddock, "backup", "--config", server.config, backup)


@pytest.mark.asan
def test_a_stopped_member_gives_a_backup_only_if_asked_and_never_over_a_later_one(paddock, make_ensemble, backup):
    ensemble = make_ensemble(3)
    leader, stale = ensemble.leader(), ensemble.followers()[0]
    fill(stale, "/early", 1)
    stale.stop()
    fill(leader, "/late", 1)
    assert "may lack acknowledged" in run(paddock, "backup", "--config", stale.config, backup, status=3)
    assert not backup.exists()
    run(paddock, "backup", "--config", stale.config, "--allow-stale", backup)
    assert {"/early", "/late"} & paths(paddock, backup) == {"/early"}

    run(paddock, "backup", "--config", leader.config, backup)
    said = run(paddock, "backup", "--config", stale.config, "--allow-stale", backup, status=3)
    assert "will not be replaced" in said and "/late" in paths(paddock, backup)
    stale.configure({f"server.{server.myid}": None for server in ensemble.servers})
    assert "may lack acknowledged" in run(paddock, "backup", "--config", stale.config, "-", status=3)


def test_a_server_that_lost_its_data_does_not_replace_the_backup(paddock, make_ensemble, backup):
    ensemble = make_ensemble()
    [server] = ensemble.servers
    fill(server, "/precious", 20)
    run(paddock, "backup", "--config", server.config, backup)
    server.stop()
    empty(server)
    ensemble.start()
    assert "will not be replaced" in run(paddock, "backup", "--config", server.config, backup, status=1)
    assert "/precious" in paths(paddock, backup)
    flip(backup, 300)
    run(paddock, "backup", "--config", server.config, backup)
    assert "/zookeeper" in paths(paddock, backup)


@pytest.mark.asan
def test_a_chroot_is_refused(paddock, shared, backup):
    app = f"{shared.address}/app"
    for options, servers in ((["--server", app], ""), ([], app), (["--config", shared.config, "--server", app], "")):
        said = run(paddock, "backup", "--auth", SUPER, *options, backup, status=2,
                   env={**os.environ, "PADDOCK_SERVER": servers})
        assert "not only the chroot /app" in said and not backup.exists()
    run(paddock, "backup", "--auth", SUPER, "--server", f"{shared.address}/", backup)
    run(paddock, "backup", "--config", shared.config, backup, env={**os.environ, "PADDOCK_SERVER": app})


def test_a_file_that_the_shell_opened_becomes_private(paddock, shared, backup):
    subprocess.run(["sh", "-c", 'umask 022; "$0" backup --config "$1" - >"$2"', paddock, shared.config, backup],
                   check=True)
    assert backup.stat().st_mode & 0o077 == 0


def test_it_leaves_the_unfinished_file_of_another_backup_alone(paddock, shared, backup):
    other = backup.with_suffix(".tmp")
    other.write_bytes(b"half")
    run(paddock, "backup", "--config", shared.config, backup)
    assert other.read_bytes() == b"half" and set(backup.parent.iterdir()) == {backup, other}


def test_a_restore_beside_apaches_files(paddock, make_ensemble):
    ensemble = make_ensemble(start=False)
    [server] = ensemble.servers
    plant(server)
    assert "has not taken over" in run(paddock, "restore", SAMPLE / "backup", server.config, status=3)
    ensemble.start()
    server.stop()
    empty(server)
    run(paddock, "restore", SAMPLE / "backup", server.config)
    ensemble.start()
    assert "replayed" in children(server, "/")


@pytest.mark.parametrize("in_place", [True, False])
def test_a_restore_counts_on_above_an_export(paddock, make_ensemble, tmp_path, backup, in_place):
    ensemble = make_ensemble()
    [server] = ensemble.servers
    run(paddock, "backup", "--config", server.config, backup)
    server.stop()
    run(paddock, "export", "--zxid-above", 1 << 50, server.config, server.data_dir if in_place else tmp_path)
    empty(server)
    run(paddock, "restore", backup, server.config)
    ensemble.start()
    assert zxid(server) > (1 << 50) + (1000 << 32)  # Each of Apache's elections takes an epoch.


@pytest.mark.parametrize("sample, name", [("server-1", "backup"), ("server-2", "backup"), ("server-2", "seed")])
def test_the_sample_backup_opens(restored, sample, name):
    assert tree(restored(SAMPLES / sample / name)) == seen(sample)[0]


@pytest.mark.parametrize("sample, later_kinds", [("server-1", set()), ("server-2", {"version"})])
@pytest.mark.parametrize("without", [(), ("snapshot-*",)])
@pytest.mark.asan
def test_the_sample_folder_opens_from_its_snapshot_and_from_its_log_alone(paddock, make_ensemble, without, sample,
                                                                          later_kinds):
    ensemble = make_ensemble(start=False)
    [server] = ensemble.servers
    shutil.copytree(SAMPLES / sample / "data", server.data_dir, dirs_exist_ok=True,
                    ignore=shutil.ignore_patterns(*without))
    [log] = [line for line in run(paddock, "inspect", server.data_dir).splitlines() if line.startswith("  log: ")]
    assert {tally.split()[1] for tally in log.split(": ")[2].split(", ")} == later_kinds | {
        "register", "batch", "expire", "reap", "seed-begin", "seed-chunk", "found", "reconfig", "barrier", "roster"}
    run(paddock, "reseed", server.config)  # It was a member, with the ports of that day.
    plant(server)  # Its migration record says that it has seen these.
    ensemble.start()
    assert tree(server) == seen(sample)[0]


@pytest.mark.parametrize("sample, arguments", [
    ("apache-3.4.14", ["data", "--log-dir", "log"]), ("apache-3.9.4", ["data/version-2", "--log-dir", "log/version-2"]),
    ("server-1", ["data"]), ("server-1", ["data/paddock"]), ("server-1", ["backup"])])
def test_inspect_lists_and_changes_nothing(paddock, sample, arguments):
    before = files(SAMPLES / sample)
    listed = paths(paddock, *(word if word.startswith("-") else SAMPLES / sample / word for word in arguments))
    assert listed - {"/zookeeper/config"} == {line.split()[0] for line in seen(sample)[0]}
    assert files(SAMPLES / sample) == before


@pytest.mark.parametrize("sample, pattern", [
    ("server-1", "data/paddock/snapshot-*"), ("server-1", "data/paddock/log-0*"),
    ("apache-3.8.0", "log/version-2/log.100000001"), ("apache-3.8.0", "data/version-2/snapshot.10000004c")])
@pytest.mark.asan
def test_inspect_finds_damage_in_any_file(paddock, tmp_path, sample, pattern):
    shutil.copytree(SAMPLES / sample, tmp_path, dirs_exist_ok=True)
    config = tmp_path / "zoo.cfg"
    log_dir = tmp_path / ("data" if sample == "server-1" else "log")
    config.write_text(f"dataDir={tmp_path}/data\ndataLogDir={log_dir}\nclientPort=2181\n")
    run(paddock, "inspect", config)
    [victim] = tmp_path.glob(pattern)
    flip(victim, 400)
    assert any("DAMAGED" in line and victim.name in line
               for line in run(paddock, "inspect", config, status=1).splitlines())


def test_inspect_finds_that_an_epoch_lost_its_last_log(paddock, tmp_path):
    shutil.copytree(SAMPLES / "apache-3.8.0", tmp_path, dirs_exist_ok=True,
                    ignore=shutil.ignore_patterns("snapshot.2000000[cd]*", "snapshot.3*", "log.3000000[38b]?"))
    folders = [tmp_path / "data", "--log-dir", tmp_path / "log"]
    assert "matches Apache's digest" in run(paddock, "inspect", *folders)
    (tmp_path / "log/version-2/log.2000000c8").unlink()
    said = run(paddock, "inspect", *folders, status=1)
    assert "differs from Apache's digest" in said and "DAMAGED" in said and "No damage" not in said


def test_inspect_takes_a_data_folder_that_is_called_paddock(paddock, tmp_path):
    for name in ("data", "log"):
        shutil.copytree(SAMPLES / "apache-3.8.0" / name, tmp_path / name / "paddock")
    said = run(paddock, "inspect", tmp_path / "data/paddock", "--log-dir", tmp_path / "log/paddock")
    assert "matches Apache's digest" in said


def test_inspect_does_not_call_nothing_sound(paddock, tmp_path):
    assert "holds no data" in run(paddock, "inspect", tmp_path, status=3)
    assert "No such file" in run(paddock, "inspect", tmp_path / "missing", status=3)
    assert list(tmp_path.iterdir()) == []
