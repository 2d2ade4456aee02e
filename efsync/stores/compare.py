"""The rule for "unchanged", once for every direction."""

from enum import Enum

from efsync.config.options import Options
from efsync.core.model import SECOND, Entry, Kind, Times

GRANULES = (100, 10**3, 10**6, 10**7, SECOND, 2 * SECOND)
"""The steps, in nanoseconds, in which coarser file systems keep time."""


class Verdict(Enum):
    COPY = "the content differs, or may"
    SAME = "the content is the same; mode or owner may need mending"
    KEEP = "the flags say to leave the destination alone"
    DESCRIBE = "stored metadata must be fetched first"
    READ = "the content must be compared"


def decide(new: Entry, old: Entry, options: Options, resolution: int = 1) -> Verdict:
    """What to do about `old` in the destination, given `new` in the source. Neither is a directory."""
    if options.no_overwrite:
        return Verdict.KEEP
    undescribed = Times.LISTED in (new.times, old.times)
    if undescribed and (options.update or new.kind is Kind.SYMLINK):
        return Verdict.DESCRIBE
    if options.update and old.mtime_ns > new.mtime_ns and not same_time(new, old, resolution):
        return Verdict.KEEP
    if options.ignore_times or new.size != old.size:
        return Verdict.COPY
    if undescribed:
        return Verdict.KEEP if options.size_only else Verdict.DESCRIBE
    if new.kind is not old.kind:
        return Verdict.COPY
    if new.kind is Kind.SPECIAL:
        same_type = (new.mode or 0) >> 12 == (old.mode or 0) >> 12
        return Verdict.SAME if same_type and new.device == old.device else Verdict.COPY
    if new.target is not None and old.target is not None:
        return Verdict.SAME if new.target == old.target else Verdict.COPY
    if options.size_only:
        return Verdict.SAME
    if options.checksum:
        return Verdict.READ
    if old.times is Times.EXACT:
        return Verdict.SAME if same_time(new, old, resolution) else Verdict.COPY
    return Verdict.SAME if _upload_is_current(new, old) else Verdict.COPY


def _upload_is_current(new: Entry, old: Entry) -> bool:
    """For a destination with no stored mtime: was it written after the source last changed?"""
    if new.etag and new.etag == old.etag:
        return True
    if new.version_id:  # a later upload is no copy of a past version
        return False
    return new.mtime_ns == old.mtime_ns or old.ctime_ns > max(new.mtime_ns, new.ctime_ns)


def same_time(new: Entry, old: Entry, resolution: int = 1) -> bool:
    """Equal to the precision that the destination keeps.

    A round mtime alone proves nothing about that precision. It counts where an earlier write showed
    the `resolution`, or where the ctime, which no user sets, is as round.
    """
    gap = abs(new.mtime_ns - old.mtime_ns)
    return not gap or any(
        gap < step
        and not old.mtime_ns % step
        and (step <= resolution or (resolution == 1 and old.inode and not old.ctime_ns % step))
        for step in GRANULES
    )
