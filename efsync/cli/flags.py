"""Each flag, declared once. A command takes whole groups of them as keyword arguments."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import click

F = TypeVar("F", bound=Callable[..., None])


class Flag(NamedTuple):
    spellings: str  # the first is the keyword's name
    kind: Any  # bool, int, str or list[str]
    metavar: str
    help: str
    keyword: str = ""

    @property
    def name(self) -> str:
        return self.keyword or self.spellings.split()[0].split("/")[0].lstrip("-").replace("-", "_")


def _switch(spellings: str, help: str) -> Flag:
    return Flag(spellings, bool, "", help)


OUTPUT = (
    _switch("--verbose -v", "List each file."),
    _switch("--quiet -q", "Print errors only."),
    _switch("--json", "Write JSON lines to stdout, and nothing else."),
    _switch("--debug", "Show a traceback for an error."),
)
DRY_RUN = (_switch("--dry-run -n --dryrun", "Show what would happen; change nothing."),)
STATE = (Flag("--state-dir", str, "DIR", "Where the journal is (or EFSYNC_STATE_DIR)."),)
PARALLEL = (
    Flag("--processes -P", int, "N", "Worker processes. Default: one for each CPU."),
    Flag("--threads", int, "N", "Operations in flight in each. Default: adapts."),
    Flag("--bwlimit", str, "SIZE", "Bytes a second over all workers, such as 200M."),
    Flag("--max-memory", str, "SIZE", "Buffers over all workers. Default: 512M."),
    Flag("--scheduler", str, "ADDRESS", "Run on a Dask cluster (tcp://host:8786), or 'inline'."),
)
SELECTION = (
    Flag("--exclude", list[str], "PATTERN", "Leave out, in .gitignore syntax; !PATTERN takes back."),
    Flag("--exclude-from", list[str], "FILE", "Read exclude patterns from a file."),
    Flag("--include", list[str], "PATTERN", "Take only what matches."),
    Flag("--files-from", str, "FILE", "Take only the names in a file; - is stdin."),
    _switch("--from0 -0", "The names in --files-from end in NUL."),
    _switch("--one-file-system -x", "Do not enter other mounts."),
    _switch("--follow-symlinks", "Take what symlinks point to."),
    _switch("--owner/--no-owner", "Insist on owners, or leave them. Default: kept as root."),
    _switch("--xattrs", "Include extended attributes and ACLs."),
    Flag("--dir-markers", str, "WHICH", "Directories that get an S3 object: auto, all or none."),
)
COPYING = (
    _switch("--size-only", "Skip files of equal size."),
    _switch("--checksum", "Compare content instead of times."),
    _switch("--ignore-times", "Send everything."),
    _switch("--update", "Keep files that are newer in DST."),
    _switch("--no-overwrite", "Keep every file that DST has."),
    _switch("--delete", "Delete what SRC lacks, after a run without errors."),
    Flag("--max-delete", int, "N", "Delete nothing if more than N entries would go."),
    _switch("--allow-empty-source", "Let --delete empty DST."),
    _switch("--force", "Let --delete remove a directory named like SRC."),
    _switch("--sparse", "Turn runs of zeros into holes."),
    _switch("--fsync", "Flush each file, to survive a power cut."),
    _switch("--stage-dirs/--no-stage-dirs", "On NFS, fill new directories hidden. Default: on."),
    _switch("--resume/--no-resume", "With no paths: finish interrupted jobs. --no-resume starts anew."),
    _switch("--adopt", "Take over uploads that the journal does not know."),
    Flag("--part-size", str, "SIZE", "Size of a large file's parts. Default: by its size."),
    Flag("--multipart-threshold", str, "SIZE", "Larger files go in parts."),
)
CONNECTION = (
    Flag("--profile", str, "NAME", "AWS profile."),
    Flag("--region", str, "NAME", "AWS region. The bucket's own is found anyway."),
    Flag("--endpoint-url", str, "URL", "Another S3 server."),
    _switch("--no-sign-request", "Use no credentials."),
    Flag("--ca-bundle", str, "FILE", "Certificates to trust."),
    _switch("--no-verify-ssl", "Do not check the server's certificate."),
    Flag("--request-payer", str, "requester", "Accept the charges of a Requester Pays bucket."),
    Flag("--transport", str, "NAME", "auto, native or boto3."),
    Flag("--timeout", str, "DURATION", "Retry a request that stalls this long. Default: 60s."),
    Flag("--retry-for", str, "DURATION", "Wait this long for a server that is away. Default: 10m."),
    Flag("--page-size", int, "N", "Keys in a page of a listing. Default: 1000."),
)
TWO_SIDES = (
    Flag("--source-profile", str, "NAME", "AWS profile for SRC."),
    Flag("--source-region", str, "NAME", "AWS region for SRC."),
    Flag("--source-endpoint-url", str, "URL", "S3 server for SRC."),
    Flag("--storage-option", list[str], "KEY=VALUE", "An argument for an fsspec driver.", "storage_options"),
)
OBJECTS = (
    Flag("--storage-class", str, "CLASS", "Such as STANDARD_IA."),
    Flag("--sse", str, "KIND", "Server-side encryption: AES256 or aws:kms."),
    Flag("--sse-kms-key-id", str, "KEY", "The KMS key for it."),
    Flag("--acl", str, "NAME", "A canned ACL."),
    Flag("--metadata", list[str], "K=V,...", "Metadata for each object."),
    Flag("--tagging", list[str], "K=V&...", "Tags for each object."),
    Flag("--content-type", str, "TYPE", "Default: guessed from the name."),
    Flag("--content-encoding", str, "NAME", "The Content-Encoding header."),
    Flag("--cache-control", str, "TEXT", "The Cache-Control header."),
    Flag("--checksum-algorithm", str, "NAME", "crc32c (default), crc32, crc64nvme or none."),
)


def argument(name: str, metavar: str) -> tuple[Flag]:
    """A positional argument: optional if `metavar` starts with "[", and repeatable if it ends in "..."."""
    return (Flag(name, list[str] if metavar.endswith("...") else str, metavar, ""),)


def _declaration(flag: Flag) -> Callable[[F], F]:
    many = flag.kind == list[str]
    if not flag.spellings.startswith("-"):
        required = not flag.metavar.startswith("[")
        return click.argument(flag.name, metavar=flag.metavar, nargs=-1 if many else 1, required=required)
    if flag.kind is bool:
        return click.option(*flag.spellings.split(), flag.name, help=flag.help, is_flag=True, default=None)
    kind = str if many else flag.kind
    return click.option(
        *flag.spellings.split(), flag.name, help=flag.help, metavar=flag.metavar, type=kind, multiple=many
    )


def takes(*groups: tuple[Flag, ...]) -> Callable[[F], F]:
    """Declares a command's arguments and flags. One that was not given arrives as None, or as ()."""

    def declare(command: F) -> F:
        for flag in reversed([flag for group in groups for flag in group]):
            command = _declaration(flag)(command)
        return command

    return declare


def library_keywords(flags: dict[str, Any]) -> dict[str, Any]:
    """The flags that were given, less those that only concern the output."""
    return {
        name: value
        for name, value in flags.items()
        if name not in ("json", "quiet") and value not in (None, ())
    }
