"""What this process has to work with: CPUs, descriptors, the native extension and the journal."""

import os
import resource
import sqlite3
import sys
from collections.abc import Iterator
from contextlib import closing
from urllib.parse import quote

from efsync import native
from efsync.core.text import counted, shell_word
from efsync.doctor.findings import Check, Finding
from efsync.host.limits import usable_cpus
from efsync.host.mounts import mount_of
from efsync.journal.database import FILE_NAME, VERSION, state_directory

SUBJECT = "host"
DESCRIPTORS = 4096
_LASTING_DIRECTORY = "export EFSYNC_STATE_DIR=/var/tmp/efsync-$(id -u)"


def examine_host(state_dir: str | None) -> Iterator[Finding]:
    why = "efsync sizes its workers by the CPUs that its affinity and its cgroup allow."
    yield Check(SUBJECT, "CPUs", why).ok(f"{usable_cpus()} usable of {os.cpu_count() or 'unknown'}")
    yield _descriptors()
    yield _extension()
    directory = state_directory(state_dir)
    yield _journal_location(directory)
    yield _journal_health(os.path.join(directory, FILE_NAME))


def _descriptors() -> Finding:
    why = "Each file being copied holds several open files. efsync can raise its limit only to the hard one."
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    shown = ["unlimited" if limit == resource.RLIM_INFINITY else f"{limit:,}" for limit in (soft, hard)]
    enough = hard == resource.RLIM_INFINITY or hard >= DESCRIPTORS
    fix = "sudo prlimit --pid $$ --nofile=16384:16384"
    return Check(SUBJECT, "descriptors", why).judge(f"{shown[0]}, hard limit {shown[1]}", enough, fix)


def _extension() -> Finding:
    why = "It copies small files and sends S3 requests on a fraction of the CPU that Python needs."
    if os.environ.get("EFSYNC_PURE_PYTHON") == "1":
        fix = "unset EFSYNC_PURE_PYTHON"
    else:  # From a path: the `efsync` on the public index is another project.
        python = shell_word(sys.executable)
        fix = f"{python} -m pip install --force-reinstall .  # in the source folder, with cargo on PATH"
    return Check(SUBJECT, "native extension", why).judge(native.NOTE or "in use", native.AVAILABLE, fix)


def _journal_location(directory: str) -> Finding:
    why = "Large transfers resume from the journal, so it must be writable and outlast a reboot."
    check, existing = Check(SUBJECT, "journal location", why), os.path.realpath(directory)
    while not os.path.exists(existing):
        existing = os.path.dirname(existing)
    if not (os.path.isdir(existing) and os.access(existing, os.W_OK | os.X_OK)):
        return check.problem(f"{directory} cannot be written", _LASTING_DIRECTORY)
    kind = mount_of(existing).type
    return check.judge(f"{directory}, on {kind}", kind not in ("tmpfs", "ramfs"), _LASTING_DIRECTORY)


def _journal_health(path: str) -> Finding:
    why = "Without the journal a run starts its large files again. No data is lost."
    check = Check(SUBJECT, "journal health", why)
    if not os.path.exists(path):
        return check.ok("none yet")
    if not os.access(path, os.R_OK | os.W_OK):
        return check.problem("this user may not read and write it", _LASTING_DIRECTORY)
    # Even a read-only connection creates SQLite's -wal and -shm files. `immutable` does not, but it is
    # only safe while no run has the journal open.
    in_use = any(
        os.path.exists(path + ending) and os.path.getsize(path + ending) for ending in ("-shm", "-journal")
    )
    uri = f"file:{quote(os.fsencode(path))}?{'mode=ro' if in_use else 'immutable=1'}"
    try:
        with closing(sqlite3.connect(uri, uri=True)) as database:
            version = database.execute("PRAGMA user_version").fetchone()[0]
            if version > VERSION:
                return check.problem(f"it is from a newer efsync (format {version})", _LASTING_DIRECTORY)
            if (verdict := database.execute("PRAGMA quick_check(1)").fetchone()[0]) != "ok":
                raise sqlite3.DatabaseError(" ".join(verdict.split()))
            jobs = database.execute("SELECT count(*) FROM jobs").fetchone()[0] if version else 0
    except sqlite3.DatabaseError as error:
        if isinstance(error, sqlite3.OperationalError) and error.sqlite_errorcode != sqlite3.SQLITE_ERROR:
            return check.unknown(str(error))
        return check.problem(f"damaged: {error}", f"mv {shell_word(path)} {shell_word(path + '.damaged')}")
    return check.ok(f"sound, {counted(jobs, 'unfinished job')}")
