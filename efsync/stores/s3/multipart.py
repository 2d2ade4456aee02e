"""A large object, as a multipart upload that can be resumed or adopted. Its token is the upload id."""

import hashlib
from collections.abc import Sequence
from html import escape

from efsync.core import checksums
from efsync.core.errors import Corrupted, Denied, ItemError, PartialLost
from efsync.core.model import Entry, Extent, OpenTransfer, PartRecord
from efsync.core.quantities import GIB, MIB
from efsync.stores.base import Reader
from efsync.stores.capabilities import Multipart, Resumed
from efsync.stores.context import Pace
from efsync.stores.s3 import metadata, replies, uploads
from efsync.stores.s3.client import Call
from efsync.stores.s3.objects import source_error
from efsync.stores.s3.parts import COMPOSITE, PartSender, algorithm_of
from efsync.stores.s3.replies import S3Error
from efsync.stores.s3.transport import ConnectError
from efsync.stores.s3.writing import MAX_PARTS, WritingFolder, xml_call

MIN_PART = 5 * MIB
_WORTH_ADOPTING = GIB
_GONE = "its upload no longer exists (aborted by gc or a lifecycle rule?)"


class S3Folder(WritingFolder, Multipart):
    def begin(self, name: str, reader: Reader) -> Resumed:
        entry, options = reader.load(), self.store.context.options
        if options.adopt or entry.size >= _WORTH_ADOPTING:
            adopted = self._adoptable(name, entry)
            if adopted and options.adopt:
                return adopted
            if adopted:
                self.remarks.warnings["adopt"] = (
                    f"{self.prefix}{name} has an unfinished upload that this job does not know; "
                    "--adopt would take over its parts"
                )
        algorithm, sent = self.store.algorithm, self.creation_headers(name, reader)
        if self.on_same_server(reader) and algorithm:
            stored = entry.checksum
            algorithm = stored.algorithm if stored and not stored.part_size else algorithm
        if algorithm:
            sent |= {"x-amz-checksum-algorithm": algorithm.upper(), "x-amz-checksum-type": "FULL_OBJECT"}
        usual = self.store.part_size or (8 * MIB if entry.size <= GIB else 16 * MIB)
        part_size = max(usual, -(-entry.size // (MAX_PARTS * MIB)) * MIB)
        upload_id, deadline = self._create(
            Call("CreateMultipartUpload", "POST", self.prefix + name, {"uploads": ""}, sent)
        )
        return Resumed(OpenTransfer(upload_id, entry.size, part_size, algorithm, deadline))

    def _create(self, call: Call) -> tuple[str, float | None]:
        """Create has no idempotency token, so before it is sent again the first try is settled."""
        unclear = False

        def attempt() -> tuple[str, float | None]:
            nonlocal unclear
            if unclear:
                self.abort((call.key or "")[len(self.prefix) :], None)
            try:
                unclear = True
                response = self.client.attempt(call)
            except (S3Error, ConnectError) as error:
                unclear = isinstance(error, S3Error) and not error.throttled
                raise
            root = replies.document(response.body, "InitiateMultipartUploadResult")
            return replies.text_of(root, "UploadId"), replies.http_time(
                response.headers.get("x-amz-abort-date")
            )

        return self.client.retrying(attempt, self.remarks)

    def _adoptable(self, name: str, entry: Entry) -> Resumed | None:
        """The unfinished upload of this key with the most parts that fit the file."""
        key, candidates = self.prefix + name, []
        try:
            for upload in uploads.open_uploads(self.client, key, self.remarks):
                parts = uploads.list_parts(self.client, key, upload.upload_id) if upload.key == key else None
                if not parts or not parts.records or parts.algorithm not in ("", *checksums.WIDTHS):
                    continue
                size = max(part.size for part in parts.records)
                algorithm = parts.algorithm + COMPOSITE * parts.composite
                partial = OpenTransfer(
                    upload.upload_id, entry.size, max(size, MIN_PART), algorithm, parts.deadline
                )
                fitting = [part for part in parts.records if part.size == partial.extent(part.number).length]
                if fitting and partial.part_count <= MAX_PARTS:
                    candidates.append(Resumed(partial, (), fitting))
        except Denied:
            if self.store.context.options.adopt:
                raise
        return max(candidates, key=lambda found: len(found.doubtful), default=None)

    def resume(self, name: str, partial: OpenTransfer, parts: Sequence[PartRecord]) -> Resumed:
        try:
            listed = uploads.list_parts(self.client, self.prefix + name, partial.token, self.remarks)
        except Denied:
            self.remarks.warnings["parts"] = (
                "these credentials may not list parts (s3:ListMultipartUploadParts), so the journal is trusted"
            )
            return Resumed(partial, parts)
        if listed is None:
            raise PartialLost(_GONE)
        held = {part.number: part for part in listed.records}
        kept = [part for part in parts if held.get(part.number, part[:0])[:3] == part[:3]]
        for part in kept:
            del held[part.number]
        # Parts that landed but were not recorded in time are worth a look at the local bytes.
        unrecorded = [part for part in held.values() if part.size == partial.extent(part.number).length]
        return Resumed(partial._replace(deadline=listed.deadline or partial.deadline), kept, unrecorded)

    def check_part(
        self, name: str, partial: OpenTransfer, part: PartRecord, reader: Reader
    ) -> PartRecord | None:
        if self.on_same_server(reader):
            return None  # copying it again is cheaper than reading it
        algorithm, crc, md5 = algorithm_of(partial), 0, hashlib.md5(usedforsecurity=False)
        for chunk in reader.chunks(*partial.extent(part.number)[1:]):
            crc = checksums.crc(algorithm, chunk, crc) if algorithm else 0
            if part.crc is None:
                md5.update(chunk)
        reader.confirm_version()
        if md5.hexdigest() != part.etag if part.crc is None else crc != part.crc:
            return None
        return part._replace(crc=crc if algorithm else None, sums=reader.sums())

    def put_part(
        self, name: str, partial: OpenTransfer, extent: Extent, reader: Reader, pace: Pace
    ) -> PartRecord:
        try:
            return PartSender(self, name, partial, extent, reader).send(pace)
        except S3Error as error:
            if error.code == "NoSuchUpload":
                raise PartialLost(_GONE) from None
            raise source_error(error) from None

    def commit(self, name: str, partial: OpenTransfer, parts: Sequence[PartRecord], reader: Reader) -> None:
        entry, algorithm = reader.entry, algorithm_of(partial)
        size, sent = sum(part.size for part in parts), self.only_if_absent()
        summed = bool(algorithm) and all(part.crc is not None for part in parts)
        whole = ""
        if summed and partial.algorithm == algorithm:
            value = checksums.combine(algorithm, [(part.size, part.crc or 0) for part in parts])
            if entry.checksum and entry.checksum[::2] == (algorithm, 0) and entry.checksum.value != value:
                raise Corrupted(f"the copy does not match the source's {algorithm.upper()} checksum")
            whole = checksums.encode(algorithm, value)
            sent |= {"x-amz-checksum-" + algorithm: whole, "x-amz-checksum-type": "FULL_OBJECT"}
            sent["x-amz-mp-object-size"] = str(size)
        xml = "".join(_part_xml(part, algorithm) for part in parts)
        query = {"uploadId": partial.token}
        xml = f"<CompleteMultipartUpload>{xml}</CompleteMultipartUpload>"
        call = xml_call("CompleteMultipartUpload", "POST", self.prefix + name, query, xml)
        try:
            response = self.create(call._replace(headers={"content-type": "application/xml", **sent}))
        except S3Error as error:
            if error.code.startswith(("InvalidPart", "BadDigest", "XAmzContentChecksum")):
                raise PartialLost(f"the server refused its parts ({error.code})") from None
            if not uploads.is_gone(error):
                raise
            if not self._has_landed(name, entry, size, algorithm, whole):
                raise PartialLost(_GONE) from None
        else:
            etag = replies.document(response.body, "CompleteMultipartUploadResult").findtext("ETag")
            if not self.store.context.options.adopt:
                self.written(name, entry, etag, response)
        if not summed and (entry.checksum or not entry.etag):
            self.remarks.unchecked += 1
        if self.store.context.options.adopt:
            self._give_metadata(name, entry)

    def _has_landed(self, name: str, entry: Entry, size: int, algorithm: str, whole: str) -> bool:
        """After NoSuchUpload: did an earlier Complete work, although its reply was lost?"""
        response = self.head(name)
        if response is None:
            return False
        found = self.entry_from(name, response.headers)
        stored = response.headers.get("x-amz-checksum-" + algorithm)
        same_facts = metadata.headers_for(found) == metadata.headers_for(entry)
        if whole and stored:
            return found.size == size and stored == whole and same_facts
        return found.size == size and same_facts and bool(metadata.headers_for(entry))

    def _give_metadata(self, name: str, entry: Entry) -> None:
        """Metadata is fixed at Create, so an adopted upload may have none, or an older file's."""
        try:
            found = self.stat(name)
            if found and (
                metadata.headers_for(found) == metadata.headers_for(entry) or self.mend(name, entry, found)
            ):
                return
        except ItemError:
            pass
        self.remarks.warnings["adopted"] = "an adopted upload keeps the metadata that it was begun with"

    def abort(self, name: str, token: str | None) -> None:
        if token:
            uploads.abort_upload(self.client, self.prefix + name, token, self.remarks)
            return
        try:
            uploads.abort_unclaimed(self.client, self.prefix + name, self.remarks)
        except Denied:
            self.remarks.warnings["unclaimed"] = (
                "these credentials may not list uploads (s3:ListBucketMultipartUploads), "
                "so an empty one may be left open"
            )


def _part_xml(part: PartRecord, algorithm: str) -> str:
    tag = "Checksum" + algorithm.upper()
    crc = "" if part.crc is None else f"<{tag}>{checksums.encode(algorithm, part.crc)}</{tag}>"
    return f'<Part><PartNumber>{part.number}</PartNumber><ETag>"{escape(part.etag)}"</ETag>{crc}</Part>'
