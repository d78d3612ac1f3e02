"""The settings of ZooKeeper's digest, SASL and ensemble providers."""

import base64
import hashlib

import pytest
from kazoo.exceptions import InvalidACLError, NoAuthError
from kazoo.security import make_acl

from harness.wire import ALL, Client, Err, Op, digest, encode, frame
from securing import JAAS_KEY, jaas_file, kazoo, with_sasl
from serving import create

ENSEMBLE_PROVIDER = "org.apache.zookeeper.server.auth.EnsembleAuthenticationProvider"


def sha3(credentials):
    return f"{credentials.split(':')[0]}:{base64.b64encode(hashlib.sha3_512(credentials.encode()).digest()).decode()}"


@pytest.fixture(scope="module")
def server(make_module_ensemble, kind):
    return make_module_ensemble(1, {"DigestAuthenticationProvider.digestAlg": "SHA3-512",
                                    "DigestAuthenticationProvider.superDigest": sha3("super:secret"),
                                    "authProvider.1": ENSEMBLE_PROVIDER, "ensembleAuthName": "red, dark blue"},
                                kind=kind).servers[0]


def test_digests_are_made_with_the_chosen_hash(server):
    with Client(server.port) as ann, Client(server.port) as admin:
        create(ann, "/new", acl=[(ALL, "digest", sha3("ann:secret"))])
        create(ann, "/old", acl=[(ALL, "digest", digest("ann:secret"))])
        ann.call(Op.auth, 0, "digest", b"ann:secret")
        assert [ann.call(Op.getData, path, False).err for path in ("/new", "/old")] == [Err.Ok, Err.NoAuth]
        admin.call(Op.auth, 0, "digest", b"super:secret")
        assert admin.call(Op.getData, "/old", False).err == Err.Ok


def test_a_client_of_another_ensemble_is_dropped(server):
    with Client(server.port) as client:
        for name in b"red", b"dark blue", b"":
            assert client.call(Op.auth, 0, "ensemble", name).err == Err.Ok
        client.write(frame(encode(-4, Op.auth, 0, "ensemble", b"blue")))
        assert client.closed_by_server()


def test_the_digest_scheme_can_be_switched_off(make_ensemble):
    server = make_ensemble(1, {"DigestAuthenticationProvider.enabled": "false",
                               "DigestAuthenticationProvider.superDigest": digest("super:secret")}).servers[0]
    for scheme, data in ("digest", b"super:secret"), ("ensemble", b"red"):
        with Client(server.port) as client:
            assert client.call(Op.auth, 0, scheme, data).err == Err.AuthFailed
    named = [make_acl("world", "anyone", all=True), make_acl("digest", digest("ann:x"), all=True)]
    with kazoo(server) as client:
        client.create("/open", b"data")
        with pytest.raises(InvalidACLError):
            client.create("/named", acl=named)
        with pytest.raises(InvalidACLError):
            client.set_acls("/open", named)
        both = client.transaction()
        both.create("/first")
        both.create("/second", acl=named)
        assert isinstance(both.commit()[1], InvalidACLError)
        assert sorted(client.get_children("/")) == ["open", "zookeeper"]


def test_one_id_can_stand_for_every_sasl_user_and_is_none_of_a_creators(make_ensemble, kind, tmp_path):
    server = make_ensemble(1, {"authProvider.1": "org.apache.zookeeper.server.auth.SASLAuthenticationProvider",
                               "letAnySaslUserDoX": "staff"},
                           kind=kind, jvm_flags=[f"-D{JAAS_KEY}={jaas_file(tmp_path)}"]).servers[0]
    creator = make_acl("auth", "", all=True)
    with kazoo(server, **with_sasl("ann")) as ann, kazoo(server, **with_sasl("bob")) as bob, kazoo(server) as nobody:
        ann.create("/shared", b"ours", acl=[make_acl("sasl", "staff", read=True, create=True)])
        assert bob.get("/shared")[0] == b"ours"
        ann.create("/shared/a", acl=[creator])
        ann.create("/shared/b")
        ann.set_acls("/shared/b", [creator])
        both = ann.transaction()
        both.create("/shared/c", acl=[creator])
        both.create("/shared/d", b"last", acl=[creator])
        both.commit()
        assert ann.get("/shared/d")[0] == b"last"
        for name in "abcd":
            assert [entry.id for entry in ann.get_acls(f"/shared/{name}")[0]] == [("sasl", "ann")]
        for refused in lambda: nobody.get("/shared"), lambda: bob.set("/shared", b""), lambda: bob.get("/shared/a"):
            with pytest.raises(NoAuthError):
                refused()
