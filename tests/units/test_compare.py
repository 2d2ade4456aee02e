"""The truth table of "unchanged"."""

import stat

import pytest

from efsync.config.options import Options
from efsync.core.model import SECOND, Entry, Kind, Times
from efsync.stores.compare import Verdict, decide, same_time

ROUND = 1_600_000_000 * SECOND
THEN = ROUND + 123_456_789
FILE = Entry("f", Kind.FILE, 5, THEN, ctime_ns=THEN + 10 * SECOND, inode=1)
LINK = FILE._replace(kind=Kind.SYMLINK, target="there")
DEVICE = FILE._replace(kind=Kind.SPECIAL, size=0, mode=stat.S_IFCHR | 0o600, device=1)


def uploaded(seconds, **fields):
    moment = ROUND + seconds * SECOND
    return Entry("f", Kind.FILE, 5, moment, ctime_ns=moment, times=Times.UPLOADED)._replace(**fields)


FLAGS = (None, "size_only", "checksum", "ignore_times", "update", "no_overwrite")
# fmt: off
TABLE = {  # The source, the destination, and the verdict under each of FLAGS.
    "equal":                 (FILE, FILE,                                  "SAME SAME READ COPY SAME KEEP"),
    "other mode":            (FILE, FILE._replace(mode=0o100600),          "SAME SAME READ COPY SAME KEEP"),
    "other size":            (FILE, FILE._replace(size=6),                 "COPY COPY COPY COPY COPY KEEP"),
    "older by 1 ns":         (FILE, FILE._replace(mtime_ns=THEN - 1),      "COPY SAME READ COPY COPY KEEP"),
    "newer by 1 ns":         (FILE, FILE._replace(mtime_ns=THEN + 1),      "COPY SAME READ COPY KEEP KEEP"),
    "newer, other size":     (FILE, uploaded(99, size=6),                  "COPY COPY COPY COPY KEEP KEEP"),
    "file over link":        (FILE, LINK,                                  "COPY COPY COPY COPY COPY KEEP"),
    "link, other time":      (LINK, LINK._replace(mtime_ns=0),             "SAME SAME SAME COPY SAME KEEP"),
    "link, other target":    (LINK, LINK._replace(target="where"),         "COPY COPY COPY COPY COPY KEEP"),
    "link as an object":     (LINK, LINK._replace(target=None),            "SAME SAME READ COPY SAME KEEP"),
    "same device":           (DEVICE, DEVICE._replace(mtime_ns=0),         "SAME SAME SAME COPY SAME KEEP"),
    "other device":          (DEVICE, DEVICE._replace(device=2),           "COPY COPY COPY COPY COPY KEEP"),
    "other special kind":    (DEVICE, DEVICE._replace(mode=stat.S_IFBLK),  "COPY COPY COPY COPY COPY KEEP"),
    "uploaded since":        (FILE, uploaded(11),                          "SAME SAME READ COPY KEEP KEEP"),
    "uploaded before ctime": (FILE, uploaded(5),                           "COPY SAME READ COPY KEEP KEEP"),
    "uploaded before mtime": (FILE, uploaded(-5),                          "COPY SAME READ COPY COPY KEEP"),
    "downloaded from it":    (FILE._replace(mtime_ns=ROUND), uploaded(0),  "SAME SAME READ COPY SAME KEEP"),
    "same ETag":             (uploaded(9, etag="a"), uploaded(0, etag="a"), "SAME SAME READ COPY SAME KEEP"),
    "other ETag":            (uploaded(9, etag="a"), uploaded(0, etag="b"), "COPY SAME READ COPY COPY KEEP"),
    "listed":                (FILE, uploaded(0, times=Times.LISTED),       "ASK  KEEP ASK  COPY ASK  KEEP"),
    "listed source":         (uploaded(0, times=Times.LISTED), FILE,       "ASK  KEEP ASK  COPY ASK  KEEP"),
    "listed, other size":    (DEVICE, uploaded(0, times=Times.LISTED),     "COPY COPY COPY COPY ASK  KEEP"),
    "link over listed":      (LINK, uploaded(0, times=Times.LISTED),       "ASK  ASK  ASK  ASK  ASK  KEEP"),
}
# fmt: on


@pytest.mark.parametrize("case", TABLE)
def test_verdicts(case):
    new, old, row = TABLE[case]
    found = [decide(new, old, Options(**{flag: True} if flag else {})) for flag in FLAGS]
    assert found == [Verdict[word] for word in row.replace("ASK", "DESCRIBE").split()]


@pytest.mark.parametrize(
    ("kept", "ctime", "resolution", "same"),
    [
        (ROUND, THEN, 1, False),  # Someone may have set a round time.
        (ROUND, THEN, SECOND, True),
        (ROUND, ROUND + SECOND, 1, True),  # The ctime shows that the file system is coarse.
        (ROUND + SECOND, THEN, SECOND, True),  # Rounded up.
        (ROUND - SECOND, THEN, SECOND, False),
        (ROUND + 2 * SECOND, THEN, 2 * SECOND, True),
        (THEN - 89, THEN, 100, True),
        (THEN - 189, THEN, 100, False),
        (THEN - 1, THEN, SECOND, False),
    ],
)
def test_times_are_equal_only_to_a_precision_that_was_shown(kept, ctime, resolution, same):
    assert same_time(FILE, FILE._replace(mtime_ns=kept, ctime_ns=ctime), resolution) == same
