from collections.abc import Callable, Sequence
from typing import TypeAlias, final

_Bytes: TypeAlias = bytes | bytearray | memoryview
_Head: TypeAlias = tuple[str, str, dict[str, str], int | None, str]
"""The method, the target below the bucket, the headers, the body's length, and its x-amz-content-sha256."""
_Keys: TypeAlias = tuple[str, str, str | None, str]
"""The access key, the secret key, the token, and the header that carries the token."""

class WireError(Exception):
    """Its arguments are a kind and a detail.

    The kinds are "unreachable", "untrusted", "malformed", "dropped", "stalled" and "too long".
    """

class PanicException(BaseException): ...

@final
class Exchange:
    """One request and its reply. A step that raises closes it."""

    def write(self, piece: _Bytes) -> bool:
        """False if the server has replied already, and wants no more."""

    def reply(self) -> tuple[int, dict[str, str]]: ...
    def fill(self, view: memoryview) -> int: ...
    def save(self, descriptor: int, offset: int, length: int, algorithm: str) -> tuple[int, int]: ...
    def rest(self, most: int) -> bytes: ...
    def close(self) -> None: ...

@final
class Client:
    def __init__(
        self,
        url: str,
        user_agent: str,
        scope: tuple[str, str],
        bundles: list[str] | None,
        proxy: tuple[str, str | None] | None,
        connect_seconds: float,
        checkpoint: Callable[[], None],
    ) -> None:
        """`scope` is the region and service to sign for, and `proxy` a URL and its Proxy-Authorization.
        `bundles` are the PEM files to trust. With None, certificates are not checked.

        A call that waits calls `checkpoint` five times a second, and ends if that raises.
        """

    def start(self, head: _Head, body: _Bytes | None, keys: _Keys | None, timeout: float) -> Exchange:
        """If `head` has a length and there is no `body`, the caller writes it."""

    def send_all(
        self,
        requests: Sequence[tuple[_Head, _Bytes | None, memoryview | None]],
        keys: _Keys | None,
        timeout: float,
        width: int,
        largest_reply: int,
    ) -> list[tuple[int, dict[str, str], bytes, int] | None]:
        """Sends each at most once, over `width` connections. None for each that got no whole reply.

        A request may lend a buffer for the content of a success. A reply ends with its content's length.
        """

    def close(self) -> None: ...

def crc(algorithm: str, data: _Bytes, previous: int) -> int: ...
def combine(algorithm: str, first: int, second: int, second_length: int) -> int: ...
def parse_page(
    body: bytes, prefix: bytes
) -> tuple[list[tuple[str, int, str, int, str, str]], list[str], str | None] | None:
    """As `listing.parse_page`. None for a page that is unusual or malformed."""
