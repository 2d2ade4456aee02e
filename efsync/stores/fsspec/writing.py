"""Writing files and directories, and deleting."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress

from efsync.core import hidden
from efsync.core.errors import AlreadyThere, EfsyncError, ItemError, Unsupported
from efsync.core.model import NAMELESS, SECOND, WHOLE, Entry, Kind, Place, Times
from efsync.stores.base import Reader, Writer, subplace
from efsync.stores.capabilities import Staging
from efsync.stores.context import Pace
from efsync.stores.fsspec.reading import GONE, ReadingFolder, is_safe


class _SourceFailed(ItemError):
    """Carries a source's error through the destination's driver, which must not take it for its own."""


def kept_mode(entry: Entry) -> int | None:
    """A directory stays open to its owner, so that the next run can write in it."""
    return None if entry.mode is None else entry.mode & 0o777 | 0o700 * (entry.kind is Kind.DIRECTORY)


class FsspecFolder(ReadingFolder, Writer, Staging):
    def why_unwritable(self, name: str, entry: Entry, old: Entry | None) -> str:
        if name == NAMELESS or not is_safe(name):
            return "its key has no safe place here: a segment is empty, '.' or '..', or holds NUL"
        try:
            os.fsencode(name).decode()
        except UnicodeError:
            return "its name is not UTF-8, which names at this destination must be; rename it"
        return ""

    def put(self, name: str, reader: Reader, old: Entry | None, pace: Pace) -> None:
        entry = reader.load()
        if entry.kind is not Kind.FILE:  # an object shows itself to be a symlink only now
            raise Unsupported("skipped: the destination keeps no symlinks")
        with self.pool.lend() as driver:
            working = hidden.temporary_name(self.store.context.job) if driver.renames else name
        if working == name:
            self._keep_existing(name)
            if old and old.kind is not Kind.FILE:  # a write would go through a symlink
                self._remove(old)
        try:
            with self.pool.lend() as driver:
                driver.write(self.path(working), entry, _confirmed(reader, pace))
            if working != name:
                self._keep_existing(name)
                with self.pool.lend() as driver:
                    driver.rename(self.path(working), self.path(name))
        except BaseException as error:
            if working != name:
                with suppress(OSError, EfsyncError):
                    self._remove(Entry(working, Kind.FILE))
            if isinstance(error, _SourceFailed):
                raise error.args[0] from None
            raise

    def _keep_existing(self, name: str) -> None:
        if self.store.context.options.no_overwrite and self.stat(name):
            raise AlreadyThere

    def differences(self, entry: Entry, old: Entry) -> list[str]:
        if not self.store.driver.keeps_attributes:
            return []
        found = []
        if entry.kind is Kind.FILE and entry.mtime_ns // SECOND != old.mtime_ns // SECOND:
            found.append("mtime")
        if entry.mode is not None and kept_mode(entry) != kept_mode(old):
            found.append("mode")
        return found

    def mend(self, name: str, entry: Entry, old: Entry, names: int = 1) -> bool | None:
        with self.pool.lend() as driver:
            driver.set_attributes(self.path(name), kept_mode(entry), entry.mtime_ns)
        return True

    def remove(self, entries: Sequence[Entry]) -> Mapping[str, Exception]:
        errors: dict[str, Exception] = {}
        for entry in entries:
            try:
                self._remove(entry)
            except (OSError, ItemError) as error:
                errors[entry.name] = error
        return errors

    def _remove(self, entry: Entry) -> None:
        try:
            with suppress(*GONE), self.pool.lend() as driver:
                (driver.remove_directory if entry.kind is Kind.DIRECTORY else driver.remove)(
                    self.path(entry.name)
                )
        except (OSError, ItemError):
            now = self.stat(entry.name)
            # If the kind has changed, this run has put something there.
            if now and (now.kind is Kind.DIRECTORY) == (entry.kind is Kind.DIRECTORY):
                raise

    def make_directory(self, entry: Entry, old: Entry | None, stage: str | None) -> Place:
        if old and old.kind is Kind.DIRECTORY:
            return subplace(self.place, entry.name, new=False)
        if old:
            self._remove(old)
        try:
            with self.pool.lend() as driver:
                driver.make_directory(self.path(entry.name))
        except (OSError, ItemError):
            now = self.stat(entry.name)
            if now is None or now.kind is not Kind.DIRECTORY:
                raise
            return subplace(self.place, entry.name, new=False)
        with suppress(OSError, ItemError), self.pool.lend() as driver:  # a server may keep no modes
            driver.set_attributes(self.path(entry.name), kept_mode(entry), None)
        return subplace(self.place, entry.name, new=True)

    def needs_finish(self, entry: Entry, old: Entry | None, empty: bool, touched: bool) -> bool:
        if not (entry.name and self.store.driver.keeps_attributes):
            return False
        if old is None:
            return self.store.context.verifying and (empty or entry.times is Times.EXACT)
        return bool(self.differences(entry, old))

    def finish_directory(self, place: Place, entry: Entry, old: Entry | None) -> None:
        with self.pool.lend() as driver:
            driver.set_attributes(self.path(entry.name), kept_mode(entry), None)

    def sweep(self, keep: Sequence[str], stages: bool) -> None:
        for name in self.scan(WHOLE).hidden:
            if hidden.belongs_to(name, self.store.context.job):
                self._remove(Entry(name, Kind.FILE))


def _confirmed(reader: Reader, pace: Pace) -> Iterator[memoryview]:
    """The content. It ends without an error only if the source has been confirmed."""
    try:
        for chunk in reader.chunks(0, reader.entry.size):
            pace(len(chunk))
            yield chunk
        reader.confirm()
    except OSError as error:
        raise _SourceFailed(error) from None
