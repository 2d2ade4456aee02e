"""The limits that S3 sets."""

from efsync.core.quantities import GIB, MIB

MAX_KEY = 1024  # bytes of UTF-8
MAX_REQUEST = 5 * GIB  # for one PUT, copy or part
MIN_PART = 5 * MIB
MAX_PARTS = 10_000
MAX_DELETES = 1000  # keys in one DeleteObjects
