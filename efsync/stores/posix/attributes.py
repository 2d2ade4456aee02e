"""Owner, mode and times: what an entry should have, set with as few requests as can be."""

import errno
import os
import stat
import time
from contextlib import suppress

from efsync.core import hidden
from efsync.core.errors import ItemError
from efsync.core.model import SECOND, Entry, Kind, Times
from efsync.stores.base import Remarks
from efsync.stores.compare import GRANULES, same_time
from efsync.stores.context import StoreContext
from efsync.stores.posix import names, xattrs

_SET_ID = stat.S_ISUID | stat.S_ISGID
_REFUSALS = {errno.EACCES, *names.UNSUPPORTED}
_OWNER_HINT = "stored owners, setuid and setgid are restored only with --owner"
_NOT_KEPT = {
    "mode": "the destination refuses to set permissions, so they are not kept, and private files may be "
    "readable by others; the next run will try again without copying the data",
    "mtime": "the destination refuses to set times, so mtimes are not kept, and the next run will copy "
    "the files again; --size-only or --checksum avoids that",
}
RESOLUTION_NOTE = "resolution"


class Attributes:
    def __init__(self, context: StoreContext, root: str, resolution: int) -> None:
        owner, is_root = context.options.owner, os.geteuid() == 0
        by_default = owner is None and not context.from_objects
        self._context = context
        self._root = root
        self._keeps_owner = bool(owner) or (by_default and is_root)
        self._own_groups = {os.getegid(), *os.getgroups()} if by_default else set()
        self._trusts_set_id = bool(owner) or not context.from_objects
        self._mentions_owner = is_root and owner is None and context.from_objects
        self._refused_owners: set[tuple[int, int]] = set()
        self._now = time.time_ns()
        self._resolution_seen = False
        self._probes_left = 100
        self._kept_step = 2 * SECOND  # an mtime that is a multiple of this can show nothing new
        self.resolution = resolution
        self.refused: set[tuple[str, Kind]] = set()  # metadata that no entry of that kind can get
        self.creator = (os.geteuid(), os.getegid())  # who new files were last seen to belong to

    def owner_change(self, entry: Entry, uid: int | None, gid: int | None) -> tuple[int, int] | None:
        """The arguments of the chown that a file of this owner needs, if any."""
        if entry.uid == uid and entry.gid == gid:
            return None
        wants_group = self._keeps_owner or entry.gid in self._own_groups
        change = (
            entry.uid if self._keeps_owner and entry.uid is not None and entry.uid != uid else -1,
            entry.gid if wants_group and entry.gid is not None and entry.gid != gid else -1,
        )
        return None if change == (-1, -1) else change

    def mode_for(self, entry: Entry, uid: int | None, gid: int | None) -> int:
        """The permissions for a file of this owner. Set-id bits go only with the owner they were for."""
        is_directory = entry.kind is Kind.DIRECTORY
        if entry.mode is None:
            return (0o777 if is_directory else 0o666) & ~self._context.umask
        mode = entry.mode & 0o7777
        if mode & _SET_ID and not is_directory:
            return mode if self._trusts_set_id and (entry.uid, entry.gid) == (uid, gid) else mode & ~_SET_ID
        return mode

    def first_mode(self, entry: Entry) -> int:
        """The mode to create with: the final one where that is safe, which saves a request."""
        change = self.owner_change(entry, *self.creator)
        mode = self.mode_for(entry, *self.creator) & ~_SET_ID
        private = entry.xattrs or (change and change not in self._refused_owners)
        if entry.kind is Kind.DIRECTORY:
            return 0o700 if private else mode | 0o700
        return 0o600 if private else mode

    def plan(self, entry: Entry, remarks: Remarks) -> tuple[int, int, int | None, int | None] | None:
        """A new file's first mode, final mode, owner and group. None if they take `apply` to decide."""
        if self._refused_owners or self.refused or (entry.mode or 0) & _SET_ID:
            return None
        if self._mentions_owner and entry.uid is not None and (entry.uid, entry.gid) != self.creator:
            remarks.warnings["owner"] = _OWNER_HINT
        uid, gid = (None if one < 0 else one for one in self.owner_change(entry, None, None) or (-1, -1))
        return self.first_mode(entry), self.mode_for(entry, None, None), uid, gid

    def wants_probe(self, entry: Entry) -> bool:
        """Whether setting this mtime would show how finely the file system keeps times."""
        return bool(not self._resolution_seen and self._probes_left and entry.mtime_ns % self._kept_step)

    def differences(self, entry: Entry, old: Entry) -> list[str]:
        found = []
        if self.owner_change(entry, old.uid, old.gid):
            found.append("owner")
        has_mode = entry.mode is not None and entry.kind is not Kind.SYMLINK
        if has_mode and self.mode_for(entry, old.uid, old.gid) != (old.mode or 0) & 0o7777:
            found.append("mode")
        if entry.xattrs is not None and entry.xattrs != (old.xattrs or {}):
            found.append("xattrs")
        if _has_mtime(entry) and not same_time(entry, old, self.resolution):
            found.append("mtime")
        return found

    def apply(
        self, directory: int, name: str, entry: Entry, now: os.stat_result, remarks: Remarks, file: int = -1
    ) -> bool:
        """Corrects all but the mtime, through the descriptor `file` if given. Says if anything changed."""
        owner, mode, changed = (now.st_uid, now.st_gid), now.st_mode & 0o7777, False
        change = self.owner_change(entry, *owner)
        if change and self.chown(directory, name, change, remarks, file):
            owner = (owner[0] if change[0] < 0 else change[0], owner[1] if change[1] < 0 else change[1])
            changed, mode = True, -1 if mode & _SET_ID else mode  # chown clears those bits
        elif self._mentions_owner and entry.uid is not None:
            has_set_id = entry.kind is Kind.FILE and (entry.mode or 0) & _SET_ID
            if has_set_id or (entry.uid, entry.gid) != owner:
                remarks.warnings["owner"] = _OWNER_HINT
        if entry.xattrs is not None and xattrs.write(directory, name, entry.xattrs, remarks):
            changed, mode = True, -1  # an ACL sets the mode too
        if entry.kind is Kind.SYMLINK or (entry.mode is None and entry.kind is Kind.DIRECTORY):
            return changed
        wanted = self.mode_for(entry, *owner)
        if wanted == mode:
            return changed
        try:
            if file >= 0:
                os.fchmod(file, wanted)
            else:
                _chmod_without_following(directory, name, wanted)
        except OSError as error:
            self._excuse(error, "mode", directory, name, entry.kind, remarks)
            return changed
        return True

    def chown(
        self, directory: int, name: str, change: tuple[int, int], remarks: Remarks, file: int = -1
    ) -> bool:
        """False if it is refused. Being root proves nothing on NFS, so it is tried, once for each owner."""
        if change not in self._refused_owners:
            try:
                if file >= 0:
                    os.fchown(file, *change)
                else:
                    os.chown(name, *change, dir_fd=directory, follow_symlinks=False)
                return True
            except OSError as error:
                if error.errno not in _REFUSALS:
                    raise
                if self._context.options.owner:
                    raise ItemError(f"cannot set its owner, as --owner demands: {error.strerror}") from None
                self._refused_owners.add(change)
        remarks.warnings["owner"] = (
            "the destination refuses to change owners (root squash or an access point?), so owners, "
            "setuid and setgid are not kept; --no-owner silences this"
        )
        return False

    def set_mtime(self, directory: int, name: str, entry: Entry, remarks: Remarks, file: int = -1) -> bool:
        """False if it is refused."""
        times = (self._now, entry.mtime_ns)
        try:
            if file >= 0:
                os.utime(file, ns=times)
            elif _has_mtime(entry):
                os.utime(name, ns=times, dir_fd=directory, follow_symlinks=False)
        except OSError as error:
            self._excuse(error, "mtime", directory, name, entry.kind, remarks)
            return False
        if file >= 0 and self.wants_probe(entry):
            self._probes_left -= 1
            self._learn_resolution(entry.mtime_ns, os.fstat(file).st_mtime_ns, remarks)
        return True

    def _excuse(
        self, error: OSError, what: str, directory: int, name: str, kind: Kind, remarks: Remarks
    ) -> None:
        """Turns the error into a warning if the file system refuses this for every entry, or raises it."""
        if error.errno not in _REFUSALS:
            raise error
        if (what, kind) not in self.refused:
            never_works = error.errno in (errno.ENOTSUP, errno.ENOSYS)
            if not never_works and (name == "." or not self._refuses_new_entry(directory, what, kind)):
                raise error
            self.refused.add((what, kind))
        remarks.warnings[what] = _NOT_KEPT[what]

    def _refuses_new_entry(self, directory: int, what: str, kind: Kind) -> bool:
        """Tells a file system that refuses everyone from an entry that belongs to someone else."""
        probe, before = hidden.temporary_name(self._context.job), os.fstat(directory)
        try:
            if kind is Kind.DIRECTORY:
                os.mkdir(probe, 0o700, dir_fd=directory)
            elif kind is Kind.SYMLINK:
                os.symlink(".", probe, dir_fd=directory)
            else:
                os.close(names.create_file(directory, probe, 0o600))
        except PermissionError:
            return False
        try:
            if what == "mode":
                os.chmod(probe, 0o500, dir_fd=directory)
            else:
                os.utime(probe, (0, before.st_mtime - 60), dir_fd=directory, follow_symlinks=False)
        except OSError as error:
            return error.errno in _REFUSALS
        finally:
            (os.rmdir if kind is Kind.DIRECTORY else os.unlink)(probe, dir_fd=directory)
            with suppress(OSError):
                os.utime(".", ns=(before.st_atime_ns, before.st_mtime_ns), dir_fd=directory)
        return False

    def _learn_resolution(self, asked: int, kept: int, remarks: Remarks) -> None:
        """Works out the step of the file system's times from an mtime that was set and read back."""
        if kept == asked:
            self._kept_step = SECOND if asked % (2 * SECOND) else self._kept_step
            self._resolution_seen = asked % GRANULES[0] != 0
            found = 1 if self._resolution_seen else self.resolution
        else:
            steps = [step for step in GRANULES if not kept % step and abs(kept - asked) < step]
            found = max(self.resolution, min(steps, default=1))
        if found != self.resolution:
            self.resolution = found
            remarks.notes.append((RESOLUTION_NOTE, self._root, str(found)))


def as_kept(entry: Entry, old: Entry | None) -> Entry:
    """A root that existed keeps its mode and owner, as does a directory for which none is stored."""
    if old and entry.kind is old.kind is Kind.DIRECTORY and (not entry.name or entry.mode is None):
        return entry._replace(mode=old.mode, uid=old.uid, gid=old.gid, xattrs=None)
    return entry


def _has_mtime(entry: Entry) -> bool:
    return entry.times is Times.EXACT or entry.kind is not Kind.DIRECTORY


def _chmod_without_following(directory: int, name: str, mode: int) -> None:
    try:
        os.chmod(name, mode, dir_fd=directory, follow_symlinks=False)
    except (NotImplementedError, ValueError):  # a symlink, or a C library too old to tell
        if not stat.S_ISLNK(os.lstat(name, dir_fd=directory).st_mode):
            os.chmod(name, mode, dir_fd=directory)
