"""The CRCs that S3 can keep for a whole object, and how those of pieces add up."""

import base64
from collections.abc import Callable, Iterable, Iterator
from functools import partial

from efsync import native
from efsync.core.model import Checksum, Sums

WIDTHS = {"crc32": 4, "crc32c": 4, "crc64nvme": 8}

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


def encode(algorithm: str, value: int) -> str:
    return base64.b64encode(value.to_bytes(WIDTHS[algorithm], "big")).decode()


def decode(algorithm: str, text: str) -> int | None:
    try:
        raw = base64.b64decode(text, validate=True)
    except ValueError:
        return None
    return int.from_bytes(raw, "big") if len(raw) == WIDTHS[algorithm] else None


class Tally:
    """Adds up what is read towards a stored checksum. Reading a stretch again replaces it."""

    def __init__(self, expected: Checksum, sums: Sums = ()) -> None:
        self._expected = expected
        self._pieces = {offset: (length, value) for offset, length, value in sums}

    def add(self, offset: int, data: Bytes) -> None:
        view = memoryview(data)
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
