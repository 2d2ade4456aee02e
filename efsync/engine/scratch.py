"""A table that may outgrow memory, and that is gone when the run ends."""

import sqlite3
from collections.abc import Iterable, Iterator
from typing import Any

from efsync.core.errors import FatalError


class SortedRows:
    """Rows of a number, two byte strings and any value, which come back in the order of the first three.

    SQLite keeps them in memory while they are few, and otherwise in a nameless file in TMPDIR or /var/tmp.
    """

    def __init__(self) -> None:
        self._database = sqlite3.connect("")
        self._database.execute("PRAGMA journal_mode = OFF")
        self._database.execute(
            "CREATE TABLE rows (rank, a, b, value, PRIMARY KEY (rank, a, b)) WITHOUT ROWID"
        )

    def add(self, rows: Iterable[tuple[int, bytes, bytes, Any]]) -> None:
        """A row replaces an earlier one with the same three keys."""
        try:
            self._database.executemany("INSERT OR REPLACE INTO rows VALUES (?, ?, ?, ?)", rows)
        except sqlite3.OperationalError as error:
            raise FatalError(
                f"cannot keep the list of files: {error}; set TMPDIR to a disk with room"
            ) from None

    def get(self, rank: int, a: bytes, b: bytes) -> Any:
        """None if there is no such row."""
        query = "SELECT max(value) FROM rows WHERE rank = ? AND a = ? AND b = ?"
        return self._database.execute(query, (rank, a, b)).fetchone()[0]

    def ranked(self, rank: int) -> Iterator[tuple[bytes, bytes, Any]]:
        return self._database.execute("SELECT a, b, value FROM rows WHERE rank = ? ORDER BY a, b", (rank,))

    def close(self) -> None:
        self._database.close()


def encoded(text: str) -> bytes:
    """Keeps the order of Python's strings, and carries any name, even one that is not UTF-8."""
    return text.encode(errors="surrogatepass")


def decoded(raw: bytes) -> str:
    return raw.decode(errors="surrogatepass")
