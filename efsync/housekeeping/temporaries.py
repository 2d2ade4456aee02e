"""Finds efsync's hidden temporaries below a path, and removes the stale ones."""

import os
import stat
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

from efsync.config.locations import Location
from efsync.core import hidden
from efsync.core.errors import ItemError, SourceNotFoundError, Vanished
from efsync.core.events import Temporary
from efsync.core.model import SECOND, WHOLE, Kind, Listing, Place, join
from efsync.core.quantities import format_duration
from efsync.housekeeping.ledger import Ledger
from efsync.journal.journal import Journal
from efsync.stores.base import Remarks
from efsync.stores.context import StoreContext
from efsync.stores.posix import names
from efsync.stores.posix.store import PosixStore

_THREADS = 16


class TemporaryCollector:
    def __init__(self, journal: Journal, older_than: float, ledger: Ledger) -> None:
        self._journal = journal
        self._older_than = older_than
        self._ledger = ledger

    def below(self, location: Location) -> None:
        with closing(PosixStore(location, StoreContext(), False, None)) as store:
            root = store.inspect()
            if root is None or root.kind is not Kind.DIRECTORY:
                raise SourceNotFoundError(f"{location} is no directory; check the path")
            for path, listing in self._walk(store, ""):
                for name in listing.hidden:
                    try:
                        self._judge(store, path, name)
                    except FileNotFoundError:
                        continue  # its job has just published it
                    except OSError as error:
                        self._ledger.fail(join(path, name), error)

    def _walk(self, store: PosixStore, top: str) -> Iterator[tuple[str, Listing]]:
        def scan(path: str) -> Listing | OSError:
            try:
                with store.folder(Place(path, path), Remarks()) as folder:
                    return folder.scan(WHOLE)
            except Vanished:
                return Listing()
            except OSError as error:
                return error

        level = [top]
        with ThreadPoolExecutor(_THREADS if store.traits.waits else 1) as pool:
            while level:
                paths, level = level, []
                for path, listing in zip(paths, pool.map(scan, paths), strict=True):
                    if isinstance(listing, OSError):
                        self._ledger.fail(path or ".", listing)
                        continue
                    level += [join(path, key[:-1]) for key in listing.keys if key[-1] == "/"]
                    yield path, listing

    def _survey(self, store: PosixStore, path: str, info: os.stat_result) -> tuple[int | None, int]:
        """The newest ctime, or None if some of it could not be read, and the bytes on disk."""
        found, failed = [info], self._ledger.result.failed
        for inner, listing in self._walk(store, path) if stat.S_ISDIR(info.st_mode) else ():
            with store.folder(Place(inner, inner), Remarks()) as folder:
                inside = (names.lstat(folder.fd, key.rstrip("/")) for key in (*listing.keys, *listing.hidden))
                found += filter(None, inside)
        size = sum(min(each.st_size, each.st_blocks * 512) for each in found if stat.S_ISREG(each.st_mode))
        return max(each.st_ctime_ns for each in found) if failed == self._ledger.result.failed else None, size

    def _judge(self, store: PosixStore, directory: str, name: str) -> None:
        path, tag = join(directory, name), hidden.job_tag(name)
        job = next((job.id for job in self._journal.jobs() if job.id.startswith(tag)), None)
        lock = self._journal.lock(job or tag)
        try:
            running = bool(job) and (
                lock.is_held() if self._ledger.dry_run else not lock.acquire(patient=False)
            )
            with store.folder(Place(directory, directory), Remarks()) as folder:
                info = os.lstat(name, dir_fd=folder.fd)
                newest, size = self._survey(store, path, info)
                idle = None if newest is None else max(0.0, time.time() - newest / SECOND)
                stale = not running and idle is not None and idle >= self._older_than
                if stale and not self._ledger.dry_run:
                    # Under another name first, so that no run takes over or publishes half of it.
                    doomed = hidden.temporary_name(tag)
                    names.rename(folder.fd, name, doomed, info.st_ino)
                    names.remove_tree(folder.fd, doomed)
        except ItemError as error:
            self._ledger.fail(path, error)
            return
        finally:
            lock.release()
        age = "its age is unknown" if idle is None else f"idle for {format_duration(idle)}"
        self._ledger.add(
            Temporary("removed" if stale else "kept", path, "its job is running" if running else age, size)
        )
