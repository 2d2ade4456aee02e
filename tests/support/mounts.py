"""File systems for tests, as plain context managers. All of them need root."""

import atexit
import contextlib
import functools
import json
import os
import shutil
import signal
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

from tests.support.command import wait_until

SLOWFS_SOURCE = Path(__file__).parents[2] / "scripts" / "slowfs" / "slowfs.c"
CHANGING_REQUESTS = ("create", "write", "setattr", "rename", "mkdir", "symlink", "link", "remove")


@functools.cache
def compiled(source, *flags):
    """Build one C file, once for each process, and return the result's path."""
    folder = tempfile.mkdtemp(prefix="efsync-test-build-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    os.chmod(folder, 0o755)
    output = Path(folder, source.stem)
    subprocess.run(["cc", "-O1", source, "-o", output, *flags], check=True)
    return output


@dataclass
class SlowFs:
    path: Path  # The mount point.
    backing: Path  # The same files, without the delay or the caches.
    process: subprocess.Popen

    def counts(self):
        """Requests of each kind since the last call."""
        self.process.send_signal(signal.SIGUSR1)
        return json.loads(self.process.stdout.readline())

    def changing_requests(self):
        """Requests that change something, since the last count."""
        counts = self.counts()
        return sum(counts[kind] for kind in CHANGING_REQUESTS)


@contextlib.contextmanager
def slowfs(backing, mountpoint, read_ms=0.25, write_ms=2.7, habit=""):
    """A mount that behaves like EFS. The default latencies are those of EFS too.

    `habit` names habits from scripts/slowfs/README.md, with spaces between them.
    """
    backing, mountpoint = Path(backing), Path(mountpoint)
    backing.mkdir(parents=True, exist_ok=True)
    mountpoint.mkdir(parents=True, exist_ok=True)
    libfuse = subprocess.check_output(["pkg-config", "--cflags", "--libs", "fuse3"], text=True).split()
    command = [compiled(SLOWFS_SOURCE, *libfuse), backing, mountpoint, str(read_ms), str(write_ms)]
    command += habit.split()
    with subprocess.Popen(command, stdout=subprocess.PIPE, start_new_session=True) as process:
        try:
            wait_until(lambda: os.path.ismount(mountpoint) or process.poll() is not None, "slowfs")
            assert process.poll() is None, f"slowfs could not mount {mountpoint}"
            yield SlowFs(mountpoint, backing, process)
        finally:
            process.terminate()
            process.communicate()


@contextlib.contextmanager
def _mounted(mountpoint, *arguments):
    Path(mountpoint).mkdir(parents=True, exist_ok=True)
    subprocess.run(["mount", *arguments, mountpoint], check=True)
    try:
        yield Path(mountpoint)
    finally:
        subprocess.run(["umount", "--lazy", mountpoint], check=True)


def tmpfs(mountpoint, size="64m", source="tmpfs"):
    """A small local file system: another device, and a disk that can fill."""
    return _mounted(mountpoint, "-t", "tmpfs", "-o", f"size={size},mode=755", source)


def resize(mountpoint, size):
    subprocess.run(["mount", "-o", f"remount,size={size}", mountpoint], check=True)


def loop(image, mountpoint):
    return _mounted(mountpoint, "-o", "loop", image)


@contextlib.contextmanager
def disk(mountpoint, mkfs, size=32 << 20):
    """A loop-mounted image, formatted by the command `mkfs`."""
    with tempfile.NamedTemporaryFile(prefix="efsync-test-disk-") as image:
        image.truncate(size)
        subprocess.run([*mkfs, image.name], check=True, capture_output=True)
        with loop(image.name, mountpoint) as path:
            yield path


def overlay(mountpoint, *layers):
    """A read-only overlay that shows each layer's own inode numbers."""
    return _mounted(
        mountpoint, "-t", "overlay", "-o", f"xino=off,lowerdir={':'.join(map(str, layers))}", "overlay"
    )


def with_fstab(path):
    """A command prefix under which this file is /etc/fstab."""
    return "unshare", "--mount", "sh", "-c", 'mount --bind "$0" /etc/fstab && exec "$@"', path
