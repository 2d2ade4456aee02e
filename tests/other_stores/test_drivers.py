"""Drivers that efsync knows nothing about, and URLs that it cannot serve."""

import pytest

from tests.support import blobs, mounts, needs, trees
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


def test_a_name_that_the_driver_would_alter_fails_by_name(efsync, tmp_path):
    store = trees.write(tmp_path / "store", {})
    efsync.env.update(blobs.install(tmp_path / "plugin"), BLOBS_PARSE_URLS="1")
    flags, url = (f"--storage-option=blobs.folder={store}", "--json"), "blobs://bucket/b"
    src = trees.write(tmp_path / "src", {"report": "plain", "report?": "other", "d#1/f": "x", "why?not": "y"})
    failed = efsync("copy", src, url, *flags, code=1).of("error")
    assert {error["path"] for error in failed} == {"report?", "d#1/f"}
    assert blobs.contents(store) == {"bucket/b/report": b"plain", "bucket/b/why?not": b"y"}
    assert "another one" in efsync("copy", src / "report?", f"{url}/report?", flags[0], code=2).stderr


@pytest.mark.parametrize("habit", ["size0", "size4096"])
@pytest.mark.parametrize("protocol", ["sftp", "local"])
def test_a_file_whose_stated_size_is_wrong_fails_by_name(efsync, sftp, tmp_path, habit, protocol):
    needs.fuse()
    trees.set_mtime(trees.write(tmp_path / "backing", {"f": noise(5000)}) / "f")
    with mounts.slowfs(tmp_path / "backing", tmp_path / "far", 0, 0, habit=habit) as far:
        source = [sftp.url(far.path), *sftp.flags()] if protocol == "sftp" else [f"local://{far.path}"]
        (error,) = efsync("copy", *source, tmp_path / "dst", "--json", "-P1", code=1).of("error")
    assert error["path"] == "f" and "stated size" in error["message"]
    assert trees.read(tmp_path / "dst") == {}


def test_a_server_that_refuses_times_and_modes_gets_the_data_and_one_warning(efsync, sftp, tmp_path):
    needs.fuse()
    src = trees.write(tmp_path / "src", {"d/f": "x", "g": "y"})
    (src / "d").chmod(0o700)
    with mounts.slowfs(tmp_path / "backing", tmp_path / "far", 0, 0, habit="noutime nochmod") as far:
        for _ in range(2):
            result = efsync("copy", src, sftp.url(far.path), *sftp.flags(), "--json", "-P1")
            assert sum("not kept" in warning["message"] for warning in result.of("warning")) == 1
    assert trees.read(far.backing) == trees.read(src)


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
