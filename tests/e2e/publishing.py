"""Where an authority publishes its revocation lists and OCSP answers, and a client that asks a server over TLS."""

import socket
import ssl
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from harness import HOST


class Publisher(ThreadingHTTPServer):
    """Answers with the bytes that put() gave a path, once `open` is set. With an identity it speaks HTTPS."""

    def __init__(self, identity=None):
        super().__init__((HOST, 0), Handler)
        self.pages, self.asked, self.open = {}, [], threading.Event()
        self.scheme = "https" if identity else "http"
        if identity:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(identity.pem)
            self.socket = context.wrap_socket(self.socket, server_side=True)
        self.open.set()
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def url(self, name):
        return f"{self.scheme}://{HOST}:{self.server_port}/{name}"

    def put(self, name, contents):
        self.pages[f"/{name}"] = contents
        return self.url(name)

    def server_close(self):
        self.open.set()
        self.shutdown()
        super().server_close()


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.asked.append(self.path[1:])
        self.server.open.wait(60)
        page = self.server.pages.get(self.path)
        self.send_response(404 if page is None else 200)
        self.send_header("Content-Length", str(len(page or b"")))
        self.end_headers()
        self.wfile.write(page or b"")

    do_POST = do_GET

    def log_message(self, *_):
        pass


def tls_context(authority, identity=None):
    context = authority.client_context()
    if identity:
        context.load_cert_chain(identity.pem)
    return context


def tls_socket(port, authority, identity=None):
    return tls_context(authority, identity).wrap_socket(socket.create_connection((HOST, port), 60),
                                                        server_hostname=HOST)


def is_served(port, authority, identity=None):
    try:
        with tls_socket(port, authority, identity) as connection:
            connection.sendall(b"ruok")
            return connection.recv(4) == b"imok"
    except (ssl.SSLError, ConnectionError):
        return False
