"""A database for lists of files that may outgrow memory. It is gone once it is closed."""

import sqlite3
from collections.abc import Iterable, Sequence

from efsync.core.errors import FatalError


def connect() -> sqlite3.Connection:
    """SQLite keeps it in memory while it is small, and otherwise in a nameless file in TMPDIR or /var/tmp."""
    database = sqlite3.connect("")
    database.execute("PRAGMA journal_mode = OFF")
    return database


def insert(database: sqlite3.Connection, statement: str, rows: Iterable[Sequence[object]]) -> None:
    try:
        database.executemany(statement, rows)
    except sqlite3.OperationalError as error:
        raise FatalError(f"cannot keep the list of files: {error}; set TMPDIR to a disk with room") from None
