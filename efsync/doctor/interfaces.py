"""Whether each network card spreads its work over the CPUs."""

import re
from collections.abc import Iterator

from efsync.core.text import counted, shell_word
from efsync.doctor.findings import Check, Finding
from efsync.doctor.kernel import Kernel

_NO_ANSWER = "ethtool is missing, or the driver does not say"


def examine_interfaces(kernel: Kernel, cpus: int) -> Iterator[Finding]:
    """`cpus` counts all of the host's CPUs, because a cgroup does not limit where interrupts run."""
    cards = [
        name
        for name in kernel.names("/sys/class/net")
        if "device" in kernel.names(f"/sys/class/net/{name}")
        and kernel.text(f"/sys/class/net/{name}/operstate") != "down"
    ]
    if not cards:
        why = "A card's queues and interrupts decide how many CPUs serve it."
        yield Check("network", "network cards", why).unknown(
            "none is visible; in a container, run doctor on the host"
        )
    for name in cards:
        card = _Card(kernel, name, cpus)
        yield from (card.queues(), card.rss(), card.xps(), card.interrupts(), card.coalescing())


def _cpu_mask(cpus: range) -> str:
    """The CPUs as a hexadecimal bit mask, in the kernel's groups of 32 bits."""
    bits = sum(1 << cpu for cpu in cpus)
    return ",".join(f"{bits >> shift & 0xFFFFFFFF:x}" for shift in range(cpus[-1] // 32 * 32, -1, -32))


class _Card:
    def __init__(self, kernel: Kernel, name: str, cpus: int) -> None:
        self._kernel, self._name, self._cpus = kernel, name, cpus
        self._subject, self._word = f"interface {name}", shell_word(name)
        self._home = f"/sys/class/net/{name}"
        queues = kernel.names(f"{self._home}/queues")
        self._receiving = sum(queue.startswith("rx-") for queue in queues)
        self._sending = sum(queue.startswith("tx-") for queue in queues)

    def queues(self) -> Finding:
        why = "One CPU serves each queue, so few queues cap the packet rate."
        check = Check(self._subject, "queues", why)
        if not self._receiving:
            return check.unknown(f"cannot read {self._home}/queues")
        value = f"{self._receiving} receiving and {self._sending} sending, for {counted(self._cpus, 'CPU')}"
        if self._receiving >= self._cpus:
            return check.ok(value)
        most = re.search(r"Combined:\s*(\d+)", self._kernel.ethtool("-l", self._name) or "")
        if not most:
            return check.unknown(f"{value}; the card's maximum needs ethtool")
        wanted = min(int(most[1]), self._cpus)
        fix = f"sudo ethtool -L {self._word} combined {wanted}"
        return check.judge(f"{value}; the card allows {most[1]}", self._receiving >= wanted, fix)

    def rss(self) -> Finding:
        why = "Connections should be spread over all queues, or by RPS over CPUs."
        check = Check(self._subject, "RSS", why)
        if self._receiving == 1:
            setting = f"{self._home}/queues/rx-0/rps_cpus"
            if (mask := self._kernel.text(setting)) is None:
                return check.unknown(f"one queue, and cannot read {setting}")
            steered = bool(mask.strip("0,"))
            fix = _write(_cpu_mask(range(self._cpus)), setting)
            return check.judge(
                f"one queue, RPS {'on' if steered else 'off'}", steered or self._cpus == 1, fix
            )
        table = re.findall(r"^ *\d+:((?: +\d+)+) *$", self._kernel.ethtool("-x", self._name) or "", re.M)
        if not table:
            return check.unknown(_NO_ANSWER)
        used = len(set(" ".join(table).split()))
        fix = f"sudo ethtool -X {self._word} equal {self._receiving}"
        return check.judge(f"uses {used} of {self._receiving} queues", used >= self._receiving, fix)

    def xps(self) -> Finding:
        why = "With its own sending queue, a CPU need not wait for a lock that another holds."
        check = Check(self._subject, "XPS", why)
        if self._sending == 1:
            return check.ok("one queue, nothing to steer")
        settings = [f"{self._home}/queues/tx-{queue}/xps_cpus" for queue in range(self._sending)]
        masks = [mask for setting in settings if (mask := self._kernel.text(setting)) is not None]
        if not masks:
            return check.unknown("cannot read xps_cpus")
        steered = sum(bool(mask.strip("0,")) for mask in masks)
        fix = " && ".join(
            _write(_cpu_mask(range(queue, self._cpus, self._sending)), setting)
            for queue, setting in enumerate(settings[: self._cpus])
        )
        return check.judge(f"set for {steered} of {self._sending} queues", steered > 0, fix)

    def interrupts(self) -> Finding:
        why = "If one CPU takes every queue's interrupts, it is the limit."
        check = Check(self._subject, "interrupts", why)
        # A virtio card's interrupts belong to the PCI device above it.
        numbers = self._kernel.names(f"{self._home}/device/msi_irqs")
        numbers = numbers or self._kernel.names(f"{self._home}/device/../msi_irqs")
        places = {
            self._kernel.text(f"/proc/irq/{number}/effective_affinity_list") or "" for number in numbers
        }
        if not places - {""}:
            return check.unknown("cannot read their affinity")
        spread = len(places - {""}) > 1 or not max(places).isdecimal()
        value = f"{len(numbers)} on CPU {', '.join(sorted(places - {''}))}"
        good = spread or min(self._receiving, self._cpus) <= 1
        return check.judge(value, good, "sudo systemctl enable --now irqbalance")

    def coalescing(self) -> Finding:
        why = "Adaptive coalescing takes fewer interrupts under load. Not every driver accepts it."
        check = Check(self._subject, "interrupt coalescing", why)
        adaptive = re.search(r"Adaptive RX: *(\S+)", self._kernel.ethtool("-c", self._name) or "")
        if not adaptive:
            return check.unknown(_NO_ANSWER)
        value = "the card has no adaptive mode" if adaptive[1] == "n/a" else f"adaptive {adaptive[1]}"
        return check.judge(value, adaptive[1] != "off", f"sudo ethtool -C {self._word} adaptive-rx on")


def _write(value: str, setting: str) -> str:
    return f"echo {value} | sudo tee {shell_word(setting)}"
