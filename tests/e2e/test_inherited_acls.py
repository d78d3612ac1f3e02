"""A node that libpaddock or a command makes without an ACL gets that of its nearest ancestor."""

import pytest
from kazoo.security import make_acl, make_digest_acl

from actors import MUTEX, READ_WRITE, SEMAPHORE, SIMPLE, Stage, await_contenders, kazoo_client
from command_line import CommandLine
from harness.wire import Op

pytest_plugins = ["actors"]
pytestmark = pytest.mark.asan
PERMISSIONS = {"c": "create", "d": "delete", "r": "read", "w": "write", "a": "admin"}


def acl(text):
    """From words such as "ann:cdrwa anyone:r"."""
    def entry(user, letters):
        permissions = {PERMISSIONS[letter]: True for letter in letters}
        return (make_acl("world", user, **permissions) if user == "anyone" else
                make_acl("ip", user, **permissions) if user[0].isdigit() else
                make_digest_acl(user, "secret", **permissions))
    return [entry(*word.split(":")) for word in text.split()]


@pytest.fixture(scope="module")
def ann(brisk_server):
    with kazoo_client(brisk_server.address) as client:
        client.add_auth("digest", "ann:secret")
        yield client


@pytest.fixture
def cli(paddock, brisk_server, tmp_path):
    with CommandLine(paddock, brisk_server, tmp_path) as made:
        yield made


def acls_below(client, path):
    paths = [f"{path}/{name}" for name in client.get_children(path)]
    return [found for each in paths for found in (client.get_acls(each)[0], *acls_below(client, each))]


def logged_in(actor, user):
    actor("auth", f"{user}:secret")
    return actor


def test_commands(cli, ann, unique_path):
    private, login = acl("ann:cdrwa bob:r"), ("--auth", "ann:secret")
    ann.create(unique_path, acl=private)
    assert cli.start("register", *login, f"{unique_path}/web/a", "data").line() == f"{unique_path}/web/a"
    assert cli.start("lock", *login, f"{unique_path}/job", "--", "sh", "-c", "echo held; cat").line() == "held"
    for words in (("-p", f"{unique_path}/a/b/c"), (f"{unique_path}/plain",), ("-s", f"{unique_path}/"),
                  ("-c", f"{unique_path}/container")):
        assert cli.run("shell", *login, "create", *words)[0] == 0
    found = acls_below(ann, unique_path)
    assert len(found) >= 10 and found == [private] * len(found)

    assert cli.run("shell", *login, "create", "-p", f"{unique_path}/d/e", "", "world:anyone:r")[0] == 0
    assert [ann.get_acls(f"{unique_path}/{name}")[0] for name in ("d", "d/e")] == [private, acl("anyone:r")]


def test_recipes_in_a_chroot_and_a_namespace(stage, ann, unique_path):
    private = acl("ann:cdrwa")
    ann.create(unique_path, acl=private)
    actor = logged_in(stage.actor(f"{stage.server.address}{unique_path}/chroot"), "ann")
    for kind in (MUTEX, SIMPLE, READ_WRITE, SEMAPHORE):
        actor.lock(kind, f"/locks/{kind}").acquire()
    actor("join", "/election", "me")
    for _ in range(2):  # The second takes over.
        logged_in(stage.actor(), "ann")("register", f"{unique_path}/web/a", "data")
    ann.create(f"{unique_path}/chroot/view", acl=private)
    ann.create(f"{unique_path}/chroot/view/keep", acl=private)
    actor("lock_in_namespace", "/view/inner", "/lock")
    await_contenders(ann, f"{unique_path}/chroot/view", 0)
    await_contenders(ann, f"{unique_path}/chroot/locks/{SEMAPHORE}", 1)
    found = acls_below(ann, unique_path)
    assert len(found) >= 14 and found == [private] * len(found)


@pytest.mark.parametrize("user, parents, expected", [
    ("ann", "ann:cdrwa anyone:c", "ann:cdrwa anyone:c"),
    ("ann", "ann:c", "ann:cdrwa"),  # It may not be read.
    ("ann", "ann:cdrw bob:cdrwa anyone:r", "anyone:r ann:cdrwa"),  # Its hashes are masked.
    ("ann", "anyone:cra", "anyone:cra ann:cdrwa"),  # A copy would refuse the maker's writes.
    (None, "127.0.0.1:cdrwa", "127.0.0.1:cdrwa"),
    (None, "127.0.0.1:cra ann:cdrwa", "127.0.0.1:cdrwa ann:cdrwa"),
    (None, "anyone:c", "anyone:cdrwa"),
])
def test_the_maker_is_not_shut_out(stage, ann, unique_path, user, parents, expected):
    ann.create(unique_path, acl=acl(parents))
    actor = logged_in(stage.actor(), user) if user else stage.actor()
    path = f"{unique_path}/web/a"
    registration = actor.one("register", path, "one")
    actor("set", registration, "two")
    assert ann.get_acls(f"{unique_path}/web")[0] == ann.get_acls(path)[0] == acl(expected)
    actor("unregister", registration)
    actor.lock(MUTEX, f"{unique_path}/job").acquire().release()


def test_a_mutex_that_is_taken_again_follows_the_acl(stage, ann, unique_path, kind):
    ann.create(unique_path)
    actor, proxy = stage.behind_proxy()
    lock = logged_in(actor, "ann").lock(MUTEX, unique_path)
    for text in ("anyone:cdrwa", "ann:cdrwa", "ann:cdrwa bob:r", "ann:cdrwa bob:rw", "ann:cdrwa eve:rw"):
        ann.set_acls(unique_path, acl(text))
        for _ in range(3):
            proxy.requests.clear()
            grant = lock.acquire()
            assert acls_below(ann, unique_path) == [acl(text)] * 3
            grant.release()
        sent = [op for op, _ in proxy.requests if op in (Op.multi, Op.getACL)]
        assert sent[:2] == ([Op.multi, Op.getACL] if kind == "paddock" else [Op.getACL, Op.multi])


def test_a_ticket_with_an_outdated_acl_goes_without_the_right_to_delete(binary, paddock_server, unique_path):
    with Stage(binary("recipes-actor"), paddock_server) as stage, kazoo_client(paddock_server.address) as client:
        client.create(unique_path)
        lock = stage.actor().lock(MUTEX, unique_path)
        for _ in range(2):
            lock.acquire().release()
        client.set_acls(unique_path, acl("anyone:crwa"))
        lock.acquire().release()
        assert client.get_children(unique_path) == []


def test_users_who_may_not_read_each_others_nodes_share_a_lock(stage, unique_path, ann):
    ann.create(unique_path, acl=acl("ann:cdrw bob:cdrw"))
    grant = logged_in(stage.actor(), "ann").lock(MUTEX, unique_path).acquire()
    bob, proxy = stage.behind_proxy()
    waiter = logged_in(bob, "bob").lock(MUTEX, unique_path).start()
    proxy.await_request(Op.getChildren2, unique_path, 2)
    assert waiter.waits()
    grant.release()
    waiter.grant()
