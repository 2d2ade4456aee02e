"""The default transport: HTTP, TLS, signing and address rotation by the AWS Common Runtime.

It uses the CRT's connections rather than its S3 client, which would hold a second copy of each body and
retry on its own terms.
"""

import ctypes
import os
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future, wait
from functools import cache
from typing import Any
from urllib.parse import urlsplit

from awscrt import http, io
from awscrt.exceptions import AwsCrtError

from efsync.stores.context import StoreContext
from efsync.stores.s3.config import Endpoint, Keys
from efsync.stores.s3.signing import Signer
from efsync.stores.s3.sockets import disable_nagle, refuse_untrusted
from efsync.stores.s3.transport import (
    CONNECT_SECONDS,
    TIMED_OUT,
    TOO_LONG,
    CertificateError,
    ConnectError,
    IdleConnections,
    NetworkError,
    Request,
    Response,
    Streamed,
    Transport,
)

_POLL_SECONDS = 0.25


class _EventLoop:
    """One thread: its callbacks need the GIL, so the other cores are for other processes."""

    def __init__(self) -> None:
        group = io.EventLoopGroup(1)
        self.bootstrap = io.ClientBootstrap(group, io.DefaultHostResolver(group))
        self._has_thread_state = False

    def keep_thread_state(self) -> None:
        """Call from a callback.

        CPython makes and frees a thread state, with an mmap, for each call from a foreign thread: here
        for each 16 KiB. One Ensure that is never released keeps the state.
        """
        if not self._has_thread_state:
            self._has_thread_state = True
            ctypes.pythonapi.PyGILState_Ensure()


@cache
def _event_loop(process: int) -> _EventLoop:
    """By process, as the thread does not survive a fork."""
    return _EventLoop()


class _Exchange:
    """One request's two bodies. The CRT's event loop calls it, so it only ever touches memory."""

    def __init__(self, loop: _EventLoop, connection: Any, request: Request) -> None:
        assert not isinstance(request.body, Streamed), "reading a file would block the event loop"
        self.connection = connection
        self.stream: Any = None
        self._loop = loop
        self._body = memoryview(request.body or b"")
        self._into = request.into
        self._timeout = request.timeout
        self._progress = (0, time.monotonic())
        self._pieces: list[bytes] = []
        self._headers: list[tuple[str, str]] = []
        self.status = self.sent = self.received = 0
        self.overflowed = False

    def readinto(self, view: memoryview) -> int:
        piece = self._body[self.sent : self.sent + len(view)]
        view[: len(piece)] = piece
        self.sent += len(piece)
        return len(piece)

    read = readinto  # awscrt wants the name to exist, and then calls readinto

    def seek(self, offset: int, whence: int) -> None:
        self.sent = offset

    def on_response(self, status_code: int, headers: list[tuple[str, str]], **_: object) -> None:
        self._loop.keep_thread_state()
        self.status, self._headers = status_code, headers
        if status_code >= 300:
            self._into = None

    def on_body(self, chunk: bytes, http_stream: object) -> None:
        start, into = self.received, self._into
        self.received = end = start + len(chunk)
        if into is None:
            self._pieces.append(chunk)
        elif end <= len(into):
            into[start:end] = chunk
        elif not self.overflowed:
            self.overflowed = True
            self.connection.close()

    def has_stalled(self) -> bool:
        if self.sent + self.received != self._progress[0]:
            self._progress = (self.sent + self.received, time.monotonic())
        return time.monotonic() - self._progress[1] > self._timeout

    def close(self) -> None:
        self._into = memoryview(b"")  # the buffer is about to serve another attempt
        self.connection.close()

    def response(self) -> Response:
        headers = {name.lower(): value for name, value in self._headers}
        return Response(self.status, headers, b"".join(self._pieces), self.received)


class CrtTransport(Transport):
    fan_out = 16

    def __init__(self, endpoint: Endpoint, context: StoreContext) -> None:
        super().__init__(endpoint, context)
        url = urlsplit(endpoint.url)
        self._host = url.hostname or ""
        self._port = url.port or (443 if url.scheme == "https" else 80)
        self._tls = self._tls_options() if url.scheme == "https" else None
        self._socket = io.SocketOptions()
        self._socket.connect_timeout_ms = int(1000 * min(CONNECT_SECONDS, context.options.timeout))
        self._loop = _event_loop(os.getpid())
        self._has_connected = False
        self._idle: IdleConnections[Any] = IdleConnections()
        self._signer = Signer(endpoint)

    def _tls_options(self) -> Any:
        options = io.TlsContextOptions()
        options.verify_peer = bool(self.endpoint.verify)
        if isinstance(self.endpoint.verify, str):
            options.override_default_trust_store_from_path(None, self.endpoint.verify)
        connection_options = io.ClientTlsContext(options).new_connection_options()
        connection_options.set_server_name(self._host)
        return connection_options

    def send(self, request: Request, keys: Keys | None) -> Response:
        [connection] = self._connections(1)
        return self._finish(self._begin(connection, request, keys))

    def send_all(self, requests: Sequence[Request], keys: Keys | None) -> list[Response | None]:
        connections, exchanges = self._connections(len(requests)), []
        responses: list[Response | None] = []
        try:
            for request in requests:
                exchanges.append(self._begin(connections.pop(), request, keys))
            while exchanges:  # the last first, as the others are then done too, and the thread sleeps once
                try:
                    responses.append(self._finish(exchanges.pop()))
                except NetworkError:
                    responses.append(None)
        finally:
            for unfinished in (*connections, *exchanges):
                unfinished.close()
        return responses[::-1]

    def _begin(self, connection: Any, request: Request, keys: Keys | None) -> _Exchange:
        exchange = _Exchange(self._loop, connection, request)
        try:
            message = self._signer.message(request, keys, exchange if request.body else None)
            exchange.stream = connection.request(message, exchange.on_response, exchange.on_body)
            exchange.stream.activate()
        except (AwsCrtError, RuntimeError) as error:
            exchange.close()
            raise NetworkError(_reason(error)) from None
        return exchange

    def _finish(self, exchange: _Exchange) -> Response:
        stream, exchange.stream = exchange.stream, None  # it refers back, and a cycle would hold the buffer
        try:
            self._await(stream.completion_future, exchange.has_stalled)
        except BaseException as error:
            exchange.close()
            if not isinstance(error, AwsCrtError | RuntimeError):
                raise
            if exchange.status < 400:  # else it refused before it had the whole body, and hung up
                raise NetworkError(TOO_LONG if exchange.overflowed else _reason(error)) from None
        else:
            self._idle.keep(exchange.connection)
        if exchange.overflowed:
            raise NetworkError(TOO_LONG)
        return exchange.response()

    def _await(self, done: Future[Any], has_stalled: Callable[[], bool]) -> Any:
        while True:
            try:
                return done.result(_POLL_SECONDS)
            except TimeoutError:
                self.context.checkpoint()
            if has_stalled():
                raise NetworkError(TIMED_OUT)

    def _connections(self, count: int) -> list[Any]:
        found = [connection for _ in range(count) if (connection := self._idle.take())]
        return found if len(found) == count else found + self._connect(count - len(found))

    def _connect(self, count: int) -> list[Any]:
        arguments = self._host, self._port, self._loop.bootstrap, self._socket, self._tls
        openings = [http.HttpClientConnection.new(*arguments) for _ in range(count)]
        verify, deadline = self.endpoint.verify, time.monotonic() + 3 * CONNECT_SECONDS
        if self._tls and verify and not self._has_connected and wait(openings[:1], 1.0).not_done:
            refuse_untrusted(self._host, self._port, verify if isinstance(verify, str) else None)
        try:
            opened = [self._await(opening, lambda: time.monotonic() > deadline) for opening in openings]
        except (AwsCrtError, RuntimeError, NetworkError) as error:
            name = getattr(error, "name", "")
            untrusted = "CERT" in name or "UNKNOWN_ROOT" in name or "HOST_NAME" in name
            raise (CertificateError if untrusted else ConnectError)(_reason(error)) from None
        disable_nagle(self._port)
        self._has_connected = True
        return opened

    def close(self) -> None:
        self._idle.close()


def _reason(error: BaseException) -> str:
    return str(getattr(error, "message", error)).rstrip(".")
