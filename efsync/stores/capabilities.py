"""What only some stores can do. A store offers a capability by inheriting from it, or by holding it.

The pipeline asks for capabilities, and never for the kind of store.
"""

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

from efsync.core.model import Entry, Extent, OpenTransfer, PartRecord
from efsync.stores.base import Folder, Reader, Store, Traits
from efsync.stores.context import Pace


class Resumed(NamedTuple):
    partial: OpenTransfer
    kept: Sequence[PartRecord] = ()
    doubtful: Sequence[PartRecord] = ()  # each is reused only if `check_part` finds that it matches


class Multipart(ABC):
    """Writes a large file of one directory in parts. Different workers may send its parts at once."""

    @abstractmethod
    def begin(self, name: str, reader: Reader) -> Resumed:
        """Starts a transfer. If it is unclear whether that worked, `abort` with no token cleans up."""

    @abstractmethod
    def resume(self, name: str, partial: OpenTransfer, parts: Sequence[PartRecord]) -> Resumed:
        """Says which of the journal's parts the store still has. Raises PartialLost."""

    @abstractmethod
    def check_part(
        self, name: str, partial: OpenTransfer, part: PartRecord, reader: Reader
    ) -> PartRecord | None:
        """The part's full record if the store holds the source's bytes for it."""

    @abstractmethod
    def put_part(
        self, name: str, partial: OpenTransfer, extent: Extent, reader: Reader, pace: Pace
    ) -> PartRecord:
        """When this returns, the part is durable, and the journal may record it."""

    @abstractmethod
    def commit(self, name: str, partial: OpenTransfer, parts: Sequence[PartRecord], reader: Reader) -> None:
        """Publishes a transfer whose source has been confirmed."""

    @abstractmethod
    def abort(self, name: str, token: str | None) -> None:
        """Drops a transfer. With no token, drops whatever a `begin` of unknown outcome left."""

    def abort_unrecorded(self, name: str, since: float) -> None:
        """Drops what a `begin` made at the time `since`, in a run or worker that died before it could tell."""
        return None


class MultipartStore(Store):
    """A store that takes large files in parts, and so can resume them."""

    def multipart(self, folder: Folder) -> Multipart:
        assert not self.context.read_only
        return self.open_multipart(folder)

    @abstractmethod
    def open_multipart(self, folder: Any) -> Multipart:
        """Stores implement this. Everything else calls `multipart`."""

    @abstractmethod
    def threshold(self, source: Traits) -> int:
        """Files larger than this go in parts."""

    @abstractmethod
    def stream_part_size(self, number: int) -> int:
        """The size of a part when the total is unknown. `put_part` must take parts of these sizes."""


class Staging(ABC):
    """Of a Writer that works under hidden names, which a killed run leaves behind."""

    @abstractmethod
    def sweep(self, keep: Sequence[str], stages: bool) -> None:
        """Removes this job's temporaries, except the tokens in `keep`. Its stages too, if `stages`."""

    def discard(self, name: str) -> None:
        """Removes an entry of a stage, with all that is below it. Only a store that stages needs it."""
        raise NotImplementedError


class HardLinks(ABC):
    """Of a Writer on a file system."""

    @abstractmethod
    def link(self, name: str, existing: str, replaces: bool = False, checked: Entry | None = None) -> bool:
        """Makes `name` a hard link to the path `existing`.

        False if that file can take no more names, or is no longer the one that was `checked`.
        """

    @abstractmethod
    def link_from(self, folder: Folder, name: str) -> bool:
        """Gives a file of another store's folder the same name here. False if no link can be made."""


class ConditionalRemover(ABC):
    """Of a Writer whose store can tie a removal to a version."""

    @abstractmethod
    def remove_unchanged(self, entries: Sequence[Entry]) -> Mapping[str, Exception]:
        """As `Writer.remove`. An entry that is no longer that version stays, with SourceChanged as its error."""


class Archive(ABC):
    """Of a Folder in which a file may have to be restored before it can be read."""

    @abstractmethod
    def may_be_archived(self, entry: Entry) -> bool:
        """It makes no request."""

    @abstractmethod
    def restore(self, entry: Entry) -> bool:
        """True if it can be read now. If not, asks for it, unless someone has or the run is read-only."""


BatchResult = Entry | None
"""The entry as it was published, or None to leave it to `Writer.put`."""


class BatchWriter(ABC):
    """Of a Writer that can copy many small files in one native call, with the same promises as `put`."""

    @abstractmethod
    def put_batch(
        self, source: Folder, entries: Sequence[Entry], existing: Collection[str]
    ) -> Sequence[BatchResult]:
        """One result for each entry, in order. Each keeps its name. `existing` names those that replace a file."""


class BatchReader(ABC):
    """Of a Folder that can fetch many small files side by side, from one thread."""

    @abstractmethod
    def fetch_batch(self, entries: Sequence[Entry]) -> Sequence[Reader | None]:
        """Readers that hold their confirmed content, or None.

        `Folder.open` hands out the same ones, so that nothing is fetched twice.
        """
