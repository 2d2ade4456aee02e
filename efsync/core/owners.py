"""--usermap, --groupmap and --chown: which id each of the source's users and groups has in the destination."""

import grp
import pwd
import stat
from collections.abc import Callable
from functools import cache, lru_cache

from efsync.core import acl
from efsync.core.model import Entry, Kind


class IdMap:
    """Rules such as "1000:2000,10-99:5,:7,*:8". The first that matches wins.

    An empty FROM is an id that has no name on this host. `*` is any, and also a source that records none.
    """

    def __init__(self, rules: str, name_of: Callable[[int], object]) -> None:
        self._rules = [rule.partition(":")[::2] for rule in rules.split(",") if rule]
        self._name_of = name_of
        self.find = cache(self._find)

    def _find(self, number: int | None) -> int | None:
        """The id that a rule gives, if one matches."""
        return next((int(new) for old, new in self._rules if self._matches(old, number)), None)

    def _matches(self, old: str, number: int | None) -> bool:
        if old == "*" or number is None:
            return old == "*"
        if old:
            low, _, high = old.partition("-")
            return int(low) <= number <= int(high or low)
        try:
            self._name_of(number)
        except KeyError:
            return True
        return False

    def __call__(self, number: int) -> int:
        found = self.find(number)
        return number if found is None else found


class OwnerMap:
    def __init__(self, users: str, groups: str) -> None:
        self.users = IdMap(users, pwd.getpwuid)
        self.groups = IdMap(groups, grp.getgrgid)

    def apply(self, entry: Entry) -> Entry:
        """A source's entry with its owner and its ACLs mapped. Applying it twice may map them twice."""
        uid, gid, mode = self.users.find(entry.uid), self.groups.find(entry.gid), entry.mode
        if mode and entry.kind is not Kind.DIRECTORY:  # a map must not let a user's program run as root
            mode &= ~stat.S_ISUID if uid == 0 != entry.uid else ~0
            mode &= ~stat.S_ISGID if gid == 0 != entry.gid else ~0
        return entry._replace(
            mode=mode,
            uid=entry.uid if uid is None else uid,
            gid=entry.gid if gid is None else gid,
            xattrs=entry.xattrs
            and {
                key: acl.with_ids(key, value, self.users, self.groups) for key, value in entry.xattrs.items()
            },
        )


@lru_cache(maxsize=8)
def owner_map(usermap: str | None, groupmap: str | None, chown: str | None) -> OwnerMap | None:
    """From the three options as they are once read, with numbers for names. None if none is given."""
    if not (usermap or groupmap or chown):
        return None
    user, _, group = (chown or "").partition(":")
    return OwnerMap(f"*:{user}" if user else usermap or "", f"*:{group}" if group else groupmap or "")
