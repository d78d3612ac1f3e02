"""Sessions: one owner, resuming anywhere, expiry, and surviving restarts."""

import signal
import shutil
import time
from contextlib import suppress

import pytest
from kazoo.client import KazooClient

from harness import four_letter, wait_until
from harness.wire import OPEN, Change, Client, Err, Mode, Op
from serving import children, create, logged

pytestmark = pytest.mark.asan

SHORT_SESSIONS = {"minSessionTimeout": 1500}


def admitted(connect):
    """A server that has just stalled for a third of the session's timeout hangs up, and a client then tries again."""
    def attempt():
        with suppress(ConnectionError):
            return connect()
    return wait_until(attempt, "a handshake")


def test_a_session_moves_and_its_old_connection_is_closed(paddock_trio, unique_path):
    first, second, _ = paddock_trio.servers
    old = Client(first.port)
    create(old, unique_path, mode=Mode.ephemeral)
    with old.resume(second.port) as new:
        assert new.handshake.session_id == old.handshake.session_id
        assert old.closed_by_server()
        assert new.call(Op.getEphemerals, unique_path).value == ([unique_path],)
        assert new.call(Op.closeSession).err == Err.Ok
    assert children(first, unique_path) is None
    assert old.resume().handshake[1:4] == (0, 0, bytes(16))


def test_a_wrong_password_is_told_expired_and_ends_nothing(paddock_trio):
    first, second, _ = paddock_trio.servers
    with Client(first.port) as owner:
        assert owner.resume(second.port, password=bytes(16)).handshake.timeout_ms == 0
        assert owner.call(Op.sync, "/").err == Err.Ok


def test_a_client_from_the_future_is_told_that_its_session_has_expired(paddock_server):
    with Client(paddock_server.port, last_zxid=1 << 60) as client:
        assert client.handshake.timeout_ms == 0
    logged(paddock_server, "has seen zxid 0x1000000000000000")


def test_after_a_wipe_kazoo_gets_a_new_session_once_there_is_a_quorum(make_ensemble):
    ensemble = make_ensemble(3)
    first = ensemble.servers[0]
    states = []
    kazoo = KazooClient(first.address, timeout=30, connection_retry={"max_tries": -1, "max_delay": 0.2})
    kazoo.add_listener(states.append)
    kazoo.start()
    try:
        for _ in range(50):
            kazoo.create("/n", sequence=True)
        for server in ensemble.servers:
            server.kill()
            shutil.rmtree(server.data_dir / "paddock")
        first.start()
        logged(first, "waiting to bootstrap the ensemble")
        assert states == ["CONNECTED", "SUSPENDED"]
        ensemble.start()
        wait_until(lambda: states[2:] == ["LOST", "CONNECTED"], "a new session")
        assert kazoo.get_children("/") == ["zookeeper"]
    finally:
        kazoo.stop()
        kazoo.close()


def test_a_silent_session_expires_and_not_early(make_ensemble):
    first, second, _ = make_ensemble(3, SHORT_SESSIONS).servers
    with Client(second.port, timeout_ms=40000) as watcher:
        owner = Client(first.port)  # Its timeout becomes short only once the watch is set.
        create(owner, "/held", mode=Mode.ephemeral)
        watcher.pipeline([(Op.sync, "/"), (Op.exists, "/held", True)])
        last_spoke = time.monotonic()
        silent = admitted(lambda: owner.resume(timeout_ms=1500))
        assert watcher.read_event().type == Change.NodeDeleted
        assert time.monotonic() - last_spoke > 1.5
    assert silent.closed_by_server()
    assert silent.resume().handshake.timeout_ms == 0


def test_no_session_is_too_short_to_be_kept_alive(make_ensemble):
    server = make_ensemble(1, {"tickTime": 50, "maxSessionTimeout": 200}).servers[0]
    logged(server, "maxSessionTimeout is raised to 600")
    with admitted(lambda: Client(server.port, timeout_ms=100)) as client:
        assert client.handshake.timeout_ms == 600


@pytest.mark.parametrize("size", [1, 3])
def test_sessions_and_their_ephemerals_survive_a_restart(make_ensemble, size):
    ensemble = make_ensemble(size)
    client = Client(ensemble.servers[0].port)
    create(client, "/held", mode=Mode.ephemeral)
    for server in ensemble.servers:
        server.kill()
    ensemble.start()
    with client.resume(ensemble.servers[-1].port) as resumed:
        assert resumed.call(Op.getEphemerals, "/").value == (["/held"],)


def test_a_leaders_own_stall_expires_nobody(make_ensemble):
    server, clock = (make_ensemble(1, SHORT_SESSIONS).servers[0] for _ in range(2))
    client = admitted(lambda: Client(server.port, timeout_ms=1500))
    create(client, "/held", mode=Mode.ephemeral)
    server.send_signal(signal.SIGSTOP)
    assert admitted(lambda: Client(clock.port, timeout_ms=2000)).closed_by_server()  # A longer session has run out.
    server.send_signal(signal.SIGCONT)
    assert client.call(Op.getEphemerals, "/").value == (["/held"],)


def test_a_server_without_a_quorum_serves_only_clients_that_ask_for_read_only(make_ensemble):
    ensemble = make_ensemble(3, jvm_flags=["-Dreadonlymode.enabled=true"])
    alone, *others = ensemble.servers
    wait_until(lambda: four_letter(alone.port, "isro") == "rw")  # A slow start passes through read-only.
    writer = Client(alone.port, read_only=True)
    create(writer, "/kept", b"value")
    for server in others:
        server.kill()
    wait_until(lambda: alone.mode() == "read-only")
    assert four_letter(alone.port, "isro") == "ro"
    assert writer.closed_by_server()
    for refused in (lambda: Client(alone.port), lambda: writer.resume(read_only=True)):
        with pytest.raises(ConnectionError):
            refused()

    reader = Client(alone.port, read_only=True)
    assert reader.handshake.read_only
    assert reader.call(Op.getData, "/kept", False).value[0] == b"value"
    for request in ((Op.create, "/new", b"", OPEN, Mode.persistent), (Op.multi, ()), (Op.sync, "/")):
        assert reader.call(*request).err == Err.NotReadOnly
    ensemble.start()
    assert reader.closed_by_server()
    assert four_letter(alone.port, "isro") == "rw"
