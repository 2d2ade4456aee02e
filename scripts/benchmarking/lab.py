"""What the rows share: generated data, the bucket, and equal conditions for each run."""

import contextlib
import functools
import os
import subprocess
import tempfile
import time
from pathlib import Path

from scripts.benchmarking import floor, meter
from scripts.benchmarking.bucket import bucket_below
from scripts.benchmarking.tools import Place
from tests.support.mounts import slowfs

SETTLE_SECONDS = 3
DISK = "/var/tmp"  # All else is on tmpfs.
INHERITED = ("PATH", "LANG", "LC_ALL")


class Lab(contextlib.ExitStack):
    def __init__(self, work, data, scale, timeout):
        super().__init__()
        self.work, self.data, self.scale, self.timeout = work, data, scale, timeout

    def scaled(self, amount, step=1):
        return max(round(amount * self.scale / step), 1) * step

    def dataset(self, name, make, *arguments):
        """The path of `name`, which `make` fills unless an earlier row or invocation did."""
        path = self.data / f"{name}-x{self.scale:g}"
        if not path.exists():
            unfinished = path.with_name(f"{path.name}.unfinished")
            remove(unfinished)
            make(unfinished, *arguments)
            unfinished.rename(path)
        return path

    @functools.cached_property
    def bucket(self):
        return self.enter_context(bucket_below(self.work))

    @contextlib.contextmanager
    def folder(self, on_disk=False):
        path = Path(tempfile.mkdtemp(prefix="efsync-benchmark-", dir=DISK if on_disk else self.work))
        try:
            yield path
        finally:
            remove(path)

    @contextlib.contextmanager
    def slowfs(self, backing):
        """A fresh mount, so that its caches are cold."""
        mountpoint = self.work / "slowfs"
        with slowfs(backing, mountpoint, floor.READ_MS, floor.WRITE_MS) as mount:
            yield mount

    def environment(self, home, server=None):
        """Nothing of the caller's credentials, proxies or configuration."""
        variables = {name: os.environ[name] for name in INHERITED if name in os.environ}
        variables |= {"HOME": str(home), "TMPDIR": str(home), "AWS_EC2_METADATA_DISABLED": "true"}
        if server and server.ca_bundle:
            variables["SSL_CERT_FILE"] = server.ca_bundle  # s3sync does not read AWS_CA_BUNDLE.
        return variables | (server.environment() if server else {})

    def run(self, tool, source, destination, server=None, check=None):
        with self.folder() as home:
            command = tool.command(str(source), str(destination), Place(str(home), server and server.url))
            return self.measure(command, self.environment(home, server), check)

    def measure(self, command, environment, check=None):
        _settle()
        return meter.measure(command, environment, self.timeout, check)


def remove(path):
    subprocess.run(["rm", "-rf", "--one-file-system", path], check=True)


def _settle():
    """Wait until the kernel and the server have finished clearing up after the last run."""
    deadline = time.monotonic() + SETTLE_SECONDS
    while time.monotonic() < deadline:
        before = _busy_ticks()
        time.sleep(0.1)
        if _busy_ticks() - before <= 2:
            return


def _busy_ticks():
    with open("/proc/stat") as stat:
        user, nice, system, _idle, _iowait, irq, softirq = map(int, stat.readline().split()[1:8])
    return user + nice + system + irq + softirq
