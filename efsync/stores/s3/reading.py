"""Listing a prefix and reading its objects, pinned to one version and checked by CRC."""

import os
import re
from abc import ABC
from collections.abc import Mapping
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any

from efsync import checksums
from efsync.errors import Corrupted, Denied, ItemError, SourceChanged, Vanished
from efsync.model import NAMELESS, SECOND, Checksum, Entry, Kind, Listing, Place, Span, Sums, Times
from efsync.stores.base import Folder, Reader, Remarks
from efsync.stores.s3 import metadata, replies
from efsync.stores.s3.client import Call
from efsync.stores.s3.listing import Lister, entries_of, from_hint, listed, subdirectory
from efsync.stores.s3.replies import BadReply, S3Error
from efsync.stores.s3.transport import Response

if TYPE_CHECKING:
    from efsync.stores.s3.store import S3Store

WITH_CHECKSUM = {"x-amz-checksum-mode": "ENABLED"}
_MAX_LINK_TARGET = 4095


class ReadingFolder(Folder, ABC):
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
            if hint is not None:
                found = from_hint(hint, store.is_source)
            else:
                # With filters, a page that ran on into an excluded prefix would be entering it.
                deep = not store.setting.options.exclude
                found = Lister(self.client, self.prefix, self.remarks).scan(span, deep, store.is_source)
        except Denied as error:
            self._do_without("list the destination (s3:ListBucket), so every file is sent", error)
            return Listing()
        if found.marker is None:
            return found
        return found._replace(marker=self._recalled([found.marker])[0])

    def _do_without(self, what: str, error: Denied) -> None:
        options = self.store.setting.options
        needed = options.delete or options.update or options.no_overwrite or self.store.setting.verifying
        if needed or self.store.is_source:
            raise error
        self.remarks.warnings["blind"] = f"these credentials may not {what}"

    def entries(self, listing: Listing) -> list[Entry]:
        return self._recalled(entries_of(listing))

    def _recalled(self, entries: list[Entry]) -> list[Entry]:
        notes = self.store.setting.recall(self._scope, [entry.name for entry in entries])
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
        if self.objection(name, Entry(name, Kind.FILE), None):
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
            if self.store.is_source or self.store.setting.verifying:
                raise
            self.remarks.warnings["head"] = (
                "these credentials may not read metadata at the destination (s3:GetObject), "
                "so files are compared by size and upload time"
            )
            return entry._replace(times=Times.UPLOADED)
        if response is None:
            raise Vanished
        return self.entry_from(entry.name, response.headers, entry)

    def open(self, entry: Entry, whole: bool = True) -> "ObjectReader":
        return ObjectReader(entry, self, whole)


class ObjectReader(Reader):
    folder: ReadingFolder

    def __init__(self, entry: Entry, folder: ReadingFolder, whole: bool) -> None:
        super().__init__(entry, folder)
        self.key = folder.prefix + entry.name
        self.headers: Mapping[str, str] = {}
        self._whole = whole
        self._tally = entry.checksum and checksums.Tally(entry.checksum)
        self._cleanup = ExitStack()

    def close(self) -> None:
        self.held = None
        self._cleanup.close()

    def pinned(self, header: str = "if-match") -> dict[str, str]:
        return {header: f'"{self.entry.etag}"'} if self.entry.etag else {}

    def _get(self, into: memoryview, headers: dict[str, str], expected_range: str = "") -> Response:
        call = Call("GetObject", "GET", self.key, headers={**headers, **self.pinned()}, into=into)

        def attempt() -> Response:
            response = self.folder.client.attempt(call)
            if self.entry.etag and replies.etag_of(response.headers.get("etag")) not in ("", self.entry.etag):
                raise SourceChanged("it was replaced while it was read")
            if response.received != len(into) or response.headers.get("content-range", "") != expected_range:
                raise BadReply("the server sent other bytes than were asked for; it may not support ranges")
            return response

        try:
            return self.folder.client.retrying(attempt, self.folder.remarks)
        except S3Error as error:
            raise source_error(error) from None

    def load(self) -> Entry:
        """One GET brings a small object with its metadata. A larger one starts with a HEAD."""
        if self.held is None and self._whole and self.entry.size <= self.folder.store.traits.read_buffer:
            view = self._cleanup.enter_context(self.folder.store.setting.buffers.borrow(self.entry.size))
            response = self._get(view, WITH_CHECKSUM)
            self._learn({**response.headers, "content-length": str(len(view))})
            self.held = view
            if self._tally:
                self._tally.add(0, view)
        else:
            self.load_headers()
        if self.entry.kind is Kind.SYMLINK and self._whole:
            if self.held is None or not 0 < len(self.held) <= _MAX_LINK_TARGET or 0 in self.held:
                raise ItemError("its metadata calls it a symlink, but its content is no valid target")
            self.entry = self.entry._replace(target=os.fsdecode(bytes(self.held)))
        return self.entry

    def load_headers(self) -> Entry:
        if not self.headers:
            try:
                response = self.folder.head(self.entry.name, self.pinned())
            except S3Error as error:
                raise source_error(error) from None
            if response is None:
                raise Vanished
            self._learn(response.headers)
        return self.entry

    def _learn(self, headers: Mapping[str, str]) -> None:
        found = self.folder.entry_from(self.entry.name, headers, self.entry)
        if found.size != self.entry.size or (self.entry.etag and found.etag != self.entry.etag):
            raise SourceChanged("it was replaced while it was read")
        self.headers = headers
        stored = self._checksum_in(headers)
        self.entry, self._tally = found._replace(checksum=stored), stored and checksums.Tally(stored)

    def _checksum_in(self, headers: Mapping[str, str]) -> Checksum | None:
        for algorithm in checksums.WIDTHS:
            text, _, count = headers.get("x-amz-checksum-" + algorithm, "").partition("-")
            value = checksums.decode(algorithm, text) if text else None
            if value is None:
                continue
            if not count and headers.get("x-amz-checksum-type") != "FULL_OBJECT":
                # Not every server marks a composite value, but the ETag tells of parts.
                match = re.search(r"-([0-9]{1,5})$", self.entry.etag)
                count = match[1] if match and headers.get("x-amz-checksum-type") == "COMPOSITE" else ""
            if not count:
                return Checksum(algorithm, value)
            part_size = self._part_size(1)
            uniform = part_size and str(-(-self.entry.size // part_size)) == count
            return Checksum(algorithm, value, part_size) if uniform else None
        return None

    def _part_size(self, number: int) -> int:
        """The size of one of the parts it was uploaded in, or 0 if the server will not say."""
        try:
            call = Call("HeadObject", "HEAD", self.key, {"partNumber": str(number)}, self.pinned())
            return replies.number(self.folder.send(call).headers.get("content-length"))
        except (S3Error, BadReply):
            return 0

    def fill(self, view: memoryview, offset: int) -> int:
        if len(view) == self.entry.size:
            self._get(view, {})
        else:
            extent = f"{offset}-{offset + len(view) - 1}"
            self._get(view, {"range": f"bytes={extent}"}, f"bytes {extent}/{self.entry.size}")
        if self._tally:
            self._tally.add(offset, view)
        return len(view)

    def stored_checksum(self) -> Checksum | None:
        return self.load_headers().checksum

    def sums(self) -> Sums:
        return self._tally.sums() if self._tally else ()

    def confirm(self, sums: Sums | None = None) -> None:
        stored = self.entry.checksum
        if stored is None:
            self.folder.remarks.unchecked += 1
            return
        if sums == () and self.entry.size:
            return  # the server copied it, and nothing passed through here
        tally = self._tally if sums is None else checksums.Tally(stored, sums)
        if tally and tally.matches():
            return
        full_parts = range(2, self.entry.size // stored.part_size + 1) if stored.part_size else ()
        if any(self._part_size(number) != stored.part_size for number in full_parts):
            self.folder.remarks.unchecked += 1  # its parts differed in size, so the sums were cut wrongly
            return
        raise Corrupted(f"its bytes do not match the object's {stored.algorithm.upper()} checksum")


def source_error(error: S3Error) -> ItemError:
    if error.status in (412, 416):
        return SourceChanged("it was replaced while it was read")
    return Vanished() if error.code == "NoSuchKey" else error
