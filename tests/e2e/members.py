"""Server lines and reconfig, for the tests that change an ensemble's members."""

from harness import HOST
from harness.wire import Client, Op, digest

RECONFIG = {"reconfigEnabled": "true", "DigestAuthenticationProvider.superDigest": digest("super:secret")}


def line(server, role="participant"):
    return f"server.{server.myid}={server.peer_address}:{role};{HOST}:{server.port}"


def list_only(servers, members):
    """Give these servers the lines of `members` and no others."""
    for server in servers:
        server.configure({key: None for key in server.settings if key.startswith("server.")})
        server.configure(dict(line(member).split("=") for member in members))


def start_first(ensemble, count):
    first_members = ensemble.servers[:count]
    list_only(first_members, first_members)
    for server in first_members:
        server.start()
    ensemble.wait_serving()
    return first_members


def reconfig(server, joining=None, leaving=None, members=None, version=-1):
    with Client(server.port) as client:
        client.socket.settimeout(60)
        client.call(Op.auth, 0, "digest", b"super:secret")
        return client.call(Op.reconfig, joining, leaving, members, version)


def config_lines(server):
    with Client(server.port) as client:
        reply = client.pipeline([(Op.sync, "/"), (Op.getData, "/zookeeper/config", False)])[-1]
    return reply.value[0].decode().split("\n")
