"""Runs cat and stat, and the listings that need no walk: of buckets, and of versions."""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from typing import Any

from efsync.config.locations import PATH, STREAM, Location
from efsync.config.options import Options, flag
from efsync.core.details import Details, Version
from efsync.core.errors import FatalError, ItemError, SourceNotFoundError, UsageError, explain
from efsync.core.events import Event, Listed
from efsync.core.model import Entry, Kind, Place, Times
from efsync.core.quantities import format_moment, nanoseconds
from efsync.core.results import UsageResult
from efsync.engine import guards, plan, sources
from efsync.engine.control import Control
from efsync.engine.pauses import Pauses
from efsync.engine.report import Report
from efsync.engine.sending import send
from efsync.selection.filters import Filter
from efsync.stores import open_store
from efsync.stores.base import Folder, Store
from efsync.stores.buckets import buckets_of
from efsync.stores.buffers import Buffers
from efsync.stores.context import StoreContext
from efsync.stores.defaults import with_configured_limits
from efsync.stores.inspecting import Detailed, History
from efsync.work.bounds import Bounds
from efsync.work.content import checksum_of, format_checksum
from efsync.work.outcome import Outcome

_ROOT = Place("", "")
_LONGEST_TARGET = 4096


@contextmanager
def _opened(target: Location, options: Options, report: Report) -> Iterator[tuple[Store, Outcome]]:
    """In the block, a failure of the one file is that of the call."""
    if target.scheme == STREAM:
        raise UsageError(f"{target} is a stream; name a file or an object")
    out, buffers = Outcome(), Buffers(options.max_memory // 4)
    context = StoreContext(options, from_objects=target.is_remote, read_only=True, buffers=buffers)
    context.on_pause = Pauses(report.announce_pause)
    try:
        with closing(open_store(target, context, True)) as store:
            plan.refuse_past_of(store, options)
            yield store, out
    except SourceNotFoundError as error:
        raise SourceNotFoundError(str(error).removeprefix("the source ")) from None
    except BrokenPipeError:
        raise
    except (OSError, ItemError) as error:
        raise FatalError(f"{target}: {explain(error)}") from None
    finally:
        report.absorb(out)


def parse_range(text: str) -> slice:
    """As HTTP counts: 0-99 is the first hundred bytes, 100- all after those, and -100 the last hundred."""
    match = re.fullmatch("(?:bytes=)?([0-9]{0,20})-([0-9]{0,20})", text.strip())
    first, last = (int(number) if number else None for number in match.groups()) if match else (None, None)
    if first is None and last:
        return slice(-last, None)
    if first is not None and (last is None or first <= last):
        return slice(first, None if last is None else last + 1)
    raise UsageError(
        f"{text!r} is no range of bytes; write 0-99 for the first 100, 100- for the rest, or -100 for the last 100"
    )


def matches_of(target: Location, options: Options, control: Control) -> list[Location]:
    """The files that a wildcard matches, in the order of their paths. Any other target stands for itself."""
    pattern = sources.expanded(target, options)
    if not pattern.wildcard:
        return [target]
    from efsync.engine.survey import list_entries

    events: list[Event] = []
    if errors := list_entries([pattern], False, options, Report(events.append), control).errors:
        raise FatalError(f"{pattern.as_typed}: {errors[0].message}")
    if not (paths := [each.path for each in events if isinstance(each, Listed) and each.kind != "directory"]):
        raise sources.no_match(pattern)
    return [pattern.below(path) for path in sorted(paths)]


def write_content(
    target: Location, wanted: slice | None, file: Any, options: Options, report: Report
) -> None:
    with _opened(target, with_configured_limits(options, target, target), report) as (store, out):
        entry = plan.find_source(store)
        if entry.kind is Kind.DIRECTORY:
            raise UsageError(f"{target} is a directory; name one file")
        if wanted and wanted.start >= max(entry.size, 1):
            raise UsageError(f"the range starts beyond the end of {target}, whose size is {entry.size:,}")
        first, end, _ = (wanted or slice(None)).indices(entry.size)
        send(file, store, entry, out, first, end)


def details_of(target: Location, options: Options, report: Report) -> Details:
    # A store follows its own root, but here a symlink or special file is meant itself.
    above, name = os.path.split(target.path)
    is_named = target.scheme == PATH and name not in ("", ".", "..") and os.path.lexists(target.path)
    with _opened(target._replace(path=above or ".") if is_named else target, options, report) as (store, out):
        entry = (guards.look_up(store, name) if is_named else None) or plan.find_source(store)
        with store.folder(_ROOT, out) as folder:
            if entry.kind is Kind.SYMLINK and entry.target is None and entry.size < _LONGEST_TARGET:
                with folder.open(entry) as reader:
                    entry = reader.load()
            return _details(str(target), folder, entry)


def _details(path: str, folder: Folder, entry: Entry) -> Details:
    details = Details(
        path, entry.kind.name.lower(), entry.size, mode=entry.mode, uid=entry.uid, gid=entry.gid
    )
    details.mtime = format_moment(entry.mtime_ns) if entry.times is Times.EXACT else None
    changed = format_moment(entry.ctime_ns) if entry.ctime_ns else None
    if folder.store.traits.is_file_system:
        details.ctime = changed
    else:
        details.uploaded = changed
    details.target, details.etag = entry.target, entry.etag or None
    details.storage_class = entry.storage_class or None
    details.metadata = {name: os.fsdecode(value) for name, value in (entry.xattrs or {}).items()}
    if not isinstance(folder, Detailed):
        details.checksum = format_checksum(checksum_of(folder, entry, read=False)) or None
    elif entry.kind is not Kind.DIRECTORY or entry.etag:  # a prefix with no marker has nothing to ask
        folder.add_details(entry, details)
    return details


def list_buckets(options: Options, report: Report, control: Control) -> UsageResult:
    _refuse_options(options, "s3://", "as_of", "files_from", "min_size", "max_size", "min_age", "max_age")
    selection = Filter(options.exclude, options.include)
    buckets = [bucket for bucket in buckets_of(options) if selection.admits(bucket.path, False)]
    return _emit_all(buckets, report, control)


def list_versions(
    target: Location, recursive: bool, options: Options, report: Report, control: Control
) -> UsageResult:
    _refuse_options(options, "--versions", "as_of", "files_from")
    with _opened(target, options, report) as (store, out):
        if not isinstance(store, History):
            raise UsageError(f"--versions needs a bucket, and {target} is none")
        selection, bounds, is_found = Filter(options.exclude, options.include), Bounds(options), False

        def selected() -> Iterator[Version | Listed]:
            nonlocal is_found
            for event in store.versions(recursive, out):
                is_found = True
                if _is_selected(event, selection, bounds):
                    yield event

        result = _emit_all(selected(), report, control)
        if not is_found and target.path:
            raise SourceNotFoundError(f"{target} does not exist; no key at or below it has a version")
        return result


def _is_selected(event: Version | Listed, selection: Filter, bounds: Bounds) -> bool:
    """A version's age is that of its upload."""
    path = event.path.rstrip("/")
    parents = (path[:at] for at, character in enumerate(path) if character == "/")
    if not all(selection.admits(parent, True) for parent in parents):
        return False
    if isinstance(event, Listed):
        return selection.admits(path, True)
    entry = Entry(path, Kind.FILE, event.size, nanoseconds(event.as_of))
    return selection.admits(path, event.path.endswith("/")) and bool(bounds.admits(entry))


def _refuse_options(options: Options, what: str, *names: str) -> None:
    for name in names:
        if getattr(options, name) is not None:
            raise UsageError(f"{flag(name)} cannot go with {what}")


def _emit_all(events: Iterable[Version | Listed], report: Report, control: Control) -> UsageResult:
    """The result counts each version as a file, and each bucket as a directory."""
    result, size = UsageResult(), 0
    for event in events:
        report.emit(event)
        if isinstance(event, Listed):
            result.directories += 1
        elif not event.is_delete_marker:
            result.files, size = result.files + 1, size + event.size
    report.fill_in(result, control.signal)
    result.bytes = size
    return result
