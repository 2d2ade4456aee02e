"""Reads what the user typed as SRC or DST."""

import os
import re
from typing import NamedTuple

from efsync.core.errors import UsageError

PATH, S3, URL, STREAM = "path", "s3", "url", "stream"

_SCHEME = re.compile(r"([A-Za-z][A-Za-z0-9+.-]+)://|(?:[a-z]+::)+[a-z0-9]+://")
# The second form is a password with a bare slash: what follows the colon is no port, link or IPv6 address.
_PASSWORD = re.compile(r"(://[^/:]*):(?:[^/]*|(?![0-9]*/|:|[0-9a-f:.]*\])[^@]*)@", re.I)
_QUERY = re.compile(r"(https?://[^?]*)\?.+", re.I | re.S)


class Location(NamedTuple):
    scheme: str
    path: str  # a local path, a key or prefix, or a whole fsspec URL
    bucket: str = ""

    def __str__(self) -> str:
        """Safe to show and to store: a URL's password and query are masked."""
        if self.scheme == S3:
            return f"s3://{self.bucket}/{self.path}"
        return mask_secrets(self.path) if self.scheme == URL else self.path

    @property
    def is_remote(self) -> bool:
        return self.scheme in (S3, URL)


def mask_secrets(text: str) -> str:
    return _QUERY.sub(r"\1?***", _PASSWORD.sub(r"\1:***@", text))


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
    match = _SCHEME.match(text)
    if not match:
        if text.lower().startswith("s3:/"):
            raise UsageError(f"{text} lacks a slash: write s3://bucket/prefix (as a str, not a Path)")
        return Location(PATH, text)
    scheme, rest = (match[1] or "").lower(), text[match.end() :]
    if scheme == "file" and rest:
        return Location(PATH, rest)
    if scheme != S3:
        return Location(URL, text)
    bucket, _, key = rest.partition("/")
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9._-]{0,254}", bucket):
        raise UsageError(f"{mask_secrets(text)} names no valid bucket; write s3://bucket/prefix")
    try:
        os.fsencode(key).decode()
    except UnicodeError:
        raise UsageError(f"{text} is not UTF-8, which S3 keys must be") from None
    return Location(S3, key, bucket)
