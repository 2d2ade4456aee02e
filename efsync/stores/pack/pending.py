"""The rows that a run has changed, until it commits. They may outgrow memory."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from efsync.host import scratch_database
from efsync.stores.pack.layout import from_json
from efsync.stores.pack.rows import Row, key_of

DIRECTORY, REMOVAL = -1, -2


class Change(NamedTuple):
    key: str
    line: str
    size: int  # of a file; otherwise DIRECTORY or REMOVAL
    header: bytes | None = None  # of a member that has no pack yet. `line` is then `Row.unplaced`

    @classmethod
    def of(cls, row: Row) -> "Change":
        return cls(row.key, row.line(), {"d": DIRECTORY, "-": REMOVAL}.get(row.kind, row.size))

    @property
    def row(self) -> Row:
        return Row(*from_json(self.line + "]" * (self.header is not None)))


class Pending:
    def __init__(self) -> None:
        self._database = scratch_database.connect()
        self._database.execute("PRAGMA cache_size = -8000")
        self._database.execute("CREATE TABLE changes (key UNIQUE, line, size, header)")
        self._database.execute("CREATE INDEX unplaced ON changes (key) WHERE header IS NOT NULL")

    def add(self, changes: Iterable[tuple[str, str, int, bytes | None]]) -> None:
        """A change replaces an earlier one of the same path."""
        rows = (
            (key.encode(errors="surrogatepass"), line, size, header) for key, line, size, header in changes
        )
        scratch_database.insert(self._database, "INSERT OR REPLACE INTO changes VALUES (?, ?, ?, ?)", rows)

    def get(self, path: str) -> Change | None:
        return next(self._select("WHERE key = ?", key_of(path).encode(errors="surrogatepass")), None)

    def __iter__(self) -> Iterator[Change]:
        return self._select("ORDER BY key")

    def __len__(self) -> int:
        return int(self._database.execute("SELECT count(*) FROM changes").fetchone()[0])

    def directories(self) -> Iterator[str]:
        """Those in which something was written, each before its subdirectories."""
        query = "SELECT DISTINCT substr(key, 1, instr(key, x'00')) FROM changes WHERE size != ? ORDER BY 1"
        for (directory,) in self._database.execute(query, (REMOVAL,)):
            yield directory[:-1].decode(errors="surrogatepass")

    def unplaced(self) -> Iterator[list[Change]]:
        """Those with a header, each before its parent, in batches. The caller must replace each batch."""
        while batch := list(self._select("WHERE header IS NOT NULL ORDER BY key DESC LIMIT 500")):
            yield batch

    def _select(self, clause: str, *arguments: bytes) -> Iterator[Change]:
        for key, line, size, header in self._database.execute("SELECT * FROM changes " + clause, arguments):
            yield tuple.__new__(Change, (key.decode(errors="surrogatepass"), line, size, header))

    def close(self) -> None:
        self._database.close()
