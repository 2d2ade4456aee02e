"""Finds the hidden files and directories that unfinished copies left, and removes the stale ones."""

import os
import stat
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

from efsync.config.locations import PATH, Location, parse_location
from efsync.core import hidden
from efsync.core.errors import EfsyncError, ItemError, SourceNotFoundError, Vanished
from efsync.core.events import Temporary
from efsync.core.model import SECOND, WHOLE, Kind, Listing, Place, join
from efsync.core.quantities import format_duration
from efsync.host.mounts import same_mount
from efsync.housekeeping.ledger import Ledger
from efsync.journal.journal import JobRecord, Journal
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
        self._shown_root = ""  # goes before each reported path when the user named no directory

    def below(self, location: Location) -> None:
        """Collects every job's temporaries, also those of other hosts."""
        with closing(PosixStore(location, StoreContext(), False, None)) as store:
            if not _is_directory(store):
                raise SourceNotFoundError(f"{location} is no directory; check the path")
            for directory, listing in self._walk(store, ""):
                for name in listing.hidden:
                    self._collect(store, directory, name)

    def in_journal(self) -> None:
        """Collects the temporaries of the journal's stopped jobs, each below its own destination."""
        for job in self._journal.jobs():
            if parse_location(job.destination).scheme == PATH and not self._journal.lock(job.id).is_held():
                try:
                    self._of_job(job)
                except EfsyncError as error:
                    self._ledger.fail(job.destination, error)

    def _of_job(self, job: JobRecord) -> None:
        single = bool(job.settings.get("single"))  # The destination is one file, not a directory.
        root = self._shown_root = os.path.dirname(job.destination) if single else job.destination
        with closing(PosixStore(parse_location(root), StoreContext(), False, None)) as store:
            mounts = job.settings.get("mounts")  # a stream's job has none
            if mounts and not same_mount(mounts[1], store.identity().mount):
                self._ledger.warn(f"{root} was not searched: job {job.id} wrote to another file system there")
            elif _is_directory(store):
                for directory, listing in self._walk(store, "", recursive=not single):
                    for name in listing.hidden:
                        if hidden.belongs_to(name, job.id):
                            self._collect(store, directory, name)

    def _walk(self, store: PosixStore, top: str, recursive: bool = True) -> Iterator[tuple[str, Listing]]:
        def scan(path: str) -> Listing | OSError:
            try:
                with store.folder(Place(path, path), Remarks()) as folder:
                    return folder.scan(WHOLE)
            except Vanished:
                return Listing()
            except OSError as error:
                return error

        level = [top]
        with ThreadPoolExecutor(_THREADS if store.traits.crosses_network else 1) as pool:
            while level:
                paths, level = level, []
                for path, listing in zip(paths, pool.map(scan, paths), strict=True):
                    if isinstance(listing, OSError):
                        self._ledger.fail(os.path.join(self._shown_root, path) or ".", listing)
                        continue
                    level += [join(path, key[:-1]) for key in listing.keys if recursive and key[-1] == "/"]
                    yield path, listing

    def _survey(self, store: PosixStore, path: str, info: os.stat_result) -> tuple[float | None, int]:
        """Seconds since anything in it changed (None if part of it is unreadable), and its bytes on disk."""
        found, failed = [info], self._ledger.result.failed
        for inner, listing in self._walk(store, path) if stat.S_ISDIR(info.st_mode) else ():
            with store.folder(Place(inner, inner), Remarks()) as folder:
                inside = (names.lstat(folder.fd, key.rstrip("/")) for key in (*listing.keys, *listing.hidden))
                found += filter(None, inside)
        size = sum(min(each.st_size, each.st_blocks * 512) for each in found if stat.S_ISREG(each.st_mode))
        # The ctime, because a copy gives each file its source's mtime.
        idle = max(0.0, time.time() - max(each.st_ctime_ns for each in found) / SECOND)
        return idle if failed == self._ledger.result.failed else None, size

    def _collect(self, store: PosixStore, directory: str, name: str) -> None:
        path, tag = join(directory, name), hidden.job_tag(name)
        shown = os.path.join(self._shown_root, path)
        job = next((job.id for job in self._journal.jobs() if job.id.startswith(tag)), None)
        lock = self._journal.lock(job or tag)
        try:
            # Holding the job's lock keeps it from resuming while its files are removed.
            running = bool(job) and (
                lock.is_held() if self._ledger.dry_run else not lock.acquire(patient=False)
            )
            with store.folder(Place(directory, directory), Remarks()) as folder:
                info = os.lstat(name, dir_fd=folder.fd)
                idle, size = self._survey(store, path, info)
                stale = not running and idle is not None and idle >= self._older_than
                if stale and not self._ledger.dry_run:
                    # Rename it first, so that no run can take over or publish a half-removed directory.
                    doomed = hidden.temporary_name(tag)
                    names.rename(folder.fd, name, doomed, info.st_ino)
                    names.remove_tree(folder.fd, doomed)
        except FileNotFoundError:
            return  # Its job has just published it.
        except (OSError, ItemError) as error:
            self._ledger.fail(shown, error)
            return
        finally:
            lock.release()
        age = "its age is unknown" if idle is None else f"idle for {format_duration(idle)}"
        self._ledger.add(
            Temporary("removed" if stale else "kept", shown, "its job is running" if running else age, size)
        )


def _is_directory(store: PosixStore) -> bool:
    root = store.inspect()
    return root is not None and root.kind is Kind.DIRECTORY
