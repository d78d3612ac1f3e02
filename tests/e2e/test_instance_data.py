"""How `paddock discover` and libpaddock read an instance's data, as other languages and frameworks write it."""

import json

import pytest

pytest_plugins = ["actors"]
pytestmark = pytest.mark.asan

LOAD_MAX = 2**63 - 1
# Jansson refuses each of these.
ODD_VALUES = [rb'"a\u0000b"', rb'{"\u0000":1}', b"9223372036854775808", b"-1" + b"0" * 400, b"1e999", rb'"\ud83d"',
              b"NaN", b'"caf\xe9"', b"[" * 5000 + b"]" * 5000]


@pytest.fixture
def read(cli, unique_path):
    """For each of these data: the address, port and load that `discover` finds, or None if it is left out."""
    def run(*all_data):
        for number, data in enumerate(all_data):
            cli.zk.create(f"{unique_path}/{number}", data, makepath=True)
        found = {int(each["id"]): (each["address"], each["port"], each["load"])
                 for each in json.loads(cli.run("discover", "--json", unique_path)[1])}
        cli.zk.delete(unique_path, recursive=True)
        return [found.get(number) for number in range(len(all_data))]
    return run


def spring(address, metadata):
    payload = {"@class": "org.springframework.cloud.zookeeper.discovery.ZookeeperInstance", "id": "application-1",
               "name": "web", "metadata": metadata}
    return json.dumps({"name": "web", "id": address, "address": address, "port": 80, "sslPort": None,
                       "payload": payload, "serviceType": "DYNAMIC"}).encode()


def test_spring_clouds_status_is_judged_as_its_load_balancer_does(read):
    serving = [None, {}, *({"instance_status": status} for status in ["UP", "up", "", " \t", None])]
    resting = [{"instance_status": status} for status in ["OUT_OF_SERVICE", "DOWN", "STARTING", "UP ", "UP\0", 0]]
    assert read(*(spring("h", metadata) for metadata in serving)) == [("h", 80, 0)] * len(serving)
    assert read(*(spring("h", metadata) for metadata in resting)) == [None] * len(resting)


def test_a_pick_follows_the_status(cli, unique_path):
    for name, status in [("a", "UP"), ("b", "OUT_OF_SERVICE")]:
        cli.zk.create(f"{unique_path}/{name}", spring(name, {"instance_status": status}), makepath=True)
    picker = cli.start("discover", "--watch", "--pick", unique_path)
    assert picker.line() == "a:80"
    cli.zk.set(f"{unique_path}/a", spring("a", {"instance_status": "OUT_OF_SERVICE"}))
    assert picker.line() == ""
    cli.zk.set(f"{unique_path}/b", spring("b", {"instance_status": "UP"}))
    assert picker.line() == "b:80"


def test_odd_values_in_other_members_change_nothing(read):
    assert read(*(b'{"payload":%s,"address":"h","port":80,"load":3}' % odd for odd in ODD_VALUES)) == [
        ("h", 80, 3)] * len(ODD_VALUES)
    assert read(*(b'{"payload":%s,"enabled":false}' % odd for odd in ODD_VALUES)) == [None] * len(ODD_VALUES)


def test_members_as_people_and_programs_write_them(read):
    cases = {
        b'\xef\xbb\xbf{\r\n "address" : "h" ,\r\n "port" : 80\r\n}\r\n': ("h", 80, 0),
        b'{"address":"h","port":80}\0': ("h", 80, 0),
        b'{"address":"h","port":"80","load":"3"}': ("h", 80, 3),
        b'{"address":"h","port":80.0,"load":2.5}': ("h", 80, 3),
        b'{"address":"h","enabled":"false"}': None,
        rb'{"\u0061ddress":"\u4e3b","port":1,"port":80}': ("主", 80, 0),
        rb'{"note":"\\\",\"port\":1}","payload":{"port":2},"ports":3,"address":"h"}': ("h", None, 0),
        rb'{"address":"h\u0000.example","port":80}': (None, 80, 0),
        b'{"address":"h","port":18446744073709551696,"load":9223372036854775808}': ("h", None, LOAD_MAX),
        b'{"load":9007199254740993}': (None, None, 2**53 + 1),
        b'{"load":1e999}': (None, None, LOAD_MAX),
        b'{"load":-1e999}': (None, None, 0),
        b"18446744073709551616\n": (None, None, LOAD_MAX),
        b"10.5": (None, None, 0),
        b'{"address":"h","port":80': (None, None, 0),
        b'{"address":"h"} and more': (None, None, 0),
    }
    assert dict(zip(cases, read(*cases))) == cases


def test_setting_the_load_keeps_the_other_members_byte_for_byte(stage, observer, unique_path):
    actor = stage.actor()
    odd = r'"id":18446744073709551615,"note":"\u0000","price":0.10'
    for number, (before, after) in enumerate([("{%s}" % odd, '{%s,"load":7}' % odd), ("{}", '{"load":7}'),
                                              ('{"load":1e999,%s}' % odd, '{"load":7,%s}' % odd), ("12", "7")]):
        path = f"{unique_path}/{number}"
        actor("set_load", actor.one("register", path, before), 7)
        assert observer.get(path)[0].decode() == after
