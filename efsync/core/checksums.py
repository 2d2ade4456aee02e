"""The checksums that S3 keeps for a whole object, and how those of pieces add up."""

import base64
import hashlib
from collections.abc import Callable, Iterable, Iterator
from functools import partial

from efsync import native
from efsync.core.model import Checksum, Sums

WIDTHS = {"crc32": 4, "crc32c": 4, "crc64nvme": 8}
"""The CRCs, and their sizes in bytes."""
MD5 = "md5"
_LARGEST_ALIGNED = 256 << 20

Bytes = bytes | bytearray | memoryview


def _from_awscrt(name: str) -> Callable[..., int]:
    """Python itself has neither CRC32C nor CRC64NVME, so an install without the extension uses these."""
    from awscrt import checksums  # late: a copy between file systems loads no AWS code

    routine: Callable[..., int] = getattr(checksums, name)
    return routine


def crc(algorithm: str, data: Bytes, previous: int = 0) -> int:
    if native.AVAILABLE:
        return native.http.crc(algorithm, data, previous)
    return _from_awscrt(algorithm)(data, previous)


def combine(algorithm: str, pieces: Iterable[tuple[int, int]]) -> int:
    """The CRC of consecutive (length, CRC) pieces."""
    append = (
        partial(native.http.combine, algorithm) if native.AVAILABLE else _from_awscrt("combine_" + algorithm)
    )
    total = 0
    for length, value in pieces:
        total = append(total, value, length)
    return total


def digest(algorithm: str, chunks: Iterable[Bytes]) -> int:
    """A CRC or the MD5, as a number."""
    if algorithm == MD5:
        running = hashlib.md5(usedforsecurity=False)
        for chunk in chunks:
            running.update(chunk)
        return int.from_bytes(running.digest())
    value = 0
    for chunk in chunks:
        value = crc(algorithm, chunk, value)
    return value


def aligned(range_size: int, stored: Checksum | None) -> int:
    """The nearest larger size of range that holds whole parts of an MD5, which are then hashed on arrival."""
    if stored and stored.algorithm == MD5 and 0 < stored.part_size <= _LARGEST_ALIGNED:
        return -(-range_size // stored.part_size) * stored.part_size
    return range_size


def encode(algorithm: str, value: int) -> str:
    return base64.b64encode(value.to_bytes(16 if algorithm == MD5 else WIDTHS[algorithm])).decode()


def decode(algorithm: str, text: str) -> int | None:
    try:
        raw = base64.b64decode(text, validate=True)
    except ValueError:
        return None
    return int.from_bytes(raw, "big") if len(raw) == WIDTHS[algorithm] else None


class Tally:
    """Adds up what is read towards a stored CRC. Reading a stretch again replaces it."""

    def __init__(self, expected: Checksum, sums: Sums = ()) -> None:
        self._expected = expected
        self._pieces = {offset: (length, value) for offset, length, value in sums} if sums else {}

    def add(self, offset: int, data: Bytes) -> None:
        view = memoryview(data)
        if view and not self._expected.part_size:
            self._pieces[offset] = len(view), crc(self._expected.algorithm, view)
            return
        for start, length in self.stretches(offset, len(view)):
            self.record(start, length, crc(self._expected.algorithm, view[start - offset :][:length]))

    def stretches(self, offset: int, length: int) -> Iterator[tuple[int, int]]:
        """Cuts a range at the original part boundaries, since a composite checksum has a CRC for each part."""
        step, end = self._expected.part_size, offset + length
        while offset < end:
            length = min(end - offset, step - offset % step) if step else end - offset
            yield offset, length
            offset += length

    def record(self, offset: int, length: int, value: int) -> None:
        """Takes the CRC of one of the `stretches`, computed elsewhere."""
        self._pieces[offset] = (length, value)

    def sums(self) -> Sums:
        """The pieces, joined as far as the original part boundaries allow."""
        if len(self._pieces) == 1:  # as for every small object
            [(offset, piece)] = self._pieces.items()
            return ((offset, *piece),)
        algorithm, _, step = self._expected
        joined: list[tuple[int, int, int]] = []
        for offset, (length, value) in sorted(self._pieces.items()):
            if joined and sum(joined[-1][:2]) == offset and (not step or offset % step):
                offset, before, earlier = joined.pop()
                length, value = before + length, combine(algorithm, [(before, earlier), (length, value)])
            joined.append((offset, length, value))
        return tuple(joined)

    def matches(self) -> bool:
        algorithm, expected, step = self._expected
        values = [value for _, _, value in self.sums()] or [0]
        if not step:
            return values == [expected]
        return crc(algorithm, b"".join(v.to_bytes(WIDTHS[algorithm], "big") for v in values)) == expected


class Md5Tally(Tally):
    """Hashes what is read towards a stored MD5.

    Unlike CRCs, the MD5s of pieces cannot be joined. So a part counts only if it is read in order, from its start.
    """

    def __init__(self, expected: Checksum, size: int, sums: Sums = ()) -> None:
        super().__init__(expected, sums)
        self._size = size
        self._step = expected.part_size or size or 1
        self._running = hashlib.md5(usedforsecurity=False)
        self._next = 0

    def add(self, offset: int, data: Bytes) -> None:
        view = memoryview(data)
        for start, length in self.stretches(offset, len(view)):
            if not start % self._step:
                self._running, self._next = hashlib.md5(usedforsecurity=False), start
            if start != self._next:
                continue
            self._running.update(view[start - offset :][:length])
            self._next += length
            if self._next == self._size or not self._next % self._step:
                first = start - start % self._step
                self.record(first, self._next - first, int.from_bytes(self._running.digest()))

    def can_use(self, offset: int, length: int) -> bool:
        """Whether a range starts with a whole part."""
        return not offset % self._step and length >= min(self._step, self._size - offset)

    def missing(self) -> list[tuple[int, int]]:
        """The offset and length of each part that has not been hashed."""
        return [part for part in self.stretches(0, self._size) if part[0] not in self._pieces]

    def sums(self) -> Sums:
        return tuple((offset, *piece) for offset, piece in sorted(self._pieces.items()))

    def matches(self) -> bool:
        values = [value for _, _, value in self.sums()] if self._size else [digest(MD5, ())]
        if self._expected.part_size:
            values = [digest(MD5, (value.to_bytes(16) for value in values))]
        return values == [self._expected.value]


def tally_for(expected: Checksum, size: int, sums: Sums = ()) -> Tally:
    return Md5Tally(expected, size, sums) if expected.algorithm == MD5 else Tally(expected, sums)
