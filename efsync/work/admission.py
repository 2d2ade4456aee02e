"""Whether the destination can hold a file at all. Copy and verify must agree on that."""

from efsync.core.model import Entry, Kind
from efsync.work.visit import Visit


def can_arrive(visit: Visit, source: Entry, destination: Entry | None) -> bool:
    """Counts the file as found. If it cannot arrive, this reports it as skipped or as failed."""
    visit.counts.found_files += 1
    if source.kind is not Kind.FILE:
        traits, is_link = visit.context.destination.traits, source.kind is Kind.SYMLINK
        if not (traits.is_file_system or (is_link and traits.keeps_symlinks)):
            kind = "symlinks; --follow-symlinks copies their targets" if is_link else "special files"
            skip_unsupported(visit, source, f"skipped: the destination keeps no {kind}")
            return False
    problem = source.problem or visit.directory.refusal or (destination and destination.problem)
    if problem := problem or visit.destination.why_unwritable(visit.name_for(source, None), source, None):
        visit.fail(source.name, problem)
    return not problem


def skip_unsupported(visit: Visit, source: Entry, message: str) -> None:
    visit.warn(source.name, message)
    visit.counts.skipped += 1
    visit.counts.unsupported += 1
    visit.record(source, "skipped")
