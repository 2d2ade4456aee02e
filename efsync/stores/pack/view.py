"""What all the folders of one pack store share in one process."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from efsync.config.locations import Location
from efsync.core import acl
from efsync.core.model import Checksum, Entry, join
from efsync.core.quantities import KIB
from efsync.stores.pack.contents import Contents
from efsync.stores.pack.index import Index, Level
from efsync.stores.pack.repository import Repository
from efsync.stores.pack.rows import ALGORITHM, Row, entry_of
from efsync.stores.stored import as_stored, mapped


class Run(NamedTuple):
    """A run that writes to the archive."""

    writer: str
    inherited: Sequence[str] = ()  # the unfinished earlier runs of its job
    finished: Sequence[Level] = ()  # the rows of the packs that those completed


class Handover(NamedTuple):
    root: Location
    repository: Any  # the handover of its store
    inner: str
    levels: Sequence[Level]
    run: Run | None


class View:
    def __init__(self, repository: Repository, inner: str, levels: Sequence[Level], run: Run | None) -> None:
        """`inner` is the path in the archive that the store has as its root."""
        self.repository = repository
        self.options = repository.context.options
        # Only a manifest and a file that goes in parts have a use for an entry's checksum.
        may_cut_small = self.options.multipart_threshold is not None or self.options.part_size
        self._checksums_from = 0 if self.options.manifest or may_cut_small else 256 * KIB
        self.inner = inner
        self.index = Index(repository, levels)
        self.contents = Contents(repository)
        self.run = run
        self.finished = Index(repository, run.finished) if run and run.finished else None

    def path(self, below: str) -> str:
        return join(self.inner, below)

    def entry(self, row: Row) -> Entry:
        entry = entry_of(row)
        if row.kind == "f" and row.size >= self._checksums_from:
            entry = entry._replace(checksum=Checksum(ALGORITHM, row.crc))
        if self.options.xattrs:
            return entry
        # An ACL is still needed to find a mode that is safe without it.
        acls = {name: value for name, value in (entry.xattrs or {}).items() if name in acl.NAMES}
        return entry._replace(xattrs=acls or None)

    def as_packed(self, entry: Entry) -> Entry:
        """A source's entry as the archive records it."""
        if self.options.xattrs:
            return mapped(entry, self.options)
        return as_stored(entry, self.options)._replace(xattrs=None)
