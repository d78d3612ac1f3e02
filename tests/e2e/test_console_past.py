"""Browsing the tree as it was, in the console."""

import base64
import json
import time

import pytest
from kazoo.security import make_digest_acl
from selenium.webdriver.common.by import By
from selenium.webdriver.common.keys import Keys

from admin_port import call, post
from browser import PHONE
from console_fixtures import *  # noqa: F401, F403
from harness import wait_until


def test_a_deleted_subtree_is_browsed_from_its_history(server, zk, page, unique_path):
    zk.create(f"{unique_path}/<i>a%41/leaf", b"<b>old", makepath=True)
    zk.create(f"{unique_path}/closed", acl=[make_digest_acl("ann", "a", all=True)])
    zk.create(f"{unique_path}/lock", ephemeral=True)
    everything = zk.transaction()
    for name in ("/<i>a%41/leaf", "/<i>a%41", "/closed", "/lock", ""):
        everything.delete(unique_path + name)
    assert everything.commit() == [True] * 5
    page.open(server, "tree" + unique_path)
    page.sees("#node-problem", "no such node")
    page.click("#history-ask")
    page.click("#history li a", "Browse before")
    page.wait("#past-children .row", lambda rows: rows == ["<i>a%41 1", "closed no access", "lock"])
    page.sees("#past-notice", "This is the past: the tree as of zxid 0x")
    page.click("#past-children .row", "<i>a")
    page.click("#past-children .row", "leaf")
    page.sees("#past-data", "<b>old")
    page.sees("#past-acl", "world anyone")
    assert page.texts("main button") == ["Show", "Text", "Hex"]
    page.resize(PHONE)
    assert page.driver.execute_script("return document.documentElement.scrollWidth <= innerWidth")
    page.click("#past-crumbs a", unique_path[1:])
    page.click("#past-children .row", "closed")
    page.sees("#past-problem", "The ACL hides it")
    page.click("#past-notice a")
    page.sees("#node-problem", "no such node")


def test_the_moment_is_a_time_or_a_zxid(server, zk, page, unique_path):
    zk.create(unique_path, b"old")
    made = zk.exists(unique_path)
    second = made.ctime // 1000 + 1
    wait_until(lambda: time.time() > second + 0.1)
    changed = zk.set(unique_path, b"new")

    def choose(seconds):
        field = page.driver.find_element(By.NAME, "time")
        page.driver.execute_script("arguments[0].value = arguments[1]", field,
                                   time.strftime("%Y-%m-%dT%H:%M:%S", time.localtime(seconds)))
        page.click("#past-moment button")

    page.open(server, "tree" + unique_path)
    page.sees("#data", "new")
    page.click("#history-browse")
    page.sees("#past-notice", "Choose a time")
    choose(second)
    page.sees("#past-data", "old")
    for seconds, problem in ((second - 864000, "history reaches back to"), (second + 864000, "has not come yet")):
        choose(seconds)
        page.sees("#past-problem", problem)
    page.fill("[name=zxid]", hex(changed.mzxid) + Keys.ENTER)
    page.sees("#past-data", "new")
    page.driver.back()
    page.sees("#past-problem", "has not come yet")


def test_a_wide_node_is_listed_by_name_in_pages(server, zk, page, unique_path):
    zk.create(unique_path)
    names = sorted(f"{number * 7919 % 10007}" for number in range(6000))  # more than a page of the server's
    children = zk.transaction()
    for name in reversed(names):
        children.create(f"{unique_path}/{name}")
    children.commit()
    page.open(server, f"past/{hex(zk.exists(unique_path).pzxid)}{unique_path}")
    page.wait("#past-children .row", lambda rows: rows == names[:500])
    page.click("#past-next")
    page.wait("#past-children .row", lambda rows: rows == names[500:1000])
    page.fill("[name=from]", names[-3] + Keys.ENTER)
    page.wait("#past-children .row", lambda rows: rows == names[-3:])
    assert page.texts("#past-next") == []


@pytest.mark.asan
def test_the_past_obeys_acls_and_refuses_a_bad_moment(server, zk, unique_path):
    zk.create(f"{unique_path}/closed/hidden", b"secret", makepath=True)
    then = hex(zk.exists(f"{unique_path}/closed").pzxid)
    zk.set_acls(f"{unique_path}/closed", [make_digest_acl("ann", "a", all=True)])
    assert call(server, "past", path=unique_path, zxid=then, children=True) == {
        "children": [{"name": "closed", "denied": True}]}
    asked = {"path": f"{unique_path}/closed", "zxid": then, "children": True}
    assert call(server, "past", **asked) == {"error": "NoAuth"}
    assert [child["name"] for child in call(server, "past", **asked, login="ann:a")["children"]] == ["hidden"]
    node = call(server, "past", path=f"{unique_path}/closed/hidden", zxid=then, login="ann:a")
    assert (base64.b64decode(node["data"]), node["zxid"], node["stat"]["czxid"]) == (b"secret", then, then)
    at_root = call(server, "past", path="/", zxid=then, children=True)["children"]
    assert {"zookeeper", unique_path[1:]} <= {child["name"] for child in at_root}
    for moment in ({}, {"time": -1}, {"time": "1"}, {"time": 1.5}, {"zxid": "-0x1"}, {"zxid": 1}):
        assert post(server, "past", json.dumps({"path": "/", **moment})).status == 400
