"""A raw-socket client for the ZooKeeper 3.8 protocol: no retries, no pings, no path checks.

    with Client(port) as client:
        client.call(Op.create, "/a", b"data", OPEN, Mode.persistent)
        data, stat = client.call(Op.getData, "/a", True).value

Arguments and reply values are the protocol's fields in wire order (see LAYOUT); None is
the null string, buffer or vector. Replies are decoded strictly: a wrong xid, a missing
byte or a spare byte raises ProtocolError. A closed connection raises ConnectionError.
"""

from __future__ import annotations

import base64
import hashlib
import socket
import struct
import threading
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from enum import IntEnum
from typing import Any, NamedTuple

from .ports import HOST

TIMEOUT = 10.0


class Named(IntEnum):
    def __repr__(self) -> str:
        return self.name

    @classmethod
    def of(cls, number: int) -> int:
        """The member with this number, or the bare number if there is none."""
        try:
            return cls(number)
        except ValueError:
            return number


class Op(Named):
    closeSession, error = -11, -1
    create, delete, exists, getData, setData, getACL, setACL, getChildren, sync = range(1, 10)
    ping, getChildren2, check, multi, create2, reconfig, checkWatches, removeWatches, createContainer = range(11, 20)
    createTTL, multiRead = 21, 22
    auth, setWatches, sasl, getEphemerals, getAllChildrenNumber, setWatches2, addWatch, whoAmI = range(100, 108)
    checkCzxid, deleteSubtree = 0x50444b10, 0x50444b12  # Paddock's own


class Err(Named):
    Ok, RuntimeInconsistency, Marshalling, Unimplemented, BadArguments = 0, -2, -5, -6, -8
    NoNode, NoAuth, BadVersion, NoChildrenForEphemerals, NodeExists, NotEmpty = -101, -102, -103, -108, -110, -111
    SessionExpired, InvalidACL, AuthFailed, SessionMoved, NotReadOnly = -112, -114, -115, -118, -119
    NewConfigNoQuorum, NoWatcher, ReconfigDisabled, QuotaExceeded = -13, -121, -123, -125


class Mode(Named):
    persistent, ephemeral, sequential, ephemeralSequential, container, ttl, ttlSequential = range(7)


class Change(Named):
    NodeCreated, NodeDeleted, NodeDataChanged, NodeChildrenChanged = range(1, 5)


class AddWatch(Named):
    persistent, recursive = 0, 1


class WatchType(Named):
    children, data, any = 1, 2, 3


# The fields of each request and of its successful reply. i: int, q: long, ?: bool, s: string,
# b: buffer, T: Stat, M: the parts of a multi; S, A, W: vectors of strings, ACLs, (scheme, user).
LAYOUT: dict[int, tuple[str, str]] = {
    Op.create: ("sbAi", "s"), Op.create2: ("sbAi", "sT"), Op.createContainer: ("sbAi", "sT"),
    Op.createTTL: ("sbAiq", "sT"), Op.delete: ("si", ""), Op.setData: ("sbi", "T"), Op.check: ("si", ""),
    Op.exists: ("s?", "T"), Op.getData: ("s?", "bT"), Op.getChildren: ("s?", "S"), Op.getChildren2: ("s?", "ST"),
    Op.getACL: ("s", "AT"), Op.setACL: ("sAi", "T"), Op.sync: ("s", "s"), Op.ping: ("", ""),
    Op.multi: ("M", "M"), Op.multiRead: ("M", "M"), Op.error: ("", "i"), Op.reconfig: ("sssq", "bT"),
    Op.addWatch: ("si", "i"), Op.checkWatches: ("si", ""), Op.removeWatches: ("si", ""),
    Op.setWatches: ("qSSS", ""), Op.setWatches2: ("qSSSSS", ""), Op.auth: ("isb", ""), Op.sasl: ("b", "b"),
    Op.getEphemerals: ("s", "S"), Op.getAllChildrenNumber: ("s", "i"), Op.whoAmI: ("", "W"), Op.closeSession: ("", ""),
    Op.checkCzxid: ("sq", ""), Op.deleteSubtree: ("siiq", ""),
}
EVENT_XID = -1
FIXED_XIDS: dict[int, int] = {Op.ping: -2, Op.auth: -4, Op.setWatches: -8, Op.setWatches2: -8}
READ, WRITE, CREATE, DELETE, ADMIN, ALL = 1, 2, 4, 8, 16, 31

Request = tuple[Any, ...]  # (opcode, field, field, ...)


class Acl(NamedTuple):
    perms: int
    scheme: str
    id: str | None


OPEN = (Acl(ALL, "world", "anyone"),)


class Stat(NamedTuple):
    czxid: int
    mzxid: int
    ctime: int
    mtime: int
    version: int
    cversion: int
    aversion: int
    ephemeralOwner: int
    dataLength: int
    numChildren: int
    pzxid: int


class Event(NamedTuple):
    type: int
    state: int
    path: str


class Part(NamedTuple):
    """The result of one part of a multi."""
    op: int
    err: int
    value: tuple[Any, ...]


class Reply(NamedTuple):
    zxid: int
    err: int
    value: tuple[Any, ...]


class Handshake(NamedTuple):
    version: int
    timeout_ms: int  # 0: the session is refused
    session_id: int
    password: bytes
    read_only: bool | None  # None: the byte is absent


class ProtocolError(Exception):
    pass


def digest(credentials: str) -> str:
    """The ACL id that "user:password" authenticates as."""
    return credentials.split(":")[0] + ":" + base64.b64encode(hashlib.sha1(credentials.encode()).digest()).decode()


def pack(layout: str, *values: Any) -> bytes:
    return b"".join(_pack_field(kind, value) for kind, value in zip(layout, values, strict=True))


def _pack_field(kind: str, value: Any) -> bytes:
    if kind in "iq?":
        return struct.pack(">" + kind, value)
    if kind == "M":
        parts = (pack("i?i", op, False, -1) + pack(LAYOUT[op][0], *args) for op, *args in value)
        return b"".join(parts) + pack("i?i", -1, True, -1)
    if value is None:
        return pack("i", -1)
    if kind in "sb":
        raw: bytes = value.encode(errors="surrogateescape") if kind == "s" else value
        return struct.pack(">i", len(raw)) + raw
    return pack("i", len(value)) + b"".join(pack("s", item) if kind == "S" else pack("iss", *item) for item in value)


def encode(xid: int, op: int, *args: Any) -> bytes:
    """A request without its length prefix."""
    return pack("ii" + LAYOUT[op][0], xid, op, *args)


def frame(payload: bytes) -> bytes:
    return pack("b", payload)


def hello(timeout_ms: int = 30000, session_id: int = 0, password: bytes | None = bytes(16), last_zxid: int = 0,
          read_only: bool | None = False, version: int = 0) -> bytes:
    """A connect request without its length prefix; read_only=None leaves that byte out, as old clients do."""
    tail = b"" if read_only is None else pack("?", read_only)
    return pack("iqiqb", version, last_zxid, timeout_ms, session_id, password) + tail


class Reader:
    def __init__(self, payload: bytes) -> None:
        self.payload, self.offset = payload, 0

    def take(self, size: int) -> bytes:
        if not 0 <= size <= len(self.payload) - self.offset:
            raise ProtocolError(f"a field of {size} bytes at offset {self.offset} of {len(self.payload)}")
        self.offset += size
        return self.payload[self.offset - size:self.offset]

    def read(self, layout: str) -> tuple[Any, ...]:
        return tuple(self._field(kind) for kind in layout)

    def read_last(self, layout: str) -> tuple[Any, ...]:
        values = self.read(layout)
        if self.offset < len(self.payload):
            raise ProtocolError(f"{len(self.payload) - self.offset} spare bytes after {values!r:.200}")
        return values

    def _field(self, kind: str) -> Any:
        if kind in "iq?":
            return struct.unpack(">" + kind, self.take(struct.calcsize(">" + kind)))[0]
        if kind == "T":
            return Stat(*struct.unpack(">qqqqiiiqiiq", self.take(68)))
        if kind == "M":
            return list(self._parts())
        size = self._field("i")
        if size == -1:
            return None
        if kind in "sb":
            return self.take(size).decode(errors="surrogateescape") if kind == "s" else self.take(size)
        if size < 0:
            raise ProtocolError(f"a vector of {size} items")
        if kind == "A":
            return [Acl(*self.read("iss")) for _ in range(size)]
        return [self._field("s") if kind == "S" else self.read("ss") for _ in range(size)]

    def _parts(self) -> Iterator[Part]:
        while (header := self.read("i?i")) != (-1, True, -1):
            op, done, err = header
            if done or op not in LAYOUT:
                raise ProtocolError(f"multi header {header}")
            yield Part(Op(op), Err.of(err), self.read(LAYOUT[op][1]))


class Connection:
    """A socket that reads frames. It sends nothing by itself, not even the handshake."""

    def __init__(self, port: int) -> None:
        self.port = port
        self.socket = socket.create_connection((HOST, port), TIMEOUT)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.events: list[Event] = []  # in arrival order; the caller empties it
        self.last_zxid = 0
        self._buffer = bytearray()

    def write(self, raw: bytes) -> None:
        self.socket.sendall(raw)

    def _read(self, size: int) -> bytes:
        while len(self._buffer) < size:
            chunk = self.socket.recv(1 << 16)
            if not chunk:
                raise ConnectionError("closed by the server")
            self._buffer += chunk
        raw = bytes(self._buffer[:size])
        del self._buffer[:size]
        return raw

    def read_frame(self) -> Reader:
        size = int.from_bytes(self._read(4))
        if size > 1 << 28:
            raise ProtocolError(f"a frame of {size} bytes")
        return Reader(self._read(size))

    def read_handshake(self) -> Handshake:
        reader = self.read_frame()
        version, timeout_ms, session_id, password = reader.read("iiqb")
        read_only = reader.read_last("?")[0] if reader.offset < len(reader.payload) else None
        return Handshake(version, timeout_ms, session_id, password, read_only)

    def read_event(self) -> Event:
        """Wait for the next frame, which must be a watch event."""
        xid, _, err, change, state, path = self.read_frame().read_last("iqiiis")
        if (xid, err) != (EVENT_XID, 0):
            raise ProtocolError(f"xid {xid} and error {err} where an event was due")
        return Event(Change.of(change), state, path)

    def read_reply(self, xid: int, op: int) -> Reply:
        """The next reply, which must carry this xid. Events that precede it go to self.events."""
        while True:
            reader = self.read_frame()
            got, zxid, err = reader.read("iqi")
            if (got, err) != (EVENT_XID, 0):
                break
            change, state, path = reader.read_last("iis")
            self.events.append(Event(Change.of(change), state, path))
        if got != xid:
            raise ProtocolError(f"xid {got} (error {err}) in the reply to xid {xid}")
        self.last_zxid = max(self.last_zxid, zxid)
        return Reply(zxid, Err.of(err), reader.read_last("" if err and op != Op.sasl else LAYOUT[op][1]))

    def closed_by_server(self) -> bool:
        """Wait: True if the stream ends next, False if a byte or nothing at all comes."""
        try:
            return not self._buffer and not self.socket.recv(1, socket.MSG_PEEK)
        except ConnectionError:
            return True
        except TimeoutError:
            return False

    def drop(self) -> None:
        """Close the socket and leave the session alive."""
        self.socket.close()


class Client(Connection):
    """A connection that has shaken hands. Leaving a with block closes its session."""

    def __init__(self, port: int, **hello_fields: Any) -> None:
        super().__init__(port)
        self._xid = 0
        self._pending: deque[tuple[int, int]] = deque()
        try:
            self.write(frame(hello(**hello_fields)))
            self.handshake = self.read_handshake()
        except BaseException:
            self.drop()
            raise

    def send(self, op: int, *args: Any) -> None:
        self.send_all([(op, *args)])

    def send_all(self, requests: Iterable[Request]) -> None:
        """Send requests in one write without waiting; receive() gives their replies in order."""
        frames = []
        for op, *args in requests:
            self._xid += 1
            xid = FIXED_XIDS.get(op, self._xid)
            self._pending.append((xid, op))
            frames.append(frame(encode(xid, op, *args)))
        self.write(b"".join(frames))

    def receive(self) -> Reply:
        return self.read_reply(*self._pending.popleft())

    def call(self, op: int, *args: Any) -> Reply:
        return self.pipeline([(op, *args)])[-1]

    def pipeline(self, requests: Iterable[Request]) -> list[Reply]:
        """Send the requests in one write, then read every outstanding reply."""
        self.send_all(requests)
        return [self.receive() for _ in range(len(self._pending))]

    def resume(self, port: int | None = None, **hello_fields: Any) -> Client:
        """A new connection to this session. The old one is left as it is."""
        fields = {"timeout_ms": self.handshake.timeout_ms, "session_id": self.handshake.session_id,
                  "password": self.handshake.password, "last_zxid": self.last_zxid} | hello_fields
        client = Client(port or self.port, **fields)
        client.last_zxid = self.last_zxid
        return client

    def close(self) -> None:
        """End the session if the connection still works."""
        with suppress(OSError, ProtocolError):
            self.socket.settimeout(1.0)
            self.call(Op.closeSession)
        self.drop()

    def __enter__(self) -> Client:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


@contextmanager
def kept_awake(ports: Iterable[int]) -> Iterator[None]:
    """Ping these servers in the background.

    A member of an Apache 3.8.0 ensemble can sleep on a commit until the next request comes (ZOOKEEPER-4537).
    """
    def ping(port: int) -> None:
        while not done.wait(0.25):
            with suppress(OSError, ProtocolError), Client(port) as client:
                while not done.wait(0.25):
                    client.call(Op.ping)

    done = threading.Event()
    for port in ports:
        threading.Thread(target=ping, args=(port,), daemon=True).start()
    try:
        yield
    finally:
        done.set()
