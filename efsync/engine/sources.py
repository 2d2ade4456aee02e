"""Turns several sources, or one with wildcards, into as few jobs as can be, and runs them as one.

Sources in one directory share a job, so that its workers copy them side by side. Its location is that
directory, with their `names` or a `wildcard`.
"""

import os
from collections.abc import Callable, Container, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from typing import NamedTuple

from efsync.config.locations import PACK, PATH, S3, STREAM, URL, Location
from efsync.config.options import Options, flag
from efsync.core.errors import ItemError, SourceNotFoundError, UsageError
from efsync.core.events import Event, Files
from efsync.core.model import Entry, Kind, Place, split
from efsync.core.quantities import MIB
from efsync.engine.control import Control
from efsync.engine.plan import last_name
from efsync.engine.report import Report
from efsync.host.mounts import mounts, unmounted_fstab_points
from efsync.selection.wildcards import has_wildcard, split_fixed
from efsync.stores import open_store
from efsync.stores.base import Remarks
from efsync.stores.context import StoreContext

_FEW_NAMES = 64
_LOOK_UPS_AT_ONCE = 16


class Part(NamedTuple):
    """The sources that one job takes."""

    source: Location
    prefix: str = ""  # for the paths that the user is shown


def inspect(location: Location, options: Options) -> Entry | None:
    with closing(open_store(location, StoreContext(options, read_only=True), True)) as store:
        return store.inspect()


def look_up_all(root: Location, paths: Sequence[str], options: Options) -> list[Entry | None]:
    """The entries at many paths below a directory. A path that ends in a slash asks for a prefix.

    One that cannot be looked at counts as a directory, so that it gets a job which reports the cause.
    """
    from efsync.stores.background import Background  # late, as one source does not need it

    def look_up(path: str) -> Entry | None:
        context.checkpoint()
        directory = split(path.rstrip("/"))[0]
        try:
            with store.folder(Place(directory, directory), Remarks()) as folder:
                return folder.stat(path[len(directory) :].lstrip("/"))
        except (OSError, ItemError):
            return Entry(path, Kind.DIRECTORY)

    context = StoreContext(options, read_only=True, surveying=True)
    with (
        closing(open_store(root, context, True)) as store,
        closing(Background(_LOOK_UPS_AT_ONCE, context)) as background,
    ):
        store.identity()  # connects once, for all the threads
        answers = [background.submit(look_up, path) for path in paths]
        return [answer.result() for answer in answers]


def has_plain_directory(key: str) -> bool:
    """Whether no name on the way to a key is empty, `.` or `..`, so that it can be taken apart as a path."""
    return {"", ".", ".."}.isdisjoint(key.split("/")[:-1])


def _own_path(location: Location) -> tuple[str, str]:
    """The path without what follows it in a URL: a query, or the rest of a chain such as zip://a::b.zip."""
    if location.scheme != URL:
        return location.path, ""
    mark = "?" if location.path.lower().startswith(("http://", "https://")) else "::"
    path, found, rest = location.path.partition(mark)
    return path, found + rest


def may_be_pattern(location: Location) -> bool:
    """A shell has expanded the wildcards of a local path."""
    path = _own_path(location)[0]
    if location.scheme == URL:  # an IPv6 address is in brackets
        path = path.partition("://")[2].removeprefix("[")
    return location.is_remote and has_wildcard(path)


def expanded(location: Location, options: Options) -> Location:
    """A name that exists as it was typed is never a pattern."""
    if location.wildcard or not may_be_pattern(location) or inspect(location, options):
        return location
    path, tail = _own_path(location)
    host = path.partition("]")[0] + "]" if "://[" in path else ""
    fixed, pattern = split_fixed(path.removeprefix(host))
    return location._replace(path=host + fixed + tail, wildcard=pattern)


def parts_of(sources: Sequence[Location], options: Options, both_kinds: bool = False) -> list[Part]:
    """`both_kinds` says that a key such as `x` also stands for the prefix `x/`."""
    for name in ("files_from", "incremental", "watch"):
        if getattr(options, name) not in (None, False):
            raise UsageError(f"{flag(name)} needs one source with no wildcard")
    parts: dict[Location, list[str]] = {}
    # A job treats a mount point below its root as foreign, so one that is named is a root itself.
    points = {mount.point for mount in mounts()}.union(unmounted_fstab_points())
    if stream := next((source for source in sources if source.scheme == STREAM), None):
        raise UsageError(f"{stream} is a stream, which cannot be one of several sources")
    sources = [expanded(source, options) for source in dict.fromkeys(sources)]
    prefixes = _possible_prefixes(sources, options) if both_kinds else set()
    for source in sources:
        if shared := None if source in prefixes else _in_its_directory(source, points):
            parts.setdefault(shared[0]._replace(names=("",)), []).append(shared[1])
        else:
            parts[source] = []
    return [Part(source._replace(names=tuple(sorted(set(names))))) for source, names in parts.items()]


def _possible_prefixes(sources: Sequence[Location], options: Options) -> set[Location]:
    """The sources in buckets, less those that are known to have no key below them."""
    found = {source for source in sources if source.scheme == S3}
    keys = [
        key
        for key in found
        if key.path[-1:] not in "/" and has_plain_directory(key.path) and not key.wildcard
    ]
    for bucket in {key.bucket for key in keys}:
        if len(asked := [key for key in keys if key.bucket == bucket]) > 1:
            below = look_up_all(Location(S3, "", bucket), [f"{key.path}/" for key in asked], options)
            found -= {key for key, entry in zip(asked, below, strict=True) if entry is None}
    return found


def _in_its_directory(source: Location, mount_points: Container[str]) -> tuple[Location, str] | None:
    """The directory that holds a source, and its name there. None if only a job of its own can read it."""
    path = source.path
    if source.scheme == PATH and not os.path.islink(path.rstrip("/")) and os.path.isdir(path):
        if os.path.realpath(path) in mount_points or os.path.ismount(path):
            return None
        path = path.rstrip("/")
    above, slash, name = path.rpartition("/")
    if source.wildcard or source.scheme in (URL, PACK) or name in ("", ".", ".."):
        return None
    return source._replace(path=above + slash or "." * (source.scheme == PATH)), name


def landing_name(source: Location) -> str:
    if name := last_name(source) or source.bucket:
        return name
    raise UsageError(f"{source} has no name to land under; copy it by itself")


def _is_small(source: Location) -> bool:
    paths = [os.path.join(source.path, name) for name in source.names[: _FEW_NAMES + 1]]
    is_few = source.scheme == PATH and 0 < len(paths) <= _FEW_NAMES and all(map(os.path.isfile, paths))
    return is_few and sum(map(os.path.getsize, paths)) <= 8 * MIB


def each_part(
    parts: Sequence[Part], options: Options, report: Report, control: Control
) -> Iterator[tuple[Part, Options, Report]]:
    """Gives each part a report of its own, and adds that to `report` when the part has run."""
    for part in parts:
        own = Report(_with_prefix(part.prefix, report.emit))
        own.has_manifest = report.has_manifest
        # For a few small files, starting workers would take longer than the work.
        is_inline = options.scheduler is None and _is_small(part.source)
        yield part, replace(options, scheduler="inline") if is_inline else options, own
        report.total.add(own.total)
        report.has_manifest, report.fatal = own.has_manifest, own.fatal
        if own.fatal or control.signal:
            return


def _with_prefix(prefix: str, listener: Callable[[Event], None]) -> Callable[[Event], None]:
    def hear(event: Event) -> None:
        if isinstance(event, Files):
            event = replace(event, paths=[prefix + path for path in event.paths])
        elif path := getattr(event, "path", None):
            event = replace(event, path=prefixed(prefix, path))
        listener(event)

    return hear if prefix else listener


def prefixed(prefix: str, path: str) -> str:
    return prefix.rstrip("/") or "/" if path == "." and prefix else prefix + path


def no_match(source: Location) -> SourceNotFoundError:
    return SourceNotFoundError(f"nothing matches {source.as_typed}")
