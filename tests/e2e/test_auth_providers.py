"""The settings of ZooKeeper's digest and ensemble providers."""

import base64
import hashlib

import pytest

from harness.wire import ALL, Client, Err, Op, digest, encode, frame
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
