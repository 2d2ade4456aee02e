"""What verify does with the entries that the walk finds."""

from collections.abc import Sequence

from efsync.config.options import Options
from efsync.core.model import Entry, Kind, Listing, Times, join
from efsync.stores.compare import Verdict, decide
from efsync.work.admission import can_arrive
from efsync.work.content import same_content
from efsync.work.results import Opened
from efsync.work.units import Enter, Member
from efsync.work.walk.visitor import Visitor

_BY_CONTENT = Options(checksum=True)


class Verifier(Visitor):
    @property
    def wants_extras(self) -> bool:
        return True

    def file(self, source: Entry, destination: Entry | None) -> None:
        if not can_arrive(self.visit, source, destination):
            return
        if destination is None:
            self.visit.differs(source.name, "missing")
        else:
            self.visit.counts.found_bytes += source.size
            self.check_later(source, destination)

    def check(self, source: Entry, destination: Entry | None) -> None:
        visit = self.visit
        visit.counts.moved += source.size
        found = destination and self._differences(source, destination)
        if found is None:
            visit.differs(source.name, "missing")
        elif found:
            visit.differs(source.name, "differs", ", ".join(found))
        else:
            visit.counts.matched += 1
            if source.links > 1 and self.context.destination.traits.is_file_system:
                visit.result.members.append(Member(visit.directory, source, destination, Verdict.SAME))

    def _differences(self, source: Entry, destination: Entry) -> list[str] | None:
        """None if the destination's file has gone since it was listed."""
        if source.kind is not destination.kind:
            return ["kind"]
        verdict = decide(source, destination, _BY_CONTENT)
        if verdict is Verdict.COPY and source.kind is Kind.FILE:
            return ["size"]
        same = (
            same_content(self.visit, source, destination)
            if verdict is Verdict.READ
            else verdict is Verdict.SAME
        )
        if same is None:
            return None
        metadata = self.visit.destination.differences(source, destination)
        found = [] if same else ["target" if source.kind is Kind.SYMLINK else "content"]
        return found + [what for what in metadata if what != "mtime" or source.times is Times.EXACT]

    def file_over_directory(self, source: Entry, destination: Entry, hint: object) -> None:
        self.visit.differs(source.name, "differs", "kind")

    def extra_files(self, entries: Sequence[Entry]) -> None:
        for entry in entries:
            self.visit.differs(entry.name, "extra")

    def extra_directory(self, unit: Enter, destination: Entry, listing: Listing) -> bool:
        # A bucket's prefix is nothing by itself: what is extra is the objects below it.
        is_real = self.context.destination.traits.is_file_system or (listing.marker and not listing.keys)
        if is_real and self.context.filter.includes(join(self.visit.path, destination.name), True):
            self.visit.differs(destination.name, "extra", "directory")
        return True

    def entered(self, source: Entry, destination: Entry | None, empty: bool) -> Opened:
        visit = self.visit
        same_kind = destination if destination and destination.kind is Kind.DIRECTORY else None
        if visit.directory.refusal and empty:
            visit.fail("", visit.directory.refusal)
        compared = visit.path and not visit.directory.unmade
        if compared and visit.destination.needs_finish(source, same_kind, empty, False):
            if destination is None:
                visit.differs("", "missing", "directory")
            elif same_kind is None:
                visit.differs("", "differs", "kind")
            elif destination.mode is None:
                visit.differs("", "differs", "no marker")
            else:
                visit.differs("", "differs", ", ".join(visit.destination.differences(source, destination)))
        return Opened(visit.directory, source, same_kind)
