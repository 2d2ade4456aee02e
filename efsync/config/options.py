"""A run's settings, read and checked once. keywords.py has the forms in which callers give them."""

import dataclasses
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import parse_qsl

from efsync.core.checksums import WIDTHS
from efsync.core.errors import UsageError
from efsync.core.quantities import GIB, MIB, parse_duration, parse_size
from efsync.selection.filters import Filter
from efsync.selection.listfiles import read_lines

MAX_PARALLEL = 1024


@dataclass(frozen=True)
class Options:
    processes: int | None = None
    threads: int | None = None
    bwlimit: int = 0
    max_memory: int = 512 * MIB
    scheduler: Any = None

    exclude: tuple[str, ...] = ()
    include: tuple[str, ...] = ()
    files_from: tuple[str, ...] | None = None
    one_file_system: bool = False
    follow_symlinks: bool = False

    size_only: bool = False
    checksum: bool = False
    ignore_times: bool = False
    update: bool = False
    no_overwrite: bool = False

    delete: bool = False
    max_delete: int | None = None
    allow_empty_source: bool = False
    force: bool = False

    owner: bool | None = None
    xattrs: bool = False
    sparse: bool = False
    fsync: bool = False
    stage_dirs: bool = True
    dir_markers: str = "auto"

    resume: bool = True
    adopt: bool = False
    state_dir: str | None = None
    dry_run: bool = False
    verbose: bool = False
    debug: bool = False

    profile: str | None = None
    region: str | None = None
    endpoint_url: str | None = None
    source_profile: str | None = None
    source_region: str | None = None
    source_endpoint_url: str | None = None
    no_sign_request: bool = False
    ca_bundle: str | None = None
    no_verify_ssl: bool = False
    request_payer: str | None = None
    transport: str = "auto"
    timeout: float = 60.0
    retry_for: float = 600.0
    page_size: int = 1000

    storage_class: str | None = None
    sse: str | None = None
    sse_kms_key_id: str | None = None
    acl: str | None = None
    metadata: Mapping[str, str] = field(default_factory=dict)
    tagging: Mapping[str, str] = field(default_factory=dict)
    content_type: str | None = None
    content_encoding: str | None = None
    cache_control: str | None = None
    checksum_algorithm: str = "crc32c"
    part_size: int | None = None
    multipart_threshold: int | None = None

    storage_options: Mapping[str, Any] | Sequence[str] = field(default=(), repr=False)  # or KEY=VALUE


FIELDS = {item.name for item in dataclasses.fields(Options)}
_CHOICES = {
    "dir_markers": ("auto", "all", "none"),
    "transport": ("auto", "native", "boto3"),
    "checksum_algorithm": (*WIDTHS, "none"),
}
_RANGES = {
    "processes": (1, MAX_PARALLEL),
    "threads": (1, MAX_PARALLEL),
    "page_size": (1, 1000),
    "max_delete": (0, 1 << 62),
    "max_memory": (MIB, 1 << 50),
    "part_size": (1024, 5 * GIB),
    "timeout": (0.01, 86400),
}
_HEADER_VALUES = (
    *("storage_class", "sse", "sse_kms_key_id", "acl", "request_payer"),
    *("content_type", "content_encoding", "cache_control"),
)


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def read_options(keywords: Mapping[str, Any]) -> Options:
    """Raises UsageError for anything wrong. None means a keyword's default."""
    given = {name: value for name, value in keywords.items() if value is not None}
    _read_selection(given)
    unknown = given.keys() - FIELDS
    if unknown:
        raise UsageError(f"there is no option {min(unknown)!r}")
    for name, value in given.items():
        try:
            given[name] = _checked(name, _converted(name, value))
        except UsageError as error:
            raise UsageError(f"{flag(name)}: {error}") from None
    options = Options(**given)
    _refuse_conflicts(options)
    return options


def _listed(value: Any) -> list[Any]:
    return [value] if isinstance(value, str | os.PathLike) else list(value)


def _read_selection(given: dict[str, Any]) -> None:
    from_files = [line for path in _listed(given.pop("exclude_from", ())) for line in read_lines(path)]
    given["exclude"] = (*from_files, *_listed(given.get("exclude", ())))
    given["include"] = tuple(_listed(given.get("include", ())))
    nul_separated = given.pop("from0", False)
    names = given.get("files_from")
    if isinstance(names, str | os.PathLike):
        names = read_lines(names, nul_separated)
    if names is not None:
        given["files_from"] = tuple(map(os.fspath, names))


def _converted(name: str, value: Any) -> Any:
    if name in ("bwlimit", "max_memory", "part_size", "multipart_threshold"):
        return parse_size(value)
    if name in ("timeout", "retry_for"):
        return parse_duration(value)
    if name in ("state_dir", "ca_bundle"):
        return os.path.abspath(value)
    if name in ("metadata", "tagging"):
        return {str(key): str(text) for key, text in _pairs(value, as_query=name == "tagging").items()}
    if name == "transport" and str(value).lower() == "crt":
        return "auto"
    return str(value).lower() if name in _CHOICES else value


def _pairs(value: Any, as_query: bool) -> dict[Any, Any]:
    """A mapping, or the AWS CLI's spellings of one: a=1,b=2, JSON, and for tags a=1&b=2."""
    if isinstance(value, Mapping):
        return dict(value)
    pairs: dict[Any, Any] = {}
    for text in _listed(value):
        if text.startswith("{"):
            import json

            try:
                pairs.update(json.loads(text))
            except (ValueError, RecursionError) as error:
                raise UsageError(f"{text} is not JSON: {error}") from None
        elif "=" not in text[1:]:
            raise UsageError(f"{text!r} is not KEY=VALUE")
        elif as_query and "," not in text:
            pairs.update(parse_qsl(text, keep_blank_values=True))
        else:
            pairs.update(item.partition("=")[::2] for item in re.split(r",(?=[^,=]+=)", text))
    return pairs


def _checked(name: str, value: Any) -> Any:
    if name in _CHOICES and value not in _CHOICES[name]:
        raise UsageError(f"{value!r} is not one of {', '.join(_CHOICES[name])}")
    if name in _RANGES:
        low, high = _RANGES[name]
        if not isinstance(value, int | float) or not low <= value <= high:
            raise UsageError(f"{value!r} is outside the limit of {low:,} to {high:,}")
    if name in _HEADER_VALUES and not (value.isascii() and value.isprintable()):
        raise UsageError(f"{value!r} must be printable ASCII, as it goes into an HTTP header")
    if name == "metadata":
        for key, text in value.items():
            if not re.fullmatch(r"[A-Za-z0-9_.-]+", key) or not (text.isascii() and text.isprintable()):
                raise UsageError(f"{key!r}={text!r} must be printable ASCII, as it goes into an HTTP header")
    if name == "tagging" and not all((key + text).isprintable() for key, text in value.items()):
        raise UsageError("tags must be printable text")
    return value


def _refuse_conflicts(options: Options) -> None:
    rules = [flag(name) for name in ("size_only", "checksum", "ignore_times") if getattr(options, name)]
    if len(rules) > 1:
        raise UsageError(f"{' and '.join(rules)} contradict each other; choose one")
    if options.delete and options.files_from is not None:
        raise UsageError(
            "--delete cannot go with --files-from: all that the list leaves out would be deleted"
        )
    Filter(options.exclude, options.include).refuse_cancelled_includes()
