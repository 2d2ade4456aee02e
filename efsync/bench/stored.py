"""Reads the results that an earlier `bench --json` wrote."""

import codecs
import dataclasses
import json
import math
import types
import typing
from typing import Any

from efsync.bench.results import VERSION, Results, Timing
from efsync.core.errors import UsageError, explain
from efsync.core.quantities import MIB

_LARGEST = 16 * MIB
# What the first results of version 1 lack.
_ADDED_LATER: dict[str, Any] = {"trials": [], "answer": [], "retried": 0, "stat_is_uncached": False}


def read_results(path: str) -> Results:
    try:
        with open(path, "rb") as file:
            summary = _summary(file.read(_LARGEST))
        if summary["version"] != VERSION:
            raise UsageError(
                f"--compare: {path} is of version {summary['version']!r}; this efsync reads {VERSION}"
            )
        results: Results = _build(Results, summary, "results")
    except OSError as error:
        raise UsageError(f"--compare: cannot read {path}: {explain(error)}") from None
    except (ValueError, RecursionError, OverflowError) as error:
        raise UsageError(f"--compare: {path} is not the output of `efsync bench --json`: {error}") from None
    return results


def _summary(content: bytes) -> dict[str, Any]:
    """The last summary in the file. It may be JSON lines, or pretty-printed by a tool such as jq."""
    is_utf16 = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))  # as PowerShell's > writes it
    text, decoder, found = (
        content.decode("utf-16" if is_utf16 else "utf-8-sig").strip(),
        json.JSONDecoder(),
        None,
    )
    while text:
        value, end = decoder.raw_decode(text)
        text = text[end:].lstrip()
        if isinstance(value, dict) and value.get("event") == "summary" and "version" in value:
            found = value
    if found is None:
        raise ValueError("it has no summary line of a finished run")
    return found


def _build(kind: Any, value: Any, name: str) -> Any:
    """Turns JSON into a type of results.py, and checks it. Unknown fields are ignored."""
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if origin is types.UnionType:
        return None if value is None else _build(arguments[0], value, name)
    if origin is list and isinstance(value, list):
        return [_build(arguments[0], item, name) for item in value]
    if origin is dict and isinstance(value, dict):
        return {key: _build(arguments[1], item, key) for key, item in value.items()}
    if isinstance(kind, type) and dataclasses.is_dataclass(kind) and isinstance(value, dict):
        given = _ADDED_LATER | value
        fields = dataclasses.fields(kind)
        built = kind(**{item.name: _build(item.type, given.get(item.name), item.name) for item in fields})
        if isinstance(built, Timing) and not (built.files and built.seconds and min(built.seconds) > 0):
            raise ValueError(f"{name} holds no measurement")
        return built
    if kind in (int, float) and type(value) in (int, kind) and math.isfinite(value) and value >= 0:
        return value
    if kind in (str, bool) and isinstance(value, kind):
        return value
    raise ValueError(f"{name} is missing or of the wrong kind")
