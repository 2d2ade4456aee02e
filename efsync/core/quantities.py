"""Sizes, durations and moments, as people write and read them."""

import re
from datetime import UTC, datetime, timedelta
from functools import lru_cache

from efsync.core.errors import UsageError

KIB, MIB, GIB = 1 << 10, 1 << 20, 1 << 30

_NUMBER = r"([0-9]{1,20}(?:\.[0-9]{1,20})?)"
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 7 * 86400, "mo": 30 * 86400, "y": 365 * 86400}
_DURATION = _NUMBER + r" ?(mo|[smhdwy])?"
_LEAST_BARE_RATE = 1_000_000


def parse_size(text: str | int) -> int:
    """Reads 8M, 8MB or 8MiB, all binary."""
    match = re.fullmatch(_NUMBER + r" ?(?:([kmgtp])(?:i?b)?|b)?", str(text).strip(), re.I | re.A)
    if not match:
        raise UsageError(f"{text!r} is not a size; write it like 512K, 8M, 8MB or 1.5GiB")
    scale: int = 1024 ** ("kmgtp".index(match[2].lower()) + 1) if match[2] else 1
    whole, _, fraction = match[1].partition(".")
    return int(whole + fraction) * scale // int("1" + "0" * len(fraction))


def parse_rate(given: str | int) -> int:
    """Bytes a second. rsync and rclone read a bare number as KiB, so a small one could mean either."""
    rate, text = parse_size(given), str(given).strip()
    if isinstance(given, str) and text[-1].isdigit() and 0 < float(text) < _LEAST_BARE_RATE:
        raise UsageError(
            f"{text} needs a unit: write {text}K for KiB a second, as in rsync, or {text}B for bytes"
        )
    return rate


def parse_duration(text: str | float) -> float:
    """Reads 90s, 30m, 36h, 7d, 2w, 6mo, 1y or 0 as seconds. A number from Python is seconds."""
    if isinstance(text, int | float) and 0 <= text < 1e20:
        return float(text)
    match = re.fullmatch(_DURATION, str(text).strip(), re.I | re.A)
    if not match or (not match[2] and float(match[1])):
        raise UsageError(f"{text!r} is not a duration; give its unit, as in 90s, 30m, 36h, 7d, 2w, 6mo or 1y")
    if match[2] == "M":
        raise UsageError(f"{text!r} is ambiguous; write {match[1]}mo for months, or {match[1]}m for minutes")
    return float(match[1]) * _SECONDS[(match[2] or "s").lower()]


def parse_moment(given: str | float | datetime) -> str:
    """Reads an ISO date or time (local, unless it names a zone), or a duration ago. Returns ISO, in UTC."""
    given = given.isoformat() if isinstance(given, datetime) else given
    match = re.fullmatch(_DURATION, str(given).strip(), re.I | re.A)
    is_duration = not isinstance(given, str) or (match and (match[2] or not float(match[1])))
    try:
        if is_duration:
            moment = datetime.now(UTC) - timedelta(seconds=parse_duration(given))
        else:
            moment = datetime.fromisoformat(str(given).strip())
        return moment.astimezone(UTC).isoformat().replace("+00:00", "Z")
    except (ValueError, OverflowError):
        raise UsageError(
            f"{given!r} is no time; write a duration ago (36h, 90d), a date (2025-06-30) "
            "or a date and time (2025-06-30T18:00Z)"
        ) from None


def nanoseconds(moment: str) -> int:
    """A result of `parse_moment`, as an mtime."""
    return (datetime.fromisoformat(moment) - _EPOCH) // timedelta(microseconds=1) * 1000


@lru_cache(maxsize=1024)  # listed objects have whole seconds, and many share one
def format_moment(mtime_ns: int) -> str:
    """ISO, in UTC. Empty for a time that the calendar does not reach."""
    try:
        return (_EPOCH + timedelta(microseconds=mtime_ns // 1000)).isoformat().replace("+00:00", "Z")
    except OverflowError:
        return ""


def format_now() -> str:
    return datetime.now(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def format_size(size: float) -> str:
    for unit in ("B", "KiB", "MiB", "GiB"):
        if size < 1024:
            return f"{size:.0f} B" if unit == "B" else f"{size:.1f} {unit}"
        size /= 1024
    return f"{size:,.1f} TiB"


def format_duration(seconds: float) -> str:
    for unit in "dhm":
        if seconds >= 2 * _SECONDS[unit]:
            return f"{seconds / _SECONDS[unit]:.0f}{unit}"
    return f"{seconds:.1f}s" if seconds < 10 else f"{seconds:.0f}s"
