"""Mutual TLS between servers."""

import shutil
import signal
import socket
import ssl
from pathlib import Path

import pytest

from harness import HOST, four_letter, wait_until
from harness.certificates import PASSWORD, Authority
from serving import Load, children, fill, logged

pytestmark = pytest.mark.asan


@pytest.fixture
def authority(tmp_path):
    return Authority(tmp_path)


@pytest.fixture
def ensemble(make_ensemble, authority):
    """Not yet started. One server has its key as PKCS12, and one as encrypted PEM."""
    made = make_ensemble(3, {"sslQuorum": "true"}, start=False)
    for server, form in zip(made.servers, ["pkcs12", "encrypted_pem", "pem"]):
        server.configure({"ssl.quorum.trustStore.location": authority.pem, "ssl.quorum.keyStore.password": PASSWORD,
                          "ssl.quorum.keyStore.location": getattr(authority.issue(f"server{server.myid}"), form)})
    return made


def use_key(server, identity):
    shutil.copy(identity.pem, server.settings["ssl.quorum.keyStore.location"])


def test_a_reload_under_load_drops_no_link_and_no_client(ensemble, authority):
    ensemble.start()
    with Load(ensemble.servers) as load:
        lost = [server.output().count("lost the link") for server in ensemble.servers]
        use_key(ensemble.servers[2], authority.issue("renewed"))
        for server in ensemble.servers:
            server.send_signal(signal.SIGHUP)
            logged(server, "reloaded the certificates for peers")
        load.progress()
        assert load.drops(ensemble.servers) == 0
        assert [server.output().count("lost the link") for server in ensemble.servers] == lost


@pytest.mark.parametrize("fault", ["name", "authority", "plain text"])
def test_a_peer_is_refused_until_its_certificate_is_right(ensemble, authority, tmp_path, fault):
    first, second, outsider = ensemble.servers
    first.start()
    second.start()
    ensemble.wait_serving()
    fill(first, "/private", 1)
    other = Authority(tmp_path / "other", "other")
    use_key(outsider, {"name": authority.issue("elsewhere", hosts=["elsewhere.invalid"]),
                       "authority": other.issue("stranger"), "plain text": authority.issue("unused")}[fault])
    # By its own settings its certificate is fine, or it would not start.
    (tmp_path / "both.pem").write_text(Path(authority.pem).read_text() + Path(other.pem).read_text())
    outsider.configure({"sslQuorum": "false" if fault == "plain text" else "true",
                        "ssl.quorum.trustStore.location": tmp_path / "both.pem",
                        "ssl.quorum.hostnameVerification": "false"})
    outsider.start()
    for member in (first, second):
        logged(member, f"refused server 3 at {HOST}: its certificate does not name its host" if fault == "name"
               else f"dropped a connection from {HOST} to a peer port", times=2)
    assert outsider.mode() == "" and "following" not in outsider.output()

    use_key(outsider, authority.issue("right"))
    if fault == "plain text":
        outsider.stop()
        outsider.configure({"sslQuorum": "true"})
    outsider.send_signal(signal.SIGHUP)
    ensemble.start()
    assert children(outsider, "/private") == {"0"}


def test_a_caller_whose_certificate_has_expired_is_refused(ensemble, authority):
    server = ensemble.servers[0]
    server.start()
    wait_until(lambda: four_letter(server.port, "ruok"), "the server to listen")
    context = authority.client_context()
    context.load_cert_chain(authority.issue("old", days_left=-1).pem)
    with context.wrap_socket(socket.create_connection((HOST, server.quorum_port), 60), server_hostname=HOST) as link:
        with pytest.raises(ssl.SSLError, match="EXPIRED"):
            link.recv(1)
    logged(server, f"dropped a connection from {HOST} to a peer port")


def test_host_checks_can_be_switched_off(ensemble, authority):
    use_key(ensemble.servers[2], authority.issue("elsewhere", hosts=["elsewhere.invalid"]))
    for server in ensemble.servers:
        server.configure({"ssl.quorum.hostnameVerification": "false"})
    ensemble.start()
    fill(ensemble.servers[0], "/shared", 1)
    assert children(ensemble.servers[2], "/shared") == {"0"}
