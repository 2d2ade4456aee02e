"""The keyword arguments of the Python API: the command's flags, with underscores.

Type checkers cannot read options.py, so the classes here repeat its names. A test keeps the two equal.
"""

from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from os import PathLike
from typing import Any, Literal, TypedDict

from efsync.config.commands import WHY_NOT
from efsync.config.options import flags_in
from efsync.config.spelling import nearest
from efsync.core.errors import UsageError

StrPath = str | PathLike[str]
Size = int | str  # bytes, or text such as "8M"
Moment = datetime | float | str  # a time, or a duration ago: seconds, or text such as "90d"


class ConnectionOptions(TypedDict, total=False):
    profile: str | None
    region: str | None
    endpoint_url: str | None
    no_sign_request: bool
    ca_bundle: StrPath | None
    no_verify_ssl: bool
    request_payer: str | None
    transport: Literal["auto", "native", "boto3"]
    timeout: float | str
    retry_for: float | str
    page_size: int
    state_dir: StrPath | None
    verbose: bool
    debug: bool


class GcOptions(ConnectionOptions, total=False):
    log_file: StrPath | None


class SnapshotsOptions(ConnectionOptions, total=False):
    restore: Literal["bulk", "standard", "expedited"] | None


class StatOptions(ConnectionOptions, total=False):
    as_of: Moment | None
    storage_options: Mapping[str, Any]


class CatOptions(StatOptions, total=False):
    threads: int | None
    bwlimit: Size
    max_memory: Size


class _WalkOptions(ConnectionOptions, total=False):
    processes: int | None
    threads: int | None
    max_memory: Size
    scheduler: Any  # an address or a distributed.Client
    exclude: str | Sequence[str]
    exclude_from: StrPath | Sequence[StrPath]
    include: str | Sequence[str]
    files_from: StrPath | Iterable[StrPath] | None  # a list file, or the names themselves
    from0: bool
    min_age: Moment | None
    max_age: Moment | None
    min_size: Size | None
    max_size: Size | None
    storage_options: Mapping[str, Any]


class RemoveOptions(_WalkOptions, total=False):
    dry_run: bool
    log_file: StrPath | None


class ListOptions(_WalkOptions, total=False):
    as_of: Moment | None
    one_file_system: bool
    follow_symlinks: bool


class _PairOptions(TypedDict, total=False):
    bwlimit: Size
    manifest: StrPath | None
    hash: Literal["sha256"] | None
    log_file: StrPath | None
    owner: bool | None
    usermap: StrPath | Sequence[StrPath] | Mapping[Any, str | int] | None
    groupmap: StrPath | Sequence[StrPath] | Mapping[Any, str | int] | None
    chown: str | None
    xattrs: bool
    dir_markers: Literal["auto", "all", "none"]
    source_profile: str | None
    source_region: str | None
    source_endpoint_url: str | None


class VerifyOptions(ListOptions, _PairOptions, total=False):
    incremental: bool


class _WriteOptions(TypedDict, total=False):
    checksum: bool
    ignore_times: bool
    update: bool
    no_overwrite: bool
    sparse: bool
    fsync: bool
    verify: bool
    stage_dirs: bool
    resume: bool
    retry_failed: bool
    backup_dir: StrPath | None
    restore: Literal["bulk", "standard", "expedited"] | None
    wait: bool
    adopt: bool
    dry_run: bool
    storage_class: str | None
    sse: str | None
    sse_kms_key_id: str | None
    acl: str | None
    metadata: Mapping[str, str] | str
    tagging: Mapping[str, str] | str
    content_type: str | None
    content_encoding: str | None
    cache_control: str | None
    checksum_algorithm: Literal["crc32", "crc32c", "crc64nvme", "none"]
    part_size: Size | None
    multipart_threshold: Size | None


class MoveOptions(_WalkOptions, _PairOptions, _WriteOptions, total=False):
    one_file_system: bool
    overwrite: bool


class CopyOptions(VerifyOptions, _WriteOptions, total=False):
    size_only: bool
    watch: float | str | None
    delete: bool
    max_delete: int | None
    allow_empty_source: bool
    force: bool


class ResumeOptions(CopyOptions, total=False):
    overwrite: bool


_PLAIN_TYPES = {bool: "True or False", int: "a whole number", str: "a str"}


def check_keywords(function: str, given: Mapping[str, Any], names: Sequence[str]) -> None:
    """Refuses what the command line could not say. In Python, delete="no" would be true."""
    accepted = flags_in(names)
    for name, value in given.items():
        if name not in accepted:
            near = nearest(name, accepted)
            hint = f"; did you mean {near!r}?" if near else ""
            if (function, name) in WHY_NOT:
                hint = f": {WHY_NOT[function, name]}"
            raise UsageError(f"{function}() has no option {name!r}{hint}")
        if wanted := accepted[name].value.only_type:
            check_type(name, value, wanted)


def check_type(name: str, value: object, wanted: type) -> None:
    if value is not None and not (isinstance(value, wanted) and isinstance(value, bool) == (wanted is bool)):
        raise UsageError(f"{name} must be {_PLAIN_TYPES[wanted]}, not {value!r}")
