"""libpaddock on real servers. The scenarios are in tests/client."""

from contextlib import ExitStack

import pytest

from harness import HOST, free_port, wait_until
from harness.certificates import PASSWORD, Authority
from harness.proxy import Proxy

pytest_plugins = ["brisk", "scenarios"]
pytestmark = pytest.mark.asan

SCENARIOS = [
    "data_and_versions", "create_modes", "parents_and_recursion", "multis", "namespaces", "size_limits",
    "one_time_watches", "lasting_watches", "removing_watches", "many_watches_are_restored", "memory_runs_out",
    "session_is_lost", "locks_take_structs_from_a_newer_header", "failing_cache_backs_off",
    "submitted_creates_inherit_in_order", "pages_and_subtrees",
]
THREADED = [
    "auth_and_acls", "watches_are_restored", "lost_replies", "deadlines",
    "closing_ends_the_session", "pipelining_keeps_order", "threads_share_a_client", "one_event_wakes_every_waiter",
    "shutdown_frees_blocked_calls", "watchers_block_and_are_freed", "callback_closes_its_client",
    "cancelled_thread_finishes_its_calls",
]


@pytest.mark.parametrize("name", SCENARIOS + [pytest.param(name, marks=pytest.mark.tsan) for name in THREADED])
def test_scenario(play, brisk_server, name):
    play(name, brisk_server)


def test_tls(play, brisk_server, brisk_authority, tmp_path):
    identity = brisk_authority.issue("client")
    play("tls", brisk_server, environment={
        "TLS_SERVER": f"localhost:{brisk_server.settings['secureClientPort']}", "TLS_CA": brisk_authority.pem,
        "TLS_CERT": identity.certificate, "TLS_KEY": identity.key, "TLS_PKCS12": identity.pkcs12,
        "TLS_PASSWORD": PASSWORD, "TLS_OTHER_CA": Authority(tmp_path, "other").pem})


def test_ensemble(play, make_ensemble, kind, brisk_server):
    """One ensemble serves for all that needs one, as it loses its members."""
    settings = {"reconfigEnabled": "true", "skipACL": "yes", "localSessionsEnabled": "true",
                "localSessionsUpgradingEnabled": "true", "tickTime": 500, "maxSessionTimeout": 60000,
                "initLimit": 60, "syncLimit": 20, "forceSync": "no"}
    ensemble = make_ensemble(3, settings, kind=kind, jvm_flags=["-Dreadonlymode.enabled=true"])
    leader, followers = ensemble.leader(), ensemble.followers()

    def kill(address):
        next(each for each in followers if each.address == address).kill()

    play("server_dies", leader, direct=",".join(each.address for each in followers), kill=kill)
    dead, alive = sorted(followers, key=lambda each: each.running())
    play("reconfig", leader, environment={"LEAVING": str(dead.myid)})
    ensemble.leader().kill()
    alive = leader if leader.running() else alive
    wait_until(lambda: alive.mode() == "read-only", "the last server to turn read-only")

    with ExitStack() as stack:
        port = free_port()
        play("read_only", brisk_server, environment={"READ_ONLY_SERVERS": f"{alive.address},{HOST}:{port}"},
             offer_writable=lambda: stack.enter_context(Proxy(brisk_server.port, port)))
