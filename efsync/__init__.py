"""Fast, resumable, checked copies between file systems and S3."""

from importlib import import_module
from typing import TYPE_CHECKING

from efsync.core.errors import EfsyncError, FatalError, SourceNotFoundError, UsageError
from efsync.version import __version__

if TYPE_CHECKING:
    from efsync.api import (
        catalogues,
        copy,
        copy_from_command,
        du,
        forget,
        gc,
        history,
        ls,
        move,
        resume,
        rm,
        scan,
        snapshots,
        status,
        verify,
        verify_against,
    )
    from efsync.core.details import Details, Version
    from efsync.core.events import (
        CatalogueStatus,
        Difference,
        Estimate,
        Event,
        Failure,
        File,
        JobStatus,
        Listed,
        Notice,
        Pack,
        Pass,
        PastRun,
        Progress,
        Snapshot,
        Start,
        Temporary,
        Upload,
        Usage,
    )
    from efsync.core.results import (
        CopyResult,
        GcResult,
        MoveResult,
        RemoveResult,
        SnapshotsResult,
        Summary,
        UsageResult,
        VerifyResult,
    )
    from efsync.engine.control import Control
    from efsync.engine.iteration import Scan
    from efsync.viewing import cat, stat

__all__ = [
    "CatalogueStatus",
    "Control",
    "CopyResult",
    "Details",
    "Difference",
    "EfsyncError",
    "Estimate",
    "Event",
    "Failure",
    "FatalError",
    "File",
    "GcResult",
    "JobStatus",
    "Listed",
    "MoveResult",
    "Notice",
    "Pack",
    "Pass",
    "PastRun",
    "Progress",
    "RemoveResult",
    "Scan",
    "Snapshot",
    "SnapshotsResult",
    "SourceNotFoundError",
    "Start",
    "Summary",
    "Temporary",
    "Upload",
    "Usage",
    "UsageError",
    "UsageResult",
    "VerifyResult",
    "Version",
    "__version__",
    "cat",
    "catalogues",
    "copy",
    "copy_from_command",
    "du",
    "forget",
    "gc",
    "history",
    "ls",
    "move",
    "resume",
    "rm",
    "scan",
    "snapshots",
    "stat",
    "status",
    "verify",
    "verify_against",
]

_HOMES = ("core.events", "core.results", "api", "core.details", "viewing")  # searched in this order

if not TYPE_CHECKING:

    def __getattr__(name):
        """Loads the engine at first use, so that `import efsync` is quick."""
        for module in _HOMES if name in __all__ else ():
            if hasattr(found := import_module(f"efsync.{module}"), name):
                return getattr(found, name)
        raise AttributeError(f"module 'efsync' has no attribute {name!r}")

    def __dir__():
        return __all__
