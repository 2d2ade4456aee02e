"""Opens the database. Whatever is wrong with it costs time, never data: the run goes on without."""

import os
import sqlite3
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any
from urllib.parse import quote

from efsync.core.errors import explain
from efsync.host.mounts import mount_of

FILE_NAME = "journal.sqlite3"
_BUSY_SECONDS = 10.0

# A stored format. Never change these statements: add a migration.
_TO_VERSION_1 = (
    """CREATE TABLE jobs (
        id TEXT PRIMARY KEY, source BLOB NOT NULL, destination BLOB NOT NULL, settings TEXT NOT NULL,
        updated REAL NOT NULL, bytes_done INTEGER NOT NULL DEFAULT 0, overwritten_by BLOB)""",
    """CREATE TABLE transfers (
        id INTEGER PRIMARY KEY AUTOINCREMENT, job TEXT NOT NULL, path BLOB NOT NULL, started REAL NOT NULL,
        version TEXT, token TEXT, size INTEGER, part_size INTEGER, algorithm TEXT, deadline REAL)""",
    """CREATE TABLE parts (
        transfer INTEGER NOT NULL, number INTEGER NOT NULL, size INTEGER NOT NULL, etag TEXT NOT NULL,
        crcs TEXT NOT NULL, PRIMARY KEY (transfer, number)) WITHOUT ROWID""",
    """CREATE TABLE notes (
        scope INTEGER NOT NULL, name BLOB NOT NULL, value TEXT NOT NULL, UNIQUE (scope, name))""",
)
_TO_VERSION_2 = (
    "ALTER TABLE jobs ADD failed INTEGER NOT NULL DEFAULT 0",
    "ALTER TABLE jobs ADD files_done INTEGER NOT NULL DEFAULT 0",
    "ALTER TABLE jobs ADD files_total INTEGER",
    "ALTER TABLE jobs ADD bytes_total INTEGER",
    """CREATE TABLE failures (
        job TEXT NOT NULL, path BLOB NOT NULL, message BLOB NOT NULL, PRIMARY KEY (job, path)) WITHOUT ROWID""",
    """CREATE TABLE runs (
        id INTEGER PRIMARY KEY, job TEXT NOT NULL, command TEXT NOT NULL, source BLOB NOT NULL,
        destination BLOB NOT NULL, started REAL NOT NULL, ended REAL, outcome TEXT,
        copied INTEGER NOT NULL DEFAULT 0, failed INTEGER NOT NULL DEFAULT 0, bytes INTEGER NOT NULL DEFAULT 0)""",
)
_TO_VERSION_3 = (
    "ALTER TABLE jobs ADD unflushed_since INTEGER",
    "ALTER TABLE jobs ADD unflushed_in TEXT",
)
_MIGRATIONS = (_TO_VERSION_1, _TO_VERSION_2, _TO_VERSION_3)
VERSION = len(_MIGRATIONS)


def state_directory(chosen: str | None) -> str:
    chosen = chosen or os.environ.get("EFSYNC_STATE_DIR")
    if chosen:
        return os.path.abspath(chosen)
    base = os.environ.get("XDG_STATE_HOME", "").strip() or os.path.expanduser("~/.local/state")
    # A user with no HOME and no passwd entry gets / as a home, as Docker would give, and runs without resume.
    return os.path.join("/", base.removeprefix("~/"), "efsync")


def connect_read_only(path: str, timeout: float) -> sqlite3.Connection:
    uri = f"file:{quote(os.fsencode(path))}?mode=ro"
    return sqlite3.connect(uri, timeout=timeout, uri=True, isolation_level=None, check_same_thread=False)


class _TooNew(Exception):
    pass


def is_damage(error: Exception) -> bool:
    code = getattr(error, "sqlite_errorcode", 0) & 0xFF
    return code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR)


class Database:
    def __init__(self, directory: str, warn: Callable[[str], None], create: bool) -> None:
        """Without `create`, a journal that does not exist stays so, and reads as empty."""
        self.directory = directory
        self.path = os.path.join(directory, FILE_NAME)
        self.problem = ""  # why it cannot be used
        self._warn = warn
        self._connection: sqlite3.Connection | None = None
        self._in_wal = False
        if not create and not os.path.exists(self.path):
            return
        for may_replace in (create, False):
            try:
                self._open(create)
                return
            except (OSError, sqlite3.Error, _TooNew) as error:
                if not (may_replace and is_damage(error) and self._set_aside()):
                    self.give_up(error)
                    return
                warn(f"the journal was damaged, so transfers start anew; it is kept as {self.path}.damaged")

    @property
    def usable(self) -> bool:
        return self._connection is not None

    def _open(self, create: bool) -> None:
        if create:
            os.makedirs(self.directory, 0o700, exist_ok=True)
            if not os.path.exists(self.path):  # closing any descriptor of it would drop this process's locks
                os.close(os.open(self.path, os.O_CREAT | os.O_RDONLY, 0o600))
        self._connection = connection = sqlite3.connect(
            self.path, timeout=_BUSY_SECONDS, isolation_level=None
        )
        version = connection.execute("PRAGMA user_version").fetchone()[0]
        if version > VERSION:
            raise _TooNew(
                f"it is from a newer efsync (format {version}); upgrade, or use another --state-dir"
            )
        # WAL needs shared memory, which NFS lacks.
        wanted = "truncate" if mount_of(os.path.realpath(self.directory)).is_network else "wal"
        with suppress(sqlite3.OperationalError):  # another job is switching it at this moment
            self._in_wal = connection.execute(f"PRAGMA journal_mode = {wanted}").fetchone()[0] == "wal"
        connection.execute(f"PRAGMA synchronous = {'NORMAL' if self._in_wal else 'FULL'}")
        if version < VERSION:
            connection.execute("BEGIN IMMEDIATE")
            version = connection.execute("PRAGMA user_version").fetchone()[0]  # another job may have done it
            for number, statements in enumerate(_MIGRATIONS[version:], version + 1):
                for statement in (*statements, f"PRAGMA user_version = {number}"):
                    connection.execute(statement)
            connection.execute("COMMIT")
        connection.execute("SELECT count(*) FROM jobs JOIN transfers ON job = jobs.id").fetchall()

    def _set_aside(self) -> bool:
        self.close()
        try:
            os.replace(self.path, self.path + ".damaged")
        except OSError:
            return False
        for ending in ("-wal", "-shm", "-journal"):
            with suppress(OSError):
                os.unlink(self.path + ending)
        return True

    def give_up(self, error: Exception) -> None:
        if self.problem:
            return
        cause = (error.strerror or explain(error)) if isinstance(error, OSError) else str(error)
        self.problem = f"the journal in {self.directory} cannot be used: {cause}"
        self.close()
        self._warn(self.problem + "; going on without resume (--state-dir names another place)")

    def _failed(self, error: sqlite3.Error) -> None:
        if is_damage(error):
            self._set_aside()
        self.give_up(error)

    def read(self, query: str, *values: object) -> list[Any]:
        try:
            return self._connection.execute(query, values).fetchall() if self._connection else []
        except sqlite3.Error as error:
            self._failed(error)
            return []

    @contextmanager
    def _transaction(self, connection: sqlite3.Connection, durable: bool) -> Iterator[None]:
        if durable and self._in_wal:
            connection.execute("PRAGMA synchronous = FULL")
        connection.execute("BEGIN IMMEDIATE")
        with connection:
            yield
        if durable and self._in_wal:
            connection.execute("PRAGMA synchronous = NORMAL")

    def write(self, *statements: tuple[str, Iterable[Sequence[object]]], durable: bool = False) -> int:
        """Runs each statement over its rows, in one transaction. Returns the last new row id.

        A write always survives a kill. A `durable` one also survives a power cut.
        """
        connection = self._connection
        if connection is None:
            return 0
        try:
            with self._transaction(connection, durable):
                for query, rows in statements:
                    connection.executemany(query, rows)
                return int(connection.execute("SELECT last_insert_rowid()").fetchone()[0])
        except sqlite3.Error as error:
            self._failed(error)
            return 0

    def close(self) -> None:
        connection, self._connection = self._connection, None
        if connection:
            with suppress(sqlite3.Error):
                connection.close()
