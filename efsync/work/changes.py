"""What an incremental pass has found to have changed in the source, in the form that workers get."""

from dataclasses import field

from efsync.core.model import split
from efsync.core.records import Record, record


@record
class Changes(Record):
    scanned_ns: int  # a change from this ctime on may have come too late for the scan
    whole: bool  # every directory is to be compared, changed or not
    changed: dict[str, int] = field(default_factory=dict)  # directory: the ctime from which its files are new
    unknown: set[str] = field(default_factory=set)  # nothing is known of these, or of anything below them
    ways: dict[str, list[str]] = field(default_factory=dict)  # directory: the names that lead to a change

    def add(self, path: str, since_ns: int | None) -> None:
        """With no time, nothing is known of it."""
        if self.is_unknown(path):
            return
        is_reached = path in self.changed or path in self.ways
        if since_ns is None:
            self.unknown.add(path)
        else:
            self.changed[path] = since_ns
        while path and not is_reached:
            path, name = split(path)
            is_reached = path in self.changed or path in self.ways
            self.ways.setdefault(path, []).append(name)

    def is_unknown(self, path: str) -> bool:
        while self.unknown:
            if path in self.unknown:
                return True
            if not path:
                break
            path = split(path)[0]
        return False

    def since_ns(self, directory: str) -> int:
        """A file with this ctime or a later one may have changed under its old size and mtime."""
        return 0 if self.is_unknown(directory) else self.changed.get(directory, self.scanned_ns)

    def must_list(self, directory: str) -> bool:
        return self.whole or directory in self.changed or self.is_unknown(directory)

    def is_uniform_below(self, directory: str) -> bool:
        """Whether all its subdirectories are to be entered, under the same `since_ns`."""
        is_plain = directory not in self.changed and directory not in self.ways
        return self.is_unknown(directory) or (self.whole and is_plain)
