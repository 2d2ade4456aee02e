"""Creates one object with one request: a PUT, or a copy on the server."""

from collections.abc import Mapping
from typing import NamedTuple

from efsync.core import checksums
from efsync.core.checksums import Bytes
from efsync.core.errors import AlreadyThere, Corrupted, Denied
from efsync.core.model import Entry
from efsync.stores.base import Reader
from efsync.stores.s3 import headers, metadata, replies
from efsync.stores.s3.client import Call, quoted
from efsync.stores.s3.objects import ObjectReader, source_error
from efsync.stores.s3.prefix import WITH_CHECKSUM, Prefix
from efsync.stores.s3.replies import S3Error
from efsync.stores.s3.transport import Response


class UploadSettings(NamedTuple):
    """What the flags and the AWS profile say about new objects."""

    algorithm: str  # of the checksum; "" for none
    headers: Mapping[str, str]  # every new object gets these
    part_size: int | None
    largest_buffer: int  # a larger part is streamed


class ObjectCreator:
    def __init__(self, prefix: Prefix, settings: UploadSettings) -> None:
        self.prefix = prefix
        self.settings = settings
        self._options = prefix.options

    def on_same_server(self, reader: Reader) -> ObjectReader | None:
        """The reader, if the server can copy from it directly."""
        if isinstance(reader, ObjectReader):
            theirs, ours = reader.prefix.client.endpoint, self.prefix.client.endpoint
            if (theirs.custom_url, theirs.profile) == (ours.custom_url, ours.profile):
                return reader
        return None

    def only_if_absent(self) -> dict[str, str]:
        return {"if-none-match": "*"} if self._options.no_overwrite else {}

    def headers_for(self, name: str, entry: Entry, reader: Reader | None = None) -> dict[str, str]:
        """Content headers, metadata and tags. A copy of an object keeps those of its source."""
        tags = self._options.tagging
        if isinstance(reader, ObjectReader):
            own, tags = headers.carried_over(reader.headers), tags or self._tags_of(reader)
        else:
            own = headers.for_file(name, entry)
        return {**own, **self.settings.headers, **headers.tagging_header(tags)}

    def _tags_of(self, source: ObjectReader) -> dict[str, str]:
        # A GET says how many tags there are. A HEAD may not.
        untagged = source.held is not None and source.headers.get("x-amz-tagging-count", "0") == "0"
        if untagged or source.prefix.client.endpoint.is_directory_bucket:
            return {}
        warnings = self.prefix.remarks.warnings
        try:
            call = Call("GetObjectTagging", "GET", source.key, {"tagging": "", **source.version})
            root = source.prefix.client.xml(call, "Tagging", self.prefix.remarks)
        except S3Error as error:
            if not isinstance(error, Denied) and error.status != 501:
                raise source_error(error) from None
            warnings["tags"] = "tags are not copied, as they cannot be read (s3:GetObjectTagging)"
            return {}
        tags = {tag.findtext("Key", ""): tag.findtext("Value", "") for tag in root.iter("Tag")}
        if tags and self.prefix.client.endpoint.is_directory_bucket:
            warnings["tags"] = "tags are not copied, as a directory bucket keeps none"
            return {}
        return tags

    def put_call(self, name: str, entry: Entry, body: Bytes, reader: Reader | None = None) -> Call:
        sent = self.headers_for(name, entry, reader) | self.only_if_absent()
        if algorithm := self.settings.algorithm:
            sent["x-amz-sdk-checksum-algorithm"] = algorithm.upper()
            sent["x-amz-checksum-" + algorithm] = checksums.encode(algorithm, checksums.crc(algorithm, body))
        return Call("PutObject", "PUT", self.prefix.key(name), {}, sent, body)

    def confirm_put(self, name: str, entry: Entry, call: Call, response: Response) -> bool:
        """Takes the reply to a `put_call`, and says whether the server confirmed the checksum."""
        field = "x-amz-checksum-" + self.settings.algorithm
        echoed = response.headers.get(field)
        if echoed and echoed != call.headers.get(field):
            raise Corrupted("the server stored other bytes than were sent")
        self.remember(name, entry, response.headers.get("etag"), response)
        return bool(echoed)

    def send(self, name: str, call: Call) -> Response:
        """For a call that makes the object appear. Raises AlreadyThere under --no-overwrite."""
        try:
            return self.prefix.send(call)
        except S3Error as error:
            if error.status != 412 or "if-none-match" not in call.headers:
                raise
            # A copy gets the same status if its source has been replaced.
            if call.operation == "CopyObject" and self.prefix.head(name) is None:
                raise
            raise AlreadyThere from None

    def remember(self, name: str, entry: Entry, etag: str | None, response: Response) -> None:
        """Caches the new object's metadata, so that the next run need not ask for it."""
        if not any(header in self.settings.headers for header in metadata.READ_HEADERS):
            server_time = replies.http_time(response.headers.get("date"))
            self.prefix.remember(name, entry._replace(etag=replies.etag_of(etag)), server_time)

    def count_unchecked(self, reader: Reader) -> None:
        if isinstance(reader, ObjectReader):
            reader.unchecked = True  # the reader counts, so that a file unchecked on both sides counts once
        else:
            self.prefix.remarks.unchecked += 1

    def copy(self, name: str, source: ObjectReader, changed: Entry | None = None) -> bool:
        """Copies on the server, and says whether the copy's checksum was compared with the source's.

        With `changed`, the object is copied onto itself to take that entry's metadata.
        """
        options, stored = self._options, source.entry.checksum
        sent = headers.storage_headers(options, source.headers if changed else {}) | copy_source(source)
        if changed or headers.overrides(options) or headers.has_transfer_encoding(source.headers):
            sent |= headers.carried_over(source.headers) | headers.overrides(options)
            sent |= metadata.headers_for(changed) if changed else {}
            sent["x-amz-metadata-directive"] = "REPLACE"
        if options.tagging:
            sent |= {"x-amz-tagging-directive": "REPLACE", **headers.tagging_header(options.tagging)}
        elif self.prefix.client.endpoint.is_directory_bucket:
            self._tags_of(source)  # warns if there are any
            sent["x-amz-tagging-directive"] = "REPLACE"
        if self.settings.algorithm:
            sent["x-amz-checksum-algorithm"] = (
                stored.algorithm if stored else self.settings.algorithm
            ).upper()
        call = Call("CopyObject", "PUT", self.prefix.key(name), {}, sent | self.only_if_absent())
        try:
            response = self.send(name, call)
        except S3Error as error:
            raise source_error(error) from None
        result = replies.document(response.body, "CopyObjectResult")
        copied = None
        if stored and not stored.part_size:  # a checksum of parts is not comparable: the copy has no parts
            copied = result.findtext("Checksum" + stored.algorithm.upper())
            if not copied and self.settings.algorithm:  # MinIO keeps it, but leaves it out of this reply
                copied = self._stored_checksum(name, stored.algorithm, result.findtext("ETag"))
            if copied and checksums.decode(stored.algorithm, copied) != stored.value:
                raise Corrupted(f"the copy does not match the source's {stored.algorithm.upper()} checksum")
        self.remember(name, changed or source.entry, result.findtext("ETag"), response)
        return bool(copied)

    def _stored_checksum(self, name: str, algorithm: str, etag: str | None) -> str | None:
        try:
            response = self.prefix.head(name, {**WITH_CHECKSUM, "if-match": f'"{replies.etag_of(etag)}"'})
        except S3Error:
            return None
        return response and response.headers.get("x-amz-checksum-" + algorithm)


def copy_source(source: ObjectReader) -> dict[str, str]:
    path = f"{source.prefix.client.endpoint.copy_source}/{quoted(source.key, '/')}"
    if source.entry.version_id:
        path += f"?versionId={quoted(source.entry.version_id)}"
    return {"x-amz-copy-source": path, **source.pinned("x-amz-copy-source-if-match")}
