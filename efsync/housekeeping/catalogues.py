"""The catalogues of --incremental, for status and gc."""

import os
import time
from contextlib import suppress

from efsync.core.events import CatalogueStatus, Temporary
from efsync.core.quantities import format_duration
from efsync.housekeeping.ledger import Ledger
from efsync.journal.catalogue import About, CatalogueFile


def statuses(state_directory: str) -> list[CatalogueStatus]:
    found = []
    for file in CatalogueFile.all_in(state_directory):
        with suppress(FileNotFoundError):
            info, about = os.stat(file.path), file.about() or About("", "", "")
            idle = 0.0 if file.lock.is_held() else round(max(0.0, time.time() - info.st_mtime), 3)
            found.append(CatalogueStatus(file.name, *about[:3], about.files, info.st_size, idle))
    return found


def collect(state_directory: str, older_than: float, ledger: Ledger) -> None:
    for file in CatalogueFile.all_in(state_directory):
        try:
            if not file.lock.acquire(patient=False):
                continue
            info = os.stat(file.path)
            if (idle := time.time() - info.st_mtime) >= older_than:
                if not ledger.dry_run:
                    file.remove()
                reason = f"a catalogue, idle for {format_duration(idle)}"
                ledger.add(Temporary("removed", file.path, reason, info.st_size))
        except OSError as error:
            ledger.fail(file.path, error)
        finally:
            file.lock.release()
