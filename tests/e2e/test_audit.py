"""The audit log, and its likeness to Apache ZooKeeper's."""

import getpass
import re
import socket
from contextlib import suppress

import pytest

from harness import APACHE, HOST
from harness.wire import ALL, OPEN, READ, Client, Err, Mode, Op, digest, frame, pack
from serving import create, fill, logged, refusal

AUDIT = {"audit.enable": "true"}
RELEASED = "ephemeralZNodeDeletionOnSessionCloseOrExpire"
APACHE_AUDIT_LEVEL = "-Dorg.slf4j.simpleLogger.log.org.apache.zookeeper.audit=info"


def records(server):
    lines = re.findall(r"(?:audit:|Slf4jAuditLogger -) (.*)", server.output())
    return [dict(field.split("=", 1) for field in line.split("\t")) for line in lines]


def test_the_records_are_zookeepers(make_ensemble, kind):
    server = make_ensemble(1, AUDIT, kind=kind, jvm_flags=[APACHE_AUDIT_LEVEL] * (kind == APACHE)).servers[0]
    logged(server, "serverStart")  # Apache serves first.
    with Client(server.port) as client:
        replies = client.pipeline([
            (Op.auth, 0, "digest", b"ann:secret"), (Op.create, "/a", b"", OPEN, Mode.persistent),
            (Op.create2, "/a", b"", OPEN, Mode.persistent), (Op.getData, "/a", False), (Op.setData, "/a", b"", -1),
            (Op.setACL, "/a", OPEN, -1), (Op.delete, "/a", 7), (Op.multi, [(Op.delete, "/a", 7)]),
            (Op.multi, [(Op.check, "/a", -1), (Op.createContainer, "/c", b"", OPEN, Mode.container),
                        (Op.setData, "/c", b"", -1), (Op.create, "/d", b"", OPEN, Mode.persistent),
                        (Op.delete, "/c", -1)]),
            (Op.create, "/a/e", b"", OPEN, Mode.ephemeralSequential)])
    logged(server, RELEASED)
    start, *writes, released = records(server)
    if kind != APACHE:
        zxids = [int(record.pop("zxid"), 16) for record in (start, *writes, released)]
        changing = [replies[at].zxid for at in (1, 2, 4, 5, 6, 7, 8, 8, 8, 8, 9)]
        assert zxids[1:] == changing + [replies[9].zxid + 1]
    session = f"0x{client.handshake.session_id % 2**64:x}"
    for record in writes:
        assert (record.pop("session"), record.pop("ip")) == (session, HOST)
        assert sorted(record.pop("user").split(",")) == [HOST, "ann"]
    assert [" ".join(record.values()) for record in writes] == [
        "create /a persistent success", "create /a persistent failure", "setData /a success",
        "setAcl /a world:anyone:cdrwa success", "delete /a failure", "multiOperation failure",
        "create /c container success", "setData /c success", "create /d persistent success", "delete /c success",
        "create /a/e0000000000 ephemeral_sequential success"]
    assert list(writes[0]) == ["operation", "znode", "znode_type", "result"]
    assert start == {"user": getpass.getuser(), "operation": "serverStart", "result": "success"}
    assert released == {"session": session, "user": getpass.getuser(), "operation": RELEASED,
                        "znode": "/a/e0000000000", "result": "success"}


@pytest.mark.asan
def test_a_clients_text_forges_nothing(make_ensemble):
    server = make_ensemble(1, AUDIT).servers[0]
    with Client(server.port) as client:
        client.call(Op.auth, 0, "digest", b"eve,root\tresult=x\n\0\\:secret")
        client.call(Op.delete, "/a\tresult=success\naudit: ", -1)
        client.call(Op.delete, "/" + "\n" * 500000, -1)
        client.call(Op.setACL, "/", [(ALL, "digest", digest("ann:secret")), (READ, "auth", "ann:secret")], 9)
        client.write(frame(pack("iisi", 9, Op.setACL, "/", 1 << 30)))
        assert client.read_reply(9, Op.setACL).err == Err.Marshalling
    logged(server, "operation=setAcl", 2)
    _, short, long, acl, cut_short = records(server)
    assert short["user"] == HOST + r",eve\x2croot\x09result=x\x0a\x00\x5c"
    assert (short["znode"], short["result"]) == (r"/a\x09result=success\x0aaudit: ", "failure")
    assert len(long["znode"]) == 16384 + 4 and long["znode"].endswith("\\...") and long["result"] == "failure"
    assert acl["acl"] == "digest:ann:x:cdrwa,auth::r"
    assert (cut_short["operation"], cut_short["result"]) == ("setAcl", "failure")


@pytest.mark.asan
def test_an_ensemble_records_a_write_once_and_an_expiry_everywhere(make_ensemble):
    ensemble = make_ensemble(3, AUDIT | {"minSessionTimeout": 1500, "reconfigEnabled": "true", "skipACL": "yes"})
    server, leaver = ensemble.followers()
    with Client(server.port) as client:
        assert client.call(Op.reconfig, None, "none", None, -1).err == Err.BadArguments
        holder = Client(server.port, timeout_ms=10000)
        create(holder, "/e", mode=Mode.ephemeral)
        with suppress(ConnectionError):  # So short a session may not last until the reply.
            holder.resume(timeout_ms=1500).drop()
        holder.drop()
        for member in ensemble.servers:
            logged(member, f"operation={RELEASED}\tznode=/e\t")
        assert client.call(Op.reconfig, None, str(leaver.myid), None, -1).err == Err.Ok
    server.stop()
    assert [f"{record['operation']} {record['result']}" for record in records(server)] == [
        "serverStart success", "reconfig failure", "create success", f"{RELEASED} success", "reconfig invoked",
        "reconfig success", "serverStop invoked"]
    assert [record["operation"] for record in records(leaver)][:2] == ["serverStart", RELEASED]


def test_a_failed_start_is_recorded(make_ensemble):
    server = make_ensemble(1, AUDIT, start=False).servers[0]
    with socket.create_server((HOST, server.port)):
        refusal(server)
    assert [(record["operation"], record["result"]) for record in records(server)] == [("serverStart", "failure")]


def test_it_is_off_unless_asked_for(paddock_server, unique_path):
    fill(paddock_server, unique_path, 1)
    assert records(paddock_server) == []
