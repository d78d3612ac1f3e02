"""-D flags reach Paddock wherever they would reach ZooKeeper: from variables, argument files and scripts."""

import os

import pytest

from harness import QUICK_JVM, wait_until
from harness.wire import Client, Op
from programs import run
from securing import JAAS_KEY, jaas_file

pytestmark = pytest.mark.asan

AUTH_REQUIRED = -124
REQUIRE = "-Dzookeeper.sessionRequireClientSASLAuth=true"
IN_FORCE = "sessionRequireClientSASLAuth=true"


@pytest.fixture
def server(make_ensemble, paddock):
    """Not started. Whatever `paddock start` starts of it is stopped."""
    [made] = make_ensemble(start=False).servers
    yield made
    run(paddock, "stop", made.config)


@pytest.fixture
def login(tmp_path):
    return f"{REQUIRE} -D{JAAS_KEY}={jaas_file(tmp_path)}"


@pytest.fixture
def check(paddock, server):
    """check(**environment) gives the lines that `paddock check` prints."""
    def lines(config=server.config, **environment):
        result = run(paddock, "check", config, **environment)
        assert result.returncode == 0, result.stderr
        return result.stdout.splitlines()
    return lines


def requires_a_login(server):
    wait_until(server.mode, "the server to serve")
    with Client(server.port) as client:
        return client.call(Op.exists, "/", False).err == AUTH_REQUIRED


@pytest.mark.parametrize("script, variable", [
    ("java.env", "SERVER_JVMFLAGS"), ("zookeeper-env.sh", "export JVMFLAGS"), ("environment", "JAVA_OPTS")])
def test_the_server_and_check_run_the_scripts_beside_the_file(server, check, login, script, variable):
    (server.home / script).write_text(f'echo noise\n{variable}="{login}"\n')
    server.start()
    assert requires_a_login(server)
    assert IN_FORCE in check() and "noise" not in check()


def test_start_and_restart_pass_on_the_scripts_of_another_folder(paddock, server, login, tmp_path):
    (tmp_path / "java.env").write_text(f'JVMFLAGS="$JVMFLAGS {login}"\n')
    for command in "start", "restart":
        assert run(paddock, command, "--config", tmp_path, server.config).returncode == 0
        assert requires_a_login(server)
    assert run(paddock, "stop", server.config).returncode == 0

    printed = run(paddock, "start", "--config", tmp_path, "--print-cmd", server.config).stdout
    server.command = lambda: ["sh", "-c", f"exec {printed}"]
    server.start()
    assert requires_a_login(server)


def test_a_link_to_the_file_finds_its_scripts(server, check, login, tmp_path):
    (server.home / "java.env").write_text(f'JVMFLAGS="{login}"\n')
    (tmp_path / "zoo.cfg").symlink_to(server.config)
    assert IN_FORCE in check(tmp_path / "zoo.cfg")


def test_debians_layout(paddock, source_dir, server, login, tmp_path):
    conf = tmp_path / "etc/zookeeper/conf"
    for folder in conf, tmp_path / "etc/default", tmp_path / "bin":
        folder.mkdir(parents=True)
    (conf / "zoo.cfg").write_text(server.config.read_text())
    (conf / "environment").write_text('ZOOCFGDIR=/nowhere\nZOOCFG=/nowhere/zoo.cfg\nJAVA_OPTS=""\n')
    (tmp_path / "etc/default/zookeeper").write_text(f'JAVA_OPTS="{login}"\n')
    (tmp_path / "bin/zkEnv.sh").symlink_to(conf / "environment")
    (tmp_path / "bin/zkServer.sh").symlink_to(source_dir / "scripts/zkServer.sh")
    assert IN_FORCE in run(tmp_path / "bin/zkServer.sh", "check", PADDOCK=paddock).stdout.splitlines()


def test_offline_commands_find_the_data_where_the_scripts_put_it(paddock, server):
    server.configure({"dataDir": "moved"})
    (server.home / "java.env").write_text('cd "$ZOOCFGDIR/data"\nJVMFLAGS=-Dzookeeper.dataLogDir=log\n')
    server.start()
    wait_until(server.mode, "the server to serve")
    server.stop()
    result = run(paddock, "inspect", server.config)
    assert result.returncode == 0
    assert f"{server.data_dir}/moved" in result.stdout and (server.data_dir / "log").is_dir()


@pytest.mark.parametrize("variable", [
    "JAVA_TOOL_OPTIONS", "JDK_JAVA_OPTIONS", "_JAVA_OPTIONS", "IBM_JAVA_OPTIONS", "OPENJ9_JAVA_OPTIONS", "JAVA_OPTS",
    "ZOOMAIN", "KAFKA_OPTS", "KAFKA_HEAP_OPTS", "KAFKA_JVM_PERFORMANCE_OPTS", "KAFKA_GC_LOG_OPTS", "KAFKA_JMX_OPTS",
    "KAFKA_LOG4J_OPTS", "JAVA_DEBUG_OPTS", "EXTRA_ARGS"])
def test_each_variable_is_read(check, login, variable):
    assert IN_FORCE in check(KAFKA_DEBUG="y", **{variable: login})


def test_words_and_precedence_are_the_jvms(server, check, tmp_path):
    """Each of these keys takes any text, so that Java's value can be compared with Paddock's."""
    server.configure({"4lw.commands.whitelist": None, "admin.enableServer": None})
    a, b, c, d, e, f, g = (f"-Dzookeeper.{key}" for key in (
        "superUser", "X509AuthenticationProvider.superUser", "4lw.commands.whitelist", "sasl.serverconfig",
        "enforce.auth.schemes", "admin.commandURL", "dataLogDir"))
    (tmp_path / "first").write_text(f'# {a}=no\n{c}="one \\\n    two"\\x\r\n{d}="it\'s \\"open\n{e}=no # {c}=no\n')
    (tmp_path / "second").write_text(f"{e}=no -XX:VMOptionsFile={tmp_path}/options")
    (tmp_path / "options").write_text(f"{e}='from the'\" file\"\n")
    variables = {"JAVA_TOOL_OPTIONS": f"{a}='CN=a b'\"'c'\"\\d\t{b}=no {f}=/no",
                 "JDK_JAVA_OPTIONS": f"\"{b}=x y\" @{tmp_path}/first {g}=no", "_JAVA_OPTIONS": f"{f}=/last"}
    flags = f"@{tmp_path}/second {f}=/no {g}={tmp_path}/a'b -D{JAAS_KEY}={jaas_file(tmp_path)}"
    flags += " -Dzookeeper.enforce.auth.enabled=false"
    java = run("java", *QUICK_JVM[:3], *flags.split(), "-XshowSettings:properties", "-version", **variables)
    expected = {line.strip().removeprefix("zookeeper.").replace(" = ", "=", 1).replace("\\", "\\\\")
                for line in java.stderr.splitlines() if line.strip().startswith("zookeeper.")}
    assert len(expected) == 8 and not any(line.endswith("no") for line in expected)
    assert expected <= set(check(JVMFLAGS=flags, **variables))


@pytest.mark.parametrize("text", [
    'JVMFLAGS="{}"', 'JVMFLAGS="{}"\r\n\r\nZOO_LOG_DIR=/tmp\r\n', 'set -eu\nJVMFLAGS="{}"\nIFS=:\nset -- x\n',
    'no-such-java -version\nJVMFLAGS="{}"\n[ -e /nowhere ] && . /nowhere\n', 'exec 3>&- >/dev/null\nJVMFLAGS="{}"\n',
    'test "$ZOOBINDIR" && JVMFLAGS="{}"\n. <(echo false)\n',
    'JVMFLAGS="{}"\n[[ $JVMFLAGS = *-Dzookeeper.none* ]] && echo none\n'])
def test_scripts_as_people_write_them(server, check, login, text):
    (server.home / "java.env").write_bytes(text.format(login).encode())
    assert IN_FORCE in check()


@pytest.mark.parametrize("text, said", [
    ('A=1\nJVMFLAGS = "{}"\n', "java.env:2: this line has a -D flag, and failed"),
    ('JVMFLAGS={}\n', "java.env:1: this line has a -D flag, and failed"),
    ('\ufeffJVMFLAGS="{}"\n', "byte-order mark"),
    ('JVMFLAGS="{}\n', "java.env: it has a syntax error"),
    ('. "$ZOOCFGDIR/secrets.env"\n', "secrets.env, which cannot be read"),
    ('JVMFLAGS="{}"\nexit 0\n', "ended the shell"),
    ('# flags\rJVMFLAGS="{}"\r', "a line ends in CR alone"),
    (None, "java.env: it cannot be read")])
def test_a_script_that_may_have_lost_a_flag_stops_the_start(paddock, server, login, text, said):
    if text:
        (server.home / "java.env").write_text(text.format(login))
    else:
        (server.home / "java.env").symlink_to("gone")
    for command in "check", "server", "inspect":
        result = run(paddock, command, server.config)
        assert result.returncode == 2 and said in result.stderr, result.stderr


def test_a_broken_script_keeps_nobody_from_stopping_the_server(paddock, server):
    assert run(paddock, "start", server.config).returncode == 0
    (server.home / "java.env").write_text("JVMFLAGS=@gone\nif\n")
    assert run(paddock, "restart", server.config).returncode == 1 and server.mode()
    assert run(paddock, "stop", server.config).returncode == 0 and not server.mode()


def test_a_script_cannot_drop_a_login_that_the_environment_requires(paddock, server, login):
    (server.home / "java.env").write_text("JVMFLAGS=-Xmx1g\n")
    result = run(paddock, "check", server.config, JVMFLAGS=login)
    assert result.returncode == 2 and "a script overwrites that variable" in result.stderr


@pytest.mark.skipif(os.geteuid() != 0, reason="it takes root to give a file away")
def test_a_strangers_script_in_a_shared_folder_is_not_run(paddock, server):
    (server.home / "java.env").write_text('touch "$ZOOCFGDIR/ran"\n')
    os.chown(server.home / "java.env", 65534, 65534)
    server.home.chmod(0o1777)
    result = run(paddock, "check", server.config)
    assert result.returncode == 2 and "another user's" in result.stderr and not (server.home / "ran").exists()
    assert run(paddock, "check", server.config, ZOOCFGDIR=server.home).returncode == 0
    assert (server.home / "ran").exists()


@pytest.mark.parametrize("key, value", [
    ("zookeeper.sessionRequireClientSASLAuth", "true"), ("sessionRequireClientSASLAut", "true"), ("skipAcl", "yes"),
    ("skipACL", "yes # for now"), ("requireClientAuthScheme", "sasl")])
def test_a_doubtful_line_about_access_stops_the_start(paddock, server, key, value):
    server.configure({key: value})
    for command in "check", "server":
        result = run(paddock, command, server.config)
        assert result.returncode == 2 and f"zoo.cfg:{len(server.settings)}: " in result.stderr
