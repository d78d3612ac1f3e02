"""Clients over TLS and with SASL: who gets in, as whom, and what that lets them do."""

import json
import shutil
import signal
import stat
import subprocess
import urllib.request
from contextlib import contextmanager
from pathlib import Path

import pytest
from kazoo.exceptions import KazooException, NoAuthError
from kazoo.security import make_acl

from harness import HOST, QUICK_JVM, four_letter
from harness.certificates import PASSWORD, Authority
from harness.wire import ALL, OPEN, Client, Connection, Err, Mode, Op, digest, encode, frame, hello
from publishing import Publisher, tls_context
from securing import JAAS_KEY, LOGIN_MODULE, USERS, jaas_file, kazoo, tls_settings, with_sasl, with_tls
from serving import create, logged, metric, refusal

SUPER = "super:super-secret"
AUTH_REQUIRED = -124
JARS = ["zookeeper", "zookeeper-jute", "slf4j-nop", *(f"netty-{part}" for part in (
    "buffer", "codec", "common", "handler", "resolver", "transport", "transport-native-epoll",
    "transport-native-unix-common"))]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("security")


@pytest.fixture(scope="module")
def authority(folder):
    return Authority(folder)


@pytest.fixture(scope="module")
def stranger(folder):
    return Authority(folder / "stranger", "stranger")


@pytest.fixture(scope="module")
def server(make_module_ensemble, authority, folder):
    identity = authority.issue("server")
    settings = {**tls_settings(authority, identity), "ssl.keyStore.type": "PKCS12",
                "ssl.keyStore.location": identity.pkcs12, "ssl.keyStore.password": PASSWORD,
                "superUser": "root", "X509AuthenticationProvider.superUser": "CN=root",
                "DigestAuthenticationProvider.superDigest": digest(SUPER),
                "audit.enable": "true", "admin.enableServer": "true"}
    return make_module_ensemble(1, settings, jvm_flags=[f"-D{JAAS_KEY}={jaas_file(folder)}"]).servers[0]


@pytest.fixture(scope="module")
def java(source_dir, folder):
    """java(address, properties) is what a Java client with those finds out about itself."""
    logins = {"Ann": ("ann", USERS["ann"]), "Root": ("root", USERS["root"]), "Wrong": ("ann", "wrong-secret"),
              "Unknown": ("eve", USERS["ann"])}
    (folder / "client.jaas").write_text("".join(
        f'{section} {{ {LOGIN_MODULE} required username="{user}" password="{password}"; }};\n'
        for section, (user, password) in logins.items()))
    command = ["timeout", "300", "java", *QUICK_JVM, f"-D{JAAS_KEY}={folder / 'client.jaas'}",
               "-cp", ":".join(f"/usr/share/java/{name}.jar" for name in JARS),
               source_dir / "tests/e2e/SecureClient.java"]
    with subprocess.Popen(command, text=True, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        def ask(port, properties):
            lines = [f"{key}={value}" for key, value in {"zookeeper.sasl.client": "false", **properties}.items()]
            print(f"{HOST}:{port}", *lines, sep="\t", file=process.stdin, flush=True)
            return process.stdout.readline().strip()
        yield ask


def java_sasl(section):
    return {"zookeeper.sasl.client": "true", "zookeeper.sasl.clientconfig": section}


def java_tls(authority, identity):
    return {"zookeeper.client.secure": "true",
            "zookeeper.clientCnxnSocket": "org.apache.zookeeper.ClientCnxnSocketNetty",
            **authority.settings(identity, "zookeeper.ssl")}


@pytest.fixture(scope="module")
def java_shop(authority):
    """A server's identity, a client's, and a revoked one."""
    with Publisher() as site:
        identities = [authority.issue(f"shop-{name}", subject=f"CN={name}", crl_urls=[site.url("list")])
                      for name in ("server", "ann", "eve")]
        site.put("list", authority.revocation_list(identities[2].certificate))
        yield identities


def test_java_over_tls(java, server, authority, stranger):
    port = server.settings["secureClientPort"]
    ann = authority.issue("ann", subject="CN=ann,O=Acme\\, Inc.")
    assert java(port, java_tls(authority, ann)) == f"ip:{HOST} x509:{ann.subject}"
    assert java(port, java_tls(authority, ann) | java_sasl("Ann")) == f"ip:{HOST} sasl:ann x509:{ann.subject}"
    assert java(port, java_tls(authority, stranger.issue("ann"))) == "CONNECTIONLOSS"


def test_a_java_shops_files_work_as_in_zookeeper(java, kind, make_ensemble, authority, java_shop, paddock, monkeypatch):
    """JKS stores known by their extension, password files, a revocation list, and TLS beside plain text."""
    own, ann, eve = java_shop
    password = Path(authority.jks).with_name("password")
    password.write_text(f"{PASSWORD}\n")
    settings = {"serverCnxnFactory": "org.apache.zookeeper.server.NettyServerCnxnFactory", "ssl.crl": "true",
                "client.portUnification": "true", "admin.enableServer": "true", "admin.portUnification": "true",
                "authProvider.x509": "org.apache.zookeeper.server.auth.X509AuthenticationProvider"}
    for prefix in "ssl", "ssl.quorum":
        for store, path in ("keyStore", own.jks), ("trustStore", authority.jks):
            settings |= {f"{prefix}.{store}.location": path, f"{prefix}.{store}.passwordPath": password}
    server = make_ensemble(1, settings, kind=kind).servers[0]
    from_jks = java_tls(authority, ann) | authority.settings(ann, "zookeeper.ssl", "JKS")
    assert java(server.port, from_jks) == f"ip:{HOST} x509:CN=ann"
    assert java(server.port, {}) == f"ip:{HOST}"
    assert java(server.port, java_tls(authority, eve)) == "CONNECTIONLOSS"

    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}),
                                         urllib.request.HTTPSHandler(context=tls_context(authority)))
    for scheme in "http", "https":
        with opener.open(f"{scheme}://localhost:{server.admin_port}/commands/ruok", timeout=60) as response:
            assert json.load(response) == {"command": "ruok", "error": None}

    monkeypatch.setenv("PADDOCK_TLS_PASSWORD", PASSWORD)
    monkeypatch.setenv("PADDOCK_TLS_CA_PASSWORD", PASSWORD)
    shell = [paddock, "shell", "--server", server.address, "--tls-ca", authority.jks, "--tls-cert", ann.jks, "whoami"]
    assert "x509: CN=ann" in subprocess.run(shell, capture_output=True, text=True, check=True, timeout=120).stdout


def test_java_with_sasl(java, server):
    assert java(server.port, java_sasl("Ann")) == f"ip:{HOST} sasl:ann"
    assert java(server.port, java_sasl("Root")) == f"ip:{HOST} sasl:root super:"
    failures = int(metric(server, "auth_failed_count"))
    assert java(server.port, java_sasl("Wrong")) == "AUTHFAILED"
    assert java(server.port, java_sasl("Unknown")) == "AUTHFAILED"
    assert int(metric(server, "auth_failed_count")) == failures + 2


def test_a_login_that_cannot_be_checked_fails(java, paddock_server):
    with Client(paddock_server.port) as client:
        assert client.call(Op.sasl, b"").err == Err.AuthFailed
        assert client.closed_by_server()
    assert not gets_in(paddock_server, **with_sasl("ann"))
    assert java(paddock_server.port, java_sasl("Ann")) == "AUTHFAILED"
    logged(paddock_server, "this server has no users")


def may_read(server, path, **options):
    with kazoo(server, **options) as client:
        try:
            return client.get(path)[0] == b"private"
        except NoAuthError:
            return False


def gets_in(server, **options):
    with kazoo(server, **options) as client:
        try:
            return client.connected and client.get_async("/").get(timeout=60) is not None
        except KazooException:
            return False


@pytest.mark.asan
@pytest.mark.parametrize("scheme", ["digest", "sasl", "x509"])
def test_an_acl_admits_its_user_and_the_super_user(server, authority, unique_path, scheme):
    def login(user):
        return {"digest": {"auth_data": [("digest", SUPER if user == "root" else f"{user}:{USERS[user]}")]},
                "sasl": with_sasl(user), "x509": with_tls(authority, authority.issue(user))}[scheme]

    with kazoo(server, **login("ann")) as client:
        client.create(unique_path, b"private", [make_acl("auth", "", all=True)])
        [entry], _ = client.get_acls(unique_path)
    assert entry.id == (scheme, {"digest": digest("ann:ann-secret"), "sasl": "ann", "x509": "CN=ann"}[scheme])
    assert [may_read(server, unique_path, **login(user)) for user in ("ann", "bob", "root")] == [True, False, True]
    assert not may_read(server, unique_path)
    for wrong in ("ann:wrong-secret", "super:wrong-secret", "root:root-secret", digest(SUPER)):
        assert not may_read(server, unique_path, auth_data=[("digest", wrong)])


@pytest.mark.asan
def test_kazoo_is_refused_with_each_wrong_credential(server, authority, stranger):
    assert gets_in(server, **with_sasl("ann"), **with_tls(authority, authority.issue("ann")))
    assert not gets_in(server, **with_sasl("ann", "wrong-secret"))
    assert not gets_in(server, **with_sasl("eve", USERS["ann"]))
    assert not gets_in(server, **with_tls(authority))
    assert not gets_in(server, **with_tls(authority, stranger.issue("ann")))
    assert not gets_in(server, **with_tls(authority, authority.issue("ann", days_left=-1)))
    logged(server, "expired")
    with pytest.raises((ConnectionError, TimeoutError)):
        Client(server.settings["secureClientPort"])


@pytest.mark.asan
@pytest.mark.parametrize("scheme", ["sasl", "x509", "super", "world"])
def test_an_identity_cannot_be_had_by_asking(server, scheme):
    with Client(server.port) as client:
        assert client.call(Op.auth, 0, scheme, b"root").err == Err.AuthFailed
        assert client.closed_by_server()


def test_a_session_id_alone_disturbs_nobody(server):
    with Client(server.port) as owner:
        assert owner.resume(password=bytes(16)).handshake.timeout_ms == 0
        assert owner.call(Op.ping).err == Err.Ok


def test_identities_stay_with_the_connection(server, unique_path):
    first = Client(server.port)
    first.call(Op.auth, 0, "digest", SUPER.encode())
    create(first, unique_path, acl=[(ALL, "sasl", "ann")])
    with first.resume() as second:
        assert second.call(Op.getData, unique_path, False).err == Err.NoAuth


def is_turned_away(server, *requests):
    with Client(server.port) as client:
        return client.pipeline(requests)[-1].err == AUTH_REQUIRED and client.closed_by_server()


def test_required_sasl_admits_nobody_else(make_ensemble, java, folder):
    server = make_ensemble(1, {"sessionRequireClientSASLAuth": "true", JAAS_KEY: jaas_file(folder),
                               "DigestAuthenticationProvider.superDigest": digest(SUPER)}).servers[0]
    assert is_turned_away(server, (Op.create, "/a", b"", OPEN, Mode.persistent))
    assert is_turned_away(server, (Op.auth, 0, "digest", SUPER.encode()), (Op.getData, "/", False))
    with kazoo(server, **with_sasl("ann")) as client:
        assert client.get_children("/") == ["zookeeper"]
    assert java(server.port, java_sasl("Ann")) == f"ip:{HOST} sasl:ann"
    assert java(server.port, {}) == "SESSIONCLOSEDREQUIRESASLAUTH"


@contextmanager
def tls_connection(server, authority, identity=None):
    context = authority.client_context()
    if identity:
        context.load_cert_chain(identity.pem)
    connection = Connection(server.settings["secureClientPort"])
    with context.wrap_socket(connection.socket, server_hostname=HOST) as connection.socket:
        yield connection


def test_enforced_schemes_with_optional_certificates(make_ensemble, authority, stranger):
    server = make_ensemble(1, {**tls_settings(authority, authority.issue("server")), "ssl.clientAuth": "want",
                               "enforce.auth.enabled": "true", "enforce.auth.schemes": "x509,digest"}).servers[0]
    login = {"auth_data": [("digest", "ann:ann-secret")]}
    assert gets_in(server, **with_tls(authority, authority.issue("ann")))
    assert gets_in(server, **with_tls(authority), **login)
    assert not gets_in(server, **with_tls(authority, stranger.issue("ann")), **login)
    with tls_connection(server, authority) as nameless:  # kazoo does not know this error
        nameless.write(frame(hello()) + frame(encode(1, Op.exists, "/", False)))
        nameless.read_handshake()
        assert nameless.read_reply(1, Op.exists).err == AUTH_REQUIRED
    assert is_turned_away(server, (Op.sync, "/"))


@pytest.mark.asan
def test_sighup_reloads_certificates_and_drops_nobody(make_ensemble, tmp_path):
    old, new = Authority(tmp_path / "old"), Authority(tmp_path / "new")
    identity, ann = old.issue("before"), old.issue("ann")
    trusted = shutil.copy(old.pem, tmp_path / "trusted.pem")
    server = make_ensemble(1, {**tls_settings(old, identity), "ssl.trustStore.location": trusted}).servers[0]

    def served_name(authority, identity):
        with tls_connection(server, authority, identity) as connection:
            connection.write(b"ruok")
            assert connection.socket.recv(4) == b"imok"
            return connection.socket.getpeercert()["subject"][0][0][1]

    with kazoo(server, **with_tls(old, ann)) as client:
        changes = []
        client.add_listener(changes.append)
        Path(identity.pem).write_text("half written")
        server.send_signal(signal.SIGHUP)
        logged(server, "kept the old certificates for clients")
        assert served_name(old, ann) == "before"

        shutil.copy(new.issue("after").pem, identity.pem)
        shutil.copy(new.pem, trusted)
        server.send_signal(signal.SIGHUP)
        logged(server, "reloaded the certificates for clients")
        assert served_name(new, new.issue("bob")) == "after"
        assert not gets_in(server, **with_tls(new, ann))
        assert client.exists("/") and changes == []


@pytest.mark.parametrize("settings, contents, said", [
    ({JAAS_KEY: ..., "sessionRequireClientSASLAuth": "true"}, f"Client {{ {LOGIN_MODULE} required; }};", "no section"),
    ({"ssl.keyStore.location": ..., "ssl.keyStore.type": None}, "\xce\xce\xce\xce\0\0\0\2", "keytool -importkeystore"),
])
def test_what_is_not_implemented_stops_the_start(make_ensemble, authority, tmp_path, settings, contents, said):
    (tmp_path / "file").write_bytes(contents.encode("latin-1"))
    settings = {key: tmp_path / "file" if value is ... else value for key, value in settings.items()}
    ensemble = make_ensemble(1, tls_settings(authority, authority.issue("server")) | settings, start=False)
    status, output = refusal(ensemble.servers[0])
    assert status == 2 and said in output and "zoo.cfg:" in output, output


def test_data_files_are_private(server):
    paths = list((server.data_dir / "paddock").rglob("*"))
    assert len(paths) >= 2
    assert {stat.S_IMODE(path.stat().st_mode) & 0o077 for path in [server.data_dir / "paddock", *paths]} == {0}


def test_no_secret_is_shown(server, paddock, unique_path):
    def get(path):
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with opener.open(f"http://{HOST}:{server.admin_port}{path}", timeout=60) as response:
            return response.read().decode()

    assert not gets_in(server, **with_sasl("ann", "wrong-secret"))
    with Client(server.port) as client, kazoo(server, **with_sasl("ann")):
        client.call(Op.auth, 0, "digest", SUPER.encode())
        create(client, unique_path, b"data-secret", Mode.ephemeral)
        client.call(Op.setACL, unique_path, [(ALL, "digest", digest(SUPER)), (ALL, "auth", SUPER)], -1)
        client.call(Op.setACL, unique_path, [(ALL, "digets", SUPER), (ALL, "digest", "typed-secret")], -1)
        shown = [four_letter(server.port, word) for word in ("conf", "cons", "dump", "envi", "stat", "mntr")]
        shown += [get(f"/commands/{name}") for name in (
            "configuration", "connections", "dump", "environment", "initial_configuration", "system_properties")]
    shown.append(subprocess.run([paddock, "check", server.config], capture_output=True, text=True, check=True).stdout)
    for text in [*shown, server.output()]:
        assert text
        for secret in ("-secret", digest(SUPER).split(":")[1], client.handshake.password.hex()):
            assert secret not in text
