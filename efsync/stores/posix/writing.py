"""Writing whole files, links and directories so that nothing partial shows under a final name."""

import errno
import os
import stat
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from typing import TypeVar

from efsync.core import hidden
from efsync.core.errors import ItemError, Unsupported
from efsync.core.model import WHOLE, Entry, Kind, Place, split
from efsync.stores.base import Folder, Reader, Writer, subplace
from efsync.stores.capabilities import BatchFiller, BatchResult, BatchWriter, Filled, HardLinks, Staging
from efsync.stores.context import Pace
from efsync.stores.posix import batches, names, publishing
from efsync.stores.posix.attributes import as_kept
from efsync.stores.posix.directory import Directory
from efsync.stores.posix.flushing import flush_entries
from efsync.stores.posix.reading import PosixFolder, entry_of
from efsync.stores.posix.syscalls import revalidate

T = TypeVar("T")


class PosixWriter(Writer, Staging, HardLinks, BatchWriter, BatchFiller):
    def __init__(self, folder: PosixFolder) -> None:
        self._folder = folder
        self._directory = folder.directory
        self._root = folder.directory.root
        self._place = folder.place
        self._remarks = folder.remarks

    def recover(self, error: OSError) -> bool:
        may_unlock = not self._root.is_source and (self._place.path or self._root.may_unlock)
        if error.errno != errno.EACCES or not may_unlock:
            return self._folder.recover(error)
        # A read-only directory is opened up until `finish_directory` gives it its mode again.
        with suppress(OSError):
            mode = os.fstat(self._directory.fd).st_mode
            if mode & 0o700 != 0o700:
                os.chmod(".", mode | 0o700, dir_fd=self._directory.fd)
            return True
        return False

    def put_batch(
        self, source: Folder, entries: Sequence[Entry], existing: Collection[str]
    ) -> Sequence[BatchResult]:
        origin = source.directory if isinstance(source, PosixFolder) else source
        return batches.put_batch(self._directory, origin, entries, existing)

    def fill(self, source: Folder, keys: Sequence[str], largest: int) -> Filled | None:
        if not isinstance(source, PosixFolder):
            return None
        return batches.fill(self._directory, source.directory, keys, largest)

    def put(self, name: str, reader: Reader, old: Entry | None, pace: Pace) -> None:
        entry, directory = reader.load(), self._directory
        working = name if self._place.staged else directory.temporary_name()
        try:
            if entry.kind is Kind.FILE:
                inode = self._write_file(working, entry, old, reader, pace)
            else:
                reader.confirm()
                inode = self._make_node(working, entry, old)
            if working != name:
                publishing.publish_file(directory, working, name, inode, replaces=old is not None)
        except BaseException:
            directory.drop_working(working)
            raise

    def _create(self, name: str, old: Entry | None, make: Callable[[], T]) -> T:
        """Makes a new entry. Whatever has its name is removed, never written over."""
        try:
            return make()
        except FileExistsError:
            if old is None:
                names.refuse_other_spelling(self._directory.fd, name)
        if self._place.staged:
            self._directory.remove_from_stage(name)
        else:
            names.unlink(self._directory.fd, name)
        return make()

    def _write_file(self, working: str, entry: Entry, old: Entry | None, reader: Reader, pace: Pace) -> int:
        root, fd, mode = self._root, self._directory.fd, self._root.attributes.first_mode(entry)
        file = self._create(working, old, lambda: names.create_file(fd, working, mode))
        try:
            created = os.fstat(file)
            root.attributes.creator = (created.st_uid, created.st_gid)
            root.copier.copy(reader, file, 0, entry.size, pace)
            if root.copier.leaves_holes(reader):
                os.ftruncate(file, entry.size)
            reader.confirm()
            seal(self._directory, working, file, entry, created)
        finally:
            os.close(file)
        return created.st_ino

    def _make_node(self, working: str, entry: Entry, old: Entry | None) -> int:
        fd, attributes, target = self._directory.fd, self._root.attributes, entry.target
        if target is not None:
            self._create(working, old, lambda: os.symlink(target, working, dir_fd=fd))
        else:
            mode = stat.S_IFMT(entry.mode or 0) | attributes.first_mode(entry)
            try:
                self._create(working, old, lambda: os.mknod(working, mode, entry.device, dir_fd=fd))
            except OSError as error:
                if error.errno in names.UNSUPPORTED:
                    raise Unsupported(f"skipped: cannot make this special file ({error.strerror})") from None
                raise
        made = os.lstat(working, dir_fd=fd)
        attributes.apply(fd, working, entry, made, self._remarks)
        attributes.set_mtime(fd, working, entry, self._remarks)
        return made.st_ino

    def mend(self, name: str, entry: Entry, old: Entry, names: int = 1) -> bool | None:
        fd, attributes = self._directory.fd, self._root.attributes
        now = os.lstat(name, dir_fd=fd)
        if now.st_ino != old.inode:
            return None
        wrong = attributes.differences(entry, old)
        if now.st_nlink > names:  # its other names may lie outside the destination
            return False if wrong == ["owner"] and not self._can_chown(entry, old) else None
        changed = attributes.apply(fd, name, entry, now, self._remarks)
        return ("mtime" in wrong and attributes.set_mtime(fd, name, entry, self._remarks)) or changed

    def _can_chown(self, entry: Entry, old: Entry) -> bool:
        directory, attributes = self._directory, self._root.attributes
        change, probe = attributes.owner_change(entry, old.uid, old.gid), directory.temporary_name()
        os.close(directory.create_temporary(probe, 0o600))
        try:
            return change is not None and attributes.chown(directory.fd, probe, change, self._remarks)
        finally:
            directory.drop_working(probe)

    def link(self, name: str, existing: str, replaces: bool = False) -> bool:
        (above, leader), directory = split(existing), self._directory
        with directory.other(above) as other:
            if self._root.context.other_hosts:
                names.look_up_again(other.fd, leader)
            with self._linked(other.fd, leader, directory.temporary_name()) as made:
                if made:
                    publishing.publish_file(directory, made[0], name, made[1], replaces)
        return made is not None

    def link_from(self, folder: Folder, name: str) -> bool:
        if not isinstance(folder, PosixFolder):
            return False
        # No sweep visits this root. With a name that is the same each time, a rerun clears what a kill left.
        working = hidden.stage_stem(self._root.context.job, name) + "000000"
        with self._linked(folder.fd, name, working) as made:
            if made:
                names.replace(self._directory.fd, made[0], name, made[1])
                publishing.sync_if_asked(self._directory, ".")
        return made is not None

    @contextmanager
    def _linked(self, above: int, name: str, working: str) -> Iterator[tuple[str, int] | None]:
        """A hidden second name for a file, and its inode. None if it can have none here."""
        fd = self._directory.fd
        link = partial(os.link, name, working, src_dir_fd=above, dst_dir_fd=fd, follow_symlinks=False)
        try:
            names.create(fd, working, link)
        except OSError as error:
            if error.errno not in names.NO_LINK:
                raise
            working = ""
        try:
            yield (working, os.lstat(working, dir_fd=fd).st_ino) if working else None
        finally:
            if working:  # a rename onto another name of the same file leaves both
                self._directory.drop_working(working)

    def remove(self, entries: Sequence[Entry]) -> Mapping[str, Exception]:
        errors: dict[str, Exception] = {}
        for entry in entries:
            try:
                try:
                    self._remove(entry)
                except OSError as error:
                    if not self.recover(error):
                        raise
                    self._remove(entry)
            except OSError as error:
                errors[entry.name] = error
        return errors

    def _remove(self, entry: Entry) -> None:
        # If the kind has changed, this run has put something there.
        with suppress(FileNotFoundError, IsADirectoryError, NotADirectoryError):
            remove, fd = os.rmdir if entry.kind is Kind.DIRECTORY else os.unlink, self._directory.fd
            self._directory.past_caches(fd, entry.name, lambda: remove(entry.name, dir_fd=fd))

    def make_directory(self, entry: Entry, old: Entry | None, stage: str | None) -> Place:
        name, fd, context = entry.name, self._directory.fd, self._root.context
        if old is not None and old.kind is Kind.DIRECTORY:
            return subplace(self._place, name, new=False)
        working = name if stage is None else hidden.stage_name(context.job, name)
        if stage and (earlier := names.lstat(fd, stage)) and stat.S_ISDIR(earlier.st_mode):
            names.rename(fd, stage, working, earlier.st_ino)
            return subplace(self._place, name, False, working)
        mode = self._root.attributes.first_mode(entry)
        try:
            os.mkdir(working, mode, dir_fd=fd)
        except FileExistsError:
            if old is None:
                names.refuse_other_spelling(fd, working)
            if names.is_directory(fd, working):
                return subplace(self._place, name, False, working)
            if context.options.no_overwrite:
                raise ItemError("a file is in its place, and --no-overwrite keeps that") from None
            self._create(working, old, lambda: os.mkdir(working, mode, dir_fd=fd))
        if working != name and self._directory.folds_case(working):
            if old is not None:
                names.unlink(fd, name)  # it may be spelled otherwise, and would then bar the stage
            elif names.is_spelled_otherwise(fd, name):  # better now than when the stage is full
                os.rmdir(working, dir_fd=fd)
                raise ItemError(names.OTHER_SPELLING)
        return subplace(self._place, name, True, working)

    def finish_directory(self, place: Place, entry: Entry, old: Entry | None) -> None:
        attributes, fd = self._root.attributes, self._directory.fd
        working = split(place.at)[1] or "."
        if self._root.context.other_hosts:
            with self._directory.other(place.at) as own:
                revalidate(own.fd)
        now = os.lstat(working, dir_fd=fd)
        if not stat.S_ISDIR(now.st_mode):
            raise ItemError("it was replaced during the run")
        publishing.sync_if_asked(self._directory, working)
        flush_entries(self._root, fd, working)
        entry = as_kept(entry, old)
        try:
            attributes.apply(fd, working, entry, now, self._remarks)
            if "mtime" in attributes.differences(entry, entry_of(working, now)) or place.new:
                attributes.set_mtime(fd, working, entry, self._remarks)
        except PermissionError:
            if place.path:  # the root may well be someone else's, as a mount point is
                raise
        if hidden.is_hidden(working):
            publishing.publish_stage(self._directory, working, entry.name, now.st_ino)

    def discard(self, name: str) -> None:
        self._directory.remove_from_stage(name)

    def sweep(self, keep: Sequence[str], stages: bool) -> None:
        kept = {token.partition(" ")[0] for token in keep}
        for name in self._folder.scan(WHOLE).hidden:
            if name in kept or not hidden.belongs_to(name, self._root.context.job):
                continue
            if not names.is_directory(self._directory.fd, name):
                names.unlink(self._directory.fd, name)
            elif stages:
                publishing.discard(self._directory, name)


def seal(directory: Directory, name: str, file: int, entry: Entry, now: os.stat_result) -> None:
    """Gives a written file its metadata. The mtime comes last: in a stage, it marks the file as complete."""
    root = directory.root
    if root.waits:
        os.fsync(file)  # free on NFS, and the only call sure to report a failed write in time
    root.attributes.apply(directory.fd, name, entry, now, directory.remarks, file)
    root.attributes.set_mtime(directory.fd, name, entry, directory.remarks, file)
    if root.context.options.fsync:
        os.fsync(file)
