"""What the transports share that read a reply in the caller's own thread."""

from abc import abstractmethod
from collections.abc import Iterable
from contextlib import closing

from efsync.stores.s3.config import Keys
from efsync.stores.s3.transport import TOO_LONG, Body, NetworkError, Request, Response, Transport, has_more


class BlockingTransport(Transport):
    """It can send a Streamed body, and leave a reply open."""

    @abstractmethod
    def start(self, request: Request, keys: Keys | None) -> tuple[int, Iterable[tuple[str, str]], Body]:
        """Sends the request, and reads the reply's status and headers."""

    def send(self, request: Request, keys: Keys | None) -> Response:
        status, fields, body = self.start(request, keys)
        headers = {name.lower(): value.encode("latin-1").decode(errors="replace") for name, value in fields}
        if request.leave_open and status < 300:
            return Response(status, headers, b"", unread=body)
        with closing(body):
            if request.into is None or status >= 300:
                return Response(status, headers, body.rest())
            received = body.fill(request.into)
            if has_more(body):
                raise NetworkError(TOO_LONG)
            return Response(status, headers, b"", received)
