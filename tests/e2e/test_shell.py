"""`paddock shell` with one command, and with a script on stdin."""

import json
import os
import re
import signal
import subprocess

import pytest
from kazoo.recipe.lock import Lock

from command_line import PATIENCE, CommandLine
from harness import QUICK_JVM, free_port, wait_until
from harness.proxy import Proxy
from harness.wire import OPEN, Client, Err, Mode, Op

pytestmark = pytest.mark.asan

STAT_NAMES = ["cZxid", "ctime", "mZxid", "mtime", "pZxid", "cversion", "dataVersion", "aclVersion", "ephemeralOwner",
              "dataLength", "numChildren"]


@pytest.fixture
def cli(paddock, any_server, tmp_path):
    with CommandLine(paddock, any_server, tmp_path) as made:
        yield made


@pytest.fixture
def script(cli, unique_path):
    """Runs lines in a tree of their own, which has a node /p with the data "v"."""
    cli.zk.create(f"{unique_path}/p", b"v", makepath=True)
    return lambda lines, *options: cli.run("shell", "-server", cli.server.address + unique_path, *options, stdin=lines)


def events_in(text):
    return re.findall(r"\nWATCHER::\n\nWatchedEvent state:SyncConnected type:(?!None)(\w+) path:(.*)\n", text)


ORDINARY_COMMANDS = """
create @
create @/b "too hot"
create @/a 'say "hi"'
create @/a/锦鲤 {"k":"v"}
create @/empty ""
create -es @/a/n- x
create -c @/box
create -s -t 60000 @/ttl
create @/open "open
ls @
ls -s @/a
ls -R @
ls @/b
get @
get @/empty
get @/open
get @/a/锦鲤 -s
set -s -v 0 @/b -- -x
get @/b
stat @/a
getEphemerals @
getAllChildrenNumber @
sync @/missing
get -w @/b
ls -w @/a
stat -w @/later
create @/later
set @/b again
delete @/a/锦鲤
addWatch @/box
create @/box/in
removewatches @/box
addWatch -m PERSISTENT @/later
create @/later/child
get -w @/empty
removewatches @/empty -d
ls -w @/empty
removewatches @/empty -c
removewatches @/empty
printwatches
create @/mine x auth::cdrwa
addauth digest ann:pw
create @/mine x auth::cdrwa
getAcl -s @/mine
setAcl -s -v 0 @/mine world:anyone:r,ip:127.0.0.1:ra
getAcl @/mine
set @/mine y
setAcl -R @/later world:anyone:cdra
getAcl @/later/child
setquota -n 50 @/a
setquota -B 1000 @/a
listquota @/a
setquota -n 5 @
setquota -n 5 @/a/n-0000000001
delquota -n @/a
listquota @/a
delquota @/a
listquota @/a
config
reconfig -remove 3
create @/b
get @/missing
delete @/a
delete -v 7 @/b
create @/a/n-0000000001/x
delete /
get p
ls @/
ls //a
create /a/../b
create -c -e @/x
create -t 5 -e @/x
create -t 5 -c @/x
create -t 0 @/x
redo 999
delete
deleteall @/a -b 2
ls @
get @/b
redo 79
history
quit
"""


@pytest.fixture(scope="session")
def theirs(apache_server):
    """What Apache's shell prints for them, on Apache's server."""
    return subprocess.run(
        ["/usr/share/zookeeper/bin/zkCli.sh", "-server", apache_server.address],
        input=ORDINARY_COMMANDS.lstrip().replace("@", "/shell-apache"), capture_output=True, encoding="utf-8",
        env={**os.environ, "LC_ALL": "C.UTF-8", "TZ": "UTC", "CLIENT_JVMFLAGS": " ".join(QUICK_JVM)}, timeout=PATIENCE)


@pytest.mark.apache
def test_output_is_that_of_apaches_shell(cli, theirs):
    def comparable(text, root):
        text = text.replace(root, "@")
        text = re.sub(r"0x[1-9a-f][0-9a-f]*", "0xID", text)
        text = re.sub(r"\w{3} \w{3} \d\d \d\d:\d\d:\d\d UTC \d{4}", "DATE", text)
        return re.sub(r"\n(WATCHER::|WatchedEvent .*)\n", "", text).splitlines()

    _, our_out, our_err = cli.run("shell", stdin=ORDINARY_COMMANDS.lstrip().replace("@", "/shell-ours"))

    # Apache's event thread prints in the midst of its results, so events are compared apart.
    their_events = re.findall(r"type:(?!None)(\w+) path:/shell-apache(\S*)", theirs.stdout)
    assert [(kind, path.removeprefix("/shell-ours")) for kind, path in events_in(our_err)] == their_events
    assert len(their_events) == 8

    banner = ("Connecting to", "Welcome to", "JLine support", "SLF4J")
    their_out = [line for line in comparable(theirs.stdout, "/shell-apache") if not line.startswith(banner)]
    their_err = [line for line in comparable(theirs.stderr, "/shell-apache") if not line.startswith(banner)]
    our_out, our_err = comparable(our_out, "/shell-ours"), comparable(our_err, "/shell-ours")
    assert [line for line in our_out if not line.startswith("Created")] == their_out
    assert [line for line in our_out if line.startswith("Created")] == [
        line for line in their_err if line.startswith("Created")]
    assert our_err == [line for line in their_err if not line.startswith("Created")]


def test_stdout_holds_only_the_result(cli, unique_path):
    assert cli.run("shell", "create", unique_path, "锦鲤 x") == (0, f"Created {unique_path}\n", "")
    assert cli.zk.get(unique_path)[0] == "锦鲤 x".encode()
    assert cli.run("shell", "get", "-w", unique_path) == (0, "锦鲤 x\n", "")
    assert cli.run("shell", "get", f"{unique_path}/no") == (1, "", f"Node does not exist: {unique_path}/no\n")
    assert cli.run("shell", "Get", "/")[0] == 127


def test_closed_and_full_streams(cli):
    def status(redirected):
        return subprocess.run(["sh", "-c", f'exec "$0" shell {redirected}', cli.paddock], env=cli.environment,
                              timeout=PATIENCE).returncode

    assert [status("<&-"), status("ls / >&- 2>&-"), status("ls / >/dev/full")] == [0, 0, 1]


MISTAKES = [
    ("'redo' 0", "Command index out of range"),
    ("redo 0", "No redoing redos"),
    ("set /p too hot", "Too many arguments"),
    ('set /p {"k": 1}', "Too many arguments"),
    ("set /p a 0 0", "Too many arguments"),
    ("set -v 0 /p a 0", "Too many arguments"),
    (r'set /p "a \"b\" c"', "Text follows a closing quote"),
    ("set /p" + " x" * 100, "Too many arguments"),
    ("set /p", "set [-s]"),
    ("set -v abc /p x", 'not "abc"'),
    ("set -v 4294967296 /p x", "must be a whole number"),
    ("set -v 0 -v 0 /p x", "given twice"),
    ("set /p x -v", "Missing argument for option: v"),
    ("set /p -x", "Unrecognized option: -x"),
    ("set -b /p AA-A", "not valid base64"),
    ("set -b /p A", "not valid base64"),
    ("set -f /nowhere /p", "Cannot read /nowhere: No such file"),
    ("set -f / /p", "Is a directory"),
    ("set -f /dev/zero /p", "File too large"),
    ("set -f - /p", "the commands come from there"),
    ("set /p " + "x" * 1_100_000, "large"),
    ("set /p x 5", "version No is not valid : /p"),
    ("delete /p 5", "version No is not valid : /p"),
    ("delete /p /q", "Too many arguments"),
    ("deleteall /p /q", "Too many arguments"),
    ("deleteall /", "Arguments are not valid : /"),
    ("get /p /q", "Too many arguments"),
    ("create /q too hot", "hot does not have the form scheme:id:perm"),
    ("create /q x world:anyone:rz", "Unknown perm type: z"),
    ("create /q/r/s", "Node does not exist: /q/r (the parent of /q/r/s"),
    ("create /锦鲤//x", "empty node name specified @4"),
    ("create -t soon /q", "-t argument must be a long value"),
    ("addWatch -m ONCE /p", "The mode is"),
    ("printwatches maybe", "printwatches [on|off]"),
    ("setquota -n 5 /p", "connect without a chroot"),
    ("reconfig -add a -members b", "Can't use -file or -members together"),
    ("redo x", "must be a whole number"),
    ("frobnicate", "Command not found: frobnicate"),
]


def test_mistakes_are_named_and_change_nothing(script):
    lines = "".join(f"{line}\n" for line, _ in MISTAKES) + "ls /\nget /p\nquit\nls /\n"
    status, out, err = script(lines, "--json")
    assert (status, out) == (1, '{"children":["p"]}\n{"data":"v"}\n')
    errors = [json.loads(line) for line in err.splitlines()]
    assert len(errors) == len(MISTAKES)
    for (line, expected), error in zip(MISTAKES, errors):
        assert expected in error["message"], line[:40]


def test_system_nodes_are_not_deleted_in_silence(cli):
    assert cli.run("shell", "deleteall", "/zookeeper") == (1, "", "Arguments are not valid : /zookeeper\n")


def test_forms_of_3_4(script):
    status, out, err = script("get /p watch\nls /p true\nstat /p watch\nset /p w 0\ncreate /p/c\nls2 /p\n"
                              "delete /p/c 0\nset /p -1 -1\nget /p\ncreate /p/d\nrmr /p\nls /\n")
    assert status == 0
    assert [line.split(" = ")[0] for line in out.splitlines()] == [
        "v", "[]", *STAT_NAMES, "Created /p/c", "[c]", *STAT_NAMES, "-1", "Created /p/d", "[]"]
    assert events_in(err) == [("NodeDataChanged", "/p"), ("NodeChildrenChanged", "/p")]


def test_scripts_as_editors_save_them(script):
    lines = '\ufeff# set up\r\n\r\n\tset /p  "a b"\t\r\nget /p\rset /p "-s"\r\nget /p'
    assert script(lines) == (0, "a b\n-s\n", "")
    status, out, err = script("delete /p\n".encode("utf-16"))
    assert (status, out) == (1, "") and "not UTF-16" in err


def test_data_is_exact_both_ways(cli, script, unique_path, tmp_path):
    data = bytes(range(256)) * 400
    path = f"{unique_path}/bytes"
    assert cli.run("shell", "create", "-f", "-", path, stdin=data)[0] == 0
    assert cli.zk.get(path)[0] == data
    assert cli.run("shell", "get", "-n", path, text=False) == (0, data, "")
    (tmp_path / "data").write_bytes(b"\x00\xffhi\r\n")
    (tmp_path / "empty").touch()
    assert script(f"set -f {tmp_path}/data /p\nget -b /p\nget -x /p\nget --json /p\nset -b /p aGk=\nget /p\n"
                  f"set -f {tmp_path}/empty /p\nget --json /p\ncreate /null\nget --json /null\n")[1].splitlines() == [
        "AP9oaQ0K",
        "         +-------------------------------------------------+",
        "         |  0  1  2  3  4  5  6  7  8  9  a  b  c  d  e  f |",
        "+--------+-------------------------------------------------+----------------+",
        "|00000000| 00 ff 68 69 0d 0a                               |..hi..          |",
        "+--------+-------------------------------------------------+----------------+",
        '{"dataBase64":"AP9oaQ0K"}', "hi", '{"data":""}', "Created /null", '{"data":null}']


def test_tree_and_parents(script):
    status, out, _ = script("create -p /p/a/x\ncreate -pe /p/b/y\ncreate /p/a/z\ntree\ntree -d 1 /p\ntree --json /p/b")
    *drawing, as_json = out.splitlines()[3:]
    assert status == 0
    assert drawing == ["/", "└── p", "    ├── a", "    │   ├── x", "    │   └── z", "    └── b",
                       "        └── y (ephemeral)", "/p", "├── a (+2)", "└── b (+1)"]
    assert json.loads(as_json) == {"path": "/p/b", "ephemeral": False, "numChildren": 1, "children": [
        {"path": "/p/b/y", "ephemeral": True, "numChildren": 0, "children": []}]}


def test_json_results(cli, script, unique_path):
    status, out, err = script("create -e /e\nstat -w /e\ngetAcl /e\ngetEphemerals\ngetAllChildrenNumber /\nls -R /\n"
                              "whoami\ndelete /e\nget /e\nstat /p\n", "--json")
    created, ephemeral, acl, ephemerals, count, paths, identities, plain = map(json.loads, out.splitlines())
    assert (status, created, ephemerals, count) == (1, {"path": "/e"}, {"paths": ["/e"]}, {"count": 2})
    assert list(ephemeral["stat"]) == STAT_NAMES and int(ephemeral["stat"]["ephemeralOwner"], 16) != 0
    witness = cli.zk.exists(f"{unique_path}/p")
    assert (plain["stat"]["cZxid"], plain["stat"]["ctime"]) == (hex(witness.czxid), witness.ctime)
    assert acl == {"acl": [{"scheme": "world", "id": "anyone", "perms": "cdrwa"}]}
    assert paths == {"paths": ["/", "/e", "/p"]}
    assert identities == {"identities": [{"scheme": "ip", "id": "127.0.0.1"}]}
    assert list(map(json.loads, err.splitlines())) == [
        {"event": "NodeDeleted", "state": "SyncConnected", "path": "/e"},
        {"error": "NoNode", "message": "Node does not exist: /e"}]


def test_wide_subtrees_and_forbidden_nodes(cli, script, unique_path):
    names = [f"/p/{number:03}" for number in range(300)]
    making = cli.zk.transaction()
    for name in [*names, "/p/128/below"]:
        making.create(unique_path + name)
    making.commit()
    assert script("ls -R /p\n")[1].splitlines() == ["/p", *names, "/p/128/below"]
    status, out, err = script("create /p/005/kept\nsetAcl /p/005 world:anyone:ra\ndeleteall /p -b 7\n")
    assert status == 1
    assert err == "Insufficient permission : /p/005/kept\nFailed to delete some node(s) in the subtree!\n"
    assert script("setAcl /p/005 world:anyone:a\nls -R /p\n") == (
        1, "\n".join(["/p", *names[:6], ""]), "Insufficient permission : /p/005\n")
    assert script("setAcl /p/005 world:anyone:rd\nsetAcl /p/005/kept world:anyone:c\ndeleteall /p\nls /") == (
        0, "[]\n", "")


def test_deep_subtrees_need_no_deep_stack(paddock, paddock_server, unique_path):
    depth = 3000
    paths = [unique_path + "/d" * level for level in range(depth + 1)]
    with Client(paddock_server.port) as client:
        for path in paths:
            assert client.call(Op.create, path, b"", OPEN, Mode.persistent).err == Err.Ok

    def run(*words, stack_kib=128):
        done = subprocess.run(["prlimit", f"--stack={stack_kib * 1024}", paddock, "shell", "-server",
                               paddock_server.address, *words], capture_output=True, timeout=PATIENCE)
        return done.returncode, done.stdout.decode().splitlines(), done.stderr.decode()

    assert run("ls", "-R", unique_path) == (0, paths, "")
    assert run("tree", unique_path) == (0, [unique_path, *("    " * level + "└── d" for level in range(depth))], "")
    status, [line], _ = run("tree", "--json", "-d", "1000", unique_path, stack_kib=4096)
    assert (status, line.count('"path"')) == (0, 1001)
    status, lines, err = run("tree", "--json", unique_path, stack_kib=4096)
    assert (status, lines) == (1, []) and "-d 1000" in err
    assert run("deleteall", unique_path) == (0, [], "")
    assert run("stat", unique_path)[0] == 1


def test_quotas(cli, unique_path):
    p = unique_path
    status, out, err = cli.run("shell", stdin=f"create -p {p}/a/b abc\ncreate {p}/ab\nsetquota -n 1 -B 9 {p}/a\n"
                               f"setquota -b 5 {p}/ab\nlistquota --json {p}/a\ndelquota {p}/a\ndelquota {p}/ab\n")
    assert status == 0
    assert "[Warning]: the count quota you create is less than the existing count:2" in err
    assert json.loads(out.splitlines()[-1]) == {
        "limits": {"count": 1, "bytes": None, "countHardLimit": None, "byteHardLimit": 9},
        "usage": {"count": 2, "bytes": 3}}
    assert not cli.zk.exists(f"/zookeeper/quota{p}")


def test_locks_shows_holders_and_queue(cli, unique_path):
    path = f"{unique_path}/deep/job"
    cli.zk.create(f"{unique_path}/queue/item-", sequence=True, makepath=True)
    cli.zk.create(f"{unique_path}/instance", ephemeral=True)
    readers = [cli.start("lock", "--shared", path, "--", "sh", "-c", "echo $PADDOCK_FENCING_TOKEN; exec cat")]
    token = int(readers[0].line())
    writer = cli.start("lock", path, "--", "true")
    wait_until(lambda: len(cli.children(path)) == 6, "two contenders and their twins")
    assert Lock(cli.zk, f"{unique_path}/kazoo", "ann\n").acquire()

    job, kazoos = json.loads(cli.run("shell", "--json", "locks", unique_path)[1])["locks"]
    (holder,), (waiter,) = job["holders"], job["waiters"]
    assert (job["path"], holder["role"], holder["token"], waiter["role"]) == (path, "reader", token, "mutex")
    assert waiter["label"] == f"{os.uname().nodename}:{writer.pid}"
    assert (kazoos["holders"][0]["label"], kazoos["waiters"]) == ("ann\n", [])
    shown = [line.split()[:3] for line in cli.run("shell", "locks", path)[1].splitlines()]
    assert shown == [[path], ["holds", "reader", "token"], ["waits", "1", "mutex"]]
    assert cli.run("shell", "locks", f"{unique_path}/unwanted") == (0, "", "")


@pytest.mark.tsan
@pytest.mark.parametrize("way", ["one command", "end of input", "SIGTERM", "SIGINT", "SIGPIPE"])
def test_leaving_ends_the_session(cli, unique_path, way):
    if way == "one command":
        assert cli.run("shell", "create", "-e", unique_path)[0] == 0
    else:
        shell = cli.start("shell")
        shell.send(f"create -e {unique_path}\n")
        assert shell.line() == f"Created {unique_path}"
        if way == "end of input":
            shell.process.stdin.close()
        elif way == "SIGPIPE":
            shell.process.stdout.close()
            shell.send("ls /\n")
        else:
            shell.process.send_signal(getattr(signal, way))
        assert shell.status() == -getattr(signal, way, 0)
    assert not cli.zk.exists(unique_path)


def test_close_and_connect(cli, script, unique_path):
    status, out, err = script("addauth digest ann:pw\ncreate -e /e\nclose\nls /\nconnect\nls /\nwhoami\nhistory\n")
    assert (status, err) == (1, "Not connected\n")
    assert out.splitlines()[1:5] == ["[p]", "Auth scheme: User", "ip: 127.0.0.1", "0 - addauth (hidden)"]
    assert script(f"connect {cli.server.address}{unique_path}/p\nget /\n") == (0, "v\n", "")


def test_unknown_scheme_fails_and_the_shell_goes_on(script):
    status, out, err = script("addauth nonesuch x\nconnect\nget /p\n")
    assert (status, out) == (1, "v\n")
    assert "KeeperErrorCode = AuthFailed" in err


@pytest.mark.tsan
def test_events_come_while_a_script_waits(cli, unique_path):
    shell = cli.start("shell", "--json")
    shell.send(f"addWatch {unique_path}\nprintwatches off\ncreate {unique_path}\nprintwatches on\nprintwatches\n")
    assert [shell.line(), shell.line()][1] == '{"printwatches":true}'
    cli.zk.create(f"{unique_path}/new")
    assert json.loads(shell.line("stderr"))["path"] == f"{unique_path}/new"


def test_connection_trouble_is_told_apart(cli, unique_path):
    status, out, err = cli.run("shell", "-server", f"127.0.0.1:{free_port()}", "--connect-timeout=200", "ls", "/")
    assert (status, out) == (1, "") and "no server" in err
    with Proxy(cli.server.port) as proxy:
        proxy.cut_reply(Op.create2)
        status, out, err = cli.run("shell", "--json", "-server", proxy.address,
                                   stdin=f"create {unique_path} v\nget {unique_path}\n")
    assert (status, out) == (1, '{"data":"v"}\n')
    told = [line.get("error") or line["state"] for line in map(json.loads, err.splitlines())]
    assert told == ["OutcomeUnknown", "Disconnected", "SyncConnected"]


def test_config_and_reconfig(paddock, kind, make_ensemble, tmp_path):
    """One member is enough to see each form of the request arrive: each is a change that leaves it in."""
    ensemble = make_ensemble(1, {"reconfigEnabled": "true", "standaloneEnabled": "false", "skipACL": "yes"},
                             kind=kind, start=False)
    server = ensemble.servers[0]
    member = f"server.1={server.peer_address}:participant;{server.address}"
    (server.data_dir / "myid").write_text("1\n")
    server.configure({"server.1": member.split("=")[1]})
    ensemble.start()
    observers = [f"server.{n}=127.0.0.1:{free_port()}:{free_port()}:observer;127.0.0.1:{free_port()}" for n in (2, 3)]
    (tmp_path / "members").write_text(f"\ufeff# the members\r\n{member}\r\n{observers[0]}\r\nversion=1\r\n")
    with CommandLine(paddock, server, tmp_path) as cli:
        def members(*arguments):
            status, out, err = cli.run("shell", *arguments)
            assert (status, err) == (0, "")
            return [line for line in out.splitlines() if line.startswith("server.")]

        assert members("config") == [member]
        version, addresses = cli.run("shell", "config", "-c")[1].split()
        assert addresses == server.address
        assert members("reconfig", "-v", version, "-add", observers[0], "-add", observers[1]) == [member, *observers]
        assert cli.run("shell", "reconfig", "-v", version, "-remove", "2") == (1, "", "version No is not valid\n")
        assert members("reconfig", "-remove", "2") == [member, observers[1]]
        assert members("reconfig", "-file", tmp_path / "members") == [member, observers[0]]
        assert members("reconfig", "-members", member) == [member]


def test_help_needs_no_server_and_matches_the_manual(paddock, source_dir):
    def printed(*arguments):
        return subprocess.run([paddock, *arguments], check=True, capture_output=True, timeout=PATIENCE,
                              env={**os.environ, "PADDOCK_SERVER": f"127.0.0.1:{free_port()}"}).stdout.decode()

    manual = (source_dir / "docs/commands.md").read_text().replace("\\|", "|")
    for command in json.loads(printed("shell", "help", "--json"))["commands"]:
        assert f"`{command['usage']}`" in manual
    for name in ("shell", "lock", "register", "discover", "watch"):
        assert printed(name, "--help") == printed(name, "--tls", "-h")
        for option in re.findall(r"^  (-[-\w]+)", printed(name, "--help"), re.MULTILINE):
            assert re.search(rf"[`\[]{option}\b", manual), option
