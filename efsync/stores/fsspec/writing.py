"""Writing files and directories, and deleting."""

import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress

from efsync.core import hidden
from efsync.core.errors import AlreadyThere, EfsyncError, ItemError, Unsupported
from efsync.core.model import SECOND, WHOLE, Entry, Kind, Place
from efsync.stores.base import Reader, Writer, subplace
from efsync.stores.capabilities import Staging
from efsync.stores.context import Pace
from efsync.stores.fsspec.reading import GONE, FsspecFolder, kept_mode
from efsync.stores.stored import as_stored, warn_of_xattrs

_OTHER_SPELLING = "the server takes this name for another one that it has; rename one of the two"
_NOT_KEPT = (
    "the server refuses to set some times or permissions, so they are not kept, "
    "and the next run will copy those files again"
)


class _SourceFailed(ItemError):
    """Carries a source's error through the destination's driver, which must not take it for its own."""


class FsspecWriter(Writer, Staging):
    def __init__(self, folder: FsspecFolder) -> None:
        self._folder = folder
        self._pool = folder.pool
        self._context = folder.store.context

    def recover(self, error: OSError) -> bool:
        return self._folder.recover(error)

    def _refuse_read_only(self) -> None:
        """A destination was checked when it was opened. This is for a source that is to be emptied."""
        root = self._folder.root
        if self._folder.store.is_source and not root.driver.can_write(root.url):
            raise ItemError(f"{root.url.protocol}:// is read-only")

    def put(self, name: str, reader: Reader, old: Entry | None, pace: Pace) -> None:
        self._refuse_read_only()
        entry, path = as_stored(reader.load(), self._context.options), self._folder.path
        warn_of_xattrs(entry, self._context.options, self._folder.remarks.warnings)
        if entry.kind is not Kind.FILE:  # an object shows itself to be a symlink only now
            raise Unsupported("skipped: the destination keeps no symlinks")
        with self._pool.lend() as driver:
            working = hidden.temporary_name(self._context.job) if driver.renames else name
            is_fresh = driver.keeps_attributes and entry.mtime_ns // SECOND == time.time_ns() // SECOND
        if working == name:
            if self._keeps_existing(old) and self._folder.stat(name):
                raise AlreadyThere
            if old and old.kind is not Kind.FILE:  # a write would go through a symlink
                self._remove(old)
        try:
            with self._pool.lend() as driver:
                driver.write(path(working), entry, _confirmed(reader, pace))
                stored = driver.stat(path(working))
            if stored.size != entry.size:  # drivers pass over short writes and a failed close
                raise ItemError("the server did not store all of it; is its disk full?")
            if self._folder.differences(entry, stored):
                self._folder.remarks.warnings["metadata"] = _NOT_KEPT
            if is_fresh and reader.descriptor is not None:
                self._see_out_its_second(reader, working)
            if working != name:
                self._publish(working, name, old)
        except BaseException as error:
            if working != name:
                with suppress(OSError, EfsyncError):
                    self._remove(Entry(working, Kind.FILE))
            if isinstance(error, _SourceFailed):
                raise error.args[0] from None
            raise

    def _see_out_its_second(self, reader: Reader, name: str) -> None:
        """The server keeps whole seconds, so a second change within this one would never be noticed.

        If there is one, the copy gets an earlier mtime, and the next run replaces it.
        """
        entry = reader.entry
        end = (entry.mtime_ns // SECOND + 1) * SECOND
        self._context.wait(max(0, end - time.time_ns()) / SECOND)
        now = reader.folder.stat(entry.name)
        if now and now.version != entry.version:
            with suppress(OSError), self._pool.lend() as driver:
                driver.set_attributes(self._folder.path(name), None, entry.mtime_ns - SECOND)

    def _keeps_existing(self, old: Entry | None) -> bool:
        return self._context.options.no_overwrite or (old is None and self._context.spares_new_names)

    def _publish(self, working: str, name: str, old: Entry | None) -> None:
        paths, keeps = (self._folder.path(working), self._folder.path(name)), self._keeps_existing(old)
        if old is None or keeps:
            with self._pool.lend() as driver:
                if driver.rename_if_free(*paths):
                    return
            self._refuse_other_spelling(name)
            if keeps:
                raise AlreadyThere
        with self._pool.lend() as driver:
            driver.rename(*paths)

    def _refuse_other_spelling(self, name: str) -> None:
        """For a name that exists: a server that ignores case finds `B` under the name `b`."""
        if not {name, name + "/"}.intersection(self._folder.scan(WHOLE).keys):
            raise ItemError(_OTHER_SPELLING)

    def mend(self, name: str, entry: Entry, old: Entry, names: int = 1) -> bool | None:
        try:
            with self._pool.lend() as driver:
                driver.set_attributes(self._folder.path(name), kept_mode(entry), entry.mtime_ns)
        except PermissionError:
            return None  # a new copy is ours to change, or shows that the server keeps none of this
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
        self._refuse_read_only()
        try:
            with suppress(*GONE), self._pool.lend() as driver:
                (driver.remove_directory if entry.kind is Kind.DIRECTORY else driver.remove)(
                    self._folder.path(entry.name)
                )
        except (OSError, ItemError):
            now = self._folder.stat(entry.name)
            # If the kind has changed, this run has put something there.
            if now and (now.kind is Kind.DIRECTORY) == (entry.kind is Kind.DIRECTORY):
                raise

    def make_directory(self, entry: Entry, old: Entry | None, stage: str | None) -> Place:
        if old and old.kind is Kind.DIRECTORY:
            return subplace(self._folder.place, entry.name, new=False)
        if old:
            self._remove(old)
        try:
            with self._pool.lend() as driver:
                driver.make_directory(self._folder.path(entry.name))
        except (OSError, ItemError):
            now = self._folder.stat(entry.name)
            if now is None or now.kind is not Kind.DIRECTORY:
                raise
            self._refuse_other_spelling(entry.name)
            return subplace(self._folder.place, entry.name, new=False)
        with suppress(OSError, ItemError), self._pool.lend() as driver:  # a server may keep no modes
            driver.set_attributes(self._folder.path(entry.name), kept_mode(entry), None)
        return subplace(self._folder.place, entry.name, new=True)

    def finish_directory(self, place: Place, entry: Entry, old: Entry | None) -> None:
        try:
            with self._pool.lend() as driver:
                driver.set_attributes(self._folder.path(entry.name), kept_mode(entry), None)
        except PermissionError:
            self._folder.remarks.warnings["metadata"] = _NOT_KEPT

    def sweep(self, keep: Sequence[str], stages: bool) -> None:
        for name in self._folder.scan(WHOLE).hidden:
            if hidden.belongs_to(name, self._context.job):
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
