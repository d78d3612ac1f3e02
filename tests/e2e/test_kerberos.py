"""Kerberos for clients and between servers, with MIT's KDC."""

import signal
import subprocess
import threading

import pytest
from kazoo.client import KazooClient
from kazoo.exceptions import NoAuthError
from kazoo.security import make_acl

from harness import HOST, QUICK_JVM, four_letter, wait_until
from harness.certificates import Authority
from harness.ensemble import APACHE_CLASSPATH
from harness.kdc import REALM, Kdc
from harness.proxy import Proxy
from harness.wire import Client, Err, Op
from logins import REQUIRED, STEPS, give_jaas, password_section, sell_one, switch_on_under_load, whoami
from programs import run
from securing import JAAS_KEY, kazoo
from serving import Load, logged, refusal

pytest_plugins = ["scenarios"]
pytestmark = pytest.mark.asan

CONFIG_KEY = "java.security.krb5.conf"
SERVICE = "zookeeper/localhost"
RULES = r"RULE:[2:$1@$0](hbase@.*)s/@.*/-db/ RULE:[1:$1](\\w+-admin)s/-.*// RULE:[2:$1/$2](odd/.*) DEFAULT"
IDENTITIES = {"ann": "ann", "solr/h1": "solr", "hbase/h2": "hbase-db", "bob-admin": "bob", "odd/h3": f"odd/h3@{REALM}"}


@pytest.fixture(scope="module")
def kdc(tmp_path_factory):
    with Kdc(tmp_path_factory.mktemp("kdc")) as running:
        for name in [SERVICE, *IDENTITIES, *(f"zkquorum/127.0.0.{myid}" for myid in (1, 2, 3))]:
            running.add(name)
        yield running


@pytest.fixture
def environment(kdc, monkeypatch):
    """For clients. Servers must find krb5.conf by their own flag."""
    for name, value in kdc.environment.items():
        monkeypatch.setenv(name, value)


def start_server(make, kdc, settings, kind="paddock"):
    (kdc.folder / "server.jaas").write_text(kdc.section("Server", SERVICE))
    flags = [f"-D{JAAS_KEY}={kdc.folder / 'server.jaas'}", f"-D{CONFIG_KEY}={kdc.config}"]
    settings = {"authProvider.1": "org.apache.zookeeper.server.auth.SASLAuthenticationProvider", **settings}
    return make(1, settings, kind=kind, jvm_flags=flags).servers[0]


@pytest.fixture(scope="module")
def mapping(make_module_ensemble, kdc, kind):
    return start_server(make_module_ensemble, kdc, {
        "security.auth_to_local": RULES, "jaasLoginRenew": 3600000,
        "kerberos.removeHostFromPrincipal": "true", "kerberos.removeRealmFromPrincipal": "true"}, kind)


@pytest.fixture(scope="module")
def server(make_module_ensemble, kdc):
    return start_server(make_module_ensemble, kdc, {"superUser": f"bob-admin@{REALM}"})


def client_jaas(kdc, name):
    path = kdc.keytab(name).with_suffix(".jaas")
    path.write_text(kdc.section("Client", name))
    return path


def as_principal(kdc, name):
    return "--jaas", client_jaas(kdc, name), "--server-principal", SERVICE


def test_principals_get_the_same_identities_as_from_apache(paddock, kdc, mapping):
    """With the flags of zkCli.sh, which finds the server's principal by the name of its address."""
    def identity(name):
        return whoami(paddock, mapping.address,
                      CLIENT_JVMFLAGS=f"-D{JAAS_KEY}={client_jaas(kdc, name)} -D{CONFIG_KEY}={kdc.config}")
    assert {name: identity(name) for name in IDENTITIES} == IDENTITIES


@pytest.mark.tsan
def test_the_library_logs_in_again(play, kdc, mapping):
    play("login_outlasts_the_connection", mapping, environment={
        **kdc.environment, "KERBEROS_PRINCIPAL": "solr/h1", "KERBEROS_KEYTAB": str(kdc.keytab("solr/h1")),
        "SERVER_PRINCIPAL": SERVICE, "IDENTITY": "solr"})


def test_the_java_client(source_dir, kdc, server):
    (kdc.folder / "java.jaas").write_text(kdc.section("Solr", "solr/h1") + kdc.section("Root", "bob-admin") +
                                          password_section("Password", username="ann", password="any"))
    done = subprocess.run(
        ["java", *QUICK_JVM, f"-D{JAAS_KEY}={kdc.folder / 'java.jaas'}", f"-D{CONFIG_KEY}={kdc.config}",
         "-cp", APACHE_CLASSPATH, source_dir / "tests/e2e/SecureClient.java"],
        input="".join(f"{server.address}\tzookeeper.sasl.clientconfig={section}\n"
                      for section in ("Solr", "Root", "Password")), capture_output=True, text=True, timeout=300)
    assert done.stdout.splitlines() == [
        f"ip:{HOST} sasl:solr/h1@{REALM}", f"ip:{HOST} sasl:bob-admin@{REALM} super:", "AUTHFAILED"], done.stderr
    logged(server, "it tried DIGEST-MD5, and this server takes Kerberos")


def test_kazoo_gets_the_identity_that_it_proved(kdc, server, environment, monkeypatch, unique_path):
    monkeypatch.setenv("KRB5CCNAME", kdc.kinit("ann"))
    client = KazooClient(f"localhost:{server.port}", timeout=30,
                         sasl_options={"mechanism": "GSSAPI", "authorization_id": f"bob-admin@{REALM}"})
    client.start(60)
    try:
        client.create(unique_path, acl=[make_acl("auth", "", all=True)])
        assert [entry.id for entry in client.get_acls(unique_path)[0]] == [("sasl", f"ann@{REALM}")]
    finally:
        client.stop()
        client.close()
    with kazoo(server) as anonymous, pytest.raises(NoAuthError):
        anonymous.get(unique_path)


def test_a_ticket_from_kinit_and_what_goes_wrong(paddock, kdc, server, environment):
    address = f"localhost:{server.port}"
    assert whoami(paddock, address, "--kerberos", KRB5CCNAME=kdc.kinit("ann")) == f"ann@{REALM}"
    assert "No Kerberos credentials available" in whoami(paddock, address, "--kerberos")
    ann = as_principal(kdc, "ann")
    assert f"Server nobody/localhost@{REALM} not found" in whoami(paddock, address, *ann[:3], "nobody/_HOST")
    assert "it refused the SASL login" in whoami(paddock, address, *ann[:3], "solr/h1")
    logged(server, f"solr/h1@{REALM}")


def test_a_token_is_good_once(paddock, kdc, server, environment):
    with Proxy(server.port) as proxy:
        assert whoami(paddock, proxy.address, *as_principal(kdc, "ann")) == f"ann@{REALM}"
        token = next(body for opcode, body in proxy.requests if opcode == Op.sasl)[4:]
    with Client(server.port) as client:
        assert client.call(Op.sasl, token).err == Err.AuthFailed
    logged(server, "Request is a replay")


def test_the_sale(binary, kdc, server, environment):
    assert sell_one(binary("paddock-sale"), server.address, *as_principal(kdc, "solr/h1")) == 200
    with kazoo(server) as client:
        assert ("sasl", f"solr/h1@{REALM}") in [entry.id for entry in client.get_acls("/paddock-sale/1")[0]]


def test_a_new_key_needs_no_restart(make_ensemble, paddock, kdc, environment):
    kdc.add("rotated/localhost")
    ensemble = make_ensemble(start=False)
    give_jaas(ensemble.servers[0], kdc.section("Server", "rotated/localhost"))
    ensemble.start()
    kdc.change_key("rotated/localhost")
    login = (*as_principal(kdc, "ann")[:3], "rotated/localhost")
    assert whoami(paddock, ensemble.connect_string, *login) == f"ann@{REALM}"


@pytest.mark.parametrize("old, new, settings, said", [
    ("zookeeper_localhost.keytab", "absent", {}, ["jaas.conf: line 2: ", "absent", "not found"]),
    ('"zookeeper/localhost', '"zookeeper/other', {}, ["jaas.conf: line 2: ", "zookeeper/other@"]),
    ("useKeyTab", "useKeytab", {}, ["jaas.conf: line 2: a server's Krb5LoginModule needs useKeyTab=true"]),
    ("", "", {CONFIG_KEY: "/absent.conf"}, ["/absent.conf: No such file"]),
    ("", "", {CONFIG_KEY: "/dev/null"}, ["/dev/null names no default_realm"]),
    ("", "", {"security.auth_to_local": "DEFAULT RULE:[1:$1"}, ["security.auth_to_local: rule 2: expected"]),
])
def test_a_mistake_stops_the_start(make_ensemble, kdc, old, new, settings, said):
    server = make_ensemble(1, {CONFIG_KEY: kdc.config, **settings}, start=False).servers[0]
    give_jaas(server, kdc.section("Server", SERVICE).replace(old, new))
    status, output = refusal(server)
    assert status == 2 and all(text in output for text in [*said, "zoo.cfg:"]), output


def test_flags_name_the_realm_and_its_kdc_over_the_file(make_ensemble, paddock, kdc, tmp_path):
    other = tmp_path / "krb5.conf"
    other.write_text(kdc.config.read_text().replace(REALM, "OTHER.TEST"))
    flags = [f"-D{CONFIG_KEY}={other}", f"-Djava.security.krb5.realm={REALM}",
             f"-Djava.security.krb5.kdc={HOST}:{kdc.port}"]
    ensemble = make_ensemble(1, {"kerberos.removeRealmFromPrincipal": "true"}, jvm_flags=flags, start=False)
    give_jaas(ensemble.servers[0], kdc.section("Server", SERVICE))
    ensemble.start()
    address, ann, given = ensemble.connect_string, as_principal(kdc, "ann"), " ".join(flags)
    assert whoami(paddock, address, *ann, JVMFLAGS=given) == "ann"
    assert "is no name of a realm" in whoami(paddock, address, *ann, JVMFLAGS=f"{given} {flags[1]}=}}")
    done = run(paddock, "lock", "--server", address, *ann, "/lock", "--", "printenv", "KRB5_CONFIG", JVMFLAGS=given)
    assert done.stdout == f"{other}\n", done.stderr


def give_quorum_jaas(kdc, server, learner=None):
    own = f"zkquorum/127.0.0.{server.myid}"
    give_jaas(server, kdc.section("QuorumServer", own) + kdc.section("QuorumLearner", learner or own))


def members(make_ensemble, kdc, settings, count=3):
    """Each has an address of its own, and the principal that goes with it."""
    made = make_ensemble(count, {CONFIG_KEY: kdc.config, "quorum.auth.kerberos.servicePrincipal": "zkquorum/_HOST",
                                 **settings}, start=False)
    lines = {f"server.{each.myid}": f"127.0.0.{each.myid}:{each.quorum_port}:{each.election_port}"
             for each in made.servers}
    for server in made.servers:
        server.configure(lines)
        give_quorum_jaas(kdc, server)
    return made


def test_three_steps_switch_it_on_between_servers(make_ensemble, kdc):
    switch_on_under_load(members(make_ensemble, kdc, {}))


def test_a_peer_needs_the_principal_of_a_members_host(make_ensemble, kdc):
    """The third has no key that the others can log in to, so only its own dials count."""
    ensemble = members(make_ensemble, kdc, REQUIRED)
    first, second, third = ensemble.servers
    first.start()
    second.start()
    for name in ("ann", "solr/h1"):
        give_jaas(third, kdc.section("QuorumServer", SERVICE) + kdc.section("QuorumLearner", name))
        third.start()
        logged(first, f"{name}@{REALM} does not name the host of a server line")
        assert third.mode() == ""
        third.stop()
    give_jaas(third, kdc.section("QuorumServer", SERVICE) + kdc.section("QuorumLearner", "zkquorum/127.0.0.3"))
    ensemble.start()


def test_hosts_can_go_by_the_names_of_their_addresses(make_ensemble, kdc):
    ensemble = make_ensemble(2, {CONFIG_KEY: kdc.config, "kerberos.canonicalizeHostNames": "true", **REQUIRED,
                                 "quorum.auth.kerberos.servicePrincipal": "zookeeper/_HOST"}, start=False)
    for server in ensemble.servers:
        give_jaas(server, kdc.section("QuorumServer", SERVICE) + kdc.section("QuorumLearner", SERVICE))
    ensemble.start()


def test_a_server_renews_its_tickets(make_ensemble, kdc):
    """The second does not log in, so the two are linked only when the first does."""
    brief = "brief/127.0.0.1"
    kdc.add(brief, life_seconds=3)
    ensemble = members(make_ensemble, kdc, REQUIRED, 2)
    first, second = ensemble.servers
    give_quorum_jaas(kdc, first, brief)
    second.configure(dict.fromkeys(STEPS[1:]))
    ensemble.start()
    later_ticket = kdc.kinit(brief)
    wait_until(lambda: run("klist", "-s", later_ticket, **kdc.environment).returncode != 0, "the tickets to expire")
    logins = kdc.tickets(brief)
    second.stop()
    ensemble.start()
    assert kdc.tickets(brief) > logins


def test_a_slow_login_drops_no_ticket_that_a_quicker_one_got(make_ensemble, kdc):
    """A server dials two ports at once, and logs in on each."""
    release, tickets_of_first = threading.Event(), ("zkquorum/127.0.0.1", "zkquorum/127.0.0.2")
    ensemble = members(make_ensemble, kdc, REQUIRED, 2)
    first, second = ensemble.servers
    second.configure(dict.fromkeys(STEPS[1:]))
    with kdc.holding_first_request(release) as config:
        first.configure({CONFIG_KEY: config})
        ensemble.start()
        wait_until(lambda: first.count_threads("paddock-login") <= 1, "the quicker logins to end")
        fetched = kdc.tickets(*tickets_of_first)
        release.set()
        wait_until(lambda: first.count_threads("paddock-login") == 0, "the slow login to end")
        assert kdc.tickets(*tickets_of_first) == fetched


def test_a_kdc_that_hangs_holds_nothing_else_up(make_ensemble, paddock, kdc, server, environment):
    ensemble = members(make_ensemble, kdc, REQUIRED)
    third = ensemble.servers[2]
    third.configure(dict.fromkeys(STEPS[1:]))  # So the others dial it, and have tickets for it.
    ensemble.start()
    third.stop()
    third.configure(REQUIRED)
    ticket = kdc.kinit("ann")
    with_ticket = (paddock, f"localhost:{server.port}", "--kerberos")
    assert whoami(*with_ticket, KRB5CCNAME=ticket) == f"ann@{REALM}"
    with kdc.hanging():
        ensemble.start()
        with Load(ensemble.servers):
            assert whoami(*with_ticket, KRB5CCNAME=ticket) == f"ann@{REALM}"
            impatient = (paddock, server.address, *as_principal(kdc, "ann"), "--connect-timeout", 1000)
            # On a slow disk the time runs out before the session is open and the login begins.
            said = wait_until(lambda: "no answer yet" not in (said := whoami(*impatient)) and said)
            assert "the login has not ended yet" in said
        for each in ensemble.servers:
            each.stop()
        for each in ensemble.servers:  # None has a ticket now.
            each.start()
            wait_until(lambda: four_letter(each.port, "ruok"), "its ports to open")
        logged(third, "for the KDC or DNS")
        assert [four_letter(each.port, "ruok", 60) for each in ensemble.servers] == ["imok"] * 3
        third.kill(signal.SIGTERM)
        assert third.process.returncode == 0
    ensemble.start()


def test_a_new_member_joins_over_tls(make_ensemble, paddock, kdc, tmp_path):
    """The others have no line for it, so its host counts only once the reconfig names it."""
    authority = Authority(tmp_path)
    ensemble = members(make_ensemble, kdc, {**REQUIRED, "sslQuorum": "true", "reconfigEnabled": "true",
                                            "skipACL": "yes", "ssl.quorum.hostnameVerification": "false",
                                            "ssl.quorum.trustStore.location": authority.pem,
                                            "ssl.quorum.keyStore.location": authority.issue("peer").pem})
    first, second, third = ensemble.servers
    for server in (first, second):
        server.configure({"server.3": None})
        server.start()
    ensemble.wait_serving()
    third.start()
    logged(first, "does not name the host of a server line")
    add = (paddock, "shell", "--server", first.address, "reconfig", "-add",
           f"server.3={third.settings['server.3']};{third.port}")
    # The leader gives it 2 s to dial again, shake hands and log in.
    done = wait_until(lambda: "too few of the new members" not in (done := run(*add)).stderr and done, "it to link")
    assert done.returncode == 0, done.stderr
    ensemble.wait_serving()
