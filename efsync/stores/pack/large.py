"""A large file is a pack of its own, which workers send in parts through the directory's or bucket's store.

The engine counts in the file's bytes, and that store in those of the tar file around it. This translates.
The token is a stored format: a JSON array of the pack's name, and that store's token, algorithm and size.
"""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import NamedTuple

from efsync.core.checksums import Tally, combine
from efsync.core.errors import EfsyncError, PartialLost, SourceChanged
from efsync.core.model import Checksum, Entry, Extent, OpenTransfer, PartRecord, join
from efsync.stores.base import Reader
from efsync.stores.capabilities import Multipart, MultipartStore, Resumed
from efsync.stores.context import Pace
from efsync.stores.pack import leases, members
from efsync.stores.pack.changes import Packed
from efsync.stores.pack.layout import LARGE_FILE, PACKS, from_json, pack_name, to_json, writer_of
from efsync.stores.pack.reading import PackFolder
from efsync.stores.pack.repository import new_file
from efsync.stores.pack.rows import ALGORITHM, Row, row_of

_PACKED_EARLIER = "packed earlier"


def packed_earlier(folder: PackFolder, path: str, source: Entry) -> Row | None:
    """The row of this very version, if an unfinished run of the job has completed its pack."""
    view = folder.view
    row = view.finished.get(path) if view.finished else None
    if row is None or not _sorts_last(folder, path, row.pack):
        return None
    return row if row_of(path, view.as_packed(source), row.sha256, row.crc)[:-3] == row[:-3] else None


def _sorts_last(folder: PackFolder, path: str, pack: str) -> bool:
    """tar keeps the last member that it meets, so a new one must come after the one that it replaces."""
    current = folder.view.index.get(path)
    return current is None or all(other < pack for other in current.packs)


class _Pack(NamedTuple):
    name: str
    partial: OpenTransfer  # as the directory's or bucket's store knows it

    @classmethod
    def of(cls, partial: OpenTransfer) -> "_Pack":
        name, token, algorithm, size = from_json(partial.token)
        return cls(name, partial._replace(token=token, algorithm=algorithm, size=size))

    @property
    def for_engine(self) -> OpenTransfer:
        token = to_json([self.name, self.partial.token, self.partial.algorithm, self.partial.size])
        return self.partial._replace(token=token, algorithm=ALGORITHM)


class _TarReader(Reader):
    """A file as a tar file with one member."""

    def __init__(self, pack: str, header: bytes, source: Reader) -> None:
        self.start, self._end = len(header), len(header) + source.entry.size
        size = self._end + len(members.padding(source.entry.size)) + len(members.END)
        super().__init__(new_file(pack, size)._replace(mtime_ns=source.entry.mtime_ns), source.folder)
        self._header = header
        self._source = source
        self._tally = Tally(Checksum(ALGORITHM, 0))

    def fill(self, view: memoryview, offset: int) -> int:
        view = view[: self.entry.size - offset]
        head = self._header[offset : offset + len(view)]
        view[: len(head)] = head
        at, length = self.content_in(offset, len(view))
        if length:
            content = view[len(head) :][:length]
            if self._source.held is not None:
                content[:] = self._source.held[at : at + length]
            elif self._source.fill(content, at) != length:
                raise SourceChanged("it shrank while it was read")
            self._tally.add(at, content)
        view[len(head) + length :] = bytes(len(view) - len(head) - length)
        return len(view)

    def content_in(self, offset: int, length: int) -> tuple[int, int]:
        """The offset and length in the file of what a range of the tar file holds."""
        low, high = (min(max(edge, self.start), self._end) for edge in (offset, offset + length))
        return low - self.start, high - low

    def confirm_version(self) -> None:
        self._source.confirm_version()

    def record(self, stored: PartRecord, extent: Extent) -> PartRecord:
        """The engine's record of a part. Its ETag carries the store's own ETag and CRC."""
        _, length = self.content_in(extent.offset, extent.length)
        if sum(size for _, size, _ in self._tally.sums()) != length:  # the store checked it without a read
            for _ in self.chunks(extent.offset, extent.length):
                pass
            self.confirm_version()
        value = combine(ALGORITHM, [(size, value) for _, size, value in self._tally.sums()])
        return PartRecord(stored.number, length, _joined(stored), value, self._source.sums())


def _joined(stored: PartRecord) -> str:
    return to_json([stored.etag, stored.crc, stored.has_md5])


def _stored(part: PartRecord, pack: _Pack) -> PartRecord:
    etag, crc, has_md5 = from_json(part.etag)
    return PartRecord(part.number, pack.partial.extent(part.number).length, etag, crc, has_md5=has_md5)


class LargeWriter(Multipart):
    def __init__(self, folder: PackFolder) -> None:
        self._folder = folder
        self._view = folder.view

    @contextmanager
    def _multipart(self) -> Iterator[Multipart]:
        with self._view.repository.folder(PACKS, self._folder.remarks) as packs:
            assert isinstance(packs.store, MultipartStore)
            yield packs.store.multipart(packs)

    def _as_tar(self, pack: str, name: str, reader: Reader) -> _TarReader:
        header = members.header(join(self._folder.path, name), self._view.as_packed(reader.entry))
        return _TarReader(pack, header, reader)

    def begin(self, name: str, reader: Reader) -> Resumed:
        entry, run = reader.load(), self._view.run
        assert run
        if row := packed_earlier(self._folder, join(self._folder.path, name), entry):
            # The engine confirms a source that has a checksum by its parts' sums. This one was confirmed before.
            stored = entry.checksum
            sums = ((0, entry.size, stored.value),) if stored and not stored.part_size else ()
            part = PartRecord(1, entry.size, crc=row.crc, sums=sums)
            return Resumed(OpenTransfer(_PACKED_EARLIER, entry.size, entry.size, ALGORITHM), [part])
        pack = pack_name(run.writer, LARGE_FILE, int.from_bytes(os.urandom(8)))
        with self._multipart() as multipart:
            return Resumed(
                _Pack(pack, multipart.begin(pack, self._as_tar(pack, name, reader)).partial).for_engine
            )

    def resume(self, name: str, partial: OpenTransfer, parts: Sequence[PartRecord]) -> Resumed:
        view, path = self._view, join(self._folder.path, name)
        assert view.run
        earlier = view.finished.get(path) if view.finished else None
        pack = None if partial.token == _PACKED_EARLIER else _Pack.of(partial)
        if pack is None or (earlier and earlier.pack == pack.name):
            raise PartialLost("its pack was finished by an earlier run")  # `begin` finds it
        is_held = writer_of(pack.name) in (view.run.writer, *view.run.inherited)  # a lease keeps gc from it
        if not (is_held and _sorts_last(self._folder, path, pack.name)):
            raise PartialLost("the archive has changed since its transfer began")
        with self._multipart() as multipart:
            resumed = multipart.resume(pack.name, pack.partial, [_stored(part, pack) for part in parts])
        kept = {part.number for part in resumed.kept}
        return Resumed(
            pack._replace(partial=resumed.partial).for_engine,
            [part for part in parts if part.number in kept],
            [part._replace(etag=_joined(part)) for part in resumed.doubtful],
        )

    def check_part(
        self, name: str, partial: OpenTransfer, part: PartRecord, reader: Reader
    ) -> PartRecord | None:
        pack = _Pack.of(partial)
        tar = self._as_tar(pack.name, name, reader)
        with self._multipart() as multipart:
            stored = multipart.check_part(pack.name, pack.partial, _stored(part, pack), tar)
        return tar.record(stored, partial.extent(part.number)) if stored else None

    def put_part(
        self, name: str, partial: OpenTransfer, extent: Extent, reader: Reader, pace: Pace
    ) -> PartRecord:
        pack = _Pack.of(partial)
        tar = self._as_tar(pack.name, name, reader)
        if tar.entry.size != pack.partial.size:
            raise PartialLost("its header has changed since its transfer began")
        with self._multipart() as multipart:
            return tar.record(multipart.put_part(pack.name, pack.partial, extent, tar, pace), extent)

    def commit(self, name: str, partial: OpenTransfer, parts: Sequence[PartRecord], reader: Reader) -> None:
        view, path = self._view, join(self._folder.path, name)
        assert view.run
        if partial.token == _PACKED_EARLIER:
            row = packed_earlier(self._folder, path, reader.entry)
            assert row
        else:
            pack, value = (
                _Pack.of(partial),
                combine(ALGORITHM, [(part.size, part.crc or 0) for part in parts]),
            )
            tar = self._as_tar(pack.name, name, reader)
            row = row_of(path, view.as_packed(reader.entry), crc=value)._replace(
                storage_class=view.repository.storage_class, pack=pack.name, offset=tar.start
            )
            leases.write_rows(view.repository, view.run.writer, [row.line()])
            with self._multipart() as multipart:
                multipart.commit(pack.name, pack.partial, [_stored(part, pack) for part in parts], tar)
        self._folder.remarks.changes.append(Packed(row))

    def abort(self, name: str, token: str | None) -> None:
        """With no token the pack's name is unknown, and gc finds what `begin` left."""
        if token and token != _PACKED_EARLIER:
            pack = _Pack.of(OpenTransfer(token, 0, 0))
            with self._multipart() as multipart:
                multipart.abort(pack.name, pack.partial.token)

    def put(self, name: str, reader: Reader, pace: Pace) -> None:
        """All the parts from one thread, for a file that the engine does not cut up."""
        partial, kept, _ = self.begin(name, reader)
        try:
            parts = kept or [
                self.put_part(name, partial, partial.extent(number), reader, pace)
                for number in range(1, partial.part_count + 1)
            ]
            reader.confirm(parts[-1].sums if kept else None)
            self.commit(name, partial, parts, reader)
        except BaseException:
            with suppress(OSError, EfsyncError):
                self.abort(name, partial.token)
            raise
