"""A bounded cache of what is known about objects. The orchestrator writes it, and workers read it."""

import hashlib
import os
import sqlite3
import threading
from collections.abc import Mapping, Sequence
from functools import lru_cache

from efsync.journal.database import VERSION, Database, connect_read_only

MAX_NOTES = 5_000_000


@lru_cache(maxsize=1024)
def _scope_id(scope: str) -> int:
    return int.from_bytes(hashlib.sha256(scope.encode(errors="surrogatepass")).digest()[:8], signed=True)


def _blob(name: str) -> bytes:
    return name.encode(errors="surrogatepass")


def save_notes(database: Database, notes: Sequence[tuple[str, str, str]]) -> None:
    rows = ((_scope_id(scope), _blob(name), value) for scope, name, value in notes)
    database.write(
        ("INSERT OR REPLACE INTO notes VALUES (?, ?, ?)", rows),
        ("DELETE FROM notes WHERE rowid <= (SELECT max(rowid) FROM notes) - ?", [(MAX_NOTES,)]),
    )


def _version_of(connection: sqlite3.Connection) -> object:
    return connection.execute("PRAGMA user_version").fetchone()[0]


class IndexReader:
    def __init__(self, path: str) -> None:
        self._path = path
        self._connection: sqlite3.Connection | None = None
        self._is_current = False
        self._lock = threading.Lock()

    def recall(self, scope: str, names: Sequence[str]) -> Mapping[str, str]:
        """Notes for these names, and perhaps for others that sort between them."""
        if not names or not (self._connection or os.path.exists(self._path)):
            return {}
        query = "SELECT name, value FROM notes WHERE scope = ? AND name BETWEEN ? AND ?"
        try:
            with self._lock:
                connection = self._connection = self._connection or connect_read_only(self._path, timeout=2)
                self._is_current = self._is_current or _version_of(connection) == VERSION
                if not self._is_current:
                    return {}
                rows = connection.execute(
                    query, (_scope_id(scope), _blob(min(names)), _blob(max(names)))
                ).fetchall()
            return {name.decode(errors="surrogatepass"): str(value) for name, value in rows}
        except (sqlite3.Error, ValueError, AttributeError):
            return {}

    def close(self) -> None:
        if self._connection:
            self._connection.close()
            self._connection = None
