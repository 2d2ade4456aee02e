"""A large file, filled in ranges under a hidden name.

Each range is flushed before the journal records it. The token is a stored format:
"<hidden name> <inode> flushed:<boot id>". Tokens without "flushed:" come from versions that did not
flush on a local disk. Their ranges are checked against the bytes, as are all after a reboot.
"""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from efsync.core import checksums, hidden
from efsync.core.errors import ItemError, PartialLost
from efsync.core.model import Extent, OpenTransfer, PartRecord
from efsync.core.quantities import MIB
from efsync.host.limits import boot_id
from efsync.stores.base import Reader
from efsync.stores.capabilities import Multipart, Resumed
from efsync.stores.context import Pace
from efsync.stores.posix import names
from efsync.stores.posix.publishing import publish_file
from efsync.stores.posix.reading import PosixFolder, read_at
from efsync.stores.posix.syscalls import try_lock
from efsync.stores.posix.writing import goal_of_new, seal

_MAX_RANGES = 10_000


class RangeWriter(Multipart):
    def __init__(self, folder: PosixFolder) -> None:
        self._folder = folder
        self._directory = folder.directory
        self._root = folder.directory.root

    def begin(self, name: str, reader: Reader) -> Resumed:
        directory, size = self._directory, reader.load().size
        usual = 64 * MIB
        if reader.descriptor is None:  # each range costs a request, and many connections need many ranges
            usual = max(reader.folder.store.traits.read_buffer, min(usual, size // (64 * MIB) * MIB))
        usual = checksums.aligned(usual, reader.entry.checksum)
        part_size = max(self._root.context.options.part_size or usual, -(-size // _MAX_RANGES))
        if names.lstat(directory.fd, name):
            names.refuse_other_spelling(directory.fd, name)  # better now than when all is copied
        working = directory.temporary_name()
        file = directory.create_temporary(working, 0o600)
        try:
            try:
                os.ftruncate(file, size)
                inode = os.fstat(file).st_ino
            finally:
                os.close(file)
        except OSError:
            directory.drop_working(working)  # nobody else will learn its name
            raise
        return Resumed(OpenTransfer(f"{working} {inode} flushed:{boot_id()}", size, part_size))

    @contextmanager
    def _opened(self, partial: OpenTransfer, alone: bool = False) -> Iterator[int]:
        """Ranges share a lock that the commit takes `alone`, so a former writer never reaches a published file."""
        working, inode, _ = partial.token.split(" ")
        try:
            file = os.open(working, os.O_RDWR | os.O_NOFOLLOW, dir_fd=self._directory.fd)
        except (FileNotFoundError, PermissionError):  # a kill can come after it got its final mode
            raise PartialLost("its hidden partial file is gone") from None
        try:
            if not try_lock(file, alone):
                raise PartialLost("another run still has its hidden partial file open")
            found = os.fstat(file)
            still_hidden = names.has_inode(self._directory.fd, working, found.st_ino)
            if not still_hidden or found.st_ino != int(inode) or found.st_size < partial.size:
                raise PartialLost("its hidden partial file was replaced or cut short")
            yield file
        finally:
            os.close(file)

    def resume(self, name: str, partial: OpenTransfer, parts: Sequence[PartRecord]) -> Resumed:
        with self._opened(partial):
            # With a CRC the check reads the local disk alone, so it is always worth making.
            trusted = self._root.crosses_network or (
                _is_flushed(partial) and not any(part.sums for part in parts)
            )
        return Resumed(partial, parts) if trusted else Resumed(partial, (), parts)

    def check_part(
        self, name: str, partial: OpenTransfer, part: PartRecord, reader: Reader
    ) -> PartRecord | None:
        stored = reader.entry.checksum
        with self._opened(partial) as file:
            os.fsync(file)  # so that what passes the check is on the disk
            if part.sums and stored:
                whole = all(
                    checksums.digest(stored.algorithm, _chunks(file, at, length)) == value
                    for at, length, value in part.sums
                )
            else:
                whole = _is_flushed(partial) or self._holds(file, partial.extent(part.number), reader)
        return part if whole else None

    def _holds(self, file: int, extent: Extent, reader: Reader) -> bool:
        offset, pace = extent.offset, Pace(self._root.context)
        for chunk in reader.chunks(offset, extent.length):
            pace(len(chunk))
            found = bytearray(len(chunk))
            if read_at(file, memoryview(found), offset) != len(chunk) or found != chunk:
                return False
            offset += len(chunk)
        reader.confirm_version()
        return True

    def put_part(
        self, name: str, partial: OpenTransfer, extent: Extent, reader: Reader, pace: Pace
    ) -> PartRecord:
        flush = partial.size > 0 or self._root.crosses_network  # a stream has no size, and is never resumed
        with self._opened(partial) as file:
            self._root.copier.copy(reader, file, extent.offset, extent.length, pace, write_back=flush)
            if flush:
                os.fsync(file)
        reader.confirm_version()
        return PartRecord(extent.number, extent.length, sums=reader.sums())

    def commit(self, name: str, partial: OpenTransfer, parts: Sequence[PartRecord], reader: Reader) -> None:
        working = partial.token.partition(" ")[0]
        with self._opened(partial, alone=True) as file:
            now, size = os.fstat(file), sum(part.size for part in parts)
            if now.st_size != size:  # a stream that ends in a hole
                os.ftruncate(file, size)
            reader.confirm_copy(lambda view, offset: read_at(file, view, offset))
            goal = goal_of_new(self._folder, name, reader.entry, None)
            seal(self._directory, working, file, reader.entry, now, goal)
        try:
            publish_file(self._directory, working, name, now.st_ino)
        except ItemError:
            self._directory.drop_working(working)  # something else has the name, so no rerun could use it
            raise

    def abort(self, name: str, token: str | None) -> None:
        working = (token or "").partition(" ")[0]
        if hidden.is_hidden(working) and self._folder.stat(working):
            names.unlink(self._directory.fd, working)


def _is_flushed(partial: OpenTransfer) -> bool:
    return bool(boot_id()) and partial.token.endswith(f" flushed:{boot_id()}")


def _chunks(file: int, offset: int, length: int) -> Iterator[memoryview]:
    end, view = offset + length, memoryview(bytearray(MIB))
    for start in range(offset, end, MIB):
        yield view[: read_at(file, view[: end - start], start)]
