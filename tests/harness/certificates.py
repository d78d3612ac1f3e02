"""A certificate authority for a test, with its files in a folder that the test gives it.

    authority = Authority(tmp_path)
    server = authority.issue("server")
    settings = {"secureClientPort": port, **authority.settings(server)}
    KazooClient(hosts, use_ssl=True, ca=authority.pem, certfile=client.certificate, keyfile=client.key)
"""

import datetime
import functools
import ipaddress
import subprocess
from dataclasses import dataclass
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import pkcs12

PASSWORD = "store-secret"
LOOPBACK = ("localhost", "127.0.0.1", "::1")
_PEM = serialization.Encoding.PEM


@dataclass(frozen=True)
class Identity:
    """The paths of one key and its certificate chain, in each form that some client wants."""

    subject: str
    certificate: str
    key: str
    pem: str  # the key and the chain in one file, as ZooKeeper wants it
    encrypted_pem: str  # the same, under PASSWORD
    pkcs12: str  # under PASSWORD


def _host_name(host):
    try:
        return x509.IPAddress(ipaddress.ip_address(host))
    except ValueError:
        return x509.DNSName(host)


class Authority:
    """A root, or with `parent` an intermediate. `pem` is the path of its certificate, and so a trust store."""

    def __init__(self, folder, name="authority", parent=None, days_left=30):
        self._folder = Path(folder)
        self._folder.mkdir(parents=True, exist_ok=True)
        self._key = ec.generate_private_key(ec.SECP256R1())
        self._name = x509.Name.from_rfc4514_string(f"CN={name}")
        extensions = [x509.BasicConstraints(ca=True, path_length=None)]
        certificate = (parent or self)._sign(self._name, self._key, extensions, days_left)
        self._chain = [certificate, *parent._chain] if parent else []
        self.pem = self._write(f"{name}.pem", certificate.public_bytes(_PEM))

    def issue(self, name, hosts=LOOPBACK, subject=None, days_left=30, days_old=30, uses=()):
        """Makes an identity for a server or a client. Its subject is CN=name, unless given in RFC 4514's form."""
        key = ec.generate_private_key(ec.SECP256R1())
        subject = subject or f"CN={name}"
        extensions = [x509.SubjectAlternativeName(map(_host_name, hosts))] if hosts else []
        extensions += [x509.ExtendedKeyUsage(uses)] if uses else []
        certificate = self._sign(x509.Name.from_rfc4514_string(subject), key, extensions, days_left, days_old)
        chain = b"".join(link.public_bytes(_PEM) for link in [certificate, *self._chain])
        locked = serialization.BestAvailableEncryption(PASSWORD.encode())
        key_text = functools.partial(key.private_bytes, _PEM, serialization.PrivateFormat.PKCS8)
        plain_key = key_text(serialization.NoEncryption())
        store = pkcs12.serialize_key_and_certificates(name.encode(), key, certificate, self._chain, locked)
        return Identity(
            subject=subject,
            certificate=self._write(f"{name}.crt", chain),
            key=self._write(f"{name}.key", plain_key),
            pem=self._write(f"{name}.pem", plain_key + chain),
            encrypted_pem=self._write(f"{name}.encrypted.pem", key_text(locked) + chain),
            pkcs12=self._write(f"{name}.p12", store),
        )

    @functools.cached_property
    def pkcs12(self):
        """The path of a trust store under PASSWORD. Java trusts only what keytool marked, so this runs a JVM."""
        path = str(Path(self.pem).with_suffix(".p12"))
        subprocess.run(
            ["keytool", "-J-XX:TieredStopAtLevel=1", "-importcert", "-noprompt", "-file", self.pem]
            + ["-keystore", path, "-storetype", "PKCS12", "-storepass", PASSWORD],
            check=True,
            capture_output=True,
        )
        return path

    def settings(self, identity, prefix="ssl", store_type="PEM"):
        """Keys for zoo.cfg; with the prefix "zookeeper.ssl", a Java client's properties. Peers use "ssl.quorum"."""
        stores = {"keyStore": identity, "trustStore": self}
        settings = {}
        for store, owner in stores.items():
            settings[f"{prefix}.{store}.type"] = store_type
            settings[f"{prefix}.{store}.location"] = owner.pem if store_type == "PEM" else owner.pkcs12
            if store_type != "PEM":
                settings[f"{prefix}.{store}.password"] = PASSWORD
        return settings

    def _sign(self, subject, key, extensions, days_left, days_old=30):
        now = datetime.datetime.now(datetime.timezone.utc)
        builder = x509.CertificateBuilder(
            issuer_name=self._name,
            subject_name=subject,
            public_key=key.public_key(),
            serial_number=x509.random_serial_number(),
            not_valid_before=now - datetime.timedelta(days=days_old),
            not_valid_after=now + datetime.timedelta(days=days_left),
        )
        for extension in extensions:
            builder = builder.add_extension(extension, critical=isinstance(extension, x509.BasicConstraints))
        return builder.sign(self._key, hashes.SHA256())

    def _write(self, name, contents):
        path = self._folder / name
        path.write_bytes(contents)
        return str(path)
