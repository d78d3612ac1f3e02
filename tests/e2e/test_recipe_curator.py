"""libpaddock and Apache Curator on the same paths, on three servers that fail under them."""

import random
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from actors import MUTEX, READ_WRITE, SEMAPHORE, SHARED, Actor, Stage, await_contenders, kazoo_client
from harness import wait_until
from harness.wire import Op

pytest_plugins = ["actors"]
LEASES = 2
GRANTS_EACH = 3
VISIT_SECONDS = 0.005  # the work under a lock, long enough to meet an intruder


@pytest.fixture(scope="module")
def trio(make_module_ensemble, kind):
    return make_module_ensemble(3, kind=kind)


@pytest.fixture(scope="module")
def curator(java, trio):
    actor = Actor(java, trio.connect_string)
    yield actor
    actor.finish()


@pytest.fixture
def trio_stage(binary, trio):
    trio.start()
    with Stage(binary("recipes-actor"), trio.servers[0]) as made:
        yield made


def test_curator_sees_who_leads_and_is_listed(trio_stage, curator, unique_path):
    actor = trio_stage.actor()
    ours = actor.one("join", unique_path, "c")
    theirs = curator.one("join", unique_path, "java")
    wait_until(lambda: actor("list", unique_path) == ["candidate holds c", "candidate waits java"])
    assert curator.one("leader_id", theirs) == "c"
    actor("leave", ours)
    curator("lead", theirs)
    curator("leave", theirs)


def test_each_finds_the_others_instances(trio_stage, curator, unique_path):
    actor, service = trio_stage.actor(), f"{unique_path}/pay"
    discovery = actor.one("discover", service)
    theirs = curator.one("register_address", f"{service}/java", "192.0.2.1", 80)
    ours = actor.one("register_address", f"{service}/c", "192.0.2.2", 8080)
    actor("set_load", ours, 7)
    wait_until(lambda: actor("instances", discovery) == ["c 192.0.2.2 8080 0 7", "java 192.0.2.1 80 81 0"])
    both = ["pay c 192.0.2.2 8080 DYNAMIC true", "pay java 192.0.2.1 80 DYNAMIC true"]
    wait_until(lambda: curator("query", service) == both)  # Its server may lag behind the actor's.
    curator("unregister", theirs)
    actor("unregister", ours)
    wait_until(lambda: actor("instances", discovery) == [])
    wait_until(lambda: curator("query", service) == [])


class Room:
    """Who is inside what one lock protects, judged without the servers."""

    def __init__(self, name, capacity=1):
        self.name, self.capacity = name, capacity
        self.inside = []
        self.grants = Counter()
        self.last_exclusive_token = 0
        self.door = threading.Lock()

    def visit(self, who, token, shared):
        with self.door:
            self.inside.append(shared)
            assert all(self.inside) or (len(self.inside) <= self.capacity and not any(self.inside)), self.name
            if token and self.capacity == 1:
                assert token > self.last_exclusive_token, self.name
                self.last_exclusive_token = self.last_exclusive_token if shared else token
            self.grants[who] += 1
        time.sleep(VISIT_SECONDS)
        with self.door:
            self.inside.remove(shared)


def contend_for_lock(room, actor, thread, lock, may_share, over):
    dice = random.Random(thread)
    while not over.is_set():
        shared = may_share and dice.random() < 0.5
        grant = lock.acquire(SHARED if shared else 0, thread=thread)
        room.visit((actor, thread), grant.token, shared)
        grant.release()


def contend_to_lead(room, actor, thread, path, over):
    while not over.is_set():
        election = actor.one("join", path, "candidate", thread=thread)
        room.visit((actor, thread), int(actor.one("lead", election, thread=thread)), False)
        actor("leave", election, thread=thread)


def test_all_kinds_exclude_each_other_through_lost_replies_and_a_killed_leader(trio_stage, trio, curator, unique_path):
    """It comes last, so that no other test waits for the server to start again."""
    proxies = [[trio_stage.proxy(server) for server in trio.servers] for _ in range(2)]
    actors = [curator, *(trio_stage.actor(",".join(proxy.address for proxy in own)) for own in proxies)]
    rooms = {MUTEX: Room("mutex"), READ_WRITE: Room("read-write"), SEMAPHORE: Room("semaphore", LEASES),
             None: Room("latch")}
    over = threading.Event()
    jobs = []
    for actor in actors:
        for lock_kind, room in rooms.items():
            path = f"{unique_path}/{room.name}"
            lock = lock_kind and actor.lock(lock_kind, path, LEASES if lock_kind == SEMAPHORE else 0)
            for _ in range(2):
                thread = 2 + len(jobs) % 8
                jobs.append((contend_for_lock, room, actor, thread, lock, lock_kind == READ_WRITE, over) if lock else
                            (contend_to_lead, room, actor, thread, path, over))

    def await_progress():
        """Every contender is granted its lock several times more."""
        start = {room: room.grants.copy() for room in rooms.values()}

        def done():
            for contender in running:
                assert not contender.done(), contender.result()
            return all(room.grants[actor, thread] >= start[room][actor, thread] + GRANTS_EACH
                       for _, room, actor, thread, *_ in jobs)
        wait_until(done, "every contender to get its turns", 120)

    def lose_replies():
        for room in rooms.values():
            for opcode in (Op.create2, Op.delete):
                cuts = [proxy.cut_reply((opcode, Op.multi), room.name.encode())
                        for proxy in proxies[opcode == Op.delete]]
                wait_until(lambda: any(cut.is_set() for cut in cuts), f"a cut in {room.name}")

    with ThreadPoolExecutor(len(jobs)) as pool:
        running = [pool.submit(*job) for job in jobs]
        try:
            await_progress()
            lose_replies()
            trio.leader().kill()
            await_progress()
            lose_replies()
            await_progress()
        finally:
            over.set()
    for contender in running:
        contender.result()
    with kazoo_client(trio.leader().address) as observer:
        await_contenders(observer, unique_path, 0)
