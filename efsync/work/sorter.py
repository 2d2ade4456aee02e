"""Sorts the files of one directory into skipped, to check, to mend and to copy, and batches them."""

from collections.abc import Iterator, Sequence
from typing import TypeVar

from efsync.core.model import Entry, Kind, Times, join
from efsync.core.quantities import KIB
from efsync.stores.compare import Verdict, decide
from efsync.work.batches import Item, pack_items
from efsync.work.context import Context, Folders
from efsync.work.outcome import Outcome
from efsync.work.units import Begin, Check, Directory, Member, Pair, Transfer

T = TypeVar("T", Item, Pair)
_SMALL = 128 * KIB


def origin_scope(context: Context, path: str) -> str:
    """Notes here say which version of an object a file was made from.

    An object with no stored mtime can be overwritten within the second, and then only its ETag tells.
    """
    return f"origin {context.job.destination_address}/{path}"


class Sorter:
    def __init__(self, context: Context, directory: Directory, folders: Folders, out: Outcome) -> None:
        self._context = context
        self._directory = directory
        self._destination = folders.destination
        self._out = out
        self._traits = context.destination.traits
        self._resolution = context.destination.time_resolution()
        self.items: list[Item] = []
        self._unsettled: list[Pair] = []

    def _path(self, entry: Entry) -> str:
        return join(self._directory.place.path, entry.name)

    def add(self, new: Entry, old: Entry | None) -> None:
        """`old` is no directory."""
        context, out = self._context, self._out
        out.found_files += 1
        if new.kind is not Kind.FILE and not self._is_kept(new):
            return
        problem = new.problem or self._directory.refusal or (old and old.problem)
        if problem := problem or self._destination.why_unwritable(context.job.renamed or new.name, new, None):
            out.fail(self._path(new), problem)
        elif old is None and new.links == 1 and not context.job.verifying:
            self.copy(new, None)
        elif not context.job.verifying:
            self.settle(new, old, Verdict.COPY if old is None else self.verdict(new, old))
        elif old is None:
            out.differs(self._path(new), "missing")
        else:
            out.found_bytes += new.size
            self._unsettled.append((new, old))

    def _is_kept(self, new: Entry) -> bool:
        if self._traits.is_file_system or (new.kind is Kind.SYMLINK and self._traits.keeps_symlinks):
            return True
        kind = (
            "symlinks; --follow-symlinks copies their targets"
            if new.kind is Kind.SYMLINK
            else "special files"
        )
        self._out.warn(self._path(new), f"skipped: the destination keeps no {kind}")
        self._out.skipped += 1
        return False

    def verdict(self, new: Entry, old: Entry) -> Verdict:
        context = self._context
        verdict = decide(new, old, context.options, self._resolution)
        if verdict is Verdict.SAME and new.times is Times.UPLOADED and not context.options.size_only:
            notes = context.stores.recall(origin_scope(context, self._directory.place.path), [new.name])
            if notes.get(new.name, new.etag) != new.etag:
                return Verdict.COPY
        return verdict

    def settle(self, new: Entry, old: Entry | None, verdict: Verdict) -> None:
        if verdict is Verdict.KEEP:
            self._out.skipped += 1
            return
        if verdict is Verdict.DESCRIBE or verdict is Verdict.READ:
            self._unsettled.append((new, old))
            return
        if verdict is Verdict.SAME and old and self._context.options.size_only:
            new = new._replace(mtime_ns=old.mtime_ns)  # the content is unproven, so the time must not vouch
        if new.links > 1 and self._traits.is_file_system:
            self._out.members.append(Member(self._directory, new, old, verdict))
        elif verdict is Verdict.COPY:
            self.copy(new, old)
        elif old and self._destination.differences(new, old):
            self.items.append((new, old, True))
        else:
            self._out.skipped += 1

    def copy(self, new: Entry, old: Entry | None) -> None:
        context = self._context
        self._out.found_bytes += new.size
        if new.size > context.threshold and new.kind is Kind.FILE and not context.reads_only:
            self._out.follow.append(Begin(self._directory, new))
        else:
            self.items.append((new, old, False))

    def take_own_batch(self) -> list[Item]:
        """The items, if they are too few to be worth a trip through the orchestrator."""
        context, items = self._context, self.items
        most, size = context.batch_limits(len(items))
        if not context.reads_only:
            if len(items) > most or context.options.bwlimit or (context.waits and self._out.follow):
                return []
            if sum(item[0].size for item in items) > (size // 16 if context.waits else size):
                return []
        self.items = []
        return items

    def flush(self) -> None:
        context, follow = self._context, self._out.follow
        for batch, size in self._batches(self._fan_out(self.items)):
            memory = context.memory_for(max(item[0].size for item in batch))
            follow.append(Transfer(self._directory, pack_items(batch), len(batch), size, memory))
        reads = context.job.verifying or context.options.checksum
        buffers = context.source.traits.read_buffer + context.destination.traits.read_buffer
        for pairs, size in self._batches(self._unsettled, by_size=reads):
            follow.append(Check(self._directory, pairs, size * reads, min(2 * size, buffers) * reads))

    def _fan_out(self, items: list[Item]) -> list[Item]:
        """Batches the small files that can be fetched side by side, and returns the others."""
        width = self._context.fan_out() if items else 1
        if width == 1:
            return items
        small = [item for item in items if item[0].size <= _SMALL and not item[2]]
        for start in range(0, len(small), width):
            batch = small[start : start + width]
            size = sum(item[0].size for item in batch)
            self._out.follow.append(
                Transfer(self._directory, pack_items(batch), len(batch), size, size, True)
            )
        return [item for item in items if item[0].size > _SMALL or item[2]]

    def _batches(self, rows: Sequence[T], by_size: bool = True) -> Iterator[tuple[list[T], int]]:
        most, limit = self._context.batch_limits(len(rows))
        batch: list[T] = []
        size = 0
        for row in rows:
            length = row[0].size if by_size and row[-1] is not True else 0
            if batch and (len(batch) == most or size + length > limit):
                yield batch, size
                batch, size = [], 0
            batch.append(row)
            size += length
        if batch:
            yield batch, size
