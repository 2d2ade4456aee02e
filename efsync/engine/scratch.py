"""A table that may outgrow memory, and that is gone when the run ends."""

from collections.abc import Iterable, Iterator
from typing import Any

from efsync.host import scratch_database


class SortedRows:
    """Rows of a number, two byte strings and any value, which come back in the order of the first three."""

    def __init__(self) -> None:
        self._database = scratch_database.connect()
        self._database.execute(
            "CREATE TABLE rows (rank, a, b, value, PRIMARY KEY (rank, a, b)) WITHOUT ROWID"
        )

    def add(self, rows: Iterable[tuple[int, bytes, bytes, Any]]) -> None:
        """A row replaces an earlier one with the same three keys."""
        scratch_database.insert(self._database, "INSERT OR REPLACE INTO rows VALUES (?, ?, ?, ?)", rows)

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
