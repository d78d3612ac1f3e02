"""The connection options that all client commands share, tried on `paddock shell`."""

import os
import socket
import subprocess
from pathlib import Path

import pytest

from command_line import CommandLine, parent_of
from harness import HOST, free_port
from harness.certificates import PASSWORD, Authority

pytestmark = pytest.mark.asan


@pytest.fixture
def shell(paddock, paddock_server):
    def run(*arguments, **environment):
        return subprocess.run([paddock, "shell", *arguments], capture_output=True, text=True, timeout=90,
                              stdin=subprocess.DEVNULL,
                              env={**os.environ, "PADDOCK_SERVER": paddock_server.address, **environment})
    return run


def test_credentials_come_from_a_flag_a_file_or_the_environment(shell, tmp_path):
    saved = tmp_path / "auth"
    saved.write_bytes(b"\xef\xbb\xbfann:secret\r\nignored\r\n")
    assert shell("--auth=ann:secret", "create", "-p", "/connect/ann", "mine", "auth::cdrwa").returncode == 0
    assert shell("--auth-file", saved, "get", "/connect/ann").stdout == "mine\n"
    assert shell("get", "/connect/ann", PADDOCK_AUTH="ann:secret").stdout == "mine\n"
    assert shell("-auth", "ann:wrong", "get", "/connect/ann", PADDOCK_AUTH="ann:secret").returncode == 1


def shown_by_ps(pid):
    return " ".join(Path(f"/proc/{pid}/cmdline").read_text().split("\0")).strip()


@pytest.mark.parametrize("typed, shown", [
    ("shell --auth ann:secret ls /", "shell --auth xxxxxxxxxx ls"),
    ("shell -auth=ann:secret -auth bob:secret", "shell -auth=xxxxxxxxxx -auth xxxxxxxxxx"),
    ("shell addauth digest ann:secret", "shell addauth"),
    ("shell setAcl /a auth:ann:secret:cdrwa", "shell setAcl"),
    ("shell set /db/password secret", "shell set"),
    ("lock /a --auth=ann:secret -- mysql -psecret", "lock /a --auth=xxxxxxxxxx -- mysql"),
    ("register --auth ann:secret /a/b here", "register --auth xxxxxxxxxx /a/b here"),
    ("discover --auth ann:secret /a", "discover --auth xxxxxxxxxx /a"),
    ("watch --auth ann:secret /a", "watch --auth xxxxxxxxxx /a"),
    ("backup --auth ann:secret FILE", "backup --auth xxxxxxxxxx FILE"),
])
def test_passwords_leave_ps_before_the_first_connection(paddock, paddock_server, tmp_path, typed, shown):
    with CommandLine(paddock, paddock_server, tmp_path) as cli, socket.create_server((HOST, 0)) as silent:
        cli.environment["PADDOCK_SERVER"] = f"{HOST}:{silent.getsockname()[1]}"
        file = str(tmp_path / "file")
        running = cli.start(*typed.replace("FILE", file).split())
        silent.settimeout(60)
        with silent.accept()[0]:
            assert shown_by_ps(running.pid) == f"{paddock} {shown.replace('FILE', file)}"


def test_a_running_command_and_its_helpers_show_no_password(paddock, paddock_server, tmp_path):
    with CommandLine(paddock, paddock_server, tmp_path) as cli:
        holder = cli.start("lock", "--auth", "ann:secret", "/connect-lock", "--", "sh", "-c", "echo $$ $0; exec cat",
                           "secret")
        pid, argument = holder.line().split()
        assert argument == "secret"
        assert "secret" not in shown_by_ps(holder.pid) + shown_by_ps(parent_of(pid))


def test_tls_with_a_pkcs12_identity(shell, make_ensemble, tmp_path):
    authority, port = Authority(tmp_path), free_port()
    make_ensemble(1, {"secureClientPort": port, "secureClientPortAddress": HOST,
                      **authority.settings(authority.issue("server"))})
    done = shell("-server", f"localhost:{port}", "--tls-ca", authority.pem, "--tls-cert",
                 authority.issue("ann").pkcs12, "whoami", PADDOCK_TLS_PASSWORD=PASSWORD)
    assert "x509: CN=ann" in done.stdout, done.stderr


def test_an_unreachable_server_is_named(shell):
    address = f"{HOST}:{free_port()}"
    done = shell("--server", address, "--connect-timeout", "200", "ls", "/")
    assert done.returncode == 1 and f"no server reachable: {address}: " in done.stderr


@pytest.mark.parametrize("arguments, status, message", [
    (["--server"], 2, "--server needs a value"),
    (["--server", "", "ls", "/"], 2, "--server needs a value"),
    (["-timeout", "5s"], 2, "--session-timeout takes a whole number"),
    (["--tls=yes"], 2, "--tls takes no value"),
    (["--server", "localhost:99999"], 1, 'server "localhost:99999" is not host'),
    (["--auth", "secret"], 1, "digest credentials must be user:password"),
    (["--auth-file", "/missing"], 1, "--auth-file /missing: "),
    (["--tls-ca", "/missing"], 1, "/missing"),
    (["--max-request-bytes", "20", "set", "/", "x" * 30], 1, "too large"),
])
def test_mistakes_are_named(shell, arguments, status, message):
    done = shell(*arguments)
    assert (done.returncode, done.stdout) == (status, "")
    assert message in done.stderr
