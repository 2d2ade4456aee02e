"""Carries out any unit. Every runner calls this, and nothing else of the work."""

import time
import traceback
from collections.abc import Callable
from typing import Any

from efsync.core.errors import EfsyncError, FatalError, Stopped, explain
from efsync.core.model import join
from efsync.work import units
from efsync.work.context import Context
from efsync.work.copy import deleting, large, links, transfer
from efsync.work.copy.planner import CopyPlanner
from efsync.work.move.mover import Mover
from efsync.work.outcome import Outcome, as_raised
from efsync.work.packing import unpack_items
from efsync.work.results import Result
from efsync.work.survey import Lister, Measurer, Remover
from efsync.work.verify import Verifier
from efsync.work.visit import Visit
from efsync.work.walk import directories
from efsync.work.walk.visitor import Visitor

_VISITORS: dict[str, type[Visitor]] = {
    "copy": CopyPlanner,
    "move": Mover,
    "verify": Verifier,
    "ls": Lister,
    "du": Measurer,
    "rm": Remover,
}
_DIRECTORY_STEPS: dict[type, Callable[[Visit, Any], None]] = {
    units.Transfer: transfer.transfer,
    units.Link: links.link,
    units.Delete: deleting.delete,
    units.Sweep: deleting.sweep,
    units.Prune: deleting.prune,
}
_LARGE_STEPS: dict[type, Callable[[Visit, Any], Result]] = {
    units.Begin: large.begin,
    units.Part: large.send_part,
    units.Commit: large.commit,
    units.Abort: large.abort,
}
_DESCENT_SECONDS = 0.025
_DESCENT_DEPTH = 8  # each level holds two descriptors


def execute(context: Context, unit: units.Unit) -> Outcome:
    """Never raises: whatever happened is in the outcome."""
    out = Outcome()
    try:
        context.stores.checkpoint()
        with Visit(context, unit.directory, out) as visit:
            if step := _LARGE_STEPS.get(type(unit)):
                out.result = visit.retry(step, visit, unit)
            else:
                out.result = visit.result
                deadline = time.monotonic() + _DESCENT_SECONDS
                depth = _DESCENT_DEPTH if context.descends or context.surveys_objects else 0
                _run(visit, unit, deadline, depth)
                if isinstance(unit, units.Scan) and context.surveys_objects:  # it has fetched a further page
                    _descend(visit, deadline, depth)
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
    return out


def _run(visit: Visit, unit: units.Unit, deadline: float, depth: int) -> None:
    visitor = _VISITORS[visit.context.job.command]
    if isinstance(unit, units.Enter):
        directories.enter(visitor(visit), unit, lambda below: _descend(below, deadline, depth))
    elif isinstance(unit, units.Scan):
        directories.scan(visitor(visit), unit)
    elif isinstance(unit, units.Check):
        directories.check(visitor(visit), unit)
    elif isinstance(unit, units.Finish):
        directories.finish(visitor(visit), unit)
    elif isinstance(unit, units.Remove):
        visitor(visit).remove(unpack_items(unit.packed))
    else:
        _DIRECTORY_STEPS[type(unit)](visit, unit)


def _descend(visit: Visit, deadline: float, depth: int) -> None:
    """Goes on down a subtree where that is quicker than a trip through the orchestrator, and hands back the rest."""
    follow, handed_back = visit.result.follow, []
    while follow and depth:
        unit = follow.pop()
        if _is_quick(visit, unit, deadline):
            _run(visit, unit, deadline, depth - 1)
        else:
            handed_back.append(unit)
    follow += reversed(handed_back)


def _is_quick(visit: Visit, unit: units.Unit, deadline: float) -> bool:
    """In a bucket, a unit is quick if it needs no request. On a local disk, all but large files are."""
    if visit.context.surveys_objects:
        if isinstance(unit, units.Enter):
            return isinstance(unit.hints[0], list)
        return isinstance(unit, units.Scan) and unit.source is not None and unit.only is None
    is_small = isinstance(unit, units.Enter | units.Scan | units.Check | units.Transfer | units.Remove)
    # The root's work is handed back, so that the other workers start at once.
    return is_small and bool(visit.path) and time.monotonic() < deadline
