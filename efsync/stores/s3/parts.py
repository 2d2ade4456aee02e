"""Sends one part of a multipart upload, reading its bytes once."""

import hashlib
from collections.abc import Iterator

from efsync.core import checksums
from efsync.core.checksums import Bytes
from efsync.core.errors import Corrupted
from efsync.core.model import Extent, OpenTransfer, PartRecord
from efsync.core.quantities import MIB
from efsync.stores.base import Reader
from efsync.stores.context import Pace
from efsync.stores.s3 import replies
from efsync.stores.s3.client import Call
from efsync.stores.s3.creation import ObjectCreator, copy_source
from efsync.stores.s3.objects import ObjectReader
from efsync.stores.s3.replies import S3Error
from efsync.stores.s3.sending import CheckedUpload, Sent, wants_md5
from efsync.stores.s3.transport import UNSIGNED_PAYLOAD, Response, Streamed

COMPOSITE = "-composite"
"""Appended to the algorithm of an adopted upload that keeps a CRC of its parts' CRCs. It is journalled."""


def algorithm_of(partial: OpenTransfer) -> str:
    return partial.algorithm.removesuffix(COMPOSITE)


class PartSender:
    def __init__(
        self, creator: ObjectCreator, name: str, partial: OpenTransfer, extent: Extent, reader: Reader
    ) -> None:
        self._creator = creator
        self._prefix = creator.prefix
        self._extent = extent
        self._reader = reader
        self._algorithm = algorithm_of(partial)
        self._field = "x-amz-checksum-" + self._algorithm
        self._step = min(reader.folder.store.traits.read_buffer, 8 * MIB)
        self._crc: int | None = None
        self._md5: int | None = None  # of a streamed part, if it was hashed on its way
        query = {"partNumber": str(extent.number), "uploadId": partial.token}
        self._call = Call("UploadPart", "PUT", creator.prefix.key(name), query)

    def send(self, pace: Pace) -> PartRecord:
        number, _, length = self._extent
        source = self._creator.on_same_server(self._reader)
        if source and (record := self._copied_on_server(source)):
            return record
        held = self._reader.held is not None or length <= self._creator.settings.largest_buffer
        response, is_confirmed = self._from_memory(pace) if held else self._streamed(pace)
        self._reader.confirm_version()
        etag = replies.etag_of(response.headers.get("etag"))
        has_md5 = None if self._field in response.headers else is_confirmed
        return PartRecord(number, length, etag, self._crc, self._reader.sums(), has_md5)

    def _copied_on_server(self, source: ObjectReader) -> PartRecord | None:
        """None if the server will not copy into an upload that has a checksum, as MinIO will not."""
        number, offset, length = self._extent
        sent = copy_source(source)
        if length < source.entry.size:
            sent["x-amz-copy-source-range"] = f"bytes={offset}-{offset + length - 1}"
        call = self._call._replace(operation="UploadPartCopy", headers=sent)
        try:
            root = self._prefix.client.xml(call, "CopyPartResult", self._prefix.remarks)
        except S3Error as error:
            if self._creator.must_stream(source, error):
                return None
            if not (self._algorithm and error.code == "InvalidArgument"):
                raise
            self._prefix.remarks.warnings["part copy"] = (
                "this server cannot copy parts with a checksum, so large objects pass through this machine; "
                "with --checksum-algorithm none the server copies them"
            )
            return None
        text = root.findtext("Checksum" + self._algorithm.upper()) if self._algorithm else None
        crc = checksums.decode(self._algorithm, text) if text else None
        return PartRecord(number, length, replies.etag_of(replies.text_of(root, "ETag")), crc)

    def _encoded(self) -> str:
        return checksums.encode(self._algorithm, self._crc or 0)

    def _with_checksum(self, body: Bytes | Streamed) -> Sent:
        sent = {self._field: self._encoded()} if self._algorithm else {}
        return CheckedUpload(
            self._prefix, self._call._replace(headers=sent, body=body), self._streamed_md5
        ).send()

    def _streamed_md5(self) -> int:
        if self._md5 is None:
            return checksums.digest(checksums.MD5, self._reader.chunks(*self._extent[1:], self._step))
        return self._md5

    def _from_memory(self, pace: Pace) -> Sent:
        with self._reader.piece(*self._extent[1:]) as body:
            pace(len(body))
            self._crc = checksums.crc(self._algorithm, body) if self._algorithm else None
            return self._with_checksum(body)

    def _chunks(self, pace: Pace | None) -> Iterator[memoryview]:
        crc = 0
        md5 = hashlib.md5(usedforsecurity=False) if self._md5 is None and wants_md5(self._prefix) else None
        for chunk in self._reader.chunks(*self._extent[1:], self._step):
            if pace:
                pace(len(chunk))
            if self._algorithm:
                self._crc = crc = checksums.crc(self._algorithm, chunk, crc)
            if md5:
                md5.update(chunk)
            yield chunk
        if md5:
            self._md5 = int.from_bytes(md5.digest())

    def _streamed(self, pace: Pace) -> Sent:
        client = self._prefix.client
        signs = client.endpoint.signs_payload
        if self._algorithm and client.reads_trailers and not signs:
            try:
                response = self._with_trailer(pace)
                if self._field in response.headers:
                    if response.headers[self._field] != self._encoded():
                        raise Corrupted("the server stored other bytes than were sent")
                    return Sent(response, True)
            except S3Error as error:
                if error.status not in (400, 411, 501):
                    raise
            # Some servers store the framing as data. The part is replaced, at the cost of a second read.
            client.reads_trailers = False
        digest = hashlib.sha256()
        for chunk in self._chunks(None) if self._algorithm or signs else ():
            if signs:
                digest.update(chunk)
        payload = digest.hexdigest() if signs else UNSIGNED_PAYLOAD
        return self._with_checksum(Streamed(lambda: self._chunks(pace), self._extent.length, payload))

    def _with_trailer(self, pace: Pace) -> Response:
        """A header must precede the bytes, so a part that is not held has its CRC after them."""

        def opening(size: int) -> bytes:
            return b"%x\r\n" % size

        def ending() -> bytes:
            return f"0\r\n{self._field}:{self._encoded()}\r\n\r\n".encode()

        def produce() -> Iterator[Bytes]:
            closing = b""
            for chunk in self._chunks(pace):
                yield closing + opening(len(chunk))
                yield chunk
                closing = b"\r\n"
            yield closing + ending()

        length = self._extent.length
        framing = sum(len(opening(min(self._step, length - at))) + 2 for at in range(0, length, self._step))
        body = Streamed(produce, length + framing + len(ending()), "STREAMING-UNSIGNED-PAYLOAD-TRAILER")
        sent = {
            "content-encoding": "aws-chunked",
            "x-amz-trailer": self._field,
            "x-amz-decoded-content-length": str(length),
        }
        return self._prefix.send(self._call._replace(headers=sent, body=body))
