"""The library's `cat` and `stat`."""

from io import BytesIO
from typing import IO, Unpack

from efsync.call import Call
from efsync.config.commands import READING, VIEWING
from efsync.config.keywords import CatOptions, StatOptions, StrPath, check_keywords, check_type
from efsync.config.locations import locate, parse_location
from efsync.core.details import Details
from efsync.core.events import Listener
from efsync.engine import viewing


def cat(
    target: StrPath,
    *,
    range: str | None = None,
    into: IO[bytes] | None = None,
    on_event: Listener | None = None,
    **options: Unpack[CatOptions],
) -> bytes:
    """Returns a file's content, or a `range` of it such as "0-99", "100-" or "-100". A wildcard's files are joined.

    With `into`, it writes to that binary file as the bytes arrive, and returns none. Raises FatalError if they
    cannot be read, or if a whole file fails its checksum.
    """
    check_keywords("cat", options, READING)
    check_type("range", range, str)
    wanted, content = None if range is None else viewing.parse_range(range), BytesIO()
    with Call(options, on_event) as call:
        for location in viewing.matches_of(locate(target), call.options, call.control):
            viewing.write_content(location, wanted, into or content, call.options, call.report)
    return content.getvalue()


def stat(target: StrPath, *, on_event: Listener | None = None, **options: Unpack[StatOptions]) -> Details:
    """What the store knows of a file, an object or a directory. A symlink is not followed."""
    check_keywords("stat", options, VIEWING)
    with Call(options, on_event) as call:
        return viewing.details_of(parse_location(target), call.options, call.report)
