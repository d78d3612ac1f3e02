"""Whom a trust store trusts, and what `check` and the start say of a server's own certificate."""

import shutil
import signal
import socket
import ssl
import subprocess
from pathlib import Path

import pytest
from cryptography.x509.oid import ExtendedKeyUsageOID

from harness import HOST, wait_until
from harness.certificates import PASSWORD, Authority
from programs import run
from securing import tls_settings
from serving import logged

NETTY = "org.apache.zookeeper.server.NettyServerCnxnFactory"
WITH_NETTY = "-Xbootclasspath/a:" + ":".join(f"/usr/share/java/netty-{part}.jar" for part in (
    "buffer", "codec", "common", "handler", "resolver", "transport", "transport-native-epoll",
    "transport-native-unix-common"))


def admits(server, authority, identity):
    context = authority.client_context()
    context.load_cert_chain(identity.pem)
    try:
        with socket.create_connection((HOST, server.settings["secureClientPort"]), 60) as plain:
            with context.wrap_socket(plain, server_hostname=HOST) as secure:
                secure.sendall(b"ruok")
                return secure.recv(4) == b"imok"
    except (ssl.SSLError, ConnectionError):
        return False


def store_with_issuer(authority, folder):
    """A key with its whole chain, as company authorities hand them out."""
    path = folder / "both.p12"
    subprocess.run(["openssl", "pkcs12", "-export", "-in", authority.issue("server").pem, "-certfile", authority.pem,
                    "-name", "server", "-passout", f"pass:{PASSWORD}", "-out", path], check=True)
    return path


def as_both_stores(authority, path):
    return {**tls_settings(authority, authority.issue("unused")), "serverCnxnFactory": NETTY,
            **{f"ssl.{store}.{key}": value for store in ("keyStore", "trustStore")
               for key, value in {"location": path, "type": "PKCS12", "password": PASSWORD}.items()}}


@pytest.mark.asan
def test_one_pkcs12_file_as_both_stores_trusts_only_what_keytool_marked(make_ensemble, kind, tmp_path):
    company, team = Authority(tmp_path, "company"), Authority(tmp_path, "team")
    store = store_with_issuer(company, tmp_path)
    subprocess.run(["keytool", "-J-XX:TieredStopAtLevel=1", "-importcert", "-noprompt", "-file", team.pem,
                    "-keystore", store, "-storepass", PASSWORD], check=True, capture_output=True)
    ensemble = make_ensemble(1, as_both_stores(company, store), kind=kind, jvm_flags=[WITH_NETTY], start=False)
    [server] = ensemble.servers
    server.start()
    ann = team.issue("ann")
    wait_until(lambda: admits(server, company, ann), "the server to admit a client")
    assert not admits(server, company, company.issue("colleague"))
    assert not admits(server, company, company.issue("server"))


@pytest.mark.parametrize("has_key", [True, False])
def test_a_store_with_no_marked_certificate_is_no_trust_store(make_ensemble, paddock, tmp_path, has_key):
    company = Authority(tmp_path)
    settings = as_both_stores(company, store_with_issuer(company, tmp_path))
    if not has_key:
        store = settings["ssl.trustStore.location"] = tmp_path / "unmarked.p12"
        subprocess.run(["openssl", "pkcs12", "-export", "-nokeys", "-in", company.pem, "-passout", f"pass:{PASSWORD}",
                        "-out", store], check=True)
    [server] = make_ensemble(1, settings, start=False).servers
    result = run(paddock, "check", server.config)
    assert result.returncode == 2
    assert "ssl.trustStore.location: " in result.stderr and "keytool -importcert" in result.stderr


@pytest.mark.asan
@pytest.mark.parametrize("key, value", [
    ("ssl.keyStore.password", "wrong"), ("ssl.keyStore.type", "BCFKS"), ("ssl.trustStore.type", "BCFKS"),
    ("ssl.keyStore.passwordPath", "{folder}/authority.pem"), ("ssl.enabledProtocols", "TLSv1"),
    ("ssl.ciphersuites", "TLS_NONE"), ("ssl.trustStore.location", "{folder}/server.p12.trusted")])
def test_the_key_at_fault_is_named(make_ensemble, paddock, tmp_path, key, value):
    authority = Authority(tmp_path)
    identity = authority.issue("server")
    settings = {**tls_settings(authority, identity), "ssl.keyStore.location": identity.pkcs12,
                "ssl.keyStore.password": PASSWORD, key: value.format(folder=tmp_path)}
    [server] = make_ensemble(1, settings, start=False).servers
    result = run(paddock, "check", server.config)
    assert result.returncode == 2 and f"zoo.cfg:{list(server.settings).index(key) + 1}: {key}: " in result.stderr


def member(make_ensemble, authority, identity, **settings):
    return make_ensemble(3, {"sslQuorum": "true", **authority.settings(identity, "ssl.quorum"), **settings},
                         start=False).servers[0]


@pytest.mark.asan
@pytest.mark.parametrize("make, said", [
    (lambda ca, _: ca.issue("zk", days_left=-1), "keyStore.location: the certificate /CN=zk expired on 20"),
    (lambda ca, _: ca.issue("zk", days_old=-1), "/CN=zk is not valid before 20"),
    (lambda ca, folder: Authority(folder, "old", ca, days_left=-1).issue("zk"), "/CN=old expired on"),
    (lambda ca, _: ca.issue("zk", hosts=["a.invalid", "::2"]), f"it names a.invalid, ::2, and not {HOST}"),
    (lambda ca, _: ca.issue("zk", hosts=[]), "set ssl.quorum.hostnameVerification=false"),
    (lambda ca, _: ca.issue("zk", uses=[ExtendedKeyUsageOID.SERVER_AUTH]), "does not allow clientAuth"),
    (lambda ca, _: ca.issue("zk", uses=[ExtendedKeyUsageOID.CLIENT_AUTH]), "does not allow serverAuth"),
    (lambda _, folder: Authority(folder, "other").issue("zk"), "trustStore.location: it does not vouch for"),
], ids=["expired", "early", "issuer expired", "other host", "no host", "server only", "client only", "stranger"])
def test_a_certificate_that_peers_would_refuse_stops_check_and_the_start(make_ensemble, paddock, tmp_path, make, said):
    authority = Authority(tmp_path)
    server = member(make_ensemble, authority, make(authority, tmp_path))
    for command, status in ("check", 2), ("server", 2), ("restart", 1):
        result = run(paddock, command, server.config)
        assert (result.returncode, result.stdout) == (status, "") and said in result.stderr, result.stderr


def test_an_authority_that_has_expired_is_named(make_ensemble, paddock, tmp_path):
    authority = Authority(tmp_path, days_left=-1)
    result = run(paddock, "check", member(make_ensemble, authority, authority.issue("zk")).config)
    assert result.returncode == 2 and "/CN=authority expired on" in result.stderr


def test_check_passes_what_peers_may_accept(make_ensemble, paddock, tmp_path):
    authority = Authority(tmp_path)
    server = member(make_ensemble, authority, authority.issue("zk", hosts=["zk1.invalid"]))
    server.configure({"server.1": server.peer_address.replace(HOST, "0.0.0.0")})
    result = run(paddock, "check", server.config)
    assert result.returncode == 0 and "must have one of: zk1.invalid" in result.stderr

    own = tmp_path / "self-signed.pem"
    subprocess.run(["openssl", "req", "-x509", "-newkey", "ed25519", "-nodes", "-subj", "/CN=zk1.invalid",
                    "-keyout", own, "-out", own], check=True, capture_output=True)
    server.configure({"server.1": server.peer_address.replace(HOST, "zk1.invalid"),
                      "ssl.quorum.keyStore.location": own})
    result = run(paddock, "check", server.config)
    assert (result.returncode, result.stderr) == (0, "")


@pytest.mark.asan
def test_an_expired_certificate_for_clients_is_reported_and_spares_the_plain_port(make_ensemble, paddock, tmp_path):
    servers, clients = Authority(tmp_path, "servers"), Authority(tmp_path, "clients")
    identity = servers.issue("zk", days_left=-1)
    expired = Path(identity.pem).read_text()
    [server] = make_ensemble(1, tls_settings(clients, identity)).servers
    logged(server, "/CN=zk expired on")
    result = run(paddock, "check", server.config)
    assert result.returncode == 2 and "/CN=zk expired on" in result.stderr

    shutil.copy(servers.issue("renewed").pem, identity.pem)
    server.send_signal(signal.SIGHUP)
    logged(server, "reloaded the certificates for clients")
    Path(identity.pem).write_text(expired)
    server.send_signal(signal.SIGHUP)
    logged(server, "kept the old certificates for clients")
    assert admits(server, servers, clients.issue("ann"))

    server.stop()
    server.configure({"clientPort": None, "clientPortAddress": None})
    result = run(paddock, "server", server.config)
    assert result.returncode == 2 and "/CN=zk expired on" in result.stderr
