"""From a real Apache ZooKeeper to Paddock and back, on the same zoo.cfg and the same ports."""

import random

import pytest

from actors import MUTEX, Actor, curator_command
from following import is_fenced
from harness import APACHE, wait_until
from harness.wire import OPEN, Client, Mode, Op, kept_awake
from moving import files, run, stop_all, tree, zxid
from samples.record_apache import lasting_nodes, random_write
from serving import Writer, children, create, fill, refusal

pytestmark = pytest.mark.apache

# No container may be reaped between two looks at the tree, and no session expire while JVMs start.
SETTINGS = {"maxSessionTimeout": 600_000}
FLAGS = ["-Dznode.container.checkIntervalMs=3600000"]


def become(ensemble, program):
    for server in ensemble.servers:
        server.program = str(program)


def write_randomly(ensemble, seed):
    """Through each member. The sessions stay open, so their ephemerals are part of the tree."""
    chance, clients = random.Random(seed), []
    for server in filter(lambda server: server.running(), ensemble.servers):
        clients.append(Client(server.port, timeout_ms=600_000))
        clients[-1].socket.settimeout(60)
        clients[-1].pipeline([*lasting_nodes(old=False), (Op.create, "/kept/", b"", OPEN, Mode.ephemeralSequential)])
        for _ in range(3):
            clients[-1].pipeline(random_write(chance, old=False) for _ in range(100))
    return clients


def kill_under_load(ensemble):
    """Gives the names under /load that were acknowledged."""
    writers = [Writer(server, "/load", f"w{server.myid}") for server in ensemble.servers]
    for writer in writers:
        writer.start()
    wait_until(lambda: all(len(writer.acknowledged) >= 100 for writer in writers), "writes on each member")
    for server in ensemble.servers:
        server.kill()
    for writer in writers:
        writer.stopping = True
        writer.join()
    return {name for writer in writers for name in writer.acknowledged}


def outside_load(lines):
    return [line for line in lines if not line.startswith("/load")]


def test_there_and_back(paddock, make_ensemble, source_dir, tmp_path):
    ensemble = make_ensemble(3, {**SETTINGS, "snapCount": 500}, kind=APACHE, jvm_flags=FLAGS, start=False)
    first, _, last = ensemble.servers
    for server in ensemble.servers:
        server.configure({"dataLogDir": server.home / "log"})
        server.start()
    command = curator_command(source_dir, tmp_path)
    ensemble.wait_serving()
    holder = Actor(command, ensemble.connect_string, 600_000)
    try:
        with kept_awake(server.port for server in ensemble.servers):
            grant = holder.lock(MUTEX, "/lock").acquire()
            session = holder.one("session")
            clients = write_randomly(ensemble, 1)
            fill(first, "/load", 0)
            on_apache = tree(first)
            acknowledged = kill_under_load(ensemble)
        untouched = files(ensemble.root, "*/*/version-2/[!a]*")

        become(ensemble, paddock)
        ensemble.start()
        taken = tree(first)
        assert [tree(server) for server in ensemble.servers[1:]] == [taken] * 2
        assert outside_load(taken) == outside_load(on_apache)
        assert acknowledged <= children(first, "/load")
        assert files(ensemble.root, "*/*/version-2/[!a]*") == untouched
        assert all(is_fenced(server) for server in ensemble.servers)
        for client in clients:
            assert client.resume().handshake.session_id == client.handshake.session_id
        # It is the same session that waits in vain, so it has reconnected, and its lock has held.
        rival = holder.lock(MUTEX, "/lock").start(thread=2)
        wait_until(lambda: len(children(first, "/lock")) == 2, "the rival to queue")
        assert rival.waits() and holder.one("session") == session

        last.stop()  # Its export will be stale.
        write_randomly(ensemble, 2)
        on_paddock, shown = tree(first), zxid(first)
        stop_all(ensemble)
        for server in ensemble.servers:
            assert "-Dzookeeper.extendedTypesEnabled=true" in run(paddock, "export", server.config)

        become(ensemble, APACHE)
        ensemble.start()
        with kept_awake(server.port for server in ensemble.servers):
            assert [tree(server) for server in ensemble.servers] == [on_paddock] * 3
            with Client(last.port, last_zxid=shown) as client:
                assert client.call(Op.create2, "/back", b"", OPEN, Mode.persistent).value[1].czxid > shown
            assert rival.waits()
            grant.release()
            rival.grant()
            assert holder.one("session") == session
            holder.finish()
            back = tree(first)
    finally:
        holder.process.kill()
    for server in ensemble.servers:
        server.kill()

    become(ensemble, paddock)
    for server in ensemble.servers:
        status, said = refusal(server)
        assert status == 3 and "`paddock choose apache " in said
        run(paddock, "choose", "apache", server.config)
    ensemble.start()
    assert tree(last) == back


def test_apache_starts_from_a_backup_with_the_settings_that_export_names(paddock, make_ensemble, tmp_path):
    [server] = make_ensemble(1, {"jute.maxbuffer": 4_000_000}).servers
    client = Client(server.port)
    create(client, "/large", bytes(range(256)) * 8000)
    run(paddock, "backup", "--config", server.config, tmp_path / "backup")
    saved = tree(server)
    create(client, "/lost")

    apache = make_ensemble(kind=APACHE, start=False)
    [standalone] = apache.servers
    said = run(paddock, "export", tmp_path / "backup", standalone.data_dir)
    standalone.jvm_flags += [word for word in said.split() if word.startswith("-D")]
    apache.start()
    assert tree(standalone) == saved
    assert client.resume(standalone.port).handshake.timeout_ms == 0
    assert "is not Paddock" in run(paddock, "backup", "--server", standalone.address, tmp_path / "no", status=1)

    fill(standalone, "/alone", 2)
    alone = tree(standalone)
    standalone.kill()
    become(apache, paddock)
    apache.start()
    assert tree(standalone) == alone
