"""Copies from or to a stream: `-`, a pipe, or a path such as /dev/stdin.

A stream can be read only once, in order, and by this process alone, and its size is unknown. So its parts go
through threads here rather than through the scheduler's workers, and nothing is kept for a resume.
"""

import os
from contextlib import closing
from functools import partial

from efsync.config.locations import STREAM, Location
from efsync.config.options import Options
from efsync.core.errors import AlreadyThere, EfsyncError, FatalError, UsageError, explain
from efsync.core.events import Start
from efsync.core.model import Entry, Kind
from efsync.core.pipes import is_stdin, named_descriptor, open_stream
from efsync.engine import plan
from efsync.engine.pauses import Pauses
from efsync.engine.receiving import receive
from efsync.engine.report import Report
from efsync.engine.sending import THREADS, send
from efsync.host.limits import current_umask
from efsync.stores import open_store
from efsync.stores.buffers import Buffers
from efsync.stores.context import StoreContext
from efsync.work.outcome import Outcome


def run_stream(source: Location, destination: Location, options: Options, report: Report) -> None:
    if source.scheme == destination.scheme:
        raise UsageError("only one side can be a stream")
    if options.delete or options.files_from is not None or options.retry_failed:
        raise UsageError("--delete, --files-from and --retry-failed need a directory as the source")
    incoming = source.scheme == STREAM
    if incoming and is_stdin(source.path) and any(map(is_stdin, options.exclude_from)):
        raise UsageError("the data and --exclude-from cannot both come from standard input")
    stream, other = (source, destination) if incoming else (destination, source)
    buffers, out = Buffers(options.max_memory // 4), Outcome()
    context = StoreContext(options, umask=current_umask(), from_objects=True, buffers=buffers)
    context.on_pause = Pauses(report.announce_pause)
    with closing(open_store(other, context, not incoming)) as store:
        entry = (
            Entry(plan.place_one_file(store, _own_name(stream)), Kind.FILE)
            if incoming
            else plan.find_source(store)
        )
        if entry.kind is Kind.DIRECTORY:
            raise UsageError(f"{source} is a directory, so it cannot go to a stream; name one file")
        ends = [(stream.path, "stream"), (store.address(entry.name), store.traits.label)]
        names, kinds = zip(*(ends if incoming else ends[::-1]), strict=True)
        context.job = plan.job_id(names, os.urandom(8).hex())
        threads = options.threads or THREADS
        report.emit(
            Start(context.job, names[0], names[1], kinds[0], kinds[1], 1, threads, False, options.dry_run)
        )
        report.total.found_files, report.total.found_bytes = 1, entry.size

        def moved(size: int) -> None:
            report.total.moved += size
            report.progress(scanning=incoming)

        try:
            if incoming and not options.dry_run:
                receive(partial(open_stream, stream.path, "rb"), store, entry.name, out, moved, report.warn)
            elif not options.dry_run:
                with open_stream(stream.path, "wb") as file:
                    send(file, store, entry, out, on_moved=moved)
            report.total.copied += 1
        except AlreadyThere:
            report.total.skipped += 1
        except FatalError as error:
            report.fatal = error
        except (OSError, EfsyncError) as error:
            is_stdout = stream.path == "-" or named_descriptor(stream.path) == 1
            if is_stdout and isinstance(error, BrokenPipeError):
                raise  # as after `| head`: the command ends quietly
            report.fail(explain(error), entry.name)
        report.absorb(out)


def _own_name(stream: Location) -> str | None:
    """Only a named pipe has a name to give to its copy."""
    is_anonymous = stream.path == "-" or named_descriptor(stream.path) is not None
    return None if is_anonymous else plan.last_name(stream)
