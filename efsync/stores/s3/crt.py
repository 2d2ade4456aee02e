"""The default transport: HTTP, TLS, signing and address rotation by the AWS Common Runtime.

It uses the CRT's connections rather than its S3 client, which would hold a second copy of each body and
retry on its own terms.
"""

import ctypes
import os
import time
from concurrent.futures import Future, wait
from functools import cache
from typing import Any
from urllib.parse import urlsplit

from awscrt import auth, http, io
from awscrt.exceptions import AwsCrtError

from efsync.checksums import Bytes
from efsync.stores.base import Setting
from efsync.stores.s3.config import Endpoint, Keys
from efsync.stores.s3.sockets import disable_nagle, refuse_untrusted
from efsync.stores.s3.transport import (
    CONNECT_SECONDS,
    TOO_LONG,
    UNSIGNED_PAYLOAD,
    CertificateError,
    ConnectError,
    NetworkError,
    Request,
    Response,
    Streamed,
    Transport,
)

_POLL_SECONDS = 0.25
_MAX_IDLE_SECONDS = 4.0  # S3 drops idle connections soon after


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

    def __init__(self, loop: _EventLoop, body: Bytes | None, into: memoryview | None) -> None:
        self._loop = loop
        self._body = memoryview(body or b"")
        self._into = into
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

    def on_body(self, chunk: bytes, http_stream: Any, **_: object) -> None:
        start, into = self.received, self._into
        self.received = end = start + len(chunk)
        if into is None:
            self._pieces.append(chunk)
        elif end <= len(into):
            into[start:end] = chunk
        elif not self.overflowed:
            self.overflowed = True
            http_stream.connection.close()

    def abandon(self) -> None:
        """The buffer is about to serve another attempt."""
        self._into = memoryview(b"")

    def response(self) -> Response:
        headers = {name.lower(): value for name, value in self._headers}
        return Response(self.status, headers, b"".join(self._pieces), self.received)


class CrtTransport(Transport):
    def __init__(self, endpoint: Endpoint, setting: Setting) -> None:
        super().__init__(endpoint, setting)
        url = urlsplit(endpoint.url)
        self._host, self._authority, self._base = url.hostname or "", url.netloc, url.path
        self._port = url.port or (443 if url.scheme == "https" else 80)
        self._tls = self._tls_options() if url.scheme == "https" else None
        self._socket = io.SocketOptions()
        self._socket.connect_timeout_ms = int(1000 * min(CONNECT_SECONDS, setting.options.timeout))
        self._loop = _event_loop(os.getpid())
        self._has_connected = False
        self._idle: list[tuple[Any, float]] = []
        self._signing: tuple[Keys | None, int, Any] = (None, 0, None)

    def _tls_options(self) -> Any:
        options = io.TlsContextOptions()
        options.verify_peer = bool(self.endpoint.verify)
        if isinstance(self.endpoint.verify, str):
            options.override_default_trust_store_from_path(None, self.endpoint.verify)
        connection_options = io.ClientTlsContext(options).new_connection_options()
        connection_options.set_server_name(self._host)
        return connection_options

    def send(self, request: Request, keys: Keys | None) -> Response:
        body = request.body
        assert not isinstance(body, Streamed), "reading a file would block the event loop"
        headers = [("host", self._authority), *request.headers.items()]
        if body is not None:
            headers.append(("content-length", str(len(body))))
        exchange = _Exchange(self._loop, body, request.into)
        target = self._base + request.target
        message = http.HttpRequest(
            request.method,
            target if target[:1] == "/" else "/" + target,
            http.HttpHeaders(headers),
            exchange if body else None,
        )
        if keys:
            auth.aws_sign_request(message, self._signing_config(keys)).result()
        connection = self._connection()
        try:
            stream = connection.request(message, exchange.on_response, exchange.on_body)
            stream.activate()
            self._await(stream.completion_future, exchange, request.timeout)
        except BaseException as error:
            exchange.abandon()
            connection.close()
            if not isinstance(error, AwsCrtError | RuntimeError):
                raise
            if exchange.status < 400:  # else it refused before it had the whole body, and hung up
                raise NetworkError(TOO_LONG if exchange.overflowed else _reason(error)) from None
        else:
            self._idle.append((connection, time.monotonic()))
        if exchange.overflowed:
            raise NetworkError(TOO_LONG)
        return exchange.response()

    def _await(self, done: Future[Any], exchange: _Exchange, timeout: float) -> None:
        progress, deadline = 0, time.monotonic() + timeout
        while True:
            try:
                done.result(_POLL_SECONDS)
                return
            except TimeoutError:
                self.setting.checkpoint()
            if exchange.sent + exchange.received != progress:
                progress, deadline = exchange.sent + exchange.received, time.monotonic() + timeout
            elif time.monotonic() > deadline:
                raise NetworkError(f"timed out after {timeout:g} s without progress")

    def _signing_config(self, keys: Keys) -> Any:
        """A config carries the time of signing, so it serves for one second."""
        known, second, config = self._signing
        if known is not keys or second != int(time.time()):
            config = auth.AwsSigningConfig(
                credentials_provider=auth.AwsCredentialsProvider.new_static(*keys[:3]),
                region=self.endpoint.region,
                service="s3",
                use_double_uri_encode=False,
                should_normalize_uri_path=False,
                signed_body_value=UNSIGNED_PAYLOAD,
                signed_body_header_type=auth.AwsSignedBodyHeaderType.X_AMZ_CONTENT_SHA_256,
            )
            self._signing = (keys, int(time.time()), config)
        return config

    def _connection(self) -> Any:
        try:
            while True:
                connection, idle_since = self._idle.pop()
                if time.monotonic() - idle_since < _MAX_IDLE_SECONDS and connection.is_open():
                    return connection
                connection.close()
        except IndexError:
            pass
        opening = http.HttpClientConnection.new(
            self._host, self._port, self._loop.bootstrap, self._socket, self._tls
        )
        verify = self.endpoint.verify
        if self._tls and verify and not self._has_connected and wait([opening], 1.0).not_done:
            refuse_untrusted(self._host, self._port, verify if isinstance(verify, str) else None)
        try:
            self._await(opening, _Exchange(self._loop, None, None), 3 * CONNECT_SECONDS)
            disable_nagle(self._port)
            self._has_connected = True
            return opening.result()
        except (AwsCrtError, RuntimeError, NetworkError) as error:
            name = getattr(error, "name", "")
            untrusted = "CERT" in name or "UNKNOWN_ROOT" in name or "HOST_NAME" in name
            raise (CertificateError if untrusted else ConnectError)(_reason(error)) from None

    def close(self) -> None:
        while self._idle:
            self._idle.pop()[0].close()


def _reason(error: BaseException) -> str:
    return str(getattr(error, "message", error)).rstrip(".")
