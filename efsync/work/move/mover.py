"""Plans a move: a copy by content, which leaves a receipt for each file that the destination then has."""

from collections.abc import Sequence
from weakref import WeakKeyDictionary

from efsync.core import hidden
from efsync.core.errors import ItemError, SourceChanged
from efsync.core.model import Entry, Kind, Listing, Times
from efsync.stores.base import Folder
from efsync.stores.compare import Verdict
from efsync.stores.transactions import Transactional
from efsync.work.context import Context
from efsync.work.copy.planner import CopyPlanner
from efsync.work.move.probe import are_one_directory
from efsync.work.move.removal import remove_moved
from efsync.work.packing import Item
from efsync.work.results import Opened, Receipt
from efsync.work.safety import judge
from efsync.work.units import Directory, Enter

_compared = WeakKeyDictionary[Context, dict[tuple[str, str, str], bool]]()


class Mover(CopyPlanner):
    _probed: str | None = None

    def listed(self, source: Listing, destination: Listing) -> tuple[Listing, Listing]:
        """Removes the probes that a killed run left where no sweep looks."""
        visit = self.visit
        if self.context.destination.traits.is_object_store:
            destination = self._without_probes(visit.destination, destination)
        return self._without_probes(visit.source, source), destination

    def _without_probes(self, folder: Folder, listing: Listing) -> Listing:
        job = self.context.job.id
        ours = {
            n for n in (*listing.hidden, *listing.keys) if hidden.is_hidden(n) and hidden.belongs_to(n, job)
        }
        if not ours:
            return listing
        folder.store.writer(folder).remove([Entry(name, Kind.FILE) for name in ours])
        return listing._replace(keys=[key for key in listing.keys if key not in ours])

    def entered(self, source: Entry, destination: Entry | None, empty: bool) -> Opened:
        visit, rerun = self.visit, self.context.job.rerun
        exists = destination is not None and destination.kind is Kind.DIRECTORY
        if empty and visit.path and (self.context.selects_directory(visit.path) or (rerun and exists)):
            visit.out.receipts.append(Receipt(visit.path, None))
        if rerun and destination and exists and destination.times is Times.EXACT:
            # The earlier run changed the mtime of one side, by adding files or by removing them.
            source = source._replace(mtime_ns=min(source.mtime_ns, destination.mtime_ns))
        return super().entered(source, destination, empty and not exists)

    def file(self, source: Entry, destination: Entry | None) -> None:
        if problem := destination and (_why_not_replaced(source, destination) or self._why_unsafe()):
            self.visit.counts.found_files += 1
            self.visit.fail(source.name, problem)
        else:
            super().file(source, destination)

    def check(self, source: Entry, destination: Entry | None) -> None:
        if problem := destination and _why_not_replaced(source, destination):
            raise ItemError(problem)
        super().check(source, destination)

    def open_directory(self, unit: Enter, source: Entry) -> Directory:
        if problem := unit.destination and _why_not_replaced(source, unit.destination):
            raise ItemError(problem)
        return super().open_directory(unit, source)

    def _why_unsafe(self) -> str:
        """Asked when the destination already has a name of the source: it may be the very same file."""
        if self._probed is None:  # Python 3.11's cached_property would make all threads take turns here
            self._probed = self._probe()
        return self._probed

    def _probe(self) -> str:
        visit, job = self.visit, self.context.job
        if self.context.read_only or visit.directory.place.staged or job.single_name:
            return ""  # for one file, the engine has asked
        try:
            visit.result.touched = True
            if are_one_directory(visit.source, visit.destination):
                return (
                    "it stays, because its directory in the destination is this same one under another name"
                )
        except ItemError as error:
            return str(error)
        return ""

    def verdict(self, source: Entry, destination: Entry | None) -> Verdict:
        verdict = super().verdict(source, destination)
        if destination and source.inode and verdict in (Verdict.READ, Verdict.SAME):
            # It may be the source's own file, mounted there. Only a fresh copy is sure to be another one.
            is_same_file = (source.inode, source.ctime_ns) == (destination.inode, destination.ctime_ns)
            return Verdict.COPY if is_same_file else verdict
        return verdict

    def is_same(self, source: Entry, destination: Entry) -> bool:
        """A file with many names, on both sides, is read once in each process."""
        if source.links == 1 or not destination.inode:
            return super().is_same(source, destination)
        pair = (self.visit.directory.volume, source.version, destination.version)
        known = _compared.setdefault(self.context, {})
        if pair not in known:
            known[pair] = super().is_same(source, destination)
        return known[pair]

    def _act(self, source: Entry, destination: Entry | None, verdict: Verdict) -> None:
        """Each file is judged as it is published. A large one is not worth sending first, and a dry run sends none."""
        context = self.context
        is_early = context.read_only or source.size > context.threshold
        if destination and verdict is Verdict.COPY and is_early and not context.options.no_overwrite:
            try:
                judge.confirm_replaceable(self.visit, destination.name, source)
            except SourceChanged:
                pass  # the copy deals with that
            except (OSError, ItemError) as error:
                self.visit.fail(source.name, error)
                return
        super()._act(source, destination, verdict)

    def remove(self, items: Sequence[Item]) -> None:
        if isinstance(self.context.destination, Transactional):
            self.context.destination.catch_up()
        remove_moved(self.visit, items)


def _why_not_replaced(source: Entry, destination: Entry) -> str:
    """A symlink may be what someone left in the source after moving that very file by hand."""
    if source.kind is Kind.FILE or destination.kind is not Kind.FILE:
        return ""
    if source.kind is Kind.SYMLINK and destination.times is Times.LISTED:
        return ""  # the object may yet show itself to be a symlink
    kind = "special file" if source.kind is Kind.SPECIAL else source.kind.name.lower()
    return f"it stays, because a move never replaces a file with a {kind}"
