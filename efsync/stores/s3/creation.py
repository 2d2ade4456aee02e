"""Creates one object with one request: a PUT, or a copy on the server."""

from collections.abc import Mapping
from typing import NamedTuple

from efsync.core import checksums
from efsync.core.checksums import Bytes
from efsync.core.errors import AlreadyThere, Corrupted, Denied
from efsync.core.model import Checksum, Entry
from efsync.stores.base import Reader
from efsync.stores.s3 import archive, headers, metadata, replies, uploads
from efsync.stores.s3.client import Call, quoted
from efsync.stores.s3.objects import ObjectReader, source_error
from efsync.stores.s3.prefix import WITH_CHECKSUM, Prefix
from efsync.stores.s3.replies import S3Error
from efsync.stores.s3.sending import CheckedUpload, Sent
from efsync.stores.s3.transport import Response
from efsync.stores.stored import as_stored, warn_of_xattrs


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
        self._habits = prefix.client.habits
        self.expects_absent = False  # then, as under --no-overwrite, a name that is taken raises AlreadyThere

    def on_same_server(self, reader: Reader) -> ObjectReader | None:
        """The reader, if the server can copy from it directly."""
        if isinstance(reader, ObjectReader):
            theirs, ours = reader.prefix.client.endpoint, self.prefix.client.endpoint
            is_refused = theirs.url in self._habits.refused_sources
            if (theirs.custom_url, theirs.profile) == (ours.custom_url, ours.profile) and not is_refused:
                return reader
        return None

    def must_stream(self, source: ObjectReader, error: S3Error) -> bool:
        """Whether a refused copy may work through this machine. A VPC endpoint carries none between regions."""
        theirs = source.prefix.client.endpoint
        if "cross-region" in error.reason.lower():
            self._habits.refused_sources.add(theirs.url)
            self.prefix.remarks.warnings["regions"] = (
                "S3 copies nothing between regions from behind a VPC endpoint, so objects pass through this machine"
            )
            return True
        return isinstance(error, Denied) and theirs.region != self.prefix.client.endpoint.region

    def only_if_absent(self) -> dict[str, str]:
        return {"if-none-match": "*"} if self._options.no_overwrite or self.expects_absent else {}

    def stored(self, entry: Entry) -> Entry:
        """A source's entry, with the mode and owner that its object gets."""
        return as_stored(entry, self._options)

    def headers_for(self, name: str, entry: Entry, reader: Reader | None = None) -> dict[str, str]:
        """Content headers, metadata and tags. A copy of an object keeps those of its source."""
        tags, stored = self._options.tagging, self.stored(entry)
        if isinstance(reader, ObjectReader):
            own = headers.carried_over(reader.headers) | self._storage_of(name, reader)
            own |= metadata.headers_for(stored) if stored != entry else {}
            tags = tags or self._tags_of(reader)
        else:
            own = headers.for_file(name, stored)
            warn_of_xattrs(entry, self._options, self.prefix.remarks.warnings)
        return {**own, **self.settings.headers, **headers.tagging_header(tags)}

    def _storage_of(self, name: str, source: ObjectReader) -> dict[str, str]:
        """A copy within a bucket keeps its encryption. An old version that is brought back keeps its class too."""
        if source.prefix.client.endpoint.url != self.prefix.client.endpoint.url:
            return {}
        kept = (
            {} if self._options.sse or self._options.sse_kms_key_id else headers.encryption_of(source.headers)
        )
        if source.key == self.prefix.key(name) and source.entry.storage_class not in archive.ALWAYS_ARCHIVED:
            kept |= headers.storage_class_of(source.headers)
        return kept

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

    @property
    def algorithm(self) -> str:
        """The CRC for a whole object: the one that is asked for, or the best that the server takes."""
        choices = (self.settings.algorithm, "crc32c", "crc64nvme") if self.settings.algorithm else ()
        return next((choice for choice in choices if choice not in self._habits.refused_algorithms), "")

    def _gives_up(self, algorithm: str, error: S3Error) -> bool:
        """Whether the server has refused that kind of CRC. If so, `algorithm` gives another from now on."""
        if not (algorithm and uploads.refuses_checksum(error) and "checksum" in error.reason.lower()):
            return False
        self._habits.refused_algorithms.add(algorithm)
        self.prefix.remarks.warnings["refused " + algorithm] = (
            f"this server takes no {algorithm.upper()}, so objects get {self.algorithm.upper() or 'no CRC'}"
        )
        return True

    def _prepare_put(self, name: str, entry: Entry, body: Bytes, reader: Reader | None) -> CheckedUpload:
        sent = self.headers_for(name, entry, reader) | self.only_if_absent()
        if algorithm := self.algorithm:
            sent["x-amz-sdk-checksum-algorithm"] = algorithm.upper()
            sent["x-amz-checksum-" + algorithm] = checksums.encode(algorithm, checksums.crc(algorithm, body))
        return CheckedUpload(self.prefix, Call("PutObject", "PUT", self.prefix.key(name), {}, sent, body))

    def put(self, name: str, entry: Entry, body: Bytes, reader: Reader | None = None) -> bool:
        """Says whether the server confirmed a checksum. Raises AlreadyThere under --no-overwrite."""
        while True:
            upload = self._prepare_put(name, entry, body, reader)
            try:
                is_confirmed = self._record_put(name, entry, upload.send())
                if reader and self._options.manifest and not isinstance(reader, ObjectReader):
                    reader.entry = with_checksum_of(upload.call, entry)
                return is_confirmed
            except S3Error as error:
                if error.status == 412 and self.only_if_absent():
                    raise AlreadyThere from None
                if not self._gives_up(
                    upload.call.headers.get("x-amz-sdk-checksum-algorithm", "").lower(), error
                ):
                    raise

    def put_call(self, name: str, entry: Entry, body: Bytes) -> Call:
        """For a batch, which sends it once and hands the reply to `confirm_put`."""
        return self._prepare_put(name, entry, body, None).call

    def confirm_put(self, name: str, entry: Entry, call: Call, response: Response) -> bool:
        """Says whether the server confirmed a checksum."""
        return self._record_put(name, entry, CheckedUpload(self.prefix, call).confirm(response))

    def _record_put(self, name: str, entry: Entry, sent: Sent) -> bool:
        self.remember(name, self.stored(entry), sent.response.headers.get("etag"), sent.response)
        return bool(sent.is_confirmed)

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

    def copy(self, name: str, source: ObjectReader) -> bool:
        """Copies on the server, and says whether the copy's checksum was compared with the source's."""
        options, stored = self._options, self.stored(source.entry)
        changes = headers.overrides(options) | (
            metadata.headers_for(stored) if stored != source.entry else {}
        )
        sent = self._storage_of(name, source) | headers.storage_headers(options)
        if changes or headers.has_transfer_encoding(source.headers):
            sent |= headers.carried_over(source.headers) | changes
            sent["x-amz-metadata-directive"] = "REPLACE"
        elif headers.REDIRECT in source.headers:  # the one content header that S3 does not copy by itself
            sent[headers.REDIRECT] = source.headers[headers.REDIRECT]
        if options.tagging:
            sent |= {"x-amz-tagging-directive": "REPLACE", **headers.tagging_header(options.tagging)}
        elif self.prefix.client.endpoint.is_directory_bucket:
            self._tags_of(source)  # warns if there are any
            sent["x-amz-tagging-directive"] = "REPLACE"
        return self.copy_with(name, source, stored, sent)

    def copy_with(self, name: str, source: ObjectReader, entry: Entry, sent: Mapping[str, str]) -> bool:
        """As `copy`, with the headers given. `entry` has the metadata that they result in."""
        stored = source.entry.checksum
        algorithm = self.algorithm
        if (
            algorithm
            and stored
            and stored.algorithm in checksums.WIDTHS.keys() - self._habits.refused_algorithms
        ):
            algorithm = stored.algorithm  # so that the copy can be compared with its source
        asked = {"x-amz-checksum-algorithm": algorithm.upper()} if algorithm else {}
        all_sent = {**sent, **asked, **copy_source(source), **self.only_if_absent()}
        try:
            response = self.send(name, Call("CopyObject", "PUT", self.prefix.key(name), {}, all_sent))
        except S3Error as error:
            if self._gives_up(algorithm, error):
                return self.copy_with(name, source, entry, sent)
            if "content-md5" in error.reason.lower() and "content-md5" not in sent:
                # Some servers want it with every request that names a lock, even one with no body.
                md5 = checksums.encode(checksums.MD5, checksums.digest(checksums.MD5, ()))
                return self.copy_with(name, source, entry, {**sent, "content-md5": md5})
            raise source_error(error) from None
        result = replies.document(response.body, "CopyObjectResult")
        etag, is_checked = result.findtext("ETag"), False
        if stored and stored.algorithm == checksums.MD5:
            is_checked = replies.etag_of(etag) == source.entry.etag
        elif stored and not stored.part_size:  # a checksum of parts is not comparable: the copy has no parts
            copied = result.findtext("Checksum" + stored.algorithm.upper())
            if not copied and algorithm:  # MinIO keeps it, but leaves it out of this reply
                copied = self._stored_checksum(name, stored.algorithm, etag)
            if copied and checksums.decode(stored.algorithm, copied) != stored.value:
                raise Corrupted(f"the copy does not match the source's {stored.algorithm.upper()} checksum")
            is_checked = bool(copied)
        self.remember(name, entry, etag, response)
        return is_checked

    def _stored_checksum(self, name: str, algorithm: str, etag: str | None) -> str | None:
        try:
            response = self.prefix.head(name, {**WITH_CHECKSUM, "if-match": f'"{replies.etag_of(etag)}"'})
        except S3Error:
            return None
        return response and response.headers.get("x-amz-checksum-" + algorithm)


def with_checksum_of(put: Call, entry: Entry) -> Entry:
    """The entry with the CRC that was sent for it, so that a manifest need not read the file again."""
    algorithm = put.headers.get("x-amz-sdk-checksum-algorithm", "").lower()
    value = checksums.decode(algorithm, put.headers["x-amz-checksum-" + algorithm]) if algorithm else None
    return entry if value is None else entry._replace(checksum=Checksum(algorithm, value))


def copy_source(source: ObjectReader) -> dict[str, str]:
    path = f"{source.prefix.client.endpoint.copy_source}/{quoted(source.key, '/')}"
    if source.entry.version_id:
        path += f"?versionId={quoted(source.entry.version_id)}"
    return {"x-amz-copy-source": path, **source.pinned("x-amz-copy-source-if-match")}
