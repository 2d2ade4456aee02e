"""What the server knows of unfinished multipart uploads."""

import base64
from typing import NamedTuple
from xml.etree.ElementTree import Element

from efsync.core import checksums
from efsync.core.errors import Denied
from efsync.core.model import PartRecord
from efsync.stores.base import Remarks
from efsync.stores.s3 import replies
from efsync.stores.s3.client import Call, Client
from efsync.stores.s3.replies import S3Error


class OpenUpload(NamedTuple):
    key: str
    upload_id: str
    initiated: float | None


class Parts(NamedTuple):
    records: list[PartRecord]
    algorithm: str  # as the server names it, in lower case; "" if it names none
    composite: bool
    newest: float | None
    now: float | None  # by the server's clock
    deadline: float | None


def is_gone(error: S3Error) -> bool:
    """Unknown, aborted or completed: S3 does not say which."""
    return error.code == "NoSuchUpload" or (error.status == 404 and error.code in ("", "NoSuchKey"))


def open_uploads(client: Client, prefix: str, remarks: Remarks | None = None) -> list[OpenUpload]:
    """Those whose keys start with `prefix`. MinIO answers only for a whole key, or for ""."""
    found: list[OpenUpload] = []
    query = {"uploads": "", "encoding-type": "url", "max-uploads": str(client.context.options.page_size)}
    query |= {"prefix": prefix} if prefix else {}
    while True:
        root = client.xml(
            Call("ListMultipartUploads", "GET", query=query), "ListMultipartUploadsResult", remarks
        )
        encoded = root.findtext("EncodingType") == "url"
        for item in root.iterfind("Upload"):
            key = replies.key_of(replies.text_of(item, "Key"), encoded)
            initiated = replies.iso_time(item.findtext("Initiated"))
            found.append(OpenUpload(key, replies.text_of(item, "UploadId"), initiated))
        markers = {
            "key-marker": replies.key_of(root.findtext("NextKeyMarker") or "", encoded),
            "upload-id-marker": root.findtext("NextUploadIdMarker") or "",
        }
        if not replies.is_truncated(root):
            return list(dict.fromkeys(found))
        if all(query.get(name, "") == value for name, value in markers.items()):
            raise replies.BadReply("the server's listing of uploads does not advance")
        query |= {name: value for name, value in markers.items() if value}


def uploads_below(client: Client, prefix: str) -> list[OpenUpload]:
    """Works on every server: asks for all, unless the credentials may see only the prefix."""
    try:
        found = open_uploads(client, "")
    except Denied:
        if not prefix:
            raise
        found = open_uploads(client, prefix)
    return [upload for upload in found if upload.key.startswith(prefix)]


def list_parts(client: Client, key: str, upload_id: str, remarks: Remarks | None = None) -> Parts | None:
    """None if the upload is gone."""
    records, times, query = [], [], {"uploadId": upload_id}
    while True:
        call = Call("ListParts", "GET", key, query)

        def attempt(call: Call = call) -> tuple[dict[str, str], Element]:
            response = client.attempt(call)
            return response.headers, replies.document(response.body, "ListPartsResult")

        try:
            headers, root = client.retrying(attempt, remarks)
        except S3Error as error:
            if is_gone(error):
                return None
            raise
        algorithm = (root.findtext("ChecksumAlgorithm") or "").lower()
        for item in root.iterfind("Part"):
            text = item.findtext("Checksum" + algorithm.upper()) if algorithm in checksums.WIDTHS else None
            number, size = (replies.number(item.findtext(tag)) for tag in ("PartNumber", "Size"))
            crc = checksums.decode(algorithm, text) if text else None
            records.append(PartRecord(number, size, replies.etag_of(item.findtext("ETag")), crc))
            times.append(replies.iso_time(item.findtext("LastModified")))
        if not replies.is_truncated(root):
            break
        marker = replies.text_of(root, "NextPartNumberMarker")
        if marker == query.get("part-number-marker"):
            raise replies.BadReply("the server's listing of parts does not advance")
        query = {**query, "part-number-marker": marker}
    kind = root.findtext("ChecksumType") or ("FULL_OBJECT" if algorithm == "crc64nvme" else "COMPOSITE")
    newest = None if None in times else max(filter(None, times), default=None)
    now, deadline = (replies.http_time(headers.get(name)) for name in ("date", "x-amz-abort-date"))
    return Parts(records, algorithm, bool(algorithm) and kind == "COMPOSITE", newest, now, deadline)


def abort_upload(client: Client, key: str, upload_id: str, remarks: Remarks | None = None) -> None:
    try:
        client.send(Call("AbortMultipartUpload", "DELETE", key, {"uploadId": upload_id}), remarks)
    except S3Error as error:
        if not is_gone(error):
            raise


def abort_unclaimed(client: Client, key: str, remarks: Remarks | None = None) -> None:
    """Settles a Create whose reply never came. Nobody learned its id, so it can have no parts."""
    for upload in open_uploads(client, key, remarks):
        parts = list_parts(client, key, upload.upload_id, remarks) if upload.key == key else None
        if parts is not None and not parts.records:
            abort_upload(client, key, upload.upload_id, remarks)


def same_upload(one: str, other: str) -> bool:
    """MinIO spells one upload's id in two ways: bare, and as base64 of "<deployment>.<id>"."""

    def spellings(upload_id: str) -> set[str]:
        try:
            unwrapped = base64.urlsafe_b64decode(upload_id + "==").decode()
        except ValueError:
            return {upload_id}
        return {upload_id, unwrapped.partition(".")[2] or upload_id}

    return bool(spellings(one) & spellings(other))
