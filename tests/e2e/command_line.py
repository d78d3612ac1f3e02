"""Running `paddock`'s client commands against one server, with kazoo as an independent witness."""

import codecs
import fcntl
import os
import select
import struct
import subprocess
import termios
from contextlib import ExitStack, suppress
from pathlib import Path

import pyte
from kazoo.client import KazooClient
from kazoo.exceptions import NoNodeError

from harness import wait_until

PATIENCE = 60
# A test run in the background, or under nohup, ignores some signals, and its children would too.
DEFAULT_SIGNALS = ("env", "--default-signal")


def is_gone(pid):
    """Also true of a process that has ended and that nobody has collected."""
    return process_state(pid) in ("", "Z")


def process_state(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rsplit(")", 1)[1].split()[0]
    except OSError:
        return ""


def parent_of(pid):
    return int(Path(f"/proc/{pid}/stat").read_text().rsplit(")", 1)[1].split()[1])


class Running:
    """A command in the background, whose output is read a line at a time."""

    def __init__(self, process):
        self.process = process
        self.pid = process.pid

    def line(self, stream="stdout"):
        source = getattr(self.process, stream)
        assert select.select([source], [], [], PATIENCE)[0], f"no line on {stream}"
        return source.readline().decode().removesuffix("\n")

    def send(self, text):
        self.process.stdin.write(text.encode())

    def status(self):
        return self.process.wait(PATIENCE)

    def end(self, number):
        self.process.send_signal(number)
        return self.status()


class Terminal:
    """A program on a pseudo-terminal, and the screen that a person would see."""

    def __init__(self, arguments, environment, columns):
        self.master, self.slave = os.openpty()
        fcntl.ioctl(self.master, termios.TIOCSWINSZ, struct.pack("HHHH", 100, columns, 0, 0))
        self.screen = pyte.Screen(columns, 100)
        self.stream = pyte.Stream(self.screen)
        self.decoder = codecs.getincrementaldecoder("utf-8")()
        self.raw = b""
        environment = {name: value for name, value in environment.items() if name not in ("COLUMNS", "LINES")}
        self.process = subprocess.Popen([*DEFAULT_SIGNALS, "setsid", "--ctty", *arguments], env=environment,
                                        stdin=self.slave, stdout=self.slave, stderr=self.slave)

    def type(self, keys):
        os.write(self.master, keys.encode())

    def rows(self):
        """Down to the cursor or the last row with text, without trailing spaces."""
        while select.select([self.master], [], [], 0)[0]:
            data = os.read(self.master, 65536)
            self.raw += data
            self.stream.feed(self.decoder.decode(data))
        rows = ["".join(self.screen.buffer[y][x].data for x in range(self.screen.columns)).rstrip()
                for y in range(max([self.screen.cursor.y, *self.screen.buffer]) + 1)]
        while len(rows) > self.screen.cursor.y + 1 and not rows[-1]:
            rows.pop()
        return rows

    def wait(self, holds):
        try:
            wait_until(lambda: holds(self.rows()), "the screen", PATIENCE)
        except TimeoutError:
            raise AssertionError("the screen shows:\n" + "\n".join(self.rows())) from None

    def ends_with(self, *rows):
        self.wait(lambda shown: shown[-len(rows):] == list(rows))

    def shows(self, text):
        self.wait(lambda shown: any(text in row for row in shown))

    def is_in_line_mode(self):
        return bool(termios.tcgetattr(self.slave)[3] & termios.ICANON)

    def close(self):
        os.close(self.master)
        os.close(self.slave)
        self.process.kill()
        self.process.wait()


class CommandLine(ExitStack):
    """What it starts is stopped when it is closed. Commands find the server through PADDOCK_SERVER."""

    def __init__(self, paddock, server, home):
        super().__init__()
        self.paddock = str(paddock)
        self.server = server
        self.home = home
        self.environment = {name: value for name, value in os.environ.items() if not name.startswith("PADDOCK_")}
        self.environment.update(PADDOCK_SERVER=server.address, HOME=str(home), LC_ALL="C", TZ="UTC", TERM="xterm")
        self._zk = None

    @property
    def zk(self):
        if not self._zk:
            self._zk = KazooClient(self.server.address, timeout=30)
            self._zk.start(PATIENCE)
            self.callback(self._zk.close)
            self.callback(self._zk.stop)
        return self._zk

    def children(self, path):
        with suppress(NoNodeError):
            return self.zk.get_children(path)
        return []

    def contenders(self, path):
        return [name for name in self.children(path) if "-twin-" not in name]

    def run(self, *arguments, stdin=b"", text=True):
        """The exit status, stdout and stderr."""
        done = subprocess.run([self.paddock, *arguments], env=self.environment, capture_output=True,
                              input=stdin.encode() if isinstance(stdin, str) else stdin, timeout=PATIENCE)
        return done.returncode, done.stdout.decode() if text else done.stdout, done.stderr.decode()

    def start(self, *arguments, through=()):
        """`through` is a command, such as setsid, that executes its arguments."""
        process = self.enter_context(subprocess.Popen(
            [*DEFAULT_SIGNALS, *through, self.paddock, *arguments], env=self.environment, bufsize=0,
            stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE))
        self.callback(process.kill)
        return Running(process)

    def on_terminal(self, *arguments, columns=100):
        terminal = Terminal(arguments, self.environment, columns)
        self.callback(terminal.close)
        return terminal
