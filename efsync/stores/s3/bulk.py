"""The transport for large bodies: the CRT signs, and http.client moves the bytes.

The CRT's binding copies a body three times, in a callback for each 16 KiB. Python's own sockets read and
write the caller's buffer, which takes less CPU time.
"""

import http.client
import random
import select
import socket
import ssl
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import Any
from urllib.parse import urlsplit

from efsync.core.checksums import Bytes
from efsync.core.quantities import MIB
from efsync.stores.context import StoreContext
from efsync.stores.s3.blocking import BlockingTransport
from efsync.stores.s3.config import Endpoint, Keys
from efsync.stores.s3.signing import Signer
from efsync.stores.s3.transport import (
    CONNECT_SECONDS,
    DROPPED,
    TIMED_OUT,
    Body,
    CertificateError,
    ConnectError,
    IdleConnections,
    NetworkError,
    Request,
    Streamed,
)


class _Reply(http.client.HTTPResponse):
    def __init__(self, sock: socket.socket, *arguments: Any, **keywords: Any) -> None:
        super().__init__(sock, *arguments, **keywords)
        if isinstance(sock, ssl.SSLSocket):
            # TLS gives 16 KiB a call, so the two layers of Python that this passes over add up.
            raw: Any = self.fp.raw
            raw.readinto = lambda view, read=sock.read: read(len(view), view)


class _Connection(http.client.HTTPConnection):
    response_class = _Reply
    auto_open = False

    def is_open(self) -> bool:
        """An idle connection has nothing to read, unless the server has hung up."""
        if self.sock is None:
            return False
        poll = select.poll()
        poll.register(self.sock, select.POLLIN)
        return not poll.poll(0)


class _Body:
    def __init__(
        self,
        connection: _Connection,
        reply: http.client.HTTPResponse,
        release: Callable[[_Connection], None],
        context: StoreContext,
    ) -> None:
        self._connection = connection
        self._reply = reply
        self._release = release
        self._context = context
        self._ended = False

    def fill(self, view: memoryview) -> int:
        filled = 0
        with _as_network_errors():
            while filled < len(view) and (got := self._reply.readinto(view[filled : filled + MIB])):
                self._context.checkpoint()
                filled += got
        if filled < len(view) and self._reply.length:
            raise NetworkError(DROPPED)
        self._ended = self._reply.isclosed()
        return filled

    def rest(self) -> bytes:
        with _as_network_errors():
            rest = self._reply.read()
        self._ended = True
        return rest

    def close(self) -> None:
        self._reply.close()
        (self._release if self._ended else _Connection.close)(self._connection)


class BulkTransport(BlockingTransport):
    def __init__(self, endpoint: Endpoint, context: StoreContext) -> None:
        super().__init__(endpoint, context)
        url = urlsplit(endpoint.url)
        self._host = url.hostname or ""
        self._port = url.port or (443 if url.scheme == "https" else 80)
        self._tls = _tls_context(endpoint.verify) if url.scheme == "https" else None
        self._signer = Signer(endpoint)
        self._idle: IdleConnections[_Connection] = IdleConnections()

    def start(self, request: Request, keys: Keys | None) -> tuple[int, Iterable[tuple[str, str]], Body]:
        message, body = self._signer.message(request, keys), request.body
        connection = self._idle.take() or self._connect()
        try:
            connection.sock.settimeout(request.timeout)
            connection.putrequest(request.method, message.path, skip_host=True, skip_accept_encoding=True)
            for name, value in message.headers:
                connection.putheader(name, value.encode())
            pieces = body.produce() if isinstance(body, Streamed) else [body or b""]
            sent_whole = self._write(connection, pieces)
            with _as_network_errors():
                reply = connection.getresponse()
            if not sent_whole and reply.status < 400:  # else it refused early, and hung up
                reply.close()
                raise NetworkError(DROPPED)
        except BaseException:
            connection.close()
            raise
        release = self._idle.keep if sent_whole else _Connection.close
        return reply.status, reply.headers.items(), _Body(connection, reply, release, self.context)

    def _write(self, connection: _Connection, pieces: Iterable[Bytes]) -> bool:
        """False if the server hung up. An error of the source passes through as it is."""
        with _as_network_errors():
            connection.endheaders()
        for piece in pieces:
            rest = memoryview(piece)
            try:
                while rest:
                    self.context.checkpoint()
                    rest = rest[connection.sock.send(rest[:MIB]) :]
            except TimeoutError:
                raise NetworkError(TIMED_OUT) from None
            except OSError:
                return False
        return True

    def _connect(self) -> _Connection:
        connection = _Connection(self._host, self._port)
        try:
            plain = _open_socket(self._host, self._port, min(CONNECT_SECONDS, self.context.options.timeout))
            plain.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            plain.settimeout(self.context.options.timeout)
            connection.sock = self._tls.wrap_socket(plain, server_hostname=self._host) if self._tls else plain
        except ssl.SSLCertVerificationError as error:
            raise CertificateError(error.verify_message) from None
        except OSError as error:
            raise ConnectError(error.strerror or "timed out") from None
        return connection

    def close(self) -> None:
        self._idle.close()


def _open_socket(host: str, port: int, timeout: float) -> socket.socket:
    """To a random one of the host's addresses, as each of S3's carries only so much."""
    found = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
    *others, last = sorted(found, key=lambda choice: (choice[0] != found[0][0], random.random()))
    for choice in others:
        with suppress(OSError):
            return socket.create_connection((str(choice[4][0]), port), timeout)
    return socket.create_connection((str(last[4][0]), port), timeout)


def _tls_context(verify: str | bool) -> ssl.SSLContext:
    context, system = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT), ssl.get_default_verify_paths()
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN  # as in the CRT, any certificate of a bundle counts
    if isinstance(verify, str):
        context.load_verify_locations(verify)
    elif not verify:
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    elif system.cafile or system.capath:
        context.load_default_certs()
    else:  # a Python that was built for another system
        from botocore.httpsession import get_cert_path

        context.load_verify_locations(get_cert_path(True))
    return context


@contextmanager
def _as_network_errors() -> Iterator[None]:
    try:
        yield
    except (OSError, http.client.HTTPException) as error:
        raise NetworkError(TIMED_OUT if isinstance(error, TimeoutError) else DROPPED) from None
