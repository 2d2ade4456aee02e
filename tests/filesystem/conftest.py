"""Places to copy from and to."""

import contextlib
import functools
import os
import subprocess
import tempfile
from pathlib import Path

import pytest

from tests.support import mounts, needs


@pytest.fixture
def src(tmp_path):
    (tmp_path / "src").mkdir()
    return tmp_path / "src"


@pytest.fixture
def dst(request, tmp_path):
    """A path that does not exist yet.

    With the parameter "network" it is on slowfs. Otherwise it is in the temporary folder, or in a
    fresh subfolder of $EFSYNC_TEST_DIR.
    """
    if getattr(request, "param", "local") == "network":
        yield request.getfixturevalue("efs").path / "dst"
    elif chosen := os.environ.get("EFSYNC_TEST_DIR"):
        folder = Path(tempfile.mkdtemp(prefix="efsync-test-", dir=chosen)).resolve()
        yield folder / "dst"
        subprocess.run(["chmod", "-R", "u+rwx", folder], check=False)
        subprocess.run(["rm", "-rf", folder], check=True)
    else:
        yield tmp_path / "dst"


@pytest.fixture
def local_dst(tmp_path):
    """For what not every mount can hold: holes, devices, xattrs, other owners."""
    return tmp_path / "dst"


@pytest.fixture
def efs(tmp_path):
    """A network file system with the limits of EFS, but not its delays."""
    needs.fuse()
    with mounts.slowfs(tmp_path / "backing", tmp_path / "efs", read_ms=0, write_ms=0) as mount:
        yield mount


@pytest.fixture
def with_habit(tmp_path):
    """`with_habit("nocase")` mounts a slowfs that has this habit, until the test ends."""
    needs.fuse()
    with contextlib.ExitStack() as stack:
        yield lambda habit: stack.enter_context(
            mounts.slowfs(tmp_path / "backing", tmp_path / "mount", 0, 0, habit=habit)
        )


@pytest.fixture
def copy(efsync):
    """`efsync copy --json`, so that every result has a summary."""
    return functools.partial(efsync, "copy", "--json")
