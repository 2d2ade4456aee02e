"""The filters by age and size. They judge files, symlinks and special files, but never directories."""

from math import inf

from efsync.config.options import Options
from efsync.core.model import Entry, Times
from efsync.core.quantities import nanoseconds


def as_uploaded(entry: Entry) -> Entry:
    """An object with the time of its upload, which is what ls shows, and by which ls, du and rm tell its age."""
    return entry._replace(mtime_ns=entry.ctime_ns, times=Times.UPLOADED) if entry.ctime_ns else entry


class Bounds:
    def __init__(self, options: Options) -> None:
        self._smallest = options.min_size or 0
        self._largest = inf if options.max_size is None else options.max_size
        self._earliest = nanoseconds(options.max_age) if options.max_age else -inf
        self._latest = nanoseconds(options.min_age) if options.min_age else inf
        self._by_age = bool(options.min_age or options.max_age)
        self.active = self._by_age or options.min_size is not None or options.max_size is not None

    def admits(self, entry: Entry) -> bool | None:
        """None if it takes the object's stored mtime to say. Its upload time is not the file's age."""
        if entry.problem:
            return True  # its size and time are unknown, and the user must hear why
        if not self._smallest <= entry.size <= self._largest:
            return False
        if self._by_age and entry.times is Times.LISTED:
            return None
        return self._earliest <= entry.mtime_ns <= self._latest
