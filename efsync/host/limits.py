"""What this process may use."""

import math
import os
import resource
from contextlib import suppress
from pathlib import Path

_MOST_DESCRIPTORS = 16384
_SPARE_DESCRIPTORS = 48
_DESCRIPTORS_PER_THREAD = 8  # a directory, its parent and a file on both sides, and a listing
_ADDRESS_SPACE_PER_THREAD = 40 << 20  # its stack and buffers, with room left for the interpreter
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
_M_ARENA_MAX = -8


def usable_cpus() -> int:
    """The CPUs this process may run on, or fewer if a cgroup caps its CPU time."""
    cpus = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return max(1, min([cpus, *map(math.ceil, _cgroup_quotas())]))


def _words(path: str | Path) -> list[str]:
    try:
        return Path(path).read_text(errors="replace").split()
    except OSError:
        return []


def _cgroup_quotas() -> list[float]:
    top = Path("/sys/fs/cgroup")
    own = next((Path(word[3:]) for word in _words("/proc/self/cgroup") if word.startswith("0::/")), Path("/"))
    limits = [_words(top / group.relative_to("/") / "cpu.max") for group in (own, *own.parents)]
    limits.append(_words(top / "cpu/cpu.cfs_quota_us") + _words(top / "cpu/cpu.cfs_period_us"))
    return [int(limit[0]) / int(limit[1]) for limit in limits if len(limit) == 2 and limit[0].isdigit()]


def idle_cpu_seconds() -> float | None:
    """CPU time that the whole host has left unused since boot."""
    words = _words("/proc/stat")
    return (int(words[4]) + int(words[5])) / os.sysconf("SC_CLK_TCK") if words else None


def current_umask() -> int:
    """Read without setting it where Linux allows, as other threads may be creating files."""
    words = _words("/proc/self/status")
    if "Umask:" in words:
        return int(words[words.index("Umask:") + 1], 8)
    mask = os.umask(0o077)
    os.umask(mask)
    return mask


def boot_id() -> str:
    return "".join(_words("/proc/sys/kernel/random/boot_id"))


def address_space() -> int | None:
    """The bytes that `ulimit -v` allows a process, if it is set."""
    soft = resource.getrlimit(resource.RLIMIT_AS)[0]
    return None if soft == resource.RLIM_INFINITY else soft


def _descriptor_ceiling() -> int:
    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    return _MOST_DESCRIPTORS if hard == resource.RLIM_INFINITY else min(hard, _MOST_DESCRIPTORS)


def most_threads() -> int:
    """How many operations a worker process can have in flight within `ulimit -n` and `ulimit -v`."""
    by_descriptors = (_descriptor_ceiling() - _SPARE_DESCRIPTORS) // _DESCRIPTORS_PER_THREAD
    return max(1, min(by_descriptors, (address_space() or 1 << 62) // _ADDRESS_SPACE_PER_THREAD))


def fit_address_space() -> None:
    """glibc reserves 64 MiB for each of many heaps, which under `ulimit -v` leaves no room for threads."""
    if address_space():
        import ctypes

        with suppress(AttributeError):  # another C library
            ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 1)


def reuse_freed_memory() -> None:
    """glibc gives large blocks back at once. For a stream of them, the page faults then cost more than the work."""
    import ctypes

    with suppress(AttributeError):  # another C library
        for parameter in (_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD):
            ctypes.CDLL(None).mallopt(parameter, 32 << 20)
        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 1)  # or the heap of each thread would keep that much


def raise_descriptor_limit() -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = _descriptor_ceiling()
    if soft != resource.RLIM_INFINITY and soft < wanted:
        resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
