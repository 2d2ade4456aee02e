"""Unfinished jobs and their open large transfers. The destination itself is the record of the rest."""

import json
import os
import time
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Self, TypedDict

from efsync.core.errors import FatalError
from efsync.core.model import OpenTransfer, PartRecord
from efsync.journal.database import Database, state_directory
from efsync.journal.history import History
from efsync.journal.locks import JobLock


class Settings(TypedDict, total=False):
    """A stored format: what a later `--resume` needs of a job. A stream, or an older release, has fewer keys."""

    command: str
    options: dict[str, Any]  # those that differ from their defaults
    mounts: list[str]  # the fingerprints of what was mounted at the source and the destination
    service: str  # the destination's endpoint
    single: bool  # the source is one file
    names: list[str]  # of the sources, if the job's source is only the directory that holds them
    wildcard: str  # or the pattern that they match
    batch: str  # the same for all jobs of one command with several sources
    obstacle: str  # why it cannot be resumed without its own command
    clearing: bool  # a move has begun to remove its sources


class JobRecord(NamedTuple):
    id: str
    source: str
    destination: str
    settings: Settings
    updated: float = 0.0
    bytes_done: int = 0
    overwritten_by: str | None = None
    failed: int = 0  # the failures of its last run, if that ran to its end
    files_done: int = 0
    files_total: int | None = None  # None until the scan has ended
    bytes_total: int | None = None

    @property
    def command(self) -> str:
        return self.settings.get("command", "copy")


class TransferRecord(NamedTuple):
    id: int
    path: str  # in the destination, relative to the job's root
    started: float
    version: str
    partial: OpenTransfer | None  # None is an intent: its outcome is unknown


class Journal:
    def __init__(self, directory: str | None, warn: Callable[[str], None], create: bool = True) -> None:
        self.database = Database(state_directory(directory), warn, create)
        self.history = History(self.database)

    @classmethod
    def existing(cls, directory: str | None) -> Self:
        """For commands that are about the journal: one that cannot be read is an error."""
        journal = cls(directory, lambda message: None, create=False)
        journal.insist()
        return journal

    def insist(self) -> None:
        if self.database.problem:
            raise FatalError(f"{self.database.problem}. `efsync gc s3://BUCKET` finds uploads without it")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.database.close()

    def lock(self, job: str) -> JobLock:
        return JobLock(self.database.directory, job)

    def has_job(self, job: str) -> bool:
        return bool(self.database.read("SELECT 1 FROM jobs WHERE id = ?", job))

    def jobs(self, except_batch: str | None = None) -> list[JobRecord]:
        """A batch may have thousands of jobs, so none of them should have to read all the others."""
        rows = self.database.read(
            f"SELECT {', '.join(JobRecord._fields)} FROM jobs "
            "WHERE ?1 IS NULL OR json_extract(settings, '$.batch') IS NOT ?1 ORDER BY updated",
            except_batch,
        )
        text = os.fsdecode
        try:
            return [
                JobRecord(
                    job, text(src), text(dst), json.loads(settings), updated, done, by and text(by), *rest
                )
                for job, src, dst, settings, updated, done, by, *rest in rows
            ]
        except (ValueError, TypeError) as error:
            self.database.give_up(error)
            return []

    def start_job(self, job: JobRecord) -> None:
        self.queue_job(job)
        if "command" in job.settings:  # a stream has none, and no history
            self.history.begin_run(job.id, job.command, job.source, job.destination)

    def queue_job(self, job: JobRecord) -> None:
        """Makes a job known that has not begun, so that `--resume` finds it."""
        row = (
            job.id,
            os.fsencode(job.source),
            os.fsencode(job.destination),
            json.dumps(job.settings),
            time.time(),
        )
        self.database.write(
            (
                "INSERT INTO jobs (id, source, destination, settings, updated) VALUES (?, ?, ?, ?, ?) "
                "ON CONFLICT (id) DO UPDATE SET settings = excluded.settings, updated = excluded.updated, "
                "overwritten_by = NULL",
                [row],
            )
        )

    def mark_overwritten(self, jobs: Sequence[str], by_source: str) -> None:
        rows = [(os.fsencode(by_source), job) for job in jobs]
        self.database.write(("UPDATE jobs SET overwritten_by = ? WHERE id = ?", rows))

    def record_progress(
        self,
        job: str,
        bytes_done: int,
        parts: Sequence[tuple[int, PartRecord]] = (),
        totals: tuple[int, int | None, int | None] | None = None,
    ) -> None:
        """Each part is given with its transfer's id, and must already be safe in the destination.

        `totals` are the job's files_done, files_total and bytes_total.
        """
        rows = [
            (row, part.number, part.size, part.etag, json.dumps([part.crc, part.sums])) for row, part in parts
        ]
        self.database.write(
            ("INSERT OR REPLACE INTO parts VALUES (?, ?, ?, ?, ?)", rows),
            ("UPDATE jobs SET updated = ?, bytes_done = ? WHERE id = ?", [(time.time(), bytes_done, job)]),
            (
                "UPDATE jobs SET files_done = ?, files_total = ?, bytes_total = ? WHERE id = ?",
                [(*totals, job)] if totals else [],
            ),
        )

    def drop_job(self, job: str) -> None:
        """Unless it still has open transfers: those must stay findable."""
        query = "DELETE FROM jobs WHERE id = ?1 AND NOT EXISTS (SELECT 1 FROM transfers WHERE job = ?1)"
        self.database.write(
            ("DELETE FROM failures WHERE job = ?", [(job,)]),
            (
                "UPDATE jobs SET failed = 0, unflushed_since = NULL, unflushed_in = NULL WHERE id = ?",
                [(job,)],
            ),
            (query, [(job,)]),
        )

    def transfers(self, job: str) -> list[TransferRecord]:
        rows = self.database.read(
            "SELECT id, path, started, version, token, size, part_size, algorithm, deadline "
            "FROM transfers WHERE job = ? ORDER BY id",
            job,
        )
        return [
            TransferRecord(
                row, os.fsdecode(path), started, version or "", OpenTransfer(*rest) if rest[0] else None
            )
            for row, path, started, version, *rest in rows
        ]

    def parts(self, transfer: int) -> list[PartRecord]:
        found = []
        query = "SELECT number, size, etag, crcs FROM parts WHERE transfer = ?"
        for number, size, etag, crcs in self.database.read(query, transfer):
            try:
                crc, sums = json.loads(crcs)
                found.append(PartRecord(number, size, etag, crc, tuple((a, b, c) for a, b, c in sums)))
            except (ValueError, TypeError):
                continue  # it is sent again
        return found

    def intend(self, job: str, path: str) -> int:
        """Call before a transfer is begun, so that a lost reply cannot leak it. Returns its id."""
        query = "INSERT INTO transfers (job, path, started) VALUES (?, ?, ?)"
        return self.database.write((query, [(job, os.fsencode(path), time.time())]), durable=True)

    def record_begun(self, transfer: int, version: str, partial: OpenTransfer) -> None:
        query = (
            "UPDATE transfers SET version = ?, token = ?, size = ?, part_size = ?, algorithm = ?, deadline = ? "
            "WHERE id = ?"
        )
        self.database.write((query, [(version, *partial, transfer)]), durable=True)

    def drop_transfer(self, transfer: int) -> None:
        self.database.write(
            ("DELETE FROM parts WHERE transfer = ?", [(transfer,)]),
            ("DELETE FROM transfers WHERE id = ?", [(transfer,)]),
        )
