"""The kernel's settings, as /proc, /sys and ethtool show them. What cannot be read is None or empty."""

import os
import shutil
import subprocess
from pathlib import Path


class Kernel:
    def __init__(self, root: Path = Path("/")) -> None:
        self._root = root

    def text(self, path: str) -> str | None:
        try:
            return (self._root / path.lstrip("/")).read_text(errors="replace").strip()
        except OSError:
            return None

    def number(self, path: str) -> int | None:
        text = self.text(path)
        return int(text) if text and text.isdecimal() else None

    def names(self, path: str) -> list[str]:
        try:
            return sorted(os.listdir(self._root / path.lstrip("/")))
        except OSError:
            return []

    def sysctl(self, name: str) -> str | None:
        return self.text("/proc/sys/" + name.replace(".", "/"))

    def ethtool(self, query: str, interface: str) -> str | None:
        program = shutil.which("ethtool") or shutil.which("ethtool", path="/usr/sbin:/sbin")
        if not program:
            return None
        try:
            asked = subprocess.run([program, query, interface], capture_output=True, timeout=5, check=True)
        except (OSError, subprocess.SubprocessError):
            return None
        return asked.stdout.decode(errors="replace")
