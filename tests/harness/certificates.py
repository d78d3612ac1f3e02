"""A certificate authority for a test, with its files in a folder that the test gives it.

    authority = Authority(tmp_path)
    server = authority.issue("server")
    settings = {"secureClientPort": port, **authority.settings(server)}
    KazooClient(hosts, use_ssl=True, ca=authority.pem, certfile=client.certificate, keyfile=client.key)
"""

import datetime
import functools
import ipaddress
import ssl
import subprocess
from dataclasses import dataclass
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import pkcs12
from cryptography.x509 import ocsp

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

    @functools.cached_property
    def jks(self):
        """Under PASSWORD. This runs a JVM."""
        path = str(Path(self.pkcs12).with_suffix(".jks"))
        keytool("-importkeystore", "-srckeystore", self.pkcs12, "-srcstorepass", PASSWORD,
                "-destkeystore", path, "-deststoretype", "JKS", "-deststorepass", PASSWORD)
        return path


def keytool(*arguments):
    quick = ["-J-XX:TieredStopAtLevel=1", "-J-XX:+UseSerialGC", "-J-XX:-UsePerfData"]
    subprocess.run(["keytool", *quick, *map(str, arguments), "-noprompt"], check=True, capture_output=True)


def _revocation_extensions(crl_urls, ocsp_url):
    points = [x509.DistributionPoint([x509.UniformResourceIdentifier(url)], None, None, None) for url in crl_urls]
    extensions = [x509.CRLDistributionPoints(points)] if points else []
    if ocsp_url:
        access = x509.AccessDescription(x509.AuthorityInformationAccessOID.OCSP,
                                        x509.UniformResourceIdentifier(ocsp_url))
        extensions.append(x509.AuthorityInformationAccess([access]))
    return extensions


def _certificate(path):
    return x509.load_pem_x509_certificate(Path(path).read_bytes())


def _host_name(host):
    try:
        return x509.IPAddress(ipaddress.ip_address(host))
    except ValueError:
        return x509.DNSName(host)


class Authority:
    """A root, or with `parent` an intermediate. `pem` is the path of its certificate, and so a trust store."""

    def __init__(self, folder, name="authority", parent=None, days_left=30, crl_urls=()):
        self._folder = Path(folder)
        self._folder.mkdir(parents=True, exist_ok=True)
        self._key = ec.generate_private_key(ec.SECP256R1())
        self._name = x509.Name.from_rfc4514_string(f"CN={name}")
        extensions = [x509.BasicConstraints(ca=True, path_length=None), *_revocation_extensions(crl_urls, None)]
        certificate = (parent or self)._sign(self._name, self._key, extensions, days_left)
        self._chain = [certificate, *parent._chain] if parent else []
        self.pem = self._write(f"{name}.pem", certificate.public_bytes(_PEM))

    def issue(self, name, hosts=LOOPBACK, subject=None, days_left=30, days_old=30, uses=(), crl_urls=(),
              ocsp_url=None):
        """Makes an identity for a server or a client. Its subject is CN=name, unless given in RFC 4514's form."""
        key = ec.generate_private_key(ec.SECP256R1())
        subject = subject or f"CN={name}"
        extensions = [x509.SubjectAlternativeName(map(_host_name, hosts))] if hosts else []
        extensions += [x509.ExtendedKeyUsage(uses)] if uses else []
        extensions += _revocation_extensions(crl_urls, ocsp_url)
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
        return self._trust_store("PKCS12", ".p12")

    @functools.cached_property
    def jks(self):
        """The same as JKS."""
        return self._trust_store("JKS", ".jks")

    def _trust_store(self, store_type, suffix):
        path = str(Path(self.pem).with_suffix(suffix))
        keytool("-importcert", "-file", self.pem, "-keystore", path, "-storetype", store_type, "-storepass", PASSWORD)
        return path

    def revocation_list(self, *revoked, days_left=1, encoding=serialization.Encoding.DER, delta=False):
        """The bytes of a CRL that names the first certificate of each of these PEM files."""
        now, day = datetime.datetime.utcnow(), datetime.timedelta(days=1)
        entries = [x509.RevokedCertificateBuilder(_certificate(path).serial_number, now - 3 * day).build()
                   for path in revoked]
        builder = x509.CertificateRevocationListBuilder(self._name, now - 3 * day, now + days_left * day, [], entries)
        if delta:
            builder = builder.add_extension(x509.DeltaCRLIndicator(1), True).add_extension(x509.CRLNumber(2), False)
        return builder.sign(self._key, hashes.SHA256()).public_bytes(encoding)

    def ocsp_answer(self, identity, revoked=False, signer=None, days_left=1):
        """The bytes of an OCSP response, signed by this authority, by another, or by an identity."""
        now, day, signer = datetime.datetime.utcnow(), datetime.timedelta(days=1), signer or self
        builder = ocsp.OCSPResponseBuilder().add_response(
            _certificate(identity.certificate), _certificate(self.pem), hashes.SHA1(),
            ocsp.OCSPCertStatus.REVOKED if revoked else ocsp.OCSPCertStatus.GOOD,
            now - 3 * day, now + days_left * day, now - 3 * day if revoked else None, None)
        builder = builder.responder_id(ocsp.OCSPResponderEncoding.HASH, _certificate(signer.pem))
        key = signer._key if isinstance(signer, Authority) else serialization.load_pem_private_key(
            Path(signer.key).read_bytes(), None)
        answer = builder.certificates([_certificate(signer.pem)]).sign(key, hashes.SHA256())
        return answer.public_bytes(serialization.Encoding.DER)

    def client_context(self):
        """Trusts this authority. Python 3.13's default context would also ask for key identifiers."""
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.load_verify_locations(self.pem)
        return context

    def settings(self, identity, prefix="ssl", store_type="PEM"):
        """Keys for zoo.cfg; with the prefix "zookeeper.ssl", a Java client's properties. Peers use "ssl.quorum"."""
        stores = {"keyStore": identity, "trustStore": self}
        settings = {}
        for store, owner in stores.items():
            settings[f"{prefix}.{store}.type"] = store_type
            settings[f"{prefix}.{store}.location"] = getattr(owner, store_type.lower())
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
