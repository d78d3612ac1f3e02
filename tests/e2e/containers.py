"""Does for an unpacked image what an engine would: namespaces, volumes, /etc/hosts, the user and the command."""

import json
import os
import shlex
import signal
import subprocess
from contextlib import suppress
from pathlib import Path

from harness import four_letter, wait_until
from namespaces import inside


class Container:
    """`volumes` maps a path inside to a folder outside, and `hosts` a name to an address."""

    def __init__(self, bundle, home, namespace, hostname, *, environment=(), volumes=(), hosts=(), command=None,
                 user=None, read_only=False):
        process = json.loads((bundle / "config.json").read_text())["process"]
        self.root, self.log, self.namespace = home / "root", home / "log", namespace
        self.environment = dict(entry.split("=", 1) for entry in process["env"]) | dict(environment)
        self.entrypoint = process["args"][0]
        home.mkdir()
        subprocess.run(["cp", "--archive", "--link", bundle / "rootfs", self.root], check=True)
        names = {"localhost": "127.0.0.1", **dict(hosts)}
        (self.root / "etc/hosts").write_text("".join(f"{address} {name}\n" for name, address in names.items()))

        uid, gid = user or (process["user"]["uid"], process["user"]["gid"])
        steps = [["hostname", hostname], ["mount", "--bind", *["-r"] * read_only, self.root, self.root],
                 ["mount", "-t", "proc", "proc", self.root / "proc"], ["mount", "--rbind", "/dev", self.root / "dev"],
                 *(["mount", "--bind", folder, f"{self.root}{path}"] for path, folder in dict(volumes).items()),
                 ["exec", "env", "-i", *map("=".join, self.environment.items()), f"HOSTNAME={hostname}", "unshare",
                  f"--root={self.root}", f"--wd={process['cwd']}", f"--setuid={uid}", f"--setgid={gid}",
                  *(command or process["args"])]]
        self.script = " && ".join(shlex.join(map(str, step)) for step in steps)
        self.process = None

    def start(self):
        with inside(self.namespace), self.log.open("ab") as log:
            self.process = subprocess.Popen(
                ["unshare", "--mount", "--uts", "--pid", "--fork", "--kill-child", "bash", "-c", self.script],
                stdin=subprocess.DEVNULL, stdout=log, stderr=log)

    @property
    def pid(self):
        """Of its process 1, as seen from outside."""
        return int(Path(f"/proc/{self.process.pid}/task/{self.process.pid}/children").read_text())

    def mode(self):
        assert self.process.poll() is None, self.log.read_text()
        with inside(self.namespace):
            return four_letter(2181, "srvr").partition("Mode: ")[2].partition("\n")[0]

    def serve(self):
        self.start()
        wait_until(self.mode, "the container to serve")

    def uid(self):
        return os.stat(f"/proc/{self.pid}").st_uid

    def run(self, *command):
        """As `docker exec` does."""
        return subprocess.run(["nsenter", f"--target={self.pid}", "-m", "-u", "-p", "-n", "--root", "--wd", *command],
                              env=self.environment, stdin=subprocess.DEVNULL, capture_output=True, text=True,
                              timeout=120)

    def output(self, *command):
        result = self.run(*command)
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout

    def stop(self):
        """As `docker stop` does. Returns the exit status."""
        os.kill(self.pid, signal.SIGTERM)
        return self.process.wait(60)

    def close(self):
        if self.process:
            with suppress(OSError, ValueError):
                os.kill(self.pid, signal.SIGKILL)
            self.process.kill()
            self.process.wait()
            print(self.log.read_text())
