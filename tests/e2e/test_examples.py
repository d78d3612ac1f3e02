"""Every C program in examples/ does what it says."""

import re
import subprocess

import pytest

from harness.wire import OPEN, Client, Mode, Op

pytestmark = [pytest.mark.asan, pytest.mark.tsan]


@pytest.fixture
def run(binary, any_server, unique_path):
    """Runs an example under a chroot of its own, and gives the lines that it printed."""
    with Client(any_server.port) as client:
        client.call(Op.create, unique_path, b"", OPEN, Mode.persistent)

    def run_example(name):
        command = [binary(f"example-{name}"), any_server.address + unique_path]
        return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True, timeout=120).stdout.splitlines()
    return run_example


def test_lock_gives_rising_tokens(run):
    first, second = (int(run("lock")[0].removeprefix("holding the lock with fencing token ")) for _ in range(2))
    assert 0 < first < second


def test_a_customers_list_follows_the_shops(run):
    assert run("shops") == [
        "open: none",
        "open: bakery (bread)",
        "open: bakery (bread) florist (roses)",
        "open: bakery (bread) florist (roses) grocer (apples)",
        "open: florist (roses) grocer (apples)",
        "open: grocer (apples)",
        "open: none",
    ]


def test_configuration_reaches_every_reader(run):
    lines = run("config")
    for reader in ("reader 1: ", "reader 2: ", "reader 3: "):
        seen = [line.removeprefix(reader) for line in lines if line.startswith(reader)]
        assert seen == ["unset -> host=db1", "host=db1 -> host=db2", "host=db2 -> unset"]


def test_jobs_go_to_the_least_loaded(run):
    loads = {"a": 4, "b": 0, "c": 2}
    for line in run("balance"):
        name, load = re.fullmatch(r"job \d goes to (\w) at 127.0.0.1:800\d, whose load is (\d)", line).groups()
        assert int(load) == loads[name] == min(loads.values())
        loads[name] += 1
    assert loads == {"a": 4, "b": 4, "c": 4}


def test_a_hundred_buyers_get_five_phones(run):
    *sales, books = run("phones")
    assert len(set(sales)) == len(sales) == 5
    assert books == f"stock 0, takings {5 * 499}"


def test_schedulers_lead_in_turn_and_only_the_leader_writes(run):
    expected = ["leader: none"]
    for leader, *others in ("abc", "bc", "c"):
        expected += [f"leader: {leader}", f"{leader} writes the plan: Ok",
                     *(f"{other} writes the plan: LockLost" for other in others),
                     f"{leader} has time for a job of one second"]
    assert run("election") == [*expected, "leader: none"]
