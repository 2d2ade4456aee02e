"""Completes a multipart upload, and finds out whether the object is the one that was sent."""

from collections.abc import Sequence
from xml.etree.ElementTree import Element, SubElement, tostring

from efsync.core import checksums
from efsync.core.errors import Corrupted, Denied, PartialLost
from efsync.core.model import OpenTransfer, PartRecord
from efsync.stores.base import Reader
from efsync.stores.s3 import metadata, replies, uploads
from efsync.stores.s3.client import Call
from efsync.stores.s3.creation import ObjectCreator
from efsync.stores.s3.objects import ObjectReader
from efsync.stores.s3.parts import algorithm_of
from efsync.stores.s3.prefix import WITH_CHECKSUM
from efsync.stores.s3.replies import S3Error
from efsync.stores.s3.transport import Response


class Completion:
    def __init__(
        self, creator: ObjectCreator, name: str, upload: OpenTransfer, parts: Sequence[PartRecord]
    ) -> None:
        self._creator = creator
        self._prefix = creator.prefix
        self._name = name
        self._upload = upload
        self._parts = parts
        self._size = sum(part.size for part in parts)
        self._algorithm = algorithm = algorithm_of(upload)
        self._crc: int | None = None  # of the whole object
        self._composite: int | None = None  # the CRC of the parts' CRCs, which some uploads keep instead
        crcs = [part.crc for part in parts if part.crc is not None]
        if algorithm and len(crcs) == len(parts):
            self._crc = checksums.combine(algorithm, zip((part.size for part in parts), crcs, strict=True))
            joined = b"".join(crc.to_bytes(checksums.WIDTHS[algorithm], "big") for crc in crcs)
            self._composite = checksums.crc(algorithm, joined)

    def run(self, reader: Reader) -> None:
        stored = reader.entry.checksum
        comparable = stored and self._crc is not None and stored[::2] == (self._algorithm, 0)
        if stored and comparable and stored.value != self._crc:
            raise Corrupted(f"the copy does not match the source's {self._algorithm.upper()} checksum")
        if {part.has_md5 for part in self._parts} >= {True, False}:
            raise Corrupted("the ETags of its parts are MD5s, and not all are those of what was sent")
        try:
            confirmed = self._confirm(self._send(), reader)
        except S3Error as error:
            if error.code.startswith(("InvalidPart", "BadDigest", "XAmzContentChecksum")):
                raise PartialLost(f"the server refused its parts ({error.code})") from None
            if not uploads.is_gone(error):
                raise
            confirmed = self._confirm_earlier_attempt(reader)
        if comparable and isinstance(reader, ObjectReader) and not any(part.sums for part in self._parts):
            # The server copied the parts, and the CRCs that it gave add up to the source's.
            reader.unchecked = False
        elif not (confirmed or all(part.has_md5 for part in self._parts)):
            self._creator.count_unchecked(reader)

    def _send(self) -> Response:
        plain = {"content-type": "application/xml", **self._creator.only_if_absent()}
        body = _request_body(self._parts, self._algorithm)
        query = {"uploadId": self._upload.token}
        call = Call("CompleteMultipartUpload", "POST", self._prefix.key(self._name), query, plain, body)
        if self._crc is None or self._upload.algorithm != self._algorithm:
            return self._creator.send(self._name, call)
        full_object = {
            "x-amz-checksum-" + self._algorithm: checksums.encode(self._algorithm, self._crc),
            "x-amz-checksum-type": "FULL_OBJECT",
            "x-amz-mp-object-size": str(self._size),
        }
        try:
            return self._creator.send(self._name, call._replace(headers=plain | full_object))
        except S3Error as error:
            if not uploads.refuses_checksum(error):
                raise
        response = self._creator.send(self._name, call)
        self._prefix.remarks.warnings["full object"] = "this server takes no full-object checksum of parts"
        return response

    def _matches(self, text: str | None) -> bool | None:
        """Compares a checksum from the server with ours. None if either is missing."""
        value = (
            checksums.decode(self._algorithm, text.partition("-")[0]) if text and self._algorithm else None
        )
        return None if value is None or self._crc is None else value in (self._crc, self._composite)

    def _look(self) -> tuple[dict[str, str], bool]:
        """The object's headers, and whether its checksum is ours. Raises PartialLost if it is not ours."""
        response = self._prefix.head(self._name, WITH_CHECKSUM if self._algorithm else {})
        headers = response.headers if response else {}
        matches = self._matches(headers.get("x-amz-checksum-" + self._algorithm))
        if matches is False or headers.get("content-length") != str(self._size):
            raise PartialLost(uploads.GONE)
        return headers, bool(matches)

    def _confirm(self, response: Response, reader: Reader) -> bool:
        result = replies.document(response.body, "CompleteMultipartUploadResult")
        matches = self._matches(result.findtext("Checksum" + self._algorithm.upper()))
        if not matches:  # some servers answer 200 for an aborted upload if any object has its key
            try:
                matches = self._look()[1]
            except Denied:
                if matches is False:
                    raise Corrupted("the server stored other bytes than were sent") from None
        if not self._prefix.options.adopt:  # an adopted upload has the metadata that it was begun with
            self._creator.remember(
                self._name, self._creator.stored(reader.entry), result.findtext("ETag"), response
            )
        return bool(matches)

    def _confirm_earlier_attempt(self, reader: Reader) -> bool:
        """The upload is gone. Was it completed by an attempt whose reply got lost?"""
        headers, matches = self._look()
        ours = metadata.headers_for(self._creator.stored(reader.entry))
        if metadata.headers_for(self._prefix.entry_from(self._name, headers)) != ours or not (
            matches or ours
        ):
            raise PartialLost(uploads.GONE)
        return matches


def _request_body(parts: Sequence[PartRecord], algorithm: str) -> bytes:
    request = Element("CompleteMultipartUpload")
    for part in parts:
        item = SubElement(request, "Part")
        SubElement(item, "PartNumber").text = str(part.number)
        SubElement(item, "ETag").text = f'"{part.etag}"'
        if part.crc is not None:
            SubElement(item, "Checksum" + algorithm.upper()).text = checksums.encode(algorithm, part.crc)
    return bytes(tostring(request))
