"""What this process may use."""

import math
import os
import resource
from pathlib import Path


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


def raise_descriptor_limit() -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = 16384 if hard == resource.RLIM_INFINITY else min(hard, 16384)
    if soft != resource.RLIM_INFINITY and soft < wanted:
        resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
