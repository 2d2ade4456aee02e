"""The seam below the S3 client: sign one request and send it once."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import NamedTuple

from efsync.checksums import Bytes
from efsync.stores.base import Setting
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


class Response(NamedTuple):
    status: int
    headers: dict[str, str]  # names in lower case
    body: bytes
    received: int = 0  # bytes put into the request's buffer


class NetworkError(Exception):
    """No whole response came."""


class ConnectError(NetworkError):
    """Nothing was sent."""


class CertificateError(ConnectError):
    pass


TOO_LONG = "the server sent more than was asked for; it may not support byte ranges"


class Transport(ABC):
    def __init__(self, endpoint: Endpoint, setting: Setting) -> None:
        self.endpoint = endpoint
        self.setting = setting

    @abstractmethod
    def send(self, request: Request, keys: Keys | None) -> Response:
        """Safe from many threads. Never retries, follows a redirect or decodes a body."""

    @abstractmethod
    def close(self) -> None: ...
