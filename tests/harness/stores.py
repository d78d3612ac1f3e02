"""The flash sale's stores, and nginx, on loopback in temporary folders.

A store is read here with its own command-line client, so that what paddock-sale says can be checked.
"""

from __future__ import annotations

import getpass
import os
import shutil
import signal
import socket
import sqlite3
import subprocess
import tempfile
import uuid
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import closing
from pathlib import Path
from typing import TypeVar
from urllib.parse import quote

from .ports import HOST, free_port, release_port
from .waiting import wait_until

PASSWORD = "p@ss/w0rd#%"
DEPS = Path(__file__).resolve().parents[2] / os.environ.get("PADDOCK_DEPS", ".deps")
MYSQLD = DEPS / "mysql/bin/mysqld"  # scripts/setup puts it there
Self = TypeVar("Self", bound="Scratch")


def program(name: str) -> str:
    """Debian keeps servers in /usr/sbin, which only root has on the PATH."""
    found = shutil.which(name, path=f"{os.environ['PATH']}:/usr/sbin")
    if not found:
        raise FileNotFoundError(f"{name} is not installed")
    return found


def output_of(*command: str, stdin: str = "") -> str:
    done = subprocess.run(command, input=stdin, capture_output=True, encoding="utf-8", timeout=120)
    if done.returncode != 0:
        raise RuntimeError(f"{command[0]} failed: {done.stdout}{done.stderr}")
    return done.stdout


class Scratch:
    """Lives in a temporary folder, from the start to the end of a with block."""

    def __init__(self) -> None:
        self.home = Path(tempfile.mkdtemp(prefix="sale-"))

    def start(self) -> None:
        pass

    def close(self) -> None:
        shutil.rmtree(self.home, ignore_errors=True)

    def __enter__(self: Self) -> Self:
        try:
            self.start()
        except BaseException:
            self.close()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class Daemon(Scratch, ABC):
    def __init__(self) -> None:
        super().__init__()
        self.port = free_port()
        self.log = self.home / "log"
        self.settings: list[str] = []  # more options for a store's next start
        self.process: subprocess.Popen[bytes] | None = None

    @abstractmethod
    def command(self) -> list[str]:
        ...

    def serves(self) -> bool:
        with socket.socket() as probe:
            return probe.connect_ex((HOST, self.port)) == 0

    def start(self) -> None:
        with self.log.open("ab") as log:
            process = self.process = subprocess.Popen(self.command(), stdin=subprocess.DEVNULL, stdout=log, stderr=log)
        wait_until(lambda: process.poll() is not None or self.serves(), f"{type(self).__name__} to start")
        if process.poll() is not None:
            raise RuntimeError(f"{type(self).__name__} did not start:\n{self.log.read_text(errors='replace')}")

    def send_signal(self, number: int) -> None:
        if self.process:
            self.process.send_signal(number)

    def kill(self) -> None:
        if self.process:
            self.process.send_signal(signal.SIGKILL)
            self.process.wait()

    def close(self) -> None:
        self.kill()
        release_port(self.port)
        super().close()


class Store(Scratch, ABC):
    @property
    @abstractmethod
    def url(self) -> str:
        ...

    @abstractmethod
    def run(self, script: str) -> list[list[str]]:
        """Run SQL or Redis commands, and give the rows of the answer."""

    @abstractmethod
    def clear(self) -> None:
        """Remove all that paddock-sale made."""

    def back_up(self) -> Callable[[], object]:
        """Copy all the data, and give the function that brings it back."""
        tables = [row[0] for row in self.run("SHOW TABLES")]
        copy = f"copy_{uuid.uuid4().hex}"
        self.run(f"CREATE DATABASE {copy};" + "".join(
            f"CREATE TABLE {copy}.`{table}` AS SELECT * FROM `{table}`;" for table in tables))
        return lambda: self.run("BEGIN;" + "".join(
            f"DELETE FROM `{table}`; INSERT INTO `{table}` SELECT * FROM {copy}.`{table}`;" for table in tables)
            + "COMMIT")

    def stock(self, product: int) -> int:
        return int(self.run(f"SELECT stock FROM product WHERE id = {product}")[0][0])

    def orders(self, product: int) -> dict[str, str]:
        """Each order's user."""
        return {row[0]: row[1] for row in self.run(f"SELECT id, userid FROM `order` WHERE pid = {product}")}

    def token(self, product: int) -> int:
        return int(self.run(f"SELECT COALESCE(MAX(token), 0) FROM paddock_sale_token WHERE pid = {product}")[0][0])


class Sqlite(Store):
    @property
    def url(self) -> str:
        return f"sqlite:{self.home}/sale.db"

    def connect(self) -> sqlite3.Connection:
        return sqlite3.connect(self.home / "sale.db", timeout=60, isolation_level=None)

    def run(self, script: str) -> list[list[str]]:
        with closing(self.connect()) as db:
            return [[str(value) for value in row] for sql in script.split(";") for row in db.execute(sql)]

    def clear(self) -> None:
        for path in self.home.iterdir():
            path.unlink()

    def back_up(self) -> Callable[[], object]:
        copy = sqlite3.connect(":memory:")
        with closing(self.connect()) as db:
            db.backup(copy)

        def restore() -> None:
            with closing(self.connect()) as db:
                copy.backup(db)
        return restore


class MariaDb(Daemon, Store):
    @property
    def url(self) -> str:
        return f"mysql://sale:{quote(PASSWORD, safe='')}@{HOST}:{self.port}/shop"

    def server(self) -> list[str]:
        return [program("mariadbd"), *self.options()]

    def options(self) -> list[str]:
        return ["--no-defaults", f"--datadir={self.home}/data", f"--user={getpass.getuser()}",
                f"--tmpdir={self.home}", "--loose-innodb-log-file-size=16M", "--skip-name-resolve"]

    def command(self) -> list[str]:
        return [*self.server(), f"--bind-address={HOST}", f"--port={self.port}",
                f"--socket={self.home}/socket", f"--init-file={self.home}/init.sql", *self.settings]

    def serves(self) -> bool:
        with socket.socket(socket.AF_UNIX) as probe:
            return super().serves() and probe.connect_ex(f"{self.home}/socket") == 0

    def install(self) -> None:
        output_of(program("mariadb-install-db"), *self.options(), "--skip-test-db",
                  "--auth-root-authentication-method=normal", "--innodb-flush-log-at-trx-commit=0")

    def start(self) -> None:
        if not (self.home / "data").exists():
            self.install()
            (self.home / "init.sql").write_text("CREATE DATABASE IF NOT EXISTS shop CHARSET utf8mb4;\n"
                                                f"CREATE USER IF NOT EXISTS sale IDENTIFIED BY '{PASSWORD}';\n"
                                                "GRANT ALL ON shop.* TO sale;\n")
        super().start()
        self.run("SELECT 1")  # It listens before it has recovered.

    def run(self, script: str) -> list[list[str]]:
        text = output_of(program("mariadb"), "--no-defaults", f"--socket={self.home}/socket", "--user=root",
                         "--default-character-set=utf8mb4", "--batch", "--skip-column-names", "shop", stdin=script)
        return [line.split("\t") for line in text.splitlines()]

    def clear(self) -> None:
        self.run("DROP DATABASE shop; CREATE DATABASE shop CHARSET utf8mb4")


class MySql(MariaDb):
    """MySQL proper, read with MariaDB's client."""

    def server(self) -> list[str]:
        return [str(MYSQLD), *self.options(), "--mysqlx=OFF", "--performance-schema=OFF"]

    def install(self) -> None:
        output_of(*self.server(), "--initialize-insecure", "--innodb-flush-log-at-trx-commit=0",
                  "--innodb-flush-method=nosync", "--innodb-doublewrite=OFF", "--skip-log-bin")


class Redis(Daemon, Store):
    @property
    def url(self) -> str:
        return f"redis://:{quote(PASSWORD, safe='')}@{HOST}:{self.port}"

    def command(self) -> list[str]:
        return [program("redis-server"), "--bind", HOST, "--port", str(self.port), "--dir", str(self.home),
                "--requirepass", PASSWORD, "--save", "", "--appendonly", "yes", "--appendfsync", "always",
                *self.settings]

    def serves(self) -> bool:
        return super().serves() and self.run("PING") == [["PONG"]]

    def run(self, script: str) -> list[list[str]]:
        text = output_of(program("redis-cli"), "-h", HOST, "-p", str(self.port), "-a", PASSWORD, stdin=script + "\n")
        return [[line] for line in text.splitlines() if line]

    def clear(self) -> None:
        self.run("FLUSHALL")

    def back_up(self) -> Callable[[], object]:
        copy = self.home / f"copy-{uuid.uuid4().hex}"
        shutil.copytree(self.home / "appendonlydir", copy)

        def restore() -> None:
            self.kill()
            shutil.copytree(copy, self.home / "appendonlydir", dirs_exist_ok=True)
            self.start()
        return restore

    def stock(self, product: int) -> int:
        return int(self.run(f"GET product:{product}:stock")[0][0])

    def orders(self, product: int) -> dict[str, str]:
        words = [row[0] for row in self.run(f"HGETALL paddock-sale:orders:product:{product}:stock")]
        return dict(zip(words[::2], words[1::2]))

    def token(self, product: int) -> int:
        rows = self.run(f"HGET paddock-sale:tokens product:{product}:stock")
        return int(rows[0][0]) if rows else 0


STORES: dict[str, type[Store]] = {"sqlite": Sqlite, "mariadb": MariaDb, "mysql": MySql, "redis": Redis}


class Nginx(Daemon):
    """Spreads requests over instances, each a HOST:PORT."""

    def __init__(self, instances: Sequence[str]) -> None:
        super().__init__()
        self.url = f"http://{HOST}:{self.port}"
        folders = "".join(f"{kind}_temp_path {self.home}/{kind}; "
                          for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
        (self.home / "nginx.conf").write_text(f"""
            daemon off;
            master_process off;
            pid {self.home}/pid;
            events {{ worker_connections 4096; }}
            http {{
                access_log off;
                {folders}
                upstream sale {{ {"".join(f"server {address}; " for address in instances)} keepalive 1024; }}
                server {{
                    listen {HOST}:{self.port} backlog=4096;
                    location / {{
                        proxy_pass http://sale;
                        proxy_http_version 1.1;
                        proxy_set_header Connection "";
                        proxy_next_upstream off;
                    }}
                }}
            }}""")

    def command(self) -> list[str]:
        # Without a master process, nginx does not raise its own limit on open files.
        return [program("prlimit"), "--nofile=4096", program("nginx"), "-e", "stderr", "-p", str(self.home),
                "-c", "nginx.conf"]
