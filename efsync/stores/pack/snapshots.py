"""The numbered files that each say what the archive held after one run. Writing one is the commit."""

from bisect import bisect_right
from collections.abc import Sequence
from typing import NamedTuple

from efsync.core.errors import AlreadyThere
from efsync.core.model import Entry
from efsync.core.quantities import MIB
from efsync.stores.pack.index import Level, parse_levels
from efsync.stores.pack.layout import (
    SNAPSHOTS,
    WRITER,
    checked,
    compress,
    decompress,
    from_json,
    snapshot_name,
    started_at,
    to_json,
)
from efsync.stores.pack.repository import Repository

_LIMIT = 8 * MIB


class Snapshot(NamedTuple):
    number: int = 0  # its parent is the one before. 0 is the archive before its first run
    time_ns: int = 0
    writer: str = ""
    newest_writer: str = ""  # the highest id of all runs so far
    command: str = ""
    files: int = 0  # in the whole tree
    bytes: int = 0
    written: int = 0  # files, by this run
    written_bytes: int = 0
    removed: int = 0
    levels: Sequence[Level] = ()


def number_of(stored: Entry) -> int:
    return int(stored.name.partition(".")[0])


def load(repository: Repository, stored: Entry) -> Snapshot:
    try:
        found = checked([from_json(decompress(repository.read(SNAPSHOTS, stored, _LIMIT), _LIMIT))], dict)[0]
        fields = [found.get(name) for name in Snapshot._fields]
        *fields, levels = checked(fields, int, int, str, str, str, int, int, int, int, int, list)
        snapshot = Snapshot(*fields)._replace(levels=parse_levels(levels))
        if snapshot.number != number_of(stored) or not WRITER.fullmatch(snapshot.newest_writer):
            raise ValueError("it is not the snapshot that its name says")
        if started_at(snapshot.newest_writer).year > 9000:
            raise ValueError("its time is out of range")
    except ValueError as error:
        raise repository.bad_index(SNAPSHOTS, stored.name, error) from None
    return snapshot


def latest(repository: Repository, known: Snapshot | None = None) -> Snapshot:
    """`known` is one that was the latest a while ago."""
    known = known or Snapshot()
    later = repository.list(SNAPSHOTS, snapshot_name(known.number) if known.number else "")
    return load(repository, later[-1]) if later else known


def numbered(repository: Repository, number: int) -> Snapshot | None:
    stored = repository.find(SNAPSHOTS, snapshot_name(number))
    return load(repository, stored) if stored else None


def as_of(repository: Repository, moment_ns: int) -> Snapshot | None:
    """The one that was the latest at that time, unless it has been dropped."""
    stored = repository.list(SNAPSHOTS)
    count = bisect_right(stored, moment_ns, key=lambda entry: load(repository, entry).time_ns)
    return load(repository, stored[count - 1]) if count else None


def publish(repository: Repository, snapshot: Snapshot) -> Snapshot:
    """Returns the snapshot that has the number now. It is another run's if that one came first."""
    name = snapshot_name(snapshot.number)
    try:
        repository.write(SNAPSHOTS, name, compress(to_json(snapshot._asdict()) + "\n"), exclusive=True)
    except AlreadyThere:  # it may also be ours, from an attempt whose reply was lost
        return numbered(repository, snapshot.number) or latest(repository)
    return snapshot
