"""A private MIT Kerberos KDC on loopback. Its krb5.conf switches every DNS look-up off."""

from __future__ import annotations

import os
import signal
import socket
import subprocess
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from socketserver import StreamRequestHandler, ThreadingTCPServer

from .ports import HOST, free_port, release_port
from .waiting import wait_until

REALM = "PADDOCK.TEST"


class Kdc:
    """Running inside a with block. Every key that it issues is in a keytab of its own."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.port = free_port()
        self.config = folder / "krb5.conf"
        self.log = folder / "kdc.log"
        self.config.write_text(f"""
[libdefaults]
    default_realm = {REALM}
    dns_lookup_kdc = false
    dns_lookup_realm = false
    dns_uri_lookup = false
    dns_canonicalize_hostname = false
    rdns = false
    qualify_shortname = ""
    udp_preference_limit = 1
[realms]
    {REALM} = {{
        kdc = {HOST}:{self.port}
        kdc_listen = {HOST}:{self.port}
        kdc_tcp_listen = {HOST}:{self.port}
        database_name = {folder}/principals
        key_stash_file = {folder}/stash
        supported_enctypes = aes256-cts-hmac-sha1-96:normal
    }}
[logging]
    kdc = FILE:{self.log}
    admin_server = FILE:{self.log}
""")
        self.environment = {"KRB5_CONFIG": str(self.config), "KRB5_KDC_PROFILE": str(self.config),
                            "KRB5CCNAME": f"FILE:{folder}/no-tickets", "KRB5RCACHEDIR": str(folder)}

    def _run(self, *command: str | Path) -> None:
        subprocess.run(command, env=os.environ | self.environment, check=True, capture_output=True)

    def add(self, name: str, life_seconds: int = 3600) -> Path:
        """Make the principal, and give its keytab."""
        self._run("/usr/sbin/kadmin.local", "addprinc", "-nokey", "-maxlife", f"{life_seconds}s", name)
        return self.change_key(name)

    def change_key(self, name: str) -> Path:
        """The keytab keeps the earlier keys too."""
        self._run("/usr/sbin/kadmin.local", "ktadd", "-k", self.keytab(name), name)
        return self.keytab(name)

    def keytab(self, name: str) -> Path:
        return self.folder / f"{name.replace('/', '_')}.keytab"

    def kinit(self, name: str) -> str:
        """A ticket cache, as KRB5CCNAME takes it."""
        cache = f"FILE:{self.keytab(name)}.tickets"
        self._run("kinit", "-k", "-t", self.keytab(name), "-c", cache, name)
        return cache

    def section(self, section: str, name: str) -> str:
        """Of a JAAS file."""
        return (f"{section} {{\n  com.sun.security.auth.module.Krb5LoginModule required\n"
                f'  useKeyTab=true keyTab="{self.keytab(name)}" storeKey=true useTicketCache=false\n'
                f'  principal="{name}@{REALM}";\n}};\n')

    def tickets(self, name: str, service: str = "krbtgt/") -> int:
        """How many it has given to this principal: ticket-granting ones, or those for a service."""
        return sum("ISSUE" in line and f" {name}@{REALM} for {service}" in line
                   for line in self.log.read_text().splitlines())

    @contextmanager
    def holding_first_request(self, release: threading.Event) -> Iterator[Path]:
        """A krb5.conf under which the first request is answered only after `release`, and the others at once."""
        first, address = threading.Lock(), (HOST, self.port)

        class Relay(StreamRequestHandler):
            def handle(self) -> None:
                length = self.rfile.read(4)
                request = length + self.rfile.read(int.from_bytes(length))
                if first.acquire(blocking=False):
                    release.wait()
                with suppress(OSError), socket.create_connection(address) as kdc, kdc.makefile("rb") as reply:
                    kdc.sendall(request)
                    length = reply.read(4)
                    self.wfile.write(length + reply.read(int.from_bytes(length)))

        with ThreadingTCPServer((HOST, 0), Relay) as relay:
            config = self.folder / "relayed.conf"
            config.write_text(self.config.read_text().replace(f"kdc = {HOST}:{self.port}",
                                                              f"kdc = {HOST}:{relay.server_address[1]}"))
            threading.Thread(target=relay.serve_forever).start()
            try:
                yield config
            finally:
                release.set()
                relay.shutdown()

    @contextmanager
    def hanging(self) -> Iterator[None]:
        """Meanwhile it takes connections and answers nothing."""
        self.process.send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            self.process.send_signal(signal.SIGCONT)

    def _listens(self) -> bool:
        with socket.socket() as probe:
            return probe.connect_ex((HOST, self.port)) == 0

    def __enter__(self) -> Kdc:
        self._run("/usr/sbin/kdb5_util", "create", "-s", "-P", "master-key")
        self.process = subprocess.Popen(["/usr/sbin/krb5kdc", "-n"], env=os.environ | self.environment,
                                        stderr=subprocess.DEVNULL)
        try:
            wait_until(self._listens, "the KDC to listen")
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.process.kill()
        self.process.wait()
        release_port(self.port)
