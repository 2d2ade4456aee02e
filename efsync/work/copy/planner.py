"""Decides what each entry needs: nothing, a closer look, a mend, a copy, or deleting."""

from collections.abc import Sequence

from efsync.core.errors import ItemError
from efsync.core.model import Entry, Kind, Listing, Place, Times
from efsync.stores.compare import Verdict, decide
from efsync.work.admission import can_arrive
from efsync.work.content import same_content
from efsync.work.copy.batcher import Batcher
from efsync.work.copy.transfer import Copier, count_unchanged, origin_scope
from efsync.work.packing import pack_names
from efsync.work.results import Opened
from efsync.work.units import Begin, Delete, Directory, Enter, Member
from efsync.work.visit import Visit
from efsync.work.walk.visitor import Visitor


class CopyPlanner(Visitor):
    def __init__(self, visit: Visit) -> None:
        super().__init__(visit)
        self.batcher = Batcher(self)

    @property
    def wants_extras(self) -> bool:
        return self.context.options.delete

    def file(self, source: Entry, destination: Entry | None) -> None:
        if not can_arrive(self.visit, source, destination):
            return
        if destination is None and source.links == 1:
            self.batcher.copy(source, None)
        else:
            self._settle(source, destination, self._verdict(source, destination))

    def check(self, source: Entry, destination: Entry | None) -> None:
        verdict = self._verdict(source, destination)
        if destination and verdict is Verdict.READ:
            verdict = Verdict.SAME if same_content(self.visit, source, destination) else Verdict.COPY
        self._settle(source, destination, verdict)

    def _verdict(self, source: Entry, destination: Entry | None) -> Verdict:
        if destination is None:
            return Verdict.COPY
        context = self.context
        verdict = decide(source, destination, context.options, context.destination.time_resolution())
        if verdict is Verdict.SAME and source.times is Times.UPLOADED and not context.options.size_only:
            notes = context.stores.recall(origin_scope(self.visit), [source.name])
            if notes.get(source.name, source.etag) != source.etag:
                return Verdict.COPY
        return verdict

    def _settle(self, source: Entry, destination: Entry | None, verdict: Verdict) -> None:
        visit = self.visit
        if verdict is Verdict.KEEP:
            visit.counts.skipped += 1
            return
        if verdict is Verdict.DESCRIBE or verdict is Verdict.READ:
            self.check_later(source, destination)
            return
        if verdict is Verdict.SAME and destination and self.context.options.size_only:
            # The content was not compared. Keep the old mtime, so that a later normal run copies the file.
            source = source._replace(mtime_ns=destination.mtime_ns)
        if source.links > 1 and self.context.destination.traits.is_file_system:
            visit.result.members.append(Member(visit.directory, source, destination, verdict))
        elif verdict is Verdict.COPY or destination is None:
            self.batcher.copy(source, destination)
        elif visit.destination.differences(source, destination):
            self.batcher.mend(source, destination)
        else:
            count_unchanged(visit, source)

    def file_over_directory(self, source: Entry, destination: Entry, hint: object) -> None:
        if source.problem:
            self.file(source, None)
        elif self.context.options.no_overwrite:
            self.file(source, source)  # the verdict is to keep what is there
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
        if destination.etag or not self.context.destination.traits.keeps_markers:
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
        self._make_unmade()
        stage = unit.stage if context.job.staging and not visit.directory.place.staged else None
        visit.result.touched = True
        return directory._replace(place=visit.retry(visit.writer.make_directory, source, destination, stage))

    def _make_unmade(self) -> None:
        """Makes the directories that waited to see whether the filters take anything in them."""
        unmade = self.visit.directory.unmade
        if not unmade or self.visit.result.made:
            return
        path, at = ("/".join(text.split("/")[: -len(unmade)]) for text in self.visit.directory.place[:2])
        place = Place(path, at)
        for entry in unmade:
            with self.visit.other(Directory(place)) as above:
                place = above.retry(above.writer.make_directory, entry, None, None)
        self.visit.result.made = True

    def entered(self, source: Entry, destination: Entry | None, empty: bool) -> Opened:
        directory, folder = self.visit.directory, self.visit.destination
        if destination and destination.kind is not Kind.DIRECTORY:
            destination = None
        if directory.refusal and empty:
            self.visit.fail("", directory.refusal)
        if self.context.read_only or directory.refusal or self.context.job.renamed:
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
        if visit.directory.unmade and (
            self.batcher.items or result.members or any(isinstance(unit, Begin) for unit in result.follow)
        ):
            self._make_unmade()
        own = self.batcher.take_if_few()
        self.batcher.flush()
        super().flush()
        if own:
            Copier(visit).run(own)
