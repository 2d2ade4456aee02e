"""What ls, du and rm do with the entries that the walk finds. They have a source, and no destination."""

from collections.abc import Iterable, Sequence

from efsync.core.errors import SourceChanged, Vanished
from efsync.core.model import NAMELESS, Entry, Kind, Listing, Place, join
from efsync.core.quantities import format_moment
from efsync.stores.base import subplace
from efsync.stores.summing import ListingSummer
from efsync.work.packing import Item, pack_items
from efsync.work.removing import count_removed, remove_directory
from efsync.work.results import Opened, Share
from efsync.work.safety import judge
from efsync.work.units import Directory, Enter, Remove, Scan
from efsync.work.visit import Visit
from efsync.work.walk.visitor import Visitor

_KINDS = [kind.name.lower() for kind in Kind]


class OneSided(Visitor):
    def __init__(self, visit: Visit) -> None:
        super().__init__(visit)
        self.files: list[Entry] = []
        self.names_sources = not visit.path and bool(self.context.job.source.names)

    def open_directory(self, unit: Enter, source: Entry) -> Directory:
        """A new place tells the walk that there is no other side to list."""
        parent = self.visit.directory
        place = subplace(parent.place, source.name, new=True)
        return Directory(place, place.path if source.is_mount else parent.volume)

    def file(self, source: Entry, destination: Entry | None) -> None:
        self.visit.counts.found_files += 1
        self.files.append(source)


class Measurer(OneSided):
    def entered(self, source: Entry, destination: Entry | None, empty: bool) -> Opened:
        if self.context.selects_directory(self.visit.path):
            self.visit.out.shares.append(Share(self.visit.path, "", 0, 0))
        return Opened(self.visit.directory, source, None)

    def narrowed(self, unit: Scan) -> Scan:
        """du needs only the totals of a bucket's page."""
        visit, context = self.visit, self.context
        if context.job.command != "du" or context.bounds.active or unit.only is not None:
            return unit
        if not (unit.source and isinstance(visit.source, ListingSummer)):
            return unit

        def admits(path: str, is_directory: bool) -> bool:
            return context.filter.admits(join(visit.path, path), is_directory)

        is_last_shown = visit.path.count("/") + bool(visit.path) >= context.job.depth
        summed = visit.source.sum_up(unit.source, is_last_shown, admits if context.filter.active else None)
        for storage_class, (files, size) in summed.classes.items():
            visit.out.shares.append(Share(visit.path, storage_class, files, size))
            visit.counts.found_files += files
            visit.counts.matched += files
        visit.counts.directories += summed.directories
        visit.counts.left_out += summed.left_out
        return unit._replace(source=summed.rest)

    def file(self, source: Entry, destination: Entry | None) -> None:
        if source.problem and not source.etag:  # an object's problem hinders only a copy of it
            self.visit.fail(source.name, source.problem)
        else:
            super().file(source, destination)

    def flush(self) -> None:
        super().flush()
        visit, classes = self.visit, dict[str, list[int]]()
        for entry in self.files:
            inode = (visit.directory.volume, entry.inode) if entry.links > 1 else None
            if self.names_sources:  # each has a line of its own
                visit.out.shares.append(Share(entry.name, entry.storage_class, 1, entry.size, inode))
            elif inode:
                visit.out.shares.append(Share(visit.path, "", 1, entry.size, inode))
            else:
                classes.setdefault(entry.storage_class, []).append(entry.size)
        visit.out.shares += [
            Share(visit.path, name, len(sizes), sum(sizes)) for name, sizes in classes.items()
        ]
        visit.counts.matched += len(self.files)


class Lister(Measurer):
    def directory(self, source: Entry) -> bool:
        visit, recursive = self.visit, self.context.job.recursive
        if not recursive and (wildcard := self.context.filter.wildcard):
            if wildcard.matches(path := join(visit.path, source.name), True):
                self._show(source)
                visit.counts.matched += 1
            return wildcard.leads_on(path)
        if not recursive and self.names_sources:
            return True
        # A recursive listing of a bucket shows its objects. A prefix is nothing by itself.
        is_shown = self.context.selects_directory(join(visit.path, source.name))
        if not recursive or (is_shown and not self.context.source.traits.is_object_store):
            self._show(source)
        visit.counts.directories += not recursive
        return recursive

    def file(self, source: Entry, destination: Entry | None) -> None:
        super().file(source, destination)
        if self.files and self.files[-1] is source:
            self._show(source)

    def _show(self, entry: Entry) -> None:
        name, kind, size, mtime_ns, mode, uid, gid = entry[:7]
        path = join(self.visit.path, name).replace(NAMELESS, "")
        mtime = format_moment(mtime_ns) if mtime_ns or mode else ""
        self.visit.out.listed.append(
            (path, _KINDS[kind], size, mtime, mode, uid, gid, entry.target, entry.storage_class)
        )


class Remover(OneSided):
    def file(self, source: Entry, destination: Entry | None) -> None:
        if source.problem and not source.etag and self.context.bounds.active:
            self.visit.fail(source.name, source.problem)  # an unknown age is not old
        else:
            super().file(source, destination)

    def directory(self, source: Entry) -> bool:
        if self.names_sources and not self.context.job.recursive:
            self.visit.fail(source.name, "it is a directory; add -r to remove all that is in it")
            return False
        if source.is_mount:  # such as a btrfs subvolume, which the mount table does not list
            self.visit.fail(source.name, "it is a mount point, and rm stays on one file system")
        return not source.is_mount

    def listed(self, source: Listing, destination: Listing) -> tuple[Listing, Listing]:
        """efsync's own temporaries go too, or their directory could not."""
        if source.hidden and self.context.selects_directory(self.visit.path):
            source = source._replace(keys=sorted([*source.keys, *source.hidden]))
        return source, destination

    def entered(self, source: Entry, destination: Entry | None, empty: bool) -> Opened:
        context, path = self.context, self.visit.path
        removes_root = context.source.traits.is_object_store or context.source.traits.keeps_snapshots
        if context.job.single_name or context.read_only or not (path or removes_root):
            return Opened(self.visit.directory, source, None)  # the engine removes a real root
        return Opened(self.visit.directory, source, None, context.selects_directory(path), bool(path))

    def finish(self, place: Place, source: Entry, destination: Entry | None) -> None:
        was_listed = "files_from" not in self.context.options.given  # else nothing has shown its marker
        is_bare_prefix = self.context.source.traits.is_object_store and was_listed and not source.etag
        self.visit.result.touched |= is_bare_prefix or remove_directory(self.visit, source.name)

    def flush(self) -> None:
        super().flush()
        items: list[Item] = [(entry, None, False) for entry in self.files]
        traits = self.context.source.traits
        step = 1000 if traits.is_object_store else 16 if traits.crosses_network else 256
        if len(items) <= step and not self.visit.result.follow:
            self.remove(items)
            return
        for start in range(0, len(items), step):
            batch = items[start : start + step]
            self.visit.result.follow.append(Remove(self.visit.directory, pack_items(batch), len(batch)))

    def remove(self, items: Sequence[Item]) -> None:
        visit, entries = self.visit, [item[0] for item in items]
        if not entries:
            return
        visit.result.touched = True
        writer = self.context.source.writer(visit.source)
        results: Iterable[tuple[Entry, Exception | None]]
        if self.context.bounds.active:
            results = judge.remove_if(visit, writer, entries, self._confirm)
        else:
            errors = writer.remove(entries)
            results = ((entry, errors.get(entry.name)) for entry in entries)
        for entry, error in results:
            if error is None or isinstance(error, Vanished):
                count_removed(visit, entry, "deleted")
            elif isinstance(error, SourceChanged):
                visit.warn(entry.name, "it changed after the scan, so it stays")
            else:
                visit.fail(entry.name, error)

    def _confirm(self, entry: Entry) -> Entry:
        if self.context.source.traits.is_object_store:
            return entry  # its ETag is the condition of the delete
        return judge.confirm_selected(self.visit, self.visit.source, entry.name)
