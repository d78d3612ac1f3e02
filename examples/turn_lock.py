"""A mutex for kazoo that takes turns on Paddock, and waits as Curator does on Apache ZooKeeper. It is not re-entrant.

    with acquire(client, "/locks/stock", timeout=5) as hold:
        store.write(hold.token, ...)
        with hold.guarded() as transaction:
            transaction.set_data("/stock", data)

It waits for kazoo's own Lock, but that waits for it only if given extra_lock_patterns=["-lock-"].
"""

from __future__ import annotations

import queue
import re
import sys
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

from kazoo.client import KazooClient, TransactionRequest
from kazoo.exceptions import LockTimeout, NoNodeError, RolledBackError
from kazoo.protocol.states import EventType, WatchedEvent
from kazoo.retry import KazooRetry


@dataclass(frozen=True)
class Hold:
    client: KazooClient
    guard: str  # what a guarded write checks, and a release deletes
    token: int  # Send it with each write to another store, which must refuse one below its highest.

    @contextmanager
    def guarded(self) -> Iterator[TransactionRequest]:
        """Commits what the block adds, or raises NoNodeError and writes nothing if the lock is no longer held."""
        transaction = self.client.transaction()
        transaction.check(self.guard, -1)
        yield transaction
        for result in transaction.commit():  # kazoo returns a transaction's errors, and does not raise them.
            if isinstance(result, Exception) and not isinstance(result, RolledBackError):
                raise result

    def release(self) -> None:
        """Stop all work under the lock first: the next holder may start before this returns."""
        _delete(self.client, self.guard)

    def __enter__(self) -> Hold:
        return self

    def __exit__(self, *_: object) -> None:
        self.release()


def acquire(client: KazooClient, path: str, timeout: float | None = None) -> Hold:
    """Raises LockTimeout after that many seconds. Like a release, it first waits for a lost connection to be back."""
    deadline = None if timeout is None else time.monotonic() + timeout
    while True:
        ticket = _create_ticket(client, path)
        try:
            if hold := _wait(client, path, ticket, deadline):
                return hold
        except BaseException:
            _delete(client, ticket)
            raise


def _retry(call: Callable[..., Any], *arguments: object) -> Any:
    """Through lost connections and sessions, until the client is stopped."""
    return KazooRetry(max_tries=-1, max_delay=1)(call, *arguments)


def _delete(client: KazooClient, path: str) -> None:
    with suppress(NoNodeError):
        _retry(client.delete, path)


def _children(client: KazooClient, path: str) -> list[str]:
    with suppress(NoNodeError):
        return list(client.get_children(path))
    return []


def _create_ticket(client: KazooClient, path: str) -> str:
    prefix = f"_c_{uuid.uuid4()}-lock-"  # as Curator's, whose mutex then waits for it
    sent = False

    def create() -> str:
        nonlocal sent
        if sent:  # The reply was lost, but the node may be there.
            client.sync(path)
            for name in _children(client, path):
                if name.startswith(prefix):
                    return f"{path}/{name}"
        sent = True
        return str(client.create(f"{path}/{prefix}", ephemeral=True, sequence=True, makepath=True))

    return str(_retry(create))


def _wait(client: KazooClient, path: str, ticket: str, deadline: float | None) -> Hold | None:
    """None if the ticket is gone, as after a lost session."""
    # kazoo drops its watches with the connection, and calls each, so a reconnection too leads to another look.
    events: queue.Queue[WatchedEvent] = queue.Queue()
    by_turn = _retry(client.exists, f"{ticket}/queued")
    guard = f"{ticket}/turn" if by_turn else ticket
    while True:
        holds = (_retry(client.exists, guard, events.put) if by_turn else
                 _retry(_is_first, client, path, ticket, events.put))
        stat = _retry(client.exists, ticket)
        if not stat:
            return None
        try:
            left = None if deadline is None else max(deadline - time.monotonic(), 0)
            if holds or events.get(timeout=left).type == EventType.CREATED:  # Only a turn is ever created.
                return Hold(client, guard, stat.czxid)
        except queue.Empty:
            raise LockTimeout(f"{path} is taken") from None


def _is_first(client: KazooClient, path: str, ticket: str, watch: Callable[[WatchedEvent], None]) -> bool:
    """Curator's way. If the ticket is not the first, this watches the one before."""
    while ahead := [name for name in _children(client, path)
                    if re.search("[0-9]{10}$", name) and name[-10:] < ticket[-10:]]:
        with suppress(NoNodeError):
            client.get(f"{path}/{max(ahead, key=lambda name: name[-10:])}", watch)
            return False
    return True


def main(servers: str) -> None:
    """Obeys lines of "acquire PATH SECONDS", "write PATH TEXT" and "release"."""
    client = KazooClient(servers, timeout=30)
    client.start(60)
    for command, *words in map(str.split, sys.stdin):
        try:
            if command == "acquire":
                hold = acquire(client, words[0], float(words[1]))
                print("token", hold.token, flush=True)
            elif command == "write":
                with hold.guarded() as transaction:
                    transaction.set_data(words[0], words[1].encode())
                print("written", flush=True)
            else:
                hold.release()
                print("released", flush=True)
        except LockTimeout:
            print("timeout", flush=True)
        except NoNodeError:
            print("refused", flush=True)
    client.stop()


if __name__ == "__main__":
    main(sys.argv[1])
