"""What verify does with the entries that the walk finds."""

from collections.abc import Sequence

from efsync.config.options import Options
from efsync.core import acl
from efsync.core.model import SECOND, Entry, Kind, Listing, Times, join
from efsync.core.quantities import format_moment
from efsync.stores.base import Folder
from efsync.stores.compare import Verdict, decide
from efsync.stores.stored import mapped
from efsync.work.admission import can_arrive
from efsync.work.content import checksum_of, format_checksum, same_content
from efsync.work.results import Opened
from efsync.work.units import Enter, Member
from efsync.work.walk.visitor import Visitor

_BY_CONTENT = Options(checksum=True)
_DIRECTORY_TIMES = (
    "some directories differ only in their mtime; if this copy came through a bucket, "
    "note that an upload keeps all directories' times only with --dir-markers all"
)


class Verifier(Visitor):
    @property
    def wants_extras(self) -> bool:
        return True

    def file(self, source: Entry, destination: Entry | None) -> None:
        if not can_arrive(self.visit, source, destination):
            return
        if destination is None:
            self.visit.differs(source.name, "missing")
            self.visit.record(source, "missing")
        else:
            self.visit.counts.found_bytes += source.size
            self.check_later(source, destination)

    def check(self, source: Entry, destination: Entry | None) -> None:
        visit = self.visit
        visit.counts.moved += source.size
        found = destination and self._differences(source, destination)
        if found is None or destination is None:
            visit.differs(source.name, "missing")
            visit.record(source, "missing")
        elif found:
            self._differs(source.name, found, source, destination)
            visit.record(source, "differs")
        else:
            visit.counts.matched += 1
            visit.list_file("matched", source.name, source.size)
            visit.record(source, "matched")
            if source.links > 1 and self.context.destination.traits.has_inodes:
                visit.result.members.append(Member(visit.directory, source, destination, Verdict.SAME))

    def _differences(self, source: Entry, destination: Entry) -> list[str] | None:
        """None if the destination's file has gone since it was listed."""
        if source.kind is not destination.kind:
            return ["kind"]
        verdict = decide(source, destination, _BY_CONTENT)
        if verdict is Verdict.COPY and source.kind is Kind.FILE:
            return ["size"]
        same = (
            self.has_same_content(source, destination) if verdict is Verdict.READ else verdict is Verdict.SAME
        )
        if same is None:
            return None
        metadata = self.visit.destination.differences(source, destination)
        found = [] if same else ["target" if source.kind is Kind.SYMLINK else "content"]
        return found + [what for what in metadata if what != "mtime" or source.times is Times.EXACT]

    def has_same_content(self, source: Entry, destination: Entry) -> bool | None:
        return same_content(self.visit, source, destination)

    def _differs(self, name: str, aspects: list[str], source: Entry, destination: Entry) -> None:
        visit = self.visit
        source = mapped(source, self.context.options)
        if "mode" in aspects and not (destination.xattrs or "xattrs" in aspects):
            source = source._replace(mode=acl.narrowed(source.mode or 0, source.xattrs))
        values = _values(visit.source, source, aspects), _values(visit.destination, destination, aspects)
        visit.differs(name, "differs", ", ".join(aspects), *values)

    def walked(self, action: int, source: Entry) -> None:
        self.visit.list_file("matched", source.name, source.size)
        self.visit.record(source, "matched")

    def file_over_directory(self, source: Entry, destination: Entry, hint: object) -> None:
        self._differs(source.name, ["kind"], source, destination)
        self.visit.record(source, "differs")

    def extra_files(self, entries: Sequence[Entry]) -> None:
        for entry in entries:
            self.visit.differs(entry.name, "extra")
            self.visit.record(entry, "extra")

    def extra_directory(self, unit: Enter, destination: Entry, listing: Listing) -> bool:
        # A bucket's prefix is nothing by itself: what is extra is the objects below it.
        is_real = self.context.destination.traits.has_inodes or (listing.marker and not listing.keys)
        if is_real and self.context.selects_directory(join(self.visit.path, destination.name)):
            self.visit.differs(destination.name, "extra", "directory")
        return True

    def entered(self, source: Entry, destination: Entry | None, empty: bool) -> Opened:
        visit = self.visit
        same_kind = destination if destination and destination.kind is Kind.DIRECTORY else None
        if visit.directory.refusal and empty:
            visit.fail("", visit.directory.refusal)
        if not visit.path and same_kind and self._exposes(source, same_kind):
            aspects = [what for what in visit.destination.differences(source, same_kind) if what != "mtime"]
            if aspects:
                self._differs("", aspects, source, same_kind)
        compared = visit.path and not visit.directory.unmade
        differs = compared and visit.destination.needs_finish(source, same_kind, empty, False)
        if differs and same_kind and self.context.stores.other_hosts and same_kind.inode:
            visit.destination.forget(".")  # this host may have made it, and another one finished it
            now = visit.retry(visit.destination.stat, ".") or same_kind
            destination = same_kind = now._replace(name=same_kind.name)
            differs = visit.destination.needs_finish(source, same_kind, empty, False)
        if differs:
            if destination is None:
                visit.differs("", "missing", "directory")
            elif same_kind is None:
                self._differs("", ["kind"], source, destination)
            elif destination.mode is None:
                visit.differs("", "differs", "no marker")
            else:
                aspects = visit.destination.differences(source, destination)
                self._differs("", aspects, source, destination)
                if aspects == ["mtime"]:
                    visit.out.warnings["directory times"] = _DIRECTORY_TIMES
        return Opened(visit.directory, source, same_kind)

    def _exposes(self, source: Entry, root: Entry) -> bool:
        """A root that existed may have kept its own mode. That matters if it lets in more than the source's."""
        if source.mode is None or root.mode is None or not self.context.destination.traits.is_file_system:
            return False
        return bool(root.mode & ~acl.narrowed(source.mode, source.xattrs) & 0o077)


def _values(folder: Folder, entry: Entry, aspects: Sequence[str]) -> dict[str, str]:
    """One side's value of each aspect that differs."""
    seconds, fraction = divmod(entry.mtime_ns, SECOND)
    values = {
        "kind": entry.kind.name.lower(),
        "size": str(entry.size),
        "mtime": format_moment(seconds * SECOND).replace("Z", f".{fraction:09}Z" if fraction else "Z"),
        "mode": f"{(entry.mode or 0) & 0o7777:04o}",
        "owner": f"{entry.uid}:{entry.gid}",
        "target": entry.target,
        "xattrs": ",".join(_xattr_text(*pair) for pair in sorted((entry.xattrs or {}).items())),
        "content": format_checksum(checksum_of(folder, entry, read=True)) if "content" in aspects else None,
    }
    return {aspect: value for aspect in aspects if (value := values.get(aspect)) is not None}


def _xattr_text(name: str, value: bytes) -> str:
    return acl.as_text(name, value) or f"{name}={value!r}"
