"""The seam below the S3 client: sign one request and send it once."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from typing import NamedTuple, Protocol

from efsync.core.checksums import Bytes
from efsync.stores.context import StoreContext
from efsync.stores.s3.config import Endpoint, Keys

CONNECT_SECONDS = 5.0
UNSIGNED_PAYLOAD = "UNSIGNED-PAYLOAD"


class Streamed(NamedTuple):
    """A body too large to hold. `produce` is called again for each attempt."""

    produce: Callable[[], Iterator[Bytes]]
    length: int
    payload: str = UNSIGNED_PAYLOAD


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

    @property
    def payload(self) -> str:
        """What the signature says of the body. The CRCs guard its content, so it is never hashed."""
        return self.body.payload if isinstance(self.body, Streamed) else UNSIGNED_PAYLOAD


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


class Transport(ABC):
    """Safe from many threads. It never retries, follows a redirect or decodes a body."""

    fan_out = 1  # how many requests `send_all` has in flight; 1 if it sends none

    def __init__(self, endpoint: Endpoint, context: StoreContext) -> None:
        self.endpoint = endpoint
        self.context = context

    @abstractmethod
    def start(self, request: Request, keys: Keys | None) -> tuple[int, dict[str, str], Body]:
        """Sends the request, and reads the reply's status and headers."""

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

        Each reply's content is in its `body`.
        """
        return [None] * len(requests)

    @abstractmethod
    def close(self) -> None: ...
