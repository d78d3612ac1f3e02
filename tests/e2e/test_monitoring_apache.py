"""The fields of every four-letter word and HTTP command, beside those of Apache ZooKeeper in the same state."""

import re

import pytest
from kazoo.client import KazooClient

from admin_port import ADMIN, command, fetch
from harness import APACHE, four_letter, wait_until

WORDS = "conf cons dirs dump envi gtmk hash isro ruok srvr stat wchc wchp wchs srst crst".split()
NOT_SERVING = "This ZooKeeper instance is not currently serving requests"


@pytest.fixture(scope="module")
def left_out(source_dir):
    """left_out(where) is a pattern for the names that the manual says Paddock leaves out of that word or command."""
    section = (source_dir / "docs/monitoring.md").read_text().split("## What is left out")[1].split("\n#")[0]
    rows = re.findall(r"^\|([^|]*)\|([^|]*)\|", section, re.M)

    def pattern(where):
        names = [name for places, cell in rows if f"`{where}`" in places for name in re.findall("`(.*?)`", cell)]
        return re.compile("|".join(re.escape(name).replace(r"\*", ".*") for name in names) or "(?!)")
    return pattern


@pytest.fixture(scope="module")
def pair(make_module_ensemble):
    """Apache's ensemble and Paddock's, each with a client that has an ephemeral node and watches."""
    ensembles = [make_module_ensemble(2, ADMIN, kind=APACHE),
                 make_module_ensemble(2, {**ADMIN, "electionTimeoutMs": 5000})]  # The client's server stays the leader.
    clients = [KazooClient(ensemble.leader().address, timeout=40) for ensemble in ensembles]
    for client in clients:
        client.start(60)
        client.create("/mine", ephemeral=True)
        for _ in range(130):  # Apache keeps the digest of every 128th zxid.
            client.set_async("/mine", b"x")
        client.get("/mine", watch=print)
        client.exists("/not-yet", watch=print)
        client.get_children("/", watch=print)
    yield ensembles
    for client in clients:
        client.stop()
        client.close()


@pytest.fixture(params=["leader", "follower"])
def servers(request, pair):
    return [ensemble.leader() if request.param == "leader" else ensemble.followers()[0] for ensemble in pair]


def line_forms(reply, left_out):
    """The lines with their values taken out, in the order in which each form first comes."""
    forms = []
    for line in reply.split("\n"):
        if not left_out.fullmatch(re.split(r"=| \(", line)[0]):
            line = re.sub(r"^([\w.]+=|Zookeeper version: |\d+ expire at ).*", r"\1", line)
            line = re.sub(r"lop=[A-Z]+", "lop=", line)
            forms.append(re.sub(r"0x[0-9a-f]+|^[0-9a-f]+(?=: )|-?\d+(\.\d+)?", "N", line))
    return [form for form in dict.fromkeys(forms) if not form.startswith("paddock.")]


def fields(value, left_out, path=""):
    """Each field's path and type."""
    if isinstance(value, dict):
        return {field for key, item in value.items() if not left_out.fullmatch(key) and not key.startswith("paddock.")
                for field in fields(item, left_out, f"{path}/{re.sub(r'^[0-9]+$', 'N', key)}")}
    if isinstance(value, list):
        return {field for item in value for field in fields(item, left_out, f"{path}[]")}
    return {(path, type(value).__name__)}


def test_words_have_the_same_lines(servers, left_out):
    for word in WORDS:
        apache, paddock = (line_forms(four_letter(server.port, word, 30), left_out(word)) for server in servers)
        if word in ("cons", "dump"):  # Connections come in no set order, and Apache's in sets that may be empty.
            apache, paddock = sorted(apache), sorted(paddock)
        assert paddock == apache, word
        assert apache != [""] or word in ("wchc", "wchp")


def test_the_same_state_gives_the_same_figures(servers):
    apache, paddock = (command(server, "monitor") for server in servers)
    for name in ("server_state", "peer_state", "quorum_size", "znode_count", "watch_count", "ephemerals_count",
                 "global_sessions", "learners", "synced_followers", "synced_observers", "synced_non_voting_followers"):
        assert paddock.get(name) == apache.get(name), name
    assert command(servers[1], "wchs") == command(servers[0], "wchs")


def test_commands_have_the_same_fields(servers, left_out):
    names, ours = (re.findall(r">(\w+)</a>", fetch(server.admin_port, "/commands").text) for server in servers)
    names = sorted(set(names) - {"snapshot", "restore"})  # 3.9's, which test_snapshot_command.py covers.
    assert len(names) > 20 and set(names) <= set(ours)
    for name in names + "conf config cons env envi gtmk icfg isro lsnp lead obsr srvr stat wchc wchp nope".split():
        apache, paddock = (command(server, name) for server in servers)
        assert (paddock["command"], paddock["error"]) == (apache["command"], apache["error"])
        if name == "system_properties":
            assert {"user.dir", "os.name"} <= paddock.keys() & apache.keys()
        elif paddock["command"] == "initial_configuration":  # Null in an ensemble of Apache's.
            assert paddock.keys() == apache.keys()
        elif name != "monitor":
            excused = left_out(paddock["command"])
            assert fields(paddock, excused) == fields(apache, excused), name


def test_mntr_has_apaches_names_and_types(servers, left_out, source_dir):
    apache, paddock = (dict(line.removeprefix("zk_").split("\t")
                            for line in four_letter(server.port, "mntr", 30).splitlines()) for server in servers)
    assert list(paddock)[:2] == list(apache)[:2]
    own = {name for name in paddock if "paddock_" in name or name.startswith("process_") or name == "followers"}
    own |= {"snapshot_error_count", "snapshot_rate_limited_count"}  # These came with 3.9.
    assert paddock.keys() - own <= apache.keys()
    for name in paddock.keys() - own:
        assert paddock[name].lstrip("-").isdigit() == apache[name].lstrip("-").isdigit(), name
    missing = {re.sub(r"^(avg|min|max|cnt|sum|p\d+)_", "", name) for name in apache.keys() - paddock.keys()}
    assert sorted(name for name in missing if not left_out("mntr").fullmatch(name)) == []
    assert command(servers[1], "monitor").keys() == paddock.keys() | {"command", "error"}


def test_the_same_are_refused_without_a_quorum(pair):
    servers = [ensemble.leader() for ensemble in pair]
    for ensemble, server in zip(pair, servers):
        ensemble.followers()[0].kill()
        wait_until(lambda: four_letter(server.port, "srvr") == NOT_SERVING + "\n")
    wait_until(lambda: command(servers[1], "monitor")["server_state"] == "looking", "Paddock's leader to step down")
    for word in WORDS + ["mntr"]:
        apache, paddock = (four_letter(server.port, word, 30).strip() for server in servers)
        assert paddock == apache or word == "envi" and paddock.startswith("Environment:"), word
    for name in "ruok srvr stat conf cons dump leader isro envi gtmk sysp wchs voting_view zabstate".split():
        apache, paddock = (command(server, name)["error"] for server in servers)
        assert paddock == apache, name
