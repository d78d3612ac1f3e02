"""Switching TLS on while serving, TLS for HTTP, and certificates that are reloaded when their files change."""

import http.client
import json
import shutil
import socket
import ssl
import subprocess
from contextlib import closing
from pathlib import Path

import pytest
from cryptography.x509 import ExtendedKeyUsageOID

from harness import HOST, free_port, wait_until
from harness.certificates import PASSWORD, Authority
from publishing import is_served, tls_context, tls_socket
from securing import tls_settings
from serving import Load, logged, refusal

pytestmark = pytest.mark.asan


@pytest.fixture
def authority(tmp_path):
    return Authority(tmp_path)


def test_a_rolling_restart_switches_tls_on_between_servers(make_ensemble, authority):
    """ZooKeeper's three rounds. In each, the two servers that stay up must go on writing."""
    ensemble = make_ensemble(3)
    with Load(ensemble.servers) as load:
        for tls, unified in ("false", "true"), ("true", "true"), ("true", "false"):
            for server in ensemble.servers:
                server.stop()
                load.progress([other for other in ensemble.servers if other is not server])
                server.configure({"sslQuorum": tls, "portUnification": unified,
                                  **authority.settings(authority.issue(f"server{server.myid}"), "ssl.quorum")})
                ensemble.start()
                load.progress()
        outsider = ensemble.servers[2]
        outsider.stop()
        outsider.configure({"sslQuorum": "false"})
        before = [len(server.output()) for server in ensemble.servers]
        outsider.start()
        for server, start in zip(ensemble.servers[:2], before):
            wait_until(lambda: "to a peer port: TLS:" in server.output()[start:], "plain text to be refused")
        assert outsider.mode() == ""
        outsider.stop()
        outsider.configure({"sslQuorum": "true"})
        ensemble.start()
        load.progress()


def test_a_unified_client_port_still_checks_certificates(make_ensemble, authority, tmp_path, paddock):
    settings = {"client.portUnification": "true", "ssl.clientHostnameVerification": "true",
                **authority.settings(authority.issue("server"))}
    server = make_ensemble(1, settings).servers[0]
    socket.create_connection((HOST, server.port)).close()
    ann = authority.issue("ann")
    assert is_served(server.port, authority, ann)
    assert "refused" not in server.output()
    for identity in None, Authority(tmp_path / "other", "other").issue("ann"), authority.issue("far", ["far.invalid"]):
        assert not is_served(server.port, authority, identity)

    bench = [paddock, "bench", "--server", server.address, "--json", "--connections", "2", "--seconds", "0.05",
             "--count", "10", "write-pipelined", "--tls-ca", authority.pem]
    done = subprocess.run([*bench, "--tls-cert", ann.pem], capture_output=True, text=True, timeout=120)
    assert done.returncode == 0 and json.loads(done.stdout)["workload"] == "write-pipelined", done.stderr
    done = subprocess.run(bench, capture_output=True, text=True, timeout=120)
    assert done.returncode == 1 and "certificate required" in done.stderr


def test_servers_need_no_certificates_from_callers_if_so_told(make_ensemble, authority):
    """Their certificates then need not allow clientAuth."""
    identity = authority.issue("server", uses=[ExtendedKeyUsageOID.SERVER_AUTH])
    ensemble = make_ensemble(2, {"sslQuorum": "true", "ssl.quorum.clientAuth": "none",
                                 **authority.settings(identity, "ssl.quorum")})
    logged(ensemble.leader(), "gets past TLS without a certificate")


def connect(port, context=None):
    return closing(http.client.HTTPSConnection(HOST, port, timeout=60, context=context) if context
                   else http.client.HTTPConnection(HOST, port, timeout=60))


def status(port, path, context=None):
    """None if the server refuses to speak."""
    with connect(port, context) as connection:
        try:
            connection.request("GET", path)
            return connection.getresponse().status
        except (ssl.SSLError, ConnectionError, http.client.BadStatusLine):
            return None


def http_settings(authority, identity):
    return {"admin.enableServer": "true", "metricsProvider.httpHost": HOST, "metricsProvider.httpsPort": free_port(),
            **authority.settings(identity, "ssl.quorum"), **authority.settings(identity, "metricsProvider.ssl")}


def test_https_alone_with_certificates(make_ensemble, authority, tmp_path, paddock):
    provider = "org.apache.zookeeper.metrics.prometheus.PrometheusMetricsProvider"
    server = make_ensemble(1, {**http_settings(authority, authority.issue("server")), "admin.forceHttps": "true",
                               "admin.portUnification": "true", "admin.needClientAuth": "true",
                               "metricsProvider.className": provider, "admin.idleTimeout": 1000}).servers[0]
    stranger = Authority(tmp_path / "other", "other").issue("ann")
    for port, path in (server.admin_port, "/commands/ruok"), (server.settings["metricsProvider.httpsPort"], "/metrics"):
        wait_until(lambda: status(port, path, tls_context(authority, authority.issue("ann"))) == 200, "HTTPS")
        for context in None, tls_context(authority), tls_context(authority, stranger):
            assert status(port, path, context) is None
        logged(server, f"refused {HOST} on HTTPS port {port}: TLS: ")
    with socket.create_connection((HOST, server.admin_port), 60) as silent:
        assert silent.recv(1) == b""
    settings = subprocess.run([paddock, "check", server.config], capture_output=True, text=True, check=True).stdout
    assert "metricsProvider.httpsPort=" in settings and "metricsProvider.httpPort=" not in settings


def test_https_beside_http_on_one_port(make_ensemble, authority):
    settings = http_settings(authority, authority.issue("server"))
    metrics = settings["metricsProvider.httpPort"] = settings["metricsProvider.httpsPort"]
    server = make_ensemble(1, {**settings, "admin.portUnification": "true",
                               "metricsProvider.ssl.need.client.auth": "false"}).servers[0]
    for context in None, tls_context(authority):
        assert [status(port, "/readyz", context) for port in (server.admin_port, metrics)] == [200, 200]

    # More than the sockets hold, in both directions, and a reply that ends with the connection.
    count, request = 300, b"GET /metrics HTTP/1.1\r\nHost: localhost\r\nPadding: " + b"x" * 200 + b"\r\n"
    with tls_socket(metrics, authority) as connection:
        connection.sendall((request + b"\r\n") * (count - 1) + request + b"Connection: close\r\n\r\n")
        replies = b"".join(iter(lambda: connection.recv(1 << 16), b"")).split(b"HTTP/1.1 200 OK\r\n")[1:]
    assert len(replies) == count
    for head, body in (reply.split(b"\r\n\r\n", 1) for reply in replies):
        assert f"Content-Length: {len(body)}".encode() in head

    # The console goes by the caller's address, and not by that of the relay.
    body = json.dumps({"path": "/"}) + " " * 900000
    for source, expected in (HOST, 200), ("127.0.0.2", 403):
        with connect(server.admin_port, tls_context(authority)) as connection:
            connection.source_address = (source, 0)
            connection.request("POST", "/console/api/node", body, {"Content-Type": "application/json"})
            reply = connection.getresponse()
            assert reply.status == expected, reply.read()[:200]

    other = make_ensemble(1, {**settings, "admin.enableServer": "false"}, start=False).servers[0]
    code, output = refusal(other)
    assert code == 1 and "metricsProvider.httpsPort: listen on port" in output


def test_changed_files_are_reloaded_where_that_is_asked(make_ensemble, authority, tmp_path):
    volume = tmp_path / "volume"

    def mount(name, identity):
        """As Kubernetes updates a secret: no file changes, and a link to their folder is swapped."""
        (volume / name).mkdir(parents=True)
        shutil.copy(identity.pkcs12, volume / name / "key")
        (volume / name / "password").write_bytes(b"\xef\xbb\xbf" + PASSWORD.encode() + b"\r\n")
        (volume / "..new").symlink_to(name)
        (volume / "..new").rename(volume / "..data")

    def shown(port):
        with tls_socket(port, authority, ann) as connection:
            return connection.getpeercert()["subject"][0][0][1]

    ann = authority.issue("ann")
    mount("..1", authority.issue("first"))
    for name in "key", "password":
        (volume / name).symlink_to(f"..data/{name}")
    settings = {**tls_settings(authority, ann), **http_settings(authority, ann), "admin.forceHttps": "true"}
    for prefix in "ssl", "ssl.quorum", "metricsProvider.ssl":
        settings |= {f"{prefix}.keyStore.location": volume / "key", f"{prefix}.keyStore.type": None,
                     f"{prefix}.keyStore.passwordPath": volume / "password"}
    asked = make_ensemble(1, {**settings, "client.certReload": "true", "sslQuorumReloadCertFiles": "true"}).servers[0]
    unasked = make_ensemble(1, {**settings, "secureClientPort": free_port(),
                                "metricsProvider.httpsPort": free_port()}).servers[0]

    def ports(server):
        return [server.settings[key] for key in ("secureClientPort", "admin.serverPort", "metricsProvider.httpsPort")]

    mount("..2", authority.issue("second"))
    for server in asked, unasked:
        logged(server, "reloaded the certificates for the metrics port")
    wait_until(lambda: [shown(port) for port in ports(asked)] == ["second"] * 3, "the new certificate")
    assert [shown(port) for port in ports(unasked)] == ["first", "first", "second"]

    (volume / "key").write_bytes(Path(ann.pkcs12).read_bytes()[:-50])
    logged(asked, "kept the old certificates for clients")
    assert shown(ports(asked)[0]) == "second"
    shutil.copy(ann.pkcs12, volume / "key")
    wait_until(lambda: shown(ports(asked)[0]) == "ann", "the repaired file")
