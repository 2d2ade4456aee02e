"""The optional Rust extension. Where it is not `AVAILABLE`, `files` and `http` must not be used."""

import os
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from efsync.native import files, http  # type: ignore[attr-defined, unused-ignore]

__all__ = ["AVAILABLE", "NOTE", "files", "http"]

NOTE = ""
"""Why the extension is not in use, and how to get it. Empty when it is in use."""

if not TYPE_CHECKING:
    files = http = None
    if os.environ.get("EFSYNC_PURE_PYTHON") == "1":
        NOTE = "the faster native extension is turned off by EFSYNC_PURE_PYTHON=1"
    else:
        try:
            from efsync.native._native import files, http
        except ModuleNotFoundError:
            NOTE = (
                "the faster native extension is not built; put Rust's cargo on PATH and install efsync again"
            )
        except ImportError as error:
            NOTE = (
                f"the faster native extension does not load ({error}); install efsync again on this machine"
            )

AVAILABLE = not NOTE
