"""A large file, filled in ranges under a hidden name.

Its token is "<hidden name> <inode> <boot id>", a stored format. On a network file system each range is
flushed before it is recorded. A local disk is not made to wait: its page cache outlives any kill, and
after a reboot the recorded ranges are checked against the bytes.
"""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from efsync.core import checksums, hidden
from efsync.core.errors import PartialLost
from efsync.core.model import Extent, OpenTransfer, PartRecord
from efsync.core.quantities import MIB
from efsync.host.limits import boot_id
from efsync.stores.base import Reader
from efsync.stores.capabilities import Multipart, Resumed
from efsync.stores.context import Pace
from efsync.stores.posix import names
from efsync.stores.posix.writing import WritingFolder

_MAX_RANGES = 10_000


class PosixFolder(WritingFolder, Multipart):
    def begin(self, name: str, reader: Reader) -> Resumed:
        context, size = self.store.context, reader.load().size
        usual = 64 * MIB if reader.descriptor is not None else reader.folder.store.traits.read_buffer
        part_size = max(context.options.part_size or usual, -(-size // _MAX_RANGES))
        working = hidden.temporary_name(context.job)
        file = self.create_file(working, 0o600)
        try:
            try:
                os.ftruncate(file, size)
                inode = os.fstat(file).st_ino
            finally:
                os.close(file)
        except OSError:
            self.drop_working(working)  # nobody else will learn its name
            raise
        return Resumed(OpenTransfer(f"{working} {inode} {boot_id()}", size, part_size))

    @contextmanager
    def _opened(self, partial: OpenTransfer) -> Iterator[int]:
        working, inode, _ = partial.token.split(" ")
        try:
            file = os.open(working, os.O_RDWR | os.O_NOFOLLOW, dir_fd=self.fd)
        except (FileNotFoundError, PermissionError):  # a kill can come after it got its final mode
            raise PartialLost("its hidden partial file is gone") from None
        try:
            found = os.fstat(file)
            if found.st_ino != int(inode) or found.st_size < partial.size:
                raise PartialLost("its hidden partial file was replaced or cut short")
            yield file
        finally:
            os.close(file)

    def resume(self, name: str, partial: OpenTransfer, parts: Sequence[PartRecord]) -> Resumed:
        with self._opened(partial):
            boot = partial.token.split(" ")[2]
        if self.store.traits.waits:
            return Resumed(partial, parts)
        # With a CRC the check reads the local disk alone, so it is always worth making.
        trusted = boot and boot == boot_id() and not any(part.sums for part in parts)
        return Resumed(partial, parts) if trusted else Resumed(partial, (), parts)

    def check_part(
        self, name: str, partial: OpenTransfer, part: PartRecord, reader: Reader
    ) -> PartRecord | None:
        stored, pace = reader.entry.checksum, Pace(self.store.context)
        with self._opened(partial) as file:
            if part.sums and stored:
                whole = all(_crc(file, stored.algorithm, at, length) == crc for at, length, crc in part.sums)
                return part if whole else None
            _, offset, length = partial.extent(part.number)
            if reader.descriptor is None and partial.token.split(" ")[2] == boot_id() != "":
                return part
            for chunk in reader.chunks(offset, length):
                pace(len(chunk))
                if os.pread(file, len(chunk), offset) != bytes(chunk):
                    return None
                offset += len(chunk)
        reader.confirm_version()
        return part

    def put_part(
        self, name: str, partial: OpenTransfer, extent: Extent, reader: Reader, pace: Pace
    ) -> PartRecord:
        with self._opened(partial) as file:
            self.store.copier.copy(reader, file, extent.offset, extent.length, pace)
            if self.store.traits.waits or self.store.context.options.fsync:
                os.fsync(file)
        reader.confirm_version()
        return PartRecord(extent.number, extent.length, sums=reader.sums())

    def commit(self, name: str, partial: OpenTransfer, parts: Sequence[PartRecord], reader: Reader) -> None:
        working = partial.token.partition(" ")[0]
        with self._opened(partial) as file:
            now, size = os.fstat(file), sum(part.size for part in parts)
            if now.st_size != size:  # a stream that ends in a hole
                os.ftruncate(file, size)
            self.seal(working, file, reader.entry, now)
        self.publish(working, name, now.st_ino)

    def abort(self, name: str, token: str | None) -> None:
        working = (token or "").partition(" ")[0]
        if hidden.is_hidden(working) and self.stat(working):
            names.unlink(self.fd, working)


def _crc(file: int, algorithm: str, offset: int, length: int) -> int:
    value, end = 0, offset + length
    for start in range(offset, end, MIB):
        value = checksums.crc(algorithm, os.pread(file, min(MIB, end - start), start), value)
    return value
