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


def decide(source: Entry, destination: Entry, options: Options, resolution: int = 1) -> Verdict:
    """What to do about an entry that both sides have. Neither is a directory."""
    if options.no_overwrite:
        return Verdict.KEEP
    undescribed = Times.LISTED in (source.times, destination.times)
    if undescribed and (options.update or source.kind is Kind.SYMLINK):
        return Verdict.DESCRIBE
    if (
        options.update
        and destination.mtime_ns > source.mtime_ns
        and not same_time(source, destination, resolution)
    ):
        return Verdict.KEEP
    if options.ignore_times or source.size != destination.size:
        return Verdict.COPY
    if undescribed:
        return Verdict.KEEP if options.size_only else Verdict.DESCRIBE
    if source.kind is not destination.kind:
        return Verdict.COPY
    if source.kind is Kind.SPECIAL:
        same_type = (source.mode or 0) >> 12 == (destination.mode or 0) >> 12
        return Verdict.SAME if same_type and source.device == destination.device else Verdict.COPY
    if source.target is not None and destination.target is not None:
        return Verdict.SAME if source.target == destination.target else Verdict.COPY
    if options.size_only:
        return Verdict.SAME
    if options.checksum:
        return Verdict.READ
    if destination.times is Times.EXACT:
        if not same_time(source, destination, resolution):
            return Verdict.COPY
        # Size and mtime may have stayed while the content changed. A true copy can have another ETag too.
        is_other_version = source.version_id and destination.etag not in ("", source.etag)
        return Verdict.READ if is_other_version else Verdict.SAME
    return Verdict.SAME if _upload_is_current(source, destination) else Verdict.COPY


def _upload_is_current(source: Entry, destination: Entry) -> bool:
    """For a destination with no stored mtime: was it written after the source last changed?"""
    if source.etag and source.etag == destination.etag:
        return True
    if source.version_id:  # a later upload is no copy of a past version
        return False
    return source.mtime_ns == destination.mtime_ns or destination.ctime_ns > max(
        source.mtime_ns, source.ctime_ns
    )


def same_time(source: Entry, destination: Entry, resolution: int = 1) -> bool:
    """Equal to the precision that the destination keeps.

    A round mtime alone proves nothing about that precision. It counts where an earlier write showed
    the `resolution`, or where the ctime, which no user sets, is as round.
    """
    gap = abs(source.mtime_ns - destination.mtime_ns)
    return not gap or any(
        gap < step
        and not destination.mtime_ns % step
        and (
            step <= resolution or (resolution == 1 and destination.inode and not destination.ctime_ns % step)
        )
        for step in GRANULES
    )
