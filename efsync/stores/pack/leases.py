"""What a run keeps in writers/ until it commits: a lease that holds gc off, and the rows of its packs."""

import os
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import NamedTuple

from efsync.core.errors import FatalError
from efsync.core.model import SECOND, Entry
from efsync.core.quantities import MIB
from efsync.host.limits import boot_id
from efsync.stores.pack.layout import WRITERS, checked, compress, decompress, from_json, to_json, writer_of
from efsync.stores.pack.repository import Repository
from efsync.stores.pack.rows import Row, parse_rows

RENEW_SECONDS = 300
_SILENT_SECONDS = 3600  # after this long, even a run that waited out an outage would have renewed its lease
_ROWS_LIMIT = 256 * MIB


class Lease(NamedTuple):
    writer: str
    job: str
    base: int  # the number of the snapshot that the run started from
    inherited: list[str]  # earlier runs of the job, whose packs it may use
    host: str
    pid: int
    renewed_ns: int

    @property
    def idle_seconds(self) -> float:
        return (time.time_ns() - self.renewed_ns) / SECOND

    @property
    def has_died(self) -> bool:
        """True only where this host can see that the run is over."""
        if not self.pid:  # it said so itself
            return True
        if not self.host or self.host != this_host():
            return False
        try:
            os.kill(self.pid, 0)
        except (PermissionError, OverflowError):
            return False
        except ProcessLookupError:
            return True
        return False

    @property
    def may_be_running(self) -> bool:
        return not self.has_died and self.idle_seconds < _SILENT_SECONDS


def this_host() -> str:
    """Names the set of processes in which a pid means one process."""
    with suppress(OSError):
        return boot_id() and f"{boot_id()} {os.stat('/proc/self/ns/pid').st_ino}"
    return ""


def write_lease(repository: Repository, lease: Lease) -> None:
    text = to_json(lease._replace(renewed_ns=time.time_ns())._asdict())
    repository.write(WRITERS, f"{lease.writer}.json.gz", compress(text + "\n"))


def read_leases(repository: Repository, listed: Sequence[Entry]) -> list[Lease]:
    leases = (_read_lease(repository, entry) for entry in listed if entry.name.endswith(".json.gz"))
    return [lease for lease in leases if lease]


def _read_lease(repository: Repository, stored: Entry) -> Lease | None:
    """None if its run has ended since the listing. One that cannot be read protects all that it might."""
    writer = writer_of(stored.name)
    try:
        found = checked([from_json(decompress(repository.read(WRITERS, stored, MIB), MIB))], dict)[0]
        lease = Lease(
            *checked([found.get(name) for name in Lease._fields], str, str, int, list, str, int, int)
        )
        checked(lease.inherited, *[str] * len(lease.inherited))
        return lease._replace(writer=writer)
    except (ValueError, FatalError):
        now = repository.find(WRITERS, stored.name)
        if now and now.etag != stored.etag:  # it was renewed just now
            return _read_lease(repository, now)
        return Lease(writer, "", 0, [], "", -1, now.mtime_ns) if now else None


def write_rows(repository: Repository, writer: str, lines: Iterable[str]) -> None:
    """Call before writing the pack. A pack that is finished can then always be used again."""
    repository.write(WRITERS, f"{writer}.{os.urandom(8).hex()}.rows.gz", compress("\n".join(lines) + "\n"))


def read_rows(repository: Repository, stored: Entry) -> list[Row]:
    """Empty if the file is unusable, which only means that its pack is sent again."""
    with suppress(ValueError, FatalError):
        return parse_rows(
            decompress(repository.read(WRITERS, stored, _ROWS_LIMIT), _ROWS_LIMIT).split("\n")[:-1]
        )
    return []
