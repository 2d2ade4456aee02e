"""Writing whole files, links and directories so that nothing partial shows under a final name."""

import errno
import os
import stat
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from typing import TypeVar

from efsync.core import acl, hidden
from efsync.core.errors import ItemError, Unsupported
from efsync.core.model import WHOLE, Entry, Kind, Place, split
from efsync.stores.base import Folder, Reader, Writer, subplace
from efsync.stores.capabilities import BatchResult, BatchWriter, HardLinks, Staging
from efsync.stores.context import Pace
from efsync.stores.posix import batches, names, publishing
from efsync.stores.posix.directory import DirectoryHandle
from efsync.stores.posix.flushing import flush_entries
from efsync.stores.posix.goals import Goal
from efsync.stores.posix.reading import PosixFolder, entry_of
from efsync.stores.posix.syscalls import revalidate
from efsync.stores.posix.xattrs import Xattrs

T = TypeVar("T")


class PosixWriter(Writer, Staging, HardLinks, BatchWriter):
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
        return batches.put_batch(self._directory, source, entries, existing)

    def put(self, name: str, reader: Reader, old: Entry | None, pace: Pace) -> None:
        entry, directory = reader.load(), self._directory
        working = name if self._place.staged else directory.temporary_name()
        goal = goal_of_new(self._folder, name, entry, old)
        try:
            if entry.kind is Kind.FILE:
                inode = self._write_file(working, goal, entry, old, reader, pace)
            else:
                reader.confirm()
                inode = self._make_node(working, goal, entry, old)
            if working != name:
                if old:
                    publishing.confirm_same(directory, name, old)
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

    def _first_mode(self, goal: Goal) -> int:
        return self._root.attributes.first_mode(goal, bool(self._directory.inherited))

    def _write_file(
        self, working: str, goal: Goal, entry: Entry, old: Entry | None, reader: Reader, pace: Pace
    ) -> int:
        root, fd, mode = self._root, self._directory.fd, self._first_mode(goal)
        file = self._create(working, old, lambda: names.create_file(fd, working, mode))
        try:
            created = os.fstat(file)
            root.attributes.creator = (created.st_uid, created.st_gid)
            root.copier.copy(reader, file, 0, entry.size, pace)
            if root.copier.leaves_holes(reader):
                os.ftruncate(file, entry.size)
            reader.confirm()
            seal(self._directory, working, file, entry, created, goal)
        finally:
            os.close(file)
        return created.st_ino

    def _make_node(self, working: str, goal: Goal, entry: Entry, old: Entry | None) -> int:
        fd, attributes, target = self._directory.fd, self._root.attributes, entry.target
        if target is not None:
            self._create(working, old, lambda: os.symlink(target, working, dir_fd=fd))
        else:
            mode = stat.S_IFMT(entry.mode or 0) | self._first_mode(goal)
            try:
                self._create(working, old, lambda: os.mknod(working, mode, entry.device, dir_fd=fd))
            except OSError as error:
                if error.errno in names.UNSUPPORTED:
                    raise Unsupported(f"skipped: cannot make this special file ({error.strerror})") from None
                raise
        made = os.lstat(working, dir_fd=fd)
        is_bare = not self._directory.inherited
        attributes.settle(fd, working, goal, made, self._remarks, entry, is_bare=is_bare)
        return made.st_ino

    def mend(self, name: str, entry: Entry, old: Entry, names: int = 1) -> bool | None:
        fd, attributes = self._directory.fd, self._root.attributes
        now = os.lstat(name, dir_fd=fd)
        if now.st_ino != old.inode:
            return None
        goal = attributes.goals.of_existing(entry, old)
        timed = entry if attributes.needs_mtime(entry, old) else None
        if now.st_nlink > names:  # its other names may lie outside the destination
            return None if timed or self._would_a_copy_differ(goal, entry, old) else False
        return attributes.settle(fd, name, goal, now, self._remarks, timed)

    def _would_a_copy_differ(self, goal: Goal, entry: Entry, old: Entry) -> bool:
        """Not if the destination refuses all that `old` lacks. An empty file shows what it refuses."""
        directory, attributes = self._directory, self._root.attributes
        if not attributes.is_settled(entry, old, self._remarks):
            probe, goal = directory.temporary_name(), goal._replace(mode=0o600)
            file = directory.create_temporary(probe, 0o600)
            try:
                attributes.settle(directory.fd, probe, goal, os.fstat(file), self._remarks, file=file)
            finally:
                os.close(file)
                directory.drop_working(probe)
        return not attributes.is_settled(entry, old, self._remarks)

    def link(self, name: str, existing: str, replaces: bool = False, checked: Entry | None = None) -> bool:
        (above, leader), directory = split(existing), self._directory
        with directory.other(above) as other:
            if self._root.context.other_hosts:
                names.look_up_again(other.fd, leader)
            with self._linked(other.fd, leader, directory.temporary_name()) as made:
                if not made or (checked and not _is_same_file(checked, made[1])):
                    return False
                publishing.publish_file(directory, made[0], name, made[1].st_ino, replaces)
        return True

    def link_from(self, folder: Folder, name: str) -> bool:
        if not isinstance(folder, PosixFolder):
            return False
        # No sweep visits this root. With a name that is the same each time, a rerun clears what a kill left.
        working = hidden.stage_stem(self._root.context.job, name) + "000000"
        with self._linked(folder.fd, name, working) as made:
            if made:
                names.replace(self._directory.fd, made[0], name, made[1].st_ino)
                publishing.sync_if_asked(self._directory, ".")
        return made is not None

    @contextmanager
    def _linked(self, above: int, name: str, working: str) -> Iterator[tuple[str, os.stat_result] | None]:
        """A hidden second name for a file, and its status. None if it can have none here."""
        fd = self._directory.fd
        link = partial(os.link, name, working, src_dir_fd=above, dst_dir_fd=fd, follow_symlinks=False)
        try:
            names.create(fd, working, link)
        except OSError as error:
            if error.errno not in names.NO_LINK:
                raise
            working = ""
        try:
            yield (working, os.lstat(working, dir_fd=fd)) if working else None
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
        if old and stage is not None and context.spares_new_names:
            # It has been judged now. A file that the stage finds in its place would pass for a newcomer.
            publishing.confirm_same(self._directory, name, old)
            names.unlink(fd, name)
        if stage and (earlier := names.lstat(fd, stage)) and stat.S_ISDIR(earlier.st_mode):
            names.rename(fd, stage, working, earlier.st_ino)
            return subplace(self._place, name, False, working)
        goal = self._root.attributes.goals.of_new(entry, None, self._directory.inherited)
        mode = self._first_mode(goal)
        try:
            os.mkdir(working, mode, dir_fd=fd)
        except FileExistsError:
            if old is None:
                names.refuse_other_spelling(fd, working)
            if names.is_directory(fd, working):
                return subplace(self._place, name, False, working)
            if context.options.no_overwrite:
                raise ItemError("a file is in its place, and --no-overwrite keeps that") from None
            if old is None and context.spares_new_names:
                raise ItemError("a file has appeared in its place; run again") from None
            self._create(working, old, lambda: os.mkdir(working, mode, dir_fd=fd))
        if self._directory.inherited and goal.xattrs is not None:
            self._drop_inherited(working, entry, mode)
        if working != name and self._directory.folds_case(working):
            if old is not None:
                names.unlink(fd, name)  # it may be spelled otherwise, and would then bar the stage
            elif names.is_spelled_otherwise(fd, name):  # better now than when the stage is full
                os.rmdir(working, dir_fd=fd)
                raise ItemError(names.OTHER_SPELLING)
        return subplace(self._place, name, True, working)

    def _drop_inherited(self, name: str, entry: Entry, mode: int) -> None:
        """Keeps a new directory from granting what its parent passes on, and the source does not.

        An object says nothing of a default ACL, so there that one stays, for the objects that have no mode.
        """
        xattrs = Xattrs(self._directory.fd, name)
        inherited = xattrs.read(only_acls=True) or {}
        if entry.xattrs is None and self._root.context.from_objects:
            inherited.pop(acl.DEFAULT, None)
        xattrs.write({}, inherited, mode)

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
        goal = attributes.goals.of_existing(entry, old)
        timed = entry if place.new or attributes.needs_mtime(entry, entry_of(working, now)) else None
        try:
            attributes.settle(fd, working, goal, now, self._remarks, timed)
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


def _is_same_file(entry: Entry, now: os.stat_result) -> bool:
    """The number alone would not tell: a new file may get that of one just removed."""
    size = now.st_size if entry.kind is Kind.FILE else entry.size
    return (entry.inode, entry.size, entry.mtime_ns) == (now.st_ino, size, now.st_mtime_ns)


def goal_of_new(folder: PosixFolder, name: str, entry: Entry, old: Entry | None) -> Goal:
    """For an entry that is to be published as `name`. A caller that gives no `old` may not have looked."""
    directory = folder.directory
    attributes = directory.root.attributes
    takes_from_old = attributes.heeds_old or entry.mode is None or entry.uid is None
    if old is None and takes_from_old and not directory.place.new:
        old = folder.stat(name)
    return attributes.goals.of_new(entry, old, directory.inherited)


def seal(
    directory: DirectoryHandle,
    name: str,
    file: int,
    entry: Entry,
    now: os.stat_result,
    goal: Goal | None = None,
) -> None:
    """Gives a written file its metadata. The mtime comes last: in a stage, it marks the file as complete."""
    root = directory.root
    if root.crosses_network:
        os.fsync(file)  # free on NFS, and the only call sure to report a failed write in time
    goal = goal or root.attributes.goals.of_new(entry, None, directory.inherited)
    is_bare = not directory.inherited
    root.attributes.settle(directory.fd, name, goal, now, directory.remarks, entry, file, is_bare)
    if root.context.options.fsync:
        os.fsync(file)
