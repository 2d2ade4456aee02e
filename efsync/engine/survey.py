"""Runs ls, du and rm: the walk with a source, and no destination."""

import dataclasses
import os
import pickle
import re
from collections import Counter
from collections.abc import Callable, Hashable
from contextlib import ExitStack, closing
from itertools import starmap

from efsync.config.locations import PATH, STREAM, Location
from efsync.config.options import Options
from efsync.core.errors import SourceNotFoundError, UsageError, explain
from efsync.core.events import Listed, Usage
from efsync.core.model import Entry, Kind, Place
from efsync.core.results import RemoveResult, UsageResult
from efsync.engine import guards, plan
from efsync.engine.control import Control
from efsync.engine.pauses import Pauses
from efsync.engine.report import Report
from efsync.engine.scratch import SortedRows, encoded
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

    def __init__(self, depth: int) -> None:
        self._depth = depth
        self._inodes: set[Hashable] = set()
        self.files, self.bytes = Counter[str](), Counter[str]()
        self.classes: dict[str, dict[str, int]] = {}

    def take_in(self, out: Outcome) -> None:
        for directory, storage_class, files, size, inode in out.shares:
            if inode:
                size *= inode not in self._inodes
                self._inodes.add(inode)
            names = directory.split("/")[: self._depth] if directory else []
            for depth in range(len(names) + 1):
                path = "/".join(names[:depth])
                self.files[path] += files
                self.bytes[path] += size
            if storage_class:
                share = self.classes.setdefault(storage_class, {"files": 0, "bytes": 0})
                share["files"] += files
                share["bytes"] += size

    def result(self, report: Report, control: Control) -> UsageResult:
        directories = max(0, report.total.directories - 1)  # without the root
        result = UsageResult(files=self.files[""], directories=directories, storage_classes=self.classes)
        report.fill_in(result, control.signal)
        result.bytes = self.bytes[""]
        return result


def list_entries(
    target: Location, recursive: bool, options: Options, report: Report, control: Control
) -> UsageResult:
    totals = _Totals(0)
    with closing(SortedRows()) as rows, report.observed_by(totals.take_in):

        def show(out: Outcome) -> None:
            if recursive:
                out.events += starmap(Listed, out.listed)
            else:  # workers list the spans of a long directory in any order
                rows.add((0, encoded(row[0]), row[1].encode(), pickle.dumps(row)) for row in out.listed)

        with report.observed_by(show):
            _run("ls", target, recursive, options, report, control)
        for _, _, row in rows.ranked(0):
            report.emit(Listed(*pickle.loads(row)))
    return totals.result(report, control)


def disk_usage(
    target: Location, depth: int, options: Options, report: Report, control: Control
) -> UsageResult:
    totals = _Totals(depth)
    with report.observed_by(totals.take_in):
        finished = _run("du", target, True, options, report, control, depth)
    # A directory comes after all that is in it, so the total is last.
    for path in sorted(
        {"", *totals.files}, key=lambda path: [*(path.split("/") if path else ()), "\U0010ffff"]
    ):
        if finished:
            report.emit(Usage(shown(path), totals.files[path], totals.bytes[path]))
    return totals.result(report, control)


def remove(
    target: Location, recursive: bool, options: Options, report: Report, control: Control
) -> RemoveResult:
    _run("rm", target, recursive, options, report, control)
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
        shared = store_context(command, target, target, options, current_umask())
        shared.on_pause, shared.shallow = Pauses(report.announce_pause), not recursive
        sides = _resolve(
            command, target, lambda at: stack.enter_context(closing(open_store(at, shared, True)))
        )
        if command == "rm":
            _refuse_risky_removal(sides, recursive)
        job = dataclasses.replace(job_for(command, sides, runner), recursive=recursive, depth=depth)
        context = Context(job, sides.source, sides.source)
        journal = stack.enter_context(Journal(options.state_dir, report.warn, create=False))
        runner.start(context)
        addresses = (sides.addresses[0], "") if options.as_of else None
        finished = walk(context, plan.first_unit(sides), addresses, runner, journal, report, control)
        is_whole = not (context.filters or sides.renamed or options.files_from is not None)
        is_emptied = finished and is_whole and not (report.total.failed or report.total.left_out)
        if command == "rm" and is_emptied and not options.dry_run:
            _remove_root(sides.source, report)
        return finished


def _resolve(command: Command, target: Location, open_at: Callable[[Location], Store]) -> plan.Sides:
    path = target.path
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
    if store.traits.keeps_markers:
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
    if sides.renamed:
        return
    if not recursive:
        kind = "prefix" if store.traits.keeps_markers else "directory"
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
    return "a whole bucket" if store.traits.keeps_markers else "the root of its server"


def _remove_root(store: Store, report: Report) -> None:
    """A prefix has gone with its last object. The root of a mount stays, and so does `.`."""
    if store.traits.keeps_markers or _top_of(store) or os.path.normpath(store.location.path) == ".":
        return
    address, name = store.address(), store.descend()
    with store.folder(Place("", ""), Remarks()) as parent:
        for error in store.writer(parent).remove([Entry(name, Kind.DIRECTORY)]).values():
            report.fail(f"the directory {address} could not be removed: {explain(error)}")
