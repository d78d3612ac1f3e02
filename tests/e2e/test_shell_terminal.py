"""`paddock shell` as a person meets it, through a pseudo-terminal and a terminal emulator."""

import shutil
import signal

import pytest

from command_line import PATIENCE, CommandLine
from harness import wait_until
from harness.proxy import Proxy

pytestmark = pytest.mark.asan

UP, LEFT, HOME, DELETE = "\x1b[A", "\x1b[D", "\x01", "\x1b[3~"
CTRL_C, CTRL_D, CTRL_R, CTRL_U, CTRL_Z = "\x03", "\x04", "\x12", "\x15", "\x1a"


class Person:
    """Sits at a shell whose root is `root`, and types only once it prompts."""

    def __init__(self, cli, root, address=None, columns=100):
        self.servers = (address or cli.server.address) + root
        self.count = 0
        self.terminal = cli.on_terminal(cli.paddock, "shell", "-server", self.servers, columns=columns)
        self.sees()

    def prompt(self, state="CONNECTED"):
        return f"[zk: {self.servers}({state}) {self.count}]"

    def sees(self, *rows, line="", state="CONNECTED"):
        self.terminal.ends_with(*rows, f"{self.prompt(state)} {line}".rstrip())
        wait_until(lambda: not self.terminal.is_in_line_mode())

    def types(self, keys, line):
        self.terminal.type(keys)
        self.sees(line=line)

    def enters(self, keys, *rows, state="CONNECTED"):
        self.terminal.type(keys + "\r")
        self.count += 1
        self.sees(*rows, state=state)


@pytest.fixture
def cli(paddock, any_server, tmp_path, unique_path):
    with CommandLine(paddock, any_server, tmp_path) as made:
        made.zk.create(unique_path)
        yield made


def test_editing_and_recall(cli, unique_path):
    person = Person(cli, unique_path)
    person.enters(f"xreate /a 锦鲤鱼\x7f{LEFT}-{HOME}{DELETE}c", "Created /a")
    assert cli.zk.get(f"{unique_path}/a")[0] == "锦-鲤".encode()
    person.enters("get /a", "锦-鲤")
    person.enters(UP + UP, "Node already exists: /a")
    person.enters(f"{CTRL_R}get\x05", "锦-鲤")
    person.types("delete /a", "delete /a")
    person.terminal.type(CTRL_C)
    person.sees(f"{person.prompt()} delete /a^C")
    person.enters("create -e /mine", "Created /mine")
    person.terminal.type(CTRL_D)
    assert person.terminal.process.wait(PATIENCE) == 0
    assert cli.children(unique_path) == ["a"]


def test_completion(cli, unique_path):
    for path in ("apple/core", "apricot", "two words/in side", "锦鲤", "锦鳞"):
        cli.zk.ensure_path(f"{unique_path}/{path}")
    person = Person(cli, unique_path)
    person.types("getAl\t/a\t", "getAllChildrenNumber /ap")
    person.terminal.type("\t")
    person.sees("apple  apricot", line="getAllChildrenNumber /ap")
    person.types("p\t", "getAllChildrenNumber /apple")
    person.types("\t\t-", "getAllChildrenNumber /apple/core -")
    person.types(f"{CTRL_U}ls /锦\t鲤\t-s", "ls /锦鲤 -s")
    person.types(f"{CTRL_U}ls /nothing/\t\t.", "ls /nothing/.")
    person.types(f"{CTRL_U}ls /t\t", 'ls "/two words"')
    person.types("\ti\t", 'ls "/two words/in side"')
    person.enters("", "[]")


def test_the_users_own_keys(cli, unique_path):
    (cli.home / ".editrc").write_text("bind -v\n")
    Person(cli, unique_path).types("xwho\x1b0xA\t-", "whoami -")


@pytest.mark.tsan
@pytest.mark.parametrize("spare", [-1, 0, 1, 30])
def test_an_event_leaves_the_typed_line_whole(cli, unique_path, spare):
    """The line ends just before, at and after the edge of the second row, and the cursor is within it."""
    columns = 80
    person = Person(cli, unique_path, columns=columns)
    person.enters("addWatch /")
    before = person.terminal.rows()[:-1]
    start = f"{person.prompt()} create /long "
    data = "d" * (2 * columns - len(start) + spare)

    def wrapped(text):
        return [text[at:at + columns] for at in range(0, len(text) + 1, columns)]

    def event(path):
        return ["", "WATCHER::", "", f"WatchedEvent state:SyncConnected type:NodeCreated path:{path}"]

    person.terminal.type(f"create /long {data}")
    person.terminal.ends_with(*wrapped(start + data))
    cli.zk.create(f"{unique_path}/first")
    person.terminal.ends_with(*before, *event("/first"), *wrapped(start + data))
    person.terminal.type(LEFT * 40 + "<")
    data = f"{data[:-40]}<{data[-40:]}"
    person.terminal.shows("<")
    cli.zk.create(f"{unique_path}/second")
    person.terminal.wait(lambda rows: [row for row in rows if row] == [
        row for row in [*before, *event("/first"), *event("/second"), *wrapped(start + data)] if row])
    person.enters(">", "Created /long", *event("/long"))
    assert cli.zk.get(f"{unique_path}/long")[0].decode() == data.replace("<", "<>")


def test_nodes_cannot_command_the_terminal(cli, unique_path):
    cli.zk.create(f"{unique_path}/evil", b"\x1b]0;owned\x07\x1b[2J\r\xc2\x9b\x9b\x00 \xc3\xa9\nnext")
    cli.zk.create(f"{unique_path}/lock/x-lock-", b"\x1b[2J", ephemeral=True, sequence=True, makepath=True)
    person = Person(cli, unique_path, columns=160)
    start = len(person.terminal.raw)
    person.enters("get /evil", r"\x1b]0;owned\x07\x1b[2J\x0d\xc2\x9b\x9b\x00 é", "next")
    person.enters("locks")
    person.terminal.shows(r"  \x1b[2J")
    cli.zk.set(f"{unique_path}/evil", "\x1b\x7f\x9b".encode())
    person.enters("get --json /evil", r'{"data":"\u001B\u007F\u009B"}')
    assert b"\x1b" not in person.terminal.raw[start:]


def test_history_lasts_and_holds_no_password(cli, unique_path, source_dir):
    saved = cli.home / ".paddock_history"
    shutil.copy(source_dir / "tests/samples/shell-history", saved)
    person = Person(cli, unique_path)
    person.types(UP, "get /saved -s")
    for line in (f"{CTRL_U}addauth digest ann:hunter2", "adauth ann:hunter2", "hunter2", " create /a hunter2",
                 "create /b x auth:ann:hunter2:r", "create /c password=hunter2", "create /锦鲤"):
        person.enters(line)
    assert "hunter2" not in saved.read_text()
    Person(cli, unique_path).types(UP, "create /锦鲤")

    saved.unlink()
    person.enters("ls /a")
    assert saved.stat().st_mode & 0o777 == 0o600


def test_prompt_follows_the_connection(cli, unique_path):
    with Proxy(cli.server.port) as proxy:
        person = Person(cli, unique_path, proxy.address)
        person.types("ls /", "ls /")
        proxy.refuse()
        person.sees("WatchedEvent state:Disconnected type:None path:null", line="ls /", state="CONNECTING")
        proxy.resume()
        person.sees("WatchedEvent state:SyncConnected type:None path:null", line="ls /")
        person.enters("", "[]")
        person.enters("close", "WatchedEvent state:Closed type:None path:null", state="CLOSED")
        person.enters("ls /", "Not connected", state="CLOSED")
        person.enters("connect")


def test_ctrl_c_stops_a_long_command_and_keeps_the_session(cli, unique_path):
    with Proxy(cli.server.port) as proxy:
        person = Person(cli, unique_path, proxy.address)
        person.enters("create -pe /a/mine")
        proxy.silence()
        person.terminal.type("deleteall /a\r")
        wait_until(person.terminal.is_in_line_mode)
        person.terminal.type(CTRL_C)
        person.terminal.shows("^C")
        proxy.resume()
        person.terminal.shows("Interrupted")
        person.count += 1
        person.sees()
        person.enters("getEphemerals", "[/a/mine]")


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP])
def test_a_signal_ends_the_session_and_restores_the_terminal(cli, unique_path, number):
    person = Person(cli, unique_path)
    person.enters("create -e /mine")
    person.terminal.process.send_signal(number)
    assert person.terminal.process.wait(PATIENCE) == -number
    assert person.terminal.is_in_line_mode()
    assert cli.children(unique_path) == []


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP])
@pytest.mark.parametrize("line", ["close", "connect 127.0.0.1:port"])
def test_a_signal_restores_the_terminal_without_a_session(cli, unique_path, line, number):
    person = Person(cli, unique_path)
    person.terminal.type(line + "\r")
    person.terminal.wait(lambda rows: rows[-1].endswith("(CLOSED) 1]"))
    wait_until(lambda: not person.terminal.is_in_line_mode())
    person.terminal.process.send_signal(number)
    assert person.terminal.process.wait(PATIENCE) == -number
    assert person.terminal.is_in_line_mode()


def test_suspending_keeps_the_line(cli):
    terminal = cli.on_terminal("env", "PS1=$ ", "bash", "--norc", "-i")
    terminal.ends_with("$")
    terminal.type(f"{cli.paddock} shell\r")
    prompt = f"[zk: {cli.server.address}(CONNECTED) 0]"
    terminal.ends_with(prompt)
    wait_until(lambda: not terminal.is_in_line_mode())
    terminal.type("sync")
    terminal.ends_with(f"{prompt} sync")
    terminal.type(CTRL_Z)
    terminal.ends_with("$")
    terminal.type("fg\r")
    terminal.ends_with(f"{prompt} sync")
    terminal.type(" /\r")
    terminal.ends_with(f"{prompt} sync /", "Sync is OK", prompt.replace(" 0]", " 1]"))
