"""A run's settings. Each field declares a flag of the command and a keyword of the library.

The command line, --help, the checks of values and what the journal stores all follow from these fields.
"""

import dataclasses
import os
from collections.abc import Mapping, Sequence
from typing import Any

from efsync.config.flags import (
    DURATION,
    METADATA_PAIRS,
    MOMENT,
    NUMBER,
    OWNER,
    RATE,
    SIZE,
    SWITCH,
    TAG_PAIRS,
    Flag,
    Group,
    Value,
    choice,
    header,
    id_map,
    path,
    repeated,
    text,
    unchanged,
)
from efsync.core.checksums import WIDTHS
from efsync.core.errors import UsageError
from efsync.core.pipes import is_stdin
from efsync.core.quantities import GIB, MIB, nanoseconds
from efsync.core.records import Record
from efsync.selection.listfiles import read_lines
from efsync.selection.mistakes import refuse_cancelled_includes, refuse_mistaken_patterns

MAX_PARALLEL = 1024
COMPARISON_RULES = ("size_only", "checksum", "ignore_times")  # a run has at most one


def _option(group: Group, value: Value, help: str, default: Any = None, **details: Any) -> Any:
    """A field with its flag. Flag lists the possible `details`."""
    declared = Flag(group, value, help, **details)
    return dataclasses.field(repr=declared.stored, metadata={"flag": declared, "default": default})


def _switch(group: Group, help: str, default: bool | None = False, **details: Any) -> Any:
    return _option(group, SWITCH, help, default, **details)


@dataclasses.dataclass(init=False, repr=False, eq=False)
class Options(Record):
    """Cannot be changed; use dataclasses.replace."""

    processes: int | None = _option(
        Group.SPEED,
        NUMBER,
        "Worker processes. Default: one for each CPU.",
        spellings="--processes -P",
        limits=(1, MAX_PARALLEL),
        everyday=True,
    )
    threads: int | None = _option(
        Group.SPEED,
        NUMBER,
        "Operations in flight in each process. Default: adapts.",
        limits=(1, MAX_PARALLEL),
    )
    bwlimit: int = _option(Group.SPEED, RATE, "Bytes a second over all workers, such as 200M.", 0)
    max_memory: int = _option(
        Group.SPEED, SIZE, "Buffers over all workers. Default: 512M.", 512 * MIB, limits=(MIB, 1 << 50)
    )
    scheduler: Any = _option(  # noqa: RUF009
        Group.SPEED,
        Value("ADDRESS", unchanged),
        "Run on a Dask cluster (tcp://host:8786), or 'inline'.",
        stored=False,
    )

    # Once read, `exclude` also holds the patterns of `exclude_from`, and `files_from` holds the names.
    exclude: tuple[str, ...] = _option(
        Group.SELECTION,
        repeated("PATTERN"),
        "Leave out, in .gitignore syntax; !PATTERN takes back.",
        (),
        everyday=True,
    )
    exclude_from: tuple[str, ...] = _option(
        Group.SELECTION, repeated("FILE"), "Read exclude patterns from a file.", (), stored=False
    )
    include: tuple[str, ...] = _option(
        Group.SELECTION, repeated("PATTERN"), "Take only what matches.", (), everyday=True
    )
    files_from: tuple[str, ...] | None = _option(
        Group.SELECTION, Value("FILE", unchanged), "Take only the names in a file; - is stdin."
    )
    from0: bool = _switch(
        Group.SELECTION, "The names in --files-from end in NUL.", spellings="--from0 -0", stored=False
    )
    # Once read, an age is a moment in UTC, so that a resumed job selects the same files.
    min_age: str | None = _option(Group.SELECTION, MOMENT, "Take only files older than 90d, or a date.")
    max_age: str | None = _option(Group.SELECTION, MOMENT, "Take only files newer than 36h, or a date.")
    min_size: int | None = _option(Group.SELECTION, SIZE, "Take only files of at least this size.")
    max_size: int | None = _option(Group.SELECTION, SIZE, "Take only files of at most this size.")
    as_of: str | None = _option(
        Group.SELECTION, MOMENT, "Read a versioned bucket or an archive as it was then."
    )
    one_file_system: bool = _switch(
        Group.SELECTION, "Do not enter other mounts.", spellings="--one-file-system -x"
    )
    follow_symlinks: bool = _switch(Group.SELECTION, "Take what symlinks point to.")

    size_only: bool = _switch(Group.COMPARISON, "Skip files of equal size.")
    checksum: bool = _switch(Group.COMPARISON, "Compare content instead of times.")
    ignore_times: bool = _switch(Group.COMPARISON, "Send everything.")
    update: bool = _switch(Group.COMPARISON, "Keep files that are newer in DST.")
    incremental: bool = _switch(
        Group.COMPARISON, "Look only at what has changed in SRC since the last such run.", stored=False
    )
    watch: float | None = _option(
        Group.COMPARISON,
        DURATION,
        "Repeat incremental passes with this pause, until stopped.",
        limits=(0, 366 * 86400),
        stored=False,
    )
    no_overwrite: bool = _switch(Group.COMPARISON, "Keep every file that DST has.")
    overwrite: bool = _switch(
        Group.COMPARISON, "Let move replace a different file in DST, which is then lost."
    )

    delete: bool = _switch(
        Group.DELETION, "Delete what SRC lacks, after a run without errors.", everyday=True
    )
    max_delete: int | None = _option(
        Group.DELETION, NUMBER, "Delete nothing if more than N entries would go.", limits=(0, 1 << 62)
    )
    allow_empty_source: bool = _switch(Group.DELETION, "Let an empty SRC or stream empty DST.")
    force: bool = _switch(Group.DELETION, "Let --delete remove a directory named like SRC.")

    owner: bool | None = _switch(
        Group.METADATA,
        "Insist on owners, or leave them. Default: kept as root.",
        None,
        spellings="--owner/--no-owner",
    )
    # Once read, these three hold numbers only.
    usermap: str | None = _option(
        Group.METADATA, id_map("user"), "Map owners, as in 1000:alice,2000-2999:bob. Or a file of pairs."
    )
    groupmap: str | None = _option(Group.METADATA, id_map("group"), "Map groups in the same way.")
    chown: str | None = _option(Group.METADATA, OWNER, "Give everything this owner, group or both.")
    xattrs: bool = _switch(
        Group.METADATA,
        "Keep extended attributes and ACLs. Default: on.",
        True,
        spellings="--xattrs/--no-xattrs",
    )
    dir_markers: str = _option(
        Group.METADATA,
        choice("WHICH", "auto", "all", "none"),
        "Directories that get an S3 object: auto, all or none.",
        "auto",
    )

    resume: bool = _switch(
        Group.WRITING,
        "With no paths: finish interrupted jobs. --no-resume starts anew.",
        True,
        spellings="--resume/--no-resume",
        everyday=True,
        stored=False,
    )
    retry_failed: bool = _switch(Group.WRITING, "Try only the files that this job failed on.", stored=False)
    backup_dir: str | None = _option(
        Group.WRITING, Value("DIR", os.fspath), "Keep there what the run replaces or deletes in DST."
    )
    restore: str | None = _option(
        Group.WRITING,
        choice("TIER", "bulk", "standard", "expedited"),
        "Ask for archived objects: bulk, standard or expedited.",
    )
    wait: bool = _switch(Group.WRITING, "With --restore: go on until all is restored and copied.")
    adopt: bool = _switch(Group.WRITING, "Take over uploads that the journal does not know.")
    sparse: bool = _switch(Group.WRITING, "Turn runs of zeros into holes.")
    fsync: bool = _switch(Group.WRITING, "Flush each file as it is written, not only at the end.")
    verify: bool = _switch(Group.WRITING, "Read back each file that is written, and compare it.")
    stage_dirs: bool = _switch(
        Group.WRITING,
        "On NFS, fill new directories hidden. Default: on.",
        True,
        spellings="--stage-dirs/--no-stage-dirs",
    )
    part_size: int | None = _option(
        Group.WRITING, SIZE, "Size of a large file's parts. Default: by its size.", limits=(1024, 5 * GIB)
    )
    multipart_threshold: int | None = _option(Group.WRITING, SIZE, "Larger files go in parts.")

    dry_run: bool = _switch(
        Group.DRY_RUN,
        "Show what would happen; change nothing.",
        spellings="--dry-run -n --dryrun",
        everyday=True,
        stored=False,
    )
    state_dir: str | None = _option(
        Group.JOURNAL, path("DIR"), "Where the journal is (or EFSYNC_STATE_DIR).", stored=False
    )
    verbose: bool = _switch(
        Group.OUTPUT, "List each file.", spellings="--verbose -v", everyday=True, stored=False
    )
    log_file: str | None = _option(
        Group.RECORDS, path("FILE"), "Append each change and error, dated.", stored=False
    )
    manifest: str | None = _option(
        Group.RECORDS, path("FILE"), "Write a CSV row for each file.", stored=False
    )
    hash: str | None = _option(
        Group.RECORDS, choice("NAME", "sha256"), "Give each file in the manifest its sha256.", stored=False
    )
    debug: bool = _switch(Group.OUTPUT, "Show a traceback for an error.", stored=False)

    profile: str | None = _option(Group.CONNECTION, text("NAME"), "AWS profile.", everyday=True)
    region: str | None = _option(
        Group.CONNECTION, text("NAME"), "AWS region. The bucket's own is found anyway."
    )
    endpoint_url: str | None = _option(Group.CONNECTION, text("URL"), "Another S3 server.")
    no_sign_request: bool = _switch(Group.CONNECTION, "Use no credentials.")
    ca_bundle: str | None = _option(Group.CONNECTION, path("FILE"), "Certificates to trust.")
    no_verify_ssl: bool = _switch(Group.CONNECTION, "Do not check the server's certificate.")
    request_payer: str | None = _option(
        Group.CONNECTION, header("requester"), "Accept the charges of a Requester Pays bucket."
    )
    transport: str = _option(
        Group.CONNECTION,
        choice("NAME", "auto", "native", "boto3"),
        "The HTTP client: auto, native or boto3.",
        "auto",
    )
    timeout: float = _option(
        Group.CONNECTION,
        DURATION,
        "Retry a request that stalls this long. Default: 60s.",
        60.0,
        limits=(0.01, 86400),
    )
    retry_for: float = _option(
        Group.CONNECTION, DURATION, "Wait this long for a server that is away. Default: 10m.", 600.0
    )
    page_size: int = _option(
        Group.CONNECTION, NUMBER, "Keys in a page of a listing. Default: 1000.", 1000, limits=(1, 1000)
    )

    source_profile: str | None = _option(Group.OTHER_SIDE, text("NAME"), "AWS profile for SRC.")
    source_region: str | None = _option(Group.OTHER_SIDE, text("NAME"), "AWS region for SRC.")
    source_endpoint_url: str | None = _option(Group.OTHER_SIDE, text("URL"), "S3 server for SRC.")
    storage_options: Mapping[str, Any] | Sequence[str] = _option(
        Group.OTHER_SIDE,
        repeated("KEY=VALUE", unchanged),
        "An argument for an fsspec driver.",
        (),
        spellings="--storage-option",
        stored=False,
    )

    storage_class: str | None = _option(Group.OBJECTS, header("CLASS"), "Such as STANDARD_IA.")
    sse: str | None = _option(Group.OBJECTS, header("KIND"), "Server-side encryption: AES256 or aws:kms.")
    sse_kms_key_id: str | None = _option(Group.OBJECTS, header("KEY"), "The KMS key for it.")
    acl: str | None = _option(Group.OBJECTS, header("NAME"), "A canned ACL.")
    metadata: Mapping[str, str] = _option(Group.OBJECTS, METADATA_PAIRS, "Metadata for each object.", {})
    tagging: Mapping[str, str] = _option(Group.OBJECTS, TAG_PAIRS, "Tags for each object.", {})
    content_type: str | None = _option(Group.OBJECTS, header("TYPE"), "Default: guessed from the name.")
    content_encoding: str | None = _option(Group.OBJECTS, header("NAME"), "The Content-Encoding header.")
    cache_control: str | None = _option(Group.OBJECTS, header("TEXT"), "The Cache-Control header.")
    checksum_algorithm: str = _option(
        Group.OBJECTS,
        choice("NAME", *WIDTHS, "none"),
        "crc64nvme (default), crc32c, crc32 or none.",
        "crc64nvme",
    )

    # The names of the options that the caller gave, even with their default values.
    given: frozenset[str] = dataclasses.field(default=frozenset(), compare=False, repr=False)

    # Written by hand, as generating methods for this many fields would slow every start.
    def __init__(self, **values: Any) -> None:
        if unknown := values.keys() - _DEFAULTS.keys() - {"given"}:
            raise TypeError(f"there is no option {unknown.pop()!r}")
        vars(self).update(_DEFAULTS, **values)

    def __setattr__(self, name: str, value: object) -> None:
        raise dataclasses.FrozenInstanceError(f"cannot assign to {name}")


FLAGS: dict[str, Flag] = {
    item.name: item.metadata["flag"] for item in dataclasses.fields(Options) if item.metadata
}
_DEFAULTS = {item.name: item.metadata["default"] for item in dataclasses.fields(Options) if item.metadata}


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def flags_in(wanted: Sequence[Group | str]) -> dict[str, Flag]:
    """The flags of these groups, and those with these names."""
    return {name: declared for name, declared in FLAGS.items() if name in wanted or declared.group in wanted}


def read_options(keywords: Mapping[str, Any]) -> Options:
    """Raises UsageError for anything wrong. None means a keyword's default."""
    values = {}
    for name, value in keywords.items():
        if name not in FLAGS:
            raise UsageError(f"there is no option {name!r}")
        try:
            if value is not None:
                values[name] = FLAGS[name].read(value)
        except UsageError as error:
            raise UsageError(f"{flag(name)}: {error}") from None
    given = frozenset(values)
    _read_lists(values)
    if "watch" in values:
        values["incremental"] = True
    options = Options(**values, given=given)
    _refuse_conflicts(options)
    return options


def stored_options(options: Options) -> dict[str, Any]:
    """What the journal keeps of a job's options: those that differ from their defaults."""
    return {
        name: value
        for name, value in sorted(vars(options).items())
        if name in FLAGS and FLAGS[name].stored and value != _DEFAULTS[name]
    }


def _read_lists(values: dict[str, Any]) -> None:
    """Replaces the names of list files with what they hold."""
    files, names = values.get("exclude_from", ()), values.get("files_from")
    if sum(map(is_stdin, (*files, names))) > 1:
        raise UsageError("only one list can come from standard input")
    patterns = []
    for file in files:
        lines = read_lines(file)
        refuse_mistaken_patterns(lines, "--exclude", file)
        patterns += lines
    for name in ("exclude", "include"):
        refuse_mistaken_patterns(values.get(name, ()), flag(name))
    values["exclude"] = (*patterns, *values.get("exclude", ()))
    if isinstance(names, str | os.PathLike):
        names = read_lines(names, values.get("from0", False))
    if names is not None:
        values["files_from"] = tuple(map(os.fspath, names))


def _refuse_conflicts(options: Options) -> None:
    rules = [flag(name) for name in COMPARISON_RULES if getattr(options, name)]
    if len(rules) > 1:
        raise UsageError(f"{' and '.join(rules)} contradict each other; choose one")
    if options.overwrite and options.no_overwrite:
        raise UsageError("--overwrite and --no-overwrite contradict each other; choose one")
    for part, name in zip((options.chown or ":").split(":"), ("usermap", "groupmap"), strict=True):
        if part and getattr(options, name):
            raise UsageError(
                f"--chown and {flag(name)} contradict each other; end the map with *:{part} instead"
            )
        if options.owner is False and (part or getattr(options, name)):
            raise UsageError(
                f"--no-owner and {flag('chown' if part else name)} contradict each other; choose one"
            )
    if options.delete and options.files_from is not None:
        raise UsageError(
            "--delete cannot go with --files-from: all that the list leaves out would be deleted"
        )
    if options.wait and not options.restore:
        raise UsageError("--wait needs --restore, whose objects it waits for")
    if options.retry_failed and options.delete:
        raise UsageError("--retry-failed cannot go with --delete, which needs a scan of both sides")
    if options.retry_failed and options.files_from is not None:
        raise UsageError("--retry-failed cannot go with --files-from: the failed files are its list")
    if options.hash and not options.manifest:
        raise UsageError("--hash needs --manifest FILE, which gets the digests")
    if options.incremental and (
        options.files_from is not None or options.retry_failed or options.ignore_times
    ):
        raise UsageError(
            "--incremental and --watch find the files themselves, "
            "so they cannot go with --files-from, --retry-failed or --ignore-times"
        )
    if options.watch is not None and (options.dry_run or options.manifest):
        raise UsageError("--watch cannot go with --dry-run or --manifest; use --incremental for one pass")
    if options.max_size is not None and (options.min_size or 0) > options.max_size:
        raise UsageError("--min-size is above --max-size, so no file could match")
    if options.min_age and options.max_age and nanoseconds(options.min_age) < nanoseconds(options.max_age):
        raise UsageError("--min-age is above --max-age, so no file could match")
    refuse_cancelled_includes(options.exclude, options.include)
