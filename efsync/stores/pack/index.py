"""The index: levels of rows, each sorted by path and read a block at a time.

A run adds a level with its changes. Where levels have a row for the same path, the newest counts. Levels of
like size are merged, so an archive has few of them, and a small change stays a small write.
"""

import heapq
import threading
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import accumulate, groupby
from operator import attrgetter, ge, itemgetter
from typing import Any, NamedTuple, TypeVar

from efsync.core.model import Entry
from efsync.core.quantities import KIB, MIB
from efsync.stores.pack.layout import INDEX, NAMES, checked, compress, decompress, from_json, to_json
from efsync.stores.pack.repository import Repository
from efsync.stores.pack.rows import REMOVED, Row, key_of, parse_rows

T = TypeVar("T")
_BLOCK_BYTES = 128 * KIB  # before compression
_FILE_BYTES = 8 * MIB
_BLOCK_LIMIT = 4 * MIB
_CACHED_BLOCKS = 24  # each takes about half a MiB
_MOST_LEVELS = 64
_END = "\U0010ffff" * 300  # sorts above every name


class IndexFile(NamedTuple):
    name: str
    first: str  # its first key
    size: int
    table: int  # the offset of its table of blocks, which ends the file


class Level(NamedTuple):
    rows: int
    files: Sequence[IndexFile]


def parse_levels(found: Any) -> list[Level]:
    """Raises ValueError."""
    if type(found) is not list or len(found) > _MOST_LEVELS:
        raise ValueError("it has too many levels")
    levels = []
    for rows, listed in (checked(level, int, list) for level in found):
        files = [IndexFile(*checked(file, str, str, int, int)) for file in listed]
        if not all(NAMES[INDEX].fullmatch(file.name) and file.table < file.size for file in files):
            raise ValueError("it names something that is no index file")
        _check_order([file.first for file in files])
        levels.append(Level(rows, files))
    return levels


def _check_order(keys: Sequence[str]) -> None:
    if any(map(ge, keys, keys[1:])):
        raise ValueError("its paths are out of order")


class _Table(NamedTuple):
    stored: Entry
    firsts: list[str]
    offsets: list[int]  # one more than there are blocks


class _Block(NamedTuple):
    keys: list[str]
    rows: list[Row]

    @classmethod
    def parse(cls, text: str, first: str, next_first: str) -> "_Block":
        """Raises ValueError."""
        rows = parse_rows(text.rstrip("\n").split("\n"))
        keys = [f"{row[0]}\0{row[1]}" for row in rows]
        if keys[:1] != [first]:
            raise ValueError("a block is not the one that its table describes")
        _check_order([*keys, next_first])
        return cls(keys, rows)


class Index:
    """The tree that some levels describe. Any thread may use it."""

    def __init__(self, repository: Repository, levels: Sequence[Level]) -> None:
        """The newest level comes first."""
        self.levels = levels
        self._repository = repository
        self._firsts = [[file.first for file in level.files] for level in levels]
        self._table = lru_cache(maxsize=256)(self._read_table)
        self._block = lru_cache(maxsize=_CACHED_BLOCKS)(self._read_block)
        self._lock = threading.Lock()  # so that threads do not all fetch the block that they are waiting for

    def get(self, path: str) -> Row | None:
        key = key_of(path)
        for number in range(len(self.levels)):
            for row in self._between(number, key, key):
                return None if row.kind == REMOVED else row
        return None

    def listing(self, directory: str, first: str = "", last: str = _END) -> Iterator[Row]:
        """The entries of a directory, by name, from `first` up to and including `last`."""
        rows = self.between(f"{directory}\0{first}", f"{directory}\0{last}")
        return (row for row in rows if row.name and row.kind != REMOVED)

    def between(self, low: str = "", high: str = _END) -> Iterator[Row]:
        """The newest row of each path, even if it is a removal."""
        levels = [self._between(number, low, high) for number in range(len(self.levels))]
        return newest(levels, attrgetter("key"))

    def _between(self, level: int, low: str, high: str) -> Iterator[Row]:
        for file in self.levels[level].files[_covering(self._firsts[level], low, high)]:
            with self._lock:
                firsts = self._table(file).firsts
            for number in range(len(firsts))[_covering(firsts, low, high)]:
                with self._lock:
                    keys, rows = self._block(file, number)
                yield from rows[bisect_left(keys, low) : bisect_right(keys, high)]

    def _read_table(self, file: IndexFile) -> _Table:
        repository, stored = self._repository, self._repository.find(INDEX, file.name)
        if stored is None or stored.size != file.size:
            reason = "it has the wrong size" if stored else "it is missing; was its snapshot dropped by gc?"
            raise repository.bad_index(INDEX, file.name, reason)
        try:
            found = from_json(
                decompress(repository.read(INDEX, stored, _BLOCK_LIMIT, file.table), _BLOCK_LIMIT)
            )
            blocks = [checked(block, str, int) for block in checked([found], list)[0]]
            firsts, offsets = [first for first, _ in blocks], [0, *accumulate(size for _, size in blocks)]
            _check_order(firsts)
            if firsts[:1] != [file.first] or offsets[-1] != file.table:
                raise ValueError("it is not the file that its snapshot describes")
        except ValueError as error:
            raise repository.bad_index(INDEX, file.name, error) from None
        return _Table(stored, firsts, offsets)

    def _read_block(self, file: IndexFile, number: int) -> _Block:
        stored, firsts, offsets = self._table(file)
        start, end = offsets[number : number + 2]
        data = self._repository.read(INDEX, stored, _BLOCK_LIMIT, start, end - start)
        try:
            return _Block.parse(decompress(data, _BLOCK_LIMIT), *[*firsts[number : number + 2], _END][:2])
        except ValueError as error:
            raise self._repository.bad_index(INDEX, file.name, error) from None


def _covering(firsts: list[str], low: str, high: str) -> slice:
    """Of pieces that start at these keys, those that may hold one from `low` to `high`."""
    return slice(max(0, bisect_right(firsts, low) - 1), bisect_right(firsts, high))


def newest(levels: Sequence[Iterator[T]], key: Callable[[T], str]) -> Iterator[T]:
    """Merges sorted levels. Of equal keys, that of the first level counts."""
    if len(levels) == 1:
        return levels[0]
    return (next(same) for _, same in groupby(heapq.merge(*levels, key=key), key))


Line = tuple[str, str, bool]
"""A row's key and JSON, and whether it is a removal."""


def add_level(
    repository: Repository, levels: Sequence[Level], lines: Iterator[Line], count: int, names: Iterator[str]
) -> list[Level]:
    """Writes about `count` sorted rows on top of `levels`, and returns the levels of the result."""
    merged = 0
    while merged < len(levels) and levels[merged].rows <= 2 * count:
        count += levels[merged].rows
        merged += 1
    if merged:
        older = Index(repository, levels[:merged]).between()
        lines = newest([lines, ((row.key, row.line(), row.kind == REMOVED) for row in older)], itemgetter(0))
    if merged == len(levels):  # nothing is left for a removal to hide
        lines = (line for line in lines if not line[2])
    level = _write_level(repository, lines, names)
    return [level] * bool(level.rows) + list(levels[merged:])


def _write_level(repository: Repository, lines: Iterable[Line], names: Iterator[str]) -> Level:
    files: list[IndexFile] = []
    data, table, rows = bytearray(), list[tuple[str, int]](), 0

    def end_file() -> None:
        name, whole = next(names), data + compress(to_json(table) + "\n")
        repository.write(INDEX, name, whole)
        files.append(IndexFile(name, table[0][0], len(whole), len(data)))
        data.clear()
        table.clear()

    for first, texts in _blocks(lines):
        block = compress("\n".join(texts) + "\n")
        data += block
        table.append((first, len(block)))
        rows += len(texts)
        if len(data) >= _FILE_BYTES or len(table) * len(first) > _BLOCK_LIMIT // 16:
            end_file()
    if table:
        end_file()
    return Level(rows, files)


def _blocks(lines: Iterable[Line]) -> Iterator[tuple[str, list[str]]]:
    first, texts, size = "", list[str](), 0
    for key, text, _ in lines:
        if not texts:
            first = key
        texts.append(text)
        size += len(text)
        if size >= _BLOCK_BYTES:
            yield first, texts
            texts, size = [], 0
    if texts:
        yield first, texts
