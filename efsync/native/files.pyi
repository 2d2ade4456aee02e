"""Directories and batches of small files. Each function releases the GIL, and asks `stopped` as it goes."""

from collections.abc import Callable, Sequence
from typing import Final, Protocol, TypeAlias

_Status: TypeAlias = tuple[str, int, int, int, int, int, int, int, int, str | None, bool]
"""Name, size, mtime_ns, mode, uid, gid, ctime_ns, inode, links, a symlink's target, and if it has holes."""

_Side: TypeAlias = tuple[list[_Status], list[str], list[str]]
"""The files that were statted, the keys that were not, and the keys that have the reserved prefix."""

_Totals: TypeAlias = tuple[int, int, int]
"""Files, directories and bytes."""

_Findings: TypeAlias = dict[str, _Totals | _Findings]
"""For each subdirectory that was looked at: its totals if those say all, or else the findings in it."""

def compare(
    source: int,
    target: int | None,
    known: _Findings | None,
    prefix: str,
    threads: int,
    stopped: Callable[[], bool],
) -> tuple[_Side, _Side, _Totals, _Findings] | None:
    """Lists two directories, and adds up the files and subtrees that are equal instead of returning them.

    With no target, it adds up all that is ordinary. With no `known`, it adds up nothing. It searches
    subtrees for a short while, and returns its findings by key: each is the `known` of that subdirectory.
    None after a stop, or if a directory cannot be listed.
    """

_Plan: TypeAlias = tuple[int, int, int | None, int | None]
"""The mode to create with, the final mode, and the uid and gid if they are kept."""

_Content: TypeAlias = tuple[int, int, int] | bytes | str
"""The size, ctime_ns and inode of the source's file of the same name, the data, or a symlink's target."""

_Item: TypeAlias = tuple[str, str | None, bool, int, _Plan, _Content]
"""Name, temporary name (None in a stage), whether it may replace a file, mtime_ns, plan and content."""

UNTOUCHED: Final[int]
UNFINISHED: Final[int]  # something may be left under its working name, which the caller must remove
PUBLISHED: Final[int]

def put(
    source: int | None,
    target: int,
    items: Sequence[_Item],
    source_waits: bool,
    target_waits: bool,
    stopped: Callable[[], bool],
) -> tuple[bytes, str | None]:
    """Writes the items up to the first that fails. Returns the state of each, and a panic's message."""

class _Rules(Protocol):
    prefix: str  # a subtree that holds a name which starts with it is passed over
    stem: str  # five hex digits make it a hidden name
    largest: int
    most_entries: int  # of one subtree
    most_bytes: int
    source_waits: bool
    seconds: float  # after which it starts no further key, so that other workers can share the rest
    changed_before: int  # a file with a later ctime_ns is passed over
    mtime_step: int  # so is one whose mtime_ns is no multiple of this
    own_inode: int  # and this directory
    plan: Callable[[int, int, int], _Plan | None]  # from st_mode, uid and gid; None passes the entry over

def fill(
    source: int, target: int, keys: Sequence[str], rules: _Rules, stopped: Callable[[], bool]
) -> tuple[tuple[_Totals, list[int], int, str | None], tuple[int, str] | None]:
    """Copies ordinary files and small subtrees that `target` lacks, for a short while.

    Returns what it published, the places of the keys that it passed over, how many keys it looked at, and
    the hidden name of anything unfinished, which the caller must remove. Then a panic's place and message.
    """
