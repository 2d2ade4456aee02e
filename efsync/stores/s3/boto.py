"""The transport in pure Python: boto3's own signer and HTTP session."""

import os
import socket
import warnings
from typing import Any
from urllib.parse import urlsplit

import urllib3.exceptions
from botocore import auth, exceptions
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials
from botocore.httpsession import URLLib3Session

from efsync.config.options import MAX_PARALLEL
from efsync.core import checksums
from efsync.core.errors import ItemError
from efsync.core.quantities import MIB
from efsync.stores.context import StoreContext
from efsync.stores.s3.config import Endpoint, Keys
from efsync.stores.s3.transport import (
    CONNECT_SECONDS,
    DROPPED,
    TIMED_OUT,
    Body,
    CertificateError,
    ConnectError,
    NetworkError,
    Request,
    Streamed,
    Transport,
)

_BROKEN = (exceptions.BotoCoreError, urllib3.exceptions.HTTPError, OSError)
_CANNOT_CONNECT = (
    exceptions.EndpointConnectionError,
    exceptions.ConnectTimeoutError,
    exceptions.ProxyConnectionError,
)


class _Body:
    def __init__(self, raw: Any, context: StoreContext) -> None:
        raw.enforce_content_length = True
        self._raw = raw
        self._context = context

    def _read(self, most: int) -> bytes:
        self._context.checkpoint()
        try:
            chunk: bytes = self._raw.read(most, decode_content=False)
        except _BROKEN as error:
            raise _translated(error) from None
        return chunk

    def fill(self, view: memoryview) -> int:
        filled = 0
        while filled < len(view) and (chunk := self._read(min(MIB, len(view) - filled))):
            view[filled : filled + len(chunk)] = chunk
            filled += len(chunk)
        return filled

    def save(self, descriptor: int, offset: int, length: int, algorithm: str) -> tuple[int, int]:
        saved = crc = 0
        while saved < length and (chunk := memoryview(self._read(min(MIB, length - saved)))):
            crc = checksums.crc(algorithm, chunk, crc) if algorithm else 0
            while chunk:
                written = os.pwrite(descriptor, chunk, offset + saved)
                saved, chunk = saved + written, chunk[written:]
        return saved, crc

    def rest(self) -> bytes:
        return b"".join(iter(lambda: self._read(MIB), b""))

    def close(self) -> None:
        self._raw.close()  # spares the connection if the reply was read to its end
        self._raw.release_conn()


class BotoTransport(Transport):
    def __init__(self, endpoint: Endpoint, context: StoreContext) -> None:
        super().__init__(endpoint, context)
        self._sessions: dict[float, Any] = {}  # by timeout, which botocore fixes for a session
        if not endpoint.verify:
            warnings.filterwarnings("ignore", category=urllib3.exceptions.InsecureRequestWarning)

    def _session(self, timeout: float) -> Any:
        if timeout not in self._sessions:
            self._sessions[timeout] = URLLib3Session(
                verify=self.endpoint.verify,
                proxies=dict.fromkeys(("http", "https"), self.endpoint.proxy) if self.endpoint.proxy else {},
                timeout=(min(CONNECT_SECONDS, timeout), timeout),
                max_pool_connections=MAX_PARALLEL,
                socket_options=[(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)],
            )
        return self._sessions[timeout]

    def start(self, request: Request, keys: Keys | None) -> tuple[int, dict[str, str], Body]:
        body, is_relayed = request.body, self.endpoint.proxy and self.endpoint.url.startswith("http:")
        if is_relayed and {".", ".."} & set(request.target.partition("?")[0].split("/")):
            # urllib3 would resolve such segments, and so name another object.
            raise ItemError("the boto3 transport cannot send a key with '.' or '..' through an http proxy")
        url = urlsplit(self.endpoint.url + request.target)
        # An empty path is sent as a slash, so it must be signed as one.
        message = AWSRequest(
            request.method, url._replace(path=url.path or "/").geturl(), dict(request.headers)
        )
        if keys:
            self._sign(message, keys, request.payload)
        elif isinstance(body, Streamed):
            message.headers["x-amz-content-sha256"] = body.payload
        prepared = message.prepare()
        prepared.stream_output = True
        # They were signed as UTF-8, and http.client would send text as Latin-1.
        prepared.headers.update({name: value.encode() for name, value in request.headers.items()})
        if body is not None:
            prepared.headers["Content-Length"] = str(request.length)
        failures: list[BaseException] = []
        prepared.body = _guarded(body, failures) if isinstance(body, Streamed) else body
        try:
            raw = self._session(request.timeout).send(prepared).raw
        except _BROKEN as error:
            if failures:  # the source failed, not the network
                raise failures[0] from None
            raise _translated(error) from None
        # http.client reads a header as Latin-1, where servers send UTF-8.
        headers = {k.lower(): v.encode("latin-1").decode(errors="replace") for k, v in raw.headers.items()}
        return raw.status, headers, _Body(raw, self.context)

    def _sign(self, message: Any, keys: Keys, payload: str) -> None:
        credentials, region = Credentials(*keys[:3]), self.endpoint.region
        if keys.token_header == "x-amz-s3session-token":
            signer = auth.S3ExpressAuth(credentials, self.endpoint.signing_name, region, identity_cache=None)
        else:
            signer = auth.S3SigV4Auth(credentials, self.endpoint.signing_name, region)
        signer.payload = lambda request: payload
        signer.add_auth(message)

    def close(self) -> None:
        for session in self._sessions.values():
            session.close()


def _guarded(body: Streamed, failures: list[BaseException]) -> Any:
    try:
        yield from body.produce()
    except Exception as error:
        failures.append(error)
        raise


def _translated(error: Exception) -> NetworkError:
    if isinstance(error, exceptions.SSLError) and "CERTIFICATE_VERIFY_FAILED" in str(error):
        return CertificateError("its certificate is not trusted")
    if isinstance(error, _CANNOT_CONNECT):
        return ConnectError("timed out" if "timeout" in str(error) else "connection refused or host unknown")
    if isinstance(error, exceptions.ReadTimeoutError | urllib3.exceptions.TimeoutError):
        return NetworkError(TIMED_OUT)
    return NetworkError(DROPPED)
