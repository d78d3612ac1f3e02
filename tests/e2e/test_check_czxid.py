"""checkCzxid, the part of a multi that tells a node from a later one of its path, as any client may send it."""

import pytest

from admin_port import ADMIN, call, seen
from harness.wire import OPEN, WRITE, Acl, Client, Err, Mode, Op, encode, frame

pytestmark = pytest.mark.asan


def guarded_set(client, path, czxid, data):
    """The code of each part, or of the whole."""
    reply = client.call(Op.multi, [(Op.setData, "/data", data, -1), (Op.checkCzxid, path, czxid)])
    return reply.err or [part.err for part in reply.value[0]]


def send_it_wrongly(server, czxid):
    part = (Op.checkCzxid, "/node", czxid)
    with Client(server.port) as client:
        assert client.call(*part).err == Err.Unimplemented
    with Client(server.port) as client:
        assert client.call(Op.multiRead, [part]).err == Err.Marshalling
    with Client(server.port) as client:
        client.write(frame(encode(1, Op.multi, [part])[:-12]))
        assert client.read_reply(1, Op.multi).err == Err.Marshalling


def test_it_is_refused_until_version_2_is_active_and_stops_no_server(make_ensemble):
    ensemble = make_ensemble(3, {**ADMIN, "audit.enable": "true"})
    server = ensemble.followers()[0]
    with Client(server.port) as client:
        client.call(Op.create, "/data", b"old", OPEN, Mode.persistent)
        client.call(Op.create, "/hidden", b"", [Acl(WRITE, "world", "anyone")], Mode.persistent)
        czxid = client.call(Op.create2, "/node", b"", OPEN, Mode.persistent).value[1].czxid
        assert guarded_set(client, "/node", czxid, b"early") == Err.Unimplemented
        assert client.call(Op.getData, "/data", False).value[0] == b"old"
        send_it_wrongly(server, czxid)

        assert call(server, "set", **seen(server, "/"), data=b"") == {"version": 1}
        assert guarded_set(client, "/node", czxid, b"new") == [Err.Ok, Err.Ok]
        for path, sent, error in [("/node", czxid + 1, Err.BadVersion), ("/node", -1, Err.BadVersion),
                                  ("/none", czxid, Err.NoNode), ("/hidden", czxid - 1, Err.NoAuth)]:
            assert guarded_set(client, path, sent, b"wrong") == [Err.Ok, error]
        for path in (None, "", "node", "//", "/\0"):
            assert guarded_set(client, path, czxid, b"wrong") != [Err.Ok, Err.Ok]
        send_it_wrongly(server, czxid)

    server.stop()
    server.start()  # Its log holds both kinds of entry, and each must do again what it did.
    ensemble.leader()
    for member in ensemble.servers:
        with Client(member.port) as client:
            client.call(Op.sync, "/")
            data, stat = client.call(Op.getData, "/data", False).value
            assert (data, stat.version) == (b"new", 1)
