"""Takes files out of this host's caches, and finds out whether that worked."""

import contextlib
import ctypes
import mmap
import os
from concurrent.futures import ThreadPoolExecutor

from efsync.bench.workload import files_below
from efsync.core.errors import UsageError

_DROP_CACHES = "/proc/sys/vm/drop_caches"
_NAMES_AND_ATTRIBUTES = "2"


def evict_content(root: str) -> None:
    """Drops file content from the page cache. It needs no privilege, but skips unflushed pages."""
    with ThreadPoolExecutor(16) as pool:  # On NFS each open is a round trip.
        list(pool.map(evict_file, (entry.path for entry in files_below(root) if not entry.is_symlink())))


def evict_file(path: str) -> None:
    if hasattr(os, "posix_fadvise"):
        with contextlib.suppress(OSError), open(path, "rb", buffering=0) as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def check_can_drop_names() -> None:
    if not os.access(_DROP_CACHES, os.W_OK):
        raise UsageError(f"--drop-caches needs root, and a {_DROP_CACHES} that can be written")


def drop_names() -> None:
    """Drops cached names and attributes, which Linux can do only for the whole host."""
    with open(_DROP_CACHES, "w") as setting:
        setting.write(_NAMES_AND_ATTRIBUTES)


def cached_share(path: str) -> float | None:
    """How much of a file is in the page cache, or None if the system will not say."""
    try:
        with open(path, "rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY) as view:
            pages = ctypes.create_string_buffer(-(-len(view) // mmap.PAGESIZE))
            address = ctypes.c_void_p(ctypes.addressof(ctypes.c_char.from_buffer(view)))
            if ctypes.CDLL(None).mincore(address, ctypes.c_size_t(len(view)), pages):
                return None
    except (OSError, ValueError):
        return None
    return sum(page & 1 for page in pages.raw) / len(pages)
