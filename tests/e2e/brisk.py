"""The server that the library, the recipes and the commands for scripts share. Take it in through `pytest_plugins`.

It grants short sessions and ends them on time, does not wait for its disk, and also speaks TLS. It leaves empty
containers alone, so that none goes while a test looks at it.
"""

import functools

import pytest

from command_line import CommandLine
from harness import APACHE, HOST, free_port
from harness.certificates import Authority

# Apache needs Netty for TLS, and Debian's zookeeper.jar names only a part of it.
WHOLE_NETTY = "-Xbootclasspath/a:" + ":".join(
    f"/usr/share/java/netty-{part}.jar" for part in ["buffer", "codec", "common", "handler", "resolver", "transport"])


@pytest.fixture(scope="session")
def brisk_authority(tmp_path_factory):
    return Authority(tmp_path_factory.mktemp("tls"))


@pytest.fixture(scope="session")
def brisk_servers(make_session_ensemble, brisk_authority):
    """brisk_servers(kind) starts that kind at its first use."""
    @functools.cache
    def start(kind):
        settings = {"tickTime": 100, "maxSessionTimeout": 60000, "forceSync": "no",
                    "secureClientPort": free_port(), "secureClientPortAddress": HOST,
                    "serverCnxnFactory": "org.apache.zookeeper.server.NettyServerCnxnFactory",
                    **brisk_authority.settings(brisk_authority.issue("server"))}
        flags = ["-Dznode.container.checkIntervalMs=3600000", *[WHOLE_NETTY] * (kind == APACHE)]
        return make_session_ensemble(1, settings, kind=kind, jvm_flags=flags).servers[0]
    return start


@pytest.fixture(scope="session")
def brisk_server(brisk_servers, kind):
    return brisk_servers(kind)


@pytest.fixture
def cli(paddock, brisk_server, tmp_path):
    with CommandLine(paddock, brisk_server, tmp_path) as made:
        yield made
