"""Looking back, and undo."""

import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import pytest

from command_line import CommandLine
from folders import damage, files, fill_past_snapshots
from harness import HOST, wait_until
from harness.ensemble import four_letter
from harness.wire import ALL, OPEN, READ, Acl, Client, Err, Mode, Op, digest, frame, pack
from moving import empty
from programs import run
from serving import fill, logged

SUPER = "super:secret"
SETTINGS = {"DigestAuthenticationProvider.superDigest": digest(SUPER), "znode.container.checkIntervalMs": 50}
ANNS, BOBS = ([Acl(ALL, "digest", digest(f"{user}:pw"))] for user in ("ann", "bob"))


class Shell(CommandLine):
    def __call__(self, *words, auth=None, chroot=""):
        return self.run("shell", "--server", self.server.address + chroot, *(["--auth", auth] if auth else []),
                        *map(str, words))

    def ask(self, *words, **options):
        status, out, err = self("--json", *words, **options)
        assert status == 0, err
        return json.loads(out)

    def refusal(self, *words, **options):
        status, _, err = self(*words, **options)
        assert status == 1
        return err

    def changes(self, *words, fields=("change", "data"), **options):
        return [tuple(map(row.get, fields)) for row in self.ask("history", *words, **options)["changes"]]


@pytest.fixture(scope="module")
def trio(make_module_ensemble, paddock):
    """Version 2 is active. Until its server has heard every member, a deleteall goes node by node."""
    made = make_module_ensemble(3, SETTINGS)
    fill(made.leader(), "/first", 1)
    first_use = (paddock, "shell", "--server", made.leader().address, "deleteall", "--atomic", "/first")
    wait_until(lambda: run(*first_use).returncode == 0, "the leader to hear every member")
    wait_until(lambda: all(metric(server, "active_version") == 2 for server in made.servers), "version 2")
    return made


@pytest.fixture
def shell(paddock, trio, tmp_path):
    with Shell(paddock, trio.servers[0], tmp_path) as made:
        yield made


def logged_in(server, user):
    client = Client(server.port)
    client.call(Op.auth, 0, "digest", f"{user}:pw".encode())
    return client


@pytest.fixture
def ann(trio):
    with logged_in(trio.servers[1], "ann") as client:
        yield client


def do(client, *request):
    """The write's zxid, as the shell takes it."""
    reply = client.call(*request)
    assert reply.err == 0
    return hex(reply.zxid)


def create(client, path, data=b"", acl=OPEN, mode=Mode.persistent):
    return do(client, Op.createContainer if mode == Mode.container else Op.create, path, data, acl, mode)


def metric(server, name):
    return int(four_letter(server.port, "mntr").split(f"zk_paddock_{name}\t")[1].split()[0])


@pytest.mark.asan
def test_changes_from_every_source(trio, shell, ann, unique_path):
    top = unique_path
    made = create(ann, top, b"1")
    assert ann.call(Op.setData, top, b"refused", 7).err == Err.BadVersion
    do(ann, Op.multi, [(Op.setData, top, b"rolled back", -1), (Op.check, top, 9)])
    do(ann, Op.multi, [(Op.setData, top, b"2", -1), (Op.setData, top, b"\xff", -1)])
    do(ann, Op.setACL, top, [*OPEN, *ANNS], -1)
    rows = shell.ask("history", top)["changes"]
    assert [(row["change"], row["cause"], row.get("data")) for row in rows] == [
        ("create", "request", "1"), ("setData", "multi", "2"), ("setData", "multi", None), ("setAcl", "request", None)]
    session = hex(ann.handshake.session_id)
    assert [rows[0][key] for key in ("zxid", "session", "address", "users")] == [made, session, HOST, ["digest:ann"]]
    assert rows[0]["time"] == ann.call(Op.exists, top, False).value[0].ctime and rows[2]["dataBase64"] == "/w=="
    assert shell("history", top)[1].splitlines()[1].split()[1:] == [
        made, session, HOST, "digest:ann", "create", top, '"1"']
    assert shell.changes(top, "-until", made) == [("create", "1")]
    assert len(shell.changes(top, "-since", rows[1]["zxid"])) == 3 and shell.ask("history", top, "-limit", 3)["more"]

    create(ann, f"{top}/box", mode=Mode.container)
    do(ann, Op.createTTL, f"{top}/brief", b"", OPEN, Mode.ttl, 1)
    with Client(trio.servers[2].port) as other:
        create(other, f"{top}/box/n-", mode=Mode.ephemeralSequential)
    wait_until(lambda: not ann.call(Op.getChildren, top, False).value[0])
    assert {row[1:] for row in shell.changes("-R", "/", fields=("change", "path", "cause"), chroot=top)
            if row[0] == "delete"} == {("/brief", "ttl"), ("/box/n-0000000000", "closeSession"), ("/box", "container")}

    for path in ("a", "a/b", "a/b/c"):
        since = create(ann, f"{top}/{path}")
    assert shell("deleteall", f"{top}/a", auth="bob:pw")[0] == 0
    fields = ("path", "top", "nodes", "users")
    assert shell.changes("-R", top, "-since", since, fields=fields)[1:] == [(f"{top}/a", f"{top}/a", 3, ["digest:bob"])]
    assert shell.changes(f"{top}/a/b", fields=fields)[1:] == [(f"{top}/a/b", f"{top}/a", 2, ["digest:bob"])]

    status, out, _ = shell.run("inspect", "--writes", "--json", str(shell.server.config))
    listed = [row for row in map(json.loads, out.splitlines()) if row["session"] == session]
    assert status == 0 and listed[0]["change"] == "createSession" and listed[1:5] == rows


@pytest.mark.asan
def test_reads_as_of_a_zxid_or_a_time(shell, ann, unique_path):
    top = unique_path
    create(ann, top, b"old")
    then = create(ann, f"{top}/a")
    stat = shell("stat", top)[1]
    changed = do(ann, Op.multi, [(Op.setData, top, b"new", -1), (Op.delete, f"{top}/a", -1)])
    when = shell("history", top)[1].splitlines()[-1].split()[0]
    assert shell("get", top, "-at", then)[1] == shell("get", top, "-before", when)[1] == "old\n"
    assert shell("stat", top, "-before", changed)[1] == stat and shell("ls", top, "-at", then)[1] == "[a]\n"
    assert shell("ls", "-R", "/", "-at", then, chroot=top)[1] == "/\n/a\n"
    assert shell("diff", top, "-at", then)[1].startswith(f"~ {top}\n-   = old\n+   = new\n- {top}/a\n")
    shell.environment["TZ"] = "CET-1CEST,M3.5.0,M10.5.0/3"
    for moment in (when, "now", shell("history", top)[1].splitlines()[-1].split()[0][:-6].replace("T", " ")):
        assert shell("get", top, "-at", moment)[1] == "new\n"
    for moment, cause in (("600", "could be a zxid, an age or a time"), ("2025-10-26T02:30", "came twice"),
                          ("2025-03-30 02:30", "no clock"), ("2025-02-30T10:00Z", "no clock"), ("10:00 EST", "is no"),
                          ("3 days ago", "history reaches back to 20"), ("0x5", "(zxid 0x100000000)"),
                          ("Thu Jan 02 10:00:00 CET 2025", "too long ago"), ("2999-01-01", "not come yet"),
                          ("0x7000000000", "not been reached")):
        assert cause in shell.refusal("get", top, "-at", moment)
    assert "Node does not exist" in shell.refusal("get", f"{top}/a", "-at", changed)


@pytest.mark.asan
def test_an_old_value_needs_read_then_and_since(trio, shell, ann, unique_path):
    top = unique_path
    create(ann, top)
    for name, acl in (("opened", ANNS), ("shut", OPEN), ("gone", OPEN), ("taken", ANNS), ("dir", OPEN),
                      ("dir/name", OPEN), ("public", [Acl(READ, "world", "anyone"), *ANNS])):
        then = create(ann, f"{top}/{name}", b"secret", acl)
    for name, acl in (("opened", OPEN), ("shut", ANNS), ("gone", ANNS), ("dir", ANNS)):
        do(ann, Op.setData, f"{top}/{name}", b"", -1)
        do(ann, Op.setACL, f"{top}/{name}", acl, -1)
    for name in ("gone", "taken"):
        do(ann, Op.delete, f"{top}/{name}", -1)
    with logged_in(trio.servers[2], "bob") as bob:
        create(bob, f"{top}/taken", b"mine", BOBS)
    for name in ("opened", "shut", "gone", "taken"):
        assert "Insufficient permission" in shell.refusal("get", f"{top}/{name}", "-at", then, auth="bob:pw")
    assert shell("get", f"{top}/gone", "-at", then, auth="ann:pw")[1] == "secret\n"
    assert shell("get", f"{top}/taken", "-at", then, auth=SUPER)[1] == "secret\n"
    assert shell.changes("-R", "/", fields=("path", "data", "users"), auth="bob:pw", chroot=top) == [
        ("/", "", ["digest:ann"]), ("/public", "secret", None), ("/opened", "", ["digest:ann"]),
        ("/taken", "mine", ["digest:bob"])]
    assert "name" not in shell("ls", "-R", top, "-at", then)[1]
    assert "'ann:x\n" in shell("getAcl", f"{top}/public", "-at", then)[1]
    assert "may not be read" in shell.refusal("undo", top, "-at", then, "-y", auth="bob:pw")


@pytest.mark.asan
def test_undo_changes_only_what_was_shown(shell, ann, unique_path, tmp_path):
    top = unique_path
    for name, mode in (("", Mode.persistent), ("/config", Mode.persistent), ("/again", Mode.persistent),
                       ("/queue", Mode.persistent), ("/box", Mode.container), ("/box/a", Mode.persistent),
                       ("/queue/n-", Mode.sequential), ("/lock", Mode.ephemeral)):
        create(ann, top + name, b"old", ANNS if name == "/queue" else OPEN, mode)
    then = do(ann, Op.createTTL, f"{top}/ttl", b"", OPEN, Mode.ttl, 3600000)
    before = shell("dump", top, auth="ann:pw")[1]
    assert shell.run("backup", "--auth", SUPER, str(tmp_path / "backup"))[0] == 0
    assert shell.run("shell", "--auth", "ann:pw", "load", "-", stdin=f"{top}/queue\nsequence 2000000\n= old")[0] == 0
    for name in ("again", "queue", "box", "ttl", "lock"):
        assert shell("deleteall", f"{top}/{name}", auth="ann:pw")[0] == 0
    do(ann, Op.setData, f"{top}/config", b"wrong", -1)
    for name, mode in (("again", Mode.persistent), ("new", Mode.persistent), ("held", Mode.ephemeral)):
        create(ann, f"{top}/{name}", b"new", mode=mode)

    undo = ("undo", top, "-at", then)
    status, out, err = shell(*undo, auth="ann:pw")
    assert status == 1 and "-   = wrong\n+   = old\n" in out and "Would create 5, update 1, delete 0\n" in out
    assert "Nothing was written" in err and "made since: 1" in err and "made again since: 1" in err
    do(ann, Op.setData, f"{top}/config", b"meanwhile", -1)
    assert "not those of the preview" in shell.refusal(*undo, "-confirm", out.split()[-1], auth="ann:pw")
    terminal = shell.on_terminal(shell.paddock, "shell", "--auth", "ann:pw", *undo)
    terminal.shows("Make these changes? [y/N]")
    do(ann, Op.setACL, f"{top}/config", OPEN, -1)
    terminal.type("y\n")
    terminal.shows("Nothing was written")
    assert shell("get", f"{top}/config")[1] == "meanwhile\n"

    code = shell.ask(*undo, "-n", auth="ann:pw")["confirm"]
    assert shell.ask(*undo, "-confirm", code, auth="ann:pw") == {"created": 5, "updated": 1, "deleted": 0}
    assert [shell("get", f"{top}/{name}")[1] for name in ("config", "again", "new")] == ["old\n", "new\n", "new\n"]
    assert shell("deleteall", f"{top}/queue", auth="ann:pw")[0] == 0
    assert shell.ask("undo", top, "-f", tmp_path / "backup", "-y", "--overwrite", "--prune", auth="ann:pw") == {
        "created": 2, "updated": 1, "deleted": 1}
    assert shell("dump", top, auth="ann:pw")[1] == before and shell("get", f"{top}/held")[0] == 0
    ann.call(Op.sync, top)
    assert int(ann.call(Op.create, f"{top}/queue/", b"", OPEN, Mode.sequential).value[0][-10:]) >= 2000000


@pytest.mark.asan
def test_an_undo_that_opens_a_node_does_not_show_what_it_held(shell, ann, unique_path):
    then = create(ann, unique_path, b"public")
    do(ann, Op.setACL, unique_path, ANNS, -1)
    do(ann, Op.setData, unique_path, b"secret", -1)
    assert shell.ask("undo", unique_path, "-at", then, "-y", auth="ann:pw")["updated"] == 1
    assert shell("diff", unique_path, "-at", then)[0] == 0
    for row in shell.ask("history", unique_path, auth="ann:pw")["changes"]:
        assert "secret" not in shell("get", unique_path, "-at", row["zxid"])[1]


def test_a_deleted_subtree_shows_only_the_count_that_its_reader_could_have_had(trio, shell, ann, unique_path):
    for name, acl in ("", OPEN), ("/shut", ANNS), ("/shut/name", OPEN):
        create(ann, unique_path + name, b"", acl)
    with Client(trio.servers[1].port) as other:
        [count] = other.call(Op.getAllChildrenNumber, unique_path).value
    assert shell("deleteall", unique_path, auth="ann:pw")[0] == 0
    assert shell.changes("-R", unique_path, fields=("change", "path", "nodes")) == [
        ("create", unique_path, None), ("delete", unique_path, 1 + count)]
    assert shell.changes("-R", f"{unique_path}/shut") == []


def test_an_idle_server_does_not_read_its_history(trio):
    threads = Path(f"/proc/{trio.servers[0].process.pid}/task")
    [thread] = [comm.parent for comm in threads.glob("*/comm") if comm.read_text() == "paddock-history\n"]

    def count(file, name):
        return int((thread / file).read_text().split(f"\n{name}:")[1].split()[0])

    def wakes_twice_and_reads_nothing():
        reads, wakes = count("io", "syscr"), count("status", "voluntary_ctxt_switches")
        wait_until(lambda: count("status", "voluntary_ctxt_switches") >= wakes + 2)
        return count("io", "syscr") == reads > 0
    wait_until(wakes_twice_and_reads_nothing)


def test_only_the_super_users_replay_may_take_over_a_minute(paddock, binary, make_ensemble, tmp_path):
    ensemble = make_ensemble(1, SETTINGS, start=False)
    [server] = ensemble.servers
    server.environment = {"LD_PRELOAD": str(binary("preload/slow_replay.so"))}
    ensemble.start()
    with Shell(paddock, server, tmp_path) as shell, Client(server.port) as client:
        then = create(client, "/a", b"first")
        for words in ("history", "/a"), ("get", "/a", "-at", then):
            assert "takes over a minute" in shell.refusal(*words)
            assert "first" in shell(*words, auth=SUPER)[1]


def test_an_expiry_has_no_author(trio, shell, unique_path):
    client = Client(trio.servers[0].port, timeout_ms=1)
    create(client, unique_path, mode=Mode.ephemeral)
    wait_until(lambda: shell("get", unique_path)[0] == 1)
    assert shell.changes(unique_path, fields=("change", "cause", "session", "address", "users"))[1:] == [
        ("delete", "expiry", hex(client.handshake.session_id), None, [])]


@pytest.mark.asan
def test_too_many_questions_are_refused_but_for_the_super_users(trio, shell, unique_path):
    """An answer of two pages holds its place, since nobody asks for the second."""
    past, subtree = 10, 2
    question = frame(pack("iisi", 1000, Op.sync, unique_path, 0x50444b13) + bytes([past]) +
                     pack("qi?bb", 0, 0, False, None, None) + b"\3" + bytes(17) + bytes([subtree]))
    with Client(trio.servers[0].port) as client:
        create(client, unique_path, bytes(600000))
        create(client, f"{unique_path}/a")
        for _ in range(4):
            client.write(question)
            assert client.read_frame().read("iqisis")[-2:] == (0, None)
        assert "Too many clients" in shell.refusal("history", unique_path)
        assert shell("history", unique_path, auth=SUPER)[0] == 0
    wait_until(lambda: shell("history", unique_path)[0] == 0)


def test_a_deleted_subtree_is_traced_and_put_back_under_load(trio, shell, ann, unique_path):
    top, stop, slowest = f"{unique_path}/app", threading.Event(), []
    create(ann, unique_path)
    text = f"{top}\n" + "".join(f"{top}/{group:03}\n= {group}\n" + "".join(
        f"{top}/{group:03}/{node:03}\n= {group * node}\n" for node in range(999)) for group in range(100))
    assert shell.run("shell", "load", "-", stdin=text)[1].startswith("Created 100001,")
    before = shell("dump", top, "--all-counters")[1]

    def work(client, path):
        """A write that is undone or lost breaks the run of versions."""
        create(client, f"{path}-alive", mode=Mode.ephemeral)
        create(client, path)
        count, worst = 0, 0.0
        while not stop.wait(0.002):
            do(client, Op.setData, path, b"%d" % (count + 1), count)
            count, start = count + 1, time.monotonic()
            assert client.call(Op.getData, path, False).value[0] == b"%d" % count
            worst = max(worst, time.monotonic() - start)
        slowest.append(worst)
        return count > 0 and client.call(Op.exists, f"{path}-alive", False).err == 0

    with ExitStack() as stack:
        clients = [stack.enter_context(Client(server.port)) for server in trio.servers * 2]
        pool = stack.enter_context(ThreadPoolExecutor(len(clients)))
        stack.callback(stop.set)
        workers = [pool.submit(work, client, f"{unique_path}/w{i}") for i, client in enumerate(clients)]
        status, out, _ = shell.run("shell", "--json", "--server", trio.servers[2].address, "--auth", "eve:pw",
                                   stdin=f"create -e {unique_path}/eve\nstat {unique_path}/eve\ndeleteall {top}\n")
        assert status == 0 and shell("ls", top)[0] == 1
        start = time.monotonic()
        [row] = shell.ask("history", "-R", top, "-limit", 1)["changes"]
        found = time.monotonic()
        assert [row[key] for key in ("change", "nodes", "users", "address", "session")] == [
            "delete", 100001, ["digest:eve"], HOST, json.loads(out.splitlines()[1])["stat"]["ephemeralOwner"]]
        assert shell.ask("undo", top, "-before", row["zxid"], "-y")["created"] == 100001
        undone = time.monotonic()
        stop.set()
        assert all(worker.result() for worker in workers)
    print(f"history {found - start:.2f} s, undo {undone - found:.2f} s, slowest read {max(slowest) * 1000:.0f} ms")
    assert shell("dump", top, "--all-counters")[1] == before


@pytest.mark.tsan
def test_history_outlasts_compaction_within_its_bounds(paddock, make_ensemble, tmp_path):
    ensemble = make_ensemble(3, {"snapSizeLimitInKb": 4096})
    server, laggard = ensemble.followers()
    with Client(laggard.port) as client:
        in_its_old_log = create(client, "/early")
    laggard.stop()
    with Shell(paddock, server, tmp_path) as shell:
        with Client(server.port) as client:
            first = create(client, "/a", b"first")
            while len(files(server, "history-log-*")) < 1 or not files(ensemble.leader(), "history-log-*"):
                do(client, Op.setData, "/a", bytes(1000000), -1)
        server.kill()
        ensemble.start()
        assert shell("get", "/a", "-at", first)[1] == "first\n"
        wait_until(lambda: metric(server, "history_bytes") > 16 << 20)

        shell.server = laggard
        logged(laggard, "installed the snapshot")
        assert "too long ago" in shell.refusal("get", "/a", "-at", first)
        assert "too long ago" in shell.refusal("get", "/early", "-at", in_its_old_log)
        with Client(laggard.port) as client:
            second, _ = (do(client, Op.setData, "/early", data, -1) for data in (b"second", b"third"))
        for restarts in True, False:
            assert shell.changes("/early") == [("setData", "second"), ("setData", "third")]
            assert int(first, 16) < int(shell.ask("history", "/early")["reach"]["zxid"], 16) < int(second, 16)
            assert [shell("get", "/early", flag, second)[1] for flag in ("-before", "-at")] == ["\n", "second\n"]
            if restarts:
                laggard.stop()
                ensemble.start()

        shell.server = server
        for settings, cause in (({"historySizeLimitInMb": 1}, "too long ago"),
                                ({"historyRetainSeconds": 0}, "keeps no history")):
            server.stop()
            server.configure(settings)
            ensemble.start()
            wait_until(lambda: not files(server, "history-log-*"))
            assert cause in shell.refusal("get", "/a", "-at", first)
        wait_until(lambda: not files(server, "history-*"))
        server.stop()
        server.configure({"historyRetainSeconds": 1})
        ensemble.start()
        wait_until(lambda: ", and that of server " in shell.refusal("get", "/a", "-at", "1h"))


def test_damage_and_age_shorten_the_history(paddock, make_ensemble, tmp_path):
    ensemble = make_ensemble(1, {"snapCount": 100})
    [server] = ensemble.servers
    with Shell(paddock, server, tmp_path) as shell:
        with Client(server.port) as client:
            first = create(client, "/a", b"to be damaged")
            second = do(client, Op.setData, "/a", b"second", -1)
        fill_past_snapshots(server, 4)
        assert shell("get", "/a", "-at", second)[1] == "second\n" and files(server, "history-snapshot-*")
        damage(files(server, "log-0*")[0], b"to be damaged")
        assert "too long ago" in shell.refusal("get", "/a", "-at", first)
        logged(server, "could not read the history")
        assert shell("get", "/a", "-at", "now")[1] == "second\n"
        assert shell.run("inspect", "--writes", str(server.config))[0] == 1
        server.stop()
        server.configure({"historyRetainSeconds": 1})
        ensemble.start()
        wait_until(lambda: not files(server, "history-*"))
        wait_until(lambda: shell.changes("-R", "/") == [])


def test_a_file_of_an_unknown_format_does_not_stop_the_trimming(make_ensemble):
    ensemble = make_ensemble(1, {"snapCount": 100})
    [server] = ensemble.servers
    fill_past_snapshots(server, 4)
    server.stop()
    with files(server, "history-snapshot-*")[0].open("r+b") as file:
        file.seek(11)
        file.write(b"\x7f")
    server.configure({"historySizeLimitInMb": 0})
    ensemble.start()
    wait_until(lambda: not files(server, "history-*"))


def test_a_replay_and_its_answer_share_one_limit(paddock, make_ensemble, tmp_path):
    [server] = make_ensemble(1, {"treeMemoryLimitInMb": 8}).servers
    with Shell(paddock, server, tmp_path) as shell, Client(server.port) as client:
        for index in range(9):
            create(client, f"/{index}", b"x" * 900000)
            assert index > 0 or shell("get", "/0", "-at", "now")[0] == 0
        assert "more memory" in shell.refusal("get", "/0", "-at", "now")
        assert shell("get", "/", "-at", "now")[0] == 0


def test_history_begins_anew_with_a_restore(paddock, make_ensemble, tmp_path):
    ensemble = make_ensemble(1)
    [server] = ensemble.servers
    with Shell(paddock, server, tmp_path) as shell:
        with Client(server.port) as client:
            old = create(client, "/a", b"old")
            do(client, Op.setData, "/a", b"saved", -1)
        assert shell.run("backup", "--config", str(server.config), str(tmp_path / "backup"))[0] == 0
        server.stop()
        empty(server)
        assert shell.run("restore", str(tmp_path / "backup"), str(server.config))[0] == 0
        ensemble.start()
        with Client(server.port) as client:
            new = do(client, Op.setData, "/a", b"new", -1)
        assert shell.changes("/a") == [("setData", "new")] and shell("get", "/a", "-before", new)[1] == "saved\n"
        assert "too long ago" in shell.refusal("get", "/a", "-at", old)


@pytest.mark.apache
def test_apache_has_no_history(paddock, apache_server, tmp_path):
    with Shell(paddock, apache_server, tmp_path) as shell:
        for words in (("history", "/"), ("get", "/", "-at", "1m"), ("undo", "/", "-at", "1m")):
            assert "This server has no history" in shell.refusal(*words)
