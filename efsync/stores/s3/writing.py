"""Writes whole objects and directory markers, and deletes."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from functools import cached_property

from efsync.core.errors import AlreadyThere, Denied, ItemError, SourceChanged, Vanished
from efsync.core.model import Entry, Kind, Place
from efsync.stores.base import Folder, Reader, Writer, subplace
from efsync.stores.capabilities import BatchResult, BatchWriter, ConditionalRemover
from efsync.stores.context import Pace
from efsync.stores.joint import JoinsBatches
from efsync.stores.s3 import batches, mending, metadata
from efsync.stores.s3.client import Call
from efsync.stores.s3.creation import ObjectCreator
from efsync.stores.s3.folder import S3Folder
from efsync.stores.s3.objects import ObjectReader
from efsync.stores.s3.prefix import Prefix
from efsync.stores.s3.removal import Removal
from efsync.stores.s3.replies import S3Error


class ObjectWriter(Writer, BatchWriter, JoinsBatches, ConditionalRemover):
    def __init__(self, folder: S3Folder, creator: ObjectCreator, root: str) -> None:
        """`root` is the prefix of the whole store."""
        self._folder = folder
        self._prefix = folder.prefix
        self._creator = creator
        self._root = root

    def put(self, name: str, reader: Reader, old: Entry | None, pace: Pace) -> None:
        creator, client = self._creator, self._prefix.client
        creator.expects_absent = is_new = old is None and client.context.spares_new_names
        try:
            # Not every other server obeys If-None-Match on a copy, or knows it at all.
            if is_new and client.endpoint.custom_url and creator.on_same_server(reader):
                self._refuse_taken(name)
            self._put(name, reader, old, pace)
        except S3Error as error:
            if not (is_new and error.status == 501):
                raise
            creator.expects_absent = False
            self._refuse_taken(name)
            self._put(name, reader, old, pace)
        finally:
            creator.expects_absent = False

    def _refuse_taken(self, name: str) -> None:
        with suppress(Denied):
            if self._prefix.head(name):
                raise AlreadyThere

    def _put(self, name: str, reader: Reader, old: Entry | None, pace: Pace) -> None:
        creator = self._creator
        source = creator.on_same_server(reader)
        entry = source.load_headers() if source else reader.load()
        if entry.kind is Kind.SYMLINK and old and old.kind is Kind.FILE and self._is_foreign_file(name):
            raise ItemError(
                "a symlink never replaces an object that another tool wrote; use --follow-symlinks"
            )
        checked = self._copy_on_server(name, source) if source else None
        if checked is None:
            entry = reader.load()
            with reader.piece(0, entry.size) as body:
                reader.confirm()
                pace(len(body))
                checked = creator.put(name, entry, body, reader)
        if not checked:
            creator.count_unchecked(reader)

    def _copy_on_server(self, name: str, source: ObjectReader) -> bool | None:
        """As `ObjectCreator.copy`, or None if the bytes must pass through this machine."""
        try:
            return self._creator.copy(name, source)
        except S3Error as error:
            if self._creator.must_stream(source, error):
                return None
            raise

    def _is_foreign_file(self, name: str) -> bool:
        """Other tools follow a symlink and store what it points to. That copy may be the only one."""
        try:
            response = self._prefix.head(name)
        except Denied:
            return True
        if response is None or metadata.MODE in response.headers:
            return False
        return self._prefix.entry_from(name, response.headers).kind is Kind.FILE

    @cached_property
    def batch(self) -> batches.Uploads:
        return batches.Uploads(self._creator)

    def put_batch(
        self, source: Folder, entries: Sequence[Entry], existing: Collection[str]
    ) -> Sequence[BatchResult]:
        return self.batch.put(source, entries)

    def mend(self, name: str, entry: Entry, old: Entry, names: int = 1) -> bool | None:
        keeps_owner = None not in (old.uid, old.mode) and "owner" not in self._folder.metadata_differences(
            entry, old
        )
        entry = self._creator.stored(entry)
        if keeps_owner:
            entry = entry._replace(uid=old.uid, gid=old.gid)
        reason = mending.why_unmendable(old)
        try:
            if not reason:
                with self._folder.open(old, whole=False) as current:
                    current.load_headers()
                    self._creator.copy_with(name, current, entry, mending.mended_headers(current, entry))
                return True
        except (Vanished, SourceChanged):  # someone has removed or replaced the object
            return None
        except S3Error as error:
            if error.code == "InvalidObjectState":
                reason = "it is archived"
            elif isinstance(error, Denied):
                reason = str(error)
            else:
                raise
        mending.warn_unmended(self._prefix, name, reason)
        return False

    def make_directory(self, entry: Entry, old: Entry | None, stage: str | None) -> Place:
        is_file = old is not None and old.kind is not Kind.DIRECTORY
        if is_file and not self._folder.store.context.between_buckets:
            self._prefix.send(Call("DeleteObject", "DELETE", self._prefix.key(entry.name)))
        return subplace(self._folder.place, entry.name, new=old is None or is_file)

    def finish_directory(self, place: Place, entry: Entry, old: Entry | None) -> None:
        path = f"{self._root}{place.path}/" if place.path else self._root
        creator = ObjectCreator(
            Prefix(self._prefix.client, path, self._prefix.remarks), self._creator.settings
        )
        marker = entry._replace(size=0, checksum=None)
        creator.put("", marker, b"")

    def remove(self, entries: Sequence[Entry]) -> Mapping[str, Exception]:
        return Removal(self._prefix, conditional=False).run(entries)

    def remove_unchanged(self, entries: Sequence[Entry]) -> Mapping[str, Exception]:
        return Removal(self._prefix, conditional=True).run(entries)
