"""A large object, as a multipart upload that can be resumed or adopted. Its token is the upload id."""

import hashlib
import time
from collections.abc import Sequence
from contextlib import suppress

from efsync.core import checksums
from efsync.core.errors import Denied, EfsyncError, ItemError, PartialLost
from efsync.core.model import Entry, Extent, OpenTransfer, PartRecord
from efsync.core.quantities import GIB, MIB
from efsync.stores.base import Reader, Writer
from efsync.stores.capabilities import Multipart, Resumed
from efsync.stores.context import Pace
from efsync.stores.s3 import metadata, replies, uploads
from efsync.stores.s3.client import Call
from efsync.stores.s3.completion import Completion
from efsync.stores.s3.creation import ObjectCreator
from efsync.stores.s3.limits import MAX_PARTS, MIN_PART
from efsync.stores.s3.objects import source_error
from efsync.stores.s3.parts import COMPOSITE, PartSender, algorithm_of
from efsync.stores.s3.replies import BadReply, S3Error
from efsync.stores.s3.transport import ConnectError, NetworkError

_WORTH_ADOPTING = GIB


class MultipartWriter(Multipart):
    def __init__(self, creator: ObjectCreator, writer: Writer) -> None:
        self._creator = creator
        self._writer = writer
        self._prefix = creator.prefix
        self._client = creator.prefix.client
        self._remarks = creator.prefix.remarks
        self._adopts = creator.prefix.options.adopt

    def begin(self, name: str, reader: Reader) -> Resumed:
        entry, key, settings = reader.load(), self._prefix.key(name), self._creator.settings
        if (self._adopts or entry.size >= _WORTH_ADOPTING) and (found := self._adoptable(key, entry)):
            if self._adopts:
                return found
            self._remarks.warnings["adopt"] = (
                f"{key} has an unfinished upload that this job does not know; --adopt would take over its parts"
            )
        algorithm, stored = self._creator.algorithm, entry.checksum
        is_copied = self._creator.on_same_server(reader)
        if (
            algorithm
            and is_copied
            and stored
            and stored.algorithm in checksums.WIDTHS
            and not stored.part_size
        ):
            algorithm = stored.algorithm  # so that the copy can be compared with its source
        usual = settings.part_size or checksums.aligned(8 * MIB if entry.size <= GIB else 16 * MIB, stored)
        part_size = max(usual, -(-entry.size // (MAX_PARTS * MIB)) * MIB)
        upload = OpenTransfer("", entry.size, part_size, algorithm)
        return Resumed(self._create_or_fall_back(key, self._creator.headers_for(name, entry, reader), upload))

    def _create_or_fall_back(self, key: str, headers: dict[str, str], upload: OpenTransfer) -> OpenTransfer:
        """Some servers keep a full-object checksum only as CRC64NVME, some only as CRC32C, and some not at all."""
        fallbacks = ["crc64nvme", "crc32c", ""] if upload.algorithm else []
        for algorithm in dict.fromkeys([upload.algorithm, *fallbacks]):
            try:
                created = self._create(key, headers, upload._replace(algorithm=algorithm))
                break
            except S3Error as error:
                if not (algorithm and uploads.refuses_checksum(error)):
                    raise
        if algorithm != upload.algorithm:
            self._remarks.warnings["algorithm"] = (
                f"this server takes no full-object {upload.algorithm.upper()} of parts, "
                f"so large objects get {algorithm.upper() or 'no CRC'}"
            )
        return created

    def _create(self, key: str, headers: dict[str, str], upload: OpenTransfer) -> OpenTransfer:
        if upload.algorithm:
            checksum = {
                "x-amz-checksum-algorithm": upload.algorithm.upper(),
                "x-amz-checksum-type": "FULL_OBJECT",
            }
            headers = headers | checksum
        call = Call("CreateMultipartUpload", "POST", key, {"uploads": ""}, headers)
        lost: list[tuple[float, float]] = []  # the start and end of each attempt whose reply never came

        def attempt() -> OpenTransfer:
            sent = time.time()
            try:
                response = self._client.attempt(call)
                result = replies.document(response.body, "InitiateMultipartUploadResult")
                deadline = replies.http_time(response.headers.get("x-amz-abort-date"))
                return upload._replace(token=replies.text_of(result, "UploadId"), deadline=deadline)
            except (NetworkError, BadReply) as error:
                if not isinstance(error, ConnectError):
                    lost.append((sent, time.time()))
                raise

        try:
            upload = self._client.retrying(attempt, self._remarks)
        finally:
            if lost:
                with suppress(EfsyncError):  # an empty upload costs nothing, and gc finds it
                    uploads.abort_orphans(self._client, key, lost, self._remarks, keep=upload.token)
        return upload

    def _adoptable(self, key: str, entry: Entry) -> Resumed | None:
        """The unfinished upload of this key with the most parts that fit the file."""
        candidates = []
        try:
            for found in uploads.uploads_of(self._client, key, self._remarks):
                parts = uploads.list_parts(self._client, key, found.upload_id)
                if not parts or not parts.records or parts.algorithm not in ("", *checksums.WIDTHS):
                    continue
                part_size = max(MIN_PART, *(part.size for part in parts.records))
                algorithm = parts.algorithm + COMPOSITE * parts.composite
                upload = OpenTransfer(found.upload_id, entry.size, part_size, algorithm, parts.deadline)
                fitting = [part for part in parts.records if part.size == upload.extent(part.number).length]
                if fitting and upload.part_count <= MAX_PARTS:
                    candidates.append(Resumed(upload, (), fitting))
        except Denied:
            if self._adopts:
                raise
        return max(candidates, key=lambda candidate: len(candidate.doubtful), default=None)

    def resume(self, name: str, partial: OpenTransfer, parts: Sequence[PartRecord]) -> Resumed:
        try:
            listed = uploads.list_parts(self._client, self._prefix.key(name), partial.token, self._remarks)
        except Denied:
            self._remarks.warnings["parts"] = (
                "these credentials may not list parts (s3:ListMultipartUploadParts), so the journal is trusted"
            )
            return Resumed(partial, parts)
        if listed is None:
            raise PartialLost(uploads.GONE)
        on_server = {(part.number, part.size, part.etag): part for part in listed.records}
        kept = [part for part in parts if on_server.pop((part.number, part.size, part.etag), None)]
        # The others arrived but were not journalled in time. They are reused if they match the source.
        unrecorded = [part for part in on_server.values() if part.size == partial.extent(part.number).length]
        return Resumed(partial._replace(deadline=listed.deadline or partial.deadline), kept, unrecorded)

    def check_part(
        self, name: str, partial: OpenTransfer, part: PartRecord, reader: Reader
    ) -> PartRecord | None:
        if self._creator.on_same_server(reader):
            return None  # copying it again is cheaper than reading it
        algorithm, crc, md5 = algorithm_of(partial), 0, hashlib.md5(usedforsecurity=False)
        # A 32-bit CRC cannot show that the bytes are the same, so then the ETag must.
        by_etag = part.crc is None or algorithm != "crc64nvme"
        for chunk in reader.chunks(*partial.extent(part.number)[1:]):
            crc = checksums.crc(algorithm, chunk, crc) if algorithm else 0
            if by_etag:
                md5.update(chunk)
        reader.confirm_version()
        matches = part.crc in (None, crc) and (not by_etag or md5.hexdigest() == part.etag)
        part = part._replace(has_md5=by_etag or None)
        return part._replace(crc=crc if algorithm else None, sums=reader.sums()) if matches else None

    def put_part(
        self, name: str, partial: OpenTransfer, extent: Extent, reader: Reader, pace: Pace
    ) -> PartRecord:
        try:
            return PartSender(self._creator, name, partial, extent, reader).send(pace)
        except S3Error as error:
            if error.code == "NoSuchUpload":
                raise PartialLost(uploads.GONE) from None
            raise source_error(error) from None

    def commit(self, name: str, partial: OpenTransfer, parts: Sequence[PartRecord], reader: Reader) -> None:
        Completion(self._creator, name, partial, parts).run(reader)
        if self._adopts and not self._give_metadata(name, reader.entry):
            self._remarks.warnings["adopted"] = "an adopted upload keeps the metadata that it was begun with"

    def _give_metadata(self, name: str, entry: Entry) -> bool:
        """Metadata is fixed at Create, so an adopted upload may have none, or an older file's."""
        with suppress(ItemError):
            if response := self._prefix.head(name):
                found = self._prefix.entry_from(name, response.headers)
                is_right = metadata.headers_for(found) == metadata.headers_for(self._creator.stored(entry))
                return is_right or bool(self._writer.mend(name, entry, found))
        return False

    def abort(self, name: str, token: str | None) -> None:
        if token:  # without one, `begin` has already cleaned up what it could show to be its own
            uploads.abort_upload(self._client, self._prefix.key(name), token, self._remarks)

    def abort_unrecorded(self, name: str, since: float) -> None:
        uploads.abort_unrecorded(self._client, self._prefix.key(name), since, self._remarks)
