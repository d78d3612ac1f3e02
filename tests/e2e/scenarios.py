"""Runs a scenario of tests/client, which may ask for faults and facts from here."""

import os
import subprocess
import threading
from contextlib import ExitStack

import pytest

from harness import wait_until
from harness.proxy import Proxy
from harness.wire import OPEN, Client, Mode, Op


@pytest.fixture
def play(binary, unique_path, tmp_path):
    def run(name, server, direct=None, environment=None, **helpers):
        with Client(server.port) as client:
            client.call(Op.create, unique_path, b"", OPEN, Mode.persistent)
        errors = tmp_path / f"{name}.stderr"
        with ExitStack() as stack:
            proxy = stack.enter_context(Proxy(server.port))
            names = {"proxy": proxy, "server": server, "Op": Op, "wait_until": wait_until,
                     "sent": lambda op: [each for each, _ in proxy.requests].count(op)}
            process = stack.enter_context(subprocess.Popen(
                [binary("client-scenarios"), name, proxy.address + unique_path,
                 (direct or server.address) + unique_path],
                stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=stack.enter_context(errors.open("w")),
                text=True, bufsize=1, env={**os.environ, **(environment or {})}))
            watchdog = threading.Timer(90, process.kill)
            watchdog.start()
            stack.callback(watchdog.cancel)
            stack.callback(process.kill)
            for expression in process.stdout:
                assert eval(expression, {**names, **helpers}) is not False, expression
                process.stdin.write("\n")
            assert process.wait() == 0, errors.read_text()[-2000:]
    return run
