"""The checksums that one object has, and whether what was read of it passes them."""

import re
from collections.abc import Callable, Mapping

from efsync.core import checksums
from efsync.core.checksums import MD5, Md5Tally, Tally
from efsync.core.errors import Corrupted
from efsync.core.model import Checksum, Entry, Sums
from efsync.stores.s3 import etags, replies
from efsync.stores.s3.client import Call
from efsync.stores.s3.prefix import Prefix, version_query
from efsync.stores.s3.replies import BadReply, S3Error

_CRC_HEADERS = {algorithm: "x-amz-checksum-" + algorithm for algorithm in checksums.WIDTHS}


class StoredChecksums:
    def __init__(self, prefix: Prefix, entry: Entry, headers: Mapping[str, str]) -> None:
        self._prefix = prefix
        self._entry = entry
        self._headers = headers

    def cheapest(self) -> Checksum | None:
        """A CRC if there is one, as an MD5 takes twenty times as long."""
        return self._crc() or self.md5()

    def md5(self) -> Checksum | None:
        found = etags.md5_in(self._headers, self._prefix.client.endpoint)
        return found and self._over_parts(MD5, *found)

    def _crc(self) -> Checksum | None:
        for algorithm, header in _CRC_HEADERS.items():
            text, _, count = self._headers.get(header, "").partition("-")
            value = checksums.decode(algorithm, text) if text else None
            if value is None:
                continue
            if not count and self._headers.get("x-amz-checksum-type") == "COMPOSITE":
                # Not every server appends the number of parts, but the ETag has it.
                count = self._entry.etag.partition("-")[2]
                count = count if count.isdigit() else ""
            if count and not re.fullmatch("[0-9]{1,5}", count):
                return None
            return self._over_parts(algorithm, value, int(count or 0))
        return None

    def _over_parts(self, algorithm: str, value: int, count: int) -> Checksum | None:
        """None if the parts are not all of the first one's size, or the server will not say what that is."""
        if not count:
            return Checksum(algorithm, value)
        part_size = self._entry.size if count == 1 else self._part_size(1)
        is_even = part_size and -(-self._entry.size // part_size) == count
        return Checksum(algorithm, value, part_size) if is_even else None

    def _part_size(self, number: int) -> int:
        """The size of one of the parts it was uploaded in, or 0 if the server will not say."""
        entry = self._entry
        query = {"partNumber": str(number), **version_query(entry.version_id)}
        pinned = {"if-match": f'"{entry.etag}"'} if entry.etag else {}
        try:
            response = self._prefix.send(
                Call("HeadObject", "HEAD", self._prefix.key(entry.name), query, pinned)
            )
            return replies.number(response.headers.get("content-length"))
        except (S3Error, BadReply):
            return 0

    def confirms(self, tally: Tally, read_again: Callable[[], Sums]) -> bool:
        """Raises Corrupted if the bytes are damaged. False if the entry's checksum cannot tell."""
        stored, size = self._entry.checksum, self._entry.size
        assert stored
        # Parts that the server copied were never read here.
        if tally.missing() if isinstance(tally, Md5Tally) else size and not tally.sums():
            return False
        if tally.matches():
            if stored.algorithm == MD5:
                self._prefix.client.habits.matched_etags.add(bool(stored.part_size))
            return True
        full_parts = range(2, size // stored.part_size + 1) if stored.part_size else ()
        if any(self._part_size(number) != stored.part_size for number in full_parts):
            return False  # its parts differed in size, so the sums were cut wrongly
        if stored.algorithm != MD5:
            raise Corrupted(f"its bytes do not match the object's {stored.algorithm.upper()} checksum")
        if not self._has_opaque_etag(bool(stored.part_size), tally.sums(), read_again):
            raise Corrupted("its bytes do not match the MD5 checksum in the object's ETag")
        return False

    def _has_opaque_etag(self, is_multipart: bool, sums: Sums, read_again: Callable[[], Sums]) -> bool:
        """For an ETag that does not match. It is no MD5 if a second read brings the same bytes."""
        client, entry = self._prefix.client, self._entry
        if is_multipart in client.habits.opaque_etags - client.habits.matched_etags:
            return True
        if etags.is_promised(self._headers or self._head(), client.endpoint) or read_again() != sums:
            return False
        client.habits.opaque_etags.add(is_multipart)
        self._prefix.remarks.warnings["etag"] = (
            f"the ETag of {self._prefix.key(entry.name)} is not the MD5 of what the server sent, twice alike, "
            "so such objects count as unchecked"
        )
        return True

    def _head(self) -> Mapping[str, str]:
        response = self._prefix.head(self._entry.name, version_id=self._entry.version_id)
        return response.headers if response else {}
