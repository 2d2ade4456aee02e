"""CRCs of pieces add up to the whole, in any order."""

import zlib
from itertools import pairwise

import pytest
from hypothesis import strategies as st

from efsync.core.checksums import WIDTHS, Tally, crc, decode, encode
from efsync.core.model import Checksum
from tests.units.fuzzing import ARGUMENTS, fuzz

ALGORITHMS = st.sampled_from(sorted(WIDTHS))


def stored(algorithm, content, part_size):
    if not part_size:
        return Checksum(algorithm, crc(algorithm, content))
    parts = (content[at : at + part_size] for at in range(0, len(content), part_size))
    joined = b"".join(crc(algorithm, part).to_bytes(WIDTHS[algorithm], "big") for part in parts)
    return Checksum(algorithm, crc(algorithm, joined), part_size)


def tallied(expected, pieces):
    """As a large file has it: each piece is summed by another worker."""
    sums = ()
    for offset, piece in pieces:
        tally = Tally(expected)
        tally.add(offset, piece)
        sums += tally.sums()
    return Tally(expected, sums)


@pytest.mark.parametrize(
    ("algorithm", "check"), [("crc32", 0xCBF43926), ("crc32c", 0xE3069283), ("crc64nvme", 0xAE8B14860A799888)]
)
def test_standard_check_values(algorithm, check):
    assert crc(algorithm, b"123456789") == check
    assert Tally(Checksum(algorithm, 0)).matches() and not Tally(Checksum(algorithm, check)).matches()


@fuzz(ALGORITHMS, st.binary(min_size=1, max_size=60), st.integers(0, 20), st.data())
def test_pieces_match_unless_one_is_wrong_or_missing(algorithm, content, part_size, data):
    expected = stored(algorithm, content, part_size)
    edges = sorted({0, len(content), *data.draw(st.lists(st.integers(0, len(content))))})
    pieces = data.draw(st.permutations([(start, content[start:end]) for start, end in pairwise(edges)]))
    (offset, first), rest = pieces[0], pieces[1:]
    wrong = (offset, bytes([first[0] ^ 1]) + first[1:])
    assert tallied(expected, pieces).matches()
    assert tallied(expected, [wrong, *pieces]).matches()
    assert not tallied(expected, [wrong, *rest]).matches()
    assert not tallied(expected, rest).matches()


def test_sums_are_joined_up_to_the_part_boundaries():
    tally = Tally(Checksum("crc32", 0, 4))
    tally.add(3, b"defghi")
    tally.add(0, b"abc")
    assert tally.sums() == (
        (0, 4, zlib.crc32(b"abcd")),
        (4, 4, zlib.crc32(b"efgh")),
        (8, 1, zlib.crc32(b"i")),
    )


@fuzz(ALGORITHMS, st.integers(0, 2**32 - 1), ARGUMENTS)
def test_header_values(algorithm, value, junk):
    assert decode(algorithm, encode(algorithm, value)) == value
    assert decode(algorithm, encode(algorithm, value) + "!") is None
    assert decode(algorithm, junk) is None or len(junk) >= len(encode(algorithm, 0))
