"""The journal's unfinished jobs: listing them, and reaching their two ends again."""

import time
from contextlib import closing
from datetime import UTC, datetime

from efsync.config.locations import S3, parse_location
from efsync.config.options import Options
from efsync.config.stored import merge_options
from efsync.core.errors import EfsyncError, FatalError, ItemError, UsageError, explain
from efsync.core.events import JobStatus, PastRun
from efsync.core.model import Place, split
from efsync.core.quantities import format_moment
from efsync.host.mounts import same_mount
from efsync.journal.journal import JobRecord, Journal, TransferRecord
from efsync.stores import open_store
from efsync.stores.base import Remarks, Store
from efsync.stores.capabilities import MultipartStore
from efsync.stores.context import StoreContext


def history(journal: Journal) -> list[PastRun]:
    runs, found = journal.history.runs(), []
    newest = {run.job: run for run in runs}
    for run in runs:
        is_running = newest[run.job] is run and journal.lock(run.job).is_held()
        found.append(
            PastRun(
                run.job,
                run.command,
                run.source,
                run.destination,
                format_moment(int(run.started) * 10**9),
                run.ended and round(run.ended - run.started, 3),
                run.outcome or ("running" if is_running else "killed"),
                run.copied,
                run.failed,
                run.bytes,
            )
        )
    journal.insist()
    return found


def statuses(journal: Journal, with_failures: bool) -> list[JobStatus]:
    found = [_status(journal, job) for job in journal.jobs()]
    for job in found if with_failures else ():
        job.failures = {each.path or "": each.message for each in journal.history.failures(job.id)}
    journal.insist()
    return found


def _status(journal: Journal, job: JobRecord) -> JobStatus:
    rows = journal.transfers(job.id)
    deadline = min(
        (row.partial.deadline for row in rows if row.partial and row.partial.deadline), default=None
    )
    in_parts = sum(part.size for row in rows for part in journal.parts(row.id))
    done = max(job.bytes_done, in_parts)
    return JobStatus(
        job.id,
        job.source,
        job.destination,
        "running" if journal.lock(job.id).is_held() else "failed" if job.failed else "interrupted",
        min(done, job.bytes_total or done),  # a file that had to start again was counted twice
        len(rows),
        round(max(0.0, time.time() - job.updated), 1),
        None if deadline is None else datetime.fromtimestamp(deadline, UTC).isoformat(),
        job.command,
        job.failed,
        job.files_done,
        job.files_total,
        job.bytes_total,
    )


def options_of(job: JobRecord, given: Options) -> Options:
    """The job's own options, except for those that the caller gives now."""
    return merge_options(job.settings.get("options", {}), given, parse_location(job.destination).scheme == S3)


def job_store(job: JobRecord, options: Options, is_source: bool) -> Store:
    location = parse_location(job.source if is_source else job.destination)
    store = open_store(location, StoreContext(options, job.id), is_source)
    if job.settings.get("single"):
        store.split_off_name()
    if not is_source and store.identity().service != job.settings.get("service", store.identity().service):
        raise FatalError("its endpoint is not the one that is configured now")
    return store


def source_has_changed(job: JobRecord, row: TransferRecord, given: Options) -> bool:
    """False unless that is certain: a source that is missing, unreadable or unmounted may come back."""
    above, name = split(row.path)
    if job.settings.get("single"):
        name = split(job.source)[1]
    try:
        with closing(job_store(job, options_of(job, given), True)) as store:
            if not same_mount(job.settings["mounts"][0], store.identity().mount):
                return False
            with store.folder(Place(above, above), Remarks()) as folder:
                entry = folder.stat(name)
    except (OSError, EfsyncError):
        return False
    return entry is not None and not entry.problem and entry.version != row.version


def find(journal: Journal, wanted: str) -> JobRecord:
    matching = [job for job in journal.jobs() if wanted and job.id.startswith(wanted)]
    if len(matching) != 1:
        raise UsageError(
            f"{'several jobs have' if matching else 'no job has'} the id {wanted}; see `efsync status`"
        )
    return matching[0]


def forget(journal: Journal, job: JobRecord, given: Options) -> JobStatus:
    """Aborts a job's open transfers and drops it. Returns what it was."""
    lock = journal.lock(job.id)
    before = _status(journal, job)
    try:
        if not lock.acquire():
            raise UsageError(f"job {job.id} is running; stop it first")
        rows = journal.transfers(job.id)
        if given.dry_run:
            return before
        if rows:
            with closing(job_store(job, options_of(job, given), False)) as store:
                for row in rows:
                    above, name = split(row.path)
                    with store.folder(Place(above, above), Remarks()) as folder:
                        assert isinstance(store, MultipartStore)
                        store.multipart(folder).abort(name, row.partial and row.partial.token)
                        if not row.partial:  # the run died before it learned the upload's id
                            store.multipart(folder).abort_unrecorded(name, row.started)
                    journal.drop_transfer(row.id)
        journal.drop_job(job.id)
        journal.insist()
        return before
    except (OSError, ItemError) as error:
        raise FatalError(
            f"job {job.id} is kept, as its transfers could not be dropped: {explain(error)}"
        ) from None
    finally:
        lock.release()
