"""The transport in pure Python: boto3's signer, over urllib3 and OpenSSL."""

import os
import socket
import ssl
import warnings
from contextlib import suppress
from typing import Any
from urllib.parse import urlsplit

import urllib3
from botocore import auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials
from urllib3 import exceptions
from urllib3.connection import HTTPConnection, HTTPSConnection

from efsync.config.options import MAX_PARALLEL
from efsync.core import checksums
from efsync.core.errors import ItemError, UsageError
from efsync.core.quantities import MIB
from efsync.stores.context import StoreContext
from efsync.stores.s3 import trust
from efsync.stores.s3.config import SESSION_TOKEN, Endpoint, Keys
from efsync.stores.s3.dial import dial
from efsync.stores.s3.transport import (
    CONNECT_SECONDS,
    DROPPED,
    TIMED_OUT,
    USER_AGENT,
    Body,
    CertificateError,
    ConnectError,
    NetworkError,
    Request,
    Streamed,
    Transport,
    split_proxy,
)

_BROKEN = (exceptions.HTTPError, OSError)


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


class _Signer(auth.S3SigV4Auth):  # type: ignore[misc]
    """Takes the body's hash from the request, where botocore would read the body."""

    def payload(self, request: Any) -> Any:
        return request.context["payload"]


class _SessionSigner(_Signer, auth.S3ExpressAuth):  # type: ignore[misc]
    pass


class _Connection(HTTPConnection):
    def _new_conn(self) -> socket.socket:
        """urllib3's own would wait out the timeout of one dead address after another."""
        assert isinstance(self.timeout, int | float)
        try:
            return dial(self.host, self.port, self.timeout)
        except OSError as error:
            whose = "its proxy does not answer: " if self.proxy else ""
            cause = "its host name is unknown" if isinstance(error, socket.gaierror) else error.strerror
            raise ConnectError(f"{whose}{cause or error}") from None


class _SecureConnection(_Connection, HTTPSConnection):
    pass


def _tls_context(verify: str | bool) -> ssl.SSLContext:
    context, bundles = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT), trust.bundles(verify)
    if bundles is None:
        warnings.filterwarnings("ignore", category=exceptions.InsecureRequestWarning)
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        return context
    # As for rustls, any certificate in a bundle is trusted, whether or not it is a root.
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    for path in bundles:
        with suppress(OSError):  # a directory of certificates may hold other files too
            context.load_verify_locations(path)
    if not context.cert_store_stats()["x509"]:
        raise UsageError(f"the CA bundle {', '.join(bundles[:3]) or verify} holds no PEM certificate")
    return context


def _open_pool(endpoint: Endpoint) -> Any:
    is_secure = endpoint.url.startswith("https:")
    proxy, authorization = split_proxy(endpoint.proxy) if endpoint.proxy else ("", None)
    tls = _tls_context(endpoint.verify) if is_secure or proxy.startswith("https:") else None
    settings: dict[str, Any] = {"maxsize": MAX_PARALLEL, "ssl_context": tls}
    settings["cert_reqs"] = ssl.CERT_REQUIRED if endpoint.verify else ssl.CERT_NONE
    manager: urllib3.PoolManager
    if proxy:
        headers = {"Proxy-Authorization": authorization} if authorization else {}
        manager = urllib3.ProxyManager(proxy, proxy_headers=headers, proxy_ssl_context=tls, **settings)
    else:
        manager = urllib3.PoolManager(**settings)
    pool: Any = manager.connection_from_url(endpoint.url)
    pool.ConnectionCls = _SecureConnection if pool.scheme == "https" else _Connection
    return pool


class BotoTransport(Transport):
    def __init__(self, endpoint: Endpoint, context: StoreContext) -> None:
        super().__init__(endpoint, context)
        self._pool = _open_pool(endpoint)
        self._is_relayed = bool(endpoint.proxy) and endpoint.url.startswith("http:")

    def start(self, request: Request, keys: Keys | None) -> tuple[int, dict[str, str], Body]:
        if self._is_relayed and {".", ".."} & set(request.target.partition("?")[0].split("/")):
            # urllib3 would resolve such segments, and so name another object.
            raise ItemError("the boto3 transport cannot send a key with '.' or '..' through an http proxy")
        url = urlsplit(self.endpoint.url + request.target)
        url = url._replace(path=url.path or "/")  # an empty path is sent as a slash, and must be signed so
        failures: list[BaseException] = []
        try:
            raw = self._pool.urlopen(
                request.method,
                url.geturl() if self._is_relayed else url.path + (url.query and "?" + url.query),
                _guarded(request.body, failures) if isinstance(request.body, Streamed) else request.body,
                self._headers(request, url.geturl(), keys),
                timeout=urllib3.Timeout(connect=min(CONNECT_SECONDS, request.timeout), read=request.timeout),
                retries=False,
                assert_same_host=False,
                preload_content=False,
                decode_content=False,
            )
        except _BROKEN as error:
            if failures:  # the source failed, not the network
                raise failures[0] from None
            raise _translated(error) from None
        # http.client reads a header as Latin-1, where servers send UTF-8.
        headers = {k.lower(): v.encode("latin-1").decode(errors="replace") for k, v in raw.headers.items()}
        return raw.status, headers, _Body(raw, self.context)

    def _headers(self, request: Request, url: str, keys: Keys | None) -> dict[str, bytes]:
        for name, value in request.headers.items():
            if "\r" in value or "\n" in value:
                raise ItemError(f"its request cannot be sent: the header {name} holds a line break")
        message = AWSRequest(request.method, url, dict(request.headers))
        if keys:
            message.context["payload"] = self.payload_of(request)
            scope = Credentials(*keys[:3]), self.endpoint.signing_name, self.endpoint.region
            is_session = keys.token_header == SESSION_TOKEN
            (_SessionSigner(*scope, identity_cache=None) if is_session else _Signer(*scope)).add_auth(message)
        elif isinstance(request.body, Streamed):
            message.headers["x-amz-content-sha256"] = request.body.payload
        headers = {**message.headers, **request.headers, "User-Agent": USER_AGENT}
        if request.body is not None:
            headers["Content-Length"] = str(request.length)
        # They were signed as UTF-8, and http.client would send text as Latin-1.
        return {name: value.encode() for name, value in headers.items()}

    def close(self) -> None:
        self._pool.close()


def _guarded(body: Streamed, failures: list[BaseException]) -> Any:
    try:
        yield from body.produce()
    except Exception as error:
        failures.append(error)
        raise


def _translated(error: Exception) -> NetworkError:
    cause = error.original_error if isinstance(error, exceptions.ProxyError) else error
    if isinstance(cause, exceptions.SSLError):
        cause = cause.args[0]
    if isinstance(cause, ssl.SSLCertVerificationError):
        return CertificateError(f"its certificate is not trusted: {cause.verify_message.rstrip('.')}")
    if isinstance(error, exceptions.ProxyError):
        return ConnectError(f"its proxy failed: {cause}")
    if isinstance(error, exceptions.TimeoutError):
        return NetworkError(TIMED_OUT)
    if isinstance(cause, ssl.SSLError) and any(word in str(cause) for word in ("HANDSHAKE", "VERSION")):
        return ConnectError(f"the TLS handshake failed: {cause.reason}")
    return NetworkError(DROPPED)
