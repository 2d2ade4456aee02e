"""How runs ended: the last ones in brief, and the files that each unfinished job failed on."""

import os
import time
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from efsync.core.events import Failure
from efsync.journal.database import Database

MAX_RUNS = 100
MAX_FAILURES = 100_000  # of one job
WHOLE_JOB = "."  # as the path of a failure


class RunRecord(NamedTuple):
    job: str
    command: str
    source: str
    destination: str
    started: float
    ended: float | None  # None if it is running or was killed
    outcome: str | None  # done, failed or interrupted
    copied: int
    failed: int
    bytes: int


class History:
    def __init__(self, database: Database) -> None:
        self._database = database

    def begin_run(self, job: str, command: str, source: str, destination: str) -> None:
        row = job, command, os.fsencode(source), os.fsencode(destination), time.time()
        self._database.write(
            ("INSERT INTO runs (job, command, source, destination, started) VALUES (?, ?, ?, ?, ?)", [row]),
            ("DELETE FROM runs WHERE id <= (SELECT max(id) FROM runs) - ?", [(MAX_RUNS,)]),
        )

    def end_run(self, job: str, outcome: str, copied: int, failed: int, size: int) -> None:
        query = (
            "UPDATE runs SET ended = ?, outcome = ?, copied = ?, failed = ?, bytes = ? "
            "WHERE id = (SELECT max(id) FROM runs WHERE job = ?)"
        )
        self._database.write((query, [(time.time(), outcome, copied, failed, size, job)]))

    def runs(self) -> list[RunRecord]:
        """The oldest first."""
        rows = self._database.read(f"SELECT {', '.join(RunRecord._fields)} FROM runs ORDER BY id")
        return [
            RunRecord(job, command, os.fsdecode(source), os.fsdecode(destination), *rest)
            for job, command, source, destination, *rest in rows
        ]

    def set_failures(self, job: str, count: int, failures: Sequence[Failure]) -> None:
        """Replaces the job's list. With a `count` of 0, the job no longer counts as failed."""
        if len(failures) > MAX_FAILURES:
            rest = Failure(f"and {len(failures) - MAX_FAILURES:,} more")
            failures = [*failures[:MAX_FAILURES], rest]
        rows: Iterable[Sequence[object]] = (
            (job, os.fsencode(each.path or WHOLE_JOB), each.message.encode(errors="backslashreplace"))
            for each in failures
        )
        self._database.write(
            ("DELETE FROM failures WHERE job = ?", [(job,)]),
            ("INSERT OR IGNORE INTO failures VALUES (?, ?, ?)", rows),
            ("UPDATE jobs SET failed = ? WHERE id = ?", [(count, job)]),
        )

    def failures(self, job: str) -> list[Failure]:
        rows = self._database.read("SELECT path, message FROM failures WHERE job = ? ORDER BY path", job)
        return [Failure(message.decode(errors="replace"), os.fsdecode(path)) for path, message in rows]
