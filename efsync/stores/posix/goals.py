"""Decides which mode, owner and xattrs an entry is to have in the destination. It makes no request."""

import os
import stat
from collections.abc import Mapping
from typing import NamedTuple

from efsync.core import acl
from efsync.core.model import Entry, Kind
from efsync.core.owners import owner_map
from efsync.stores.context import StoreContext
from efsync.stores.posix.xattrs import PRIVILEGED

SET_ID = stat.S_ISUID | stat.S_ISGID


class Goal(NamedTuple):
    """What an entry is to have. None leaves that part as it is."""

    kind: Kind
    mode: int | None = None
    uid: int | None = None
    gid: int | None = None
    xattrs: Mapping[str, bytes] | None = None
    acls: Mapping[str, bytes] = {}  # the source's. The mode is narrowed for each that does not arrive
    set_id_owner: tuple[int | None, int | None] | None = None  # the only owner to get a file's set-id bits
    kept_bits: int = 0  # of the present mode
    readers: int | None = None  # the group, if it may read what others may not, or the reverse

    @classmethod
    def like(cls, entry: Entry) -> "Goal":
        """Exactly what an entry of the destination has."""
        owner, xattrs = (entry.uid, entry.gid), entry.xattrs
        return cls(entry.kind, (entry.mode or 0) & 0o7777, *owner, xattrs, _acls_in(xattrs), owner)

    def owner_change(self, uid: int | None, gid: int | None) -> tuple[int, int] | None:
        """The arguments of the chown that an entry of this owner needs, if any."""
        change = (
            -1 if self.uid is None or self.uid == uid else self.uid,
            -1 if self.gid is None or self.gid == gid else self.gid,
        )
        return None if change == (-1, -1) else change

    def with_group(self, gid: int | None) -> "Goal":
        """For an entry that ends up with this group. If that is not the source's, its ACLs are narrowed."""
        if self.readers in (None, gid) or not (self.acls and self.xattrs and self.mode):
            return self
        acls = {key: acl.for_another_group(key, value) for key, value in self.acls.items()}
        others = acl.mode_of(acls[acl.ACCESS]) if acl.ACCESS in acls else self.mode
        return self._replace(mode=self.mode & (others | ~0o7), xattrs={**self.xattrs, **acls}, acls=acls)

    def mode_for(
        self, owner: tuple[int | None, int | None], xattrs: Mapping[str, bytes] | None, present: int = 0
    ) -> int:
        """The mode for an entry that ends up with this owner and these xattrs, and has the mode `present`."""
        if self.mode is None:
            return present & 0o7777
        mode = self.mode | present & self.kept_bits
        if mode & SET_ID and self.kind is not Kind.DIRECTORY and owner != self.set_id_owner:
            mode &= ~SET_ID
        if self.acls:
            lost = {key: value for key, value in self.acls.items() if (xattrs or {}).get(key) != value}
            mode = acl.narrowed(mode, lost)
        if self.readers not in (None, owner[1]) and acl.ACCESS not in (xattrs or ()):
            mode = without_group(mode)
        return mode


def without_group(mode: int) -> int:
    """For an entry that has another group than the mode was meant for: only what both group and others had."""
    shared = mode >> 3 & mode & 0o7
    return mode & ~0o77 | shared << 3 | shared


class Goals:
    """The run's rules for what is kept."""

    def __init__(self, context: StoreContext) -> None:
        options = context.options
        self._context = context
        self._keeps_owner = os.geteuid() == 0 if options.owner is None else options.owner
        self._owners = owner_map(options.usermap, options.groupmap, options.chown)
        self._own_groups = {os.getegid(), *os.getgroups()} if options.owner is None else set()
        # Whoever can write an object can write its metadata, and so could make a setuid program.
        self.trusts_privileges = bool(options.owner) or not context.from_objects
        # A directory's setgid bit decides the group of new files, so --no-owner leaves it.
        self.kept_bits = stat.S_ISGID if options.owner is False else 0
        self._minds_group = options.owner is not False
        self._known: dict[object, Goal] = {}  # most trees have only a few modes and owners
        self.takes_root = options.delete or context.verifying

    def asks_nothing(self, entry: Entry) -> bool:
        goal = self._of(entry)
        return (goal.mode, goal.uid, goal.gid, goal.xattrs) == (None, None, None, None)

    def of_existing(self, entry: Entry, old: Entry | None) -> Goal:
        """For an entry that is there. `old` is how it was before the run, if it was."""
        goal = self._of(entry)
        if old and old.kind is entry.kind is Kind.DIRECTORY:
            mode = (old.mode or 0) & 0o7777  # the run may have opened up a read-only directory since
            is_ours = os.geteuid() in (0, old.uid) or self._context.verifying
            if not entry.name and (mode & stat.S_ISVTX or not (self.takes_root and is_ours)):
                return Goal(entry.kind, mode)
            if entry.mode is None:
                return goal._replace(mode=mode)
        return goal

    def of_new(self, entry: Entry, old: Entry | None, inherited: Mapping[str, bytes]) -> Goal:
        """For an entry that is about to be made in the place of `old`.

        `inherited` has the ACLs that its directory passes on. What the source does not say is taken from the
        file that is replaced, as writing over that file would leave it, or else is as for any new file.
        """
        goal = self._of(entry)
        replaced = old if old and old.kind is entry.kind is not Kind.DIRECTORY else None
        if replaced and self._context.options.owner is False:
            return self._with_mode(goal, replaced, inherited)._replace(uid=replaced.uid, gid=replaced.gid)
        if replaced and entry.uid is None:
            uid, gid = self._allowed(replaced.uid, replaced.gid)
            goal = goal._replace(
                uid=uid if goal.uid is None else goal.uid, gid=gid if goal.gid is None else goal.gid
            )
        return self._with_mode(goal, replaced, inherited)

    def _with_mode(self, goal: Goal, replaced: Entry | None, inherited: Mapping[str, bytes]) -> Goal:
        if goal.mode is not None:
            has_none = goal.xattrs is None and self._context.options.xattrs
            return goal._replace(xattrs={}) if has_none else goal
        if replaced:
            acls = _acls_in(replaced.xattrs)
            return goal._replace(mode=(replaced.mode or 0) & 0o777, xattrs=acls, acls=acls)
        allowed = acl.mode_of(inherited[acl.DEFAULT]) if acl.DEFAULT in inherited else ~self._context.umask
        return goal._replace(mode=(0o777 if goal.kind is Kind.DIRECTORY else 0o666) & allowed)

    def _of(self, entry: Entry) -> Goal:
        if entry.xattrs:
            return self._work_out(entry)
        key = entry.kind, entry.mode, entry.uid, entry.gid, entry.xattrs is None
        if not (goal := self._known.get(key)):
            goal = self._known[key] = self._work_out(entry)
        return goal

    def _work_out(self, entry: Entry) -> Goal:
        uid, gid = self._allowed(entry.uid, entry.gid)
        if self._owners:  # what a rule names is asked for, so it is tried whoever runs this
            new_uid, new_gid = self._owners.users.find(entry.uid), self._owners.groups.find(entry.gid)
            uid, gid = uid if new_uid is None else new_uid, gid if new_gid is None else new_gid
            entry = self._owners.apply(entry)
        kind, mode, xattrs, owner = entry.kind, entry.mode, entry.xattrs, (entry.uid, entry.gid)
        if xattrs:
            xattrs = self.compared(xattrs)
        acls = _acls_in(xattrs)
        return Goal(
            kind,
            None if mode is None else mode & 0o7777,
            uid,
            gid,
            xattrs if self._context.options.xattrs else None,
            acls,
            owner if self.trusts_privileges else None,
            self.kept_bits if kind is Kind.DIRECTORY else 0,
            entry.gid if self._minds_group and _sets_group_apart(kind, mode or 0, acls) else None,
        )

    def _allowed(self, uid: int | None, gid: int | None) -> tuple[int | None, int | None]:
        """As much of an owner as this run may set."""
        return (uid, gid) if self._keeps_owner else (None, gid if gid in self._own_groups else None)

    def compared(self, xattrs: Mapping[str, bytes] | None) -> dict[str, bytes]:
        """The attributes that this run sets, removes and compares."""
        return {
            key: value
            for key, value in (xattrs or {}).items()
            if not acl.is_trivial(key, value) and (self.trusts_privileges or not key.startswith(PRIVILEGED))
        }


def _sets_group_apart(kind: Kind, mode: int, acls: Mapping[str, bytes]) -> bool:
    """Whether another group would change who can read the entry, or reach what a directory holds."""
    reading = stat.S_IROTH | stat.S_IXOTH * (kind is Kind.DIRECTORY)
    return bool((mode >> 3 ^ mode) & reading) or any(
        acl.for_another_group(key, value) != value for key, value in acls.items()
    )


def _acls_in(xattrs: Mapping[str, bytes] | None) -> dict[str, bytes]:
    return {key: xattrs[key] for key in (acl.ACCESS, acl.NFS4) if key in xattrs} if xattrs else {}
