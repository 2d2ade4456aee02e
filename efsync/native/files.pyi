"""The walker, and batches of downloaded files. Each function releases the GIL. A panic is a RuntimeError."""

from collections.abc import Sequence
from typing import Any, TypeAlias

_Xattrs: TypeAlias = list[tuple[str, bytes]] | None
_Access: TypeAlias = tuple[int, int, int, _Xattrs]
"""st_mode, uid, gid and xattrs."""

_Plan: TypeAlias = tuple[int, int, int | None, int | None, _Xattrs]
"""The mode to create with, the final mode, and the uid, gid and xattrs if they are kept."""

_Fields: TypeAlias = tuple[int, int, int, int, int, int, int, int, str | None, _Xattrs]
"""Those of an Entry from `size` to `target`, and its xattrs."""

_Top: TypeAlias = tuple[str, int, int | None, Sequence[str], Sequence[str], bool, bool, int, int]
"""Its path, each side's descriptor, each side's keys, whether it is staged, whether the source is remote, the
inode of the destination's root, and how many threads the process may have at work."""

# These have the fields of their namesakes in stores/walker.py. In a _Rest, the working names of unfinished
# files come before `touched`. An _Entered starts with its name, and has the name that it was made under.
_Tallies: TypeAlias = list[tuple[int, int]]
_Row: TypeAlias = tuple[str, tuple[int, int], bool, _Tallies, list[tuple[int, str, _Fields, bytes]], int, int]
_Done: TypeAlias = tuple[_Tallies, int, int, bool, list[str], list[int], list[_Row]]
_Rest: TypeAlias = tuple[list[str], list[str], list[str], list[str], bool, list[_Entered]]
_Entered: TypeAlias = tuple[str, _Fields, _Fields | None, str | None, bool, _Rest]

_Packed: TypeAlias = tuple[bytes, list[tuple[str, str, int, int]], list[tuple[str, str, bytes]]]

def walk(top: _Top, rules: Any, settings: Any, policy: Any) -> tuple[_Done, _Rest, _Packed] | None:
    """None if it could not start. stores/posix/walking.py makes the arguments."""

_Download: TypeAlias = tuple[str, bool, int, _Plan, memoryview | str]
"""The name, whether it replaces a file, mtime_ns, the plan, and the data or a symlink's target."""

def put(
    directory: int, is_staged: bool, downloads: Sequence[_Download], settings: Any
) -> tuple[int, str | None]:
    """Returns how many it published before one failed, and the working name that this one may have left."""
