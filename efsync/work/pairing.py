"""Pairs the entries of one span by name, applies the filters, and says what each pair needs."""

from functools import partial

from efsync.config.options import Options
from efsync.core import hidden
from efsync.core.errors import EfsyncError
from efsync.core.model import Entry, Kind, Listing, join
from efsync.stores.base import Folder
from efsync.stores.capabilities import Staging
from efsync.stores.compare import Verdict, decide
from efsync.work.batches import pack_names
from efsync.work.context import Context, Folders, retry_recoverable
from efsync.work.outcome import Outcome
from efsync.work.sorter import Sorter
from efsync.work.transfer import Mover
from efsync.work.units import Begin, Delete, Enter, Scan

_BY_SIZE_AND_TIME = Options()


class Pairing:
    def __init__(self, context: Context, unit: Scan, folders: Folders, out: Outcome) -> None:
        self._context = context
        self._unit = unit
        self._folders = folders
        self._out = out
        self._directory = unit.directory
        self._path = unit.directory.place.path
        self._filters = context.filter.active
        self._takes_over = unit.directory.place.staged and not unit.directory.place.new
        self.sorter = Sorter(context, unit.directory, folders, out)

    def compare(self, source: Listing, destination: Listing) -> None:
        folders, only = self._folders, self._unit.only
        if only is not None:
            for name in only:
                self._compare_named(name)
            return
        news = retry_recoverable(folders, partial(folders.source.entries, source))
        olds = {
            entry.key: entry
            for entry in retry_recoverable(folders, partial(folders.destination.entries, destination))
        }
        may_exist = bool(olds) or not self._directory.place.new
        for new in news:
            old = self._counterpart(new, olds) if may_exist else None
            self._pair(new, old, source, destination)
        if len(news) < len(source.keys):
            self._spare_vanished(source, news, olds)
        if olds:
            self._extras(list(olds.values()), destination)

    def _counterpart(self, new: Entry, olds: dict[str, Entry]) -> Entry | None:
        """Takes the entry of the same name out of `olds`. One of another kind may lie in another span."""
        old = olds.pop(new.key, None)
        if old is None:
            twin = _twin_key(new)
            old = olds.pop(twin, None)
            if old is None and twin and not self._unit.span.holds(twin):
                return self._stat(self._folders.destination, new.name)
        return old

    def _stat(self, folder: Folder, name: str) -> Entry | None:
        return retry_recoverable(self._folders, partial(folder.stat, name))

    def _compare_named(self, name: str) -> None:
        context, path = self._context, join(self._path, name)
        try:
            new = self._stat(self._folders.source, name)
            inside = (self._unit.only or {}).get(name)
            if new is None or (inside and new.kind is not Kind.DIRECTORY):
                cause = "does not exist" if new is None else "is no directory"
                spaced = "; its name starts or ends with a space" * (name != name.strip())
                self._out.fail(path, f"it was named to be copied, but it {cause} in the source{spaced}")
                return
            unreachable = self._directory.place.new or self._folders.destination.why_unwritable(
                name, new, None
            )
            old = None if unreachable else self._stat(self._folders.destination, context.name_for(new))
        except (OSError, EfsyncError) as error:
            self._out.fail(path, error)
            return
        self._pair(new, old, Listing(), Listing())

    def _admits(self, entry: Entry) -> bool:
        return self._context.filter.admits(join(self._path, entry.name), entry.kind is Kind.DIRECTORY)

    def _pair(self, new: Entry, old: Entry | None, source: Listing, destination: Listing) -> None:
        if self._filters and not self._admits(new):
            self._out.left_out += 1
            return
        if old and self._takes_over and not self._is_complete(new, old):
            self._discard(old)
            old = None
        if new.kind is Kind.DIRECTORY:
            self._pair_directory(new, old, (source.details.get(new.key), destination.details.get(new.key)))
        elif old is None or old.kind is not Kind.DIRECTORY:
            self.sorter.add(new, old)
        elif self._context.job.verifying:
            self._out.differs(join(self._path, new.name), "differs", "kind")
        elif self._context.options.no_overwrite or new.problem:
            self.sorter.add(new, new if not new.problem else None)
        else:
            hints = (None, destination.details.get(old.key))
            self._out.follow.append(Enter(self._directory, None, old, hints=hints, replacement=new))

    def _pair_directory(self, new: Entry, old: Entry | None, hints: tuple[object, object]) -> None:
        context, path = self._context, join(self._path, new.name)
        only = (self._unit.only or {}).get(new.name)
        if new.is_mount and context.options.one_file_system:
            only = {}  # the mount point itself is made, as by rsync
        elif problem := new.problem or (old and old.problem):
            self._out.fail(path, problem)
            return
        if old and old.kind is not Kind.DIRECTORY and context.options.no_overwrite:
            self._out.fail(path, "the destination has a file of this name, which --no-overwrite keeps")
            return
        stages = self._unit.stages
        stage = stages.get(hidden.stage_stem(context.job.id, new.name), "") if stages else ""
        self._out.follow.append(Enter(self._directory, new, old, stage, hints, only))

    def _is_complete(self, new: Entry, old: Entry) -> bool:
        """In a stage that was taken over, only size and mtime can tell, whatever the flags."""
        if Kind.DIRECTORY in (new.kind, old.kind):
            return new.kind is old.kind and not new.problem
        try:
            new = self._folders.source.describe(new) if new.size == old.size else new
        except EfsyncError:
            return False
        return (
            decide(new, old, _BY_SIZE_AND_TIME, self._context.destination.time_resolution()) is Verdict.SAME
        )

    def _discard(self, old: Entry) -> None:
        self._out.touched_inside = True
        if isinstance(self._folders.writer, Staging):
            retry_recoverable(self._folders, partial(self._folders.writer.discard, old.name))

    def _spare_vanished(self, source: Listing, news: list[Entry], olds: dict[str, Entry]) -> None:
        for name in {key.rstrip("/") for key in source.keys} - {entry.name for entry in news}:
            if name and not hidden.is_hidden(name):
                self._out.warn(join(self._path, name), "it vanished from the source during the run")
            if not self._takes_over:
                olds.pop(name, None)
                olds.pop(name + "/", None)

    def _extras(self, olds: list[Entry], destination: Listing) -> None:
        context, out, files = self._context, self._out, []
        if not (context.options.delete or context.job.verifying or self._takes_over):
            return
        for old in olds:
            twin = _twin_key(old)
            if twin and not self._unit.span.holds(twin) and not self._directory.extra:
                other = self._stat(self._folders.source, old.name)
                if other and other.kind is not old.kind:
                    continue  # the span that holds the source's entry deals with it
            if self._takes_over:
                self._discard(old)
            elif self._filters and not self._admits(old):
                out.spared = True
            elif old.kind is Kind.DIRECTORY:
                out.follow.append(
                    Enter(self._directory, None, old, hints=(None, destination.details.get(old.key)))
                )
            elif context.job.verifying:
                out.differs(join(self._path, old.name), "extra")
            else:
                files.append(old)
        step = 1000 if not context.destination.traits.is_file_system else 64
        for start in range(0, len(files), step):
            batch = files[start : start + step]
            out.follow.append(Delete(self._directory, pack_names(batch), len(batch)))

    def has_files(self) -> bool:
        out = self._out
        return bool(self.sorter.items or out.members) or any(isinstance(unit, Begin) for unit in out.follow)

    def finish(self, own_batch: bool) -> None:
        items = self.sorter.take_own_batch() if own_batch else []
        self.sorter.flush()
        if items:
            self._out.touched_inside = True
            Mover(self._context, self._directory, self._folders, self._out).move(items)


def _twin_key(entry: Entry) -> str:
    """The key that an entry of the same name and the other kind would have."""
    return entry.key[:-1] if entry.kind is Kind.DIRECTORY else entry.name + "/"
