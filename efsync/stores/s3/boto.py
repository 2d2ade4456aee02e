"""The second transport: boto3's own signer and HTTP session.

It serves what the CRT path does not: proxies, directory buckets and parts too large to hold.
"""

import socket
import warnings
from typing import Any

import urllib3.exceptions
from botocore import auth, exceptions
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials
from botocore.httpsession import URLLib3Session
from botocore.utils import get_environ_proxies

from efsync.options import MAX_PARALLEL
from efsync.quantities import MIB
from efsync.stores.base import Setting
from efsync.stores.s3.config import Endpoint, Keys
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

_CANNOT_CONNECT = (
    exceptions.EndpointConnectionError,
    exceptions.ConnectTimeoutError,
    exceptions.ProxyConnectionError,
)


class BotoTransport(Transport):
    def __init__(self, endpoint: Endpoint, setting: Setting) -> None:
        super().__init__(endpoint, setting)
        self._sessions: dict[float, Any] = {}  # by timeout, which botocore fixes for a session
        if not endpoint.verify:
            warnings.filterwarnings("ignore", category=urllib3.exceptions.InsecureRequestWarning)

    def _session(self, timeout: float) -> Any:
        if timeout not in self._sessions:
            self._sessions[timeout] = URLLib3Session(
                verify=self.endpoint.verify,
                proxies=get_environ_proxies(self.endpoint.url),
                timeout=(min(CONNECT_SECONDS, timeout), timeout),
                max_pool_connections=MAX_PARALLEL,
                socket_options=[(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)],
            )
        return self._sessions[timeout]

    def send(self, request: Request, keys: Keys | None) -> Response:
        body = request.body
        message = AWSRequest(request.method, self.endpoint.url + request.target, dict(request.headers))
        if keys:
            self._sign(message, keys, body.payload if isinstance(body, Streamed) else UNSIGNED_PAYLOAD)
        prepared = message.prepare()
        prepared.stream_output = True
        if body is not None:
            prepared.headers["Content-Length"] = str(body.length if isinstance(body, Streamed) else len(body))
        failures: list[BaseException] = []
        prepared.body = _guarded(body, failures) if isinstance(body, Streamed) else body
        try:
            return self._receive(self._session(request.timeout).send(prepared).raw, request.into)
        except (exceptions.BotoCoreError, urllib3.exceptions.HTTPError, OSError) as error:
            if failures:  # the source failed, not the network
                raise failures[0] from None
            raise _translated(error) from None

    def _sign(self, message: Any, keys: Keys, payload: str) -> None:
        credentials, region = Credentials(*keys[:3]), self.endpoint.region
        if self.endpoint.is_directory_bucket:
            signer = auth.S3ExpressAuth(credentials, "s3express", region, identity_cache=None)
        else:
            signer = auth.S3SigV4Auth(credentials, "s3", region)
        signer.payload = lambda request: payload
        signer.add_auth(message)

    def _receive(self, raw: Any, into: memoryview | None) -> Response:
        headers = {
            name.lower(): value.encode("latin-1").decode(errors="replace")
            for name, value in raw.headers.items()
        }
        raw.enforce_content_length = True
        pieces, received = [], 0
        try:
            while chunk := raw.read(MIB, decode_content=False):
                self.setting.checkpoint()
                start, received = received, received + len(chunk)
                if into is None or raw.status >= 300:
                    pieces.append(chunk)
                elif received > len(into):
                    raise NetworkError(TOO_LONG)
                else:
                    into[start:received] = chunk
        except BaseException:
            raw.close()
            raise
        finally:
            raw.release_conn()
        return Response(raw.status, headers, b"".join(pieces), received)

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
        return NetworkError("timed out without progress")
    return NetworkError("the connection was dropped")
