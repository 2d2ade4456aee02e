"""What workers tell the orchestrator of their writes. The length of each is the bytes of tar that it carries."""

from dataclasses import dataclass, field

from efsync.stores.pack.rows import Row


class Change:
    def __len__(self) -> int:
        return 0

    def __bool__(self) -> bool:
        return True


@dataclass
class Members(Change):
    """Whole tar members, to be appended to the open pack."""

    data: bytes | bytearray = field(default_factory=bytearray)
    rows: list[tuple[str, str, int, int]] = field(default_factory=list)
    """Each one's key, `Row.unplaced`, offset in `data`, and size. A directory's size is -1."""

    def __len__(self) -> int:
        return len(self.data)


@dataclass
class Packed(Change):
    """A file whose pack is complete: a large one, or one that an earlier run of the job packed."""

    row: Row
    resumed: int = 0  # bytes that the engine has counted as moved


@dataclass
class Finished(Change):
    """A directory's metadata. Its member waits for the last pack, after which nothing changes its mtime."""

    key: str
    row: str
    header: bytes
    differs: bool  # from what the archive has


@dataclass
class Linked(Change):
    path: str
    existing: str


@dataclass
class Removed(Change):
    path: str
    is_directory: bool  # then it goes only if nothing is left in it
    from_source: bool
