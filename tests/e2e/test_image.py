"""The file that `make image` writes, unpacked and run as an engine would, also with the settings of each manifest."""

import os
import shutil
import urllib.error
import urllib.request
from contextlib import ExitStack
from types import SimpleNamespace

import pytest
import yaml

from containers import Container
from harness import wait_until
from moving import SAMPLES, seen, tree
from namespaces import bridged_namespaces, inside, needs_root
from packed import archive  # noqa: F401
from programs import output

pytestmark = needs_root


@pytest.fixture(scope="module")
def bundle(source_dir, archive, tmp_path_factory):  # noqa: F811
    folder = tmp_path_factory.mktemp("image")
    loadable = output(source_dir / "packaging/make-image", archive, folder).strip()
    output("skopeo", "copy", f"docker-archive:{loadable}:paddock:latest", f"oci:{folder}/loaded:it")
    output("umoci", "unpack", "--image", f"{folder}/loaded:it", folder / "bundle")
    return folder / "bundle"


@pytest.fixture
def make_container(bundle, tmp_path):
    """The Nth that a test makes has the address 192.0.2.N."""
    with ExitStack() as stack:
        namespaces = iter(stack.enter_context(bridged_namespaces(3)))

        def make(hostname, **options):
            container = Container(bundle, tmp_path / hostname, next(namespaces), hostname, **options)
            stack.callback(container.close)
            return container
        yield make


@pytest.fixture
def volume(tmp_path):
    """A new folder that belongs to root, as one does that an engine makes for a bind mount."""
    def make(name):
        (tmp_path / "volumes" / name).mkdir(parents=True)
        return tmp_path / "volumes" / name
    return make


def addresses(names):
    return {name: f"192.0.2.{number}" for number, name in enumerate(names, 1)}


def http_status(container, url):
    with inside(container.namespace):
        try:
            with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url, timeout=30) as reply:
                return reply.status
        except urllib.error.HTTPError as error:
            return error.code
        except OSError:
            return None


def test_with_no_settings_it_takes_over_the_official_images_volumes(make_container, volume):
    volumes = {"/data": volume("data"), "/datalog": volume("datalog")}
    shutil.copytree(SAMPLES / "apache-3.9.4/data", volumes["/data"], dirs_exist_ok=True)
    shutil.copytree(SAMPLES / "apache-3.9.4/log", volumes["/datalog"], dirs_exist_ok=True)
    server = make_container("zookeeper", volumes=volumes)
    server.serve()
    with inside(server.namespace):
        assert tree(SimpleNamespace(port=2181)) == seen("apache-3.9.4")[0]
    assert server.uid() == 1000
    assert list(volumes["/datalog"].glob("paddock/log-0*"))
    assert server.output("./bin/zkServer.sh", "status").endswith("Mode: standalone\n")
    assert http_status(server, "http://192.0.2.1:8080/commands/ruok") == 200
    assert {"maxClientCnxns=60", "tickTime=2000", "initLimit=5", "syncLimit=2"} < set(
        server.output("paddock", "check").splitlines())
    server.output("zkCli.sh", "create", "/later", "kept")
    assert server.stop() == 0
    server.serve()
    assert server.output("zkCli.sh", "get", "/later") == "kept\n"


def test_variables_become_settings_for_any_user(make_container):
    server = make_container("zookeeper", user=(54321, 0), environment={
        "ZOO_TICK_TIME": "500", "ZOO_INIT_LIMIT": "7", "ZOO_SYNC_LIMIT": "6", "ZOO_MAX_CLIENT_CNXNS": "9",
        "ZOO_AUTOPURGE_SNAPRETAINCOUNT": "4", "ZOO_4LW_COMMANDS_WHITELIST": "*", "ZOO_MY_ID": "7",
        "ZOO_ADMINSERVER_ENABLED": "false", "ZOO_STANDALONE_ENABLED": "false", "JVMFLAGS": "-Djute.maxbuffer=2000000",
        "ZOO_SERVERS": "server.7=0.0.0.0:2888:3888;2181", "ZOO_CFG_EXTRA": " snapCount=77\n enforceQuota=true "})
    server.serve()
    assert (server.mode(), server.uid()) == ("leader", 54321)
    assert {"tickTime=500", "initLimit=7", "syncLimit=6", "maxClientCnxns=9", "autopurge.snapRetainCount=4",
            "admin.enableServer=false", "jute.maxbuffer=2000000", "snapCount=77", "enforceQuota=true"} < set(
        server.output("paddock", "check").splitlines())
    assert server.output("sh", "-c", "nc -z localhost 2181 && echo ruok | nc -w 30 localhost 2181") == "imok"


def test_a_mounted_zoo_cfg_and_an_old_myid_win_over_the_variables(make_container, volume):
    conf, data = volume("conf"), volume("data")
    text = "dataDir=/data\nstandaloneEnabled=false\nserver.5=localhost:2888:3888;2181\nadmin.serverAddress=127.0.0.1\n"
    (conf / "zoo.cfg").write_text(text)
    (data / "myid").write_text("5\n")
    server = make_container("zookeeper", volumes={"/conf": conf, "/data": data},
                            environment={"ZOO_MY_ID": "2", "ZOO_TICK_TIME": "500"})
    server.serve()
    assert ((conf / "zoo.cfg").read_text(), conf.stat().st_uid, (data / "myid").read_text()) == (text, 0, "5\n")
    assert server.output("wget", "-qO-", "http://127.0.0.1:8080/commands/ruok")
    assert http_status(server, "http://192.0.2.1:8080/commands/ruok") is None


def test_the_compose_file_makes_an_ensemble(source_dir, make_container, volume):
    compose = yaml.safe_load((source_dir / "packaging/image/compose.yaml").read_text())
    services = list(compose["services"].values())
    servers = []
    for service in services:
        mounts = dict(reversed(entry.split(":")) for entry in service["volumes"])
        assert set(mounts.values()) < set(compose["volumes"]) and service["ports"][0].endswith(":2181")
        servers.append(make_container(service["hostname"], environment=service["environment"],
                                      hosts=addresses(compose["services"]),
                                      volumes={path: volume(name) for path, name in mounts.items()}))
    health_check = services[0]["healthcheck"]["test"][1:]
    for server in servers:
        server.start()
    wait_until(lambda: sorted(server.mode() for server in servers) == ["follower", "follower", "leader"])
    assert [server.run(*health_check).returncode for server in servers] == [0, 0, 0]
    servers[0].output("zkCli.sh", "-server", "zoo2", "create", "/a", "1")
    assert servers[1].stop() == 0
    assert servers[0].output("zkCli.sh", "-server", "zoo3:2181", "get", "/a") == "1\n"
    assert servers[2].stop() == 0
    wait_until(lambda: servers[0].run(*health_check).returncode == 1, "the last server to count as unhealthy")


def test_the_stateful_set_makes_an_ensemble(source_dir, paddock, make_container, volume):
    objects = {(each["kind"], each["metadata"]["name"]): each["spec"]
               for each in yaml.safe_load_all((source_dir / "packaging/image/kubernetes.yaml").read_text())}
    stateful_set = objects["StatefulSet", "paddock"]
    pod, labels = stateful_set["template"]["spec"], stateful_set["template"]["metadata"]["labels"]
    [spec], security = pod["containers"], pod["securityContext"]
    peers = objects["Service", stateful_set["serviceName"]]
    assert peers["publishNotReadyAddresses"] and peers["selector"] == labels
    assert objects["PodDisruptionBudget", "paddock"]["selector"]["matchLabels"] == labels
    assert spec["image"] == "paddock:" + output(paddock, "--version").split()[1]

    names = [f"paddock-{ordinal}" for ordinal in range(stateful_set["replicas"])]
    servers = []
    for name in names:
        volumes = {mount["mountPath"]: volume(f"{mount['name']}-{name}") for mount in spec["volumeMounts"]}
        for folder in volumes.values():
            os.chown(folder, 0, security["fsGroup"])
            folder.chmod(0o2770)
        servers.append(make_container(
            name, command=spec["command"], environment={each["name"]: each["value"] for each in spec["env"]},
            hosts=addresses(f"{name}.{stateful_set['serviceName']}" for name in names), volumes=volumes,
            user=(security["runAsUser"], security["runAsGroup"]),
            read_only=spec["securityContext"]["readOnlyRootFilesystem"]))

    def probe(server, kind):
        request = spec[f"{kind}Probe"]["httpGet"]
        [port] = (each["containerPort"] for each in spec["ports"] if each["name"] == request["port"])
        return http_status(server, f"http://192.0.2.{servers.index(server) + 1}:{port}{request['path']}")

    servers[0].start()
    wait_until(lambda: probe(servers[0], "startup") == 200, "the first pod to start")
    assert (probe(servers[0], "liveness"), probe(servers[0], "readiness")) == (200, 503)
    for server in servers[1:]:
        server.start()
    wait_until(lambda: all(probe(server, "readiness") == 200 for server in servers), "every pod to be ready")
    servers[0].output("zkCli.sh", "create", "/a", "1")
    for server in reversed(servers):  # A rolling update.
        assert server.stop() == 0
        server.start()
        wait_until(lambda: probe(server, "readiness") == 200, "the pod to be ready again")
        assert server.output("zkCli.sh", "get", "/a") == "1\n"
