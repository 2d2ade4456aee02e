"""Owner, mode and times: what an entry should have, set with as few requests as can be."""

import errno
import os
import stat
import time

from efsync.core.errors import ItemError
from efsync.core.model import SECOND, Entry, Kind, Times
from efsync.stores.base import Remarks
from efsync.stores.compare import GRANULES, same_time
from efsync.stores.context import StoreContext
from efsync.stores.posix import xattrs

_SET_ID = stat.S_ISUID | stat.S_ISGID
_REFUSALS = {errno.EPERM, errno.EINVAL, errno.ENOTSUP, errno.EACCES}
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
        self._refused: set[tuple[int, int]] = set()
        self._now = time.time_ns()
        self._resolution_seen = False
        self._probes_left = 100
        self.resolution = resolution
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
        private = entry.xattrs or (change and change not in self._refused)
        if entry.kind is Kind.DIRECTORY:
            return 0o700 if private else mode | 0o700
        return 0o600 if private else mode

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
                remarks.warnings["owner"] = "stored owners, setuid and setgid are restored only with --owner"
        if entry.xattrs is not None and xattrs.write(directory, name, entry.xattrs, remarks):
            changed, mode = True, -1  # an ACL sets the mode too
        if entry.kind is Kind.SYMLINK or (entry.mode is None and entry.kind is Kind.DIRECTORY):
            return changed
        wanted = self.mode_for(entry, *owner)
        if wanted == mode:
            return changed
        if file >= 0:
            os.fchmod(file, wanted)
        else:
            _chmod_without_following(directory, name, wanted)
        return True

    def chown(
        self, directory: int, name: str, change: tuple[int, int], remarks: Remarks, file: int = -1
    ) -> bool:
        """False if it is refused. Being root proves nothing on NFS, so it is tried, once for each owner."""
        if change not in self._refused:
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
                self._refused.add(change)
        remarks.warnings["owner"] = (
            "the destination refuses to change owners (root squash or an access point?), so owners, "
            "setuid and setgid are not kept; --no-owner silences this"
        )
        return False

    def set_mtime(self, directory: int, name: str, entry: Entry, remarks: Remarks, file: int = -1) -> None:
        if file < 0:
            if _has_mtime(entry):
                os.utime(name, ns=(self._now, entry.mtime_ns), dir_fd=directory, follow_symlinks=False)
            return
        os.utime(file, ns=(self._now, entry.mtime_ns))
        if not self._resolution_seen and entry.mtime_ns % (2 * SECOND) and self._probes_left:
            self._probes_left -= 1
            self._learn_resolution(entry.mtime_ns, os.fstat(file).st_mtime_ns, remarks)

    def _learn_resolution(self, asked: int, kept: int, remarks: Remarks) -> None:
        if kept == asked:
            self._resolution_seen = asked % GRANULES[0] != 0
            found = 1 if self._resolution_seen else self.resolution
        else:
            steps = [step for step in GRANULES if not kept % step and abs(kept - asked) < step]
            found = max(self.resolution, min(steps, default=1))
        if found != self.resolution:
            self.resolution = found
            remarks.notes.append((RESOLUTION_NOTE, self._root, str(found)))


def _has_mtime(entry: Entry) -> bool:
    return entry.times is Times.EXACT or entry.kind is not Kind.DIRECTORY


def _chmod_without_following(directory: int, name: str, mode: int) -> None:
    try:
        os.chmod(name, mode, dir_fd=directory, follow_symlinks=False)
    except (NotImplementedError, ValueError):  # a symlink, or a C library too old to tell
        if not stat.S_ISLNK(os.lstat(name, dir_fd=directory).st_mode):
            os.chmod(name, mode, dir_fd=directory)
