"""The host-wide network settings that limit bulk transfer."""

from collections.abc import Iterator

from efsync.core.quantities import MIB, format_size
from efsync.doctor.findings import Check, Finding
from efsync.doctor.kernel import Kernel

SUBJECT = "network"
BUFFER = 16 * MIB
DEFAULT_BACKLOG = 1000


def examine_tcp(kernel: Kernel) -> Iterator[Finding]:
    yield _buffer(kernel, "receive buffer", "net.ipv4.tcp_rmem")
    yield _buffer(kernel, "send buffer", "net.ipv4.tcp_wmem")
    yield _backlog(kernel)
    why = "After a lost packet, cubic and bbr regain a fast link's speed far sooner than reno does."
    yield _choice(
        kernel, Check(SUBJECT, "congestion control", why), "net.ipv4.tcp_congestion_control", "reno", "cubic"
    )
    why = (
        "In a plain queue, small requests wait behind bulk data; fq gives each connection its turn. "
        "This default applies to interfaces that come up afterwards."
    )
    yield _choice(kernel, Check(SUBJECT, "queue discipline", why), "net.core.default_qdisc", "fifo", "fq")


def _buffer(kernel: Kernel, name: str, setting: str) -> Finding:
    why = "A connection moves one buffer in each round trip, so a small one is slow over a long distance."
    check, sizes = Check(SUBJECT, name, why), (kernel.sysctl(setting) or "").split()
    if len(sizes) != 3 or not all(size.isdecimal() for size in sizes):
        return check.unknown(f"cannot read {setting}")
    fix = f"sudo sysctl -w {setting}='{sizes[0]} {sizes[1]} {BUFFER}'"
    return check.judge(f"up to {format_size(int(sizes[2]))}", int(sizes[2]) >= BUFFER, fix)


def _backlog(kernel: Kernel) -> Finding:
    setting = "net.core.netdev_max_backlog"
    check = Check(SUBJECT, "backlog", "Packets that arrive while a CPU's backlog is full are dropped.")
    text = kernel.sysctl(setting)
    if not text or not text.isdecimal():
        return check.unknown(f"cannot read {setting}")
    counters = kernel.text("/proc/net/softnet_stat")
    dropped = sum(int(line.split()[1], 16) for line in counters.splitlines()) if counters else None
    value = f"{int(text):,} packets, " + (
        "drops unknown" if dropped is None else f"{dropped:,} dropped since boot"
    )
    fix = f"sudo sysctl -w {setting}={max(2 * int(text), 16384)}"
    return check.judge(value, int(text) >= DEFAULT_BACKLOG and not dropped, fix)


def _choice(kernel: Kernel, check: Check, setting: str, poor: str, better: str) -> Finding:
    if not (value := kernel.sysctl(setting)):
        return check.unknown(f"cannot read {setting}")
    return check.judge(value, poor not in value, f"sudo sysctl -w {setting}={better}")
