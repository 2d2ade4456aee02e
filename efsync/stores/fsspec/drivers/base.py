"""What the store asks of a protocol. A Driver is one connection, used by one thread at a time.

A driver raises FileNotFoundError for what is missing, and otherwise whatever its library raises.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

from efsync.core.model import Entry
from efsync.stores.fsspec.urls import Url


class Target(NamedTuple):
    url: Url
    arguments: Mapping[str, Any]
    timeout: float
    driver_for: "Callable[[Url], type[Driver]]"  # an archive needs one for the URL that holds it
    shared: Any = None  # what `Driver.share` gave in the first process


class Cursor:
    """An open file. It is kept between reads, as some can only be read from their start."""

    def __init__(self, file: Any) -> None:
        self.file = file

    def read_into(self, view: memoryview, offset: int) -> int:
        self.file.seek(offset)
        return self.read_on(view)

    def read_on(self, view: memoryview) -> int:
        filled = 0
        while filled < len(view) and (data := self.file.read(min(len(view) - filled, 1 << 20))):
            view[filled : filled + len(data)] = data
            filled += len(data)
        return filled

    def close(self) -> None:
        self.file.close()


class Driver(ABC):
    connections = 4  # in each process
    keeps_attributes = False  # modes, and mtimes in whole seconds
    renames = False  # otherwise a file is written under its final name
    warning = ""
    root: str  # the URL's path, as the calls below take it

    @abstractmethod
    def __init__(self, target: Target) -> None: ...

    @classmethod
    def can_write(cls, url: Url) -> bool:
        return False

    @classmethod
    def alters(cls, url: Url, path: str) -> bool:
        """Whether the library would act on another path than this one."""
        return False

    @abstractmethod
    def stat(self, path: str, follow: bool = False) -> Entry:
        """The entry's name does not matter. An mtime of 0 with UPLOADED times means that none is known."""

    @abstractmethod
    def list(self, path: str) -> Mapping[str, Entry | None]:
        """By key. None stands for a file that takes a `stat` of its own."""

    @abstractmethod
    def open(self, path: str, size: int) -> Cursor: ...

    def real_path(self, path: str) -> str:
        return path

    def write(self, path: str, entry: Entry, chunks: Iterable[memoryview]) -> None:
        """If `chunks` raises, the upload is dropped where the protocol allows that."""
        raise NotImplementedError

    def rename(self, old: str, new: str) -> None:
        raise NotImplementedError

    def rename_if_free(self, old: str, new: str) -> bool:
        """False if the new name is taken. Atomic only where the protocol allows."""
        try:
            self.stat(new)
        except FileNotFoundError:
            self.rename(old, new)
            return True
        return False

    def remove(self, path: str) -> None:
        raise NotImplementedError

    def make_directory(self, path: str) -> None:
        raise NotImplementedError

    def make_parents(self, path: str) -> None:
        """Makes a directory and all above it."""
        raise NotImplementedError

    def remove_directory(self, path: str) -> None:
        raise NotImplementedError

    def set_attributes(self, path: str, mode: int | None, mtime_ns: int | None) -> None:
        return None

    def is_lost(self, error: Exception) -> bool:
        """Whether a new connection may succeed where this one failed."""
        return isinstance(error, ConnectionError | TimeoutError)

    def share(self) -> Any:
        """Work that other processes on this host need not do again."""
        return None

    def close(self) -> None:
        return None
