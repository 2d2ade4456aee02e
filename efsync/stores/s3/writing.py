"""Writing whole objects and directory markers, and deleting."""

import base64
import hashlib
import os
import stat
from abc import ABC
from collections.abc import Mapping, Sequence
from html import escape

from efsync.core import checksums
from efsync.core.errors import AlreadyThere, Corrupted, Denied, ItemError
from efsync.core.model import NAMELESS, Entry, Kind, Place, Times
from efsync.core.quantities import GIB
from efsync.stores.base import Folder, Reader, Writer, subplace
from efsync.stores.capabilities import BatchResult, BatchWriter
from efsync.stores.context import Pace
from efsync.stores.memory import MemoryReader
from efsync.stores.s3 import batches, headers, metadata, replies
from efsync.stores.s3.client import Call, quoted
from efsync.stores.s3.objects import ObjectReader, source_error
from efsync.stores.s3.reading import ReadingFolder
from efsync.stores.s3.replies import S3Error
from efsync.stores.s3.transport import Response

MAX_SINGLE_REQUEST = 5 * GIB
MAX_PARTS = 10_000
_MAX_KEY = 1024
_SET_ID = stat.S_ISUID | stat.S_ISGID
_WORLD_READABLE = stat.S_IROTH | stat.S_IXOTH


def xml_call(operation: str, method: str, key: str | None, query: Mapping[str, str], xml: str) -> Call:
    body = xml.encode()
    digest = base64.b64encode(hashlib.md5(body, usedforsecurity=False).digest()).decode()
    return Call(
        operation, method, key, query, {"content-md5": digest, "content-type": "application/xml"}, body
    )


class WritingFolder(ReadingFolder, Writer, BatchWriter, ABC):
    def put_batch(self, source: Folder, entries: Sequence[Entry]) -> Sequence[BatchResult]:
        return batches.put_batch(self, source, entries)

    def why_unwritable(self, name: str, entry: Entry, old: Entry | None) -> str:
        key = os.fsencode(self.prefix + name.replace(NAMELESS, ""))
        try:
            key.decode()
        except UnicodeError:
            return "its name is not UTF-8, which S3 keys must be; rename it"
        if len(key) + (entry.kind is Kind.DIRECTORY) > _MAX_KEY:
            return f"its key would be longer than S3's limit of {_MAX_KEY:,} bytes"
        if entry.size > MAX_PARTS * MAX_SINGLE_REQUEST:
            return "it is larger than S3's limit of 48.8 TiB"
        if entry.kind is Kind.SYMLINK and old is not None and old.kind is Kind.FILE and old.mode is None:
            return "a symlink never replaces an object that another tool wrote; use --follow-symlinks"
        return ""

    def on_same_server(self, reader: Reader) -> ObjectReader | None:
        """The reader, if the server can copy from it directly."""
        if isinstance(reader, ObjectReader):
            theirs, ours = reader.folder.client.endpoint, self.client.endpoint
            if (theirs.custom_url, theirs.profile) == (ours.custom_url, ours.profile):
                return reader
        return None

    def copy_source(self, source: ObjectReader) -> dict[str, str]:
        path = f"/{source.folder.client.endpoint.bucket}/{quoted(source.key, '/')}"
        return {"x-amz-copy-source": path, **source.pinned("x-amz-copy-source-if-match")}

    def only_if_absent(self) -> dict[str, str]:
        return {"if-none-match": "*"} if self.store.context.options.no_overwrite else {}

    def creation_headers(self, name: str, reader: Reader) -> dict[str, str]:
        options, tags = self.store.context.options, self.store.context.options.tagging
        if isinstance(reader, ObjectReader):
            own, tags = headers.carried_over(reader.headers), tags or self._tags_of(reader)
        else:
            own = headers.for_file(name, reader.entry)
        return {**own, **self.store.common_headers, **headers.tagging_header(tags or options.tagging)}

    def _tags_of(self, source: ObjectReader) -> dict[str, str]:
        if source.held is not None and source.headers.get("x-amz-tagging-count", "0") == "0":
            return {}  # a GET says if there are any; a HEAD may not
        try:
            call = Call("GetObjectTagging", "GET", source.key, {"tagging": ""})
            root = source.folder.client.xml(call, "Tagging", self.remarks)
        except S3Error as error:
            if not isinstance(error, Denied) and error.status != 501:
                raise source_error(error) from None
            self.remarks.warnings["tags"] = (
                "tags are not copied, as they cannot be read (s3:GetObjectTagging)"
            )
            return {}
        return {tag.findtext("Key", ""): tag.findtext("Value", "") for tag in root.iter("Tag")}

    def put(self, name: str, reader: Reader, old: Entry | None, pace: Pace) -> None:
        source = self.on_same_server(reader)
        entry = source.load_headers() if source else reader.load()
        if (
            entry.kind is Kind.SYMLINK
            and old
            and (problem := self.why_unwritable(name, entry, self.describe(old)))
        ):
            raise ItemError(problem)
        if source:
            self._copy_on_server(name, source)
            return
        sent = {**self.creation_headers(name, reader), **self.only_if_absent()}
        algorithm = self.store.algorithm
        with reader.piece(0, entry.size) as body:
            reader.confirm()
            pace(len(body))
            if algorithm:
                sent["x-amz-sdk-checksum-algorithm"] = algorithm.upper()
                sent["x-amz-checksum-" + algorithm] = checksums.encode(
                    algorithm, checksums.crc(algorithm, body)
                )
            response = self.create(Call("PutObject", "PUT", self.prefix + name, {}, sent, body))
        field = "x-amz-checksum-" + algorithm
        if field not in response.headers:
            self.remarks.unchecked += entry.checksum is not None or not isinstance(reader, ObjectReader)
        elif response.headers[field] != sent.get(field):
            raise Corrupted("the server stored other bytes than were sent")
        self.written(name, entry, response.headers.get("etag"), response)

    def create(self, call: Call) -> Response:
        try:
            return self.send(call)
        except S3Error as error:
            if error.status == 412 and "if-none-match" in call.headers:
                raise AlreadyThere from None
            raise

    def written(self, name: str, entry: Entry, etag: str | None, response: Response) -> None:
        if not any(header in self.store.common_headers for header in metadata.POSIX_HEADERS):
            seen = replies.http_time(response.headers.get("date"))
            self.remember(name, entry._replace(etag=replies.etag_of(etag)), seen)

    def _copy_on_server(self, name: str, source: ObjectReader, changed: Entry | None = None) -> None:
        """With `changed`, the object is copied onto itself to take that entry's metadata."""
        options = self.store.context.options
        sent = {
            **headers.storage_headers(options, source.headers if changed else {}),
            **self.copy_source(source),
        }
        if changed or headers.overrides(options):
            sent |= headers.carried_over(source.headers) | headers.overrides(options)
            sent |= {
                "x-amz-metadata-directive": "REPLACE",
                **(metadata.headers_for(changed) if changed else {}),
            }
        if options.tagging:
            sent |= {"x-amz-tagging-directive": "REPLACE", **headers.tagging_header(options.tagging)}
        if self.store.algorithm and not source.entry.checksum:
            sent["x-amz-checksum-algorithm"] = self.store.algorithm.upper()
        try:
            response = self.create(
                Call("CopyObject", "PUT", self.prefix + name, {}, sent | self.only_if_absent())
            )
        except S3Error as error:
            raise source_error(error) from None
        etag = replies.document(response.body, "CopyObjectResult").findtext("ETag")
        self.written(name, changed or source.entry, etag, response)

    def differences(self, entry: Entry, old: Entry) -> list[str]:
        found = []
        if entry.times is old.times is Times.EXACT and entry.mtime_ns != old.mtime_ns:
            found.append("mtime")
        if entry.mode is None or old.mode is None:
            return found
        # A download without --owner leaves files to the caller, without set-id bits. Uploading them
        # again must not wipe out what is stored.
        owner = self.store.context.options.owner
        downloaded = owner is False or (not owner and not entry.etag and entry.uid == os.geteuid())
        if not downloaded and (entry.uid, entry.gid) != (old.uid, old.gid):
            found.append("owner")
        if entry.mode != old.mode and not (downloaded and entry.mode == old.mode & ~_SET_ID):
            found.append("mode")
        return found

    def mend(self, name: str, entry: Entry, old: Entry, names: int = 1) -> bool | None:
        if old.size > MAX_SINGLE_REQUEST:
            return None
        try:
            with self.open(old, whole=False) as current:
                current.load_headers()
                self._copy_on_server(name, current, entry)
        except S3Error:  # archived, or not readable: an upload needs neither
            return None
        return True

    def make_directory(self, entry: Entry, old: Entry | None, stage: str | None) -> Place:
        if old is not None and old.kind is not Kind.DIRECTORY:
            self.send(Call("DeleteObject", "DELETE", self.prefix + old.name))
        return subplace(self.place, entry.name, new=old is None or old.kind is not Kind.DIRECTORY)

    def needs_finish(self, entry: Entry, old: Entry | None, empty: bool, touched: bool) -> bool:
        options = self.store.context.options
        if options.dir_markers == "none" or not (entry.name or self.prefix):
            return False
        has_marker = old is not None and bool(old.etag)
        if has_marker and options.no_overwrite:
            return False
        if old is not None and has_marker and old.mode is not None:
            return bool(self.differences(entry, old))
        if entry.mode is None:  # from another bucket: it had a plain marker, or none
            return not has_marker and (empty or bool(entry.etag))
        private = entry.mode & _WORLD_READABLE != _WORLD_READABLE
        return options.dir_markers == "all" or private or (not has_marker and (empty or bool(entry.etag)))

    def finish_directory(self, place: Place, entry: Entry, old: Entry | None) -> None:
        with self.store.folder(place, self.remarks) as own:
            marker = entry._replace(size=0, checksum=None)
            checked = self.remarks.unchecked
            own.put("", MemoryReader(marker, own, b""), None, Pace(self.store.context))
            self.remarks.unchecked = checked  # directories are not counted

    def remove(self, entries: Sequence[Entry]) -> Mapping[str, Exception]:
        names = {self.prefix + entry.key: entry.name for entry in entries}
        # XML cannot carry every control character, so such keys go one by one.
        batch = [key for key in names if key.isprintable()] if len(names) > 1 else []
        errors: dict[str, Exception] = {}
        if batch:
            objects = "".join(f"<Object><Key>{escape(os.fsencode(k).decode())}</Key></Object>" for k in batch)
            xml = f"<Delete><Quiet>true</Quiet>{objects}</Delete>"
            call = xml_call("DeleteObjects", "POST", None, {"delete": ""}, xml)
            for item in self.client.xml(call, "DeleteResult", self.remarks).iterfind("Error"):
                key = replies.key_of(item.findtext("Key", ""), False)
                batch = [other for other in batch if other != key] if key in names else []
        for key in names.keys() - set(batch):  # those that the batch failed on get a retry and a cause
            try:
                self.send(Call("DeleteObject", "DELETE", key))
            except ItemError as error:
                errors[names[key]] = error
        return errors
