"""A loopback server that a test scripts byte by byte, and a transport to aim at it."""

import contextlib
import select
import socket
import socketserver
import ssl
import threading
from typing import NamedTuple

import pytest

from efsync import native
from efsync.config.options import Options
from efsync.stores.context import StoreContext
from efsync.stores.s3.choice import open_transport
from efsync.stores.s3.config import Endpoint
from efsync.stores.s3.transport import Request

native_only = pytest.mark.skipif(not native.AVAILABLE, reason="needs the native extension")
GET = Request("GET", "/key", {}, None, None, 30)


def reply(status, body=b"", headers=None):
    fields = {"content-length": len(body), **(headers or {})}
    lines = [f"HTTP/1.1 {status} Status", *(f"{name}: {value}" for name, value in fields.items()), "", ""]
    return "\r\n".join(lines).encode() + body


OK = reply(200)


class Heard(NamedTuple):
    target: str
    headers: dict[str, str]
    body: bytes = b""


class Peer(socketserver.StreamRequestHandler):
    """One connection. The server's script gets it, and it is closed when the script returns."""

    @staticmethod
    def answering(answer):
        def script(peer):
            while peer.read_request():
                peer.send(answer)

        return script

    def handle(self):
        with contextlib.suppress(OSError):
            self.server.script(self)

    def read_head(self):
        """None once the client has hung up."""
        if not (first := self.rfile.readline().decode()):
            return None
        lines = iter(lambda: self.rfile.readline().decode().rstrip("\r\n"), "")
        fields = (line.partition(":") for line in lines)
        return Heard(first.split(" ")[1], {name.lower(): value.strip(" ") for name, _, value in fields})

    def read_request(self):
        """Only a whole request counts as heard."""
        if not (head := self.read_head()):
            return None
        length = int(head.headers.get("content-length", 0))
        heard = head._replace(body=self.rfile.read(length))
        if len(heard.body) < length:
            return None
        self.server.heard.append(heard)
        return heard

    def send(self, data):
        self.connection.sendall(data)

    def close(self):
        self.connection.shutdown(socket.SHUT_RDWR)

    def relay(self, upstream):
        other = {self.connection: upstream, upstream: self.connection}
        while True:
            for ready in select.select(list(other), [], [])[0]:
                if not (data := ready.recv(1 << 16)):
                    return
                other[ready].sendall(data)


class _Server(socketserver.ThreadingTCPServer):
    request_queue_size = 256

    def __init__(self, script, identity):
        super().__init__(("127.0.0.1", 0), Peer)
        self.script, self.heard, self.connections = script, [], 0
        self.url = f"{'https' if identity else 'http'}://127.0.0.1:{self.server_address[1]}"
        self._tls = identity and ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        if identity:
            self._tls.load_cert_chain(*identity)

    def get_request(self):
        connection, address = super().get_request()
        self.connections += 1
        if self._tls:  # the connection's own thread shakes hands, at its first read
            connection = self._tls.wrap_socket(connection, server_side=True, do_handshake_on_connect=False)
        return connection, address


@contextlib.contextmanager
def serving(script=None, identity=None):
    """By default it answers each request with 200. `identity` is a certificate's file and its key's."""
    with _Server(script or Peer.answering(OK), identity) as server:
        thread = threading.Thread(target=server.serve_forever, args=(0.01,))
        thread.start()
        try:
            yield server
        finally:
            server.shutdown()
            thread.join()


def opened(kind, url, verify=True, **fields):
    endpoint = Endpoint("bucket", url, "eu-west-3", url, None, verify, 1, None, None)._replace(**fields)
    return contextlib.closing(open_transport(endpoint, StoreContext(Options(transport=kind))))
