"""Run paddock-sale's commands on one store."""

from __future__ import annotations

import http.client
import json
import signal
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any, NamedTuple

from .ports import HOST
from .waiting import wait_until

PATIENCE_S = 120


class Reply(NamedTuple):
    status: int
    body: Any
    headers: http.client.HTTPMessage


def read_reply(connection: http.client.HTTPConnection) -> Reply:
    with closing(connection):
        response = connection.getresponse()
        return Reply(response.status, json.loads(response.read() or "null"), response.headers)


class Instance:
    """A running `paddock-sale serve`."""

    def __init__(self, command: Sequence[str]) -> None:
        self.log = tempfile.NamedTemporaryFile("a", prefix="sale-")
        self.process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=self.log, text=True)
        assert self.process.stdout
        with self.process.stdout as stdout:
            self.url = stdout.readline().removeprefix("serving on ").strip()
        self.address = self.url.removeprefix("http://")
        if not self.url:
            self.process.wait()
            with self.log:
                raise RuntimeError(f"paddock-sale serve did not start: {self.output()}")

    @property
    def port(self) -> int:
        return int(self.address.rpartition(":")[2])

    def logs(self, text: str) -> None:
        wait_until(lambda: text in self.output(), f"{text!r} in the log")

    def metrics(self) -> str:
        with closing(self.send("GET", "/metrics")) as connection:
            return connection.getresponse().read().decode()

    def output(self) -> str:
        return Path(self.log.name).read_text(errors="replace")

    def send(self, method: str, path: str, body: str | bytes | None = None,
             headers: Mapping[str, str] | None = None) -> http.client.HTTPConnection:
        """Send a request, and leave the answer to read_reply."""
        connection = http.client.HTTPConnection(self.address, timeout=PATIENCE_S)
        connection.request(method, path, body, dict(headers or {}))
        return connection

    def ask(self, method: str, path: str, body: str | bytes | None = None,
            headers: Mapping[str, str] | None = None) -> Reply:
        return read_reply(self.send(method, path, body, headers))

    def send_order(self, product: int, user: object = 7, key: str | None = None) -> http.client.HTTPConnection:
        return self.send("POST", f"/products/{product}/orders", json.dumps({"userid": user}),
                         {"Idempotency-Key": key} if key else {})

    def buy(self, product: int, user: object = 7, key: str | None = None) -> Reply:
        return read_reply(self.send_order(product, user, key))

    def close(self) -> None:
        """End it in good order, even if it was paused, and check that it had not crashed."""
        self.process.send_signal(signal.SIGCONT)
        self.process.terminate()
        with self.log:
            try:
                status = self.process.wait(PATIENCE_S)
            finally:
                self.process.kill()
            if status not in (0, -signal.SIGKILL):
                raise RuntimeError(f"paddock-sale serve ended with {status}:\n{self.output()}")


class Shop(ExitStack):
    """Whatever it starts ends with its with block."""

    def __init__(self, program: str | Path, store_url: str, servers: str) -> None:
        super().__init__()
        self.program = str(program)
        self.store_url = store_url
        self.servers = servers

    def command(self, name: str, *arguments: object) -> list[str]:
        """A later --store among the arguments takes the place of the shop's."""
        return [self.program, name, "--store", self.store_url, *map(str, arguments)]

    def run(self, name: str, *arguments: object) -> subprocess.CompletedProcess[str]:
        return subprocess.run(self.command(name, *arguments), capture_output=True, text=True, timeout=PATIENCE_S)

    def stock(self, product: int, count: int, *name: str) -> None:
        subprocess.run(self.command("stock", product, count, *name), stdout=subprocess.DEVNULL, check=True)

    def serve(self, *options: object, open_files: int | None = None) -> Instance:
        command = self.command("serve", "--listen", f"{HOST}:0", "--server", self.servers, *options)
        instance = Instance(["prlimit", f"--nofile={open_files}", *command] if open_files else command)
        self.callback(instance.close)
        return instance

    def start_rush(self, *arguments: object, progress: bool = False) -> subprocess.Popen[str]:
        process = self.enter_context(subprocess.Popen(self.command("rush", *arguments), stdout=subprocess.PIPE,
                                                      stderr=None if progress else subprocess.PIPE, text=True))
        self.callback(process.kill)
        return process

    def rush(self, *arguments: object) -> dict[str, Any]:
        return rush_result(self.start_rush("--json", *arguments))


def rush_result(process: subprocess.Popen[str]) -> dict[str, Any]:
    """What a rush with --json comes to."""
    printed, complaints = process.communicate(timeout=PATIENCE_S)
    if not printed:
        raise RuntimeError(f"paddock-sale rush ended with {process.returncode}: {complaints}")
    result: dict[str, Any] = json.loads(printed)
    assert process.returncode == (1 if result["audit"]["fault"] else 0)
    return result
