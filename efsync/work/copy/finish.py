"""The units that come after a directory's transfers: deleting, sweeping and finishing."""

from efsync.core.errors import EfsyncError, ItemError
from efsync.stores.capabilities import Staging
from efsync.work.copy.planner import CopyPlanner
from efsync.work.packing import unpack_names
from efsync.work.units import Delete, Finish, Prune, Sweep
from efsync.work.visit import Visit


def delete(visit: Visit, unit: Delete) -> None:
    entries = unpack_names(unit.packed)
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


def finish(visit: Visit, unit: Finish) -> None:
    try:
        try:
            visit.retry(visit.writer.finish_directory, unit.place, unit.source, unit.destination)
        except FileNotFoundError:
            if not (unit.losses and visit.destination.stat(unit.source.name)):  # a lost attempt published it
                raise ItemError("it vanished from the destination during the run; run again") from None
    except (OSError, EfsyncError) as error:
        visit.out.fail(unit.place.path, error)
