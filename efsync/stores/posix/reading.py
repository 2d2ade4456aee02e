"""Listing a directory and reading its files."""

import errno
import os
import stat
import time
from collections.abc import Sequence
from functools import cached_property, partial
from typing import Any

from efsync.core import hidden
from efsync.core.errors import Corrupted, SourceChanged, Vanished, explain
from efsync.core.model import NAMELESS, SECOND, Entry, Kind, Listing, Span, Times
from efsync.stores import direct
from efsync.stores.base import Folder, Reader, Store
from efsync.stores.memory import MemoryReader
from efsync.stores.posix import names, walking
from efsync.stores.posix.directory import DirectoryHandle
from efsync.stores.posix.flushing import caches_entries
from efsync.stores.posix.syscalls import close_unwritten, revalidate
from efsync.stores.posix.xattrs import XattrReader, Xattrs
from efsync.stores.walker import Done, Guide, Rest, Rules, Walker

_MAX_NAME = 255
_KINDS = {stat.S_IFREG: Kind.FILE, stat.S_IFDIR: Kind.DIRECTORY, stat.S_IFLNK: Kind.SYMLINK}
_CLOCK_TICK_NS = 20_000_000
_DEFAULTS = Entry("", Kind.FILE)[13:]
_GONE = (FileNotFoundError, NotADirectoryError)


def entry_of(name: str, info: os.stat_result, xattrs: dict[str, bytes] | None = None) -> Entry:
    mode, inode, _, links, uid, gid, size = info[:7]
    if mode & 0o170000 == stat.S_IFREG and info.st_blocks * 512 >= size:  # the usual case, built the fast way
        known = (name, Kind.FILE, size, info.st_mtime_ns, mode, uid, gid, info.st_ctime_ns, inode, links)
        return tuple.__new__(Entry, (*known, None, 0, xattrs, *_DEFAULTS))
    kind = _KINDS.get(mode & 0o170000, Kind.SPECIAL)
    if kind is Kind.DIRECTORY:
        size, links = 0, 1
    entry = Entry(
        name, kind, size, info.st_mtime_ns, mode, uid, gid, info.st_ctime_ns, inode, links, xattrs=xattrs
    )
    if kind is Kind.SPECIAL:
        return entry._replace(size=0, device=info.st_rdev)
    return entry._replace(has_holes=True) if kind is Kind.FILE else entry


def _leads_to_directory(link: os.DirEntry[str]) -> bool:
    try:
        return link.is_dir()
    except OSError:
        return False  # its entry reports the cause


def read_at(file: int, view: memoryview, offset: int) -> int:
    """Returns fewer bytes than `view` holds only at the end of the file."""
    filled = 0
    while filled < len(view) and (got := os.preadv(file, [view[filled:]], offset + filled)):
        filled += got
    return filled


class FileReader(Reader):
    descriptor: int

    def __init__(self, entry: Entry, folder: Folder, descriptor: int) -> None:
        super().__init__(entry, folder)
        self.descriptor = descriptor

    def fill(self, view: memoryview, offset: int) -> int:
        try:
            filled = direct.read_uncached(self.descriptor, view, offset)
            filled += read_at(self.descriptor, view[filled:], offset + filled)
        except OSError as error:
            if error.errno in (errno.ESPIPE, errno.EISDIR):
                raise SourceChanged("it is no longer a regular file") from None
            raise
        if filled < len(view) and offset + filled < self.entry.size:
            self._refuse_stated_size("less")
        return filled

    def confirm_version(self) -> None:
        self._confirm_unchanged()
        if os.pread(self.descriptor, 1, self.entry.size):
            self._refuse_stated_size("more")

    def _refuse_stated_size(self, amount: str) -> None:
        self._confirm_unchanged()
        raise Corrupted(
            f"it holds {amount} than its stated size of {self.entry.size:,} bytes, as files in /proc do; "
            "send it through a pipe, as in `cat FILE | efsync copy - DST`"
        )

    def _confirm_unchanged(self) -> None:
        if self.folder.store.traits.crosses_network:
            revalidate(self.descriptor)
        now, then = os.fstat(self.descriptor), self.entry
        if (
            now.st_ctime_ns != then.ctime_ns
            or now.st_mtime_ns != then.mtime_ns
            or now.st_size != then.size
            or now.st_ino != then.inode
        ):
            raise SourceChanged("it changed while it was read")

    def close(self) -> None:
        close_unwritten(self.descriptor)


class PosixFolder(Folder, Walker):
    def __init__(self, store: Store, directory: DirectoryHandle, xattrs: XattrReader | None) -> None:
        super().__init__(store, directory.place, directory.remarks)
        self.directory = directory
        self._follow = directory.follows_symlinks
        self._xattrs = xattrs

    @property
    def fd(self) -> int:
        return self.directory.fd

    def close(self) -> None:
        self.directory.close()

    def recover(self, error: OSError) -> bool:
        if error.errno != errno.ESTALE:
            return False
        self.directory.close()
        self.directory.root.close()
        return True

    def why_unwritable(self, name: str, entry: Entry, old: Entry | None) -> str:
        if name in (".", "..", NAMELESS) or "\0" in name:
            return "its key has no safe place on disk: a segment is empty, '.' or '..', or holds NUL"
        if len(name) > _MAX_NAME // 4 and len(os.fsencode(name)) > _MAX_NAME:
            return f"a name in its path is longer than the limit of {_MAX_NAME} bytes"
        return ""

    def differences(self, entry: Entry, old: Entry) -> list[str]:
        return self.directory.root.attributes.differences(entry, old, self.remarks)

    def loses(self, entry: Entry, name: str) -> list[str]:
        wanted = self.directory.root.attributes.goals.of_existing(entry, None).xattrs
        present = (Xattrs(self.fd, name).read() if wanted else None) or {}
        return sorted(key for key, value in (wanted or {}).items() if present.get(key) != value)

    def needs_finish(self, entry: Entry, old: Entry | None, empty: bool, touched: bool) -> bool:
        if old is not None:
            return touched or bool(self.differences(entry, old))
        # A bucket's prefix usually has no metadata, and then mkdir has done all there is to do.
        root = self.directory.root
        is_bare = entry.times is not Times.EXACT and root.attributes.goals.asks_nothing(entry)
        return not is_bare or self.place.staged or root.context.options.fsync or caches_entries(root.mount)

    def walk(
        self,
        destination: Folder | None,
        keys: tuple[Sequence[str], Sequence[str]],
        exists: bool,
        rules: Rules,
        guide: Guide,
    ) -> tuple[Done, Rest] | None:
        target = destination or self
        if not isinstance(target, PosixFolder):
            return None
        return walking.walk(self.directory, target.directory, keys, exists, rules, guide)

    def scan(self, span: Span, hint: Any = None) -> Listing:
        try:
            readable = os.open(".", os.O_RDONLY | os.O_DIRECTORY, dir_fd=self.fd)
        except _GONE:
            raise Vanished from None
        keys, temporaries, follow = [], [], self._follow
        try:
            with os.scandir(readable) as found:
                for item in found:
                    name = item.name
                    if name[0] == "." and hidden.is_hidden(name):
                        temporaries.append(name)
                    elif follow and item.is_symlink():
                        keys.append(name + "/" * _leads_to_directory(item))
                    else:
                        keys.append(name + "/" if item.is_dir(follow_symlinks=False) else name)
        finally:
            os.close(readable)
        keys.sort()
        return Listing(keys, hidden=temporaries)

    def entries(self, listing: Listing) -> list[Entry]:
        found: list[Entry] = []
        try:
            directory = self.fd if listing.keys else -1
        except _GONE:
            return found
        for key in listing.keys:
            name = key.rstrip("/")
            try:
                entry = self.directory.past_caches(directory, name, partial(self._entry, directory, name))
            except FileNotFoundError:
                continue
            except OSError as error:
                if error.errno == errno.ESTALE:
                    raise
                kind = Kind.FILE if name == key else Kind.DIRECTORY
                entry = Entry(name, kind, problem=explain(error, excludable=True))
            found.append(entry)
        return found

    def stat(self, name: str) -> Entry | None:
        try:
            return self.directory.past_caches(self.fd, name, lambda: self._entry(self.fd, name))
        except _GONE:
            return None

    def forget(self, name: str) -> None:
        if self.store.context.other_hosts:
            names.look_up_again(self.fd, name)

    def _entry(self, directory: int, name: str) -> Entry:
        info = os.lstat(name, dir_fd=directory)
        if stat.S_ISREG(info.st_mode) and info.st_nlink == 1:
            return entry_of(name, info, self._read_xattrs(directory, name, info))
        followed = self._follow and stat.S_ISLNK(info.st_mode)
        if followed:
            try:
                info = os.stat(name, dir_fd=directory)
            except OSError as error:
                return Entry(name, Kind.FILE, problem=f"cannot follow the symlink: {error.strerror}")
        entry = entry_of(name, info, self._read_xattrs(directory, name, info, followed))
        if entry.kind is Kind.SYMLINK:
            target = os.readlink(name, dir_fd=directory)
            entry = entry._replace(target=target, size=len(os.fsencode(target)))
        elif entry.kind is Kind.DIRECTORY and self.store.is_source:
            entry = self._source_directory(entry, info)
        if followed:
            entry = entry._replace(links=1)
        elif entry.links > 1 and entry.kind is not Kind.SPECIAL and info.st_dev != self._device:
            entry = entry._replace(device=info.st_dev)
        return entry

    @cached_property
    def _device(self) -> int:
        return os.fstat(self.fd).st_dev

    def _read_xattrs(
        self, directory: int, name: str, info: os.stat_result, follow: bool = False
    ) -> dict[str, bytes] | None:
        try:
            return self._xattrs.read(directory, name, info, follow) if self._xattrs else None
        except PermissionError:
            if self.store.is_source:
                raise
            return {}  # a file of the destination need not be readable to be replaced or deleted

    def _source_directory(self, entry: Entry, info: os.stat_result) -> Entry:
        identity = (info.st_dev, info.st_ino)
        if info.st_dev != self._device:
            entry = entry._replace(is_mount=True)
        if entry.name != "." and identity in self.directory.ancestors:
            return entry._replace(problem="a symlink loop leads back here; leave it out with --exclude")
        if identity == self.directory.root.destination_identity:
            return entry._replace(problem="this is the destination itself; leave it out with --exclude")
        return entry

    def open(self, entry: Entry, whole: bool = True) -> Reader:
        if entry.kind is not Kind.FILE:
            return MemoryReader(entry, self, os.fsencode(entry.target or ""))
        # A write in the same clock tick as our stat, or one still under way, would not change the times
        # again. So wait briefly before reading a file that has only just changed.
        settled_in = entry.ctime_ns + _CLOCK_TICK_NS + min(2 * entry.size, SECOND) - time.time_ns()
        if 0 < settled_in < 2 * SECOND and self.store.is_source:
            self.store.context.wait(settled_in / SECOND)
        flags = os.O_RDONLY | os.O_NONBLOCK | (0 if self._follow else os.O_NOFOLLOW)
        try:
            open_it = partial(os.open, entry.name, flags, dir_fd=self.fd)
            return FileReader(entry, self, self.directory.past_caches(self.fd, entry.name, open_it))
        except _GONE:
            raise Vanished from None
        except OSError as error:
            if error.errno == errno.ELOOP:
                raise SourceChanged("it became a symlink") from None
            raise
