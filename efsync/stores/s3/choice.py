"""Which transport carries a request. Each is loaded when it is first needed."""

import os
import threading

from efsync.core.errors import UsageError
from efsync.core.quantities import MIB
from efsync.stores.context import StoreContext
from efsync.stores.s3.config import Endpoint
from efsync.stores.s3.transport import Request, Streamed, Transport

_BULK = MIB


class Transports:
    def __init__(self, endpoint: Endpoint, context: StoreContext) -> None:
        self._endpoint = endpoint
        self._context = context
        self._wanted = context.options.transport
        self._usual: Transport | None = None
        self._bulk: Transport | None = None
        self._lock = threading.Lock()

    def usual(self) -> Transport:
        if self._usual is None:
            with self._lock:
                self._usual = self._usual or self._crt() or self._boto()
        return self._usual

    def for_request(self, request: Request) -> Transport:
        usual = self.usual()
        is_large = self._wanted == "auto" and max(request.length, len(request.into or b"")) >= _BULK
        if not (is_large or request.leave_open or isinstance(request.body, Streamed)):
            return usual
        with self._lock:
            if self._bulk is None:
                from efsync.stores.s3.bulk import BulkTransport

                self._bulk = BulkTransport(self._endpoint, self._context)
            return self._bulk

    def _crt(self) -> Transport | None:
        proxied = any(name.lower() in ("http_proxy", "https_proxy", "all_proxy") for name in os.environ)
        if self._wanted == "boto3" or proxied or self._endpoint.is_directory_bucket:
            return None
        try:
            from efsync.stores.s3.crt import CrtTransport

            return CrtTransport(self._endpoint, self._context)
        except (ImportError, RuntimeError) as error:
            if self._wanted == "crt":
                raise UsageError(f"the AWS CRT cannot start ({error}); use --transport boto3") from None
            return None

    def _boto(self) -> Transport:
        """It carries large bodies too."""
        from efsync.stores.s3.boto import BotoTransport

        self._bulk = BotoTransport(self._endpoint, self._context)
        return self._bulk

    def close(self) -> None:
        for transport in {self._usual, self._bulk}:
            if transport:
                transport.close()
