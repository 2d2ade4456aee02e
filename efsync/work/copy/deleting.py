"""Removes from the destination what does not belong there: extra entries, and temporaries."""

from functools import partial

from efsync.core.errors import EfsyncError, SourceChanged, Vanished
from efsync.core.model import Entry, Kind
from efsync.stores.capabilities import Staging
from efsync.work.copy.planner import CopyPlanner
from efsync.work.packing import unpack_names
from efsync.work.safety import judge
from efsync.work.safety.backup import keep
from efsync.work.units import Delete, Prune, Sweep
from efsync.work.visit import Visit


def delete(visit: Visit, unit: Delete) -> None:
    confirm = partial(_confirm_and_keep, visit)
    for entry, error in judge.remove_if(visit, visit.writer, unpack_names(unit.packed), confirm):
        if error is None or isinstance(error, Vanished):
            visit.counts.deleted += 1
            visit.list_file("deleted", entry.name)
        elif isinstance(error, SourceChanged):
            visit.warn(entry.name, "it changed on one side during the run, so --delete leaves it")
            visit.result.spared = True
        else:
            visit.fail(entry.name, error)


def _confirm_and_keep(visit: Visit, entry: Entry) -> Entry:
    judged = judge.confirm_extra(visit, entry)
    kept = keep(visit, entry.name)
    if kept and (kept.kind is Kind.DIRECTORY or judged.etag not in ("", kept.etag)):
        raise SourceChanged
    return kept or judged


def prune(visit: Visit, unit: Prune) -> None:
    try:
        CopyPlanner(visit).replace_directory(unit.destination, unit.replacement)
    except (OSError, EfsyncError) as error:
        visit.fail(unit.destination.name, error)


def sweep(visit: Visit, unit: Sweep) -> None:
    if isinstance(visit.writer, Staging):
        visit.retry(visit.writer.sweep, unit.keep, unit.stages)
