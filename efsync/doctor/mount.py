"""The mount that holds a path, and an NFS mount's options against AWS's advice for EFS."""

import os
from collections.abc import Iterator

from efsync.core.errors import explain
from efsync.core.quantities import MIB, format_size
from efsync.core.text import shell_word
from efsync.doctor.findings import Check, Finding
from efsync.doctor.kernel import Kernel
from efsync.host.mounts import Mount, mount_of, unmounted_fstab_point

READAHEAD_KB = 15_000
SESSION_SLOTS = 64
_SLOTS_SETTING = "/sys/module/nfs/parameters/max_session_slots"
_ADVISED = f"rsize={MIB},wsize={MIB},hard,timeo=600,retrans=2,noresvport"
_DEFAULT_CACHING = "ac,acregmin=3,acregmax=60,acdirmin=30,acdirmax=60,lookupcache=all,async"
# The suggested mount command keeps these: they protect the mount, or say how to reach its server.
_KEPT_OPTIONS = {"ro", "nosuid", "nodev", "noexec", "nosymfollow", "sec", "xprtsec", "context"}
_KEPT_OPTIONS |= {"proto", "port", "nconnect", "noatime", "fsc"}


def examine_path(given: str, kernel: Kernel) -> Iterator[Finding]:
    path = os.path.realpath(given)
    if point := unmounted_fstab_point(path):
        check = Check(given, "mount", "Files would go to the disk below the mount point, so efsync refuses.")
        yield check.problem(
            f"/etc/fstab lists {point}, which is not mounted", f"sudo mount {shell_word(point)}"
        )
        return
    mount = mount_of(path)
    kind = "network file system" if mount.is_network else "local file system"
    why = "On a network file system efsync keeps many requests in flight and stages new directories."
    yield Check(given, "kind", why).ok(f"{kind}, {mount.type} from {mount.source} on {mount.point}")
    yield _access(given, path, mount)
    if mount.type in ("nfs", "nfs4"):
        yield from examine_nfs(given, mount, kernel)


def _access(given: str, path: str, mount: Mount) -> Finding:
    why = "A source must be readable, and a destination writable with room to spare."
    check = Check(given, "access", why)
    try:
        space = os.statvfs(path)
    except FileNotFoundError:
        return check.problem("it does not exist", f"mkdir -p {shell_word(path)}")
    except OSError as error:
        return check.problem(explain(error), f"namei -l {shell_word(path)}")
    free = f"{format_size(space.f_bavail * space.f_frsize)} free"
    if not os.access(path, os.R_OK):
        return check.problem("this user may not read it", f"namei -l {shell_word(path)}")
    if "ro" in mount.options:
        return check.ok("mounted read-only: good as a source only")
    return check.ok(
        f"writable, {free}" if os.access(path, os.W_OK) else "not writable: good as a source only"
    )


def examine_nfs(subject: str, mount: Mount, kernel: Kernel) -> Iterator[Finding]:
    options = dict(option.partition("=")[::2] for option in mount.options)
    version = options.get("vers", "")
    has_sessions = version.startswith("4.") and version != "4.0"
    remount = _remount(mount, options, version if has_sessions else "4.1")

    def judge(name: str, value: str, good: bool, why: str) -> Finding:
        check = Check(subject, name, why)
        return check.judge(value, good, remount) if value else check.unknown("the mount table does not say")

    def shown(*names: str) -> str:
        return ",".join(f"{name}={options[name]}" for name in names if name in options)

    def at_least(least: int, name: str) -> bool:
        return options.get(name, "").isdecimal() and int(options[name]) >= least

    yield judge(
        "NFS version",
        version,
        has_sessions,
        "NFS 4.0 opens files one at a time, so parallel work gains little. EFS speaks 4.0 and 4.1 only.",
    )
    yield judge(
        "request size",
        shown("rsize", "wsize"),
        at_least(MIB, "rsize") and at_least(MIB, "wsize"),
        "Each request is a round trip, and EFS takes 1 MiB in one. Other servers may allow less.",
    )
    soft = next((name for name in ("soft", "softerr") if name in options), None)
    yield judge(
        "recovery",
        soft or "hard",
        not soft,
        "A soft mount fails reads and writes when the server is slow; a hard one waits for it.",
    )
    yield judge(
        "time-out",
        shown("timeo", "retrans"),
        at_least(600, "timeo") and at_least(2, "retrans"),
        "A short time-out (in tenths of a second) sends requests again just when the server is busiest.",
    )
    yield judge(
        "reconnecting",
        "noresvport" if "noresvport" in options else "resvport",
        "noresvport" in options,
        "With noresvport a mount of EFS comes back after a network fault. Leave it as it is for a server "
        "that accepts reserved ports only.",
    )
    uncached = [
        option
        for option in dict.fromkeys(mount.options)
        if option in ("noac", "sync", "lookupcache=none", "acregmax=0", "acdirmax=0")
    ]
    yield judge(
        "caching",
        ",".join(uncached) or "on",
        not uncached,
        "Without the client's caches every stat, path lookup or write is a round trip of its own.",
    )
    yield _readahead(subject, mount, kernel)
    if has_sessions:
        yield _slots(subject, kernel, remount)


def _remount(mount: Mount, options: dict[str, str], version: str) -> str:
    """A command that unmounts and mounts again, because NFS cannot change these options in place."""
    point, advised = shell_word(mount.point), f"nfsvers={version},{_ADVISED}"
    if options.get("addr") == "127.0.0.1" and options.get("port", "2049") not in ("0", "2049"):
        # This is the tunnel of EFS's mount helper. The mount table lacks its tls, iam and access point
        # options, so the mount must be made from its line in /etc/fstab.
        again = f"sudo mount -o {advised},{_DEFAULT_CACHING} {point}"
        return f"findmnt --fstab {point} && sudo umount {point} && {again}"
    kept = [
        option
        for option in dict.fromkeys(mount.options)
        if option.partition("=")[0] in _KEPT_OPTIONS
        and option not in ("sec=sys", "proto=tcp", "proto=udp", "port=0")
    ]
    wanted = shell_word(",".join([advised, *kept]))
    return f"sudo umount {point} && sudo mount -t nfs4 -o {wanted} {shell_word(mount.source)} {point}"


def _readahead(subject: str, mount: Mount, kernel: Kernel) -> Finding:
    why = "Linux's default of 128 KiB reads a large file in small requests, one at a time. AWS advises 15 MB."
    check, setting = Check(subject, "readahead", why), f"/sys/class/bdi/{mount.device}/read_ahead_kb"
    kilobytes = kernel.number(setting)
    if kilobytes is None:
        return check.unknown(f"cannot read {setting}")
    return check.judge(f"{kilobytes:,} KiB", kilobytes >= READAHEAD_KB, f"echo 15360 | sudo tee {setting}")


def _slots(subject: str, kernel: Kernel, remount: str) -> Finding:
    why = "The client sends no more requests at a time than this. A change needs a new session."
    check, slots = Check(subject, "session slots", why), kernel.number(_SLOTS_SETTING)
    if slots is None:
        return check.unknown(f"cannot read {_SLOTS_SETTING}")
    fix = f"echo {SESSION_SLOTS} | sudo tee {_SLOTS_SETTING} && {remount}"
    return check.judge(str(slots), slots >= SESSION_SLOTS, fix)
