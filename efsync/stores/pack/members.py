"""Turns entries into the headers of pax members, and back."""

import re
import stat
import tarfile
from decimal import Decimal
from urllib.parse import unquote

from efsync.core import acl
from efsync.core.model import SECOND, Entry, Kind
from efsync.stores.pack.rows import FILE_TYPES

END = bytes(2 * tarfile.BLOCKSIZE)
_TYPES = {Kind.FILE: tarfile.REGTYPE, Kind.DIRECTORY: tarfile.DIRTYPE, Kind.SYMLINK: tarfile.SYMTYPE}
_KINDS = {letter: kind for kind, letter in _TYPES.items()}
_XATTR = "SCHILY.xattr."
_ACLS = {acl.ACCESS: "SCHILY.acl.access", acl.DEFAULT: "SCHILY.acl.default"}
_HASH = "sha256:"  # in a comment, as tar warns of each keyword that it does not know


def padding(size: int) -> bytes:
    return bytes(-size % tarfile.BLOCKSIZE)


def header(path: str, entry: Entry, sha256: str = "", link_to: str = "") -> bytes:
    """With `link_to`, the member is a hard link to that path."""
    info = tarfile.TarInfo(path or ".")
    info.type = tarfile.LNKTYPE if link_to else _TYPES[entry.kind]
    info.size = entry.size if info.type == tarfile.REGTYPE else 0
    info.linkname = link_to or entry.target or ""
    usual_mode = 0o644 if entry.kind is Kind.FILE else 0o755
    info.mode = usual_mode if entry.mode is None else stat.S_IMODE(entry.mode)
    info.uid, info.gid = entry.uid or 0, entry.gid or 0
    info.mtime = entry.mtime_ns // SECOND
    info.pax_headers = {**extended_records(entry), **({"comment": _HASH + sha256} if sha256 else {})}
    return info.tobuf(tarfile.PAX_FORMAT, "utf-8", "surrogateescape")


def extended_records(entry: Entry) -> dict[str, str]:
    seconds, fraction = divmod(abs(entry.mtime_ns), SECOND)
    records = {"mtime": f"{'-' * (entry.mtime_ns < 0)}{seconds}.{fraction:09}"}
    for name, value in sorted(entry.xattrs.items()) if entry.xattrs else ():
        keyword = _XATTR + name.replace("%", "%25").replace("=", "%3D")
        records[keyword] = value.decode(errors="surrogateescape")
        if name in _ACLS:  # the form that tar --acls reads
            records[_ACLS[name]] = acl.as_text(name, value).replace("default:", "")
    return records


def entry_in(info: tarfile.TarInfo) -> Entry:
    """Raises ValueError for a member that efsync would not have written."""
    if info.type not in _KINDS:
        raise ValueError("it is a special file")
    kind, records = _KINDS[info.type], info.pax_headers
    mtime = records.get("mtime", str(info.mtime))
    if not re.fullmatch(r"-?[0-9]{1,12}(\.[0-9]{1,12})?", mtime):
        raise ValueError("it has no valid time")
    target = info.linkname if kind is Kind.SYMLINK else None
    return Entry(
        "",
        kind,
        len(target.encode(errors="surrogateescape")) if target else info.size,
        int(Decimal(mtime) * SECOND),
        FILE_TYPES[kind] | stat.S_IMODE(info.mode),
        info.uid,
        info.gid,
        target=target,
        xattrs={
            unquote(keyword.removeprefix(_XATTR)): value.encode(errors="surrogateescape")
            for keyword, value in records.items()
            if keyword.startswith(_XATTR)
        },
    )


def stated_hash(info: tarfile.TarInfo) -> str:
    comment = info.pax_headers.get("comment", "")
    return comment.removeprefix(_HASH) if comment.startswith(_HASH) else ""
