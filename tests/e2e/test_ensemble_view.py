"""The members' roles are what each says of itself, and the server keeps the events, whoever is looking."""

import os
import signal
import subprocess
import time

import pytest

from admin_port import ADMIN, call
from harness import wait_until
from harness.wire import Client, Op
from test_partitions import hosts  # noqa: F401

pytestmark = pytest.mark.asan

HEARTBEAT_MS, ELECTION_TIMEOUT_MS = 100, 750


@pytest.fixture
def make_ensemble(make_ensemble):
    return lambda size, settings=None, **how: make_ensemble(size, {**ADMIN, **(settings or {})}, **how)


def now_ms():
    return time.time_ns() // 10**6


def roles(server):
    return {int(member["id"]): member["role"] for member in call(server, "ensemble")["members"]}


def await_event(server, kind, /, **fields):
    def look():
        return [event for event in call(server, "ensemble")["events"]
                if event["kind"] == kind and fields.items() <= event.items()]
    return wait_until(look, f"the event {kind}", 30)[-1]


def test_a_frozen_leader_and_the_whole_pause_that_it_causes(make_ensemble):
    ensemble = make_ensemble(3)
    leader, follower = ensemble.leader(), ensemble.followers()[0]
    with Client(follower.port, timeout_ms=40000) as client:
        began = now_ms()
        client.call(Op.setData, "/", b"", -1)
        leader.send_signal(signal.SIGSTOP)
        frozen = now_ms()
        client.call(Op.setData, "/", b"", -1)
        resumed = now_ms()
    wait_until(lambda: roles(follower)[leader.myid] == "unreachable", timeout=5)
    elected = await_event(follower, "elected", former=str(leader.myid))
    assert frozen < elected["at"] <= resumed + 1
    assert ELECTION_TIMEOUT_MS - HEARTBEAT_MS <= elected["pauseMs"] <= now_ms() - began
    assert await_event(follower, "memberUnreachable", server=str(leader.myid))["at"] < elected["at"]

    wait_until(lambda: now_ms() - frozen > 1200, "long enough for the leader to call it a stall")
    leader.send_signal(signal.SIGCONT)
    await_event(leader, "serving", server=elected["server"])
    assert await_event(leader, "stalled")["pauseMs"] >= 1200
    assert "elected" not in [event["kind"] for event in call(leader, "ensemble")["events"] if event["at"] > frozen]
    wait_until(lambda: roles(follower)[leader.myid] == "follower")


def test_a_lost_quorum_is_called_that_and_dated(make_ensemble):
    ensemble = make_ensemble(3)
    last, *others = *ensemble.followers(), ensemble.leader()
    with Client(last.port) as client:
        began = now_ms()
        client.call(Op.setData, "/", b"", -1)
    for server in others:
        server.kill()
    killed = now_ms()
    assert began - 1 <= await_event(last, "quorumLost")["at"] <= killed + HEARTBEAT_MS
    assert roles(last) == {last.myid: "no quorum", **{server.myid: "unreachable" for server in others}}
    restarted = now_ms()
    ensemble.start()
    assert restarted - killed - HEARTBEAT_MS <= await_event(last, "quorumBack")["pauseMs"] <= now_ms() - began
    for server in others:
        await_event(last, "memberBack", server=str(server.myid))


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can make network namespaces")
def test_with_one_link_down_a_member_without_a_quorum_is_no_follower(hosts):  # noqa: F811
    leader, cut, witness = hosts
    rules = ("table ip link {\nchain input { type filter hook input priority 0; "
             f"ip saddr 192.0.2.{leader.server.myid} drop; }}\n}}\n")
    subprocess.run(["ip", "netns", "exec", cut.namespace, "nft", "-f", "-"], input=rules, text=True, check=True)
    with witness.entered() as server:
        await_event(server, "memberQuorumLost", server=str(cut.server.myid))
        assert roles(server) == {leader.server.myid: "leader", cut.server.myid: "no quorum", server.myid: "follower"}
        cut.drop_packets(False, False)
        await_event(server, "memberQuorumBack", server=str(cut.server.myid))
