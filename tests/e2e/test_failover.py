"""Servers die under load, and the other servers' clients notice nothing."""

import random
import signal
from contextlib import ExitStack

import pytest

from harness import wait_until
from harness.wire import Change, Client, Op
from serving import Load, create, logged

pytestmark = pytest.mark.asan


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM, signal.SIGSTOP], ids=lambda number: number.name)
def test_clients_of_other_servers_keep_connections_watches_and_order(make_ensemble, number):
    ensemble = make_ensemble(3)
    with Load(ensemble.servers) as load, ExitStack() as stack:
        leader, others = ensemble.leader(), ensemble.followers()
        watcher = stack.enter_context(Client(others[0].port))
        watcher.call(Op.exists, "/awaited", True)
        leader.send_signal(number)
        wait_until(lambda: "leader" in [server.mode() for server in others], "a new leader")
        load.progress(others)
        assert load.drops(others) == 0
        create(watcher, "/awaited")
        assert [event.type for event in watcher.events] == [Change.NodeCreated]

        if number == signal.SIGSTOP:
            leader.send_signal(signal.SIGCONT)
        elif leader.process.wait(60) == 0:
            assert "transferring leadership to server" in leader.output()
        else:
            assert number == signal.SIGKILL
            logged(others[0], f"lost the link to server {leader.myid}")
        ensemble.start()
        load.progress()
        assert load.drops(others) == 0


@pytest.mark.parametrize("size", [1, 3, 5])
def test_repeated_kills_under_load_lose_nothing(make_ensemble, size):
    chance = random.Random(size)
    ensemble = make_ensemble(size, {"snapCount": 400})
    with Load(ensemble.servers) as load:
        for _ in range(8):
            victims = {ensemble.leader(), *chance.sample(ensemble.servers, chance.choice((0, 1, size)))}
            survivors = [server for server in ensemble.servers if server not in victims]
            for server in victims:
                server.kill()
            if len(survivors) > size / 2:
                load.progress(survivors)
            ensemble.start()
            load.progress()
    assert not any("differs" in server.output() for server in ensemble.servers)


def test_a_read_after_sync_sees_what_another_server_acknowledged(paddock_trio, unique_path):
    writing, reading = paddock_trio.followers()
    with Client(writing.port) as writer, Client(reading.port) as reader:
        create(writer, unique_path)
        for version in range(1, 300):
            writer.call(Op.setData, unique_path, b"", -1)
            assert reader.pipeline([(Op.sync, "/"), (Op.exists, unique_path, False)])[1].value[0].version == version
