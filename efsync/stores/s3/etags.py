"""When an ETag is an MD5.

S3 gives an object that came in one request the MD5 of its content. One that came in N parts gets the MD5 of
the parts' MD5s, and "-N". Encryption with a KMS or customer key gives ETags of the same shape that are no
MD5, and so do some other servers.
"""

import re
from collections.abc import Mapping

from efsync.stores.s3.config import Endpoint

_SHAPE = re.compile(r'"?([0-9a-fA-F]{32})(?:-([1-9][0-9]{0,4}))?"?')
_ENCRYPTION = "x-amz-server-side-encryption"


def md5_in(headers: Mapping[str, str], endpoint: Endpoint) -> tuple[int, int] | None:
    """The MD5 that an object's ETag seems to hold, and its number of parts (0 if it came whole)."""
    is_plain = (
        headers.get(_ENCRYPTION, "AES256") == "AES256" and f"{_ENCRYPTION}-customer-algorithm" not in headers
    )
    # Directory buckets, Outposts and Object Lambda sign under other names.
    match = _SHAPE.fullmatch(headers.get("etag", "")) if is_plain and endpoint.signing_name == "s3" else None
    return (int(match[1], 16), int(match[2] or 0)) if match else None


def is_promised(headers: Mapping[str, str], endpoint: Endpoint) -> bool:
    """Whether the server is known to keep S3's rule for this object. Then a mismatch is always damage."""
    if not endpoint.custom_url:
        return True
    return (
        headers.get("server") == "MinIO" and _ENCRYPTION not in headers and "-" not in headers.get("etag", "")
    )
