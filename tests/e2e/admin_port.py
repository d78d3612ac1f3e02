"""Asking a server's HTTP ports."""

import base64
import http.client
import json
from contextlib import closing

from harness import HOST

ADMIN = {"admin.enableServer": "true"}


def fetch(port, path, method="GET", body=None, headers=None, source=HOST):
    """The response, with its body in `text`."""
    with closing(http.client.HTTPConnection(HOST, port, 60, (source, 0))) as connection:
        connection.request(method, path, body, headers or {})
        response = connection.getresponse()
        response.text = response.read().decode()
        return response


def command(server, name):
    response = fetch(server.admin_port, f"/commands/{name}")
    assert (response.status, response.headers.get_content_type()) == (200, "application/json"), name
    return json.loads(response.text)


def samples(port):
    lines = fetch(port, "/metrics").text.splitlines()
    return {name: float(value) for name, value in (line.rsplit(" ", 1) for line in lines if line[0] != "#")}


def post(server, name, body, headers=None, source=HOST):
    return fetch(server.admin_port, f"/console/api/{name}", "POST", body,
                 {"Content-Type": "application/json", **(headers or {})}, source)


def seen(server, path):
    """The arguments with which a write names the node as it is now."""
    stat = call(server, "node", path=path)["stat"]
    return {"path": path, "czxid": stat["czxid"], "version": stat["version"]}


def call(server, name, **arguments):
    """One of the console's calls. Bytes go as Base64."""
    response = post(server, name, json.dumps(arguments, default=lambda data: base64.b64encode(data).decode()))
    assert response.status == 200, response.text
    return json.loads(response.text)
