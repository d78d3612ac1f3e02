"""libpaddock's registry and cache."""

import json
import random
import time
from collections import Counter
from contextlib import suppress

import pytest
from kazoo.exceptions import KazooException
from kazoo.security import make_acl

from actors import CALLBACK_THREAD, MUTEX, await_contenders, fails
from harness import wait_until
from harness.wire import Op

pytest_plugins = ["actors"]
pytestmark = pytest.mark.asan
ROUND_ROBIN, LEAST_LOAD = 1, 2
NODE, CHILDREN, ALL = 0, 1, -1


def await_owner(observer, path, actor):
    def owned():
        stat = observer.exists(path)
        return stat and stat.ephemeralOwner == int(actor.one("session"))
    wait_until(owned, f"{path} to be the actor's")


def await_instances(actor, discovery, *expected):
    wait_until(lambda: actor("instances", discovery) == list(expected), f"the instances {expected}")


@pytest.mark.tsan
def test_an_instance_comes_back_with_its_latest_data(stage, observer, unique_path):
    actor, proxy = stage.behind_proxy()
    path = f"{unique_path}/shops/a"
    registration = actor.one("register", path, "one")
    actor("set", registration, "two")
    assert observer.get(path)[0] == b"two"

    with proxy.session_ended():
        await_contenders(observer, unique_path, 0)
        with fails("OutcomeUnknown", "background"):
            actor("set", registration, "three", 0)
    await_owner(observer, path, actor)
    assert observer.get(path)[0] == b"three"

    observer.delete(path)
    await_owner(observer, path, actor)
    before = actor.one("session")
    proxy.disown()
    wait_until(lambda: actor.one("session") != before)
    await_owner(observer, path, actor)
    assert observer.get(path)[0] == b"three"
    actor("unregister", registration)
    assert not observer.exists(path)


def test_a_registration_rides_out_lost_replies(stage, observer, unique_path):
    actor, proxy = stage.behind_proxy()
    for cut in (proxy.cut_reply, proxy.cut_request):
        cuts = [cut(Op.multi, b"one")]
        registration = actor.one("register", unique_path, "one")
        cuts.append(cut(Op.multi, b"two"))
        actor("set", registration, "two")
        assert observer.get(unique_path)[0] == b"two"
        cuts.append(cut(Op.multi))
        actor("unregister", registration)
        assert all(done.is_set() for done in cuts) and not observer.exists(unique_path)

    proxy.cut_reply(Op.multi)
    with proxy.no_new_connections():
        with fails("Unreachable"):
            actor("register", unique_path, "orphan", 500)
        assert observer.exists(unique_path)
    await_contenders(observer, unique_path, 0)


def test_a_restarted_instance_takes_over_and_the_old_one_does_not_fight(stage, observer, unique_path):
    (old, proxy), new = stage.behind_proxy(), stage.actor()
    first = old.one("register", unique_path, "old")
    proxy.await_request(Op.getChildren2, unique_path)
    old("list", unique_path)
    # The old instance writes before it has heard.
    with proxy.no_new_connections():
        proxy.cut()
        second = new.one("register", unique_path, "new")
        with fails("OutcomeUnknown"):
            old("set", first, "older", 0)
    proxy.await_request(Op.getChildren2, unique_path, 3)
    assert observer.get(unique_path)[0] == b"new"
    new("unregister", second)
    await_owner(observer, unique_path, old)
    assert observer.get(unique_path)[0] == b"older"
    new("register", unique_path, "newer")
    old("unregister", first)
    assert observer.get(unique_path)[0] == b"newer"


def test_a_refused_take_over_is_tried_ever_less_often(stage, observer, unique_path):
    """Each try follows a read that succeeds, and that must not shorten the next pause."""
    actor, proxy = stage.behind_proxy()
    path = f"{unique_path}/a"
    actor("register", path, "one")
    observer.set_acls(unique_path, [make_acl("world", "anyone", read=True, admin=True)])
    proxy.requests.clear()
    started = time.monotonic()
    proxy.disown()
    proxy.await_request(Op.multi, path, 7)
    assert time.monotonic() - started > 1.2  # Six pauses, doubling from 20 ms.
    observer.set_acls(unique_path, [make_acl("world", "anyone", all=True)])
    await_owner(observer, path, actor)


def test_refusals_name_the_cause_and_change_nothing(stage, observer, unique_path):
    actor = stage.actor()
    observer.create(unique_path, b"precious")
    with fails("NodeExists", "not ephemeral"):
        actor("register", unique_path, "")
    assert observer.get(unique_path)[0] == b"precious"
    path = f"{unique_path}/a"
    for arguments, cause in [((path, "host", 70000), "no port"), (("/top", "host", 1), "service's name"),
                             ((path, "\udcff", 1), "not UTF-8"), (("a/b", "host", 1), "must start with /")]:
        with fails("Invalid", cause):
            actor("register_address", *arguments)

    registration = actor.one("register", path, "host:80")
    with fails("TooLarge"):
        actor("set", registration, "x" * 2**20)
    with fails("Invalid", "neither a JSON object nor a count"):
        actor("set_load", registration, 1)
    with fails("Invalid", "below 0"):
        actor("set_load", registration, -1)
    observer.delete(path)
    await_owner(observer, path, actor)
    assert observer.get(path)[0] == b"host:80"


def test_the_list_reads_plain_nodes_and_json(stage, observer, unique_path):
    actor = stage.actor()
    discovery = actor.one("discover", unique_path)
    actor.await_told(())
    with fails("NoNode", "no instance"):
        actor("pick", discovery, ROUND_ROBIN)
    children = {"a": b"host:80", "b": b"7", "c": b'{"address":"h","port":80,"sslPort":443,"load":3}', "d": None,
                "e": b'{"address":"h","enabled":false}', "f": b'{"address":"h","port":-1,"load":"x"}', "g": b"{"}
    observer.create(unique_path, b"the service")
    for name, data in children.items():
        observer.create(f"{unique_path}/{name}", data)
    observer.create(f"{unique_path}/a/deeper")
    await_instances(actor, discovery, "a host:80 0 0 0", "b 7 0 0 7", "c h 80 443 3", "d  0 0 0", "f h 0 0 0",
                    "g { 0 0 0")
    observer.set(f"{unique_path}/c", children["e"])
    observer.set(f"{unique_path}/e", children["c"])
    wait_until(lambda: actor.told[-1:] == [tuple("abdefg")])


@pytest.mark.tsan
def test_picks_go_round_or_to_the_least_loaded(stage, observer, unique_path):
    actor = stage.actor()
    registrations = {name: actor.one("register_address", f"{unique_path}/{name}", "主机", 80) for name in "ab"}
    registrations["c"] = actor.one("register", f"{unique_path}/c", "")
    discovery = actor.one("discover", unique_path)

    def picks(how, times):
        return "".join(actor.one("pick", discovery, how) for _ in range(times))

    assert picks(ROUND_ROBIN, 6) in "abcabcabc"
    for name, load in [("a", 2), ("b", 5), ("c", 2)]:
        actor("set_load", registrations[name], load)
    await_instances(actor, discovery, "a 主机 80 0 2", "b 主机 80 0 5", "c 2 0 0 2")
    assert json.loads(observer.get(f"{unique_path}/b")[0])["load"] == 5
    assert Counter(picks(LEAST_LOAD, 6)) == {"a": 3, "c": 3}
    actor("set_load", registrations["c"], 1)
    wait_until(lambda: picks(LEAST_LOAD, 3) == "ccc")

    # An instance that leaves does not cost the next its turn.
    assert picks(ROUND_ROBIN, 1) == "a"
    actor("unregister", registrations["a"])
    await_instances(actor, discovery, "b 主机 80 0 5", "c 1 0 0 1")
    assert picks(ROUND_ROBIN, 2) == "bc"


def test_a_cache_holds_its_depth_and_reports_each_change(stage, observer, unique_path):
    actor = stage.actor()
    child, grandchild = f"{unique_path}/child", f"{unique_path}/child/grandchild"
    node = actor.one("cache", unique_path, NODE, 1)
    for path in (unique_path, child, grandchild):
        observer.create(path, path[-1].encode() if path == child else None)
    actor.await_told((unique_path, "absent", "null"))
    observer.set(unique_path, b"1")
    actor.await_told((unique_path, "null", "1"))
    everything = [f"{unique_path}=1", f"{child}=d", f"{grandchild}=null"]
    assert actor("cached_nodes", node) == everything[:1]
    assert actor("cached_nodes", actor.one("cache", unique_path, CHILDREN, 0)) == everything[:2]
    subtree = actor.one("cache", unique_path, ALL, 0)
    assert actor("cached_nodes", subtree) == everything
    assert actor.one("cached_node", subtree, child) == "d"
    with fails("NoNode", "holds no"):
        actor("cached_node", node, child)

    actor("uncache", node)
    observer.delete(unique_path, recursive=True)
    wait_until(lambda: actor("cached_nodes", subtree) == [])
    assert actor.told == []


def test_a_cache_of_a_chroots_root(stage, observer, unique_path):
    observer.create(f"{unique_path}/a/b", makepath=True)
    actor = stage.actor(stage.server.address + unique_path)
    cache = actor.one("cache", "/", CHILDREN, 0)
    assert actor("cached_nodes", cache) == ["/=", "/a="]
    observer.create(f"{unique_path}/a/c")
    observer.set(unique_path, b"root")
    wait_until(lambda: actor("cached_nodes", cache) == ["/=root", "/a="])


def test_a_cache_passes_over_what_it_may_not_read(stage, observer, unique_path):
    observer.create(unique_path)
    observer.create(f"{unique_path}/secret", acl=[make_acl("world", "anyone", write=True)])
    actor = stage.actor()
    assert actor("cached_nodes", actor.one("cache", unique_path, ALL, 0)) == [f"{unique_path}="]
    with fails("NoAuth", "secret"):
        actor("cache", f"{unique_path}/secret", ALL, 0)


@pytest.mark.parametrize("outage", ["connection", "session"])
@pytest.mark.tsan
def test_a_cache_reports_what_it_missed(stage, observer, unique_path, outage):
    for name in ("same", "changed", "deleted", "remade"):
        observer.create(f"{unique_path}/{name}", b"old", makepath=True)
    actor, proxy = stage.behind_proxy()
    cache = actor.one("cache", unique_path, ALL, 1)
    wait_until(lambda: len(actor.told) == 5)
    actor.told.clear()

    with proxy.no_new_connections():
        proxy.disown() if outage == "session" else proxy.cut()
        wait_until(lambda: actor.one("is_current", cache) == "0")
        observer.set(f"{unique_path}/changed", b"new")
        observer.delete(f"{unique_path}/deleted")
        observer.delete(f"{unique_path}/remade")
        observer.create(f"{unique_path}/remade", b"old")
        observer.create(f"{unique_path}/same/deep/er", b"new", makepath=True)
        assert actor.one("cached_node", cache, f"{unique_path}/changed") == "old"
    wait_until(lambda: actor.one("is_current", cache) == "1")
    observer.set(f"{unique_path}/same", b"last")
    wait_until(lambda: (f"{unique_path}/same", "old", "last") in actor.told)
    assert sorted((path.removeprefix(unique_path), *change) for path, *change in actor.told) == [
        ("/changed", "old", "new"), ("/deleted", "old", "absent"), ("/remade", "absent", "old"),
        ("/remade", "old", "absent"), ("/same", "old", "last"), ("/same/deep", "absent", ""),
        ("/same/deep/er", "absent", "new")]


def test_changes_are_merged_while_the_callback_thread_is_busy(stage, observer, unique_path):
    actor = stage.actor()
    observer.create(unique_path, b"0")
    cache = actor.one("cache", unique_path, NODE, 1)
    actor.await_told((unique_path, "absent", "0"))
    lock = actor.lock(MUTEX, f"{unique_path}/lock")
    grant = lock.acquire()
    busy = lock.start(thread=CALLBACK_THREAD)
    await_contenders(observer, unique_path, 2)
    for number in range(1, 21):
        observer.set(unique_path, b"%d" % number)
    wait_until(lambda: actor.one("cached_node", cache, unique_path) == "20")
    grant.release()
    busy.grant()
    actor.await_told((unique_path, "0", "20"))


def read_tree(observer, path):
    below = [read_tree(observer, f"{path}/{name}") for name in observer.get_children(path)]
    return {path: observer.get(path)[0].decode()} | {key: value for tree in below for key, value in tree.items()}


def test_a_cache_and_its_callbacks_end_up_right_after_random_changes_and_cuts(stage, observer, unique_path):
    dice = random.Random(1)
    observer.create(unique_path)
    for number in range(150):
        observer.create(f"{unique_path}/wide{number}")
    actor, proxy = stage.behind_proxy()
    cache = actor.one("cache", unique_path, ALL, 1)
    for step in range(400):
        path = "/".join([unique_path, *dice.choices("abc", k=dice.randint(1, 3))])
        with suppress(KazooException):
            dice.choice([lambda: observer.create(path, b"%d" % step, makepath=True),
                         lambda: observer.set(path, b"%d" % step),
                         lambda: observer.delete(path, recursive=True)])()
        if step % 50 == 25:
            proxy.cut_reply(dice.choice([Op.getData, Op.getChildren2]), skip=dice.randrange(3))
        elif step % 50 == 49:
            proxy.cut()
    tree = read_tree(observer, unique_path)

    def replayed():
        nodes = {}
        for path, before, after in list(actor.told):
            assert nodes.get(path, "absent") == before
            nodes[path] = after
        return {path: data for path, data in nodes.items() if data != "absent"}

    wait_until(lambda: replayed() == tree, "the callbacks to add up to the tree")
    assert actor("cached_nodes", cache) == [f"{path}={tree[path]}" for path in sorted(tree)]


def test_closing_leaves_no_watch_on_the_server(stage, observer, unique_path, kind):
    actor, proxy = stage.behind_proxy()
    actor("uncache", actor.one("cache", f"{unique_path}/cache", ALL, 1))
    actor("undiscover", actor.one("discover", f"{unique_path}/service"))
    grant = stage.actor().lock(MUTEX, f"{unique_path}/lock").acquire()
    waiter = actor.lock(MUTEX, f"{unique_path}/lock")
    waiter.start(thread=2)
    proxy.await_waits(grant.path)
    actor("cancel", waiter.handle)
    if kind == "paddock":  # Its watches are on its turn and its three nodes, and fire as those go.
        wait_until(lambda: len(proxy.events) == 4)
        proxy.events.clear()
    proxy.await_request(Op.removeWatches, unique_path, 2 if kind == "paddock" else 3)
    actor("list", unique_path)
    grant.release()
    for name in ("cache", "service"):
        observer.create(f"{unique_path}/{name}/child", makepath=True)
    actor("list", unique_path)
    assert proxy.events == []


@pytest.mark.tsan
def test_a_callback_may_close_its_own_cache(stage, observer, unique_path):
    for name in "abc":
        observer.create(f"{unique_path}/{name}", makepath=True)
    actor, proxy = stage.behind_proxy()
    actor("cache_for_one_call", unique_path)
    proxy.await_request(Op.removeWatches, unique_path)
    actor("session", thread=CALLBACK_THREAD)
    assert actor.told == [(unique_path, "absent", "")]
