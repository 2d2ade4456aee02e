"""A catalogue: each directory of a source as it was when the destination last matched it.

It is a SQLite file of its own in the state directory. Losing it costs a full pass, never data.
"""

import hashlib
import os
import sqlite3
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from typing import NamedTuple

from efsync.journal.database import connect_read_only
from efsync.journal.locks import JobLock

VERSION = 1
_SUFFIX = ".sqlite3"
# A stored format. `key` is from `_key`. `digest` is NULL unless the destination is known to match.
_SCHEMA = f"""
    BEGIN;
    CREATE TABLE about (
        command TEXT NOT NULL, source BLOB NOT NULL, destination BLOB NOT NULL, updated REAL NOT NULL,
        files INTEGER NOT NULL, top TEXT NOT NULL, checked INTEGER NOT NULL);
    CREATE TABLE directories (
        key BLOB PRIMARY KEY, inode BLOB NOT NULL, digest BLOB, since INTEGER NOT NULL) WITHOUT ROWID;
    CREATE TABLE suspects (path BLOB PRIMARY KEY) WITHOUT ROWID;
    PRAGMA user_version = {VERSION};
    COMMIT;
"""
# The pass under way. SQLite spills these to a nameless file, so memory stays flat.
_SCRATCH = """
    PRAGMA temp.journal_mode = MEMORY;
    CREATE TEMP TABLE spans (path BLOB, key BLOB, inode BLOB, ctime, digest BLOB, files, newest);
    CREATE TEMP TABLE links (inode BLOB, path BLOB);
    CREATE TEMP TABLE pending (path BLOB PRIMARY KEY, key BLOB, inode BLOB, digest BLOB, since, next_since);
"""
_Span = tuple[str, int, int, int | None, int, int, int]  # as a DigestRow


class TooNew(Exception):
    pass


class About(NamedTuple):
    command: str
    source: str
    destination: str
    updated: float = 0.0
    files: int = 0
    top: str = ""  # a digest of the destination's first level. Empty while a pass runs, and after a kill
    checked_ns: int = 0  # for verify: the destination's files with an earlier ctime have been read


class Scanned(NamedTuple):
    """A directory as the scan found it, beside what the catalogue has."""

    path: str
    inode: bytes
    digest: bytes | None  # None if not all of it could be read
    files: int
    newest_ns: int
    is_same: bool
    since_ns: int | None  # None if the catalogue does not know this directory


def _key(path: bytes) -> bytes:
    return hashlib.sha256(path).digest()[:16]


def _folder(state_directory: str) -> str:
    return os.path.join(state_directory, "catalogues")


class CatalogueFile:
    def __init__(self, state_directory: str, name: str) -> None:
        self.name = name
        self.path = os.path.join(_folder(state_directory), name + _SUFFIX)
        self.lock = JobLock(state_directory, "catalogue-" + name)

    @classmethod
    def all_in(cls, state_directory: str) -> list["CatalogueFile"]:
        try:
            names = sorted(os.listdir(_folder(state_directory)))
        except (FileNotFoundError, NotADirectoryError):
            return []
        return [cls(state_directory, name.removesuffix(_SUFFIX)) for name in names if name.endswith(_SUFFIX)]

    def about(self) -> About | None:
        """None if it cannot be read."""
        with suppress(sqlite3.Error, TypeError), closing(connect_read_only(self.path, 2)) as connection:
            return _about(connection)
        return None

    def remove(self) -> None:
        for ending in ("-journal", ""):
            with suppress(FileNotFoundError):
                os.unlink(self.path + ending)


def _about(connection: sqlite3.Connection) -> About | None:
    for command, source, destination, *rest in connection.execute("SELECT * FROM about").fetchall():
        return About(command, os.fsdecode(source), os.fsdecode(destination), *rest)
    return None


class Catalogue:
    """Each call may raise sqlite3.Error. Hold the file's lock."""

    def __init__(self, file: CatalogueFile) -> None:
        os.makedirs(os.path.dirname(file.path), 0o700, exist_ok=True)
        if not os.path.exists(file.path):
            os.close(os.open(file.path, os.O_CREAT | os.O_RDONLY, 0o600))
        self._connection = connection = sqlite3.connect(file.path, timeout=10, isolation_level=None)
        self.close = connection.close
        self._rows_met = 0
        try:
            version = connection.execute("PRAGMA user_version").fetchone()[0]
            if version > VERSION:
                raise TooNew(f"it is from a newer efsync (format {version})")
            connection.executescript(_SCRATCH if version else _SCHEMA + _SCRATCH)
            if connection.execute("PRAGMA main.quick_check(1)").fetchone()[0] != "ok":
                raise sqlite3.DatabaseError("it is damaged")
            self.about = _about(connection)
        except BaseException:
            self.close()
            raise

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        self._connection.execute("BEGIN")
        with self._connection:
            yield self._connection

    def add_scan(self, spans: Iterable[_Span], links: Iterable[tuple[int, str]] = ()) -> None:
        """A span with no digest says that the scan failed there.

        `links` has the inode and the directory of each name of a file that has several.
        """
        rows = []
        for path, inode, ctime_ns, digest, files, _, newest_ns in spans:
            raw, summed = os.fsencode(path), None if digest is None else digest.to_bytes(16)
            rows.append((raw, _key(raw), inode.to_bytes(8), ctime_ns, summed, files, newest_ns))
        with self._transaction() as connection:
            connection.executemany("INSERT INTO spans VALUES (?, ?, ?, ?, ?, ?, ?)", rows)
            encoded = ((inode.to_bytes(8), os.fsencode(path)) for inode, path in links)
            connection.executemany("INSERT INTO links VALUES (?, ?)", encoded)

    def scanned(self) -> Iterator[Scanned]:
        """Each directory comes before those below it."""
        rows = self._connection.execute(
            "SELECT path, max(s.inode), max(ctime), sum(files), max(max(newest), max(ctime)), "
            "CASE WHEN count(s.digest) = count(*) THEN group_concat(hex(s.digest)) END, d.inode, d.digest, since "
            "FROM spans s LEFT JOIN directories d USING (key) GROUP BY path ORDER BY path"
        )
        for path, inode, ctime_ns, files, newest_ns, sums, old_inode, old_digest, since in rows:
            digest = None
            if sums:
                total = sum([int(each, 16) for each in sums.split(",")]) % (1 << 128)
                # Its own ctime tells of a file that came and went, which the destination may have got.
                digest = _key(b"%x %x %s" % (total, ctime_ns, inode))
            self._rows_met += old_inode is not None
            is_same = digest is not None and digest == old_digest
            # A rename changes no ctime below the directory. So one with another inode is a stranger.
            since = since if inode == old_inode and isinstance(since, int) else None
            yield Scanned(os.fsdecode(path), inode, digest, files, newest_ns, is_same, since)

    def add_pending(self, rows: Iterable[tuple[Scanned, int, int]]) -> None:
        """Each changed directory, with its `since` for now and for once the destination matches it."""

        def encoded() -> Iterator[tuple[object, ...]]:
            for found, since_ns, next_since_ns in rows:
                raw = os.fsencode(found.path)
                yield raw, _key(raw), found.inode, found.digest, since_ns, next_since_ns

        with self._transaction() as connection:
            connection.executemany("INSERT INTO pending VALUES (?, ?, ?, ?, ?, ?)", encoded())

    def linked_to_pending(self) -> Iterator[str]:
        """The other directories that hold a name of a file in a changed one."""
        rows = self._connection.execute(
            "SELECT DISTINCT path FROM links WHERE path NOT IN (SELECT path FROM pending) "
            "AND inode IN (SELECT inode FROM links WHERE path IN (SELECT path FROM pending)) ORDER BY path"
        )
        return (os.fsdecode(path) for (path,) in rows)

    def replaced(self, inodes: Mapping[str, int]) -> list[str]:
        """Those of these directories that had another inode in the scan."""
        rows = self._connection.execute("SELECT path, max(inode) FROM spans GROUP BY path") if inodes else ()
        scanned = ((os.fsdecode(path), int.from_bytes(inode)) for path, inode in rows)
        return [path for path, inode in scanned if inodes.get(path, inode) != inode]

    def suspects(self) -> list[str]:
        rows = self._connection.execute("SELECT path FROM suspects ORDER BY path")
        return [os.fsdecode(path) for (path,) in rows]

    def begin_pass(self, about: About) -> None:
        """Call before the destination is changed, so that no row outlives what it says."""
        with self._transaction() as connection:
            if connection.execute("SELECT count(*) FROM directories").fetchone()[0] != self._rows_met:
                connection.execute("DELETE FROM directories WHERE key NOT IN (SELECT key FROM spans)")
            connection.execute("REPLACE INTO directories SELECT key, inode, NULL, since FROM pending")
            self._describe(about)

    def end_pass(self, about: About, suspects: Iterable[str]) -> None:
        """For a pass that proves nothing. Its directories stay marked as changed."""
        with self._transaction():
            self._add_suspects(suspects)
            self._describe(about)

    def confirm_pass(self, about: About, unsettled: Iterable[str], suspects: Iterable[str]) -> None:
        """Call once the destination has been flushed.

        The next pass lists the `unsettled` directories again, and compares all at or below `suspects` by content.
        """
        with self._transaction() as connection:
            connection.execute("REPLACE INTO directories SELECT key, inode, digest, next_since FROM pending")
            keys = ([_key(os.fsencode(path))] for path in unsettled)
            connection.executemany("UPDATE directories SET digest = NULL WHERE key = ?", keys)
            connection.execute("DELETE FROM suspects")
            self._add_suspects(suspects)
            self._describe(about)

    def _add_suspects(self, paths: Iterable[str]) -> None:
        rows = ([os.fsencode(path)] for path in paths)
        self._connection.executemany("INSERT OR IGNORE INTO suspects VALUES (?)", rows)

    def _describe(self, about: About) -> None:
        row = (
            about.command,
            os.fsencode(about.source),
            os.fsencode(about.destination),
            time.time(),
            *about[4:],
        )
        self._connection.execute("DELETE FROM about")
        self._connection.execute("INSERT INTO about VALUES (?, ?, ?, ?, ?, ?, ?)", row)
