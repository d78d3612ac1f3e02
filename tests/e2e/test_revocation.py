"""Revoked certificates, by revocation list and by OCSP."""

import signal
import socket
import struct

import pytest
from cryptography.hazmat.primitives.serialization import Encoding
from cryptography.x509 import ExtendedKeyUsageOID

from harness import four_letter, wait_until
from harness.certificates import Authority
from publishing import Publisher, is_served, tls_socket
from securing import tls_settings
from serving import children, fill, logged

pytestmark = pytest.mark.asan


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("revocation")


@pytest.fixture(scope="module")
def authority(folder):
    return Authority(folder)


@pytest.fixture(scope="module")
def impostor(folder):
    """It has the authority's name, and another key."""
    return Authority(folder / "impostor")


@pytest.fixture(scope="module")
def site():
    with Publisher() as publisher:
        yield publisher


@pytest.fixture(scope="module")
def by_list(make_module_ensemble, authority):
    return make_module_ensemble(1, {**tls_settings(authority, authority.issue("one")), "ssl.crl": "true"}).servers[0]


@pytest.fixture(scope="module")
def by_ocsp(make_module_ensemble, authority):
    return make_module_ensemble(1, {**tls_settings(authority, authority.issue("two")), "ssl.ocsp": "true"}).servers[0]


def expect(server, authority, identity, refusal=None):
    before = len(server.output())
    assert is_served(server.settings["secureClientPort"], authority, identity) == (refusal is None)
    if refusal:
        # The log takes only so many refusals a second.
        wait_until(lambda: refusal in server.output()[before:] or
                   is_served(server.settings["secureClientPort"], authority, identity), f"the log to say {refusal!r}")
        assert refusal in server.output()[before:]


def test_a_list_is_fetched_once_and_again_after_a_reload(by_list, authority, site):
    ann, eve = (authority.issue(name, crl_urls=[site.url("main")]) for name in ("ann", "eve"))
    site.put("main", authority.revocation_list(eve.certificate))
    expect(by_list, authority, ann)
    expect(by_list, authority, eve, "the certificate /CN=eve is revoked")
    assert site.asked.count("main") == 1
    site.put("main", authority.revocation_list(ann.certificate))
    by_list.send_signal(signal.SIGHUP)
    logged(by_list, "reloaded the certificates")
    expect(by_list, authority, ann, "the certificate /CN=ann is revoked")


def test_lists_as_authorities_publish_them(by_list, authority, site, folder):
    (folder / "list").write_bytes(authority.revocation_list())
    long_list = authority.revocation_list(*[authority.issue("gone").certificate] * 4000, encoding=Encoding.PEM)
    with Publisher(authority.issue("site")) as secure:
        for urls in ([site.put("long", long_list)], [secure.put("list", long_list)], [(folder / "list").as_uri()],
                     ["ldap:///CN=list", site.url("absent"), site.url("long")]):
            expect(by_list, authority, authority.issue("ann", crl_urls=urls))


def test_a_list_that_vouches_for_nothing_admits_nobody(by_list, authority, impostor, site, folder):
    for name, contents, cause in [
        ("missing", None, "404"), ("page", b"<html>", "it is no revocation list"),
        ("old", authority.revocation_list(days_left=-1), "CRL has expired"),
        ("forged", impostor.revocation_list(), "CRL signature failure"),
        ("delta", authority.revocation_list(delta=True), "it is a delta list"),
        ("foreign", Authority(folder, "other").revocation_list(), "the list is another authority's"),
    ]:
        expect(by_list, authority, authority.issue("ann", crl_urls=[site.put(name, contents)]), cause)
    expect(by_list, authority, authority.issue("ann"), "it names no revocation list")


def test_a_revoked_intermediate_takes_its_clients_with_it(by_list, authority, site, folder):
    branches = [Authority(folder, name, authority, crl_urls=[site.url("root")]) for name in ("kept", "lost")]
    site.put("root", authority.revocation_list(branches[1].pem))
    for name, branch, refusal in zip("ab", branches, [None, "the certificate /CN=lost is revoked"]):
        expect(by_list, authority, branch.issue("ann", crl_urls=[site.put(name, branch.revocation_list())]), refusal)


def test_a_strangers_certificate_fetches_nothing(by_list, authority, impostor, site):
    expect(by_list, authority, impostor.issue("ann", crl_urls=[site.url("lure")]), "certificate is refused")
    assert "lure" not in site.asked


def test_a_slow_list_holds_up_only_those_who_need_it(by_list, authority):
    port = by_list.settings["secureClientPort"]
    with Publisher() as slow:
        slow.open.clear()
        ann = authority.issue("ann", crl_urls=[slow.put("list", authority.revocation_list())])
        running, queued, patient = (tls_socket(port, authority, ann) for _ in range(3))
        patient.sendall(b"ruok")
        wait_until(lambda: slow.asked, "the download to begin")
        for leaver in running, queued:
            leaver.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            leaver.close()
        assert four_letter(by_list.port, "ruok", 60) == "imok"
        slow.open.set()
        with patient:
            assert patient.recv(4) == b"imok"
        assert slow.asked == ["list"]


def test_ocsp_decides_and_the_list_is_its_fallback(by_ocsp, authority, impostor, site):
    bob, responder = authority.issue("bob"), authority.issue("responder", uses=[ExtendedKeyUsageOID.OCSP_SIGNING])
    for name, answer, refusal in [
        ("good", authority.ocsp_answer, None),
        ("revoked", lambda ann: authority.ocsp_answer(ann, revoked=True), "/CN=ann is revoked\n"),
        ("stale", lambda ann: authority.ocsp_answer(ann, days_left=-1), "its answer is out of date"),
        ("unsigned", lambda ann: authority.ocsp_answer(ann, signer=impostor), "that the authority has signed"),
        ("delegated", lambda ann: authority.ocsp_answer(ann, signer=responder), None),
        ("self-made", lambda ann: authority.ocsp_answer(ann, signer=ann), "that the authority has signed"),
        ("bobs", lambda ann: authority.ocsp_answer(bob), "it does not know the certificate"),
    ]:
        lists = [site.put("clean", authority.revocation_list())] if name == "revoked" else []
        ann = authority.issue("ann", ocsp_url=site.url(name), crl_urls=lists)
        site.put(name, answer(ann))
        expect(by_ocsp, authority, ann, refusal)
    expect(by_ocsp, authority, authority.issue("ann", ocsp_url=site.url("down"), crl_urls=[site.url("clean")]))


def test_a_revoked_server_neither_calls_nor_is_called(make_ensemble, authority, site):
    ensemble = make_ensemble(3, {"sslQuorum": "true", "ssl.quorum.crl": "true"}, start=False)
    identities = [authority.issue(f"server{n}", crl_urls=[site.url("servers")]) for n in (1, 2, 3)]
    site.put("servers", authority.revocation_list())
    for server, identity in zip(ensemble.servers, identities):
        server.configure(authority.settings(identity, "ssl.quorum"))
    ensemble.start()
    first, second, revoked = ensemble.servers
    site.put("servers", authority.revocation_list(identities[2].certificate))
    for server in first, second:
        server.send_signal(signal.SIGHUP)
        logged(server, "reloaded the certificates for peers")
    revoked.stop()
    revoked.start()
    for server in first, second:
        logged(server, "to a peer port: TLS: the certificate /CN=server3 is revoked", times=2)
    wait_until(lambda: first.mode() and second.mode(), "the others to serve")
    fill(first, "/after", 1)
    assert children(second, "/after") == {"0"} and revoked.mode() == ""
