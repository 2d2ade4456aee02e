"""Runs ls, du and rm: the walk with a source, and no destination."""

import dataclasses
import os
import pickle
import re
from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import ExitStack, closing, suppress
from functools import partial
from itertools import starmap

from efsync.config.locations import PATH, STREAM, Location
from efsync.config.options import Options
from efsync.core.errors import SourceNotFoundError, UsageError, explain
from efsync.core.events import Listed, Usage
from efsync.core.model import Entry, Kind, Place
from efsync.core.results import RemoveResult, UsageResult
from efsync.engine import guards, plan, sources
from efsync.engine.control import Control
from efsync.engine.pauses import Pauses
from efsync.engine.report import Report
from efsync.engine.scratch import SortedRows, encoded
from efsync.engine.sources import Part
from efsync.engine.walking import choose_runner, job_for, walk
from efsync.host.limits import current_umask
from efsync.host.mounts import mount_of
from efsync.journal.journal import Journal
from efsync.stores import open_store
from efsync.stores.base import Remarks, Store
from efsync.work.bounds import as_uploaded
from efsync.work.context import Context
from efsync.work.job import Command, store_context
from efsync.work.outcome import Outcome, shown

_ENDS_IN_DOTS = re.compile(r"(/\.|(^|/)\.\.)/*\Z")


class _Totals:
    """Adds up the files of each directory down to a depth, and those of each storage class."""

    def __init__(self) -> None:
        self.depth = self._roots = 0
        self._inodes: set[Hashable] = set()
        self.files, self.bytes = Counter[str](), Counter[str]()
        self.classes: dict[str, dict[str, int]] = {}

    def begin_part(self) -> None:
        self._roots += 1
        self._inodes.clear()  # its inode numbers may be those of another file system

    def take_in(self, out: Outcome) -> None:
        for directory, storage_class, files, size, inode in out.shares:
            if inode:
                size *= inode not in self._inodes
                self._inodes.add(inode)
            names = directory.split("/")[: self.depth] if directory else []
            for depth in range(len(names) + 1):
                path = "/".join(names[:depth])
                self.files[path] += files
                self.bytes[path] += size
            if storage_class:
                share = self.classes.setdefault(storage_class, {"files": 0, "bytes": 0})
                share["files"] += files
                share["bytes"] += size

    def result(self, report: Report, control: Control) -> UsageResult:
        directories = max(0, report.total.directories - self._roots)
        result = UsageResult(files=self.files[""], directories=directories, storage_classes=self.classes)
        report.fill_in(result, control.signal)
        result.bytes = self.bytes[""]
        return result

    def report_directories(self, report: Report) -> None:
        """Reports those of the part that has just been walked, each after all that is in it."""
        for path in sorted(self.files.keys() - {""}, key=lambda path: [*path.split("/"), "\U0010ffff"]):
            report.emit(Usage(shown(path), self.files.pop(path), self.bytes.pop(path)))


def _parts(targets: Sequence[Location], recursive: bool, options: Options) -> list[Part]:
    """With several targets, each path that is shown starts with its target, as it was typed."""
    if len(targets) == 1:
        target = sources.expanded(targets[0], options)
        return sources.parts_of([target], options) if target.wildcard else [Part(target)]
    parts = sources.parts_of(targets, options, both_kinds=recursive)
    return [part._replace(prefix=str(part.source.below("")).removeprefix("./")) for part in parts]


def _each(
    command: Command,
    targets: Sequence[Location],
    recursive: bool,
    options: Options,
    report: Report,
    control: Control,
) -> Iterator[tuple[Part, Report, Callable[[int], bool]]]:
    """Each part with its report, and what walks it, given the depth for du."""
    parts = _parts(targets, recursive, options)
    if command == "rm" and len(parts) > 1:  # a refusal must come before anything is removed
        for part in parts:
            with suppress(SourceNotFoundError, _AlsoPrefix), ExitStack() as stack:
                _refuse_risky_removal(
                    _open(stack, command, part.source, recursive, options, report), recursive
                )

    def run(target: Location, its_options: Options, own: Report, depth: int) -> bool:
        if len(parts) > 1 and target.is_remote and target.names and options.scheduler is None:
            # Each name takes only a request or two, so starting workers would not pay.
            its_options = dataclasses.replace(its_options, scheduler="inline")
        try:
            finished = _run(command, target, recursive, its_options, own, control, depth)
            is_found = own.total.matched or own.total.found_files or own.total.failed
            if target.wildcard and finished and not is_found:
                raise sources.no_match(target)
        except SourceNotFoundError as error:
            if len(targets) == 1:
                raise
            own.fail(str(error))
            return True
        return finished

    for part, its_options, own in sources.each_part(parts, options, report, control):
        yield part, own, partial(run, part.source, its_options, own)


def list_entries(
    targets: Sequence[Location], recursive: bool, options: Options, report: Report, control: Control
) -> UsageResult:
    totals = _Totals()

    def show(rows: SortedRows, out: Outcome) -> None:
        if recursive:
            out.events += starmap(Listed, out.listed)
        else:  # workers list the spans of a long directory in any order
            rows.add((0, encoded(row[0]), row[1].encode(), pickle.dumps(row)) for row in out.listed)

    for _, own, walk_it in _each("ls", targets, recursive, options, report, control):
        with (
            closing(SortedRows()) as rows,
            own.observed_by(totals.take_in),
            own.observed_by(partial(show, rows)),
        ):
            totals.begin_part()
            walk_it(0)
            for _, _, row in rows.ranked(0):
                own.emit(Listed(*pickle.loads(row)))
    return totals.result(report, control)


def disk_usage(
    targets: Sequence[Location], depth: int, options: Options, report: Report, control: Control
) -> UsageResult:
    totals, finished = _Totals(), True
    for part, own, walk_it in _each("du", targets, True, options, report, control):
        totals.depth, before = depth + bool(part.source.names), (totals.files[""], totals.bytes[""])
        totals.begin_part()
        with own.observed_by(totals.take_in):
            finished = walk_it(totals.depth)
        if finished:
            totals.report_directories(own)
        if finished and part.prefix and not (part.source.names or own.total.failed):
            report.emit(
                Usage(part.source.as_typed, totals.files[""] - before[0], totals.bytes[""] - before[1])
            )
    if finished:
        report.emit(Usage(".", totals.files[""], totals.bytes[""]))
    return totals.result(report, control)


def remove(
    targets: Sequence[Location], recursive: bool, options: Options, report: Report, control: Control
) -> RemoveResult:
    for _, _, walk_it in _each("rm", targets, recursive, options, report, control):
        walk_it(0)
    result = RemoveResult(deleted=report.total.removed, dry_run=options.dry_run)
    report.fill_in(result, control.signal)
    result.bytes = report.total.removed_bytes
    return result


def _run(
    command: Command,
    target: Location,
    recursive: bool,
    options: Options,
    report: Report,
    control: Control,
    depth: int = 0,
) -> bool:
    if target.scheme == STREAM:
        raise UsageError(f"{command} cannot take a stream")
    try:
        return _walk(command, target, recursive, options, report, control, depth)
    except _AlsoPrefix as found:
        prefix = target._replace(path=target.path + "/")
        finished = _walk(command, prefix, True, options, report, control, depth)
        if finished and found.is_selected:
            return _walk(command, target, False, options, report, control, depth)
        return finished


class _AlsoPrefix(Exception):
    """The target is a key such as `x`, and there is a key such as `x/y` too. A recursive command means both."""

    def __init__(self, is_selected: bool) -> None:
        self.is_selected = is_selected  # whether the filters take the object `x`


def _walk(
    command: Command,
    target: Location,
    recursive: bool,
    options: Options,
    report: Report,
    control: Control,
    depth: int,
) -> bool:
    with ExitStack() as stack:
        runner = stack.enter_context(closing(choose_runner(target, target, options, report)))
        sides = _open(stack, command, target, recursive, options, report)
        if command == "rm":
            _refuse_risky_removal(sides, recursive)
        job = dataclasses.replace(job_for(command, sides, runner), recursive=recursive, depth=depth)
        context = Context(job, sides.source, sides.source)
        journal = stack.enter_context(Journal(options.state_dir, report.warn, create=False))
        runner.start(context)
        addresses = (sides.addresses[0], "") if options.as_of else None
        finished = walk(context, plan.first_unit(sides), addresses, runner, journal, report, control)
        is_whole = not (
            context.filters or sides.single_name or target.names or options.files_from is not None
        )
        is_emptied = finished and is_whole and not (report.total.failed or report.total.left_out)
        if command == "rm" and is_emptied and not options.dry_run:
            _remove_root(sides.source, report)
        return finished


def _open(
    stack: ExitStack, command: Command, target: Location, recursive: bool, options: Options, report: Report
) -> plan.Sides:
    shared = store_context(command, target, target, options, current_umask())
    shared.on_pause, shared.shallow = (
        Pauses(report.announce_pause),
        not (recursive or "**" in target.wildcard),
    )
    return _resolve(command, target, lambda at: stack.enter_context(closing(open_store(at, shared, True))))


def _resolve(command: Command, target: Location, open_at: Callable[[Location], Store]) -> plan.Sides:
    path = target.path
    if target.is_gathered:
        plan.refuse_past_of(store := open_at(target), store.context.options)
        plan.find_source(store)
        options = plan.checked_selection([store], store.context.options, command)
        return plan.Sides(store, store, Entry("", Kind.DIRECTORY), None, None, options)
    if command == "rm" and target.scheme == PATH and path.endswith("/") and os.path.islink(path.rstrip("/")):
        raise UsageError(f"{path.rstrip('/')} is a symlink; name it without the slash, or name its target")
    if command == "rm" and target.scheme == PATH and _ENDS_IN_DOTS.search(path):
        raise UsageError(f"{path} ends in . or .., so it may lead anywhere; name the directory itself")
    is_followed = os.path.isdir(path) and not (command == "rm" and os.path.islink(path))
    if target.scheme == PATH and os.path.lexists(path) and not is_followed:
        # A store follows its own root, but here a symlink or special file is meant itself.
        above, name = os.path.split(path)
        store = open_at(target._replace(path=above or "."))
        entry = guards.look_up(store, name) or plan.find_source(store)
    else:
        store = open_at(target)
        plan.refuse_past_of(store, store.context.options)
        try:
            entry = plan.find_source(store)
        except SourceNotFoundError as error:
            raise SourceNotFoundError(str(error).removeprefix("the source ")) from None
    options = store.context.options
    if entry.kind is Kind.DIRECTORY:
        options = plan.checked_selection([store], options, command)
        return plan.Sides(store, store, entry, None, None, options, whole_directories=command != "rm")
    plan.refuse_past_of(store, options)
    if store.traits.is_object_store:
        entry = as_uploaded(entry)
        if not store.context.shallow and _has_keys_below(store, entry.name):
            raise _AlsoPrefix(options.files_from is None and plan.is_selected(entry, options))
    if options.files_from is not None:
        raise UsageError(f"--files-from needs a directory, and {target} is a file")
    plan.refuse_left_out(store, entry, options)
    return plan.Sides(store, store, entry, None, entry.name, options)


def _has_keys_below(store: Store, name: str) -> bool:
    with store.folder(Place("", ""), Remarks()) as folder:
        return folder.stat(name + "/") is not None


def _refuse_risky_removal(sides: plan.Sides, recursive: bool) -> None:
    store, address = sides.source, sides.source.address()
    if store.identity().container:
        raise UsageError(f"files cannot be removed from the archive {store.location}")
    pattern = store.location.wildcard
    takes_all = not pattern.strip("*/") and (recursive or "**" in pattern)
    if sides.single_name or store.location.names or (pattern and not takes_all):
        return
    if not (recursive or pattern):
        kind = "prefix" if store.traits.is_object_store else "directory"
        raise UsageError(f"{address} is a {kind}; add -r to remove all that is in it")
    if (what := _top_of(store)) and not sides.options.force:
        raise UsageError(f"{address} is {what}; add --force if you mean it")


def _top_of(store: Store) -> str:
    """What the store's root is the top of, if anything."""
    address = store.address()
    if store.traits.is_file_system:
        return "the root of a file system" if mount_of(address).point == address else ""
    if store.traits.keeps_snapshots:
        return "a whole archive" if address.removeprefix("pack:") == store.holder().address() else ""
    if address.partition("://")[2].partition("/")[2].strip("/"):
        return ""
    return "a whole bucket" if store.traits.is_object_store else "the root of its server"


def _remove_root(store: Store, report: Report) -> None:
    """A prefix has gone with its last object. The root of a mount stays, and so does `.`."""
    if store.traits.is_object_store or _top_of(store) or os.path.normpath(store.location.path) == ".":
        return
    address, name = store.address(), store.split_off_name()
    with store.folder(Place("", ""), Remarks()) as parent:
        for error in store.writer(parent).remove([Entry(name, Kind.DIRECTORY)]).values():
            report.fail(f"the directory {address} could not be removed: {explain(error)}")
