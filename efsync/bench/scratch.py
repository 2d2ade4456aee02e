"""The local side of every measurement: where the data comes from, and where reads go."""

import os
import shutil
import tempfile

from efsync.core.errors import UsageError
from efsync.core.quantities import format_size

IN_MEMORY = ("tmpfs", "ramfs")
_MEMORY = "/dev/shm"


def choose_scratch(chosen: str | None, wanted: int) -> str:
    """Prefers memory if there is plenty, so that only the target's storage is measured."""
    if chosen is None:
        roomy = (
            os.access(_MEMORY, os.W_OK) and min(shutil.disk_usage(_MEMORY).free, _free_memory()) > 2 * wanted
        )
        chosen = _MEMORY if roomy else tempfile.gettempdir()
    try:
        if not (os.path.isdir(chosen) and os.access(chosen, os.W_OK | os.X_OK)):
            raise UsageError("it is not a directory that this user may write to")
        check_room(chosen, wanted)
    except UsageError as error:
        raise UsageError(f"--scratch {chosen}: {error}") from None
    return os.path.realpath(chosen)


def _free_memory() -> int:
    try:
        with open("/proc/meminfo") as lines:
            return next((int(line.split()[1]) << 10 for line in lines if line.startswith("MemAvailable:")), 0)
    except OSError:
        return 0


def check_room(path: str, wanted: int) -> None:
    if (free := shutil.disk_usage(path).free) < wanted:
        raise UsageError(
            f"it has {format_size(free)} free and the run needs {format_size(wanted)}; "
            "lower --size and --files, or use --quick"
        )


def remove_tree(path: str) -> None:
    """Like shutil.rmtree, but it also removes read-only directories."""
    try:
        shutil.rmtree(path)
    except PermissionError:
        os.chmod(path, 0o700)
        for parent, directories, _ in os.walk(path):
            for directory in (os.path.join(parent, name) for name in directories):
                if not os.path.islink(directory):
                    os.chmod(directory, 0o700)
        shutil.rmtree(path)
