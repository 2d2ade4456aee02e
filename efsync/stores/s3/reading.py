"""Listing a prefix, and looking at its objects."""

from abc import ABC
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from efsync.core.errors import Denied, Vanished
from efsync.core.model import NAMELESS, SECOND, Entry, Kind, Listing, Place, Span, Times
from efsync.stores.base import Folder, Remarks
from efsync.stores.capabilities import BatchReader
from efsync.stores.s3 import batches, metadata, replies
from efsync.stores.s3.client import Call
from efsync.stores.s3.listing import Lister, entries_of, from_hint, listed, subdirectory
from efsync.stores.s3.objects import WITH_CHECKSUM, ObjectReader
from efsync.stores.s3.replies import S3Error
from efsync.stores.s3.transport import Response

if TYPE_CHECKING:
    from efsync.stores.s3.store import S3Store


class ReadingFolder(Folder, BatchReader, ABC):
    store: "S3Store"

    def __init__(self, store: "S3Store", place: Place, remarks: Remarks) -> None:
        super().__init__(store, place, remarks)
        self.client = store.client
        self.prefix = store.prefix + (place.path.replace(NAMELESS, "") + "/" if place.path else "")
        self._scope = f"{self.client.endpoint.url}/{self.prefix}"

    def send(self, call: Call) -> Response:
        return self.client.send(call, self.remarks)

    def scan(self, span: Span, hint: Any = None) -> Listing:
        store = self.store
        try:
            if isinstance(hint, list):
                found = from_hint(hint, store.is_source)
            else:
                # With filters, a page that ran on into an excluded prefix would be entering it.
                deep = not store.context.options.exclude
                found = Lister(self.client, self.prefix, self.remarks).scan(span, deep, store.is_source, hint)
        except Denied as error:
            self._do_without("list the destination (s3:ListBucket), so every file is sent", error)
            return Listing()
        if found.marker is None:
            return found
        return found._replace(marker=self._recalled([found.marker])[0])

    def _do_without(self, what: str, error: Denied) -> None:
        options = self.store.context.options
        needed = options.delete or options.update or options.no_overwrite or self.store.context.verifying
        if needed or self.store.is_source:
            raise error
        self.remarks.warnings["blind"] = f"these credentials may not {what}"

    def entries(self, listing: Listing) -> list[Entry]:
        return self._recalled(entries_of(listing))

    def _recalled(self, entries: list[Entry]) -> list[Entry]:
        notes = self.store.context.recall(self._scope, [entry.name for entry in entries])
        return [metadata.from_note(entry, notes.get(entry.name)) for entry in entries] if notes else entries

    def remember(self, name: str, entry: Entry, seen: float | None) -> None:
        if seen and entry.etag:
            self.remarks.notes.append((self._scope, name, metadata.note_of(entry, seen)))

    def head(self, name: str, headers: Mapping[str, str] = {}) -> Response | None:
        try:
            return self.send(
                Call("HeadObject", "HEAD", self.prefix + name, headers={**WITH_CHECKSUM, **headers})
            )
        except S3Error as error:
            if error.status == 404:
                return None
            raise

    def entry_from(self, name: str, headers: Mapping[str, str], known: Entry | None = None) -> Entry:
        """What the headers of a whole object say."""
        modified = replies.http_time(headers.get("last-modified")) or 0
        size, etag = replies.number(headers.get("content-length")), replies.etag_of(headers.get("etag"))
        modified_ns = int(modified) * SECOND
        if known is None or (known.size, known.etag, known.ctime_ns // SECOND) != (size, etag, modified):
            known = listed(name, (name, size, etag, modified_ns), Kind.FILE if name else Kind.DIRECTORY)
        entry = metadata.described(known, headers)
        self.remember(name, entry, modified)
        return entry

    def stat(self, name: str) -> Entry | None:
        if self.why_unwritable(name, Entry(name, Kind.FILE), None):
            return None
        try:
            response = self.head(name)
        except Denied as error:
            if self.store.is_source:
                raise
            try:
                response, row = None, Lister(self.client, self.prefix + name, self.remarks).first_row()
            except Denied:
                self._do_without(
                    "look at the destination (s3:GetObject, s3:ListBucket), so it is sent", error
                )
                return None
            if row and not row[0]:
                return listed(name, row)
        if response:
            return self.entry_from(name, response.headers)
        try:
            if Lister(self.client, f"{self.prefix}{name}/", self.remarks).has_keys():
                return subdirectory(name + "/")
        except Denied:
            pass
        return None

    def describe(self, entry: Entry) -> Entry:
        if entry.times is not Times.LISTED:
            return entry
        try:
            response = self.head(entry.name)
        except Denied:
            if self.store.is_source or self.store.context.verifying:
                raise
            self.remarks.warnings["head"] = (
                "these credentials may not read metadata at the destination (s3:GetObject), "
                "so files are compared by size and upload time"
            )
            return entry._replace(times=Times.UPLOADED)
        if response is None:
            raise Vanished
        return self.entry_from(entry.name, response.headers, entry)

    def open(self, entry: Entry, whole: bool = True) -> ObjectReader:
        return ObjectReader(entry, self, whole)

    def fetch_batch(self, entries: Sequence[Entry]) -> Sequence[tuple[Entry, bytes] | None]:
        return batches.fetch_batch(self, entries)
