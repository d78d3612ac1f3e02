"""A loopback proxy for the plain ZooKeeper protocol that fails on purpose.

    with Proxy(server.port) as proxy:
        ...  # connect a client to proxy.address
        cut = proxy.cut_reply(Op.create2, b"/locks/")  # the server applies it; the client never hears
        ...
        assert cut.wait(30)

libpaddock creates with Op.create2, Op.createContainer or Op.createTTL, and lists with Op.getChildren2.
"""

from __future__ import annotations

import socket
import struct
import threading
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass, field

from .ports import HOST, free_port, release_port

EVENT_XID = -1


@dataclass
class _Cut:
    opcodes: Collection[int]
    containing: bytes
    skip: int
    reaches_server: bool
    done: threading.Event = field(default_factory=threading.Event)


def _frames(source: socket.socket) -> Iterator[bytes]:
    with source.makefile("rb") as stream:
        while len(length := stream.read(4)) == 4:
            if length.isalpha():  # a four-letter word
                yield length
                continue
            payload = stream.read(int.from_bytes(length))
            if len(payload) < int.from_bytes(length):
                return
            yield length + payload
        if length.isalpha():  # the answer to isro
            yield length


class _Link:
    def __init__(self, client: socket.socket, server: socket.socket) -> None:
        self.client, self.server = client, server
        self.doomed: tuple[int, _Cut] | None = None  # the xid whose reply ends the link
        for end in (client, server):
            end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    def cut(self) -> None:
        for end in (self.client, self.server):
            with suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)


class Proxy:
    """`requests` has the opcode and body of every request that was passed on, and `events` every event's body."""

    def __init__(self, server_port: int, port: int | None = None) -> None:
        """It takes over `port`, which came from free_port()."""
        self.server_port = server_port  # for new connections; it may be changed
        self.port = port or free_port()
        self.requests: list[tuple[int, bytes]] = []
        self.events: list[bytes] = []
        self.accepted = 0
        self._lock = threading.Lock()
        self._links: set[_Link] = set()
        self._cuts: list[_Cut] = []
        self._silent = self._refusing = False
        self._listener = socket.create_server((HOST, self.port))
        self._acceptor = threading.Thread(target=self._accept, daemon=True)
        self._acceptor.start()

    @property
    def address(self) -> str:
        return f"{HOST}:{self.port}"

    def cut_reply(self, opcodes: int | Collection[int], containing: bytes = b"", skip: int = 0) -> threading.Event:
        """Pass on the next such request after `skip` of them, and cut its connection in place of the reply."""
        return self._plan(opcodes, containing, skip, reaches_server=True)

    def cut_request(self, opcodes: int | Collection[int], containing: bytes = b"", skip: int = 0) -> threading.Event:
        """The same, but the request never reaches the server. The event is set at the cut."""
        return self._plan(opcodes, containing, skip, reaches_server=False)

    def cut(self) -> None:
        """Close the present connections."""
        with self._lock:
            for link in self._links:
                link.cut()

    def refuse(self) -> None:
        """Close the present connections, and new ones at once, until resume()."""
        self._refusing = True
        self.cut()

    def silence(self) -> None:
        """Swallow all bytes and closes in both directions, as a partition does, until resume()."""
        self._silent = True

    def resume(self) -> None:
        """Work again. Connections that were silenced have lost bytes, so they are closed."""
        with self._lock:
            for link in self._links if self._silent else ():
                link.cut()
            self._silent = self._refusing = False

    def close(self) -> None:
        self._listener.shutdown(socket.SHUT_RDWR)
        self._acceptor.join()
        self._listener.close()
        self.cut()
        release_port(self.port)

    def __enter__(self) -> Proxy:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _plan(self, opcodes: int | Collection[int], containing: bytes, skip: int,
              reaches_server: bool) -> threading.Event:
        cut = _Cut([opcodes] if isinstance(opcodes, int) else opcodes, containing, skip, reaches_server)
        with self._lock:
            self._cuts.append(cut)
        return cut.done

    def _take_cut(self, opcode: int, body: bytes) -> _Cut | None:
        with self._lock:
            for cut in self._cuts:
                if opcode in cut.opcodes and cut.containing in body:
                    cut.skip -= 1
                    if cut.skip < 0:
                        self._cuts.remove(cut)
                        return cut
        return None

    def _accept(self) -> None:
        with suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                self.accepted += 1
                threading.Thread(target=self._serve, args=[client], daemon=True).start()

    def _serve(self, client: socket.socket) -> None:
        with suppress(OSError), client, socket.create_connection((HOST, self.server_port)) as server:
            link = _Link(client, server)
            with self._lock:
                if self._refusing:
                    return
                self._links.add(link)
            replies = threading.Thread(target=self._pump, args=[link, server, client, self._pass_reply], daemon=True)
            replies.start()
            self._pump(link, client, server, self._pass_request)
            replies.join()
            with self._lock:
                self._links.remove(link)

    def _pump(self, link: _Link, source: socket.socket, sink: socket.socket,
              passes: Callable[[_Link, bytes], bool]) -> None:
        with suppress(OSError):
            for number, frame in enumerate(_frames(source)):
                # The first frame each way is the handshake.
                if not self._silent and (number == 0 or passes(link, frame)):
                    sink.sendall(frame)
        if not self._silent:
            link.cut()

    def _pass_request(self, link: _Link, frame: bytes) -> bool:
        xid, opcode = struct.unpack_from(">ii", frame, 4)
        body = frame[12:]
        cut = None if link.doomed else self._take_cut(opcode, body)
        if cut and not cut.reaches_server:
            link.cut()
            cut.done.set()
            return False
        if cut:
            link.doomed = (xid, cut)
        self.requests.append((opcode, body))
        return True

    def _pass_reply(self, link: _Link, frame: bytes) -> bool:
        (xid,) = struct.unpack_from(">i", frame, 4)
        if link.doomed and link.doomed[0] == xid:
            link.cut()
            link.doomed[1].done.set()
            return False
        if xid == EVENT_XID:
            self.events.append(frame[20:])
        return True
