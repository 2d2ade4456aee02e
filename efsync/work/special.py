"""The visitors that only some runs need, and that the others should not pay to import."""

from efsync.work.job import Job
from efsync.work.walk.visitor import Visitor


def special_visitor(job: Job) -> type[Visitor] | None:
    if job.command == "audit":
        from efsync.work.audit import Auditor

        return Auditor
    if job.command == "digest" or job.changes:
        from efsync.work.incremental import VISITORS

        return VISITORS[job.command]
    return None
