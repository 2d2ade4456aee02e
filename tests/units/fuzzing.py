"""The same few examples in every run. EFSYNC_FUZZ_EXAMPLES=5000 looks further."""

import os

from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

_SEEDED = settings(
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=int(os.environ.get("EFSYNC_FUZZ_EXAMPLES", 100)),
    suppress_health_check=[HealthCheck.too_slow],
)

ARGUMENTS = st.binary(max_size=30).map(os.fsdecode) | st.text(max_size=30)


def fuzz(*strategies):
    return lambda test: _SEEDED(given(*strategies)(test))


def made_of(*pieces, most=8):
    """Text from the pieces that a parser looks for, which random characters would rarely form."""
    return st.lists(st.sampled_from(pieces), max_size=most).map("".join)


def attempt(error, function, *args):
    """The result, or None after the documented error. Any other exception fails the test."""
    try:
        return function(*args)
    except error as raised:
        assert str(raised)
        return None
