"""Makes a new index from the packs alone: the tree that tar would extract from them."""

import hashlib
import io
import tarfile
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from typing import IO, Any

from efsync.core.checksums import crc
from efsync.core.errors import Corrupted, FatalError, ItemError, explain
from efsync.core.model import Entry, Kind
from efsync.core.quantities import MIB
from efsync.core.text import counted
from efsync.stores.base import Reader, Remarks
from efsync.stores.pack import discovery, members, snapshots
from efsync.stores.pack.contents import Contents
from efsync.stores.pack.layout import PACKS, SNAPSHOTS, BadIndex, writer_of
from efsync.stores.pack.pending import Change, Pending
from efsync.stores.pack.repository import Repository
from efsync.stores.pack.rows import ALGORITHM, MOST_XATTR_BYTES, Row, check_row, is_safe_name, linked, row_of
from efsync.stores.pack.snapshots import Snapshot
from efsync.stores.pack.transaction import Transaction

_READ_BYTES = 8 * MIB
Complain = Callable[[str, Exception], None]


def rebuild(repository: Repository, complain: Complain) -> Snapshot:
    """`complain` hears of each damaged or unsafe member, and the rest is still indexed."""
    packs = repository.list(PACKS)
    if not packs:
        raise FatalError(f"{repository.address} has no packs")
    if repository.context.options.restore:
        contents = Contents(repository)
        if cold := [pack for pack in packs if not contents.restore(pack.name, Remarks())]:
            raise FatalError(
                f"the restore of {counted(len(cold), 'pack')} is pending; run again when it is done"
            )
    discovery.create_archive(repository)
    latest = _latest(repository)
    with (
        closing(Transaction(repository, latest, writer_of(packs[-1].name))) as transaction,
        closing(Pending()) as rows,
    ):
        for pack in repository.list(PACKS):  # from now on, the lease keeps gc from those in use
            try:
                _index_pack(repository, pack, rows, complain)
            except (OSError, ItemError) as error:  # it may be readable later, and must not look like garbage
                raise FatalError(
                    f"nothing was rebuilt, as {pack.name} cannot be read: {explain(error)}"
                ) from None
        return transaction.replace_index(rows, latest)


def _latest(repository: Repository) -> Snapshot:
    stored = repository.list(SNAPSHOTS)
    with suppress(BadIndex):
        return snapshots.load(repository, stored[-1]) if stored else Snapshot()
    return Snapshot(snapshots.number_of(stored[-1]))


class _PackFile(io.RawIOBase):
    def __init__(self, reader: Reader) -> None:
        self._reader = reader
        self._offset = 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        view = memoryview(buffer)[: self._reader.entry.size - self._offset]
        filled = self._reader.fill(view, self._offset) if view else 0
        self._offset += filled
        return filled


def _index_pack(repository: Repository, pack: Entry, rows: Pending, complain: Complain) -> None:
    with repository.folder(PACKS) as folder, folder.open(pack, whole=False) as reader:
        reader.load()
        file, unhashed = io.BufferedReader(_PackFile(reader), _READ_BYTES), list[Row]()
        for tar, info in _members(file, pack, complain):
            try:
                for row in _rows_of(tar, info, pack, rows, complain):
                    check_row(row)
                    rows.add([Change.of(row)])
                    unhashed += [row] * (info.isreg() and not members.stated_hash(info))
            except (ValueError, tarfile.TarError) as error:
                complain(info.name, ItemError(f"it is left out, from {pack.name}: {error}"))
        while file.read(_READ_BYTES):
            pass
        try:
            reader.confirm()  # a large file has no hash in its header, but a bucket has one of its pack
        except Corrupted:
            rows.add(Change.of(_damaged(row, complain)) for row in unhashed)


def _members(
    file: IO[bytes], pack: Entry, complain: Complain
) -> Iterator[tuple[tarfile.TarFile, tarfile.TarInfo]]:
    end = 0
    with (
        suppress(tarfile.TarError, ValueError, RecursionError),
        tarfile.open(fileobj=file, mode="r|", encoding="utf-8", bufsize=MIB // 16) as tar,
    ):
        while (info := tar.next()) and info.offset >= end and info.size >= 0:
            yield tar, info
            end = info.offset_data + info.size + len(members.padding(info.size))
    if end + len(members.END) != pack.size:
        complain(f"{PACKS}/{pack.name}", ItemError(f"it is damaged; all after byte {end:,} is left out"))


def _rows_of(
    tar: tarfile.TarFile, info: tarfile.TarInfo, pack: Entry, rows: Pending, complain: Complain
) -> list[Row]:
    path = "" if info.name == "." else info.name
    if path and not all(map(is_safe_name, path.split("/"))):
        raise ValueError("its path is not safe")
    if info.islnk():
        first = rows.get(info.linkname)
        if first is None or first.row.is_directory:
            raise ValueError("it is a hard link to a file that no pack has")
        return linked(first.row, path, pack.name)
    entry, digest, value = members.entry_in(info), hashlib.sha256(), 0
    if sum(len(key) + len(text) for key, text in info.pax_headers.items()) > MOST_XATTR_BYTES * 3 // 2:
        raise ValueError("its header is too large")
    if entry.kind is Kind.FILE and (content := tar.extractfile(info)):
        while chunk := content.read(MIB):
            digest.update(chunk)
            value = crc(ALGORITHM, chunk, value)
    stated = members.stated_hash(info)
    row = row_of(path, entry, stated, value)._replace(
        origin="", storage_class=pack.storage_class, pack=pack.name, offset=info.offset_data
    )
    return [row if stated in ("", digest.hexdigest()) else _damaged(row, complain)]


def _damaged(row: Row, complain: Complain) -> Row:
    """It stays in the index with a CRC that cannot match, so that a restore fails and takes no older version."""
    complain(
        row.path, Corrupted(f"it is damaged: its bytes in the pack {row.pack} do not match their checksum")
    )
    return row._replace(crc=row.crc ^ 1)
