"""Holds a process's requests back while something that they all need is away."""

import random
import threading
import time
from collections.abc import Callable

from efsync.core.errors import FatalError
from efsync.stores.base import Remarks
from efsync.stores.context import StoreContext

_QUIET_SECONDS = 1.0  # a shorter outage is not worth a message
_LONGEST_WAIT = 4.0


class Outage:
    """One thread probes, and the others wait for its verdict."""

    def __init__(self, context: StoreContext) -> None:
        self._context = context
        self._probing = threading.Lock()
        self._answered_at = self._ended_at = float("-inf")
        self._abandoned = False  # the clearing up after a pause that failed or was interrupted must not wait

    def ride_out(self, why_away: Callable[[], str], since: float, remarks: Remarks | None = None) -> bool:
        """Returns once `why_away` gives no reason, and says if an outage has ended after the time `since`.

        Raises FatalError when --retry-for has passed, and Stopped as soon as the run is told to stop.
        """
        asked_at = time.monotonic()
        while not self._probing.acquire(timeout=0.25):
            self._context.checkpoint()
        try:
            self._context.checkpoint()
            if self._answered_at < asked_at:
                if reason := why_away():
                    self._pause(why_away, reason, remarks)
                    self._ended_at = time.monotonic()
                self._answered_at = time.monotonic()
            return self._ended_at > since
        finally:
            self._probing.release()

    def _pause(self, why_away: Callable[[], str], reason: str, remarks: Remarks | None) -> None:
        context, began, delay, announced = self._context, time.monotonic(), 0.25, ""
        limit, self._abandoned = 0 if self._abandoned else context.retry_for, True
        while reason:
            elapsed = time.monotonic() - began
            if elapsed >= limit:
                raise FatalError(reason + (f"; gave up after {limit:g} s (--retry-for)" if limit else ""))
            if not announced and elapsed >= _QUIET_SECONDS:
                announced = reason
                if context.on_pause:
                    context.on_pause(id(self), reason)
            context.wait(min(delay * random.uniform(0.7, 1), limit - elapsed))
            reason, delay = why_away(), min(1.5 * delay, _LONGEST_WAIT)
        self._abandoned = False
        if announced and context.on_pause:
            context.on_pause(id(self), "")
        elif announced and remarks:  # a worker on another host can tell of it only afterwards
            remarks.warnings["outage"] = f"a worker paused for {time.monotonic() - began:.0f} s: {announced}"
