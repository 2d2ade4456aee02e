"""Removes from the destination what does not belong there: extra entries, and temporaries."""

from efsync.core.errors import EfsyncError
from efsync.stores.capabilities import Staging
from efsync.work.copy.backup import keep_or_fail
from efsync.work.copy.planner import CopyPlanner
from efsync.work.packing import unpack_names
from efsync.work.units import Delete, Prune, Sweep
from efsync.work.visit import Visit


def delete(visit: Visit, unit: Delete) -> None:
    entries = [entry for entry in unpack_names(unit.packed) if keep_or_fail(visit, entry.name)]
    errors = visit.writer.remove(entries)
    for entry in entries:
        if entry.name in errors:
            visit.fail(entry.name, errors[entry.name])
        else:
            visit.counts.deleted += 1
            visit.list_file("deleted", entry.name)


def prune(visit: Visit, unit: Prune) -> None:
    try:
        CopyPlanner(visit).replace_directory(unit.destination, unit.replacement)
    except (OSError, EfsyncError) as error:
        visit.fail(unit.destination.name, error)


def sweep(visit: Visit, unit: Sweep) -> None:
    if isinstance(visit.writer, Staging):
        visit.retry(visit.writer.sweep, unit.keep, unit.stages)
