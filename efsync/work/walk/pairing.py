"""Pairs the entries of one span by name, applies the filters, and shows each pair to the visitor."""

from contextlib import suppress

from efsync.core import hidden
from efsync.core.errors import EfsyncError, ItemError, Vanished
from efsync.core.model import NAMELESS, WHOLE, Entry, Kind, Listing, Place, join
from efsync.selection.named import Selection
from efsync.work.bounds import as_uploaded
from efsync.work.context import Context
from efsync.work.job import ONE_SIDED
from efsync.work.outcome import shown
from efsync.work.safety import judge
from efsync.work.safety.judge import Take
from efsync.work.safety.paths import guards
from efsync.work.units import Enter, Scan
from efsync.work.visit import Visit
from efsync.work.walk.stages import discard, if_complete
from efsync.work.walk.visitor import Visitor


class Pairing:
    def __init__(self, visitor: Visitor, unit: Scan) -> None:
        self._visitor = visitor
        self._visit = visitor.visit
        self._context = visitor.context
        self._unit = unit
        self._sources = unit.source or Listing()
        self._destinations = unit.destination or Listing()
        self._filters = self._context.filters
        self._takes_over = self._visit.takes_over_stage
        self._is_guarded = bool(guards(self._context))
        self._by_upload = _goes_by_upload(self._context)

    def run(self) -> None:
        if self._unit.only is None:
            self._pair_listed()
        for name in self._unit.only or ():
            self._pair_named(name)

    def _pair_listed(self) -> None:
        visit = self._visit
        sources = visit.retry(visit.source.entries, self._sources)
        unpaired = {entry.key: entry for entry in visit.retry(visit.destination.entries, self._destinations)}
        may_exist = bool(unpaired) or not visit.directory.place.new
        for source in sources:
            self._pair(source, self._counterpart(source, unpaired) if may_exist else None)
        if len(sources) < len(self._sources.keys):
            self._spare_vanished(sources, unpaired)
        if unpaired and (self._visitor.wants_extras or self._takes_over):
            self._extras([entry for entry in unpaired.values() if not self._is_paired_elsewhere(entry)])

    def _twin_key(self, entry: Entry) -> str:
        """The key of an entry with the same name and the other kind. A bucket can hold both."""
        if self._context.stores.between_buckets:
            return ""
        return entry.key[:-1] if entry.kind is Kind.DIRECTORY else entry.name + "/"

    def _counterpart(self, source: Entry, unpaired: dict[str, Entry]) -> Entry | None:
        """Takes the entry of the same name out of `unpaired`. One of another kind may lie in another span."""
        if found := unpaired.pop(source.key, None):
            return found
        visit, twin = self._visit, self._twin_key(source)
        if twin in unpaired:
            return unpaired.pop(twin)
        if alias := self._unit.aliases.get(source.name):
            return visit.retry(visit.destination.stat, alias)
        if twin and not self._unit.span.holds(twin):
            found = visit.retry(visit.destination.stat, source.name)
            # One of the same kind was not listed, so it is the fresh copy of a name spelled otherwise.
            if found and found.key == twin:
                return found
        return None

    def _is_paired_elsewhere(self, destination: Entry) -> bool:
        visit, twin = self._visit, self._twin_key(destination)
        if not twin or self._unit.span.holds(twin) or visit.directory.extra:
            return False
        source = visit.retry(visit.source.stat, destination.name)
        return source is not None and source.kind is not destination.kind

    def _pair_named(self, name: str) -> None:
        visit, context = self._visit, self._context
        inside, unrelated = (self._unit.only or {}).get(name), context.stores.between_buckets
        ending = "/" if inside and unrelated else ""
        try:
            source, destination = visit.retry(visit.source.stat, name + ending), None
            if source is None and (context.options.retry_failed or context.job.changes):
                raise Vanished  # removing a file is one way to mend its failure
            if source is None and _was_moved(visit, name, inside):
                if context.job.source.names:
                    visit.warn(name, "only the destination has it, so it counts as moved by an earlier run")
                return
            if source is None or (inside and source.kind is not Kind.DIRECTORY):
                cause = "does not exist" if source is None else "is no directory"
                spaced = "; its name starts or ends with a space" * (name != name.strip())
                visit.fail(name, f"it was asked for by name, but it {cause} in the source{spaced}")
                return
            absent = visit.directory.place.new or name in self._unit.aliases
            if not (absent or visit.destination.why_unwritable(name, source, None)):
                destination = visit.retry(visit.destination.stat, visit.name_for(source, None) + ending)
        except (OSError, EfsyncError) as error:
            visit.fail(name, error)
            return
        if (
            unrelated
            and destination
            and (destination.kind is Kind.DIRECTORY) != (source.kind is Kind.DIRECTORY)
        ):
            destination = None
        self._pair(source, destination)

    def _admits(self, entry: Entry) -> bool | None:
        """None if it takes the entry's stored metadata to say."""
        is_directory = entry.kind is Kind.DIRECTORY
        if not self._context.filter.admits(join(self._visit.path, entry.name), is_directory):
            return False
        return is_directory or self._context.bounds.admits(entry)

    def _is_extra(self, entry: Entry) -> bool:
        """For an entry that only the destination has: False if the run must leave it alone."""
        if (admitted := self._admits(entry) if self._filters else True) is None:
            with suppress(Vanished):
                admitted = self._admits(self._visit.destination.describe(entry))
        return bool(admitted) and (not self._is_guarded or judge.is_extra(self._visit, entry))

    def _pair(self, source: Entry, destination: Entry | None) -> None:
        if self._by_upload:
            source = as_uploaded(source)
        admitted = self._admits(source) if self._filters else True
        take = Take.ALL
        if self._is_guarded and admitted is not False:
            take = judge.how_to_take(self._visit, source, destination)
            if take is Take.NOTHING:
                return
        if destination and self._takes_over:
            destination = if_complete(self._visit, source, destination)
        if admitted is None:
            self._visitor.filter_later(source, destination)
        elif not admitted:
            self._visit.counts.left_out += 1
        elif source.kind is Kind.DIRECTORY:
            self._pair_directory(source, destination, take)
        else:
            show_file(self._visitor, source, destination, self._destinations)

    def _pair_directory(self, source: Entry, destination: Entry | None, take: Take) -> None:
        visit, context, stages = self._visit, self._context, self._unit.stages
        if not self._visitor.directory(source):
            return
        only = (self._unit.only or {}).get(source.name)
        if take is Take.ITSELF or (source.is_mount and context.options.one_file_system):
            only = {}  # the mount point itself is made, as by rsync
        elif problem := source.problem or (destination and destination.problem):
            visit.fail(source.name, problem)
            return
        elif only == {} and self._is_empty(source) and context.job.command == "move":
            only = None  # so that it is moved as any empty directory is
        stage = stages.get(hidden.stage_stem(context.job.id, source.name), "") if stages else ""
        hints = self._sources.details.get(source.key), self._destinations.details.get(source.key)
        losses = min(self._unit.losses, 1)  # the lost attempt may have gone on below
        visit.result.follow.append(
            Enter(visit.directory, source, destination, stage, hints, only, None, losses)
        )

    def _is_empty(self, directory: Entry) -> bool:
        """For a directory that a list names without anything in it. Warns if it has entries, as they stay."""
        path = join(self._visit.path, directory.name)
        with (
            suppress(OSError, ItemError),
            self._context.source.folder(Place(path, path), self._visit.out) as folder,
        ):
            listing = folder.scan(WHOLE)
            if not listing.keys and listing.reached is None:
                return True
            self._visit.out.warnings["listed directory"] = (
                f"a directory in the list, such as {shown(path)}, does not stand for what it holds: "
                "files that the list does not name stay"
            )
        return False

    def _spare_vanished(self, sources: list[Entry], unpaired: dict[str, Entry]) -> None:
        for name in {key.rstrip("/") for key in self._sources.keys} - {entry.name for entry in sources}:
            if name and not hidden.is_hidden(name):
                self._visit.warn(name, "it vanished from the source during the run")
            if not self._takes_over:
                unpaired.pop(name, None)
                unpaired.pop(name + "/", None)

    def _extras(self, entries: list[Entry]) -> None:
        visit, files = self._visit, []
        for entry in entries:
            if self._takes_over:
                discard(visit, entry)
            elif not self._is_extra(entry):
                visit.result.spared = True
            elif entry.kind is Kind.DIRECTORY:
                hints = None, self._destinations.details.get(entry.key)
                visit.result.follow.append(Enter(visit.directory, None, entry, hints=hints))
            else:
                files.append(entry)
        if files:
            self._visitor.extra_files(files)


def _goes_by_upload(context: Context) -> bool:
    return context.job.command in ONE_SIDED and context.source.traits.is_object_store


def _was_moved(visit: Visit, name: str, inside: Selection | None) -> bool:
    """Whether the destination has a listed name that the source lacks, and all that is listed below it."""
    job = visit.context.job
    if job.command != "move" or job.single_name:
        return False
    if job.source.names and not job.rerun:  # a source on the command line may be a typing mistake
        return False
    waiting = [(visit.path, name, inside)]
    while waiting:
        above, name, inside = waiting.pop()
        if inside:
            waiting += [(join(above, name), *below) for below in inside.items()]
            continue
        with visit.context.destination.folder(Place(above, above), visit.out) as folder:
            if folder.why_unwritable(name, Entry(name, Kind.FILE), None) or not folder.stat(name):
                return False
    return True


def show_file(visitor: Visitor, source: Entry, destination: Entry | None, listing: Listing) -> None:
    """Shows the visitor a source entry that is no directory. `listing` is the destination's."""
    if destination is None or destination.kind is not Kind.DIRECTORY:
        visitor.file(source, destination)
    else:
        visitor.file_over_directory(source, destination, listing.details.get(destination.key))


def pair_marker_objects(visitor: Visitor, source: Listing, destination: Listing) -> None:
    """An object whose key ends in / and that holds data is a file with no name. Only a bucket can take it."""
    visit = visitor.visit
    if not (source.marker and source.marker.size):
        return
    if not visit.context.stores.between_buckets:
        visit.out.fail(visit.path + "/", "an object whose key ends in / holds data, which no directory can")
        return
    theirs = destination.marker and destination.marker._replace(name=NAMELESS, kind=Kind.FILE)
    ours = source.marker._replace(name=NAMELESS, kind=Kind.FILE)
    if _goes_by_upload(visit.context):
        ours = as_uploaded(ours)
    if visit.context.filter.includes(visit.path, True):
        visitor.filter_later(ours, theirs)
