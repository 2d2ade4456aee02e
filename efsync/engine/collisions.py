"""Refuses several sources whose jobs would undo one another. Each job's own guards see only its sources."""

from collections.abc import Sequence
from contextlib import closing
from functools import partial
from typing import NamedTuple

from efsync.config.locations import PATH, URL, Location
from efsync.config.options import Options
from efsync.core.errors import FatalError, ItemError, UsageError, explain
from efsync.core.events import Event, Listed
from efsync.core.model import Kind, Place
from efsync.engine import guards
from efsync.engine.control import Control
from efsync.engine.report import Report
from efsync.engine.sources import Part, landing_name
from efsync.engine.survey import list_entries
from efsync.host.limits import current_umask
from efsync.stores import open_store
from efsync.stores.base import Remarks, Store
from efsync.stores.context import StoreContext
from efsync.work.job import Command
from efsync.work.move.probe import ignores_case
from efsync.work.walk.aliases import folded


class _Claim(NamedTuple):
    """On a path in the destination."""

    root: Location  # of the job
    source: str
    leads_through: bool  # a wildcard only puts its matches below this path


def refuse_collisions(
    parts: Sequence[Part], into: Location, options: Options, control: Control, command: Command
) -> None:
    claims = _claims(parts, options, control)
    if command == "verify":
        return
    context = StoreContext(options, umask=current_umask(), read_only=options.dry_run)
    with closing(open_store(into, context, False)) as destination:
        if (found := destination.inspect()) and found.kind is not Kind.DIRECTORY:
            return  # each job refuses that
        for root, _ in parts if found else ():
            if root.unpacked.scheme == into.unpacked.scheme:
                _refuse_landing_on(root, destination, claims)
        if into.scheme in (PATH, URL) and not options.dry_run:
            _refuse_twins(destination, claims)


def _claims(parts: Sequence[Part], options: Options, control: Control) -> dict[str, _Claim]:
    """Two wildcards may fill one directory. Any other path belongs to the first source that lands on it."""
    claims: dict[str, _Claim] = {}

    def claim(root: Location, path: str, source: str, leads_through: bool = False) -> None:
        first = claims.setdefault(path, _Claim(root, source, leads_through))
        if first.source != source and not (leads_through and first.leads_through):
            raise UsageError(f"{first.source} and {source} would both land on '{path}'; copy them apart")

    def claim_match(root: Location, event: Event) -> None:
        if isinstance(event, Listed):  # a directory that matches is listed by itself, and claimed whole
            claim(root, path := event.path, root.as_typed)
            while path := path.rpartition("/")[0]:
                claim(root, path, root.as_typed, leads_through=True)

    for root, _ in parts:
        if root.wildcard:
            list_entries([root], False, options, Report(partial(claim_match, root)), control)
        for name in root.names:
            claim(root, name, str(root.below(name)))
        if not root.is_gathered:
            claim(root, landing_name(root), str(root))
    return claims


def _refuse_landing_on(root: Location, destination: Store, claims: dict[str, _Claim]) -> None:
    """A source that lies in the destination could be replaced or deleted before its turn."""
    with closing(open_store(root, StoreContext(destination.context.options, read_only=True), True)) as store:
        path = around = guards.below(destination, store) if store.inspect() else None
    while path:
        if (claim := claims.get(path)) and claim.root != root and (path == around or not claim.leads_through):
            raise UsageError(
                f"the copy of {claim.source} would land on {destination.address(path)}, which holds "
                "another of the sources; copy them apart"
            )
        path = path.rpartition("/")[0]


def _refuse_twins(destination: Store, claims: dict[str, _Claim]) -> None:
    """Within one job, the walk finds the names that differ only in case."""
    spellings: dict[str, str] = {}
    for path, claim in claims.items():
        twin = spellings.setdefault(folded(path), path)
        if claims[twin].root == claim.root:
            continue
        try:
            destination.create_root(None)
            with destination.folder(Place("", ""), Remarks()) as folder:
                if not ignores_case(folder):
                    return
        except (OSError, ItemError) as error:
            raise FatalError(
                f"cannot check that the destination tells '{twin}' from '{path}': {explain(error)}"
            ) from None
        raise UsageError(
            f"{claims[twin].source} and {claim.source} would both land on '{twin}', as the destination "
            "ignores case; rename one, or copy them apart"
        )
