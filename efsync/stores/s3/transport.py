"""The seam below the S3 client: sign one request and send it once."""

import base64
import hashlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from typing import NamedTuple, Protocol
from urllib.parse import unquote_to_bytes, urlsplit

from efsync.core.checksums import Bytes
from efsync.stores.context import StoreContext
from efsync.stores.s3.config import Endpoint, Keys
from efsync.version import __version__

CONNECT_SECONDS = 5.0
UNSIGNED_PAYLOAD = "UNSIGNED-PAYLOAD"
USER_AGENT = f"efsync/{__version__}"


class Streamed(NamedTuple):
    """A body too large to hold. `produce` is called again for each attempt."""

    produce: Callable[[], Iterator[Bytes]]
    length: int
    payload: str = UNSIGNED_PAYLOAD  # what the signature says of it


class Request(NamedTuple):
    method: str
    target: str  # the path and query below the bucket, already encoded
    headers: dict[str, str]
    body: Bytes | Streamed | None
    into: memoryview | None  # receives the body of a successful response
    timeout: float  # seconds without progress
    leave_open: bool = False  # the caller will read the body of a successful response

    @property
    def length(self) -> int:
        return self.body.length if isinstance(self.body, Streamed) else len(self.body or b"")


class Body(Protocol):
    """The content of a reply that is still arriving. Reading raises NetworkError if it is cut short."""

    def fill(self, view: memoryview) -> int:
        """Returns fewer bytes than `view` holds only at the end."""

    def save(self, descriptor: int, offset: int, length: int, algorithm: str) -> tuple[int, int]:
        """Writes the next `length` bytes to a file. Returns how many there were, and their CRC (or 0)."""

    def rest(self) -> bytes: ...

    def close(self) -> None: ...


def has_more(body: Body) -> bool:
    return body.fill(memoryview(bytearray(1))) > 0


class Response(NamedTuple):
    status: int
    headers: dict[str, str]  # names in lower case
    body: bytes
    received: int = 0  # bytes put into the request's buffer
    unread: Body | None = None  # if it was left open; the caller must close it


class NetworkError(Exception):
    """No whole response came."""


class ConnectError(NetworkError):
    """Nothing was sent."""


class CertificateError(ConnectError):
    pass


DROPPED, TIMED_OUT = "the connection was dropped", "timed out without progress"
TOO_LONG = "the server sent more than was asked for; it may not support byte ranges"


def split_proxy(proxy: str) -> tuple[str, str | None]:
    """A proxy's URL without its user and password, and the Proxy-Authorization that carries those."""
    url = urlsplit(proxy)
    login, _, address = url.netloc.rpartition("@")
    authorization = "Basic " + base64.b64encode(unquote_to_bytes(login)).decode() if ":" in login else None
    return f"{url.scheme}://{address}", authorization


class Transport(ABC):
    """Safe from many threads. It never retries, follows a redirect or decodes a body."""

    fan_out = 1  # how many requests `send_all` has in flight; 1 if it sends none

    def __init__(self, endpoint: Endpoint, context: StoreContext) -> None:
        self.endpoint = endpoint
        self.context = context

    @abstractmethod
    def start(self, request: Request, keys: Keys | None) -> tuple[int, dict[str, str], Body]:
        """Sends the request, and reads the reply's status and headers."""

    def payload_of(self, request: Request) -> str:
        """What the signature says of the body. CRCs guard the content, so it is hashed only on request."""
        if isinstance(request.body, Streamed):
            return request.body.payload
        if self.endpoint.signs_payload:
            return hashlib.sha256(request.body or b"").hexdigest()
        return UNSIGNED_PAYLOAD

    def send(self, request: Request, keys: Keys | None) -> Response:
        status, headers, body = self.start(request, keys)
        if request.leave_open and status < 300:
            return Response(status, headers, b"", unread=body)
        with closing(body):
            if request.into is None or status >= 300:
                return Response(status, headers, body.rest())
            received = body.fill(request.into)
            if has_more(body):
                raise NetworkError(TOO_LONG)
            return Response(status, headers, b"", received)

    def send_all(self, requests: Sequence[Request], keys: Keys | None) -> list[Response | None]:
        """Sends small requests side by side, from this one thread. None for each that got no whole reply.

        Each reply's content is in its request's `into`, or else in its `body`.
        """
        return [None] * len(requests)

    @abstractmethod
    def close(self) -> None: ...
