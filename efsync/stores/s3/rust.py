"""The native transport: the Rust extension signs, sends and receives outside the GIL."""

import base64
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from urllib.parse import unquote_to_bytes, urlsplit

from efsync.core.checksums import Bytes
from efsync.core.errors import ItemError, UsageError
from efsync.core.quantities import MIB
from efsync.native import http
from efsync.stores.context import StoreContext
from efsync.stores.s3.config import Endpoint, Keys
from efsync.stores.s3.transport import (
    CONNECT_SECONDS,
    DROPPED,
    TIMED_OUT,
    TOO_LONG,
    Body,
    CertificateError,
    ConnectError,
    NetworkError,
    Request,
    Response,
    Streamed,
    Transport,
)

_LARGEST_DOCUMENT = 64 * MIB
_LARGEST_IN_BATCH = 16 * MIB
_FAILURES: dict[str, Callable[[str], Exception]] = {
    "unreachable": ConnectError,
    "untrusted": CertificateError,
    "malformed": lambda detail: ItemError(f"its request cannot be sent: {detail}"),
    "dropped": lambda _: NetworkError(DROPPED),
    "stalled": lambda _: NetworkError(TIMED_OUT),
    "too long": lambda _: NetworkError(TOO_LONG),
}


@contextmanager
def _translated() -> Iterator[None]:
    try:
        yield
    except http.WireError as error:
        kind, detail = error.args
        raise _FAILURES[kind](detail) from None
    except http.PanicException as error:
        raise ItemError(f"a bug in efsync's native transport ({error}); try --transport boto3") from None


class _Body:
    def __init__(self, exchange: "http.Exchange") -> None:
        self._exchange = exchange

    def fill(self, view: memoryview) -> int:
        with _translated():
            return self._exchange.fill(view)

    def save(self, descriptor: int, offset: int, length: int, algorithm: str) -> tuple[int, int]:
        with _translated():
            return self._exchange.save(descriptor, offset, length, algorithm)

    def rest(self) -> bytes:
        with _translated():
            return self._exchange.rest(_LARGEST_DOCUMENT)

    def close(self) -> None:
        self._exchange.close()


class NativeTransport(Transport):
    fan_out = 16

    def __init__(self, endpoint: Endpoint, context: StoreContext) -> None:
        super().__init__(endpoint, context)
        try:
            self._client = self._new_client(endpoint.verify)
        except CertificateError:
            if endpoint.verify is not True:
                raise UsageError(f"the CA bundle {endpoint.verify} holds no PEM certificate") from None
            from botocore.httpsession import get_cert_path

            self._client = self._new_client(get_cert_path(True))  # this system has no trust store

    def _new_client(self, verify: str | bool) -> "http.Client":
        endpoint, context = self.endpoint, self.context
        scope, proxy = (endpoint.region, endpoint.signing_name), endpoint.proxy
        seconds = min(CONNECT_SECONDS, context.options.timeout)
        with _translated():
            return http.Client(
                endpoint.url, scope, verify, _split(proxy) if proxy else None, seconds, context.checkpoint
            )

    def start(self, request: Request, keys: Keys | None) -> tuple[int, dict[str, str], Body]:
        with _translated():
            exchange = self._client.start(_head(request), _whole(request), _secrets(keys), request.timeout)
            try:
                for piece in request.body.produce() if isinstance(request.body, Streamed) else ():
                    if piece and not exchange.write(piece):
                        break
                return *exchange.reply(), _Body(exchange)
            except BaseException:
                exchange.close()
                raise

    def send_all(self, requests: Sequence[Request], keys: Keys | None) -> list[Response | None]:
        batch = [(_head(request), _whole(request)) for request in requests]
        timeout = max((request.timeout for request in requests), default=0)
        with _translated():
            replies = self._client.send_all(batch, _secrets(keys), timeout, self.fan_out, _LARGEST_IN_BATCH)
        return [reply and Response(*reply, len(reply[2])) for reply in replies]

    def close(self) -> None:
        self._client.close()


def _head(request: Request) -> tuple[str, str, dict[str, str], int | None, str]:
    length = None if request.body is None else request.length
    return request.method, request.target, request.headers, length, request.payload


def _whole(request: Request) -> Bytes | None:
    return None if isinstance(request.body, Streamed) else request.body


def _secrets(keys: Keys | None) -> tuple[str, str, str | None, str] | None:
    return keys and (keys.access_key, keys.secret_key, keys.token, keys.token_header)


def _split(proxy: str) -> tuple[str, str | None]:
    """A proxy's URL without its user and password, and the Proxy-Authorization that carries those."""
    url = urlsplit(proxy)
    login, _, address = url.netloc.rpartition("@")
    authorization = "Basic " + base64.b64encode(unquote_to_bytes(login)).decode() if ":" in login else None
    return f"{url.scheme}://{address}", authorization
