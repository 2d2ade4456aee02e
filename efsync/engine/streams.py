"""Copies from or to a stream: `-`, a pipe, a path such as /dev/stdin, or the output of --from-command.

A stream can be read only once, in order, and by this process alone, and its size is unknown. So its parts go
through threads here rather than through the scheduler's workers, and nothing is kept for a resume.
"""

import os
from collections.abc import Sequence
from contextlib import closing
from functools import partial

from efsync.config.locations import STREAM, Location
from efsync.config.options import Options, flag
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
from efsync.host.producer import arguments_of, output_of
from efsync.stores import open_store
from efsync.stores.buffers import Buffers
from efsync.stores.context import StoreContext
from efsync.stores.defaults import with_configured_limits
from efsync.work.outcome import Outcome

_SELECTING = ("min_age", "max_age", "min_size", "max_size")
_NEED_FILES = (*_SELECTING, "manifest", "backup_dir", "restore", "watch", "incremental", "verify")


def run_command(
    command: str | Sequence[str], destination: Location, options: Options, report: Report
) -> None:
    """Copies a command's output. The command's text may hold a password, so it is never shown or stored."""
    if destination.scheme == STREAM:
        raise UsageError("--from-command needs a file or an object as DST, which it can hold back")
    run_stream(Location(STREAM, "(command)"), destination, options, report, arguments_of(command))


def run_stream(
    source: Location, destination: Location, options: Options, report: Report, command: Sequence[str] = ()
) -> None:
    _refuse_what_needs_files(source, destination, options)
    options = with_configured_limits(options, source, destination)
    incoming = source.scheme == STREAM
    stream, other = (source, destination) if incoming else (destination, source)
    buffers, out = Buffers(options.max_memory // 4), Outcome()
    context = StoreContext(options, umask=current_umask(), from_objects=True, buffers=buffers)
    context.on_pause = Pauses(report.announce_pause)
    with closing(open_store(other, context, not incoming)) as store:
        entry = (
            Entry(plan.place_one_file(store, None if command else _own_name(stream)), Kind.FILE)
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
                opener = partial(output_of, command) if command else partial(open_stream, stream.path, "rb")
                receive(opener, store, entry.name, out, moved, report.warn)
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


def _refuse_what_needs_files(source: Location, destination: Location, options: Options) -> None:
    if source.scheme == destination.scheme:
        raise UsageError("only one side can be a stream")
    if options.delete or options.files_from is not None or options.retry_failed:
        raise UsageError("--delete, --files-from and --retry-failed need a directory as the source")
    if source.scheme == STREAM and is_stdin(source.path) and any(map(is_stdin, options.exclude_from)):
        raise UsageError("the data and --exclude-from cannot both come from standard input")
    for name in _NEED_FILES:
        if getattr(options, name) != getattr(Options(), name):
            raise UsageError(f"{flag(name)} cannot go with a stream")


def _own_name(stream: Location) -> str | None:
    """Only a named pipe has a name to give to its copy."""
    is_anonymous = stream.path == "-" or named_descriptor(stream.path) is not None
    return None if is_anonymous else plan.last_name(stream)
