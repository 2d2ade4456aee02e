"""What the server knows of unfinished multipart uploads."""

import base64
import os
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple
from xml.etree.ElementTree import Element

from efsync.core import checksums
from efsync.core.errors import Denied, ItemError
from efsync.core.model import PartRecord
from efsync.stores.base import Remarks
from efsync.stores.s3 import replies
from efsync.stores.s3.client import Call, Client
from efsync.stores.s3.replies import S3Error

GONE = "its upload no longer exists (aborted by gc or a lifecycle rule?)"
_INTENT_SECONDS = 30  # how long after its intent was journalled a Create may have reached the server


class OpenUpload(NamedTuple):
    key: str
    upload_id: str
    initiated: float | None  # by the server's clock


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


def refuses_checksum(error: S3Error) -> bool:
    """Whether a server may have refused a request for the kind of checksum that it names."""
    unsupported = error.code in ("InvalidRequest", "InvalidArgument") and "checksum" in str(error).lower()
    return unsupported or error.status == 501


def uploads_below(client: Client, prefix: str) -> list[OpenUpload]:
    """MinIO takes only a whole key as the prefix. So this asks for all, unless that is denied."""
    try:
        found = _list_uploads(client, "")
    except Denied:
        if not prefix:
            raise
        found = _list_uploads(client, prefix)
    return [upload for upload in found if upload.key.startswith(prefix)]


def _list_uploads(client: Client, prefix: str) -> list[OpenUpload]:
    """SeaweedFS says that it has URL-encoded the keys when it has not, so only AWS is asked for that first."""
    if client.endpoint.custom_url:
        with suppress(ItemError):  # boto3 fails on a key with a character that XML cannot carry
            found = _all_pages(client, prefix, {})
            if not any("\ufffd" in upload.key for upload in found):  # MinIO's stand-in for such a character
                return found
    return _all_pages(client, prefix, {"EncodingType": "url"})


def _all_pages(client: Client, prefix: str, encoding: dict[str, str]) -> list[OpenUpload]:
    """boto3's paginator would not do: it sends a URL-encoded marker back without decoding it."""
    found: dict[OpenUpload, None] = {}
    request = {"Bucket": client.endpoint.bucket, **encoding}
    request |= {"Prefix": os.fsencode(prefix).decode()} if prefix else {}
    with client.boto() as s3:
        while True:
            page = s3.list_multipart_uploads(**request, MaxUploads=client.context.options.page_size)
            encoded = page.get("EncodingType") == "url"
            for item in page.get("Uploads", []):
                initiated = item["Initiated"].timestamp() if "Initiated" in item else None
                found[OpenUpload(replies.key_of(item["Key"], encoded), item["UploadId"], initiated)] = None
            if not page.get("IsTruncated"):
                return list(found)
            markers = {
                "KeyMarker": os.fsencode(replies.key_of(page.get("NextKeyMarker", ""), encoded)).decode(),
                "UploadIdMarker": page.get("NextUploadIdMarker", ""),
            }
            if all(request.get(name, "") == value for name, value in markers.items()):
                raise replies.BadReply("the server's listing of uploads does not advance")
            request |= {name: value for name, value in markers.items() if value}


def uploads_of(client: Client, key: str, remarks: Remarks | None = None) -> list[OpenUpload]:
    """Workers call this before a very large upload, so it does without boto3, which is slow to load."""
    if client.endpoint.is_directory_bucket:  # it takes only a prefix that ends in a slash
        return [upload for upload in _list_uploads(client, key[: key.rfind("/") + 1]) if upload.key == key]
    # One page is enough: a key sorts before all others that begin with it.
    call = Call("ListMultipartUploads", "GET", query={"uploads": "", "encoding-type": "url", "prefix": key})
    root = client.xml(call, "ListMultipartUploadsResult", remarks)
    return [
        OpenUpload(key, replies.text_of(item, "UploadId"), replies.iso_time(item.findtext("Initiated")))
        for item in root.iterfind("Upload")
        # Not every server that is asked to encode the key does so, whatever its reply says.
        if key in (replies.key_of(replies.text_of(item, "Key"), encoded) for encoded in (True, False))
    ]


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


def abort_orphans(
    client: Client, key: str, attempts: Sequence[tuple[float, float]], remarks: Remarks, keep: str = ""
) -> None:
    """Aborts the uploads made by Create requests whose replies never came. `keep` is the one that worked.

    S3 does not say whose an upload is, and another host may be sending the same key. Ours have no parts
    and began during one of the `attempts` (start and end, by this host's clock). If more uploads than
    attempts fit that, all are spared: an empty upload costs nothing.
    """
    empty, fitting = 0, []
    try:
        for upload in uploads_of(client, key, remarks):
            is_kept = keep and same_upload(upload.upload_id, keep)
            parts = None if is_kept else list_parts(client, key, upload.upload_id, remarks)
            if parts is None or parts.records:
                continue
            empty += 1
            if upload.initiated and parts.now:
                began = upload.initiated - parts.now + time.time()
                # Both of the server's times may be rounded down to the second.
                if any(start - 1 <= began <= end + 2 for start, end in attempts):
                    fitting.append(upload)
    except Denied:
        remarks.warnings["orphan"] = (
            "these credentials may not list uploads (s3:ListBucketMultipartUploads), so an empty one may be left"
        )
        return
    ours = fitting if len(fitting) <= len(attempts) else []
    for upload in ours:
        abort_upload(client, key, upload.upload_id, remarks)
    if empty and not ours:
        remarks.warnings["orphan"] = (
            f"{key} has an empty upload that may be another host's, so it stays; "
            "`efsync gc` on the bucket aborts it once it is idle"
        )


def abort_unrecorded(client: Client, key: str, since: float, remarks: Remarks) -> None:
    """For a Create that was journalled at `since`, by a process that died before it recorded the id."""
    abort_orphans(client, key, [(since, since + _INTENT_SECONDS)], remarks)


def same_upload(one: str, other: str) -> bool:
    """MinIO spells one upload's id in two ways: bare, and as base64 of "<deployment>.<id>"."""

    def spellings(upload_id: str) -> set[str]:
        try:
            unwrapped = base64.urlsafe_b64decode(upload_id + "==").decode()
        except ValueError:
            return {upload_id}
        return {upload_id, unwrapped.partition(".")[2] or upload_id}

    return bool(spellings(one) & spellings(other))
