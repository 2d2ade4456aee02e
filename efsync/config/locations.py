"""Reads what the user typed as SRC or DST."""

import os
import re
import stat
from typing import NamedTuple

from efsync.core.errors import UsageError
from efsync.core.pipes import named_descriptor

PATH, S3, URL, STREAM, PACK = "path", "s3", "url", "stream", "pack"

# These are compiled at first use, as a plain path needs none of them.
_SCHEME = r"([A-Za-z][A-Za-z0-9+.-]+)://|(?:[a-z]+::)+[a-z0-9]+://"
# The second form is a password with a bare slash: what follows the colon is no port, link or IPv6 address.
_PASSWORD = r"(?i)(://[^/:]*):(?:[^/]*|(?![0-9]*/|:|[0-9a-f:.]*\])[^@]*)@"
_QUERY = r"(?is)(https?://[^?]*)\?.+"
_BUCKET = (
    r"(?s)(arn:[a-z-]+:s3[a-z-]*:[^:/]*:[^:/]*:(?:outpost[/:][^:/]+[/:])?accesspoint[/:][A-Za-z0-9._-]+"
    r"|[A-Za-z0-9][A-Za-z0-9._-]{0,254})(?:/(.*))?"
)
# How scp, rsync, mount and rclone name a place on another host.
_HOST_AND_PATH = r"(?s)(?P<user>[^/:]+@)?(?P<host>[\w.-]+|\[[0-9a-f:]+\])::?(?P<path>.*)"


class Location(NamedTuple):
    scheme: str
    path: str  # a local path, a key or prefix, a whole fsspec URL, or a stream's name
    bucket: str = ""
    # With either of these, the path is only the directory that holds the sources. See engine/sources.py.
    names: tuple[str, ...] = ()
    wildcard: str = ""

    def __str__(self) -> str:
        """Safe to show and to store: a URL's password and query are masked."""
        if self.scheme == PACK:
            return f"pack:{self.unpacked}"
        if self.scheme == S3:
            return f"s3://{self.bucket}/{self.path}"
        return mask_secrets(self.path) if self.scheme == URL else self.path

    def below(self, path: str) -> "Location":
        """A path in this directory. In a chain such as zip://a::b.zip, the first link is the directory."""
        top, chained, rest = self.path.partition("::") if self.scheme == URL else (self.path, "", "")
        slash = "/" * bool(top and not top.endswith("/"))
        return Location(self.scheme, top + slash + path + chained + rest, self.bucket)

    @property
    def as_typed(self) -> str:
        """As `str`, with its wildcard."""
        return str(self.below(self.wildcard) if self.wildcard else self)

    @property
    def is_gathered(self) -> bool:
        return bool(self.names or self.wildcard)

    @property
    def is_scattered(self) -> bool:
        """Whether its names are the paths of files in several directories. See engine/scattered.py."""
        return any("/" in name for name in self.names)

    @property
    def is_remote(self) -> bool:
        return self.scheme in (S3, URL, PACK)

    @property
    def unpacked(self) -> "Location":
        """What follows `pack:`. Any other location is returned as it is."""
        return self._replace(scheme=S3 if self.bucket else PATH) if self.scheme == PACK else self


def mask_secrets(text: str) -> str:
    return re.sub(_QUERY, r"\1?***", re.sub(_PASSWORD, r"\1:***@", text))


def parse_location(given: str | os.PathLike[str]) -> Location:
    text = os.fspath(given)
    if not text:
        raise UsageError("a path is empty; is a shell variable unset?")
    try:
        if b"\0" in os.fsencode(text):
            raise ValueError
    except ValueError:
        raise UsageError(f"{text!r} holds a character that no path can") from None
    if text == "-" and isinstance(given, str):
        return Location(STREAM, text)
    if text.startswith("pack:") and isinstance(given, str):
        return _parse_pack(text)
    if ":" not in text:
        return Location(PATH, text)
    match = re.match(_SCHEME, text)
    if not match:
        if text.lower().startswith("s3:/"):
            raise UsageError(f"{text} lacks a slash: write s3://bucket/prefix (as a str, not a Path)")
        _refuse_remote_spelling(text, is_typed=isinstance(given, str))
        return Location(PATH, text)
    scheme, rest = (match[1] or "").lower(), text[match.end() :]
    if scheme == "file" and rest:
        return Location(PATH, rest)
    if scheme != S3:
        return Location(URL, text)
    if not (match := re.fullmatch(_BUCKET, rest)):
        raise UsageError(f"{mask_secrets(text)} names no valid bucket; write s3://bucket/prefix")
    bucket, key = match[1], match[2] or ""
    try:
        os.fsencode(key).decode()
    except UnicodeError:
        raise UsageError(f"{text} is not UTF-8, which S3 keys must be") from None
    return Location(S3, key, bucket)


def _parse_pack(text: str) -> Location:
    rest = text.removeprefix("pack:")
    # pack://bucket would otherwise name a directory at the top of this machine.
    inner = None if rest.startswith("//") else parse_location(rest)
    if inner is None or inner.scheme not in (PATH, S3):
        raise UsageError(f"{mask_secrets(text)} is no archive; write pack:s3://bucket/prefix or pack:/path")
    return inner._replace(scheme=PACK)


def _refuse_remote_spelling(text: str, is_typed: bool) -> None:
    """A backup to host:/path must not quietly land in a local folder named `host:`."""
    match = re.fullmatch(_HOST_AND_PATH, text)
    if not match:
        return
    user, host, path = match["user"] or "", match["host"], match["path"]
    if not (user or path[:1] in "/~\\"):
        # name:rest is also a fair name for a file, above all with a time of day in it.
        is_time = host[-1].isdigit() and path[0].isdigit()
        if is_time or not is_typed or os.path.lexists(text.partition("/")[0]):
            return
    raise UsageError(
        f"{text} looks like a place on another host; write sftp://{user}{host}/{path.lstrip('/')} for SSH, "
        f"s3://bucket/prefix for S3, or ./{text} for a local path"
    )


def locate(given: str | os.PathLike[str]) -> Location:
    """The location of SRC or DST. A path is a stream if it names a pipe or one of our descriptors."""
    location = parse_location(given)
    if location.scheme != PATH:
        return location
    is_descriptor = named_descriptor(location.path) is not None
    try:
        mode = os.stat(location.path).st_mode
    except OSError:
        if is_descriptor:  # the next file that the run opens could take that number
            raise UsageError(f"{location} names a descriptor that is not open") from None
        return location
    is_stream = stat.S_ISFIFO(mode) or (is_descriptor and not stat.S_ISDIR(mode))
    return location._replace(scheme=STREAM) if is_stream else location
