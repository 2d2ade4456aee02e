"""The seam below the S3 client: sign one request and send it once."""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Generic, NamedTuple, Protocol, TypeVar

from efsync.core.checksums import Bytes
from efsync.stores.context import StoreContext
from efsync.stores.s3.config import Endpoint, Keys

CONNECT_SECONDS = 5.0
UNSIGNED_PAYLOAD = "UNSIGNED-PAYLOAD"
_MAX_IDLE_SECONDS = 4.0  # S3 drops idle connections soon after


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


class Body(Protocol):
    """Of a reply that is still arriving. Reading raises NetworkError if it is cut short."""

    def fill(self, view: memoryview) -> int:
        """Returns fewer bytes than `view` holds only at the end."""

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
    fan_out = 1  # the most requests that are worth passing to `send_all`

    def __init__(self, endpoint: Endpoint, context: StoreContext) -> None:
        self.endpoint = endpoint
        self.context = context

    @abstractmethod
    def send(self, request: Request, keys: Keys | None) -> Response:
        """Safe from many threads. Never retries, follows a redirect or decodes a body."""

    def send_all(self, requests: Sequence[Request], keys: Keys | None) -> list[Response | None]:
        """Sends side by side, from this one thread. None for each request that got no whole response."""
        return [None] * len(requests)

    @abstractmethod
    def close(self) -> None: ...


class Connection(Protocol):
    def is_open(self) -> bool: ...

    def close(self) -> object: ...


C = TypeVar("C", bound=Connection)


class IdleConnections(Generic[C]):
    """Safe from many threads."""

    def __init__(self) -> None:
        self._idle: list[tuple[C, float]] = []

    def keep(self, connection: C) -> None:
        self._idle.append((connection, time.monotonic()))

    def take(self) -> C | None:
        try:
            while True:
                connection, since = self._idle.pop()
                if time.monotonic() - since < _MAX_IDLE_SECONDS and connection.is_open():
                    return connection
                connection.close()
        except IndexError:
            return None

    def close(self) -> None:
        with suppress(IndexError):
            while True:
                self._idle.pop()[0].close()
