"""Finds stale multipart uploads, in the journal or in a bucket, and aborts them."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from typing import NamedTuple

from efsync.config.locations import S3, parse_location
from efsync.config.options import Options
from efsync.core.errors import Denied, EfsyncError, FatalError, ItemError
from efsync.core.events import Upload
from efsync.core.model import NAMELESS
from efsync.core.quantities import format_duration
from efsync.housekeeping.jobs import job_store, options_of, source_has_changed
from efsync.housekeeping.ledger import Ledger
from efsync.housekeeping.prices import monthly_storage_cost
from efsync.journal.journal import JobRecord, Journal, TransferRecord
from efsync.stores.base import Remarks
from efsync.stores.s3 import uploads
from efsync.stores.s3.client import Client
from efsync.stores.s3.store import S3Store

_THREADS = 16


class _Candidate(NamedTuple):
    key: str
    upload_id: str
    initiated: float | None
    job: JobRecord | None = None
    row: TransferRecord | None = None
    running: bool = False


class UploadCollector:
    def __init__(self, journal: Journal, options: Options, older_than: float, ledger: Ledger) -> None:
        self._journal = journal
        self._options = options
        self._older_than = older_than
        self._ledger = ledger

    def _is_running(self, job: JobRecord, locks: ExitStack) -> bool:
        """If not, its lock is held from now on, so that it cannot resume what is being aborted."""
        lock = self._journal.lock(job.id)
        if self._ledger.dry_run:
            return lock.is_held()
        locks.callback(lock.release)
        try:
            return not lock.acquire(patient=False)
        except OSError:
            return lock.is_held()

    def _upload_jobs(self) -> list[JobRecord]:
        jobs = [job for job in self._journal.jobs() if parse_location(job.destination).scheme == S3]
        return [job for job in jobs if self._journal.transfers(job.id)]

    def in_journal(self) -> None:
        for job in self._upload_jobs():
            try:
                with ExitStack() as locks:
                    running = self._is_running(job, locks)
                    with closing(job_store(job, options_of(job, self._options), False)) as store:
                        assert isinstance(store, S3Store)
                        self._collect_job(store, job, running)
            except EfsyncError as error:
                self._ledger.fail(job.destination, error)

    def _collect_job(self, store: S3Store, job: JobRecord, running: bool) -> None:
        found, remarks = [], Remarks()
        for row in self._journal.transfers(job.id):
            key = _key_of(store.prefix, row)
            if row.partial:
                found.append(_Candidate(key, row.partial.token, row.started, job, row, running))
            elif not running and not self._ledger.dry_run:
                uploads.abort_unrecorded(store.client, key, row.started, remarks)
                self._forget(job, row)
        for warning in remarks.warnings.values():
            self._ledger.warn(warning)
        self._judge_all(store.client, found)

    def in_bucket(self, store: S3Store) -> None:
        try:
            listed = uploads.uploads_below(store.client, store.prefix)
            if not listed and store.location.path != store.prefix:  # TARGET may be the very key of an upload
                listed = uploads.uploads_of(store.client, store.location.path)
        except ItemError as error:
            need = " (s3:ListBucketMultipartUploads)" * isinstance(error, Denied)
            raise FatalError(f"cannot list the uploads in {store.location}{need}: {error}") from None
        with ExitStack() as locks:
            journalled = list(self._journalled(store.location.bucket, locks))
            self._judge_all(store.client, [_with_owner(upload, journalled) for upload in listed])

    def _journalled(self, bucket: str, locks: ExitStack) -> Iterator[_Candidate]:
        """The journal's uploads to a bucket. A running job's has no id while it is being created."""
        for job in self._upload_jobs():
            target = parse_location(job.destination)
            if target.bucket != bucket:
                continue
            running, prefix = self._is_running(job, locks), target.path[: target.path.rfind("/") + 1]
            for row in self._journal.transfers(job.id):
                if row.partial or running:
                    upload_id = row.partial.token if row.partial else ""
                    yield _Candidate(_key_of(prefix, row), upload_id, row.started, job, row, running)

    def _judge_all(self, client: Client, candidates: list[_Candidate]) -> None:
        pool = ThreadPoolExecutor(_THREADS)
        try:
            for candidate, verdict in [(each, pool.submit(self._judge, client, each)) for each in candidates]:
                try:
                    event = verdict.result()
                except ItemError as error:
                    self._ledger.fail(f"s3://{client.endpoint.bucket}/{candidate.key}", error)
                    continue
                if event:
                    self._ledger.add(event)
                job, row, gone = candidate.job, candidate.row, event is None or event.action == "aborted"
                if gone and job and row and not (self._ledger.dry_run or candidate.running):
                    self._forget(job, row)
        finally:
            pool.shutdown(cancel_futures=True)

    def _forget(self, job: JobRecord, row: TransferRecord) -> None:
        self._journal.drop_transfer(row.id)
        if job.settings.get("single"):  # a tree's job has other files to finish
            self._journal.drop_job(job.id)

    def _judge(self, client: Client, upload: _Candidate) -> Upload | None:
        """None if it no longer exists."""
        parts = uploads.list_parts(client, upload.key, upload.upload_id)
        if parts is None:
            return None
        last_activity = parts.newest if parts.records else upload.initiated
        if upload.running:
            stale, reason = False, "its job is running"
        elif upload.job and upload.job.source == "-":
            stale, reason = True, "a stream cannot be resumed"
        elif upload.job and upload.row and source_has_changed(upload.job, upload.row, self._options):
            stale, reason = True, "its source has changed, so it can never resume"
        elif last_activity is None or parts.now is None:
            stale, reason = False, "its age is unknown"
        else:
            idle = max(0.0, parts.now - last_activity)
            stale, reason = idle >= self._older_than, f"idle for {format_duration(idle)}"
        if stale and not self._ledger.dry_run:
            uploads.abort_upload(client, upload.key, upload.upload_id)
        size = sum(part.size for part in parts.records)
        action, cost = "aborted" if stale else "kept", monthly_storage_cost(size)
        return Upload(action, client.endpoint.bucket, upload.key, upload.upload_id, reason, size, cost)


def _key_of(prefix: str, row: TransferRecord) -> str:
    return prefix + row.path.replace(NAMELESS, "")


def _with_owner(upload: uploads.OpenUpload, journalled: list[_Candidate]) -> _Candidate:
    for known in journalled:
        if known.key == upload.key and (
            not known.upload_id or uploads.same_upload(known.upload_id, upload.upload_id)
        ):
            return known._replace(upload_id=upload.upload_id, initiated=upload.initiated)
    return _Candidate(*upload)
