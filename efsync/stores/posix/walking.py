"""Runs the native walker on two open directories. Python decides what each entry should become."""

import stat
from collections.abc import Sequence
from contextlib import closing
from typing import TYPE_CHECKING

from efsync import native
from efsync.core import hidden
from efsync.core.model import Entry, Kind
from efsync.host.limits import most_threads
from efsync.stores.base import subplace
from efsync.stores.posix import calls, xattrs
from efsync.stores.posix.directory import DirectoryHandle
from efsync.stores.walker import Done, Entered, Guide, Packed, Rest, Row, Rules

if TYPE_CHECKING:
    from efsync.native.files import _Access, _Fields, _Plan, _Rest, _Row

_KINDS = {stat.S_IFREG: Kind.FILE, stat.S_IFDIR: Kind.DIRECTORY, stat.S_IFLNK: Kind.SYMLINK}


class _Policy:
    """The methods that the extension calls. It remembers the answers of the first three."""

    def __init__(self, target: DirectoryHandle, guide: Guide) -> None:
        self._target = target
        self._guide = guide
        self.select = guide.select
        self.is_turn_over = guide.is_turn_over

    def plan(self, source: "_Access", old: "_Access | None") -> "_Plan | None":
        return calls.plan(self._target, _sample(source), old and _sample(old))

    def is_settled(self, source: "_Access", old: "_Access") -> bool:
        return self._target.root.attributes.is_settled(_sample(source), _sample(old), self._target.remarks)

    def keeps_xattr(self, name: str) -> bool:
        return xattrs.is_copied(name)

    def stage_name(self, name: str) -> str:
        return hidden.stage_name(self._target.root.context.job, name)

    def make_top(self) -> int:
        self._guide.make_top()
        return self._target.fd


def walk(
    source: DirectoryHandle,
    target: DirectoryHandle,
    keys: tuple[Sequence[str], Sequence[str]],
    exists: bool,
    rules: Rules,
    guide: Guide,
) -> tuple[Done, Rest] | None:
    """As `Walker.walk`. For a command with one side, `target` is `source`."""
    try:
        descriptors = source.fd, target.fd if exists else None
    except OSError:
        return None
    own_inode = (source.root.destination_identity or (0, 0))[1] if target is not source else 0
    threads = min(source.root.context.threads, most_threads() // 4)  # each holds several directories open
    top = (
        source.place.path,
        *descriptors,
        *keys,
        target.place.staged,
        source.root.crosses_network,
        own_inode,
        threads,
    )
    with calls.panic_as_error():
        found = native.files.walk(top, rules, calls.settings(target), _Policy(target, guide))
    if found is None:
        return None
    done, rest, packed = found
    return Done(*done[:6], list(map(_row, done[6])), Packed(*packed)), _rest(target, rest)


def _rest(directory: DirectoryHandle, left: "_Rest") -> Rest:
    odd, unreached, old_keys, unfinished, touched, entered = left
    leftovers = [name for name in unfinished if not calls.drop_unfinished(directory, name)]
    below = []
    for name, source, old, made_as, is_empty, rest in entered:
        place = subplace(directory.place, name, old is None, made_as or "")
        with closing(DirectoryHandle(directory.root, place, directory.remarks)) as inner:
            entries = _entry(name, source), old and _entry(name, old)
            below.append(Entered(*entries, place if made_as else None, is_empty, _rest(inner, rest)))
    return Rest(odd, unreached, old_keys, touched, bool(leftovers), below)


def _row(row: "_Row") -> Row:
    entries = [(action, _entry(name, fields), digest) for action, name, fields, digest in row[4]]
    return Row(*row[:4], entries, *row[5:])


def _entry(name: str, fields: "_Fields") -> Entry:
    found = fields[9]
    return Entry(
        name, _KINDS[fields[2] & 0o170000], *fields[:9], xattrs=None if found is None else dict(found)
    )


def _sample(access: "_Access") -> Entry:
    """Stands for every entry with this mode, owner and xattrs."""
    mode, uid, gid, found = access
    return _entry("-", (0, 0, mode, uid, gid, 0, 0, 1, None, found))
