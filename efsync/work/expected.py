"""verify --against: the files that a manifest lists, in a scratch database that workers look them up in."""

import os
import sqlite3
import threading
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from efsync.journal.database import connect_read_only


class Expected(NamedTuple):
    """What is None or empty was not recorded, and is not compared."""

    path: str  # as `escaped` gives it
    result: str = ""
    checksum: str = ""
    kind: str = ""
    size: int | None = None
    mtime: str = ""
    mode: int | None = None
    uid: int | None = None
    gid: int | None = None
    target: str = ""


def escaped(path: str) -> str:
    """As valid UTF-8: other bytes become \\xff."""
    return os.fsencode(path).decode(errors="backslashreplace")


class ExpectedFiles:
    def __init__(self, path: str) -> None:
        self._connection = connect_read_only(path, timeout=60)
        self._connection.execute("CREATE TEMP TABLE met (path PRIMARY KEY) WITHOUT ROWID")
        self._lock = threading.Lock()
        self.close = self._connection.close

    @staticmethod
    def store(path: str, rows: Iterable[Expected]) -> None:
        """A later row replaces an earlier one of the same path, unless it says nothing of the file."""
        connection = sqlite3.connect(path)
        try:
            connection.executescript(
                "PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF;"
                f"CREATE TABLE files ({', '.join(Expected._fields)}, PRIMARY KEY (path)) WITHOUT ROWID"
            )
            marks = ", ".join("?" * len(Expected._fields))
            with connection:
                for row in rows:
                    conflict = "IGNORE" if row.result in ("failed", "skipped", "kept") else "REPLACE"
                    connection.execute(f"INSERT OR {conflict} INTO files VALUES ({marks})", row)
        finally:
            connection.close()

    def get(self, path: str) -> Expected | None:
        with self._lock:
            rows = self._connection.execute("SELECT * FROM files WHERE path = ?", [escaped(path)]).fetchall()
        return Expected(*rows[0]) if rows else None

    def note_met(self, paths: Iterable[str]) -> None:
        with self._lock:
            self._connection.executemany(
                "INSERT OR IGNORE INTO met VALUES (?)", ([escaped(p)] for p in paths)
            )

    def unmet(self) -> Iterator[Expected]:
        rows = self._connection.execute("SELECT * FROM files WHERE path NOT IN met ORDER BY path")
        return (Expected(*row) for row in rows)
