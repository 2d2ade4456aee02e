"""Turns --storage-option into a driver's keyword arguments, and keeps its secrets out of messages."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from efsync.config.locations import mask_secrets
from efsync.core.errors import UsageError
from efsync.stores.fsspec.urls import Url, parse_url

_ALWAYS_TEXT = re.compile(r"headers\.|secret|(pass(word|phrase)|user|name|key|_id)$", re.I)
_SECRET = re.compile(r"pass|secret|token|key$|credential|auth|cookie|connection_string", re.I)
_WORDS = {"true": True, "false": False, "none": None, "null": None}


def read_arguments(given: Mapping[str, Any] | Iterable[str]) -> dict[str, Any]:
    """A mapping from Python is taken as it is. In KEY=VALUE, a key with dots makes nested mappings."""
    if isinstance(given, Mapping):
        return dict(given)
    arguments: dict[str, Any] = {}
    for text in [given] if isinstance(given, str) else given:
        key, equals, value = text.partition("=")
        *parents, last = key.split(".")
        if not (equals and last and all(parents)):
            raise UsageError("--storage-option takes KEY=VALUE")  # not echoed: it may be a password
        level = arguments
        for parent in parents:
            level = level.setdefault(parent, {})
            if not isinstance(level, dict):
                raise UsageError(f"--storage-option gives {parent} both a value and keys below it")
        level[last] = value if _ALWAYS_TEXT.search(key) else _typed(value)
    return arguments


def _typed(text: str) -> Any:
    try:
        return _WORDS[text.lower()] if text.lower() in _WORDS else json.loads(text, parse_constant=str)
    except (ValueError, RecursionError):
        return text


def for_protocol(arguments: Mapping[str, Any], protocol: str) -> dict[str, Any]:
    """Those with no protocol before them, and those below this protocol's name."""
    from fsspec import available_protocols

    scopes = {name for name in available_protocols() if isinstance(arguments.get(name), Mapping)}
    shared = {name: value for name, value in arguments.items() if name not in scopes}
    return {**shared, **(arguments[protocol] if protocol in scopes else {})}


class Redactor:
    """Drivers quote URLs and arguments in their errors."""

    def __init__(self, url: Url, arguments: Mapping[str, Any]) -> None:
        secrets = {*_in_url(url), *_in_arguments(arguments, False)}
        self._secrets = sorted(filter(None, secrets), key=len, reverse=True)

    def __call__(self, text: str) -> str:
        for secret in self._secrets:
            text = text.replace(secret, "***")
        return mask_secrets(text)


def _in_url(url: Url) -> Iterator[str]:
    yield url.query[1:]
    yield url.authority.rpartition("@")[0].partition(":")[2]
    yield str(url.login().get("password", ""))
    if "://" in url.container:
        yield from _in_url(parse_url(url.container))


def _in_arguments(value: Any, is_secret: bool) -> Iterator[str]:
    if isinstance(value, Mapping):
        for key, inner in value.items():
            yield from _in_arguments(inner, is_secret or bool(_SECRET.search(str(key))))
    elif is_secret and isinstance(value, str):
        yield value
