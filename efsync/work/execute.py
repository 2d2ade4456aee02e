"""Carries out any unit. Every runner calls this, and nothing else of the work."""

import traceback
from collections.abc import Callable, Sequence
from functools import cache
from importlib import import_module
from typing import Any

from efsync.core.errors import EfsyncError, FatalError, ItemError, Stopped, explain
from efsync.core.model import join
from efsync.work import units
from efsync.work.context import Context
from efsync.work.copy import deleting, joint, large, links, transfer
from efsync.work.outcome import Outcome, as_raised
from efsync.work.packing import unpack_items
from efsync.work.results import DirectoryResult, Result
from efsync.work.shard import Shard
from efsync.work.visit import Visit
from efsync.work.walk import directories
from efsync.work.walk.visitor import Visitor

# Each is imported only by the runs that use it, as start-up is much of a short run.
_VISITORS = {
    "copy": "copy.planner.CopyPlanner",
    "move": "move.mover.Mover",
    "verify": "verify.Verifier",
    "ls": "survey.Lister",
    "du": "survey.Measurer",
    "rm": "survey.Remover",
    "audit": "audit.Auditor",
    "digest": "incremental.Digester",
}
_INCREMENTAL_VISITORS = {
    "copy": "incremental.IncrementalPlanner",
    "verify": "incremental.IncrementalVerifier",
}
_DIRECTORY_STEPS: dict[type, Callable[[Visit, Any], None]] = {
    units.Transfer: transfer.transfer,
    units.Link: links.link,
    units.Delete: deleting.delete,
    units.Sweep: deleting.sweep,
    units.Prune: deleting.prune,
}


def _send_all_parts(visit: Visit, unit: units.AllParts) -> Result:
    from efsync.work.copy.one_read import send_all_parts  # late, as only --hash needs it

    return send_all_parts(visit, unit)


_LARGE_STEPS: dict[type, Callable[[Visit, Any], Result]] = {
    units.Begin: large.begin,
    units.Part: large.send_part,
    units.AllParts: _send_all_parts,
    units.Commit: large.commit,
    units.Abort: large.abort,
}


def execute(context: Context, first: units.Unit) -> Outcome:
    """Runs a unit as a shard. Never raises: whatever happened is in the outcome."""
    out = Outcome()
    if type(first) in _LARGE_STEPS:
        _attempt(context, first, out)
        return out
    shard, fatal = Shard(context, first, out), None
    for step in shard:
        visits = _send_ahead(context, step, out) if len(step) > 1 else [None]
        for unit, visit in zip(step, visits, strict=True):
            shard.take_in(unit, _attempt(context, unit, out, visit), out.incomplete, out.unconfirmed)
            shard.release(unit)
            out.incomplete = out.unconfirmed = False  # the remainder says which directories these concern
            if isinstance(out.error, ItemError):
                out.fail(unit.directory.place.path, str(out.error))
                out.error = None
            fatal = fatal or out.error
        if fatal:
            break
    out.result, out.error = shard.remainder(), fatal
    return out


def _send_ahead(context: Context, step: Sequence[units.Unit], out: Outcome) -> Sequence[Visit | None]:
    transfers = [
        (Visit(context, unit.directory, out), unit) for unit in step if isinstance(unit, units.Transfer)
    ]
    joint.send_ahead(transfers)
    return [visit for visit, _ in transfers]


def _attempt(
    context: Context, unit: units.Unit, out: Outcome, visit: Visit | None = None
) -> DirectoryResult | None:
    """Returns what the unit did to its directory, even if it ended early."""
    result = None
    try:
        if visit is None:  # what has been sent ahead is counted even if the run is stopping
            context.stores.checkpoint()
        with visit or Visit(context, unit.directory, out) as visit:
            result = visit.result
            _run(visit, unit)
    except Stopped:
        out.incomplete = True
    except (OSError, EfsyncError) as error:
        name = unit.entry.name if isinstance(unit, units.LargeUnit) else ""
        out.incomplete, out.error = True, as_raised(error, join(unit.directory.place.path, name))
    except Exception as error:
        detail = (
            traceback.format_exc() if context.options.debug else f"{explain(error)} (--debug shows where)"
        )
        out.incomplete, out.unconfirmed, out.error = True, True, FatalError(f"internal error: {detail}")
    return result


@cache
def _visitor_for(command: str, is_incremental: bool) -> type[Visitor]:
    module, _, name = (_INCREMENTAL_VISITORS if is_incremental else _VISITORS)[command].rpartition(".")
    visitor: type[Visitor] = getattr(import_module(f"efsync.work.{module}"), name)
    return visitor


def _run(visit: Visit, unit: units.Unit) -> None:
    visitor = _visitor_for(visit.context.job.command, visit.context.job.changes is not None)
    if isinstance(unit, units.Enter):
        directories.enter(visitor(visit), unit)
    elif isinstance(unit, units.EnterMany):
        visit.result.follow += map(units.for_another_try, unit.units) if unit.losses else unit.units
    elif isinstance(unit, units.Scan):
        directories.scan(visitor(visit), unit)
    elif isinstance(unit, units.Check):
        directories.check(visitor(visit), unit)
    elif isinstance(unit, units.Finish):
        directories.finish(visitor(visit), unit)
    elif isinstance(unit, units.Remove):
        visitor(visit).remove(unpack_items(unit.packed))
    elif step := _LARGE_STEPS.get(type(unit)):
        visit.out.result = visit.retry(step, visit, unit)
    else:
        _DIRECTORY_STEPS[type(unit)](visit, unit)
