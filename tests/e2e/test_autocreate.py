"""With datadir.autocreate off, a volume that is not mounted never becomes an empty server."""

import pytest

from harness import wait_until
from programs import run


@pytest.fixture
def server(make_ensemble, paddock, tmp_path):
    """Not started, with neither of its folders. Whatever `paddock start` starts of it is stopped."""
    folders = {"dataDir": tmp_path / "snapshots", "dataLogDir": tmp_path / "log"}
    [made] = make_ensemble(1, folders, start=False).servers
    yield made
    run(paddock, "stop", made.config)


@pytest.mark.parametrize("where, text", [
    ("zoo.cfg", "datadir.autocreate=false"), ("java.env", "JVMFLAGS=-Dzookeeper.datadir.autocreate=false"),
    ("java.env", "ZOO_DATADIR_AUTOCREATE_DISABLE=1"), ("environment", "")])
def test_no_command_makes_a_missing_folder(paddock, server, tmp_path, where, text):
    variables = {} if text else {"ZOO_DATADIR_AUTOCREATE_DISABLE": "false"}
    with open(server.home / where, "a") as file:
        file.write(f"\n{text}\n")
    for command, status in ("check", 3), ("server", 3), ("reseed", 3), ("start", 1), ("restart", 1):
        result = run(paddock, command, server.config, **variables)
        assert result.returncode == status and "dataDir: " in result.stderr, result.stderr
        assert not (tmp_path / "snapshots").exists() and not (tmp_path / "log").exists()


@pytest.mark.asan
@pytest.mark.parametrize("key, name, sign", [("dataDir", "snapshots", "version-2"), ("dataLogDir", "log", "paddock")])
def test_a_bare_mount_point_stops_the_start_until_its_volume_is_back(paddock, server, tmp_path, key, name, sign):
    server.configure({"datadir.autocreate": "false"})
    for each in "snapshots", "log":
        (tmp_path / each / sign).mkdir(parents=True)
    server.start()
    wait_until(server.mode, "the server to serve")
    shell = (paddock, "shell", "--server", f"127.0.0.1:{server.port}")
    assert run(*shell, "create", "/kept", "yes").returncode == 0
    server.stop()

    folder = tmp_path / name
    volume = folder.rename(tmp_path / "volume")
    folder.mkdir()
    for command in "check", "server":
        result = run(paddock, command, server.config)
        assert result.returncode == 3 and f"{key}: {folder} holds neither" in result.stderr, result.stderr
    assert not any(folder.iterdir())

    volume.rename(folder)
    server.start()
    wait_until(server.mode, "the server to serve")
    assert run(*shell, "get", "/kept").stdout == "yes\n"
