"""Drivers that efsync knows nothing about, and URLs that it cannot serve."""

import pytest

from tests.support import blobs, trees
from tests.support.trees import noise


def test_a_store_of_objects_is_filled_skipped_pruned_and_read(efsync, tmp_path):
    store = trees.write(tmp_path / "store", {})
    efsync.env.update(blobs.install(tmp_path / "plugin"))
    option, url = f"--storage-option=blobs.folder={store}", "blobs://bucket/backup"
    files = {"d/e/[f]*": b"one", "d/e/f": b"two", "big": noise(99_999)}
    src = trees.write(tmp_path / "src", {**files, "gone/x": b"x"})
    efsync("copy", src, url, option)
    (src / "gone/x").unlink()
    (src / "gone").rmdir()
    files["d/e/f"] = b"TWO"
    trees.write(src, {"d/e/f": b"TWO"})
    trees.set_mtime(src / "d/e/f")
    assert efsync("copy", src, url, option, "--delete", "--json").counts("copied", "skipped", "deleted") == (
        1,
        2,
        1,
    )
    assert blobs.contents(store) == {f"bucket/backup/{name}": content for name, content in files.items()}
    efsync("copy", url, f"local://{tmp_path}/back", option)
    assert trees.read(tmp_path / "back") == files

    refused = efsync("copy", url, src, option, "--storage-option=token=hunter2", code=1)
    assert "the token *** is not valid" in refused.stderr


def test_a_chain_reaches_the_inner_driver(efsync, sftp, tmp_path):
    far = trees.write(tmp_path / "far", {f"d/{n}": noise(99, n) for n in range(20)})
    options = [flag.replace("option=", "option=sftp.") for flag in sftp.flags()]
    efsync("copy", f"simplecache::{sftp.url(far)}", tmp_path / "dst", *options)
    assert trees.read(tmp_path / "dst") == trees.read(far)


@pytest.mark.parametrize(
    ("url", "message"),
    [
        ("zip://::a.zip", "zip:// is read-only"),
        ("http://127.0.0.1:1/", "http:// is read-only"),
        ("data://x", "data:// is read-only"),
        ("zip://a.zip", "write zip://[PATH]::ARCHIVE"),
        ("zip://::s3://bucket/a.zip", "S3 is reached only as s3://"),
        ("s3a://bucket/key", "S3 is reached only as s3://"),
        ("stfp://127.0.0.1/", "no protocol that fsspec knows"),
        ("sftp://me:hunter2/x@127.0.0.1/", "percent-encode"),
        ("memory://x", "one process only"),
        ("gs://bucket/key", "pip install gcsfs"),
    ],
)
def test_a_destination_that_cannot_work_is_refused_in_one_line(efsync, tmp_path, url, message):
    missing = trees.write(tmp_path / "missing", {"gcsfs.py": "raise ImportError"})
    result = efsync("copy", missing, url, code=2, cwd=tmp_path, env={"PYTHONPATH": missing})
    assert message in result.stderr and len(result.stderr.splitlines()) == 1
    assert "hunter2" not in result.output and [path.name for path in tmp_path.iterdir()] == ["missing"]
