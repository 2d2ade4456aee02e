"""What a flag's declaration consists of, and how a value that is given for it is read."""

import json
import os
import re
from collections.abc import Callable, Mapping
from enum import Enum
from typing import Any, Literal, NamedTuple
from urllib.parse import parse_qsl

from efsync.core.errors import UsageError
from efsync.core.quantities import parse_duration, parse_moment, parse_rate, parse_size


class Group(Enum):
    """The headings of --help, in this order."""

    SELECTION = "Choosing files"
    COMPARISON = "Deciding what to send"
    DELETION = "Deleting"
    METADATA = "What is kept"
    WRITING = "Writing and resuming"
    SPEED = "Speed and limits"
    CONNECTION = "Reaching S3"
    OTHER_SIDE = "A second account, and other stores"
    OBJECTS = "New S3 objects"
    DRY_RUN = "Trying it out"
    JOURNAL = "Journal"
    RECORDS = "Records"
    OUTPUT = "Output"


CONNECTING = (Group.CONNECTION, Group.JOURNAL, Group.OUTPUT)


class Value(NamedTuple):
    """A kind of value that flags take."""

    metavar: str
    read: Callable[[Any], Any]  # from what a caller gives to what Options holds; raises UsageError
    typed_as: Any = str  # on the command line: bool, int, str, or list[str] for a flag that may be repeated
    only_type: type | None = None  # in Python, if just one will do
    choices: tuple[str, ...] = ()


class Flag(NamedTuple):
    group: Group
    value: Value
    help: str
    spellings: str = ""  # needed only if there is more than the name with dashes
    limits: tuple[float, float] | None = None
    everyday: bool = False  # --help shows it first
    stored: bool = True  # the journal keeps it for a bare --resume, so it must hold no secret

    def read(self, given: Any) -> Any:
        value = self.value.read(given)
        if self.limits and not self.limits[0] <= value <= self.limits[1]:
            raise UsageError(f"{value!r} is outside the limit of {self.limits[0]:,} to {self.limits[1]:,}")
        return value


def unchanged(value: Any) -> Any:
    return value


def listed(value: Any) -> tuple[Any, ...]:
    return (value,) if isinstance(value, str | os.PathLike) else tuple(value)


def text(metavar: str) -> Value:
    return Value(metavar, unchanged, only_type=str)


def path(metavar: str) -> Value:
    return Value(metavar, os.path.abspath)


def repeated(metavar: str, read: Callable[[Any], Any] = listed) -> Value:
    return Value(metavar, read, list[str])


def header(metavar: str) -> Value:
    return Value(metavar, _header_value, only_type=str)


def choice(metavar: str, *choices: str) -> Value:
    def read(given: Any) -> str:
        word = str(given).lower()
        if word not in choices:
            raise UsageError(f"{word!r} is not one of {', '.join(choices)}")
        return word

    return Value(metavar, read, choices=choices)


def id_map(role: Literal["user", "group"]) -> Value:
    def read(given: Any) -> str:
        from efsync.selection.ownermaps import read_map

        return read_map(role, given)

    return repeated("FROM:TO,...", read)


def _owner(given: Any) -> str:
    from efsync.selection.ownermaps import read_chown

    return read_chown(given)


def _header_value(value: str) -> str:
    if not (value.isascii() and value.isprintable()):
        raise UsageError(f"{value!r} must be printable ASCII, as it goes into an HTTP header")
    return value


def _metadata(given: Any) -> dict[str, str]:
    pairs = _pairs(given, as_query=False)
    for key, value in pairs.items():
        if not (re.fullmatch(r"[A-Za-z0-9_.-]+", key) and value.isascii() and value.isprintable()):
            raise UsageError(f"{key!r}={value!r} must be printable ASCII, as it goes into an HTTP header")
    return pairs


def _tags(given: Any) -> dict[str, str]:
    pairs = _pairs(given, as_query=True)
    if not all((key + value).isprintable() for key, value in pairs.items()):
        raise UsageError("tags must be printable text")
    return pairs


def _pairs(given: Any, as_query: bool) -> dict[str, str]:
    """A mapping, or the AWS CLI's spellings of one: a=1,b=2, JSON, and for tags a=1&b=2."""
    pairs = dict(given) if isinstance(given, Mapping) else {}
    for item in () if isinstance(given, Mapping) else listed(given):
        if item.startswith("{"):
            try:
                pairs.update(json.loads(item))
            except (ValueError, RecursionError) as error:
                raise UsageError(f"{item} is not JSON: {error}") from None
        elif "=" not in item[1:]:
            raise UsageError(f"{item!r} is not KEY=VALUE")
        elif as_query and "," not in item:
            pairs.update(parse_qsl(item, keep_blank_values=True))
        else:
            pairs.update(pair.partition("=")[::2] for pair in re.split(r",(?=[^,=]+=)", item))
    return {str(key): str(value) for key, value in pairs.items()}


SWITCH = Value("", unchanged, bool, bool)
NUMBER = Value("N", unchanged, int, int)
SIZE = Value("SIZE", parse_size)
RATE = Value("SIZE", parse_rate)
DURATION = Value("DURATION", parse_duration)
MOMENT = Value("TIME", parse_moment)
OWNER = Value("USER:GROUP", _owner)
METADATA_PAIRS = repeated("K=V,...", _metadata)
TAG_PAIRS = repeated("K=V&...", _tags)
