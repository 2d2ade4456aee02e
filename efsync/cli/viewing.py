"""cat and stat, and the lines of `ls --versions`."""

import stat as modes
from collections.abc import Iterator
from typing import Annotated, Any

from typer import Argument, Option

import efsync
from efsync.cli.flags import library_keywords, takes
from efsync.cli.output import Output
from efsync.config.commands import READING, VIEWING
from efsync.core.details import Details, Version
from efsync.core.errors import FatalError, UsageError
from efsync.core.events import Failure, Listed
from efsync.core.pipes import open_stream
from efsync.core.quantities import format_size
from efsync.core.results import Summary

Targets = Annotated[list[str], Argument(metavar="TARGET...")]


@takes(READING)
def cat(
    targets: Targets,
    range: Annotated[
        str | None, Option("--range", metavar="FIRST-LAST", help="Only these bytes: 0-99, 100- or -100.")
    ] = None,
    **flags: Any,
) -> None:
    """Write files or objects to standard output.

    A whole object is checked against its checksum before its last part is written.

    \b
    Examples:
      efsync cat s3://bucket/logs/app.log | head
      efsync cat s3://bucket/data.parquet --range -8
    """
    output = Output({**flags, "json": False}, data_on_stdout=True)
    with output.session():
        if flags.get("json"):
            raise UsageError("--json cannot go with cat, as standard output carries the data")
        with open_stream("-", "wb") as file:
            for target in targets:  # the first failure ends it, as what follows would be joined to a gap
                efsync.cat(target, range=range, into=file, on_event=output, **library_keywords(flags))


@takes(VIEWING)
def stat(targets: Targets, **flags: Any) -> None:
    """Show all that is known of files or objects.

    Times are in UTC. A symlink is not followed.

    \b
    Examples:
      efsync stat s3://bucket/data/model.bin
      efsync stat s3://bucket/data/model.bin --as-of 1d --json
    """
    output, result = Output({**flags, "quiet": False}), Summary()
    with output.session(result):
        for number, target in enumerate(targets):
            try:
                details = efsync.stat(target, on_event=output, **library_keywords(flags))
            except FatalError as error:
                result.failed, result.exit_code = result.failed + 1, 1
                output(Failure(str(error)))
                continue
            if output.json:
                output.record(details.as_dict())
            for line in [""] * bool(number) + list(_lines(details)):
                output.say(line)
        output.conclude(result, silently=True)


def _lines(details: Details) -> Iterator[str]:
    shown = dict(vars(details))
    path, uid, gid = shown.pop("path"), shown.pop("uid"), shown.pop("gid")
    shown["size"] = f"{details.size} ({format_size(details.size)})" if details.size >= 1024 else details.size
    if details.mode is not None:
        shown["mode"] = f"{modes.S_IMODE(details.mode):04o} ({modes.filemode(details.mode)})"
    yield path
    for name, value in shown.items():
        if isinstance(value, dict):
            yield from (_line(name, f"{key}={text}") for key, text in sorted(value.items()))
        elif value is not None:
            yield _line(name.replace("_", " "), value)
        if name == "mode" and (uid, gid) != (None, None):
            yield _line("owner", ":".join("?" if number is None else str(number) for number in (uid, gid)))


def _line(name: str, value: object) -> str:
    return f"  {name:<15} {value}"


def version_line(version: Version | Listed, human: bool) -> str:
    if isinstance(version, Listed):
        return f"{'':<86} {version.path}/"
    size = "deleted" if version.is_delete_marker else format_size(version.size) if human else version.size
    latest = "latest" if version.is_latest else ""
    return f"{version.as_of:<27} {size:>13} {latest:<6} {version.version_id:<36} {version.path}"
