"""What the tests of DIGEST-MD5 and of Kerberos share."""

import re

from harness.sale import Shop
from harness.stores import STORES
from programs import run
from securing import JAAS_KEY, LOGIN_MODULE
from serving import Load

STEPS = ["quorum.auth.enableSasl", "quorum.auth.learnerRequireSasl", "quorum.auth.serverRequireSasl"]
REQUIRED = dict.fromkeys(STEPS, "true")


def password_section(section, **options):
    lines = "".join(f'\n  {key}="{value}"' for key, value in options.items())
    return f"{section} {{\n  {LOGIN_MODULE} required{lines};\n}};\n"


def peer_sections(password="peer-secret", accepted="peer-secret"):
    return (password_section("QuorumServer", user_peer=accepted) +
            password_section("QuorumLearner", username="peer", password=password))


def give_jaas(server, text):
    (server.home / "jaas.conf").write_text(text)
    server.configure({JAAS_KEY: server.home / "jaas.conf"})


def whoami(paddock, address, *options, **environment):
    """The SASL identity that the shell gets, None if it gets none, or else its complaint."""
    done = run(paddock, "shell", "--server", address, *options, "whoami", **environment)
    found = re.search(r"^sasl: (.*)", done.stdout, re.MULTILINE)
    return done.stderr if done.returncode else found and found[1]


def switch_on_under_load(ensemble):
    """ZooKeeper's three rolling restarts, in which no client of another server loses its connection."""
    ensemble.start()
    with Load(ensemble.servers) as load:
        for step in STEPS:
            for server in ensemble.servers:
                others = [other for other in ensemble.servers if other is not server]
                drops = load.drops(others)
                server.stop()
                server.configure({step: "true"})
                ensemble.start()
                load.progress()
                assert load.drops(others) == drops
    assert not any("SASL login failed" in server.output() or "did not log in" in server.output()
                   for server in ensemble.servers)


def sell_one(sale, address, *options):
    with STORES["sqlite"]() as store, Shop(sale, store.url, address) as shop:
        shop.stock(1, 1)
        return shop.serve(*options).buy(1).status
