"""Reads an object's headers for `stat`."""

import base64
import re
from collections.abc import Mapping
from contextlib import suppress

from efsync.core.details import Details
from efsync.core.errors import Denied, Vanished
from efsync.core.model import SECOND, Entry
from efsync.core.quantities import format_moment
from efsync.stores.s3 import archive, headers, metadata, replies
from efsync.stores.s3.listing import STANDARD
from efsync.stores.s3.prefix import WITH_CHECKSUM, Prefix

_ENCRYPTION, _CHECKSUM = "x-amz-server-side-encryption", "x-amz-checksum-"


def add_details(prefix: Prefix, entry: Entry, details: Details) -> None:
    try:
        response = prefix.head(entry.name, WITH_CHECKSUM, entry.version_id)
    except Denied:  # the checksum of a KMS object takes kms:Decrypt
        response = prefix.head(entry.name, {}, entry.version_id)
    if response is None:
        raise Vanished("it was deleted just now")
    told = response.headers
    carried = headers.carried_over(told)
    details.content_type = carried.pop("content-type", None)
    details.metadata = {
        n.removeprefix(metadata.USER): v for n, v in carried.items() if n.startswith(metadata.USER)
    }
    details.headers = {n: v for n, v in carried.items() if not n.startswith(metadata.USER)}
    details.headers |= {n: v for n, v in told.items() if n.startswith("x-amz-object-lock-")}
    details.storage_class = told.get("x-amz-storage-class", STANDARD)
    details.encryption, details.kms_key_id = told.get(_ENCRYPTION), told.get(_ENCRYPTION + "-aws-kms-key-id")
    details.version_id = told.get("x-amz-version-id")
    details.checksum = _checksum(told)
    state = told.get("x-amz-restore", "")
    if until := re.search('expiry-date="([^"]*)"', state):
        details.restored_until = format_moment(int(replies.http_time(until[1]) or 0) * SECOND)
    if state:
        details.restore = "restored" if 'ongoing-request="false"' in state else "restoring"
    elif details.storage_class in archive.ALWAYS_ARCHIVED or "x-amz-archive-status" in told:
        details.restore = "archived"


def _checksum(told: Mapping[str, str]) -> str | None:
    for name, text in told.items():
        if name.startswith(_CHECKSUM) and name != _CHECKSUM + "type":
            value, dash, parts = text.partition("-")
            with suppress(ValueError):
                return f"{name.removeprefix(_CHECKSUM)}:{base64.b64decode(value, validate=True).hex()}{dash}{parts}"
    return None
