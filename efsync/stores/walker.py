"""The interface of the native walker, which does the ordinary part of any command on file systems.

It goes down whole subtrees, and hands back each entry that it would not judge: anything large, special or
hard-linked, what needs mending or deleting, and whatever met an error. A flag changes its Rules, and never
whether it runs.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from enum import IntEnum
from typing import NamedTuple, Protocol

from efsync.core.model import Entry, Place
from efsync.stores.base import Folder, Remarks

NEVER = 2**63 - 1
"""A time in nanoseconds that no file has reached."""


class Rules(NamedTuple):
    """What the walker does in one run. If it neither copies, verifies nor removes, it counts."""

    copies: bool
    verifies: bool
    removes: bool
    dry_run: bool

    # Which entries it takes.
    has_patterns: bool
    sizes: tuple[int, int]  # the least and the most
    mtimes: tuple[int, int]
    guarded: frozenset[str]  # paths that it always hands back
    follow_symlinks: bool  # then it hands symlinks back
    levels: int  # how far down one call goes

    # What counts as unchanged, as in compare.py.
    size_only: bool
    checksum: bool
    ignore_times: bool
    update: bool
    no_overwrite: bool
    suspect_since: tuple[int, int]  # for each side: a pair with this ctime or a later one is read

    # What it may do by itself.
    new_only: bool  # it hands back whatever the destination has already, and empty directories
    replaces: bool  # it may replace a file that differs
    wants_extras: bool  # it hands back the keys that only the destination has
    largest: int  # it reads no larger file

    # How it writes.
    sparse: bool
    stages: bool  # it fills a new directory as a stage
    hides_directories: bool  # otherwise: under a temporary name, until the call ends
    packs_below: str | None  # a path in an archive: new entries become its members, and nothing is written
    packed_a_turn: int  # the bytes of members at which a turn ends

    # What it reports, beside the totals.
    hash: str  # the digest of each file that it reads: sha256, the name of a CRC, or ""
    lists_paths: bool  # of the files that it copied, matched or removed
    lists_entries: bool  # in rows, and then no paths
    lists_directories: bool  # a row for each
    sums_metadata: bool


class Guide(Protocol):
    """Answers the walker's questions about the run, on any thread."""

    def select(self, path: str, keys: str) -> tuple[bool, list[str]]:
        """Whether the filters take a directory for its own sake, and which of its keys they leave out.

        The keys come as one string, with NUL between them.
        """

    def make_top(self) -> None:
        """Makes the directory at which the walk began, if that has waited for a file that the filters take."""

    def is_turn_over(self, entries: int, size: int) -> bool:
        """Once it is, the walker starts nothing more.

        `entries` are done so far, and it has read `size` bytes since it last asked.
        """


class Action(IntEnum):
    COPIED = 0
    UNCHANGED = 1
    SKIPPED = 2
    MATCHED = 3
    REMOVED = 4
    COUNTED = 5
    LEFT_OUT = 6
    READ = 7  # those of the matched whose content was compared


Tallies = Sequence[tuple[int, int]]
"""The files and bytes of each Action."""


class Row(NamedTuple):
    """What the walker finished in one directory, without its subdirectories."""

    path: str
    identity: tuple[int, int]  # its own inode and ctime_ns, or zeros if Python finishes it
    is_selected: bool  # the filters take it for its own sake
    tallies: Tallies
    entries: Sequence[tuple[int, Entry, bytes]]  # each with its Action and digest
    metadata_sum: int
    newest_ctime: int


class Packed(NamedTuple):
    """The entries that became members of an archive. Each has its key, and the start of its row in the index."""

    data: bytes  # the tar members of the files
    files: list[tuple[str, str, int, int]]  # each also with the offset and size of its content
    directories: list[tuple[str, str, bytes]]  # each also with its member


class Packing(ABC):
    """Of a destination's Store that can take what the walker has packed."""

    @abstractmethod
    def packs_below(self) -> str | None:
        """For `Rules`. None if this run has to look at each entry itself."""

    @abstractmethod
    def take_packed(self, packed: Packed, remarks: Remarks) -> None: ...


class Done(NamedTuple):
    """All that one call finished."""

    tallies: Tallies
    directories: int
    staged: int  # directories
    wrote: bool  # it made or mended a directory
    paths: list[str]
    sizes: list[int]  # of those paths
    rows: Sequence[Row]
    packed: Packed


class Rest(NamedTuple):
    """What the walker left in one directory. The keys are in no order."""

    odd: list[str]  # keys that it would not judge
    unreached: list[str]  # keys for another turn
    old_keys: list[str]  # the destination's among those, and the ones that the source lacks
    touched: bool
    leftovers: bool  # a temporary could not be removed
    below: "Sequence[Entered]"


class Entered(NamedTuple):
    """A subdirectory that the walker entered and did not finish."""

    source: Entry
    old: Entry | None
    made: Place | None  # if the walker made it
    is_empty: bool
    rest: Rest


class Walker(ABC):
    """Of a source's Folder."""

    @abstractmethod
    def walk(
        self,
        destination: Folder | None,
        keys: tuple[Sequence[str], Sequence[str]],
        exists: bool,
        rules: Rules,
        guide: Guide,
    ) -> tuple[Done, Rest] | None:
        """Deals with the source's `keys`, given the destination's, with the same promises as `Writer.put`.

        `exists` says that the destination's directory does. None if it cannot run, and has done nothing.
        """
