"""Runs verify --against: a walk of one side, which is held against a manifest."""

import dataclasses
import os
import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, closing
from pathlib import PurePosixPath

from efsync.config.locations import STREAM, Location
from efsync.config.options import Options
from efsync.core.errors import FatalError, SourceNotFoundError, UsageError
from efsync.core.events import Difference
from efsync.core.model import Kind
from efsync.core.text import counted
from efsync.engine import plan
from efsync.engine.control import Control
from efsync.engine.pauses import Pauses
from efsync.engine.proofs import ProofReader
from efsync.engine.report import Report
from efsync.engine.walking import choose_runner, job_for, walk
from efsync.host.limits import current_umask
from efsync.journal.journal import Journal
from efsync.stores import open_store
from efsync.stores.base import Store
from efsync.work.context import Context
from efsync.work.expected import Expected, ExpectedFiles, escaped
from efsync.work.job import store_context


def run_audit(proof: str, target: Location, options: Options, report: Report, control: Control) -> None:
    if target.scheme == STREAM:
        raise UsageError("verify cannot take a stream")
    if options.scheduler not in (None, "inline"):
        raise UsageError("verify --against runs on this host, which has the manifest; leave out --scheduler")
    with ExitStack() as stack:
        runner = stack.enter_context(closing(choose_runner(target, target, options, report)))
        shared = store_context("audit", target, target, options, current_umask())
        shared.on_pause = Pauses(report.announce_pause)
        sides = _resolve(stack.enter_context(closing(open_store(target, shared, True))))
        database = os.path.join(
            stack.enter_context(tempfile.TemporaryDirectory(prefix="efsync-")), "expected"
        )
        reader = _load(proof, sides, database)
        if reader.unread_columns:
            columns = ", ".join(sorted(reader.unread_columns))
            report.warn(f"a spreadsheet has changed cells in {proof}, which are not compared: {columns}")
        job = dataclasses.replace(
            job_for("audit", sides, runner), expected=database, lists_only_files=reader.is_list_of_sums
        )
        context = Context(job, sides.source, sides.source)
        expected = stack.enter_context(closing(context.expected))
        stack.enter_context(report.observed_by(lambda out: expected.note_met(out.met)))
        journal = stack.enter_context(Journal(options.state_dir, report.warn, create=False))
        runner.start(context)
        if (
            walk(context, plan.first_unit(sides), None, runner, journal, report, control)
            and not sides.single_name
        ):
            _report_missing(context, report)
        if unproven := report.total.unproven:
            report.warn(
                f"the manifest has no checksum for {counted(unproven, 'file')}, whose content was not compared; "
                "--hash sha256 gives each one"
            )


def _resolve(store: Store) -> plan.Sides:
    options = store.context.options
    plan.refuse_past_of(store, options)
    try:
        entry = plan.find_source(store)
    except SourceNotFoundError as error:
        raise SourceNotFoundError(str(error).removeprefix("the source ")) from None
    if entry.kind is not Kind.DIRECTORY:
        return plan.Sides(store, store, entry, None, entry.name, options)
    return plan.Sides(store, store, entry, None, None, plan.checked_selection([store], options))


def _load(proof: str, sides: plan.Sides, database: str) -> ProofReader:
    store = sides.source
    roots = [store.address(), os.path.abspath(store.location.path)][: 1 + store.traits.is_file_system]
    reader = ProofReader(proof, roots)

    def rows() -> Iterator[Expected]:
        # The manifest may lie in the tree that it describes, with a row from when it was unfinished.
        own = os.path.realpath(proof)
        yield from reader.rows()
        if proof != "-" and own.startswith(roots[0].rstrip("/") + "/"):
            yield Expected(escaped(os.path.relpath(own, roots[0])), "itself")

    try:
        ExpectedFiles.store(database, rows())
    except sqlite3.OperationalError as error:
        raise FatalError(f"cannot keep the list of files: {error}; set TMPDIR to a disk with room") from None
    return reader


def _report_missing(context: Context, report: Report) -> None:
    unread = {escaped(error.path) for error in report.errors if error.path}
    for row in context.expected.unmet():
        is_selected = context.filter.includes(row.path, False) and not context.filter.excludes(
            row.path, False
        )
        was_read = not unread or unread.isdisjoint([row.path, *map(str, PurePosixPath(row.path).parents)])
        if is_selected and was_read and row.result not in ("skipped", "itself"):
            report.emit(Difference(row.path, "missing"))
