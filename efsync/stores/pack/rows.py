"""One line of the index: an entry, and where its content is. A stored format."""

import base64
import hashlib
import stat
from collections.abc import Iterable
from functools import lru_cache
from itertools import product
from types import NoneType
from typing import Any, NamedTuple

from efsync.core import hidden
from efsync.core.model import Entry, Kind, Times, join, split
from efsync.core.quantities import MIB
from efsync.stores.pack.layout import NAMES, PACKS, from_json, to_json

ALGORITHM = "crc64nvme"
MOST_XATTR_BYTES = MIB
FILE_TYPES = {Kind.FILE: stat.S_IFREG, Kind.DIRECTORY: stat.S_IFDIR, Kind.SYMLINK: stat.S_IFLNK}
LETTERS = {Kind.FILE: "f", Kind.DIRECTORY: "d", Kind.SYMLINK: "l"}
REMOVED = "-"
_KINDS = {letter: kind for kind, letter in LETTERS.items()}
_TIMES = (Times.EXACT, Times.UPLOADED)


class Row(NamedTuple):
    directory: str
    name: str  # empty only for the archive's root
    kind: str  # one of LETTERS, or REMOVED
    size: int = 0
    mtime_ns: int | None = None
    permissions: int | None = None
    uid: int | None = None
    gid: int | None = None
    links: int = 1
    sha256: str = ""  # empty for a large file, whose parts are read side by side
    crc: int = 0
    origin: str = ""  # the version of the source, by which a resumed run knows it again
    more: dict[str, Any] | None = None  # `target`, `xattrs`, and the packs that tar `needs` beside `pack`
    storage_class: str = ""
    pack: str = ""
    offset: int = 0  # of the content

    @property
    def key(self) -> str:
        return f"{self.directory}\0{self.name}"

    @property
    def path(self) -> str:
        return join(self.directory, self.name)

    @property
    def is_directory(self) -> bool:
        return self.kind == "d"

    @property
    def packs(self) -> list[str]:
        return [self.pack] * bool(self.pack) + list((self.more or {}).get("needs", ()))

    @property
    def content(self) -> tuple[object, ...]:
        return self.kind, self.size, self.sha256, self.crc, (self.more or {}).get("target")

    def line(self) -> str:
        return to_json(self[:3] if self.kind == REMOVED else self)

    def unplaced(self) -> str:
        """The start of its line, for when its pack is not known yet."""
        return to_json(self[:-3])[:-1]


def place(storage_class: str, pack: str) -> str:
    """What stands between `Row.unplaced` and the offset, which ends the line with a bracket."""
    return f",{to_json(storage_class)},{to_json(pack)},"


def key_of(path: str) -> str:
    """Keys sort so that a directory's entries are together, and come after its own."""
    return "\0".join(split(path))


def path_of(key: str) -> str:
    return join(*key.split("\0"))


def row_of(path: str, entry: Entry, sha256: str = "", crc: int = 0) -> Row:
    more: dict[str, Any] = {}
    if entry.target is not None:
        more["target"] = entry.target
    if entry.xattrs:
        more["xattrs"] = {name: base64.b64encode(value).decode() for name, value in entry.xattrs.items()}
    is_directory = entry.kind is Kind.DIRECTORY
    return Row(
        *split(path),
        LETTERS[entry.kind],
        0 if is_directory else entry.size,
        None if is_directory and entry.times is not Times.EXACT else entry.mtime_ns,
        None if entry.mode is None else stat.S_IMODE(entry.mode),
        entry.uid,
        entry.gid,
        entry.links,
        sha256,
        crc,
        "" if is_directory else entry.version,
        more or None,
    )


def linked(first: Row, path: str, pack: str) -> list[Row]:
    """The rows of a file and of its further name `path`, whose member is in `pack`."""
    first = first._replace(links=max(2, first.links))  # it may have had one name when it was packed
    directory, name = split(path)
    more = {**(first.more or {}), "needs": sorted({*first.packs[1:], pack})}
    return [first, first._replace(directory=directory, name=name, more=more)]


def entry_of(row: Row) -> Entry:
    """This runs for every file of a walk, so it builds the entry in one go."""
    _, name, letter, size, mtime, permissions, uid, gid, links, _, _, _, more, storage_class, pack, offset = (
        row
    )
    kind = _KINDS[letter]
    mode = None if permissions is None else FILE_TYPES[kind] | permissions
    inode = _pack_number(pack) << 27 | offset >> 9  # the names of a hard-linked file share one member
    target, xattrs = None, {}
    if more:
        target = more.get("target")
        xattrs = {key: base64.b64decode(value) for key, value in more.get("xattrs", {}).items()}
    return Entry(
        name,
        kind,
        size,
        mtime or 0,
        mode,
        uid,
        gid,
        0,
        inode,
        links,
        target,
        xattrs=xattrs,
        times=_TIMES[mtime is None],
        storage_class="" if letter == "d" else storage_class,
    )


@lru_cache(maxsize=1024)
def _pack_number(pack: str) -> int:
    return int(hashlib.sha256(pack.encode()).hexdigest()[:9], 16)


_OPTIONAL_NUMBERS = list(product((int, NoneType), repeat=4))
_SHAPES = {
    (str, str, str, int, *numbers, int, str, int, str, more, str, str, int)
    for numbers in _OPTIONAL_NUMBERS
    for more in (dict, NoneType)
}
_LATEST_NS = 1 << 63


def parse_rows(lines: Iterable[str]) -> list[Row]:
    """Raises ValueError unless every line is a row that is safe to act on."""
    rows = []
    for fields in from_json(f"[{','.join(lines)}]"):
        shape = tuple(map(type, fields)) if type(fields) is list else ()
        if shape in _SHAPES:
            rows.append(row := tuple.__new__(Row, fields))
            check_row(row)
        elif shape == (str, str, str) and fields[2] == REMOVED:
            rows.append(Row(*fields))
        else:
            raise ValueError("a row has the wrong fields")
    _check_packs({row.pack for row in rows} - {""})
    return rows


def check_row(row: Row) -> None:
    directory, name, kind, size, mtime, permissions, uid, gid, links, _, crc, _, more, _, pack, offset = row
    is_usual = name.isascii() and name[:1] not in "." and "/" not in name and "\0" not in name
    if "\0" in directory or not (
        is_usual or is_safe_name(name) or (not name and not directory and kind == "d")
    ):
        raise ValueError(f"{name!r} is no safe name for a file")
    if not (
        kind in _KINDS
        and 0 <= size < 1 << 62
        and 0 <= offset < 1 << 36
        and 0 <= crc < 1 << 64
        and 0 < links < 1 << 32
        and (kind == "d" if mtime is None else -_LATEST_NS <= mtime < _LATEST_NS)
        and (permissions is None or 0 <= permissions <= 0o7777)
        and (uid is None or 0 <= uid < 0xFFFFFFFF)
        and (gid is None or 0 <= gid < 0xFFFFFFFF)
        and (pack or kind == "d")
    ):
        raise ValueError(f"the row of {name!r} has a value that is out of range")
    if more or kind == "l":
        _check_more(row, more or {})


def _check_more(row: Row, more: dict[str, Any]) -> None:
    target, xattrs, needs = more.get("target"), more.get("xattrs", {}), more.get("needs", [])
    if not (_is_text(target) if row.kind == "l" else target is None):
        raise ValueError(f"the row of {row.name!r} has no valid target")
    if type(xattrs) is not dict or not all(_is_text(name) and type(xattrs[name]) is str for name in xattrs):
        raise ValueError(f"the row of {row.name!r} has invalid xattrs")
    for value in xattrs.values():
        base64.b64decode(value, validate=True)
    _check_packs(needs if type(needs) is list else [needs])


def _check_packs(names: Iterable[Any]) -> None:
    for name in names:
        if type(name) is not str or not NAMES[PACKS].fullmatch(name):
            raise ValueError(f"{name!r} is no name of a pack")


def is_safe_name(name: str) -> bool:
    """Whether it can only ever name an entry of its own directory."""
    if name[:1] == "." and (name in (".", "..") or hidden.is_hidden(name)):
        return False
    return "/" not in name and _is_text(name)


def _is_text(text: object) -> bool:
    """Whether some bytes without NUL decode to it."""
    if type(text) is not str or not text or "\0" in text:
        return False
    try:
        return (
            text.isascii() or text.encode(errors="surrogateescape").decode(errors="surrogateescape") == text
        )
    except UnicodeError:
        return False
