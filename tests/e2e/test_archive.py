"""The archive that `make dist` writes, unpacked under an awkward name in a root that holds nothing else."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from kazoo.security import CREATOR_ALL_ACL

from harness import Ensemble, Server, wait_until
from harness.certificates import Authority
from moving import plant, seen, tree
from namespaces import needs_root
from packed import archive  # noqa: F401
from programs import output, run
from securing import JAAS_KEY, jaas_file, kazoo, tls_settings, with_sasl, with_tls


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return tmp_path_factory.mktemp("root")


@pytest.fixture(scope="module")
def home(archive, root):  # noqa: F811
    parent = root / "a b;$c é"
    parent.mkdir()
    output("tar", "-xf", archive, "-C", parent)
    [top] = parent.iterdir()
    assert archive.name == f"{top.name}-{os.uname().machine}.tar.gz"
    return top


@pytest.fixture
def server(home):
    ensemble = Ensemble(home / "bin/paddock")
    yield ensemble.servers[0]
    print(ensemble.log_tails())
    ensemble.close()


def within(root, path):
    return f"/{Path(path).relative_to(root)}"


@needs_root
def test_alone_in_a_root_it_takes_over_and_logs_in_with_sasl_over_tls(root, home):
    server = Server(home / "bin/paddock", 1, root / "site")
    plant(server, "apache-3.9.4")
    authority = Authority(server.home)
    identity, old_store = authority.issue("server"), server.home / "rc2.p12"
    output("openssl", "pkcs12", "-export", "-legacy", "-in", identity.pem, "-passout", "pass:secret", "-out", old_store)
    server.configure({**tls_settings(authority, identity), JAAS_KEY: jaas_file(server.home),
                      "ssl.keyStore.location": old_store, "ssl.keyStore.type": "PKCS12",
                      "ssl.keyStore.password": "secret"})
    server.config.write_text(server.config.read_text().replace(str(root), ""))
    server.command = lambda: ["chroot", root, within(root, server.program), "server", within(root, server.config)]
    try:
        server.start()
        assert wait_until(lambda: server.mode() or not server.running()) == "standalone", server.output()
        assert tree(server) == seen("apache-3.9.4")[0]
        with kazoo(server, **with_sasl("ann"), **with_tls(authority, identity)) as client:
            client.create("/mine", acl=CREATOR_ALL_ACL)
            assert ("sasl", "ann") in [entry.id for entry in client.get_acls("/mine")[0]]
    finally:
        server.close()


@needs_root
def test_every_plug_in_finds_its_libraries_there(root, home):
    plugins = list(home.glob("lib/*/*.so"))
    assert {"libdigestmd5.so", "libgssapiv2.so", "legacy.so"} <= {path.name for path in plugins}
    for plugin in plugins:
        output("chroot", root, within(root, home / "lib/loader/paddock"), "--library-path", "$ORIGIN/..", "--list",
               within(root, plugin))


def test_zookeepers_scripts_start_use_and_stop_it(home, server, tmp_path):
    assert (home / "conf/zoo_sample.cfg").is_file()
    shutil.copy(server.config, home / "conf/zoo.cfg")
    (home / "conf/java.env").write_text(f"env >{tmp_path}/seen\n")
    script = home / "bin/zkServer.sh"
    try:
        assert "STARTED" in output(script, "start")
        assert output(script, "status").endswith("Mode: standalone\n")
        assert output(home / "bin/zkCli.sh", "-server", server.address, "ls", "/") == "[zookeeper]\n"
        process = Path("/proc", (server.data_dir / "zookeeper_server.pid").read_text())
        assert (process / "comm").read_text() == "paddock\n"
        libraries = set(re.findall(r"(?m) (/.*\.so[.\d]*)$", (process / "maps").read_text()))
        assert len(libraries) > 10 and all(home in Path(path).parents for path in libraries)
    finally:
        assert "STOPPED" in output(script, "stop")
    assert str(home / "lib") not in (tmp_path / "seen").read_text()
    assert output(script, "print-cmd").count(f"'{home}/bin/paddock' server") == 1


def test_a_command_under_a_lock_gets_the_users_environment(home, server, tmp_path):
    server.start()
    (tmp_path / "paddock").symlink_to(home / "bin/paddock")
    given = {"PATH": "/usr/bin:/bin", "SASL_PATH": "/theirs", "LD_LIBRARY_PATH": "/theirs"}
    lines = subprocess.run(["./paddock", "lock", "--server", server.address, "/l", "--", "env"], cwd=tmp_path,
                           env=given, capture_output=True, text=True, timeout=120, check=True).stdout.splitlines()
    assert "PADDOCK_FENCING_TOKEN" in "".join(lines) and str(home) not in "".join(lines)
    assert [line for line in lines if not line.startswith("PADDOCK_")] == list(map("=".join, given.items()))


def test_a_colon_in_its_path_is_named(home, tmp_path):
    (tmp_path / "a:b/bin").mkdir(parents=True)
    result = run(shutil.copy(home / "bin/paddock", tmp_path / "a:b/bin"), "--version")
    assert result.returncode == 126 and "colon" in result.stderr


def test_it_has_the_licences_and_the_files_for_monitoring(home):
    assert (home / "share/paddock/monitoring/dashboard.json").is_file()
    names = {path.name for path in (home / "licenses").iterdir()}
    assert {"libc6", "libjansson4", "libsasl2-2", "libsasl2-modules", "libraft", "chart.js"} < names
    assert (home / "licenses/common-licenses/LGPL-2.1").is_file()
    assert "source package glibc " in (home / "licenses/SOURCES").read_text()
