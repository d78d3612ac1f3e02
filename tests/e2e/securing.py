"""What the tests of security share: a JAAS file, the keys for TLS, and kazoo without its retries."""

from contextlib import contextmanager

from kazoo.client import KazooClient
from kazoo.retry import KazooRetry

from harness import HOST, free_port, wait_until

USERS = {"ann": "ann-secret", "bob": "bob-secret", "root": "root-secret"}
LOGIN_MODULE = "org.apache.zookeeper.server.auth.DigestLoginModule"
JAAS_KEY = "java.security.auth.login.config"


def jaas_file(folder):
    path = folder / "server.jaas"
    users = " ".join(f'user_{name}="{password}"' for name, password in USERS.items())
    path.write_text(f"Server {{ {LOGIN_MODULE} required {users}; }};\n")
    return path


def tls_settings(authority, identity, store_type="PEM"):
    return {"secureClientPort": free_port(), "secureClientPortAddress": HOST,
            **authority.settings(identity, store_type=store_type)}


def with_sasl(user, password=None):
    return {"sasl_options": {"mechanism": "DIGEST-MD5", "username": user, "password": password or USERS[user]}}


def with_tls(authority, identity=None):
    files = {"certfile": identity.certificate, "keyfile": identity.key} if identity else {}
    return {"use_ssl": True, "ca": authority.pem, **files}


@contextmanager
def kazoo(server, **options):
    """A client that has connected, or has given up."""
    port = server.settings["secureClientPort"] if options.get("use_ssl") else server.port
    client = KazooClient(f"{HOST}:{port}", timeout=30, connection_retry=KazooRetry(max_tries=1, delay=0), **options)
    connected = client.start_async()
    try:
        wait_until(lambda: connected.is_set() or client._connection.connection_stopped.is_set(), "kazoo's attempt")
        yield client
    finally:
        client.stop()
        client.close()
