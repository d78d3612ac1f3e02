"""The commands that go through many nodes say which of them they may not read."""

import pytest
from kazoo.security import OPEN_ACL_UNSAFE, make_acl

from harness.proxy import Proxy

pytest_plugins = ["brisk"]
pytestmark = pytest.mark.asan

UNREADABLE = [make_acl("world", "anyone", write=True, create=True, delete=True, admin=True)]


@pytest.fixture(autouse=True)
def nodes(cli, unique_path):
    cli.zk.create(f"{unique_path}/open", b"a:80", makepath=True)
    cli.zk.create(f"{unique_path}/shut", b"b:80", acl=UNREADABLE)
    cli.zk.create(f"{unique_path}/shut/inner", b"x")


def left_out(path):
    return f"paddock: no permission to read {path}; it and the nodes below it are left out"


def next_remark(running):
    return next(line for line in iter(lambda: running.line("stderr"), "") if "the session is" not in line)


@pytest.mark.tsan
def test_watch_names_them_and_never_calls_one_deleted(cli, brisk_server, unique_path):
    proxy = cli.enter_context(Proxy(brisk_server.port))
    watcher = cli.start("watch", "-R", "--server", proxy.address, unique_path)
    assert [watcher.line(), watcher.line()] == [f"present\t{unique_path}\t", f"present\t{unique_path}/open\ta:80"]
    assert next_remark(watcher) == left_out(f"{unique_path}/shut")

    cli.zk.set_acls(f"{unique_path}/open", UNREADABLE)
    proxy.cut()
    assert next_remark(watcher) == left_out(f"{unique_path}/open")
    cli.zk.create(f"{unique_path}/last")  # Its line shows that the reads after the reconnection have been answered.
    assert watcher.line().split("\t")[1] == f"{unique_path}/last"
    cli.zk.set_acls(f"{unique_path}/shut", OPEN_ACL_UNSAFE)
    cli.zk.set(f"{unique_path}/shut", b"new")
    events = [line.split("\t")[:2] for line in iter(watcher.line, f"present\t{unique_path}/shut/inner\tx")]
    assert events[0] == ["present", f"{unique_path}/shut"] and events[1:] in ([], [["changed", f"{unique_path}/shut"]])


def test_watch_names_those_that_come_later(cli, unique_path):
    watcher = cli.start("watch", "-R", unique_path)
    assert next_remark(watcher) == left_out(f"{unique_path}/shut")
    cli.zk.create(f"{unique_path}/new")
    paths = [f"{unique_path}/{name}" for name in ["later", "open/later", "new/later"]]
    for path in paths:
        cli.zk.create(path, acl=UNREADABLE)
    assert {next_remark(watcher) for _ in paths} == set(map(left_out, paths))
    cli.zk.create(f"{unique_path}/last", b"x")
    created = [watcher.line() for _ in range(4)][2:]
    assert created == [f"created\t{unique_path}/new\t", f"created\t{unique_path}/last\tx"]


def test_watch_names_its_own_node_when_that_is_shut(cli, brisk_server, unique_path):
    proxy = cli.enter_context(Proxy(brisk_server.port))
    watcher = cli.start("watch", "--server", proxy.address, f"{unique_path}/open", "--", "printenv", "PADDOCK_EVENT")
    assert watcher.line() == "present"
    cli.zk.set_acls(f"{unique_path}/open", UNREADABLE)
    proxy.cut()
    assert next_remark(watcher) == left_out(f"{unique_path}/open")
    cli.zk.set_acls(f"{unique_path}/open", OPEN_ACL_UNSAFE)
    cli.zk.set(f"{unique_path}/open", b"new")
    assert watcher.line() == "present"


def test_discover_counts_them(cli, unique_path):
    remark = "paddock: no permission to read {} of the nodes of " + unique_path + "; such instances are left out"
    assert cli.run("discover", unique_path) == (0, "open\ta:80\n", remark.format(1) + "\n")
    watcher = cli.start("discover", "--watch", unique_path)
    assert next_remark(watcher) == remark.format(1)
    cli.zk.create(f"{unique_path}/later", acl=UNREADABLE)
    assert next_remark(watcher) == remark.format(2)
    cli.zk.delete(f"{unique_path}/later")
    assert next_remark(watcher) == remark.format(1)


@pytest.mark.parametrize("command", ["ls -R", "tree", "--json ls -R", "--json tree"])
def test_the_shell_names_them_and_fails(cli, unique_path, command):
    status, out, err = cli.run("shell", *command.split(), unique_path)
    assert status == 1 and "open" in out and f"Insufficient permission : {unique_path}/shut" in err
