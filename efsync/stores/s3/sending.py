"""Sends the bytes of an object or a part, so that the server confirms them in whichever way it can.

Most servers check the CRC in the request, and echo it. With one that does not, Content-MD5 and the ETag
do that work, at twenty times the cost.
"""

import base64
from collections.abc import Callable
from typing import NamedTuple

from efsync.core import checksums
from efsync.core.errors import Corrupted, ItemError
from efsync.stores.s3 import etags
from efsync.stores.s3.client import Call
from efsync.stores.s3.prefix import Prefix
from efsync.stores.s3.replies import S3Error
from efsync.stores.s3.transport import Response, Streamed

_CONTENT_MD5 = "content-md5"
_DAMAGED = "the server stored other bytes than were sent"


class Sent(NamedTuple):
    response: Response
    is_confirmed: bool | None  # False if the ETag is not the MD5; None if there was nothing to compare


class CheckedUpload:
    """One PutObject or UploadPart."""

    def __init__(self, prefix: Prefix, call: Call, md5: Callable[[], int] | None = None) -> None:
        """A streamed body needs `md5`, which gives its hash."""
        self._prefix = prefix
        self._habits = prefix.client.habits
        self._md5 = md5
        self._hash: int | None = None
        self.call = call
        if _CONTENT_MD5 in call.headers:
            self._hash = int.from_bytes(base64.b64decode(call.headers[_CONTENT_MD5]))
        # A streamed body would have to be read twice, so it is held against the ETag instead.
        elif self._habits.demands_md5 or (wants_md5(prefix) and not isinstance(call.body, Streamed)):
            self._add_md5()

    def _digest(self) -> int:
        if self._hash is None:
            body = self.call.body
            if isinstance(body, Streamed):
                assert self._md5
                self._hash = self._md5()
            else:
                self._hash = checksums.digest(checksums.MD5, [body or b""])
        return self._hash

    def _add_md5(self) -> None:
        header = {_CONTENT_MD5: checksums.encode(checksums.MD5, self._digest())}
        self.call = self.call._replace(headers={**self.call.headers, **header})

    def send(self) -> Sent:
        try:
            response = self._prefix.send(self.call)
        except S3Error as error:
            # A bucket with Object Lock takes nothing without a checksum.
            if _CONTENT_MD5 in self.call.headers or _CONTENT_MD5 not in error.reason.lower():
                raise
            self._habits.demands_md5 = True
            self._add_md5()
            response = self._prefix.send(self.call)
        return self.confirm(response)

    def confirm(self, response: Response, may_resend: bool = True) -> Sent:
        """Raises Corrupted if the reply shows damage."""
        for name, value in self.call.headers.items():
            if name.startswith("x-amz-checksum-crc") and name in response.headers:
                if response.headers[name] != value:
                    raise Corrupted(_DAMAGED)
                return Sent(response, True)
        endpoint, has_md5 = self._prefix.client.endpoint, _CONTENT_MD5 in self.call.headers
        if not (has_md5 or _may_hash(self._prefix)):
            return Sent(response, None)
        self._habits.ignores_crcs = True
        told = etags.md5_in(response.headers, endpoint)
        if told is None or told[1]:  # only AWS itself is sure to have checked the header
            return Sent(response, True if has_md5 and not endpoint.custom_url else None)
        if told[0] == self._digest():
            self._habits.matched_etags.add(False)
            return Sent(response, True)
        if False in self._habits.opaque_etags - self._habits.matched_etags:
            return Sent(response, False)
        is_promised, is_part = etags.is_promised(response.headers, endpoint), "uploadId" in self.call.query
        if is_part and not is_promised:
            return Sent(response, False)  # before they are joined, the other parts tell what that means
        if may_resend:
            return self._send_again()
        if is_promised or self._is_stored_damaged():
            raise Corrupted(_DAMAGED)
        self._habits.opaque_etags.add(False)
        return Sent(response, False)

    def _is_stored_damaged(self) -> bool:
        try:
            stored = self._prefix.send(Call("GetObject", "GET", self.call.key)).body
        except ItemError:
            return False
        return checksums.digest(checksums.MD5, [stored]) != self._digest()

    def _send_again(self) -> Sent:
        """The bytes were damaged, or the ETag is no MD5. A second try mends the one, and shows the other."""
        # The object that --no-overwrite would now find is the first try's.
        headers = {name: value for name, value in self.call.headers.items() if name != "if-none-match"}
        self.call = self.call._replace(headers=headers)
        self._add_md5()
        return self.confirm(self._prefix.send(self.call), may_resend=False)


def _may_hash(prefix: Prefix) -> bool:
    return prefix.options.checksum_algorithm != "none" and not prefix.client.endpoint.is_directory_bucket


def wants_md5(prefix: Prefix) -> bool:
    """Whether no CRC is expected to confirm an upload."""
    client = prefix.client
    sends_no_crc = (
        client.endpoint.checksums_when_required and "checksum_algorithm" not in prefix.options.given
    )
    return (client.habits.ignores_crcs or sends_no_crc) and _may_hash(prefix)
