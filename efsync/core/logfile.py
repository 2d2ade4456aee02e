"""--log-file: a run's events as timestamped lines."""

from efsync.core.errors import UsageError, explain
from efsync.core.events import Event, Failure, Files, Notice
from efsync.core.pipes import open_stream, write_all
from efsync.core.quantities import format_now
from efsync.core.results import Summary
from efsync.core.text import printable
from efsync.core.wording import complaint, file_lines, lines_for


class LogFile:
    """Each write is one append of whole lines, so that several runs can share a file."""

    def __init__(self, path: str, dry_run: bool) -> None:
        self.failure: Failure | None = None  # why lines were lost
        self._path = path
        self._dry_run = dry_run
        try:
            self._file = open_stream(path, "ab").__enter__()
        except OSError as error:
            raise UsageError(f"--log-file: cannot write {path}: {explain(error)}") from None

    def __call__(self, event: Event) -> None:
        if isinstance(event, Files):
            self._append(file_lines(event, self._dry_run, f"{format_now()} "))
            return
        lines = [complaint(event)] if isinstance(event, Failure | Notice) else lines_for(event, self._dry_run)
        if isinstance(event, Summary):
            lines.append(f"{'interrupted; ' * event.interrupted}exit {event.exit_code}")
        self._append("".join(f"{format_now()} {printable(line)}\n" for line in lines))

    def _append(self, text: str) -> None:
        try:
            write_all(self._file, text.encode())
        except OSError as error:
            self.failure = Failure(f"the log {self._path} is incomplete: {explain(error)}")

    def close(self) -> None:
        self._file.close()
