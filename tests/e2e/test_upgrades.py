"""This build beside the release, which is built from the git history; and files from a Paddock newer than this."""

import fcntl
import os
import shutil
import subprocess

import pytest

from admin_port import ADMIN, call
from command_line import CommandLine
from folders import contents, files, fill_past_snapshots
from harness import HOST, wait_until
from harness.wire import Client, Op
from logins import give_jaas, peer_sections
from members import line, start_first
from moving import run
from serving import Load, children, fill, logged, metric, refusal

RELEASE = "019d734"


@pytest.fixture(scope="session")
def release(source_dir):
    """The release's `paddock`. It is kept in the build folder, so only the first run builds it."""
    home = source_dir / "build" / f"release-{RELEASE}"
    program = home / "build" / "paddock"
    home.mkdir(parents=True, exist_ok=True)
    with (home / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not program.exists():
            archive = subprocess.run(["git", "-C", source_dir, "archive", RELEASE], check=True, stdout=subprocess.PIPE)
            subprocess.run(["tar", "-x", "-C", home], input=archive.stdout, check=True)
            environment = {"PADDOCK_DEPS": str(source_dir / ".deps"), **os.environ}
            for arguments in (["-S", home, "-B", program.parent, "-G", "Ninja"],
                              ["--build", program.parent, "--target", "paddock"]):
                subprocess.run(["cmake", *arguments], check=True, env=environment, stdout=subprocess.DEVNULL)
    return program


def restart_as(ensemble, server, program):
    server.stop()
    server.program = str(program)
    ensemble.start()


def test_pages_and_subtrees_go_the_plain_way_while_a_member_runs_the_release(make_ensemble, paddock, release, tmp_path):
    ensemble = make_ensemble(3, start=False)
    old, new, _ = ensemble.servers
    old.program = str(release)
    ensemble.start()
    script = "create -p /a/b/c\ncreate /a/d\nls -after b /a\ndeleteall --atomic /a\nls /a\ndeleteall /a\nls /\n"
    for server in old, new:
        with CommandLine(paddock, server, tmp_path) as cli:
            status, out, err = cli.run("shell", stdin=script)
        assert (status, out.splitlines()[2:]) == (1, ["[d]", "[b, d]", "[zookeeper]"])
        assert len(err.splitlines()) == 1 and "cannot do that in one write" in err
    assert old.mode() and metric(new, "paddock_active_version") == "1"


def test_an_eviction_is_refused_while_a_member_runs_the_release(make_ensemble, paddock, release, tmp_path):
    ensemble = make_ensemble(3, start=False)
    old, new, third = ensemble.servers
    old.program = str(release)
    ensemble.start()
    with CommandLine(paddock, old, tmp_path) as cli, Client(old.port) as client:
        assert "needs Paddock" in cli.run("shell", "sessions")[2]
        script = f"evict {client.handshake.session_id:x}\nsessions\ndrain {old.myid}\n"

        def with_the_thirds_answer():
            said = cli.run("shell", "--config", new.config, stdin=script)[2]
            return f"Server {third.myid} gave no full answer" not in said and [said]

        refusals = wait_until(with_the_thirds_answer)[0].splitlines()
        assert "needs version 2" in refusals[0] and f"Server {old.myid} gave no full answer" in refusals[1]
        assert "older Paddock" in refusals[2] and client.call(Op.setData, "/", b"", -1).err == 0


def test_a_member_that_runs_the_release_follows_a_change_by_edited_lines(make_ensemble, release):
    ensemble = make_ensemble(4, start=False)
    old, second, third, new = ensemble.servers
    old.program = str(release)
    start_first(ensemble, 3)
    new.start()
    for server in second, third:
        server.stop()
        server.configure(dict([line(new).split("=")]))
        server.start()
        wait_until(server.mode)

    def has_voted():
        if old.mode() == "leader":  # The release makes no such change itself.
            old.stop()
            old.start()
        return new.mode() in ("follower", "leader")

    wait_until(has_voted, "the new server to vote")
    ensemble.wait_serving()
    old.stop()
    ensemble.start()
    second.kill()
    fill(ensemble.leader(), "/three-of-four", 1)
    assert children(old, "/three-of-four") == {"0"} and metric(new, "paddock_active_version") == "1"


def test_three_servers_go_up_and_back_one_at_a_time_under_load(make_ensemble, paddock, release):
    ensemble = make_ensemble(3, {"snapCount": 500}, start=False)
    for server in ensemble.servers:
        server.program = str(release)
    ensemble.start()
    with Load(ensemble.servers) as load:
        for program in (paddock, release, paddock):
            for server in ensemble.servers:
                others = [other for other in ensemble.servers if other is not server]
                drops, snapshots = load.drops(others), server.output().count("took a snapshot")
                restart_as(ensemble, server, program)
                load.progress()
                wait_until(lambda: server.output().count("took a snapshot") > snapshots, "a snapshot")
                assert load.drops(others) == drops
    assert not any("ERROR" in server.output() for server in ensemble.servers)


def test_the_release_links_with_a_server_that_offers_sasl(make_ensemble, release):
    ensemble = make_ensemble(2, start=False)
    older, newer = ensemble.servers
    older.program = str(release)
    newer.configure({"quorum.auth.enableSasl": "true"})
    give_jaas(newer, peer_sections())
    for server in ensemble.servers:  # The one that starts again is the first to dial.
        ensemble.start()
        fill(server, f"/{server.myid}", 1)
        server.stop()
    ensemble.start()
    assert children(newer, "/1") == children(older, "/2") == {"0"}


def test_the_console_asks_only_the_members_that_know_its_questions(make_ensemble, release):
    ensemble = make_ensemble(3, ADMIN, start=False)
    older, asked, other = ensemble.servers
    older.program = str(release)
    ensemble.start()
    with Client(older.port) as hidden, Client(other.port) as seen:
        wait_until(lambda: call(asked, "sessions", text=HOST)["missing"] == [str(older.myid)], "the other's answer")
        for client, state in (seen, "connected"), (hidden, "unknown"):
            session = hex(client.handshake.session_id % 2**64)
            wait_until(lambda: call(asked, "session", id=session).get("client", {}).get("state") == state, state)
        assert hidden.call(Op.setData, "/", b"", -1).err == 0
    assert "refused server" not in older.output()


def test_a_program_built_with_the_releases_header_runs_on_this_library(release, binary, paddock_server, tmp_path):
    """Its pdk_options is shorter, and what follows it in memory is not zero."""
    (tmp_path / "old.c").write_text("""
        #include <paddock/paddock.h>
        int main(int argc, char **argv) {
            struct { pdk_options options; char beyond[256]; } memory = {pdk_options_of(argv[argc - 1])};
            memset(memory.beyond, 0xff, sizeof memory.beyond);
            pdk_client *client;
            return pdk_open(&memory.options, &client) || pdk_exists(client, "/", 0, pdk_after_ms(60000), 0);
        }""")
    library = binary("libpaddock.so")
    subprocess.run(["cc", "-I", release.parents[1] / "include", "old.c", library, f"-Wl,-rpath,{library.parent}"],
                   cwd=tmp_path, check=True)
    subprocess.run([tmp_path / "a.out", paddock_server.address], check=True)


@pytest.mark.parametrize("older_leads", [False, True])
def test_a_snapshot_passes_between_the_versions(make_ensemble, paddock, release, older_leads):
    ensemble = make_ensemble(3, {"snapCount": 100}, start=False)
    joining, *pair = ensemble.servers
    for server in pair if older_leads else [joining]:
        server.program = str(release)
    ensemble.start()
    joining.kill()
    shutil.rmtree(joining.data_dir / "paddock")
    fill(ensemble.leader(), "/big", 20, bytes(100_000))
    fill_past_snapshots(ensemble.leader(), 3)
    ensemble.start()
    logged(joining, "installed the snapshot")
    assert len(children(joining, "/big")) == 20


def test_the_release_can_reseed_between_two_runs_of_this_build(make_ensemble, paddock, release):
    ensemble = make_ensemble()
    server = ensemble.servers[0]
    fill(server, "/kept", 500, bytes(1000))
    server.stop()
    subprocess.run([release, "reseed", server.config], check=True, stdout=subprocess.DEVNULL)
    restart_as(ensemble, server, release)
    restart_as(ensemble, server, paddock)
    assert len(children(server, "/kept")) == 500


def test_a_feature_waits_for_every_member_and_then_ends_the_way_back(make_ensemble, paddock, release):
    """The feature here is a seed that replaces an unused tree."""
    ensemble = make_ensemble(3, start=False)
    first, second, third = ensemble.servers
    lines = {key: value for key, value in first.settings.items() if key.startswith("server.")}
    first.configure(dict.fromkeys(lines))
    first.start()
    fill(ensemble.leader(), "/kept", 3)
    first.stop()
    first.configure(lines)
    second.program = str(release)
    second.start()
    third.start()
    ensemble.wait_serving()
    status, said = refusal(first)
    assert status == 1 and "servers that know version 2" in said

    restart_as(ensemble, third, release)  # Nothing of version 2 has been used.
    for server in (second, third):
        server.stop()
        server.program = str(paddock)
    ensemble.start()
    wait_until(lambda: "given way" in second.output(), "the seed to be taken in")
    ensemble.wait_serving()
    assert len(children(second, "/kept")) == 3 and metric(second, "paddock_active_version") == "2"
    second.stop()
    second.program = str(release)
    status, said = refusal(second)
    assert status != 0 and "needs a newer Paddock" in said

    backup, older = second.home / "backup", make_ensemble(start=False)
    run(paddock, "backup", "--config", third.config, backup)
    run(release, "restore", backup, older.servers[0].config)
    restart_as(older, older.servers[0], release)
    assert len(children(older.servers[0], "/kept")) == 3


@pytest.mark.asan
@pytest.mark.parametrize("pattern", ["log-0*", "log-manifest", "snapshot-*", "meta", "synced"])
def test_a_newer_file_stops_a_member_by_name_and_nothing_is_touched(make_ensemble, pattern):
    ensemble = make_ensemble(3, {"snapCount": 100})
    server = ensemble.servers[0]
    fill_past_snapshots(server, 2)
    server.stop()
    path = files(server, pattern)[-1]
    content = bytearray(path.read_bytes())
    for start in (0, 4096) if len(content) == 8192 and "*" not in pattern else (0,):
        content[start + 11] = 2
    path.write_bytes(content)
    before = contents(server)
    server.start()
    wait_until(lambda: server.mode() or not server.running())
    said = server.output().splitlines()[-1]
    assert server.process.poll() == 3
    assert f"{path} needs a newer Paddock" in said and "damaged" not in said and "empty" not in said
    assert contents(server) == before
