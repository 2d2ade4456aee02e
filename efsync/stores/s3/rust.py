"""The native transport: the Rust extension signs, sends and receives outside the GIL."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property

from efsync.core.checksums import Bytes
from efsync.core.errors import ItemError
from efsync.core.quantities import MIB
from efsync.native import http
from efsync.stores.context import StoreContext
from efsync.stores.s3 import trust
from efsync.stores.s3.config import Endpoint, Keys
from efsync.stores.s3.transport import (
    CONNECT_SECONDS,
    DROPPED,
    TIMED_OUT,
    TOO_LONG,
    USER_AGENT,
    Body,
    CertificateError,
    ConnectError,
    NetworkError,
    Request,
    Response,
    Streamed,
    Transport,
    split_proxy,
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
    """rustls refuses some servers that OpenSSL accepts, such as most self-signed ones.

    So where rustls refuses, the boto3 transport decides. If that one accepts, it carries all later requests.
    """

    fan_out = 16

    def __init__(self, endpoint: Endpoint, context: StoreContext) -> None:
        super().__init__(endpoint, context)
        self._is_refused = False
        with _translated():
            self._client = http.Client(
                endpoint.url,
                USER_AGENT,
                (endpoint.region, endpoint.signing_name),
                trust.bundles(endpoint.verify),
                split_proxy(endpoint.proxy) if endpoint.proxy else None,
                min(CONNECT_SECONDS, context.options.timeout),
                context.checkpoint,
            )

    @cached_property
    def _fallback(self) -> Transport:
        from efsync.stores.s3.boto import BotoTransport  # late, as botocore is slow to load

        return BotoTransport(self.endpoint, self.context)

    def start(self, request: Request, keys: Keys | None) -> tuple[int, dict[str, str], Body]:
        if not self._is_refused:
            with suppress(CertificateError):
                return self._start(request, keys)
        reply = self._fallback.start(request, keys)
        self._is_refused = True
        return reply

    def _start(self, request: Request, keys: Keys | None) -> tuple[int, dict[str, str], Body]:
        with _translated():
            exchange = self._client.start(
                self._head(request), _whole(request), _secrets(keys), request.timeout
            )
            try:
                for piece in request.body.produce() if isinstance(request.body, Streamed) else ():
                    if piece and not exchange.write(piece):
                        break
                return *exchange.reply(), _Body(exchange)
            except BaseException:
                exchange.close()
                raise

    def send_all(self, requests: Sequence[Request], keys: Keys | None) -> list[Response | None]:
        if self._is_refused:
            return self._send_from_threads(requests, keys)
        batch = [(self._head(request), _whole(request), request.into) for request in requests]
        timeout = max((request.timeout for request in requests), default=0)
        with _translated():
            replies = self._client.send_all(batch, _secrets(keys), timeout, self.fan_out, _LARGEST_IN_BATCH)
        return [reply and Response(*reply) for reply in replies]

    def _send_from_threads(self, requests: Sequence[Request], keys: Keys | None) -> list[Response | None]:
        """Like the extension, it sends no more after a failure, so that a dead server costs one timeout."""
        from concurrent.futures import ThreadPoolExecutor

        has_failed = False

        def send(request: Request) -> Response | None:
            nonlocal has_failed
            if not has_failed:
                with suppress(NetworkError, ItemError):
                    response = self._fallback.send(request._replace(leave_open=False), keys)
                    has_failed |= response.status == 429 or response.status >= 500
                    return response._replace(received=response.received or len(response.body))
            has_failed = True
            return None

        with ThreadPoolExecutor(self.fan_out) as pool:
            return list(pool.map(send, requests))

    def _head(self, request: Request) -> tuple[str, str, dict[str, str], int | None, str]:
        length = None if request.body is None else request.length
        return request.method, request.target, request.headers, length, self.payload_of(request)

    def close(self) -> None:
        self._client.close()
        if "_fallback" in vars(self):
            self._fallback.close()


def _whole(request: Request) -> Bytes | None:
    return None if isinstance(request.body, Streamed) else request.body


def _secrets(keys: Keys | None) -> tuple[str, str, str | None, str] | None:
    return keys and (keys.access_key, keys.secret_key, keys.token, keys.token_header)
