"""What a test needs from the machine. Each call skips the test, with a reason, if it is missing."""

import functools
import os
import shutil
import subprocess

import pytest


def program(name):
    """Return the program's path."""
    found = shutil.which(name) or shutil.which(name, path="/usr/sbin:/sbin")
    if not found:
        pytest.skip(f"needs {name} on PATH")
    return found


def root():
    if os.geteuid() != 0:
        pytest.skip("needs root")


def mounting():
    root()
    if not _succeeds(program("unshare"), "--mount", "true"):
        pytest.skip("needs the right to mount (CAP_SYS_ADMIN)")


def fuse():
    """Everything that building and mounting slowfs takes."""
    mounting()
    program("cc")
    if not os.access("/dev/fuse", os.R_OK | os.W_OK):
        pytest.skip("needs /dev/fuse")
    if not _succeeds(program("pkg-config"), "--exists", "fuse3"):
        pytest.skip("needs the libfuse3 headers (libfuse3-dev)")


def loop_device():
    mounting()
    if not _succeeds(program("losetup"), "--find"):
        pytest.skip("needs a loop device")


def ordinary_user():
    """Return a command prefix under which permissions bite, even for root."""
    if os.geteuid() != 0:
        return ()
    return program("setpriv"), "--bounding-set=-dac_override,-dac_read_search,-chown,-fowner"


@functools.cache
def _succeeds(*command):
    return subprocess.run(command, capture_output=True).returncode == 0
