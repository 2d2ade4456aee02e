"""A directory tree on a local or network file system."""

import errno
import os
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from efsync.config.locations import Location
from efsync.core.errors import FatalError, UsageError, explain
from efsync.core.model import Entry, Kind, Place
from efsync.core.quantities import MIB
from efsync.host.mounts import fingerprint, unmounted_fstab_point
from efsync.stores.base import Identity, Remarks, Traits
from efsync.stores.capabilities import MultipartStore
from efsync.stores.context import StoreContext
from efsync.stores.posix import xattrs
from efsync.stores.posix.directory import Directory
from efsync.stores.posix.flushing import Flusher, cache_identity
from efsync.stores.posix.ranges import RangeWriter
from efsync.stores.posix.reading import PosixFolder, entry_of
from efsync.stores.posix.root import Root
from efsync.stores.posix.writing import PosixWriter


class _Handover(NamedTuple):
    root: str
    resolution: int
    may_unlock_root: bool


class PosixStore(MultipartStore):
    def __init__(
        self, location: Location, context: StoreContext, is_source: bool, handover: _Handover | None
    ):
        super().__init__(location, context, is_source)
        path, resolution, may_unlock = handover or (os.path.realpath(location.path), 0, False)
        self._root = Root(path, context, is_source, resolution, may_unlock)
        self._flusher = Flusher(self._root)
        self.traits = Traits(
            self._root.mount.type,
            waits=self._root.waits,
            is_file_system=True,
            keeps_symlinks=True,
            late_parts_are_safe=False,
        )

    def folder(self, place: Place, remarks: Remarks) -> PosixFolder:
        return PosixFolder(self, Directory(self._root, place, remarks))

    def open_writer(self, folder: PosixFolder) -> PosixWriter:
        return PosixWriter(folder)

    def open_multipart(self, folder: PosixFolder) -> RangeWriter:
        return RangeWriter(folder)

    def close(self) -> None:
        self._flusher.close()
        self._root.close()

    def inspect(self) -> Entry | None:
        point = unmounted_fstab_point(self._root.path)
        if point:
            raise UsageError(f"{point} is listed in /etc/fstab but is not mounted; mount it first")
        try:
            try:
                return self._root_entry()
            except OSError as error:
                if error.errno != errno.ESTALE:
                    raise
                return self._root_entry()
        except FileNotFoundError:
            return None
        except OSError as error:
            raise FatalError(f"{self.location}: {error.strerror}") from None

    def _root_entry(self) -> Entry:
        entry = entry_of("", os.stat(self._root.path))
        if entry.kind is Kind.DIRECTORY and self.context.options.xattrs:
            with self.folder(Place("", ""), Remarks()) as top:
                return entry._replace(xattrs=xattrs.read(top.fd, "."))
        return entry

    def descend(self) -> str:
        self._root.close()
        self._root.path, name = os.path.split(self._root.path)
        return name

    def address(self, name: str = "") -> str:
        return os.path.join(self._root.path, name) if name else self._root.path

    def create_root(self, entry: Entry | None) -> None:
        self._flusher.begin()
        self._root.may_unlock = entry is not None and entry.mode is not None and not entry.mode & 0o200
        if os.path.isdir(self._root.path):
            return
        try:
            os.makedirs(self._root.path if entry is None else os.path.dirname(self._root.path), exist_ok=True)
            if entry is not None:
                os.makedirs(self._root.path, self._root.attributes.first_mode(entry), exist_ok=True)
                # A later run leaves an existing root's mode and owner alone, so set them now.
                writable = entry if entry.mode is None else entry._replace(mode=entry.mode | 0o700)
                with self.folder(Place("", ""), Remarks()) as top, suppress(PermissionError):
                    self._root.attributes.apply(top.fd, ".", writable, os.fstat(top.fd), top.remarks)
        except OSError as error:
            raise FatalError(f"cannot create {self._root.path}: {explain(error)}") from None

    def anchor(self) -> object:
        try:
            info = os.stat(self._root.path)
        except OSError:
            return None
        return info.st_dev, info.st_ino

    def identity(self) -> Identity:
        return Identity(mount=fingerprint(self._root.mount))

    def flush(self, names: Sequence[str] | None = None) -> None:
        self._flusher.flush(names)

    def cache_identity(self) -> str:
        return cache_identity(self._root.mount)

    def time_resolution(self) -> int:
        return self._root.attributes.resolution

    def threshold(self, source: Traits) -> int:
        options = self.context.options
        usual = 128 * MIB if source.is_file_system else source.read_buffer
        chosen = options.multipart_threshold
        return (options.part_size or usual) if chosen is None else chosen

    def stream_part_size(self, number: int) -> int:
        return min(8 * MIB, self.context.options.max_memory // 4)

    def handover(self, secrets: bool) -> _Handover:
        return _Handover(self._root.path, self._root.attributes.resolution, self._root.may_unlock)
