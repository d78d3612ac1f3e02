"""libpaddock, the commands and the sale log in with DIGEST-MD5. test_kerberos.py has the other mechanism."""

import pytest

from harness.wire import Client, Err, Op
from logins import password_section, sell_one, whoami
from programs import run
from securing import JAAS_KEY, USERS, jaas_file, kazoo, with_sasl

pytest_plugins = ["scenarios"]
pytestmark = pytest.mark.asan
ANN = {"SASL_USER": "ann", "SASL_PASSWORD": USERS["ann"], "IDENTITY": "ann"}


@pytest.fixture(scope="module")
def server(make_module_ensemble, kind, tmp_path_factory):
    settings = {"authProvider.1": "org.apache.zookeeper.server.auth.SASLAuthenticationProvider"}
    flag = f"-D{JAAS_KEY}={jaas_file(tmp_path_factory.mktemp('sasl'))}"
    return make_module_ensemble(1, settings, kind=kind, jvm_flags=[flag]).servers[0]


@pytest.fixture(scope="module")
def strict(make_module_ensemble, tmp_path_factory):
    return make_module_ensemble(1, {JAAS_KEY: jaas_file(tmp_path_factory.mktemp("sasl")), "superUser.ops": "bob",
                                    "sessionRequireClientSASLAuth": "true",
                                    "allowSaslFailedClients": "true"}).servers[0]


@pytest.fixture
def jaas(tmp_path):
    path = tmp_path / "client.jaas"
    path.write_text(password_section("Client", username="ann", password=USERS["ann"]) +
                    password_section("Other", username="bob", password="${bob.password}"))
    return path


@pytest.mark.tsan
@pytest.mark.parametrize("name", ["login_outlasts_the_connection", "failed_login_is_no_connection"])
def test_the_library(play, server, name):
    play(name, server, environment=ANN)


def test_the_shell_takes_a_file_by_option_variable_or_flag(paddock, server, jaas):
    flag = f"-D{JAAS_KEY}={jaas}"
    assert whoami(paddock, server.address, "--jaas", jaas) == "ann"
    assert whoami(paddock, server.address, PADDOCK_JAAS=jaas) == "ann"
    assert whoami(paddock, server.address, CLIENT_JVMFLAGS=f"-Xmx1g {flag}") == "ann"
    assert whoami(paddock, server.address, CLIENT_JVMFLAGS=f"-D{JAAS_KEY}=/other", JVMFLAGS=flag) == "ann"
    assert whoami(paddock, server.address, JVMFLAGS=f"{flag} -Dzookeeper.sasl.client=false") is None
    assert whoami(paddock, server.address,
                  JVMFLAGS=f"{flag} -Dzookeeper.sasl.clientconfig=Other -Dbob.password={USERS['bob']}") == "bob"


def test_zkcli_takes_the_flag_from_java_env(source_dir, paddock, strict, jaas, tmp_path):
    (tmp_path / "java.env").write_text(f'CLIENT_JVMFLAGS="-D{JAAS_KEY}={jaas}"\n')
    done = run(source_dir / "scripts/zkCli.sh", "--config", tmp_path, "-server", strict.address, "whoami",
               PADDOCK=paddock)
    assert "sasl: ann" in done.stdout, done.stderr


def test_a_file_for_the_server_alone_means_no_login(paddock, paddock_server, tmp_path):
    for path in (jaas_file(tmp_path), tmp_path / "unreadable"):
        assert whoami(paddock, paddock_server.address, JVMFLAGS=f"-D{JAAS_KEY}={path}") is None
        assert f"JAAS file {path}: " in whoami(paddock, paddock_server.address, "--jaas", path)


def test_failures_name_the_cause_and_no_password(paddock, strict, any_server, jaas):
    assert "could not log in" in whoami(paddock, any_server.address, "--jaas", jaas)
    jaas.write_text(password_section("Client", username="ann", password="wrong-secret"))
    complaint = whoami(paddock, strict.address, "--jaas", jaas, "--connect-timeout", 600000)
    assert "it refused the SASL login" in complaint and "-secret" not in complaint + strict.output()
    jaas.write_text("\nClient { a required\n username=ann password=\"a-secret; };")
    assert whoami(paddock, strict.address, JVMFLAGS=f"-D{JAAS_KEY}={jaas}").endswith(
        f"JAAS file {jaas}: line 3: a quote is not closed on its line\n")


def test_the_commands_and_the_sale_pass_a_required_login(binary, paddock, strict, jaas):
    login = ("--server", strict.address, "--jaas", jaas)
    assert run(paddock, "lock", *login, "/job", "--", "echo", "held").stdout == "held\n"
    assert run(paddock, "bench", *login, "--count", 20, "write-alone").returncode == 0
    assert run(paddock, "bench", *login[:2], "--count", 20, "write-alone").returncode == 1
    assert sell_one(binary("paddock-sale"), strict.address, "--jaas", jaas) == 200
    with kazoo(strict, **with_sasl("ann")) as client:
        acl, _ = client.get_acls("/paddock-sale/1")
        assert {(entry.id.scheme, entry.perms) for entry in acl} == {("sasl", 31), ("world", 1)}
    with kazoo(strict, **with_sasl("bob")) as super_user:
        super_user.delete("/paddock-sale", recursive=True)


def test_a_failed_login_can_be_allowed_and_gives_no_identity(make_ensemble, paddock, tmp_path):
    (tmp_path / "server").write_text(password_section("Server", user_super="replaced"))
    server = make_ensemble(1, {JAAS_KEY: tmp_path / "server", "allowSaslFailedClients": "true",
                               "SASLAuthenticationProvider.superPassword": "new"}).servers[0]
    with Client(server.port) as client:
        assert [client.call(Op.sasl, token).err for token in (b"", b"nonsense")] == [Err.Ok, Err.Ok]
        assert [scheme for scheme, _ in client.call(Op.whoAmI).value[0]] == ["ip"]
    for password, outcome in (("new", "super"), ("replaced", "could not log in")):
        (tmp_path / "client").write_text(password_section("Client", username="super", password=password))
        assert outcome in whoami(paddock, server.address, "--jaas", tmp_path / "client")
