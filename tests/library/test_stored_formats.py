"""What efsync 0.1.0 stored, in its literal formats. Nothing here asks today's code how to spell them."""

import hashlib
import json
import sqlite3
import string
import subprocess
from contextlib import closing
from pathlib import Path

import efsync as library
from efsync.bench.stored import read_results
from tests.support import needs
from tests.support.routes import LARGE, PART

HERE = Path(__file__).parent


def job_id(source, destination, services, excludes):
    identity = [[source, destination], *services, [excludes, [], None, False, False]]
    return hashlib.sha256(json.dumps(identity).encode()).hexdigest()[:12]


def mount_of(path):
    findmnt = [needs.program("findmnt"), "--json", "--output=FSTYPE,TARGET", "--target", path]
    return "{fstype} on {target}".format(**json.loads(subprocess.check_output(findmnt))["filesystems"][-1])


def interrupted_upload(job, bucket, endpoint):
    job.src.write({"large": LARGE, "excluded.tmp": b""})
    source, destination = job.src.location, f"{job.dst.location}/"
    key, status = f"{job.dst.below}large", (job.src.path / "large").stat()
    upload = bucket.begin_upload(key, ChecksumAlgorithm="CRC32C", ChecksumType="FULL_OBJECT")
    for number in (1, 3):
        body = LARGE[(number - 1) * PART :][:PART]
        bucket.client.upload_part(**bucket.at(key), UploadId=upload, PartNumber=number, Body=body)
    return string.Template((HERE.parent / "proofs/journal_schema_1.sql").read_text()).substitute(
        job=job_id(source, destination, ["", endpoint], ["*.tmp"]),
        source=source,
        destination=destination,
        endpoint=endpoint,
        mount=mount_of(source),
        mtime_ns=status.st_mtime_ns,
        ctime_ns=status.st_ctime_ns,
        inode=status.st_ino,
        upload=upload,
    )


def interrupted_download(job, bucket, endpoint):
    job.src.write({"large": LARGE})
    source, destination = f"{job.src.location}/", job.dst.location
    identifier = job_id(source, destination, [endpoint, ""], [])
    hidden = f".efsync-{identifier[:8]}-3d32601b4aa34d316d25"
    job.dst.write({hidden: LARGE[:PART] + bytes(PART) + LARGE[2 * PART :]})
    return string.Template((HERE / "journal_with_a_download_1.sql").read_text()).substitute(
        job=identifier,
        source=source,
        destination=destination,
        endpoint=endpoint,
        mount=mount_of(destination),
        mtime_ns=int(bucket.head(f"{job.src.below}large")["LastModified"].timestamp()) * 10**9,
        hidden=hidden,
        inode=(job.dst.path / hidden).stat().st_ino,
    )


def test_an_interrupted_upload_and_download_are_finished(route, efsync, bucket, proxy):
    up, down = route("upload"), route("download")
    dump = interrupted_upload(up, bucket, proxy.url) + interrupted_download(down, bucket, proxy.url)
    efsync.state_dir.mkdir()
    with closing(sqlite3.connect(efsync.state_dir / "journal.sqlite3")) as database:
        database.executescript(dump)
    assert [job["bytes_done"] for job in efsync("status", "--json").of("job")] == [len(LARGE) - PART] * 2

    result = efsync("copy", "--resume", "--json")

    assert (result.of("warning"), up.parts_moved(), down.parts_moved()) == ([], [2], [2])
    up.assert_holds({"large": LARGE})
    down.assert_holds({"large": LARGE})
    assert efsync("status", "--json").summary["jobs"] == 0
    assert [run["outcome"] for run in efsync("status", "--history", "--json").of("run")] == ["done"] * 2


def test_the_migration_keeps_every_row(tmp_path):
    def rows():
        with closing(sqlite3.connect(tmp_path / "journal.sqlite3")) as database:
            tables = ("jobs", "transfers", "parts", "notes")
            return [row for table in tables for row in database.execute(f"SELECT * FROM {table}")]

    dump = string.Template((HERE.parent / "proofs/journal_schema_1.sql").read_text())
    with closing(sqlite3.connect(tmp_path / "journal.sqlite3")) as database:
        database.executescript(dump.substitute(dict.fromkeys(dump.get_identifiers(), "7")))
        database.execute("INSERT INTO notes VALUES (1, x'ff', 'a note')")
        database.commit()
    before = rows()

    (job,) = library.status(state_dir=tmp_path)

    assert (job.id, job.state, job.command, job.files_total) == ("7", "interrupted", "copy", None)
    assert [new[: len(old)] for old, new in zip(before, rows(), strict=True)] == before


def holds(found, stored):
    """Whether every stored value is there. A later release may add fields."""
    if isinstance(stored, dict):
        return all(holds(found[name], value) for name, value in stored.items())
    if isinstance(stored, list):
        return all(holds(*pair) for pair in zip(found, stored, strict=True))
    return found == stored


def test_bench_results_are_read_whole():
    path = HERE / "bench_results_1.json"
    assert holds(read_results(str(path)).as_dict(), json.loads(path.read_text()))
