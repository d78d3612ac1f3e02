"""The operator's commands: sessions, top, du, evict, leader and drain."""

import json
import re
import signal
import struct
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress

import pytest
from kazoo.client import KazooClient

from actors import MUTEX, SIMPLE, Actor, Failed, Stage, await_contenders, kazoo_client
from admin_port import ADMIN, fetch, samples
from command_line import CommandLine
from harness import HOST, wait_until
from harness.proxy import Proxy
from harness.wire import ALL, OPEN, Acl, Client, Connection, Mode, Op, digest, frame, hello, pack

pytest_plugins = ["actors"]

SUPER = "super:secret"
SETTINGS = {**ADMIN, "DigestAuthenticationProvider.superDigest": digest(SUPER), "audit.enable": "true",
            "4lw.commands.whitelist": "mntr", "electionTimeoutMs": 3000}  # Only the tests move the leader.
SHORT_SESSION_MS = 6000  # It must outlast a few commands on a busy machine.
ANNS = [Acl(ALL, "digest", digest("ann:pw"))]


class Operator(CommandLine):
    def shell(self, *words, auth=SUPER):
        return self.run("shell", *(["--auth", auth] if auth else []), *map(str, words))

    def ask(self, *words, auth=SUPER):
        status, out, err = self.shell("--json", *words, auth=auth)
        assert status == 0, err
        return json.loads(out)

    def refusal(self, *words, auth=SUPER):
        status, out, err = self.shell(*words, auth=auth)
        assert (status, out) == (1, "")
        return err

    def sessions(self, *words, auth=SUPER):
        return {row["session"]: row for row in self.ask("sessions", *words, auth=auth)["sessions"]}


@pytest.fixture(scope="module")
def trio(make_module_ensemble):
    return make_module_ensemble(3, SETTINGS)


@pytest.fixture
def servers(trio):
    """The one that is asked, which follows; the other follower; the leader."""
    leader = trio.leader()
    return *(server for server in trio.servers if server is not leader), leader


@pytest.fixture
def op(paddock, servers, tmp_path):
    with Operator(paddock, servers[0], tmp_path) as made:
        yield made


def hex_id(number):
    return hex(int(number) % 2**64)


def id_of(client):
    return hex_id(client.handshake.session_id)


def address_of(client):
    return f"{HOST}:{client.socket.getsockname()[1]}"


def create(client, path, data=b"", acl=OPEN, mode=Mode.persistent):
    reply = client.call(Op.create, path, data, acl, mode)
    assert reply.err == 0
    return reply.value[0]


def rows_of(client, kind, path="/", amount=0, cursor=None):
    """The rows of a `manage` request, as bytes."""
    client.write(frame(pack("iisi", 1000, Op.sync, path, 0x50444b13) + bytes([kind]) +
                       pack("qi?bb", 0, amount, True, cursor, None)))
    return client.read_frame().read("iqisisbb")[-1]


def is_turned_away(connect):
    try:
        connect().close()
    except ConnectionError:
        return True
    return False


@pytest.mark.asan
def test_sessions_of_every_server_with_their_users_and_locks(binary, servers, op, unique_path):
    _, other, leader = servers
    mutex, simple = f"{unique_path}/job", f"{unique_path}/one"
    with Client(other.port) as ann, Stage(binary("recipes-actor"), leader) as stage:
        ann.call(Op.auth, 0, "digest", b"ann:pw")
        holder, waiter = stage.actor(), stage.actor()
        held = [holder.lock(kind, path).acquire() for kind, path in ((MUTEX, mutex), (SIMPLE, simple))]
        attempt = waiter.lock(SIMPLE, simple).start(thread=2)
        create(ann, f"{mutex}/{'a' * 32}__lock__", mode=Mode.ephemeralSequential)
        ann.call(Op.exists, "/none", True)
        ids = [hex_id(actor.one("session")) for actor in (holder, waiter)]
        wait_until(lambda: op.sessions()[ids[1]]["waits"] == [simple])

        rows = op.sessions()
        assert (sorted(rows[ids[0]]["holds"]), rows[ids[0]]["server"]) == ([mutex, simple], leader.myid)
        row = rows[id_of(ann)]
        assert 0 < row.pop("expiresIn") <= 33000 and min(map(row.pop, ("requests", "bytesIn", "bytesOut"))) > 0
        assert row == {"session": id_of(ann), "connection": "connected", "server": other.myid, "evicted": False,
                       "client": address_of(ann), "users": ["digest:ann"], "timeout": 30000, "ephemerals": 1,
                       "watches": 1, "holds": [], "waits": [mutex], "partial": False}
        assert list(op.sessions("ANN")) == list(op.sessions("-on", other.myid)) == [id_of(ann)]
        assert list(op.sessions("-sort", "holds", "-limit", 1)) == ids[:1]
        assert op.shell("sessions", "-l", "ann")[1].splitlines()[1].split()[:9] == [
            id_of(ann), str(other.myid), address_of(ann), "digest:ann", "30s", "0", mutex, "1", "1"]
        assert "-sort takes one of id|server|" in op.refusal("sessions", "-sort", "size")
        for grant in held:
            grant.release()
        attempt.grant().release()


@pytest.mark.asan
def test_a_client_sees_only_the_sessions_that_it_could_find_anyway(servers, op, paddock_server, unique_path):
    with Client(servers[1].port) as known, Client(servers[1].port) as secret, Client(paddock_server.port) as shown:
        create(known, unique_path)
        create(known, f"{unique_path}/open", mode=Mode.ephemeral)
        for client in known, secret:
            client.call(Op.auth, 0, "digest", b"ann:pw")
            create(client, f"{unique_path}/lock-", acl=ANNS, mode=Mode.ephemeralSequential)
        status, out, err = op.shell("--json", "sessions", auth=None)
        [row] = [row for row in json.loads(out)["sessions"] if row["session"] == id_of(known)]
        assert (row["client"], row["users"], row["ephemerals"], row["holds"]) == (address_of(known), None, 1, [])
        assert row["requests"] > 0 and row["bytesIn"] is row["bytesOut"] is None
        assert op.shell("sessions", id_of(known), auth=None)[1].splitlines()[1].split()[10:12] == ["?", "?"]
        assert id_of(secret) not in out and json.loads(out)["hidden"] >= 1 and "hidden from you" in err
        assert op.sessions(auth="ann:pw")[id_of(secret)]["waits"] == [unique_path]

        by_key = op.ask("--config", servers[2].config, "sessions", id_of(secret), auth=None)["sessions"]
        assert by_key[0]["users"] == ["digest:ann"]
        assert "another server's" in op.refusal("--config", servers[2].config, "--server", servers[0].address,
                                                "sessions", auth=None)
        # That one answers `cons`.
        [row] = op.ask("--server", paddock_server.address, "sessions", id_of(shown), auth=None)["sessions"]
        assert (row["client"], row["users"]) == (address_of(shown), None)


def test_many_sessions_and_ephemerals_come_in_pages(paddock, make_ensemble, tmp_path):
    server = make_ensemble(1, SETTINGS).servers[0]
    ids = set()
    for _ in range(8):
        batch = [Connection(server.port) for _ in range(200)]
        for connection in batch:
            connection.write(frame(hello(40000)))
        ids |= {hex_id(connection.read_handshake().session_id) for connection in batch}
        for connection in batch:
            connection.drop()
    with Client(server.port) as rich, Operator(paddock, server, tmp_path) as op:
        rich.call(Op.multi, [(Op.create, f"/e{n}", b"x", OPEN, Mode.ephemeral) for n in range(9000)])
        listed = op.ask("sessions", "-sort", "ephemerals")["sessions"]
        assert (listed[0]["session"], listed[0]["ephemerals"], listed[0]["partial"]) == (id_of(rich), 9000, True)
        assert len(listed) == len(ids) + 2 and ids < {row["session"] for row in listed}
        sizes = op.ask("du")["subtrees"]
        assert len({size["path"] for size in sizes}) == len(sizes) == 9002 and sizes[0]["bytes"] == 9000


@pytest.mark.asan
def test_du_gives_the_same_on_both_kinds_of_server(paddock, any_server, kind, unique_path, tmp_path):
    top = unique_path
    with Client(any_server.port) as client, Operator(paddock, any_server, tmp_path) as op:
        for path, size in {"": 1, "/a": 10, "/a/x": 100, "/a/x/y": 1000, "/b": 2000, "/c": 0}.items():
            create(client, top + path, bytes(size))

        def du(*words):
            return [(size["path"].removeprefix(top), size["bytes"], size["nodes"])
                    for size in op.ask("du", top, *words, auth=None)["subtrees"]]

        assert du() == [("", 3111, 6), ("/b", 2000, 1), ("/a", 1110, 3), ("/c", 0, 1)]
        assert du("-d", 0) == [("", 3111, 6)]
        assert du("-d", 2, "-sort", "nodes", "-limit", 3) == [("", 3111, 6), ("/a", 1110, 3), ("/a/x", 1100, 2)]
        assert op.shell("--server", any_server.address + top, "du", "/a", auth=None)[1] == (
            "BYTES  NODES  PATH\n 1110      3  /a\n 1100      2  /a/x\n")
        assert op.refusal("du", f"{top}/none", auth=None) == f"Node does not exist: {top}/none\n"

        client.call(Op.setACL, f"{top}/a", ANNS, -1)
        assert op.refusal("du", f"{top}/a", auth=None) == f"Insufficient permission : {top}/a\n"
        out = op.shell("du", top, "-d", 5, auth=None)[1]
        assert ["?", "?", f"{top}/a"] in map(str.split, out.splitlines()) and "/a/x" not in out
        assert ["2001", top] in [line.split()[::2] for line in out.splitlines()]
        if kind == "apache":
            assert "needs Paddock" in op.refusal("sessions", auth=None)
            assert "needs Paddock" in op.refusal("evict", id_of(client), auth=None)


@pytest.mark.asan
def test_du_counts_hidden_nodes_as_get_all_children_number_does_but_not_their_bytes(servers, op, unique_path):
    """There are too many nodes for the server to sum up in one step."""
    with Client(servers[0].port) as ann:
        ann.call(Op.auth, 0, "digest", b"ann:pw")
        for name, acl in ("", OPEN), ("/a", OPEN), ("/b", OPEN), ("/b/shut", ANNS), ("/b/shut/open", OPEN):
            create(ann, unique_path + name, bytes(100), acl)
        for group in range(7):
            parent = create(ann, f"{unique_path}/a/{group}")
            assert ann.call(Op.multi, [(Op.create, f"{parent}/{n}", b"x", OPEN if n % 10 else ANNS, Mode.persistent)
                                       for n in range(5000)]).err == 0

        def du(*words, auth=None):
            return [(size["bytes"], size["nodes"]) for size in op.ask("du", unique_path, *words, auth=auth)["subtrees"]]

        with Client(servers[0].port) as other:
            assert other.call(Op.getAllChildrenNumber, unique_path).value[0] == 35011
            sizes, czxid = 4, other.call(Op.exists, f"{unique_path}/b", False).value[0].czxid
            for forged_place in bytes(8), bytes(7), b"\xff" * 12, bytes(4000):
                cursor = pack("?qbqq", False, 0, None, czxid, 0) + forged_place
                rows = rows_of(other, sizes, f"{unique_path}/b", cursor=cursor)
                assert struct.unpack_from(">2q", rows, 9) == (3, 100)
        assert du() == [(31800, 35012), (31600, 35008), (100, 3)] and du("-d", 0) == du()[:1]
        assert du(auth="ann:pw") == du(auth=SUPER) == [(35500, 35012), (35100, 35008), (300, 3)]
        assert op.shell("deleteall", unique_path)[0] == 0


@contextmanager
def busy(client, requests):
    def work():
        while not done.is_set():
            client.pipeline(requests())

    done = threading.Event()
    with ThreadPoolExecutor(1) as pool:
        working = pool.submit(work)
        try:
            yield
        finally:
            done.set()
        working.result()


@pytest.mark.asan
def test_top_finds_the_busy_clients_and_paths_in_a_flood_of_names(servers, op, unique_path):
    hot, shut, flood = (f"{unique_path}/{name}" for name in ("hot", "shut", "flood"))
    names = iter(range(10**9))
    with Client(servers[1].port) as reader, Client(servers[2].port) as ann, ThreadPoolExecutor() as pool:
        ann.call(Op.auth, 0, "digest", b"ann:pw")
        for path, acl in (unique_path, OPEN), (hot, OPEN), (flood, OPEN), (shut, ANNS), (f"{shut}/name", OPEN):
            create(ann, path, bytes(5000), acl)
        reader.call(Op.sync, "/")
        with busy(reader, lambda: [(Op.getData, hot, False)] * 20 +
                  [(Op.exists, f"{flood}/{next(names)}", False) for _ in range(80)]), \
                busy(ann, lambda: [(Op.setData, f"{shut}/name", b"x", -1)]):
            screen = op.on_terminal(op.paddock, "shell", "top", unique_path)
            whole, plain, shallow = pool.map(lambda asked: op.ask("top", unique_path, *asked[1:], auth=asked[0]), [
                (SUPER, "-limit", 5000), (None, "-limit", 5000), (SUPER, "-d", 0, "-sort", "out")])
            screen.wait(lambda rows: screen.raw.count(b"\033[H") >= 2 and any(row.endswith(hot) for row in rows))

    def rates(report):
        return {(row["path"], row["below"]): row for row in report["paths"]}

    assert [row["session"] for row in whole["clients"][:2]] == [id_of(reader), id_of(ann)]
    assert whole["clients"][0]["bytesOut"] / whole["clients"][0]["requests"] == pytest.approx(1035, rel=0.1)
    hottest = rates(whole)[hot, False]
    assert hottest["bytesOut"] / hottest["requests"] == pytest.approx(5092)
    flooded = sum(row["requests"] for row in whole["paths"] if row["path"].startswith(flood))
    assert flooded / hottest["requests"] == pytest.approx(4, rel=0.1) and len(whole["paths"]) <= 1030
    assert (f"{shut}/name", False) in rates(whole)
    assert set(rates(plain)) == {(hot, False)}
    assert id_of(reader) not in json.dumps(plain)
    assert list(rates(shallow)) == [(unique_path, True)]


def test_top_samples_a_flood_fairly_and_gives_each_part_its_own_bytes(make_ensemble):
    """The counts are those between two requests for paths. Until half a second has passed, the second gets none."""
    [server] = make_ensemble(1).servers
    paths = 3

    def counts(client):
        rest, found = rows_of(client, paths, amount=60000), {}
        while rest:
            (size,) = struct.unpack_from(">4xi", rest)
            found[rest[8:8 + size].decode() + "/*" * rest[8 + size]] = struct.unpack_from(">3q", rest, 9 + size)
            rest = rest[4 + int.from_bytes(rest[:4], "big"):]
        return found

    with Client(server.port) as client, Client(server.port) as viewer:
        for path, size in ("/a", 10), ("/b", 100), ("/large", 5000):
            create(client, path, bytes(size))
        assert counts(viewer) == {}
        assert client.call(Op.multi, [(Op.setData, "/", b"", -1), (Op.setData, "/large", bytes(5000), -1)]).err == 0
        for _ in range(40):
            client.pipeline([(Op.getData, path, False) for path in ("/a", "/a", "/b", "/none")] * 250 +
                            [(Op.getData, "/large", False)])
        found = wait_until(lambda: counts(viewer))
    assert found["/"] == (1, 22, 0) and found["/large"][::2] == (41, 40 * 5092)
    assert [found[path][0] for path in ("/a", "/b", "//*")] == pytest.approx([20000, 10000, 10000], rel=0.08)
    assert 39990 < sum(found[path][0] for path in ("/a", "/b", "//*")) <= 40000
    assert found["/b"][2] == found["/b"][0] * 192


def test_a_holder_stops_trusting_its_session_before_its_lock_passes_on(binary, java, trio, servers, op, unique_path):
    def kazoo_holder(address, path):
        client = KazooClient(address, timeout=SHORT_SESSION_MS / 1000)
        client.start(60)
        stack.callback(client.close)
        stack.callback(client.stop)
        doubts = []
        client.add_listener(doubts.append)
        client.Lock(path).acquire()
        return client.client_id[0], lambda: not doubts, lambda: rival.Lock(path).acquire()

    def library_holder(path):
        actor = stage.actor(trio.connect_string, SHORT_SESSION_MS)
        grant = actor.lock(MUTEX, path).acquire()

        def trusts():
            actor.process.send_signal(signal.SIGCONT)
            return grant.hold() == "sure"
        return actor, (actor.one("session"), trusts, lambda: rival.Lock(path).acquire())

    def leads(actor, latch, wait_ms):
        with suppress(Failed):
            return bool(actor("lead", latch, wait_ms, thread=2))
        return False

    def trusts_when_it_passes_on(holder):
        _, trusts, take_over = holder
        assert take_over()
        return trusts()

    with ExitStack() as stack:
        curator, next_curator = Actor(java, trio.connect_string, SHORT_SESSION_MS), Actor(java, trio.connect_string)
        for actor in curator, next_curator:
            stack.callback(actor.finish)
        stage = stack.enter_context(Stage(binary("recipes-actor"), servers[0]))
        rival = stack.enter_context(kazoo_client(servers[2].address))
        proxy = stack.enter_context(Proxy(servers[1].port))
        latch = curator.one("join", f"{unique_path}/latch", "first")
        assert leads(curator, latch, 60000)
        next_latch = next_curator.one("join", f"{unique_path}/latch", "next")
        paused, paused_holder = library_holder(f"{unique_path}/paused")
        holders = [(curator.one("session"), lambda: leads(curator, latch, 0),
                    lambda: leads(next_curator, next_latch, 60000)),
                   kazoo_holder(trio.connect_string, f"{unique_path}/kazoo"),
                   library_holder(f"{unique_path}/library")[1],
                   kazoo_holder(proxy.address, f"{unique_path}/cut-off"), paused_holder]
        assert all(trusts() for _, trusts, _ in holders)

        pool = stack.enter_context(ThreadPoolExecutor(10))
        passings = pool.map(trusts_when_it_passes_on, holders)
        proxy.silence()
        paused.process.send_signal(signal.SIGSTOP)
        ends = pool.map(lambda holder: op.ask("evict", hex_id(holder[0])), holders)
        assert list(ends) == [{"session": hex_id(holder[0]), "ended": True} for holder in holders]
        assert list(passings) == [False] * len(holders)

        # Curator 5.4 would lead again if its new session came upon the old one's node.
        wait_until(lambda: curator.one("session") not in ("0", holders[0][0]))
        await_contenders(rival, f"{unique_path}/latch", 2)
        assert not leads(curator, latch, 0)


@pytest.mark.asan
def test_an_eviction_outlasts_a_restart_and_is_told_only_once_the_nodes_are_gone(trio, servers, op, unique_path):
    client = Client(servers[1].port, timeout_ms=SHORT_SESSION_MS)
    create(client, unique_path, mode=Mode.ephemeral)
    assert "super user" in op.refusal("evict", id_of(client), auth="ann:pw")
    assert client.call(Op.ping).err == 0
    assert op.ask("evict", client.handshake.session_id, "--no-wait") == {"session": id_of(client), "ended": False}
    client.send(Op.setData, unique_path, b"late", -1)
    for server in servers:
        server.kill()
    trio.start()
    assert all(is_turned_away(lambda: client.resume(server.port)) for server in servers)
    assert op.sessions()[id_of(client)]["evicted"] and op.shell("get", unique_path)[1] == "\n"

    def resumed():
        with suppress(ConnectionError):
            return client.resume(servers[0].port)
    assert wait_until(resumed).handshake.timeout_ms == 0
    assert "Node does not exist" in op.refusal("get", unique_path)
    assert op.refusal("evict", id_of(client)) == f"There is no session {id_of(client)}\n"
    assert "is none" in op.refusal("evict", "0x")
    assert re.findall(rf"(ann|super)\S*\tip=\S+\toperation=evictSession\ttarget={id_of(client)}\t\S+\tresult=(\w+)",
                      servers[0].output()) == [("ann", "failure"), ("super", "invoked"), ("super", "success"),
                                               ("super", "invoked"), ("super", "failure")]


@pytest.mark.asan
def test_a_drained_server_hands_over_its_lead_and_its_clients(trio, servers, op, unique_path):
    """It comes before the leader is moved: one that has handed over does not do so again for two election timeouts."""
    _, other, drained = servers
    holder = KazooClient(f"{drained.address},{other.address}", timeout=30, randomize_hosts=False)
    holder.start(60)
    holder.Lock(unique_path).acquire()
    session = hex_id(holder.client_id[0])
    idle = [Client(drained.port) for _ in range(15)]
    on_its_machine = ("--config", drained.config)

    assert "super user" in op.refusal("drain", drained.myid, auth=None)
    assert op.ask(*on_its_machine, "drain", drained.myid, "-rate", 1, "--no-wait", auth=None)["drained"] is False
    assert idle[-1].call(Op.ping).err == 0  # Its turn is seconds away.
    assert op.ask(*on_its_machine, "drain", drained.myid, auth=None) == {
        "server": drained.myid, "drained": True, "neededForQuorum": False}
    assert drained.mode() == "follower" and all(client.closed_by_server() for client in idle)
    assert is_turned_away(lambda: Client(drained.port)) and is_turned_away(idle[0].resume)
    wait_until(lambda: op.sessions()[session].get("server") == other.myid)
    assert op.sessions()[session]["holds"] == [unique_path]
    assert (fetch(drained.admin_port, "/readyz").status, samples(drained.admin_port)["paddock_drained"]) == (503, 1)
    assert "Drain: done\nMode: follower\n" in op.run("status", "--server", drained.address)[1]
    assert op.refusal("leader", drained.myid) == f"Server {drained.myid} is drained\n"

    assert op.shell("--server", drained.address, "undrain", drained.myid)[0] == 0
    assert (fetch(drained.admin_port, "/readyz").status, samples(drained.admin_port)["paddock_drained"]) == (200, 0)
    for client in idle:
        client.resume().close()
    holder.stop()
    holder.close()


@pytest.mark.asan
def test_the_leader_moves_and_no_connection_is_lost(trio, servers, op):
    asked, other, leader = servers
    with Client(leader.port) as client:
        assert op.shell("leader", auth=None)[:2] == (0, f"Server {leader.myid} leads\n")
        assert "super user" in op.refusal("leader", other.myid, auth=None)
        assert op.refusal("leader", 9) == "No member has the id 9\n"
        for server in other, asked, asked, leader:
            assert op.ask("leader", server.myid) == {"leader": server.myid} and trio.leader() is server
            assert client.call(Op.setData, "/", b"", -1).err == 0
    assert f"operation=transferLeadership\ttarget={other.myid}\t" in asked.output()


def test_an_order_goes_out_however_many_questions_wait_for_a_slow_member(trio, servers, op):
    asked, slow, leader = servers
    sessions, drain = 2, 7

    def manage(client, kind, target=0):
        client.write(frame(pack("iisi", 1000, Op.sync, "/", 0x50444b13) + bytes([kind]) +
                           pack("qi?bb", target, 0, True, None, None)))

    with ExitStack() as stack:
        boss, *curious = (stack.enter_context(Client(asked.port)) for _ in range(70))
        boss.call(Op.auth, 0, "digest", SUPER.encode())
        stack.callback(op.ask, "undrain", leader.myid)
        stack.callback(slow.send_signal, signal.SIGCONT)
        slow.send_signal(signal.SIGSTOP)
        for client in curious:
            manage(client, sessions)
        boss.call(Op.ping)
        manage(boss, drain, leader.myid)
        assert boss.read_frame().read("iqisis")[-2:] == (0, None)


def test_drains_never_leave_the_ensemble_without_a_server(trio, servers, op):
    first, second, last = servers
    for server in first, second:
        assert op.ask("drain", server.myid)["drained"]
    assert "the only one that takes clients" in op.refusal("drain", last.myid)
    last.stop()
    for server in first, second:
        wait_until(lambda: server.mode() and not is_turned_away(lambda: Client(server.port)))
    report = json.loads(op.run("status", "--json", "--server", first.address)[1])
    assert report["servers"][0]["drain"] == "suspended"

    assert "is down" in op.refusal("leader", last.myid) and "is down" in op.refusal("undrain", last.myid)
    status, out, err = op.shell("--json", "sessions")
    assert json.loads(out)["missing"] == [last.myid] and f"Server {last.myid} gave no full answer" in err
    op.ask("undrain", first.myid)
    assert f"Do not stop server {second.myid}" in op.shell("drain", second.myid)[2]
    second.stop()
    trio.start()
    assert not is_turned_away(lambda: Client(second.port))


def test_an_observer_cannot_lead_and_a_lone_voter_says_why_it_still_does(paddock, make_ensemble, tmp_path):
    ensemble = make_ensemble(2, SETTINGS, start=False)
    voter, observer = ensemble.servers
    for server in ensemble.servers:
        server.configure({"server.2": f"{observer.peer_address}:observer"})
    observer.configure({"peerType": "observer"})
    ensemble.start()
    with Operator(paddock, observer, tmp_path) as op:
        assert "is an observer" in op.refusal("leader", 2)
        wait_until(lambda: op.shell("drain", 1, "--no-wait")[0] == 0)
        assert "it still leads" in op.refusal("--connect-timeout", 3000, "drain", 1)


def test_tab_completes_ids_and_orders_of_sorting(servers, op):
    with Client(servers[1].port) as client:
        terminal = op.on_terminal(op.paddock, "shell", "--auth", SUPER)
        terminal.shows("CONNECTED")
        for typed, completed in (f"evict {id_of(client)[:-1]}", f"evict {id_of(client)}"), ("du -sort no", "nodes"):
            terminal.type(f"\x15{typed}\t")
            terminal.shows(completed)
        terminal.type("\x15drain \t")
        terminal.shows("1  2  3")
        terminal.type("\x15top\r")
        terminal.shows("OUT/S  PATH")
        terminal.type("\x03")
        terminal.wait(lambda rows: rows[-1].endswith("1]"))
