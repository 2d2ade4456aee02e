"""A directory tree on a local or network file system."""

import errno
import os
import stat
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from efsync.config.locations import Location
from efsync.core import hidden
from efsync.core.errors import FatalError, ItemError, UsageError, explain
from efsync.core.model import Entry, Place
from efsync.core.quantities import MIB
from efsync.host.mounts import fingerprint, unmounted_fstab_point
from efsync.stores.base import Identity, Remarks, Traits
from efsync.stores.capabilities import MultipartStore
from efsync.stores.context import StoreContext
from efsync.stores.posix.directory import DirectoryHandle
from efsync.stores.posix.flushing import Flusher, cache_identity
from efsync.stores.posix.goals import Goal
from efsync.stores.posix.ranges import RangeWriter
from efsync.stores.posix.reading import PosixFolder, entry_of
from efsync.stores.posix.root import WALK, Root
from efsync.stores.posix.writing import PosixWriter
from efsync.stores.posix.xattrs import XattrReader


class _Handover(NamedTuple):
    root: str
    resolution: int = 0
    may_unlock_root: bool = False
    takes_root: bool = False
    identity: tuple[int, int] | None = None


class PosixStore(MultipartStore):
    def __init__(
        self, location: Location, context: StoreContext, is_source: bool, handover: _Handover | None
    ):
        super().__init__(location, context, is_source)
        path, resolution, may_unlock, takes_root, identity = handover or _Handover(
            os.path.realpath(location.path)
        )
        self._root = Root(path, context, is_source, resolution, may_unlock)
        self._root.expected = identity
        self._flusher = Flusher(self._root)
        if takes_root:
            self._root.attributes.goals.takes_root = True
        # Under --no-xattrs an ACL is still read, as the mode must be narrowed for its loss.
        self._xattrs = None if context.surveying else XattrReader(only_acls=not context.options.xattrs)
        self.traits = Traits(
            self._root.mount.type,
            crosses_network=self._root.crosses_network,
            is_file_system=True,
            keeps_symlinks=True,
            late_parts_are_safe=False,
        )

    def folder(self, place: Place, remarks: Remarks) -> PosixFolder:
        return PosixFolder(self, DirectoryHandle(self._root, place, remarks), self._xattrs)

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
        info, xattrs = os.stat(self._root.path), None
        if self._xattrs and (stat.S_ISDIR(info.st_mode) or stat.S_ISREG(info.st_mode)):
            above, name = os.path.split(self._root.path)
            directory = os.open(above, WALK)
            try:
                with suppress(PermissionError):  # reading its data will fail too, with a clearer message
                    xattrs = self._xattrs.read(directory, name or ".", info)
            finally:
                os.close(directory)
        return entry_of("", info, xattrs)

    def split_off_name(self) -> str:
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
                os.makedirs(self._root.path, 0o777 if entry.mode is None else 0o700, exist_ok=True)
                self._prepare_root(self._root.attributes.goals.of_existing(entry, None), is_new=True)
        except OSError as error:
            raise FatalError(f"cannot create {self._root.path}: {explain(error)}") from None

    def adopt_root(self, entry: Entry, remarks: Remarks) -> None:
        goals = self._root.attributes.goals
        try:
            old = os.stat(self._root.path)
            if old.st_mode & stat.S_ISVTX or not (goals.takes_root or self._is_empty()):
                return
            goals.takes_root = True
            goal = goals.of_existing(entry, None)
            if os.geteuid() in (0, old.st_uid) and self._prepare_root(goal, is_new=False):
                return
        except (OSError, ItemError):
            return  # the walk meets the same error, and reports it
        extra_bits = old.st_mode & ~(0o777 if entry.mode is None else entry.mode)
        if extra_bits & (stat.S_IRGRP | stat.S_IXGRP | stat.S_IROTH | stat.S_IXOTH):
            remarks.warnings["root"] = (
                f"{self._root.path} belongs to someone else, so it stays open to users whom the source "
                "keeps out; copy into a new directory below it"
            )

    def _is_empty(self) -> bool:
        with os.scandir(self._root.path) as found:
            return all(item.name == "lost+found" or hidden.is_hidden(item.name) for item in found)

    def _prepare_root(self, goal: Goal, is_new: bool) -> bool:
        """Sets its mode and owner before any file is in it, as a later run will leave them. False if refused."""
        if goal.mode is not None:
            goal = goal._replace(mode=goal.mode | 0o700)  # until the run finishes it
        with self.folder(Place("", ""), Remarks()) as top:
            if is_new and goal.mode is not None and goal.xattrs is None and self.context.options.xattrs:
                goal = goal._replace(xattrs=top.directory.inherited)  # only the access ACL goes
            try:
                self._root.attributes.settle(top.fd, ".", goal, os.fstat(top.fd), top.remarks)
            except PermissionError:
                return False
        return True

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
        root, attributes = self._root, self._root.attributes
        identity = root.identity() if secrets else None  # another host has other device numbers
        return _Handover(
            root.path, attributes.resolution, root.may_unlock, attributes.goals.takes_root, identity
        )
