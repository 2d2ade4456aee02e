"""Makes the pauses of many workers into one pause of the run, which the user hears of twice."""

import threading
import time
from collections.abc import Callable, Hashable

WAITING = "waiting for the server"


class Pauses:
    """A StoreContext's `on_pause`."""

    def __init__(self, announce: Callable[[str, str], None]) -> None:
        """`announce` takes a message, and the run's phase from then on."""
        self._announce = announce
        self._waiting: set[Hashable] = set()
        self._began = 0.0
        self._lock = threading.Lock()

    def __call__(self, who: Hashable, reason: str) -> None:
        with self._lock:
            was_paused = bool(self._waiting)
            (self._waiting.add if reason else self._waiting.discard)(who)
            if self._waiting and not was_paused:
                self._began = time.monotonic()
                self._announce(f"paused, and trying again until --retry-for has passed: {reason}", WAITING)
            elif was_paused and not self._waiting:
                self._announce(f"going on after a pause of {time.monotonic() - self._began:.0f} s", "")
