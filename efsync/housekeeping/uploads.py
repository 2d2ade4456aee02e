"""Finds stale multipart uploads, in the journal or in a bucket, and aborts them."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from typing import NamedTuple

from efsync.config.locations import S3, parse_location
from efsync.config.options import Options
from efsync.core.errors import Denied, EfsyncError, FatalError, ItemError
from efsync.core.events import Upload
from efsync.core.quantities import format_duration
from efsync.housekeeping.jobs import job_store, options_of, source_has_changed
from efsync.housekeeping.ledger import Ledger
from efsync.housekeeping.prices import monthly_storage_cost
from efsync.journal.journal import JobRecord, Journal, TransferRecord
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

    def _upload_jobs(self) -> list[tuple[JobRecord, list[TransferRecord]]]:
        jobs = [job for job in self._journal.jobs() if parse_location(job.destination).scheme == S3]
        return [(job, rows) for job in jobs if (rows := self._journal.transfers(job.id))]

    def in_journal(self) -> None:
        for job, _ in self._upload_jobs():
            with ExitStack() as stack:
                try:
                    running = self._is_running(job, stack)
                    store = stack.enter_context(
                        closing(job_store(job, options_of(job, self._options), False))
                    )
                    assert isinstance(store, S3Store)
                    found = []
                    for row in self._journal.transfers(job.id):
                        key = store.prefix + row.path
                        if row.partial:
                            found.append(_Candidate(key, row.partial.token, row.started, job, row, running))
                        elif not running and not self._ledger.dry_run:
                            uploads.abort_unclaimed(store.client, key)
                            self._forget(job, row)
                    self._judge_all(store.client, found)
                except EfsyncError as error:
                    self._ledger.fail(job.destination, error)

    def in_bucket(self, store: S3Store) -> None:
        client = store.client
        try:
            listed = uploads.uploads_below(client, store.prefix)
        except ItemError as error:
            need = " (s3:ListBucketMultipartUploads)" * isinstance(error, Denied)
            raise FatalError(f"cannot list the uploads in {store.location}{need}: {error}") from None
        # TARGET may also be the very key of an upload.
        if store.location.path != store.prefix and not listed:
            listed = [
                up
                for up in uploads.open_uploads(client, store.location.path)
                if up.key == store.location.path
            ]
        with ExitStack() as locks:
            known: dict[tuple[str, str], tuple[JobRecord, TransferRecord, bool]] = {}
            for job, _ in self._upload_jobs():
                target = parse_location(job.destination)
                if target.bucket == store.location.bucket:
                    running = self._is_running(job, locks)
                    prefix = target.path[: target.path.rfind("/") + 1]
                    for row in self._journal.transfers(job.id):
                        if row.partial or running:  # an intent of a running job may be any upload of its key
                            known[prefix + row.path, row.partial.token if row.partial else ""] = (
                                job,
                                row,
                                running,
                            )
            owners = [_owner(known, upload.key, upload.upload_id) for upload in listed]
            self._judge_all(
                client, [_Candidate(*upload, *owner) for upload, owner in zip(listed, owners, strict=True)]
            )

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
                gone = event is None or event.action == "aborted"
                if (
                    gone
                    and candidate.job
                    and candidate.row
                    and not (self._ledger.dry_run or candidate.running)
                ):
                    self._forget(candidate.job, candidate.row)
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
        last_sign = parts.newest if parts.records else upload.initiated
        if upload.running:
            stale, reason = False, "its job is running"
        elif upload.job and upload.job.source == "-":
            stale, reason = True, "a stream cannot be resumed"
        elif upload.job and upload.row and source_has_changed(upload.job, upload.row, self._options):
            stale, reason = True, "its source has changed, so it can never resume"
        elif last_sign is None or parts.now is None:
            stale, reason = False, "its age is unknown"
        else:
            idle = max(0.0, parts.now - last_sign)
            stale, reason = idle >= self._older_than, f"idle for {format_duration(idle)}"
        if stale and not self._ledger.dry_run:
            uploads.abort_upload(client, upload.key, upload.upload_id)
        size = sum(part.size for part in parts.records)
        action = "aborted" if stale else "kept"
        return Upload(
            action,
            client.endpoint.bucket,
            upload.key,
            upload.upload_id,
            reason,
            size,
            monthly_storage_cost(size),
        )


def _owner(
    known: dict[tuple[str, str], tuple[JobRecord, TransferRecord, bool]], key: str, upload_id: str
) -> tuple[JobRecord | None, TransferRecord | None, bool]:
    for (known_key, token), owner in known.items():
        if known_key == key and (not token or uploads.same_upload(token, upload_id)):
            return owner
    return None, None, False
