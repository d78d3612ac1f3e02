"""Run an ensemble of ZooKeeper-protocol servers on loopback.

The program is APACHE for Debian's Apache ZooKeeper, or else the path of a paddock binary.
Both get the same zoo.cfg, myid and -D flags.

    with Ensemble("build/paddock", 3) as ensemble:
        ensemble.leader().kill()
"""

from __future__ import annotations

import os
import shutil
import signal
import socket
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path

from .ports import HOST, free_port, release_port
from .waiting import wait_until

APACHE = "apache"
APACHE_CLASSPATH = ":".join(f"/usr/share/java/{name}.jar" for name in (
    "zookeeper", "slf4j-simple", "servlet-api", "netty-codec", "netty-resolver", "netty-transport-native-unix-common"))
# These start a JVM sooner and run it slower, so they suit tests and never a benchmark.
QUICK_JVM = ("-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-XX:-UsePerfData", "-Dzookeeper.jmx.log4j.disable=true")
CRASHES = {-signal.SIGABRT, -signal.SIGSEGV, -signal.SIGBUS, -signal.SIGILL, -signal.SIGFPE}


def four_letter(port: int, word: str, timeout: float = 20.0) -> str:
    """The reply to a four-letter command, or "" if the server does not answer."""
    try:
        with socket.create_connection((HOST, port), timeout) as conn:
            conn.sendall(word.encode())
            return b"".join(iter(lambda: conn.recv(65536), b"")).decode(errors="replace")
    except OSError:
        return ""


class Server:
    """One member. Change it with configure(), `jvm_flags` and `environment` before a start()."""

    def __init__(self, program: str | Path, myid: int, home: Path) -> None:
        self.program = str(program)
        self.myid = myid
        self.home = home
        self.data_dir = home / "data"
        self.config = home / "zoo.cfg"
        self.log = home / "server.log"
        self.ports = [free_port() for _ in range(4)]
        self.port, self.quorum_port, self.election_port, self.admin_port = self.ports
        self.settings: dict[str, object] = {}
        self.jvm_flags: list[str] = []
        self.classpath = APACHE_CLASSPATH
        self.environment: dict[str, str] = {}
        self.process: subprocess.Popen[bytes] | None = None
        self.data_dir.mkdir(parents=True)
        self.configure({
            "tickTime": 2000, "initLimit": 10, "syncLimit": 5, "maxClientCnxns": 0,
            "dataDir": self.data_dir, "clientPortAddress": HOST, "clientPort": self.port,
            "admin.enableServer": "false", "admin.serverAddress": HOST, "admin.serverPort": self.admin_port,
            "4lw.commands.whitelist": "*", "extendedTypesEnabled": "true",
            "ioThreads": None if program == APACHE else os.environ.get("IO_THREADS"),
        })

    @property
    def address(self) -> str:
        return f"{HOST}:{self.port}"

    @property
    def peer_address(self) -> str:
        """The value of its server.N line."""
        return f"{HOST}:{self.quorum_port}:{self.election_port}"

    def configure(self, settings: Mapping[str, object]) -> None:
        """Add these settings to zoo.cfg. A value of None takes the key out."""
        self.settings = {key: value for key, value in {**self.settings, **settings}.items() if value is not None}
        self.config.write_text("".join(f"{key}={value}\n" for key, value in self.settings.items()))

    def command(self) -> list[str]:
        if self.program != APACHE:
            return [os.path.abspath(self.program), "server", str(self.config)]
        return ["java", "-Xmx2g", "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn", *self.jvm_flags,
                "-cp", self.classpath, "org.apache.zookeeper.server.quorum.QuorumPeerMain", str(self.config)]

    def start(self) -> None:
        """Start the process, without waiting for it to serve."""
        assert not self.running()
        self.check_no_crash()
        environment = {**os.environ, "SERVER_JVMFLAGS": " ".join(self.jvm_flags), **self.environment}
        with self.log.open("ab") as log:
            self.process = subprocess.Popen(self.command(), stdin=subprocess.DEVNULL, stdout=log, stderr=log,
                                            env=environment)

    def running(self) -> bool:
        return self.process is not None and self.process.poll() is None

    def send_signal(self, number: int) -> None:
        if self.process and self.running():
            self.process.send_signal(number)

    def kill(self, number: int = signal.SIGKILL) -> None:
        """Send the signal and wait for the exit."""
        self.send_signal(number)
        if self.process:
            self.process.wait(60)

    def stop(self) -> None:
        """End it in good order, even if it was paused. Only such an exit lets a sanitizer look for leaks."""
        if self.running() and self._stat()[0] == "T":  # SIGCONT can hang the leak check of one that is exiting.
            self.send_signal(signal.SIGCONT)
        try:
            self.kill(signal.SIGTERM)
        finally:
            self.kill()

    def check_no_crash(self) -> None:
        if self.process and self.process.poll() in CRASHES:
            raise AssertionError(f"server {self.myid} crashed ({self.process.returncode}):\n{self.output()[-2000:]}")

    def close(self) -> None:
        if self.program == APACHE:
            self.kill()
        self.stop()
        while self.ports:
            release_port(self.ports.pop())
        self.check_no_crash()

    def output(self) -> str:
        """All that it has logged, over every start."""
        return self.log.read_text(errors="replace") if self.log.exists() else ""

    def mode(self) -> str:
        """"leader", "follower", "observer", "standalone", "read-only", or "" while it does not serve."""
        for line in four_letter(self.port, "srvr", timeout=2).splitlines():
            if line.startswith("Mode: "):
                return line[6:].strip()
        return ""

    def rss_kib(self, peak: bool = False) -> int:
        assert self.process
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(status.split("VmHWM:" if peak else "VmRSS:")[1].split()[0])

    def count_threads(self, name: str) -> int:
        assert self.process
        count = 0
        for thread in Path(f"/proc/{self.process.pid}/task").iterdir():
            with suppress(FileNotFoundError, ProcessLookupError):  # It has ended meanwhile.
                count += (thread / "comm").read_text() == f"{name}\n"
        return count

    def _stat(self) -> list[str]:
        """The fields of /proc/PID/stat from the state on."""
        assert self.process
        return Path(f"/proc/{self.process.pid}/stat").read_text().rsplit(")", 1)[1].split()

    def cpu_seconds(self) -> float:
        fields = self._stat()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


class Ensemble:
    """Configured when made; running after start() or inside a with block."""

    def __init__(self, program: str | Path, size: int = 1, settings: Mapping[str, object] | None = None,
                 jvm_flags: Sequence[str] = ()) -> None:
        self.root = Path(tempfile.mkdtemp(prefix="ensemble-"))
        self.servers = [Server(program, myid, self.root / str(myid)) for myid in range(1, size + 1)]
        for server in self.servers:
            if size > 1:
                (server.data_dir / "myid").write_text(f"{server.myid}\n")
                server.configure({f"server.{peer.myid}": peer.peer_address for peer in self.servers})
            server.configure(settings or {})
            server.jvm_flags += jvm_flags

    @property
    def connect_string(self) -> str:
        return ",".join(server.address for server in self.servers)

    def start(self) -> None:
        """Start every server that is not running, and wait until they serve."""
        for server in self.servers:
            if not server.running():
                server.start()
        self.wait_serving()

    def wait_serving(self, timeout: float = 90.0) -> Server:
        """Wait until every running server serves and one of them leads, and return that one."""
        def sole_leader() -> Server | None:
            modes = {server: server.mode() for server in self.servers if server.running()}
            if not modes:
                raise TimeoutError("no server runs")
            leaders = [server for server, mode in modes.items() if mode in ("leader", "standalone")]
            return leaders[0] if all(modes.values()) and len(leaders) == 1 else None

        try:
            return wait_until(sole_leader, "the ensemble to serve", timeout)
        except TimeoutError as error:
            raise TimeoutError(f"{error}\n{self.log_tails()}") from None

    def leader(self) -> Server:
        return self.wait_serving()

    def followers(self) -> list[Server]:
        """The running servers other than the leader."""
        leader = self.leader()
        return [server for server in self.servers if server.running() and server is not leader]

    def log_tails(self) -> str:
        return "\n".join(f"--- server {server.myid}\n{server.output()[-2000:]}" for server in self.servers)

    def close(self) -> None:
        with ExitStack() as stack:
            stack.callback(shutil.rmtree, self.root, ignore_errors=True)
            for server in self.servers:
                stack.callback(server.close)

    def __enter__(self) -> Ensemble:
        try:
            self.start()
        except BaseException:
            self.close()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
