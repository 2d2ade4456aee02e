"""Doctor's judgement of settings that a test may not change, read from a made-up /proc and /sys."""

import shlex

import pytest

from efsync.doctor.interfaces import examine_interfaces
from efsync.doctor.kernel import Kernel
from efsync.doctor.mount import examine_nfs
from efsync.doctor.tcp import examine_tcp
from efsync.host.mounts import Mount
from tests.support import trees

# As a Linux 6.1 client shows them.
ADVISED = (
    "rw,vers=4.1,rsize=1048576,wsize=1048576,namlen=255,hard,noresvport,proto=tcp,timeo=600,retrans=2,sec=sys"
)
READAHEAD, SLOTS = "sys/class/bdi/0:52/read_ahead_kb", "sys/module/nfs/parameters/max_session_slots"
TUNED = {READAHEAD: "15360", SLOTS: "64"}


@pytest.fixture
def kernel(tmp_path, monkeypatch):
    def build(settings, ethtool=None):
        trees.write(tmp_path, {path: f"{value}\n".encode() for path, value in settings.items()})
        made = Kernel(tmp_path)
        monkeypatch.setattr(made, "ethtool", lambda query, _interface: (ethtool or {}).get(query))
        return made

    return build


def nfs(options, point="/mnt/efs", source="10.0.0.1:/"):
    return Mount(point, "nfs4", source, tuple(options.split(",")), "0:52")


def fixes(findings):
    return {finding.check: finding.fix for finding in findings if finding.status != "ok"}


def test_the_advised_mount_needs_nothing(kernel):
    findings = list(examine_nfs("efs", nfs(ADVISED), kernel(TUNED)))
    assert [finding.status for finding in findings] == ["ok"] * 8


@pytest.mark.parametrize(
    ("advised", "instead", "check"),
    [
        ("vers=4.1", "vers=4.0", "NFS version"),
        ("vers=4.1", "vers=3", "NFS version"),
        ("wsize=1048576", "wsize=65536", "request size"),
        ("hard", "soft", "recovery"),
        ("timeo=600", "timeo=14", "time-out"),
        ("noresvport,", "", "reconnecting"),
        ("hard", "hard,acregmin=0,acregmax=0,acdirmin=0,acdirmax=0", "caching"),
        ("hard", "hard,lookupcache=none", "caching"),
    ],
)
def test_each_departure_is_named_alone(kernel, advised, instead, check):
    found = fixes(examine_nfs("efs", nfs(ADVISED.replace(advised, instead)), kernel(TUNED)))
    options = "nfsvers=4.1,rsize=1048576,wsize=1048576,hard,timeo=600,retrans=2,noresvport"
    assert found == {check: f"sudo umount /mnt/efs && sudo mount -t nfs4 -o {options} 10.0.0.1:/ /mnt/efs"}


def test_a_remount_keeps_protections_and_quotes_names(kernel):
    options = ADVISED.replace("hard", "soft").replace("sec=sys", "sec=krb5p,xprtsec=tls,nosuid,ro")
    words = shlex.split(fixes(examine_nfs("efs", nfs(options, "/mnt/a b;$(c)"), kernel(TUNED)))["recovery"])
    assert words[2] == words[-1] == "/mnt/a b;$(c)"
    assert {"sec=krb5p", "xprtsec=tls", "nosuid", "ro"} <= set(words[-3].split(","))


def test_a_mount_through_the_efs_helper_is_never_remade_without_its_tunnel(kernel):
    options = ADVISED.replace("hard", "soft") + ",port=20049,addr=127.0.0.1"
    fix = fixes(examine_nfs("efs", nfs(options, source="127.0.0.1:/"), kernel(TUNED)))["recovery"]
    assert fix.startswith("findmnt --fstab /mnt/efs && ")
    assert "-t nfs4" not in fix and "127.0.0.1" not in fix


def test_readahead_and_slots(kernel):
    found = fixes(examine_nfs("efs", nfs(ADVISED), kernel({READAHEAD: "128", SLOTS: "8"})))
    assert found.keys() == {"readahead", "session slots"}
    assert found["readahead"] == f"echo 15360 | sudo tee /{READAHEAD}"
    assert found["session slots"].startswith(f"echo 64 | sudo tee /{SLOTS} && sudo umount")


def test_what_cannot_be_read_is_unknown(kernel):
    blind = kernel({"proc/sys/net/ipv4/tcp_rmem": "nonsense"})
    findings = [
        *examine_tcp(blind),
        *examine_interfaces(blind, 4),
        *list(examine_nfs("", nfs(ADVISED), blind))[-2:],
    ]
    assert len(findings) == 8
    assert all(f.status == "unknown" and f.value.startswith("unknown") and not f.fix for f in findings)


def test_tcp_settings(kernel):
    settings = {
        "proc/sys/net/ipv4/tcp_rmem": "4096\t131072\t6291456",
        "proc/sys/net/ipv4/tcp_wmem": "4096\t16384\t33554432",
        "proc/sys/net/core/netdev_max_backlog": "1000",
        "proc/net/softnet_stat": "0000ffff 00000000 00000000\n0000ffff 0000001f 00000000",
        "proc/sys/net/ipv4/tcp_congestion_control": "reno",
        "proc/sys/net/core/default_qdisc": "fq_codel",
    }
    assert fixes(examine_tcp(kernel(settings))) == {
        "receive buffer": "sudo sysctl -w net.ipv4.tcp_rmem='4096 131072 16777216'",
        "backlog": "sudo sysctl -w net.core.netdev_max_backlog=16384",
        "congestion control": "sudo sysctl -w net.ipv4.tcp_congestion_control=cubic",
    }


def card(queues, xps, irq_cpus):
    home = "sys/class/net/ens5"
    settings = {f"{home}/operstate": "up", "sys/class/net/lo/operstate": "unknown"}
    for queue in range(queues):
        settings |= {
            f"{home}/queues/rx-{queue}/rps_cpus": "00000000,00000000",
            f"{home}/queues/tx-{queue}/xps_cpus": xps,
            f"{home}/device/msi_irqs/{30 + queue}": "msix",
            f"proc/irq/{30 + queue}/effective_affinity_list": irq_cpus[queue],
        }
    return settings


def ethtool(most, table, adaptive):
    return {
        "-l": f"Pre-set maximums:\nRX:\t\tn/a\nCombined:\t{most}\nCurrent hardware settings:\nCombined:\t2\n",
        "-x": f"RX flow hash indirection table for ens5:\n    0:      {table}\nRSS hash key:\n12:34:56\n",
        "-c": f"Coalesce parameters for ens5:\nAdaptive RX: {adaptive}  TX: n/a\n",
    }


def test_a_well_spread_card(kernel):
    findings = list(examine_interfaces(kernel(card(2, "3", "01"), ethtool(2, "0     1", "on")), 4))
    assert [(f.subject, f.status) for f in findings] == [("interface ens5", "ok")] * 5


def test_a_card_that_leans_on_one_cpu(kernel):
    queues = "/sys/class/net/ens5/queues"
    assert fixes(examine_interfaces(kernel(card(2, "0", "00"), ethtool(8, "0     0", "off")), 4)) == {
        "queues": "sudo ethtool -L ens5 combined 4",
        "RSS": "sudo ethtool -X ens5 equal 2",
        "XPS": f"echo 5 | sudo tee {queues}/tx-0/xps_cpus && echo a | sudo tee {queues}/tx-1/xps_cpus",
        "interrupts": "sudo systemctl enable --now irqbalance",
        "interrupt coalescing": "sudo ethtool -C ens5 adaptive-rx on",
    }


def test_one_queue_on_many_cpus_gets_a_mask_in_groups_of_32(kernel):
    fix = fixes(examine_interfaces(kernel(card(1, "0", "0")), 36))["RSS"]
    assert fix == "echo f,ffffffff | sudo tee /sys/class/net/ens5/queues/rx-0/rps_cpus"
