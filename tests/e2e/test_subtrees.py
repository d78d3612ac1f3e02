"""The shell on whole subtrees: dump, load, cp, diff and find; pages of children; and deleteall."""

import json
import threading

import pytest

from command_line import PATIENCE, CommandLine
from harness import wait_until
from harness.proxy import Proxy
from harness.wire import AddWatch, Client, Err, Op, digest

ANN = ("--auth", "ann:a")
UNKNOWN_KINDS = "# The server did not tell containers and TTL nodes from persistent ones.\nkinds unknown\n\n"


class Shell(CommandLine):
    """Its root is a node of the test's own."""

    def __init__(self, paddock, server, home, root):
        super().__init__(paddock, server, home)
        self.root = root
        self.address = server.address + root
        self.environment["PADDOCK_SERVER"] = self.address
        self.zk.ensure_path(root)

    def __call__(self, *words, stdin=b""):
        status, out, err = self.run("shell", *words, stdin=stdin)
        return status, out, "".join(line for line in err.splitlines(True) if "does not tell" not in line)

    def load(self, text, *flags, options=()):
        return self(*options, "load", "-", *flags, stdin=text)

    def dump(self, path, *flags):
        status, out, err = self(*ANN, "dump", path, *flags)
        assert status == 0, err
        return out.removeprefix(UNKNOWN_KINDS)


@pytest.fixture
def shell(paddock, any_server, tmp_path, unique_path):
    with Shell(paddock, any_server, tmp_path, unique_path) as made:
        yield made


@pytest.fixture
def own_shell(paddock, paddock_server, tmp_path, unique_path):
    with Shell(paddock, paddock_server, tmp_path, unique_path) as made:
        yield made


@pytest.fixture
def sample(source_dir):
    return (source_dir / "tests/samples/subtree.zk").read_text()


def without_kinds(text):
    return text.replace("  container\n", "").replace("  ttl 86400000\n", "")


def wide(path, count):
    return path + "\n" + "".join(f"{path}/{number * 7919 % count:06}\n= {number}\n" for number in range(count))


@pytest.mark.asan
def test_a_file_loads_and_dumps_unchanged(shell, sample, kind):
    assert shell.load(sample, "-n")[1].endswith("Would create 8, update 0, delete 0\n")
    assert shell.children(shell.root) == []
    assert shell.load(sample) == (0, "Created 8, updated 0, deleted 0\n", "")
    data = {name: shell.zk.get(f"{shell.root}/app/{name}")[0] for name in ("config", "empty", "key", "two words ")}
    assert data == {"config": 'host = "db1"\n\n  # 锦鲤\nends in a blank \r\nport = 5432'.encode(), "empty": b"",
                    "key": bytes([*range(59), 255]), "two words ": None}
    assert shell.zk.create(f"{shell.root}/app/queue/item-", sequence=True, ephemeral=True).endswith("0000000008")
    assert shell.dump("/app") == (sample if kind == "paddock" else without_kinds(sample))
    assert "  sequence 9\n" in shell.dump("/app", "--all-counters")
    assert shell.load(sample) == (0, "Created 0, updated 0, deleted 0\n", "")
    assert shell(*ANN, "diff", "-f", "-", stdin=sample) == (
        0, "", "Skipped 1 ephemeral node: /app/queue/item-0000000008\n")
    nodes = json.loads(shell(*ANN, "--json", "dump", "/app/queue")[1])["nodes"]
    assert nodes[1] == {"path": "/app/queue/item-0000000007", "data": "seven",
                        "acl": [{"scheme": "world", "id": "anyone", "perms": "cdrwa"}],
                        **({"kind": "ttl", "ttl": 86400000} if kind == "paddock" else {"kind": None})}


@pytest.mark.asan
def test_files_as_editors_save_them(own_shell, sample):
    assert own_shell.load(sample)[0] == 0
    windows = sample.replace("\n", " \r\n")
    for saved in (windows.encode("utf-8-sig"), windows.encode("utf-16"), ("\ufeff" + sample).encode("utf-16-be"),
                  sample.replace("\n", "\r").rstrip(), sample.replace("\n  ", "\n\t")):
        assert own_shell(*ANN, "diff", "-f", "-", stdin=saved) == (0, "", "")
    for saved, cause in ((sample.encode("utf-16-le"), "line 1: it holds a NUL"),
                         (sample.encode("gbk"), "line 9: it is not UTF-8")):
        status, _, err = own_shell.load(saved, "/other")
        assert status == 1 and f"stdin: {cause}" in err
    assert own_shell.children(own_shell.root) == ["app"]


@pytest.mark.apache
def test_an_application_moves_from_apache_and_back(paddock, apache_server, own_shell, sample, tmp_path, unique_path):
    with Shell(paddock, apache_server, tmp_path, unique_path) as apache:
        private = f"/app/private\n  acl digest:{digest('ann:a')}:cdrwa\n/app/private/key\n  = secret\n"
        assert apache.load(sample + private)[0] == 0
        apache.zk.create(f"{unique_path}/app/locks/held", ephemeral=True)
        status, _, err = own_shell("cp", f"{apache.address}/app", "/app")
        assert status == 1 and f"Insufficient permission : {unique_path}/app/private\n" in err
        assert own_shell.children(unique_path) == []

        status, out, err = own_shell.run("shell", stdin=f"addauth digest ann:a\ncp {apache.address}/app /app\n")
        assert (status, out) == (0, "Created 10, updated 0, deleted 0\n")
        assert "does not tell containers and TTL nodes" in err and "Skipped 1 ephemeral node" in err
        assert own_shell.dump("/app") == apache.dump("/app")

        own_shell.zk.set(f"{unique_path}/app/empty", b"changed")
        assert own_shell(*ANN, "diff", f"{apache.address}/app", "/app")[:2] == (
            1, f"~ {unique_path}/app/empty\n-   =\n+   = changed\n")
        assert own_shell(*ANN, "cp", "/app", f"{apache.address}/back/app", "-p")[0] == 0
        assert apache.dump("/back/app") == own_shell.dump("/app").replace("/app", "/back/app")


@pytest.mark.asan
def test_a_load_changes_only_what_it_is_asked_to(shell, kind):
    assert shell.load("/a\n/a/same\n/a/differs\n= old\n/a/extra\n/a/held\n")[0] == 0
    shell.zk.create(f"{shell.root}/a/held/lock", ephemeral=True)
    before = shell.dump("/a")
    wanted = "/a\n/a/same\n/a/differs\n= new\n/a/new\n"
    for text, flags, cause in (
            (wanted, (), "Node already exists: /a/differs\n1 existing node differs. Give --overwrite"),
            (wanted + "/a/z\nacl ip:nonsense:r\n", ("--keep",), "/a/z, on line 6: the server refuses this ACL"),
            (wanted + "/a/z\n= " + "x" * 1048550, ("--keep",), "/a/z needs a request of"),
            ("/a\n/a/held\n/a/held/lock\n", ("--overwrite",), "/a/held/lock: an ephemeral node has that path"),
            (wanted, ("/no/where",), "/no (the parent of /no/where; -p makes it)")):
        status, out, err = shell.load(text, *flags)
        assert (status, out) == (1, "") and cause in err and err.endswith("Nothing was written.\n")
    status, _, err = shell.load(wanted + "/a/z\nsequence 2000000\n", "--keep", "-n")
    assert (status, "/a/z: the sequence counters" in err) == ((0, False) if kind == "paddock" else (1, True))
    changes = json.loads(shell.load(wanted, "-n", "--json", "--overwrite", "--prune")[1])["changes"]
    assert [(each["change"], each["path"]) for each in changes] == [
        ("update", "/a/differs"), ("delete", "/a/extra"), ("create", "/a/new")]
    assert shell.dump("/a") == before
    assert shell.load(wanted, "--keep")[1] == "Created 1, updated 0, deleted 0\n"
    assert shell.load(wanted, "--overwrite", "--prune") == (
        0, "Created 0, updated 1, deleted 1\n", "Not pruned, being ephemeral or above an ephemeral: 2\n")
    assert shell("find", "/a")[1].split() == ["/a", "/a/differs", "/a/held", "/a/held/lock", "/a/new", "/a/same"]


def test_a_write_made_after_the_comparison_is_not_overwritten(own_shell):
    """The question about many deletes is a pause between the two."""
    assert own_shell.load(wide("/a", 101))[0] == 0
    (own_shell.home / "a.zk").write_text("/a\n= mine\n")
    terminal = own_shell.on_terminal(own_shell.paddock, "shell", "load", own_shell.home / "a.zk", "--overwrite",
                                     "--prune")
    terminal.shows("Delete 101 nodes of /a? [y/N]")
    own_shell.zk.set(f"{own_shell.root}/a", b"theirs")
    terminal.type("y\r")
    terminal.shows("Someone else has written there meanwhile")
    assert terminal.process.wait(PATIENCE) == 1
    data, stat = own_shell.zk.get(f"{own_shell.root}/a")
    assert (data, stat.numChildren) == (b"theirs", 101)


def test_a_kind_changes_only_without_children(own_shell):
    assert own_shell.load("/a\n/a/b\n= kept\n")[0] == 0
    assert "/a: it is of another kind" in own_shell.load("/a\ncontainer\n", "--overwrite")[2]
    assert own_shell.load("/a/b\nttl 86400000\n= kept\n", "--overwrite")[0] == 0
    assert own_shell.dump("/a/b", "--no-acl") == "/a/b\n  ttl 86400000\n  = kept\n"


@pytest.mark.parametrize("options", [(), ("--auth", "bob:b")])
def test_acls_that_shut_the_loader_out(shell, options):
    acl = f"  acl digest:{digest('ann:a')}:ra\n"
    text = "\n".join(f"{path}\n{acl}" for path in ("/a", "/a/b", "/a/b/c"))
    assert shell.load(text, options=options)[0] == 0
    assert shell.dump("/a") == text
    for words in ("dump", "/"), ("find", "/"), ("diff", "/", "/"):
        status, _, err = shell(*words)
        assert status == 1 and "Insufficient permission : /a\n" in err
    assert shell("dump", "/")[1].endswith("/a\n  unreadable\n")
    assert "/a: it may not be read" in shell.load("/\n=\n", "--prune")[2]


def test_a_load_without_a_login_never_opens_a_node_to_others(own_shell):
    acl = f"  acl digest:{digest('ann:a')}:ra\n"
    assert own_shell.load(f"/a\n{acl}\n/a/b\n{acl}")[0] == 0
    changes = json.loads(own_shell(*ANN, "history", "--json", "/a")[1])["changes"]
    assert [change["change"] for change in changes] == ["create", "setAcl"]
    assert "127.0.0.1" in json.dumps(changes[0]["acl"]) and "anyone" not in json.dumps(changes)


def test_a_dump_that_is_not_whole_replaces_no_file(own_shell, sample):
    file = own_shell.home / "app.zk"
    assert own_shell.load(sample)[0] == 0
    assert own_shell(*ANN, "dump", "/app", "-o", file) == (0, "", "")
    status, _, err = own_shell("dump", "/app", "-o", file)
    assert status == 1 and "/app/config (its ACL's hashes need ADMIN" in err
    assert (file.read_text(), file.stat().st_mode & 0o777) == (sample, 0o600)


def test_requests_keep_to_a_small_limit(paddock, make_ensemble, tmp_path):
    server = make_ensemble(1, {"extendedTypesEnabled": None}, jvm_flags=["-Djute.maxbuffer=4096"]).servers[0]
    with Shell(paddock, server, tmp_path, "/" + "r" * 200) as shell:
        limit = ("--max-request-bytes", "4096")
        assert shell.load(wide("/a", 500) + "/a/z\nsequence 300\n= " + "x" * 3800, options=limit)[0] == 0
        assert "line 2: the server takes no TTL node" in shell.load("/b\n/b/c\nttl 5\n", options=limit)[2]
        assert shell.children(shell.root) == ["a"]


@pytest.mark.asan
def test_find(shell, sample, kind):
    assert shell.load(sample)[0] == 0
    shell.zk.create(f"{shell.root}/app/locks/held", ephemeral=True)
    for flags, paths in ((("-name", "e*y"), ["/app/empty"]), (("-data", "^port = [0-9]+$"), ["/app/config"]),
                         (("-data", "ABC|012"), ["/app/key"]), (("-acl", "^digest:ann:"), ["/app/config"]),
                         (("-type", "ephemeral"), ["/app/locks/held"]), (("-older", "1h"), []),
                         (("-owner", hex(shell.zk.client_id[0])), ["/app/locks/held"]),
                         (("-size", "60", "-newer", "1h30m", "-name", "k*"), ["/app/key"]),
                         (("-older", "2001-01-01"), []), (("-newer", "2001-01-01", "-name", "k*"), ["/app/key"]),
                         (("-maxdepth", "0"), ["/app"])):
        assert json.loads(shell("--json", "find", "/app", *flags)[1]) == {"paths": paths}, flags
    assert "no zxid" in shell("find", "/app", "-newer", "0x1")[2]
    assert shell("find", "/app", "-type", "container")[:2] == ((0, "/app/locks\n") if kind == "paddock" else (1, ""))


def test_ls_after_a_name(shell):
    assert shell.load(wide("/a", 30))[0] == 0
    assert shell("ls", "/a", "-after", "000027") == (0, "[000028, 000029]\n", "")
    assert json.loads(shell("--json", "ls", "/a", "-limit", "2")[1]) == {"children": ["000000", "000001"], "more": True}


def test_a_wide_subtree_is_paged_and_then_deleted_in_one_write(paddock, paddock_trio, tmp_path, unique_path):
    count = 25000
    near, far = paddock_trio.followers()
    with Proxy(near.port) as proxy, Shell(paddock, near, tmp_path, unique_path) as shell:
        assert shell.load("/first\n")[0] == 0
        wait_until(lambda: shell("deleteall", "--atomic", "/first")[0] == 0, "version 2")
        assert shell.load(wide("/a", count))[0] == 0
        names = [f"{number:06}" for number in range(count)]
        assert json.loads(shell("-server", proxy.address + unique_path, "--json", "ls", "/a")[1])["children"] == names
        assert [op for op, _ in proxy.requests].count(Op.getChildren2) == 3
        assert shell("ls", "-R", "/a")[1].split()[1:] == [f"/a/{name}" for name in names]
        assert shell.dump("/a").count("\n  = ") == count

        top = f"{unique_path}/a"
        other = shell.enter_context(Client(far.port))  # It sends no pings, so it comes after the slow part.
        assert other.call(Op.addWatch, top, AddWatch.recursive).err == Err.Ok
        seen = set()

        def look():
            with Client(far.port) as client:
                client.call(Op.sync, top)
                while (reply := client.call(Op.getAllChildrenNumber, top)).err == Err.Ok:
                    seen.add(reply.value)

        looker = threading.Thread(target=look, daemon=True)
        looker.start()
        wait_until(lambda: seen)
        assert shell("deleteall", "--atomic", "/a") == (0, "", "")
        looker.join(PATIENCE)
        events = [other.read_frame().read_last("iqiiis") for _ in range(count + 1)]
        assert seen == {(count,)} and len({zxid for _, zxid, *_ in events}) == 1 and events[-1][-1] == top


@pytest.mark.asan
def test_deleteall_names_the_node_that_stops_it(own_shell):
    for acl, culprit in ("r", "/r/b/c"), ("d", "/d/b"):
        assert own_shell.load(f"/{acl}\n/{acl}/a\n/{acl}/b\nacl world:anyone:{acl}\n/{acl}/b/c\n/{acl}/z\n")[0] == 0
        assert own_shell("deleteall", f"/{acl}") == (
            1, "", f"Insufficient permission : {culprit}\nNothing was deleted.\n")
        assert sorted(own_shell.children(f"{own_shell.root}/{acl}")) == ["a", "b", "z"]


@pytest.mark.asan
def test_only_a_person_is_asked_before_a_large_deleteall(own_shell):
    for name in "abcd":
        assert own_shell.load(wide(f"/{name}", 100))[0] == 0
    terminal = own_shell.on_terminal(own_shell.paddock, "shell")
    for number, answer in enumerate(["\r", "\x03", "y\r"]):
        terminal.shows(f"(CONNECTED) {number}]")
        wait_until(lambda: not terminal.is_in_line_mode())
        assert len(own_shell.children(own_shell.root)) == 4
        terminal.type("deleteall /a\r")
        terminal.ends_with("Delete 101 nodes of /a? [y/N]")
        terminal.type(answer)
    terminal.shows("(CONNECTED) 3]")
    for command in ([own_shell.paddock, "shell", "deleteall", "-y", "/b"],
                    ["sh", "-c", '"$0" shell deleteall /c; exit $?', own_shell.paddock]):
        assert own_shell.on_terminal(*command).process.wait(PATIENCE) == 0
    assert own_shell(stdin="deleteall /d\nls /\n") == (0, "[]\n", "")


def test_flags_and_files_complete(own_shell):
    (own_shell.home / "app.zk").write_text("/app\n")
    terminal = own_shell.on_terminal(own_shell.paddock, "shell", columns=300)
    terminal.shows("(CONNECTED) 0]")
    wait_until(lambda: not terminal.is_in_line_mode())
    terminal.type(f"loa\t--over\t{own_shell.home}/ap\t")
    terminal.shows(f"load --overwrite {own_shell.home}/app.zk")


def test_an_auth_entry_agrees_with_what_the_server_made_of_it(shell):
    text = "/a\nacl auth::cdrwa\nacl world:anyone:r\n"
    assert shell.load(text, options=ANN)[1].startswith("Created 1,")
    assert shell.load(text, options=ANN)[1] == "Created 0, updated 0, deleted 0\n"
    assert shell(*ANN, "diff", "-f", "-", stdin=text)[:2] == (0, "")
    assert "1 existing node differs" in shell.load(text, options=("--auth", "bob:b"))[2]
    assert "1 existing node differs" in shell.load(text.replace("cdrwa", "cdra"), options=ANN)[2]


def test_the_system_nodes_are_not_pruned(own_shell):
    shell, whole = own_shell, ("--server", own_shell.server.address)
    for words in (("load", "-"), ("cp", shell.root, "/zookeeper")):
        status, _, err = shell(*whole, *words, "--prune", "--keep", stdin="/zookeeper\n")
        assert status == 1 and "Cannot prune /zookeeper" in err
    assert shell.load("/zookeeper\n", "--prune")[0] == 0
