"""Copies and mends whole files."""

from collections.abc import Sequence

from efsync.core.errors import AlreadyThere, Corrupted, EfsyncError, ItemError, SourceChanged, Unsupported
from efsync.core.model import Entry, Kind, join
from efsync.stores.capabilities import BatchResult, BatchWriter
from efsync.work.admission import skip_unsupported
from efsync.work.context import TRIES
from efsync.work.copy.counting import count_copied, count_skipped, count_unchanged, count_unmended
from efsync.work.copy.growing import has_grown, open_source
from efsync.work.packing import Item, unpack_items
from efsync.work.removing import count_kept
from efsync.work.safety.judge import before_replacing
from efsync.work.units import Begin, Transfer
from efsync.work.visit import Visit


def transfer(visit: Visit, unit: Transfer) -> None:
    Copier(visit).run(unpack_items(unit.packed))


def leave_alone(visit: Visit, source: Entry) -> None:
    """--no-overwrite or --update keeps the destination's file, which may differ."""
    if visit.context.job.command == "move":
        count_kept(visit, source, "different in DST")
    else:
        count_skipped(visit, source)


class Copier:
    def __init__(self, visit: Visit) -> None:
        self._visit = visit
        self._context = visit.context
        self._pace = visit.pace()

    def run(self, items: Sequence[Item]) -> None:
        visit = self._visit
        visit.result.touched = True
        results = self._run_as_batch(items)
        for source, destination, mend in items:
            result = results.get(source.name)
            if isinstance(result, Entry):
                visit.counts.moved += result.size
                count_copied(visit, result)
                continue
            try:
                self._context.stores.checkpoint()
                if not (mend and destination and self.mend(source, destination)):
                    self.copy(source, destination, whole=False)
            except (OSError, EfsyncError) as error:
                self.report(source, error)

    def batchable(self, items: Sequence[Item]) -> list[Entry]:
        if self._context.job.single_name or self._context.hashes_reads:
            return []
        keeps_old = self._context.stores.spares_new_names  # then each replacement must be judged
        traits = self._context.destination.traits
        if (
            keeps_old
            and traits.is_file_system
            and traits.crosses_network
            and not self._visit.directory.place.staged
        ):
            return []  # NFS has no rename that spares a name, so each file takes a link
        return [
            ours
            for ours, theirs, mend in items
            if not (mend or (theirs and (keeps_old or theirs.name != ours.name)))
        ]

    def _run_as_batch(self, items: Sequence[Item]) -> dict[str, BatchResult]:
        writer, entries = self._visit.writer, self.batchable(items)
        if not isinstance(writer, BatchWriter):
            return {}
        existing = {theirs.name for _, theirs, _ in items if theirs}
        results = writer.put_batch(self._visit.source, entries, existing) if entries else ()
        return {entry.name: result for entry, result in zip(entries, results, strict=True)}

    def report(self, source: Entry, error: Exception) -> None:
        visit = self._visit
        if isinstance(error, AlreadyThere) and not self._context.options.no_overwrite:
            error = ItemError("a file of this name appeared in the destination during the run; run again")
        if not isinstance(error, AlreadyThere | Unsupported):
            visit.fail(source.name, error)
            return
        visit.out.not_copied += (join(visit.path, source.name),)
        if isinstance(error, Unsupported):
            skip_unsupported(visit, source, str(error))
        else:
            leave_alone(visit, source)

    def mend(self, source: Entry, destination: Entry, names: int = 1) -> bool:
        """False if it takes a copy."""
        visit = self._visit
        changed = visit.retry(
            visit.writer.mend, visit.name_for(source, destination), source, destination, names
        )
        if changed is None:
            visit.counts.found_bytes += source.size
            return False
        if changed:
            count_unchanged(visit, source, "mended")
            visit.counts.mended += 1
            visit.list_file("mended", source.name)
        else:
            count_unmended(visit, source, destination)
        return True

    def copy(self, source: Entry, destination: Entry | None, whole: bool) -> None:
        """Unless `whole`, a file that turns out to be large is handed on to go in parts."""
        visit, context = self._visit, self._context
        name, tries, changed, grown = visit.name_for(source, destination), 0, False, False
        while not context.read_only:  # a dry run opens no file
            tries += 1
            if source.size > context.threshold and source.kind is Kind.FILE and not whole:
                visit.result.follow.append(Begin(visit.directory, name, source))
                return
            try:
                with open_source(visit.source, source, True, growing=changed) as reader:
                    if destination:
                        destination = before_replacing(visit, name, reader.entry) or destination
                    visit.writer.put(name, visit.hashed(reader), destination, self._pace)
                source, grown = reader.entry, has_grown(reader)
                break
            except AlreadyThere:
                if tries == TRIES or context.options.no_overwrite:
                    raise
                destination = visit.retry(visit.destination.stat, name)
            except (SourceChanged, Corrupted):
                if tries == TRIES:
                    raise
                source, changed = visit.restat(source), True
            except OSError as error:
                if tries == TRIES or not visit.recover(error):
                    raise
        visit.counts.moved += source.size
        count_copied(visit, source, whole=not grown)
