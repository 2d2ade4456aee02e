"""Gives entries their owner, mode, xattrs and mtime, with as few requests as can be.

goals.py says what an entry should have. This compares that with what it has, makes the calls, and
remembers what the destination refuses.
"""

import errno
import os
import stat
import time
from collections.abc import Mapping
from contextlib import suppress
from functools import cached_property

from efsync.core import acl, hidden
from efsync.core.errors import ItemError
from efsync.core.model import SECOND, Entry, Kind, Times
from efsync.stores.base import Remarks
from efsync.stores.compare import GRANULES, same_time
from efsync.stores.context import StoreContext
from efsync.stores.posix import names, syscalls
from efsync.stores.posix.goals import SET_ID, Goal, Goals, without_group
from efsync.stores.posix.xattrs import UNSUPPORTED, Xattrs
from efsync.stores.stored import NO_XATTRS

_REFUSALS = {errno.EACCES, *names.UNSUPPORTED}
_CAPABILITIES = "security.capability"
_NOT_KEPT = {
    "mode": "the destination refuses to set permissions, so they are not kept, and private files may be "
    "readable by others; the next run will try again without copying the data",
    "mtime": "the destination refuses to set times, so mtimes are not kept, and the next run will copy "
    "the files again; --size-only or --checksum avoids that",
    "owner": "the destination refuses to change owners (root squash or an access point?), so owners, "
    "setuid and setgid are not kept, and only the owner can read what only a group could; --no-owner silences this",
    "stored set-id": "a file's stored setuid and setgid are restored only with --owner",
    "set-id": "without CAP_FOWNER, setuid and setgid cannot be set on other users' files, so they are not kept",
}
RESOLUTION_NOTE = "resolution"

Plan = tuple[int, int, int | None, int | None, Mapping[str, bytes] | None]
"""A new entry's first mode, final mode, owner, group and xattrs. None leaves that part as it was created."""


class Attributes:
    def __init__(self, context: StoreContext, root: str, resolution: int) -> None:
        self._context = context
        self._root = root
        self._refused_owners: set[tuple[int, int]] = set()
        self._refused_xattrs: set[str] = set()
        self._now = time.time_ns()
        self._resolution_seen = False
        self._probes_left = 100
        self._kept_step = 2 * SECOND  # an mtime that is a multiple of this can show nothing new
        self.goals = Goals(context)
        self.kept_bits = self.goals.kept_bits
        self.heeds_old = context.options.owner is False  # a file's plan depends on the one that it replaces
        self.resolution = resolution
        self.refused: set[tuple[str, Kind]] = set()  # metadata that no entry of that kind can get
        self.creator = (os.geteuid(), os.getegid())  # who new files were last seen to belong to

    @property
    def refusals(self) -> int:
        """Grows with each refusal that is learned, which may change what `plan` and `is_settled` say."""
        return len(self._refused_owners) + len(self._refused_xattrs) + len(self.refused)

    def first_mode(self, goal: Goal, inherits: bool = False) -> int:
        """The mode to create with: the final one where that is safe, which saves a request.

        `inherits` says that the directory passes on an ACL.
        """
        change = goal.owner_change(*self.creator)
        private = (
            self._holdable(goal.xattrs)
            or (inherits and goal.xattrs is not None)
            or (change and change not in self._refused_owners)
        )
        mode = 0o600 if private else goal.mode_for(self.creator, None) & ~SET_ID
        return mode | 0o700 if goal.kind is Kind.DIRECTORY else mode

    def plan(self, entry: Entry, remarks: Remarks, old: Entry | None = None) -> Plan | None:
        """How to make an entry in a directory that passes on no ACL. None if only `settle` can tell.

        The steps are: create with the first mode, chown, set the xattrs, chmod, set the mtime.
        """
        goal = self.goals.of_new(entry, old, {})
        owner, xattrs = (goal.uid, goal.gid), self._holdable(goal.xattrs)
        if goal.owner_change(*self.creator) in self._refused_owners:
            owner = (None, None)
            remarks.warnings["owner"] = _NOT_KEPT["owner"]
        is_set_id_file = goal.kind is not Kind.DIRECTORY and (goal.mode or 0) & SET_ID
        depends_on_creator = bool(is_set_id_file and goal.set_id_owner and None in owner)
        depends_on_creator |= goal.readers is not None and owner[1] is None
        gives_away = owner[0] not in (None, 0) and self._must_own
        if self.refused or depends_on_creator or gives_away or acl.NFS4 in (xattrs or ()):
            return None
        self._warn_of_losses(goal, xattrs, remarks)
        return self.first_mode(goal), goal.mode_for(owner, xattrs), *owner, xattrs

    def wants_probe(self, entry: Entry) -> bool:
        """Whether setting this mtime would show how finely the file system keeps times."""
        return bool(not self._resolution_seen and self._probes_left and entry.mtime_ns % self._kept_step)

    def is_settled(self, entry: Entry, old: Entry, remarks: Remarks) -> bool:
        """Whether `settle` would leave the owner, mode and xattrs of `old`, by the refusals known so far."""
        goal = self.goals.of_existing(entry, old)
        for what in self._differences(goal, entry.gid, old, remarks):
            refused_owner = what == "owner" and goal.owner_change(old.uid, old.gid) in self._refused_owners
            if not (refused_owner or (what, old.kind) in self.refused):
                return False
            remarks.warnings[what] = _NOT_KEPT[what]
        return True

    def differences(self, entry: Entry, old: Entry, remarks: Remarks) -> list[str]:
        found = self._differences(self.goals.of_existing(entry, old), entry.gid, old, remarks)
        return [*found, "mtime"] if self.needs_mtime(entry, old) else found

    def needs_mtime(self, entry: Entry, old: Entry) -> bool:
        return _has_mtime(entry) and not same_time(entry, old, self.resolution)

    def _differences(self, goal: Goal, group: int | None, old: Entry, remarks: Remarks) -> list[str]:
        goal = goal.with_group(old.gid)
        verifying, present = self._context.verifying, self.goals.compared(old.xattrs) if old.xattrs else {}
        wanted = goal.xattrs
        if wanted and not verifying:  # a copy passes over what cannot be kept, but verify reports it
            wanted = {} if old.xattrs is None else self._holdable(wanted)
            self._warn_of_losses(goal, wanted, remarks)
        found = ["owner"] if goal.owner_change(old.uid, old.gid) else []
        owner, mode = (old.uid, old.gid), (old.mode or 0) & 0o7777
        if goal.kind is not Kind.SYMLINK and mode != (right := goal.mode_for(owner, present, mode)):
            lacks_only_acl = mode == goal.mode_for(owner, wanted, mode) and wanted not in (None, present)
            cannot_set_id = mode == right & ~SET_ID and not verifying and self._loses_set_id(goal, old.uid)
            # verify --no-owner is for a copy that could not keep its group, and was narrowed for that.
            lost_group = verifying and self._context.options.owner is False and mode == without_group(right)
            if not (lacks_only_acl or cannot_set_id or (lost_group and group != old.gid)):
                found.append("mode")
        if wanted is not None and wanted != present:
            found.append("xattrs")
        return found

    def _holdable(self, xattrs: Mapping[str, bytes] | None) -> Mapping[str, bytes] | None:
        if not (xattrs and self._refused_xattrs):
            return xattrs
        return {key: value for key, value in xattrs.items() if key not in self._refused_xattrs}

    def _warn_of_losses(self, goal: Goal, kept: Mapping[str, bytes] | None, remarks: Remarks) -> None:
        if goal.xattrs and kept != goal.xattrs:
            remarks.warnings["xattrs"] = NO_XATTRS
        if goal.kind is Kind.FILE and (goal.mode or 0) & SET_ID and not self.goals.trusts_privileges:
            remarks.warnings["set-id"] = _NOT_KEPT["stored set-id"]

    @cached_property
    def _must_own(self) -> bool:
        """Whether this is a root that can give a file away, but can change it only until then."""
        return os.geteuid() == 0 and syscalls.can_chown_but_not_override_owners()

    def _loses_set_id(self, goal: Goal, uid: int | None) -> bool:
        return goal.kind is not Kind.DIRECTORY and bool(uid) and self._must_own

    def apply(self, directory: int, name: str, entry: Entry, now: os.stat_result, remarks: Remarks) -> bool:
        """Makes an entry like another one of the destination, but for its mtime."""
        return self.settle(directory, name, Goal.like(entry), now, remarks)

    def settle(
        self,
        directory: int,
        name: str,
        goal: Goal,
        now: os.stat_result,
        remarks: Remarks,
        timed: Entry | None = None,
        file: int = -1,
        is_bare: bool = False,
    ) -> bool:
        """Brings an entry to its goal, and gives it the mtime of `timed`. Says if anything changed.

        `file` is its descriptor, if it is open. `is_bare` says that it is new, and inherited no ACL.
        """
        owner, mode, changed = (now.st_uid, now.st_gid), now.st_mode & 0o7777, False
        chown_last = goal.uid is not None and bool(goal.uid or now.st_uid) and self._must_own
        change = (goal._replace(uid=0) if chown_last else goal).owner_change(*owner)
        if change and self._chown(directory, name, change, remarks, file):
            owner = (owner[0] if change[0] < 0 else change[0], owner[1] if change[1] < 0 else change[1])
            changed = True
        goal = goal.with_group(owner[1])
        # A chown clears the set-id bits, and an ACL sets the mode.
        is_mode_known = not (changed and mode & SET_ID)
        xattrs: Mapping[str, bytes] = {}
        wanted = self._holdable(goal.xattrs)
        self._warn_of_losses(goal, wanted, remarks)
        if not is_bare and (wanted is not None or goal.acls):
            xattrs = self.goals.compared(Xattrs(directory, name, file=file).read())
        if wanted is not None and wanted != xattrs:
            before = xattrs
            xattrs, is_mode_known = (
                self._set_xattrs(directory, name, wanted, before, now, remarks, file),
                False,
            )
            changed |= xattrs != before
        right = goal.mode_for(owner, xattrs, mode)
        if goal.kind is not Kind.SYMLINK and (right != mode or not is_mode_known):
            changed |= self._chmod(directory, name, goal.kind, right, remarks, file) and right != mode
            if wanted and acl.NFS4 in wanted and acl.NFS4 in xattrs:  # the server rewrites it at a chmod
                Xattrs(directory, name, file=file).write({acl.NFS4: wanted[acl.NFS4]}, {}, right)
        if timed:
            changed |= self.set_mtime(directory, name, timed, remarks, file)
        if chown_last and goal.uid and self._chown(directory, name, (goal.uid, -1), remarks, file):
            changed = True
            if (goal.mode or 0) & SET_ID and self._loses_set_id(goal, goal.uid):
                remarks.warnings["set-id"] = _NOT_KEPT["set-id"]
            if _CAPABILITIES in xattrs:  # a chown clears those too
                Xattrs(directory, name, file=file).write({_CAPABILITIES: xattrs[_CAPABILITIES]}, {}, right)
        return changed

    def _set_xattrs(
        self,
        directory: int,
        name: str,
        wanted: Mapping[str, bytes],
        present: Mapping[str, bytes],
        now: os.stat_result,
        remarks: Remarks,
        file: int,
    ) -> Mapping[str, bytes]:
        """Returns those that the entry has afterwards."""
        # Setting one takes write permission, and removing an ACL must not open the entry for a moment.
        mode = acl.narrowed(now.st_mode & 0o7777, present) | stat.S_IWUSR
        if mode != now.st_mode & 0o7777 and not stat.S_ISLNK(now.st_mode):
            with suppress(OSError):
                _chmod(directory, name, mode & 0o1777, file)
            present = {key: b"" if key in (acl.ACCESS, acl.NFS4) else value for key, value in present.items()}
        refused = Xattrs(directory, name, file=file).write(wanted, present, mode)
        for key, error in refused.items():
            if error.errno not in UNSUPPORTED:
                remarks.warnings["one xattr"] = (
                    f"the destination refuses some xattrs or ACLs, such as {key} ({error.strerror}); the data "
                    "is copied without them, and nobody gains access; verify lists the files"
                )
                continue
            remarks.warnings["xattrs"] = NO_XATTRS
            is_typical = stat.S_ISREG(now.st_mode) or stat.S_ISDIR(now.st_mode)
            if is_typical and now.st_dev == os.stat(self._root).st_dev:  # not a mount inside the destination
                self._refused_xattrs.add(key)
        return {key: value for key, value in wanted.items() if key not in refused}

    def _chmod(self, directory: int, name: str, kind: Kind, mode: int, remarks: Remarks, file: int) -> bool:
        """False if it is refused."""
        try:
            _chmod(directory, name, mode, file)
        except OSError as error:
            self._excuse(error, "mode", directory, name, kind, remarks)
            return False
        return True

    def _chown(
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
        remarks.warnings["owner"] = _NOT_KEPT["owner"]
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
            if SECOND in steps[1:]:  # an mtime just past a second fits several steps, and shows none
                return
            found = max(self.resolution, min(steps, default=1))
        if found != self.resolution:
            self.resolution = found
            remarks.notes.append((RESOLUTION_NOTE, self._root, str(found)))


def _has_mtime(entry: Entry) -> bool:
    return entry.times is Times.EXACT or entry.kind is not Kind.DIRECTORY


def _chmod(directory: int, name: str, mode: int, file: int) -> None:
    """It follows no symlink."""
    if file >= 0:
        os.fchmod(file, mode)
        return
    try:
        os.chmod(name, mode, dir_fd=directory, follow_symlinks=False)
    except (NotImplementedError, ValueError):  # a symlink, or a C library too old to tell
        if not stat.S_ISLNK(os.lstat(name, dir_fd=directory).st_mode):
            os.chmod(name, mode, dir_fd=directory)
