"""Fills a folder with the keys and stores that the network tests read. With "all", the odd and the bad ones too."""

import shutil
import subprocess
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "harness"))
from certificates import PASSWORD, Authority, keytool  # noqa: E402

# test_net_tls.c has what Java's X500Principal prints for it.
ODD_SUBJECT = r"CN=\ Zoë\, a\=b\#c\ +UID=7,1.2.840.113549.1.9.1=z@example.org,2.5.4.5=42,STREET=Mill,DC=org,C=NZ"


def openssl(*arguments):
    subprocess.run(["openssl", *map(str, arguments)], check=True, capture_output=True)


def make_java_stores(folder, authority, deep, expired):
    """several.jks has a key that has expired on either side of a good one, and a trusted certificate."""
    shutil.copy(authority.jks, folder / "several.jks")
    for alias, identity in ("a", expired), ("b", deep), ("c", expired):
        keytool("-importkeystore", "-srckeystore", identity.pkcs12, "-srcstorepass", PASSWORD,
                "-srcalias", Path(identity.pkcs12).stem, "-destalias", alias,
                "-destkeystore", folder / "several.jks", "-deststorepass", PASSWORD)
    (folder / "password").write_text("gehéim✓", encoding="utf-8")
    keytool("-J-Dfile.encoding=UTF-8", "-genkeypair", "-keyalg", "EC", "-dname", "CN=apart", "-storetype", "JKS",
            "-keystore", folder / "apart.jks", "-storepass:file", folder / "password", "-keypass", "hunter2")


def main(folder, *wanted):
    authority = Authority(folder)
    server = authority.issue("server")
    client = authority.issue("client", hosts=["client.test"])
    if "all" not in wanted:
        return
    assert Path(authority.pkcs12).exists()
    expired = authority.issue("expired", days_left=-1)
    authority.issue("odd", subject=ODD_SUBJECT)
    stranger = Authority(folder, "other").issue("stranger")
    deep = Authority(folder, "intermediate", parent=authority).issue("deep")
    make_java_stores(folder, authority, deep, expired)

    def text(path):
        return Path(path).read_bytes()

    leaf, issuer = (b"-----BEGIN" + block for block in text(deep.certificate).split(b"-----BEGIN")[1:])
    files = {
        "shuffled.pem": text(stranger.certificate) + issuer + text(deep.key) + leaf,
        "windows.pem": b"\xef\xbb\xbf" + text(server.pem).replace(b"\n", b"\r\n"),
        "mismatched.pem": text(client.key) + text(server.certificate),
        "cut.pem": text(server.pem)[:-100],
        "cut.p12": text(server.pkcs12)[:-100],
        "empty.pem": b"",
        "huge.pem": b"\n" * (4 * 1024 * 1024 + 1),
        "cut.jks": text(authority.jks)[:-1],
        "no-extension": text(authority.jks),
        "store.bcfks": text(server.pkcs12),
        "it's.jceks": bytes.fromhex("cececece 00000002 00000000"),
    }
    for name, contents in files.items():
        (folder / name).write_bytes(contents)
    secret = f"pass:{PASSWORD}"
    openssl("pkcs12", "-export", "-legacy", "-in", server.pem, "-passout", secret, "-out", folder / "rc2.p12")
    openssl("pkcs12", "-export", "-in", server.pem, "-passout", "pass:", "-out", folder / "open.p12")
    openssl("pkcs12", "-export", "-nokeys", "-in", authority.pem, "-passout", secret, "-out", folder / "unmarked.p12")
    openssl("ec", "-aes128", "-in", server.key, "-passout", secret, "-out", folder / "traditional.key")


if __name__ == "__main__":
    main(Path(sys.argv[1]), *sys.argv[2:])
