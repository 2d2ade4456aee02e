"""Writing whole files, links and directories so that nothing partial shows under a final name."""

import errno
import os
import stat
from abc import ABC
from collections.abc import Mapping, Sequence
from contextlib import suppress

from efsync.core import hidden
from efsync.core.errors import AlreadyThere, ItemError, Unsupported
from efsync.core.model import NAMELESS, WHOLE, Entry, Kind, Place, split
from efsync.stores.base import Folder, Reader, Writer, subplace
from efsync.stores.capabilities import BatchComparer, BatchResult, BatchWriter, Changes, HardLinks, Staging
from efsync.stores.context import Pace
from efsync.stores.posix import batches, names
from efsync.stores.posix.reading import ReadingFolder, entry_of
from efsync.stores.posix.syscalls import revalidate

_NO_SUCH_KIND = {errno.EPERM, errno.ENOTSUP, errno.EINVAL, errno.ENOSYS, 524}
_MAX_NAME = 255


class WritingFolder(ReadingFolder, Writer, Staging, HardLinks, BatchWriter, BatchComparer, ABC):
    def put_batch(self, source: Folder, entries: Sequence[Entry]) -> Sequence[BatchResult]:
        return batches.put_batch(self, source, entries)

    def compare(self, source: Folder) -> Changes | None:
        return batches.compare(self, source)

    def why_unwritable(self, name: str, entry: Entry, old: Entry | None) -> str:
        if name in (".", "..", NAMELESS) or "\0" in name:
            return "its key has no safe place on disk: a segment is empty, '.' or '..', or holds NUL"
        if len(name) > _MAX_NAME // 4 and len(os.fsencode(name)) > _MAX_NAME:
            return f"a name in its path is longer than the limit of {_MAX_NAME} bytes"
        return ""

    def recover(self, error: OSError) -> bool:
        if error.errno != errno.EACCES or not (self.place.path or self.store.may_unlock_root):
            return super().recover(error)
        # A read-only directory is opened up until `finish_directory` gives it its mode again.
        with suppress(OSError):
            mode = os.fstat(self.fd).st_mode
            if mode & 0o700 != 0o700 and not self.store.is_source:
                os.chmod(".", mode | 0o700, dir_fd=self.fd)
            return True
        return False

    def put(self, name: str, reader: Reader, old: Entry | None, pace: Pace) -> None:
        entry, directory, staged = reader.load(), self.fd, self.place.staged
        working = name if staged else hidden.temporary_name(self.store.context.job)
        try:
            if staged and not self.place.new:
                names.unlink(directory, name)
            if entry.kind is Kind.FILE:
                inode = self._write_file(working, entry, reader, pace)
            else:
                inode = self._make_node(working, entry, reader)
            if not staged:
                self.publish(working, name, inode)
        except BaseException:
            self.drop_working(working)
            raise

    def drop_working(self, working: str) -> None:
        for _ in range(2):
            with suppress(OSError):
                return names.unlink(self.fd, working)
        self.remarks.unconfirmed = True

    def create_file(self, working: str, mode: int) -> int:
        directory, flags = self.fd, self.store.create_flags
        return names.create(directory, working, lambda: os.open(working, flags, mode, dir_fd=directory))

    def _write_file(self, working: str, entry: Entry, reader: Reader, pace: Pace) -> int:
        store = self.store
        file = self.create_file(working, store.attributes.first_mode(entry))
        try:
            created = os.fstat(file)
            store.attributes.creator = (created.st_uid, created.st_gid)
            store.copier.copy(reader, file, 0, entry.size, pace)
            if store.copier.leaves_holes(reader):
                os.ftruncate(file, entry.size)
            reader.confirm()
            self.seal(working, file, entry, created)
        finally:
            os.close(file)
        return created.st_ino

    def seal(self, working: str, file: int, entry: Entry, now: os.stat_result) -> None:
        """Sets the mtime last: in a stage, a file with the right size and mtime counts as complete."""
        store = self.store
        if store.traits.waits:
            os.fsync(file)  # free on NFS, and the only call sure to report a failed write in time
        store.attributes.apply(self.fd, working, entry, now, self.remarks, file)
        store.attributes.set_mtime(self.fd, working, entry, self.remarks, file)
        if store.context.options.fsync:
            os.fsync(file)

    def _make_node(self, working: str, entry: Entry, reader: Reader) -> int:
        directory, attributes, target = self.fd, self.store.attributes, entry.target
        reader.confirm()
        if target is not None:
            names.create(directory, working, lambda: os.symlink(target, working, dir_fd=directory))
        else:
            mode = stat.S_IFMT(entry.mode or 0) | attributes.first_mode(entry)
            try:
                names.create(
                    directory, working, lambda: os.mknod(working, mode, entry.device, dir_fd=directory)
                )
            except OSError as error:
                if error.errno in _NO_SUCH_KIND:
                    raise Unsupported(f"skipped: cannot make this special file ({error.strerror})") from None
                raise
        made = os.lstat(working, dir_fd=directory)
        attributes.apply(directory, working, entry, made, self.remarks)
        attributes.set_mtime(directory, working, entry, self.remarks)
        return made.st_ino

    def publish(self, working: str, name: str, inode: int) -> None:
        options = self.store.context.options
        if options.no_overwrite and names.lstat(self.fd, name):
            raise AlreadyThere
        names.publish_file(self.fd, working, name, inode)
        if options.fsync:
            self._sync_directory(".")

    def _sync_directory(self, name: str) -> None:
        opened = os.open(name, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=self.fd)
        try:
            os.fsync(opened)
        finally:
            os.close(opened)

    def differences(self, entry: Entry, old: Entry) -> list[str]:
        return self.store.attributes.differences(_as_kept(entry, old), old)

    def mend(self, name: str, entry: Entry, old: Entry, names: int = 1) -> bool | None:
        attributes, now = self.store.attributes, os.lstat(name, dir_fd=self.fd)
        if now.st_ino != old.inode:
            return None
        wrong = attributes.differences(entry, old)
        if now.st_nlink > names:  # its other names may lie outside the destination
            return False if wrong == ["owner"] and not self._can_chown(entry, old) else None
        changed = attributes.apply(self.fd, name, entry, now, self.remarks)
        if "mtime" in wrong:
            attributes.set_mtime(self.fd, name, entry, self.remarks)
            return True
        return changed

    def _can_chown(self, entry: Entry, old: Entry) -> bool:
        attributes, probe = self.store.attributes, hidden.temporary_name(self.store.context.job)
        change = attributes.owner_change(entry, old.uid, old.gid)
        os.close(self.create_file(probe, 0o600))
        try:
            return change is not None and attributes.chown(self.fd, probe, change, self.remarks)
        finally:
            self.drop_working(probe)

    def link(self, name: str, existing: str) -> bool:
        (above, leader), directory = split(existing), self.fd
        working = hidden.temporary_name(self.store.context.job)
        with self.store.folder(Place(above, above), self.remarks) as other:
            if self.store.context.other_hosts:
                other.look_again(leader)
            try:
                names.create(
                    directory,
                    working,
                    lambda: os.link(
                        leader, working, src_dir_fd=other.fd, dst_dir_fd=directory, follow_symlinks=False
                    ),
                )
            except OSError as error:
                if error.errno in (errno.EMLINK, errno.EXDEV, *_NO_SUCH_KIND):
                    return False
                raise
        try:
            self.publish(working, name, os.lstat(working, dir_fd=directory).st_ino)
        finally:
            self.drop_working(working)  # a rename onto another name of the same file does nothing
        return True

    def look_again(self, name: str) -> None:
        """Drops what this host has cached of a name that another host may have replaced."""
        revalidate(self.fd)  # enough for NFS; FUSE looks again only at a name that is to be created
        with suppress(OSError):
            os.link(name, name, src_dir_fd=self.fd, dst_dir_fd=self.fd, follow_symlinks=False)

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
            (os.rmdir if entry.kind is Kind.DIRECTORY else os.unlink)(entry.name, dir_fd=self.fd)

    def make_directory(self, entry: Entry, old: Entry | None, stage: str | None) -> Place:
        name, directory = entry.name, self.fd
        if old is not None and old.kind is Kind.DIRECTORY:
            return subplace(self.place, name, new=False)
        working = name if stage is None else hidden.stage_name(self.store.context.job, name)
        if stage and (earlier := names.lstat(directory, stage)) and stat.S_ISDIR(earlier.st_mode):
            names.rename(directory, stage, working, earlier.st_ino)
            return subplace(self.place, name, False, working)
        mode = self.store.attributes.first_mode(entry)
        try:
            os.mkdir(working, mode, dir_fd=directory)
        except FileExistsError:
            if names.is_directory(directory, working):
                return subplace(self.place, name, False, working)
            if self.store.context.options.no_overwrite:
                raise ItemError("a file is in its place, and --no-overwrite keeps that") from None
            names.create(directory, working, lambda: os.mkdir(working, mode, dir_fd=directory))
        return subplace(self.place, name, True, working)

    def needs_finish(self, entry: Entry, old: Entry | None, empty: bool, touched: bool) -> bool:
        return touched or old is None or bool(self.differences(entry, old))

    def finish_directory(self, place: Place, entry: Entry, old: Entry | None) -> None:
        attributes, directory = self.store.attributes, self.fd
        working = split(place.at)[1] or "."
        if self.store.context.other_hosts:
            with self.store.folder(place, self.remarks) as own:
                revalidate(own.fd)
        now = os.lstat(working, dir_fd=directory)
        if not stat.S_ISDIR(now.st_mode):
            raise ItemError("it was replaced during the run")
        if self.store.context.options.fsync:
            self._sync_directory(working)
        entry = _as_kept(entry, old)
        try:
            attributes.apply(directory, working, entry, now, self.remarks)
            if "mtime" in attributes.differences(entry, entry_of(working, now)) or place.new:
                attributes.set_mtime(directory, working, entry, self.remarks)
        except PermissionError:
            if place.path:  # the root may well be someone else's, as a mount point is
                raise
        if place.path and working != entry.name:
            overwrite = not self.store.context.options.no_overwrite
            names.publish_stage(directory, working, entry.name, now.st_ino, overwrite)
            if self.store.context.options.fsync:
                self._sync_directory(".")

    def discard(self, name: str) -> None:
        names.remove_tree(self.fd, name)

    def sweep(self, keep: Sequence[str], stages: bool) -> None:
        kept = {token.partition(" ")[0] for token in keep}
        for name in self.scan(WHOLE).hidden:
            ours = hidden.belongs_to(name, self.store.context.job) and name not in kept
            if ours and (stages or not names.is_directory(self.fd, name)):
                names.remove_tree(self.fd, name)


def _as_kept(entry: Entry, old: Entry | None) -> Entry:
    """A root that existed keeps its mode and owner, as does a directory for which none is stored."""
    if (
        old is not None
        and entry.kind is old.kind is Kind.DIRECTORY
        and (not entry.name or entry.mode is None)
    ):
        return entry._replace(mode=old.mode, uid=old.uid, gid=old.gid, xattrs=None)
    return entry
