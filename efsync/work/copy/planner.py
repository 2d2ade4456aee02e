"""Decides what each entry needs: nothing, a closer look, a mend, a copy, or deleting."""

from collections.abc import Sequence

from efsync.core.errors import ItemError
from efsync.core.model import Entry, Kind, Listing, Times
from efsync.stores.capabilities import Archive
from efsync.stores.compare import Verdict, decide
from efsync.stores.walker import Action
from efsync.work.admission import can_arrive
from efsync.work.content import checksum_of, same_content
from efsync.work.copy.batcher import Batcher
from efsync.work.copy.counting import (
    count_copied,
    count_skipped,
    count_unchanged,
    count_unmended,
    origin_scope,
)
from efsync.work.copy.rechecking import may_be_torn, prepare_recheck
from efsync.work.copy.transfer import leave_alone
from efsync.work.packing import pack_names
from efsync.work.results import Opened
from efsync.work.safety.judge import before_replacing
from efsync.work.units import Begin, Delete, Directory, Enter, Member, Pair
from efsync.work.visit import Visit
from efsync.work.walk.visitor import Visitor


class CopyPlanner(Visitor):
    def __init__(self, visit: Visit) -> None:
        super().__init__(visit)
        self.batcher = Batcher(visit)
        self._look_unchanged: list[Pair] = []
        self._restores = self.context.options.restore is not None

    @property
    def wants_extras(self) -> bool:
        return self.context.options.delete

    def file(self, source: Entry, destination: Entry | None) -> None:
        if not can_arrive(self.visit, source, destination):
            return
        if destination is None and source.links == 1 and not self._restores:
            self.batcher.copy(source, None)
            return
        verdict = self.verdict(source, destination)
        if self._takes_requests(source, verdict):
            self.check_later(source, destination)
        else:
            self._settle(source, destination, verdict)

    def _takes_requests(self, source: Entry, verdict: Verdict) -> bool:
        if verdict is Verdict.SAME:  # the manifest wants the checksum that a bucket has
            options = self.context.options
            return bool(options.hash or (options.manifest and not self.context.between_file_systems))
        return verdict is not Verdict.KEEP and (verdict is not Verdict.COPY or self._is_archived(source))

    def _is_archived(self, source: Entry) -> bool:
        folder = self.visit.source
        return self._restores and isinstance(folder, Archive) and folder.may_be_archived(source)

    def check(self, source: Entry, destination: Entry | None) -> None:
        visit, verdict = self.visit, self.verdict(source, destination)
        if verdict in (Verdict.COPY, Verdict.READ) and self._is_archived(source):
            assert isinstance(visit.source, Archive)
            if not visit.source.restore(source):
                visit.counts.pending += 1
                visit.counts.pending_bytes += source.size
                visit.list_file("pending", source.name, source.size)
                visit.record(source, "pending")
                return
        if destination and verdict is Verdict.READ:
            prepare_recheck(visit, destination)
            verdict = Verdict.SAME if self.is_same(source, destination) else Verdict.COPY
        elif destination and verdict is Verdict.SAME and self.context.options.manifest:
            sides = (visit.source, source), (visit.destination, destination)
            if checksum := next(filter(None, (checksum_of(*side, read=False) for side in sides)), None):
                visit.checksums[source.name] = checksum
        self._settle(source, destination, verdict)

    def is_same(self, source: Entry, destination: Entry) -> bool:
        return bool(same_content(self.visit, source, destination))

    def verdict(self, source: Entry, destination: Entry | None) -> Verdict:
        if destination is None:
            return Verdict.COPY
        context = self.context
        verdict = decide(source, destination, context.rule, context.destination.time_resolution())
        return Verdict.READ if verdict is Verdict.SAME and may_be_torn(context, destination) else verdict

    def _settle_by_origin(self) -> None:
        """Objects with no stored mtime that look unchanged. One look-up gives the ETags last downloaded."""
        pairs, self._look_unchanged = self._look_unchanged, []
        notes = self.context.stores.recall(origin_scope(self.visit), [source.name for source, _ in pairs])
        for source, destination in pairs:
            is_same = notes.get(source.name, source.etag) == source.etag
            self._act(source, destination, Verdict.SAME if is_same else Verdict.COPY)

    def _settle(self, source: Entry, destination: Entry | None, verdict: Verdict) -> None:
        rule = self.context.rule
        by_time = not (rule.size_only or rule.checksum)
        if verdict is Verdict.SAME and source.times is Times.UPLOADED and by_time:
            self._look_unchanged.append((source, destination))
        else:
            self._act(source, destination, verdict)

    def _act(self, source: Entry, destination: Entry | None, verdict: Verdict) -> None:
        visit = self.visit
        if destination and verdict is not Verdict.COPY:
            visit.destination.note_unchanged(destination)
        if destination and self.context.options.no_overwrite and verdict is Verdict.SAME:
            count_unchanged(visit, source)  # only move compares a file that it may not change
            return
        if verdict is Verdict.KEEP or (destination and self.context.options.no_overwrite):
            leave_alone(visit, source)
            return
        if verdict is Verdict.SAME and destination and self.context.options.size_only:
            # The content was not compared. Keep the old mtime, so that a later normal run copies the file.
            source = source._replace(mtime_ns=destination.mtime_ns)
        if source.links > 1 and self.context.destination.traits.has_inodes:
            visit.result.members.append(Member(visit.directory, source, destination, verdict))
        elif verdict is Verdict.COPY or destination is None:
            self.batcher.copy(source, destination)
        elif visit.destination.differences(source, destination):
            self.batcher.mend(source, destination)
        else:
            count_unmended(visit, source, destination)

    def walked(self, action: int, source: Entry) -> None:
        if action == Action.COPIED:
            count_copied(self.visit, source)
        elif action == Action.UNCHANGED:
            count_unchanged(self.visit, source)
        else:
            count_skipped(self.visit, source)

    def file_over_directory(self, source: Entry, destination: Entry, hint: object) -> None:
        if source.problem:
            self.file(source, None)
        elif self.context.options.no_overwrite:
            self.visit.counts.found_files += 1
            leave_alone(self.visit, source)
        else:
            unit = Enter(self.visit.directory, None, destination, hints=(None, hint), replacement=source)
            self.visit.result.follow.append(unit)

    def extra_files(self, entries: Sequence[Entry]) -> None:
        step = 64 if self.context.destination.traits.is_file_system else 1000
        for start in range(0, len(entries), step):
            batch = entries[start : start + step]
            self.visit.result.follow.append(Delete(self.visit.directory, pack_names(batch), len(batch)))

    def extra_directory(self, unit: Enter, destination: Entry, listing: Listing) -> bool:
        if unit.replacement and not (listing.keys or listing.hidden):
            self.replace_directory(destination, unit.replacement)
            return False
        if unit.replacement and not self.context.options.delete:
            raise ItemError(
                "the destination has a directory of this name that is not empty; --delete replaces it"
            )
        return True

    def replace_directory(self, destination: Entry, replacement: Entry | None) -> None:
        """Removes an empty subdirectory, and plans the copy of the file that takes its name."""
        # A prefix with no marker is gone with its last object.
        if destination.etag or not self.context.destination.traits.is_object_store:
            self.visit.result.touched = True
            for error in self.visit.writer.remove([destination]).values():
                raise error
        if replacement:
            self.file(replacement, None)
            self.flush()

    def open_directory(self, unit: Enter, source: Entry) -> Directory:
        visit, context, destination = self.visit, self.context, unit.destination
        if destination and destination.kind is not Kind.DIRECTORY and context.options.no_overwrite:
            raise ItemError("the destination has a file of this name, which --no-overwrite keeps")
        directory = super().open_directory(unit, source)
        if directory.refusal or directory.unmade or not directory.place.new:
            return directory
        self.make_unmade()
        if destination:
            before_replacing(visit, destination.name, source)
        stage = unit.stage if context.job.staging and not visit.directory.place.staged else None
        visit.result.touched = True
        place = visit.retry(visit.writer.make_directory, source, destination, stage)
        visit.counts.staged += place.staged and not visit.directory.place.staged
        return directory._replace(place=place)

    def entered(self, source: Entry, destination: Entry | None, empty: bool) -> Opened:
        directory, folder = self.visit.directory, self.visit.destination
        if destination and destination.kind is not Kind.DIRECTORY:
            destination = None
        if directory.refusal and empty:
            self.visit.fail("", directory.refusal)
        if self.context.read_only or directory.refusal or self.context.job.single_name:
            return Opened(directory, source, destination)
        stale = folder.needs_finish(source, destination, empty, False)
        return Opened(
            directory,
            source,
            destination,
            stale,
            stale or folder.needs_finish(source, destination, empty, True),
        )

    def flush(self) -> None:
        visit, result = self.visit, self.visit.result
        if self._look_unchanged:
            self._settle_by_origin()
        if visit.directory.unmade and (
            self.batcher.items or result.members or any(isinstance(unit, Begin) for unit in result.follow)
        ):
            self.make_unmade()
            made = visit.directory._replace(unmade=())  # so that no subdirectory makes the whole chain again
            result.follow[:] = [
                unit._replace(directory=made) if isinstance(unit, Enter) else unit for unit in result.follow
            ]
        self.batcher.flush()
        super().flush()
