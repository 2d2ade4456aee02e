"""The units that come after a directory's transfers: deleting, sweeping and finishing."""

from functools import partial

from efsync.core.errors import EfsyncError, ItemError
from efsync.core.model import join
from efsync.stores.capabilities import Staging
from efsync.work.batches import unpack_names
from efsync.work.context import Context, Folders, retry_recoverable
from efsync.work.outcome import Outcome
from efsync.work.scan import replace_directory
from efsync.work.units import Delete, Finish, Prune, Sweep


def run_delete(context: Context, unit: Delete, out: Outcome) -> None:
    entries, place = unpack_names(unit.packed), unit.directory.place
    with Folders(context, place, out) as folders:
        errors = {} if context.reads_only else folders.writer.remove(entries)
    for entry in entries:
        if entry.name in errors:
            out.spared = True
            out.fail(join(place.path, entry.name), errors[entry.name])
            continue
        out.deleted += 1
        if context.lists_files:
            out.did("deleted", join(place.path, entry.name))


def run_prune(context: Context, unit: Prune, out: Outcome) -> None:
    try:
        replace_directory(context, unit.directory, unit.old, unit.replacement, out)
    except (OSError, EfsyncError) as error:
        out.spared = True
        out.fail(join(unit.directory.place.path, unit.old.name), error)


def run_sweep(context: Context, unit: Sweep, out: Outcome) -> None:
    with Folders(context, unit.directory.place, out) as folders:
        if isinstance(folders.writer, Staging):
            retry_recoverable(folders, partial(folders.writer.sweep, unit.keep, unit.stages))


def run_finish(context: Context, unit: Finish, out: Outcome) -> None:
    with Folders(context, unit.directory.place, out) as folders:
        try:
            try:
                retry_recoverable(
                    folders, partial(folders.writer.finish_directory, unit.place, unit.entry, unit.old)
                )
            except FileNotFoundError:
                if not (
                    unit.again and folders.destination.stat(unit.entry.name)
                ):  # else the lost attempt published it
                    raise ItemError("it vanished from the destination during the run; run again") from None
        except (OSError, EfsyncError) as error:
            out.fail(unit.place.path, error)
