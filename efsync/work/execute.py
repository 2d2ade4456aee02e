"""Carries out any unit. Every runner calls this, and nothing else of the work."""

import traceback
from collections.abc import Callable
from typing import Any

from efsync.core.errors import EfsyncError, FatalError, Stopped, explain
from efsync.core.model import join
from efsync.work import check, large, links, scan, tidy, transfer, units
from efsync.work.context import Context
from efsync.work.outcome import Outcome, as_raised

_HANDLERS: dict[type, Callable[[Context, Any, Outcome], None]] = {
    units.Enter: scan.run_enter,
    units.Scan: scan.run_scan,
    units.Check: check.run_check,
    units.Transfer: transfer.run_transfer,
    units.Begin: large.run_begin,
    units.Part: large.run_part,
    units.Commit: large.run_commit,
    units.Abort: large.run_abort,
    units.Link: links.run_link,
    units.Delete: tidy.run_delete,
    units.Sweep: tidy.run_sweep,
    units.Finish: tidy.run_finish,
    units.Prune: tidy.run_prune,
}


def execute(context: Context, unit: units.Unit) -> Outcome:
    """Never raises: whatever happened is in the outcome."""
    out = Outcome()
    try:
        context.stores.checkpoint()
        _HANDLERS[type(unit)](context, unit, out)
    except Stopped:
        out.incomplete = True
    except (OSError, EfsyncError) as error:
        name = unit.entry.name if isinstance(unit, units.Begin | units.Part | units.Commit) else ""
        out.incomplete, out.error = True, as_raised(error, join(unit.directory.place.path, name))
    except Exception as error:
        detail = (
            traceback.format_exc() if context.options.debug else f"{explain(error)} (--debug shows where)"
        )
        out.incomplete, out.unconfirmed, out.error = True, True, FatalError(f"internal error: {detail}")
    return out
