"""Any fsspec file system, through the calls that all of them have."""

import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from typing import TYPE_CHECKING, Any

import fsspec

from efsync.core.model import Entry, Kind, Times
from efsync.stores.fsspec.arguments import for_protocol
from efsync.stores.fsspec.drivers.base import Cursor, Driver, Target
from efsync.stores.fsspec.urls import SSH, Url, parse_url

if TYPE_CHECKING:
    from efsync.stores.fsspec.drivers.host_keys import HostCheck

_TIME_FIELDS = ("mtime", "updated", "last_modified", "LastModified", "Last-Modified", "modified", "modify")
_TAG_FIELDS = ("etag", "ETag", "generation", "sha")


def moment_ns(value: Any) -> int:
    """A time in any of the forms that drivers report. 0 if it is none."""
    try:
        if isinstance(value, str) and re.fullmatch(r"[0-9]{14}(\.[0-9]+)?", value):  # FTP's
            value = f"{value[:8]}T{value[8:]}"
        if isinstance(value, str):
            value = datetime.fromisoformat(value) if value[:1].isdigit() else parsedate_to_datetime(value)
        if isinstance(value, datetime):
            value = (value if value.tzinfo else value.replace(tzinfo=UTC)).timestamp()
        nanoseconds: int = round(value * 10**6) * 1000
    except (TypeError, ValueError, OverflowError):
        return 0
    return nanoseconds if 0 < nanoseconds < 1 << 63 else 0


def entry_from(info: Mapping[str, Any]) -> Entry:
    if info.get("islink") or info["type"] == "link":
        target = str(info.get("destination") or "")
        problem = "" if target else "it is a link, and the driver does not say to what"
        return Entry("", Kind.SYMLINK, len(target), target=target, times=Times.UPLOADED, problem=problem)
    if info["type"] == "directory":
        return Entry("", Kind.DIRECTORY, times=Times.UPLOADED)
    if info["type"] != "file":
        return Entry("", Kind.FILE, problem="it is no regular file; leave it out with --exclude")
    if info.get("size") is None:
        return Entry("", Kind.FILE, problem="the server does not state its size, so no copy can be checked")
    moment = next(filter(None, (moment_ns(info.get(field)) for field in _TIME_FIELDS)), 0)
    tag = next((str(info[field]).strip('"') for field in _TAG_FIELDS if info.get(field)), "")
    return Entry("", Kind.FILE, int(info["size"]), moment, ctime_ns=moment, times=Times.UPLOADED, etag=tag)


def _has_own(file_system: type, *calls: str) -> bool:
    """Whether a driver has one of these calls, beyond the fallbacks in fsspec's base classes."""
    bases = ("fsspec.spec", "fsspec.asyn")
    own = [vars(cls) for cls in file_system.__mro__ if cls.__module__ not in bases]
    return any(call in names for names in own for call in calls)


def _add_host_check(url: Url, arguments: dict[str, Any]) -> "HostCheck | None":
    """For a chain that ends in SFTP. fsspec's own driver would accept any host key."""
    while "://" in url.container:
        url = parse_url(url.container)
    if url.protocol not in SSH:
        return None
    from efsync.stores.fsspec.drivers.host_keys import HostCheck

    own = arguments[url.protocol]
    login = {**url.login(), **own}
    check = HostCheck(login["hostname"], login.get("port"), own.pop("host_key_policy", None))
    own["transport_factory"] = check.transport
    return check


class GenericDriver(Driver):
    def __init__(self, target: Target) -> None:
        url = target.url
        if len(url.protocols) == 1:
            arguments = for_protocol(target.arguments, url.protocol)
        else:
            arguments = dict(target.arguments)
            for protocol in url.protocols[1:]:  # or every connection would share the inner driver
                arguments[protocol] = {**arguments.get(protocol, {}), "skip_instance_cache": True}
        check = _add_host_check(url, arguments)
        self._fs, self.root = fsspec.core.url_to_fs(str(url), **arguments, skip_instance_cache=True)
        self.warning = check.warning if check else ""
        # The fallback for `mv` copies, and reads names as patterns.
        self.renames = _has_own(type(self._fs), "mv") and not self._fs.async_impl

    @classmethod
    def can_write(cls, url: Url) -> bool:
        return _has_own(fsspec.get_filesystem_class(url.protocol), "rm", "_rm", "rm_file", "_rm_file")

    @classmethod
    def alters(cls, url: Url, path: str) -> bool:
        if url.authority:  # the drivers for hosts take a bare path as it is
            return False
        # Some drivers parse every path as a URL, and so drop a ? or # from it.
        parsed = fsspec.core.strip_protocol(f"{url.protocol}://{path}")
        return not parsed.endswith(path) or (url.protocol in ("az", "abfs") and "?versionid=" in path)

    def stat(self, path: str, follow: bool = False) -> Entry:
        self._fs.invalidate_cache()
        info = self._fs.info(path)
        return entry_from({**info, "islink": False} if follow else info)

    def list(self, path: str) -> dict[str, Entry | None]:
        self._fs.invalidate_cache()
        found: dict[str, Entry | None] = {}
        for info in self._fs.ls(path, detail=True):
            full = info["name"].rstrip("/")
            if full.strip("/") != path.strip("/"):  # a store of objects may list the directory's marker
                entry = entry_from(info)
                found[full.rpartition("/")[2] + "/" * (entry.kind is Kind.DIRECTORY)] = entry
        return found

    def open(self, path: str, size: int) -> Cursor:
        return Cursor(self._fs.open(path, "rb"))

    def write(self, path: str, entry: Entry, chunks: Iterable[memoryview]) -> None:
        file = self._fs.open(path, "wb")
        try:
            for chunk in chunks:
                file.write(bytes(chunk))
        except BaseException:
            with suppress(Exception):
                self._abandon(file, path)
            raise
        file.close()

    def _abandon(self, file: Any, path: str) -> None:
        if isinstance(file, fsspec.spec.AbstractBufferedFile):
            file.closed = True  # closing it, as the garbage collector would, publishes it
            file.discard()
        else:
            file.close()
            self.remove(path)

    def rename(self, old: str, new: str) -> None:
        self._fs.mv(old, new)

    def remove(self, path: str) -> None:
        self._fs.rm_file(path)  # `rm` would read the name as a pattern

    def make_directory(self, path: str) -> None:
        self._fs.mkdir(path, create_parents=False)

    def make_parents(self, path: str) -> None:
        self._fs.makedirs(path, exist_ok=True)

    def remove_directory(self, path: str) -> None:
        self.stat(path)  # in a store of objects it went with its last file
        self._fs.rmdir(path)
