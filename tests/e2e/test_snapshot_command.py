"""ZooKeeper 3.9's HTTP commands `snapshot` and `restore`, the folder of backups, and the time of the last one."""

import http.client
import json
import os
import socket
import time
from contextlib import ExitStack, closing
from pathlib import Path

import pytest

from admin_port import ADMIN, command, fetch
from harness import HOST, wait_until
from harness.certificates import Authority
from harness.wire import ALL, OPEN, READ, Client, Op, digest
from programs import run
from securing import tls_settings
from serving import children, create, fill, logged, metric

pytestmark = pytest.mark.asan

SUPER = {**ADMIN, "DigestAuthenticationProvider.superDigest": digest("super:pass word")}
UNLIMITED = {**SUPER, "admin.rateLimiterIntervalInMS": 0}


def ask(server, authorization="digest super:pass word", query="", context=None):
    connection = (http.client.HTTPSConnection(HOST, server.admin_port, timeout=60, context=context) if context
                  else http.client.HTTPConnection(HOST, server.admin_port, 60))
    connection.request("GET", f"/commands/snapshot{query}",
                       headers={"Connection": "close", **({"Authorization": authorization} if authorization else {})})
    return closing(connection.getresponse())


def status(server, *arguments, **options):
    with ask(server, *arguments, **options) as response:
        response.read()
        return response.status


def last_backup(server):
    return int(metric(server, "paddock_last_backup_timestamp_seconds"))


def test_a_snapshot_restores_and_the_next_is_rate_limited(paddock, make_ensemble, tmp_path):
    [server] = make_ensemble(1, SUPER).servers
    fill(server, "/small", 300, b"x" * 5000)
    with Client(server.port) as client:
        create(client, "/large", b"y" * 1000000)
        zxid = client.call(Op.setData, "/", b"", -1).zxid
        with ask(server, query="?streaming=true") as response:
            body = response.read()
    assert (response.status, response.headers.get_content_type()) == (200, "application/octet-stream")
    assert (response.headers["last_zxid"], response.headers["snapshot_size"]) == (hex(zxid), str(len(body)))
    assert wait_until(lambda: last_backup(server)) <= time.time()
    assert status(server) == 429 and metric(server, "snapshot_rate_limited_count") == "1"

    (tmp_path / "snapshot").write_bytes(body)
    restored = make_ensemble(1, start=False)
    assert run(paddock, "restore", tmp_path / "snapshot", restored.servers[0].config).returncode == 0
    restored.start()
    assert len(children(restored.servers[0], "/small")) == 300
    with Client(restored.servers[0].port) as client:
        assert client.call(Op.getData, "/large", False).value[0] == b"y" * 1000000


def test_readers_that_leave_or_stall_hold_nothing_up(make_ensemble):
    [server] = make_ensemble(1, UNLIMITED).servers
    fill(server, "/large", 16, b"x" * 1000000)
    for _ in range(5):
        with ask(server) as response:
            assert response.status == 200
    with ask(server, query="?streaming=false") as response:
        assert json.load(response) == {"command": "snapshot", "error": None}
        assert int(response.headers["snapshot_size"]) > 16000000 and last_backup(server) == 0
    with ask(server) as response:
        server.stop()
        assert server.process.returncode == 0
        with pytest.raises((http.client.IncompleteRead, ConnectionError)):
            response.read()


@pytest.mark.parametrize("setting, named", [(None, 403), ("true", 200)])
def test_the_roots_acl_counts_only_if_asked_for_and_only_where_it_names_the_caller(make_ensemble, setting, named):
    [server] = make_ensemble(1, {**UNLIMITED, "admin.snapshot.enabled": setting}).servers
    assert [status(server, each) for each in (None, "Basic YTpi", "digest", "x509", "digest super:guess", "ip")] == [
        401, 401, 401, 401, 403, 403]
    with Client(server.port) as client:
        client.call(Op.setACL, "/", [*OPEN, (ALL, "digest", digest("ann:x")), (READ, "digest", digest("bob:x")),
                                     (ALL, "ip", "127.0.0.0/8")], -1)
    assert [status(server, each) for each in ("digest ann:x", "ip", "digest bob:x")] == [named, named, 403]
    proxied = {"Authorization": "ip", "X-Forwarded-For": HOST}
    assert fetch(server.admin_port, "/commands/snapshot", headers=proxied).status == 401


def https_settings(authority, identity):
    return {**UNLIMITED, **authority.settings(identity, "ssl.quorum"), "admin.forceHttps": "true",
            "admin.needClientAuth": "true", "X509AuthenticationProvider.superUser": "CN=root"}


def showing(identity, trusted):
    context = trusted.client_context()
    context.load_cert_chain(identity.pem)
    return context


def test_a_certificate_is_an_identity_only_if_the_client_port_would_take_it(make_ensemble, tmp_path):
    servers, clients = Authority(tmp_path / "servers", "servers"), Authority(tmp_path / "clients", "clients")
    own, both, revoked = servers.issue("server"), tmp_path / "both.pem", tmp_path / "revoked"
    both.write_text(Path(servers.pem).read_text() + Path(clients.pem).read_text())
    root, stolen, ann = (clients.issue(name, subject=subject, crl_urls=[revoked.as_uri()])
                         for name, subject in [("root", None), ("stolen", "CN=root"), ("ann", None)])
    namesake = servers.issue("root")
    revoked.write_bytes(clients.revocation_list(stolen.certificate))
    settings = {**https_settings(servers, own), "ssl.quorum.trustStore.location": both}
    [server] = make_ensemble(1, {**settings, **tls_settings(clients, own), "ssl.crl": "true"}).servers
    assert [status(server, "x509", context=showing(each, servers)) for each in (root, ann, stolen, namesake)] == [
        200, 403, 401, 401]

    [server] = make_ensemble(1, {**settings, "ssl.quorum.crl": "true"}).servers
    assert status(server, "x509", context=showing(root, servers)) == 401
    with pytest.raises(OSError):
        status(server, context=showing(stolen, servers))
    logged(server, "the certificate /CN=root is revoked")


def test_a_connection_from_the_same_address_and_port_does_not_share_the_certificate(make_ensemble, tmp_path):
    authority = Authority(tmp_path)
    own = authority.issue("server")
    [server] = make_ensemble(1, {**https_settings(authority, own), **tls_settings(authority, own),
                                 "admin.serverAddress": "0.0.0.0"}).servers
    with ExitStack() as stack:
        source, answers = (HOST, 0), []
        for name, address in ("root", HOST), ("ann", "127.0.0.2"):
            plain = stack.enter_context(socket.socket())
            plain.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            plain.settimeout(60)
            plain.bind(source)
            source = plain.getsockname()
            plain.connect((address, server.admin_port))
            connection = stack.enter_context(closing(http.client.HTTPConnection(HOST)))
            connection.sock = showing(authority.issue(name), authority).wrap_socket(plain, server_hostname=HOST)
            connection.request("GET", "/commands/snapshot", headers={"Authorization": "x509"})
            response = connection.getresponse()
            response.read()
            answers.append(response.status)
    assert answers == [200, 403]


def test_what_is_switched_off_or_not_offered_says_so(make_ensemble):
    [server] = make_ensemble(1, {**SUPER, "admin.snapshot.enabled": "false"}).servers
    assert status(server) == 503
    for headers in {}, {"Content-Length": "99999999"}:
        response = fetch(server.admin_port, "/commands/restore", "POST", headers=headers)
        assert response.status == 501 and "paddock restore" in json.loads(response.text)["error"]
    assert command(server, "ruok")["error"] is None


def test_the_timers_command_keeps_the_newest_backups(paddock, source_dir, make_ensemble, tmp_path):
    ensemble = make_ensemble(1)
    [server], folder = ensemble.servers, tmp_path / "backups"
    unit = (source_dir / "packaging/paddock-backup.service.in").read_text()
    line = unit.split("ExecStart=")[1].splitlines()[0].replace("@bindir@", str(paddock.parent))

    def back_up(config):
        return run("sh", "-c", line.replace("/etc/paddock/zoo.cfg", str(config)), BACKUP_FOLDER=folder, BACKUP_KEEP=2)

    fill(server, "/a", 3)
    assert last_backup(server) == 0 and back_up(server.config).returncode == 0
    [first] = folder.iterdir()
    kept = ["notes.txt", "paddock-20200103T000000Z.backup", "paddock-20200104T000000Z.backup.7.tmp"]
    for name in "paddock-20200101T000000Z.backup.7.tmp", "paddock-20200102T000000Z.backup", *kept:
        (folder / name).write_bytes(first.read_bytes())
    os.utime(folder / "paddock-20200101T000000Z.backup.7.tmp", (0, 0))
    first.unlink()
    assert back_up(server.config).returncode == 0
    *others, newest = names = sorted(each.name for each in folder.iterdir())
    assert others == kept and run(paddock, "inspect", folder / newest).returncode == 0

    saved = last_backup(server)
    server.stop()
    ensemble.start()
    assert 0 < saved == last_backup(server)

    [emptied] = make_ensemble(1).servers
    refused = back_up(emptied.config)
    assert refused.returncode == 1 and "this server is only at" in refused.stderr
    assert sorted(each.name for each in folder.iterdir()) == names and last_backup(emptied) == 0
