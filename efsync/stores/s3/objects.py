"""Reads one object, pinned to one version and checked by checksum."""

import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, closing
from functools import partial
from typing import TypeVar

from efsync.core import checksums
from efsync.core.checksums import Md5Tally
from efsync.core.errors import ItemError, SourceChanged, Vanished
from efsync.core.model import Checksum, Entry, Kind, Sums
from efsync.core.quantities import KIB
from efsync.stores.base import Folder, Reader
from efsync.stores.context import Pace
from efsync.stores.s3 import replies
from efsync.stores.s3.checks import StoredChecksums
from efsync.stores.s3.client import Call
from efsync.stores.s3.prefix import WITH_CHECKSUM, Prefix, version_query
from efsync.stores.s3.replies import BadReply, S3Error
from efsync.stores.s3.transport import Body, Response, has_more

_MAX_LINK_TARGET = 4095
_CHUNK = 512 * KIB
# A direct write waits for the disk, so a step must be long. A request that is cut is taken up at its last step.
_STEP = 5 * _CHUNK
_OTHER_BYTES = "the server sent other bytes than were asked for; it may not support ranges"
T = TypeVar("T")


class _Range:
    """A range that is read in order. After a failure, a new request takes it up where it stopped."""

    def __init__(self, request: Callable[[int, int], Body], end: int) -> None:
        self._request = request
        self._end = end
        self._body: Body | None = None

    def fill(self, view: memoryview, offset: int) -> None:
        self._read(offset, len(view), lambda body: (body.fill(view), 0))

    def save(self, descriptor: int, offset: int, length: int, algorithm: str) -> int:
        """Writes to the same offset of a file, and returns the CRC."""
        return self._read(offset, length, lambda body: body.save(descriptor, offset, length, algorithm))

    def _read(self, offset: int, length: int, take: Callable[[Body], tuple[int, int]]) -> int:
        try:
            body = self._body = self._body or self._request(offset, self._end - offset)
            count, crc = take(body)
            if count != length or (offset + length == self._end and has_more(body)):
                raise BadReply(_OTHER_BYTES)
        except BaseException:
            self.close()
            raise
        return crc

    def close(self) -> None:
        body, self._body = self._body, None
        if body:
            body.close()


class ObjectReader(Reader):
    def __init__(self, entry: Entry, folder: Folder, prefix: Prefix, whole: bool) -> None:
        super().__init__(entry, folder)
        self.prefix = prefix
        self.key = prefix.key(entry.name)
        self.version = version_query(entry.version_id)  # every request for the object has it in its query
        self.headers: Mapping[str, str] = {}
        self.unchecked = False  # no checksum vouches for the copy that is being made
        self._is_comparing = False  # then no copy is being made
        self._whole = whole
        self._tally = entry.checksum and checksums.tally_for(entry.checksum, entry.size)
        self._cleanup: ExitStack | None = None

    def __exit__(self, *error: object) -> None:
        """An unchecked copy counts only now, when it is known to have been published."""
        self.prefix.remarks.unchecked += self.unchecked and not (error[0] or self._is_comparing)
        self.close()

    def close(self) -> None:
        self.held = None
        if self._cleanup:
            self._cleanup.close()

    def pinned(self, header: str = "if-match") -> dict[str, str]:
        return {header: f'"{self.entry.etag}"'} if self.entry.etag else {}

    def call(
        self, offset: int, length: int, into: memoryview | None, headers: Mapping[str, str] = {}
    ) -> Call:
        """A GET of a range, into a buffer. With no buffer, the caller reads the reply as it arrives."""
        sent = {**headers, **self.pinned()}
        if length != self.entry.size:
            sent["range"] = f"bytes={offset}-{offset + length - 1}"
        return Call("GetObject", "GET", self.key, self.version, sent, None, into, into is None)

    def _check(self, response: Response, offset: int, length: int) -> None:
        size, etag, told = self.entry.size, self.entry.etag, response.headers
        if etag and replies.etag_of(told.get("etag")) not in ("", etag):
            raise SourceChanged("it was replaced while it was read")
        extent = "" if length == size else f"bytes {offset}-{offset + length - 1}/{size}"
        if told.get("content-range", "") != extent or response.received != length:
            raise BadReply(_OTHER_BYTES)

    def _retrying(self, action: Callable[[], T]) -> T:
        try:
            return self.prefix.client.retrying(action, self.folder.remarks)
        except S3Error as error:
            raise source_error(error) from None

    def _get(self, into: memoryview, offset: int, headers: Mapping[str, str] = {}) -> Response:
        def attempt() -> Response:
            response = self.prefix.client.attempt(self.call(offset, len(into), into, headers))
            self._check(response, offset, len(into))
            return response

        return self._retrying(attempt)

    def load(self) -> Entry:
        """One GET brings a small object with its metadata. A larger one starts with a HEAD."""
        if self.held is None and self._whole and self.entry.size <= self.folder.store.traits.read_buffer:
            self._cleanup = self._cleanup or ExitStack()
            view = self._cleanup.enter_context(self.folder.store.context.buffers.borrow(self.entry.size))
            self.hold(view, self._get(view, 0, WITH_CHECKSUM))
        else:
            self.load_headers()
        if self.entry.kind is Kind.SYMLINK and self._whole:
            if self.held is None or not 0 < len(self.held) <= _MAX_LINK_TARGET or 0 in self.held:
                raise ItemError("its metadata calls it a symlink, but its content is no valid target")
            self.entry = self.entry._replace(target=os.fsdecode(bytes(self.held)))
        return self.entry

    def hold(self, view: memoryview, response: Response) -> None:
        """Takes the reply to a call for all of the object, with its checksum."""
        self._check(response, 0, len(view))
        response.headers["content-length"] = str(len(view))  # a chunked reply has none
        self._take_headers(response.headers)
        self.held = view
        if self._tally:
            self._tally.add(0, view)

    def load_headers(self) -> Entry:
        if not self.headers:
            try:
                response = self.prefix.head(
                    self.entry.name, WITH_CHECKSUM | self.pinned(), self.entry.version_id
                )
            except S3Error as error:
                raise source_error(error) from None
            if response is None:
                raise Vanished
            self._take_headers(response.headers)
        return self.entry

    def _take_headers(self, headers: Mapping[str, str]) -> None:
        found = self.prefix.entry_from(self.entry.name, headers, self.entry)
        if found.size != self.entry.size or (self.entry.etag and found.etag != self.entry.etag):
            raise SourceChanged("it was replaced while it was read")
        self.headers = headers
        stored = StoredChecksums(self.prefix, found, headers).cheapest()
        self.entry = found._replace(checksum=stored)
        self._tally = stored and checksums.tally_for(stored, found.size)

    def fill(self, view: memoryview, offset: int) -> int:
        self._get(view, offset)
        if self._tally:
            self._tally.add(offset, view)
        return len(view)

    def chunks(self, offset: int, length: int, step: int = 0) -> Iterator[memoryview]:
        if step or self.held is not None or length <= _CHUNK:
            return super().chunks(offset, length, step)
        return self._arriving(offset, offset + length)

    def _arriving(self, offset: int, end: int) -> Iterator[memoryview]:
        """One request for all of it, through one buffer. That is aligned, so a direct write can take it."""
        context, most = self.folder.store.context, self.folder.store.traits.read_buffer
        step = _CHUNK if context.options.bwlimit else _STEP
        step = min(step, most - most % (64 * KIB))
        with context.buffers.borrow(step) as buffer, closing(_Range(self._open_range, end)) as arriving:
            for start in range(offset, end, step):
                view = buffer[: end - start]
                self._retrying(partial(arriving.fill, view, start))
                if self._tally:
                    self._tally.add(start, view)
                yield view

    def write_to(self, descriptor: int, offset: int, length: int, pace: Pace) -> bool:
        """The transport sums and writes the bytes as they arrive, with no buffer of ours between."""
        if self.held is not None or length <= _CHUNK or self.prefix.options.bwlimit:
            return False
        tally, end = self._tally, offset + length
        if isinstance(tally, Md5Tally):  # the transport computes only CRCs
            if tally.can_use(offset, length):
                return False
            tally = None  # `confirm_copy` hashes this range
        algorithm = self.entry.checksum.algorithm if tally and self.entry.checksum else ""
        with closing(_Range(self._open_range, end)) as arriving:
            for step in range(offset, end, _STEP):
                whole = step, min(_STEP, end - step)
                for start, size in tally.stretches(*whole) if tally else [whole]:
                    pace(size)
                    crc = self._retrying(partial(arriving.save, descriptor, start, size, algorithm))
                    if tally:
                        tally.record(start, size, crc)
        return True

    def _open_range(self, offset: int, length: int) -> Body:
        response = self.prefix.client.attempt(self.call(offset, length, None))
        assert response.unread
        try:
            told = replies.number(response.headers.get("content-length", str(length)))
            self._check(response._replace(received=told), offset, length)
        except ItemError:
            response.unread.close()
            raise
        return response.unread

    def stored_checksum(self) -> Checksum | None:
        self._is_comparing = True
        return self.load_headers().checksum

    def strong_checksum(self) -> Checksum | None:
        return super().strong_checksum() or self._stored().md5()

    def sums(self) -> Sums:
        return self._tally.sums() if self._tally else ()

    def confirm(self, sums: Sums | None = None) -> None:
        stored, size = self.entry.checksum, self.entry.size
        if stored and sums is not None:
            own = self.sums() if stored.algorithm == checksums.MD5 else ()  # from `observe`
            self._tally = checksums.tally_for(stored, size, sums + own)
        self._judge()

    def observe(self, offset: int, data: memoryview) -> None:
        if isinstance(self._tally, Md5Tally):
            self._tally.add(offset, data)

    def confirm_copy(self, read: Callable[[memoryview, int], int]) -> None:
        missing = self._tally.missing() if isinstance(self._tally, Md5Tally) else []
        if not missing:
            return
        context = self.folder.store.context
        with context.buffers.borrow(_CHUNK) as buffer:
            for offset, length in missing:
                for start in range(offset, offset + length, _CHUNK):
                    context.checkpoint()
                    self.observe(start, buffer[: read(buffer[: offset + length - start], start)])
        self._judge()

    def _judge(self) -> None:
        self.unchecked = not (self._tally and self._stored().confirms(self._tally, self._read_again))

    def _stored(self) -> StoredChecksums:
        return StoredChecksums(self.prefix, self.entry, self.headers)

    def _read_again(self) -> Sums:
        """Asks in other ranges than before, so that the same damage is unlikely to recur."""
        size, pace = self.entry.size, Pace(self.folder.store.context)
        again = ObjectReader(self.entry, self.folder, self.prefix, whole=False)
        for start, end in (0, size // 3), (size // 3, size):
            for chunk in again.chunks(start, end - start):
                pace(len(chunk))
        return again.sums()


def source_error(error: S3Error) -> ItemError:
    """What a refusal means if the request read an object."""
    if error.status in (412, 416):
        return SourceChanged("it was replaced while it was read")
    return Vanished() if error.code == "NoSuchKey" else error
