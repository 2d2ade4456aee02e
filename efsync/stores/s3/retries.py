"""Repeats a request that failed, and pauses while the server is away."""

import random
import time
from collections.abc import Callable
from typing import TypeVar

from efsync.core.errors import FatalError, ItemError
from efsync.stores.base import Remarks
from efsync.stores.context import StoreContext
from efsync.stores.outage import Outage
from efsync.stores.s3 import refusals
from efsync.stores.s3.config import Endpoint
from efsync.stores.s3.replies import BadReply, S3Error
from efsync.stores.s3.transport import CertificateError, ConnectError, NetworkError

T = TypeVar("T")
_THROTTLED_ATTEMPTS = 3  # times as many: S3 asks for patience while a prefix scales
_FIRST_CONTACT_SECONDS = 3.0


class Retries:
    def __init__(self, endpoint: Endpoint, context: StoreContext, why_away: Callable[[], str]) -> None:
        """`why_away` asks the bucket itself, which tells an outage from trouble with one object."""
        self.has_reached = True  # False until the first answer: a wrong endpoint must fail within seconds
        self._endpoint = endpoint
        self._context = context
        self._why_away = why_away
        self._outage = Outage(context)

    def run(self, action: Callable[[], T], remarks: Remarks | None) -> T:
        started, failures, outages = time.monotonic(), 0, 0
        while True:
            self._context.checkpoint()
            try:
                return action()
            except (S3Error, BadReply, NetworkError) as caught:
                error = caught.with_traceback(None)  # else a reference cycle would keep the request's body
            failures += 1
            throttled = isinstance(error, S3Error) and error.throttled
            if remarks:
                remarks.throttled |= throttled
                remarks.retried = True
            is_last = failures >= self._attempts_for(error, time.monotonic() - started)
            # A request that takes the server down each time must not be sent for ever.
            may_pause = outages < self._endpoint.attempts and self._suspects_outage(error, failures, is_last)
            if may_pause and self._outage.ride_out(self._why_away, started, remarks):
                started, failures, outages = time.monotonic(), 0, outages + 1
            elif is_last:
                raise self._final(error)
            else:
                growth = 1.5 if throttled else 2.5
                self._context.wait(min(10.0, 0.05 * growth ** (failures - 1)) * random.uniform(0.5, 1))

    def _attempts_for(self, error: Exception, elapsed: float) -> int:
        attempts = self._endpoint.attempts
        if isinstance(error, CertificateError) or (isinstance(error, S3Error) and not error.transient):
            return 1
        if isinstance(error, S3Error) and error.throttled and (self.has_reached or error.code):
            return attempts * _THROTTLED_ATTEMPTS
        if self.has_reached:
            return attempts
        return 1 if elapsed > _FIRST_CONTACT_SECONDS else min(attempts, 5)

    def _suspects_outage(self, error: Exception, failures: int, is_last: bool) -> bool:
        if not self.has_reached or isinstance(error, BadReply | CertificateError):
            return False
        if isinstance(error, S3Error) and not refusals.suggests_outage(error):
            return is_last and error.throttled
        return is_last or (failures > 1 and self._context.retry_for > 0)

    def _final(self, error: Exception) -> Exception:
        server = self._endpoint.server
        if isinstance(error, S3Error):
            return refusals.escalated(error, self._endpoint.bucket)
        if isinstance(error, CertificateError):
            return FatalError(f"cannot verify the TLS certificate of {server} ({error}); see --ca-bundle")
        if isinstance(error, ConnectError):
            route = "the endpoint, the proxy" if self._endpoint.proxy else "the endpoint"
            return FatalError(f"cannot reach {server}: {error}; check {route} and the network")
        if isinstance(error, NetworkError):
            return ItemError(f"no whole reply from the server: {error}")
        return error
