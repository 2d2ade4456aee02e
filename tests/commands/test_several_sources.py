"""Several sources in one run, and wildcards in a remote source."""

import os
import pty
import subprocess
import zipfile

import pytest

from efsync.selection.wildcards import Wildcard
from tests.support import mounts, needs, trees
from tests.support.command import PATIENCE, executable
from tests.support.intercept import is_a, kill_at
from tests.support.routes import IN_PARTS, LARGE

HERE = {"one/a": "a", "one/dir/x": "x", "one/unnamed": "stays", "two/b": "b", "two/deep/er/y": "y"}
SHARDS = {
    "ds/shard-1.tar": b"1",
    "ds/shard-2.tar": b"22",
    "ds/shard-3.txt": b"333",
    "ds/shard-dir/in.tar": b"4444",
    "ds/other.tar": b"5",
    "ds/[odd].tar": b"6",
    "ds/o.tar": b"7",
}


def test_each_lands_under_its_own_name_with_one_summary(data_path, copy, bucket, src, dst):
    trees.write(src, HERE | {"one/link": trees.Symlink("dir")})
    (src / "one").chmod(0o700)
    bucket.write({"p/object": b"o", "p/prefix/z": b"z", "q/slash/w": b"w"})
    trees.write(dst, {"foreign": "spared", "dir/extra": "goes", "slash/extra": "goes"})
    local = [src / name for name in ("one/a", "one/dir", "one/link", "two/b", "one/a")]
    remote = [bucket.url(key) for key in ("p/object", "p/prefix", "q/slash/")]
    result = copy(*local, f"{src}/two/deep/.", *remote, dst, "--delete", "-v")
    assert trees.read(dst) == {
        "a": b"a",
        "dir/x": b"x",
        "b": b"b",
        "deep/er/y": b"y",
        "foreign": b"spared",
        "object": b"o",
        "prefix/z": b"z",
        "slash/w": b"w",
    }
    assert os.readlink(dst / "link") == "dir"
    assert dst.stat().st_mode & 0o777 == 0o755  # the directory that holds a source is not copied
    assert len(result.of("summary")) == 1 and result.counts("copied", "deleted") == (8, 2)
    assert {"deep/er/y", "slash/w", "dir/x"} <= {event["path"] for event in result.of("file")}


def test_t_asks_for_that_with_one_source(copy, src, dst):
    trees.write(src, HERE)
    copy("-t", dst, src / "two")
    copy(src / "one/dir", dst)
    assert trees.read(dst) == {"two/b": b"b", "two/deep/er/y": b"y", "x": b"x"}


@pytest.mark.parametrize("direction", ["local", "upload", "download", "server-side"])
def test_files_from_many_directories_share_one_job(efsync, route, direction):
    job = route(direction)
    files = {f"top/{n % 7}/{n}/file{n}": b"%d" % n for n in range(40)} | {"top/large": LARGE, "top/3/x": b""}
    job.src.write(files | {"top/3/dir/in": b"in", "top/3/unnamed": b"stays"})
    sources = [f"{job.src.location}/{path}" for path in (*files, "top/3/dir", "top/4/gone")]
    arguments = ["copy", "-t", job.dst.location, *sources, IN_PARTS, "--json", "--delete", "--verify"]
    result = efsync(*arguments, code=1)
    assert [error["path"] for error in result.of("error")] == ["gone"] and len(result.of("start")) == 3
    job.assert_holds({os.path.basename(path): data for path, data in files.items()} | {"dir/in": b"in"})
    assert efsync(*arguments, code=1).counts("copied", "skipped") == (0, 43)


def test_such_a_job_keeps_links_follows_parents_and_resumes(efsync, src, efs):
    trees.write(src, {"a/1": "1", "b/2": trees.HardLink("a/1"), "c/3": "3", "way": trees.Symlink("c")})
    trees.write(src, {"b/link": trees.Symlink("../c")})
    arguments = ["copy", "-t", efs.path, *(src / name for name in ("a/1", "b/2", "b/link", "way/3"))]
    assert kill_at(efsync, arguments, [efs.path], is_a("create"), 0)
    assert len(efsync("status", "--json").of("job")) == 1
    efsync("copy", "--resume")
    assert trees.read(efs.backing) == {"1": b"1", "2": b"1", "3": b"3"}
    assert (efs.backing / "1").samefile(efs.backing / "2") and os.readlink(efs.backing / "link") == "../c"
    efsync("copy", "-t", src, src / "a/1", src / "c/3")
    assert "already" in efsync("copy", "-t", src, src / "b/2", src / "3", src / "a/1", code=2).stderr


def test_refusals_come_before_any_change(efsync, bucket, src, dst):
    trees.write(src, HERE | {"two/a": "another", "two/empty": None})
    trees.write(dst, {"empty/kept": "kept"})
    bucket.write({"p/a": b"1", "q/a": b"2"})
    for arguments, cause in [
        ([src / "one/dir", src / "one/a", src / "two/a", dst], "both land on 'a'"),
        ([bucket.url("p/*"), src / "one/a", dst], "both land on 'a'"),
        ([bucket.url("p/*"), bucket.url("q/?"), dst], "both land on 'a'"),
        ([src / "one/a", src / "two/empty", dst, "--delete"], "--allow-empty-source"),
        ([src / "two/b", src / "one/dir", src / "one/dir/inside"], "inside one of the sources"),
        ([src / "one/a", src / "two/b", dst / "empty/kept"], "is a file"),
    ]:
        assert cause in efsync("copy", *arguments, code=2).stderr
    assert trees.read(dst) == {"empty/kept": b"kept"} and not (src / "one/dir/inside").exists()


def test_move_takes_what_is_named_and_a_missing_source_fails_alone(efsync, src, dst):
    trees.write(src, HERE)
    result = efsync("move", "one/a", "one/dir", "one/gone", "two/deep", dst, "--json", cwd=src, code=1)
    assert [error["path"] for error in result.of("error")] == ["gone"]
    assert trees.read(dst) == {"a": b"a", "dir/x": b"x", "deep/er/y": b"y"}
    assert trees.read(src) == {"one/unnamed": b"stays", "two/b": b"b"}


def test_a_missing_source_fails_although_the_destination_has_its_name(efsync, src, dst):
    trees.write(src, {"a": "a"})
    result = efsync("move", "typo", "a", trees.write(dst, {"typo": "other"}), "--json", cwd=src, code=1)
    assert [error["path"] for error in result.of("error")] == ["typo"]


def test_a_source_that_went_with_an_earlier_one_leaves_no_job(efsync, src, dst):
    trees.write(src, HERE)
    assert "does not exist" in efsync("move", "one", "one/dir/x", dst, cwd=src, code=1).stderr
    assert trees.read(dst)["one/dir/x"] == b"x" and efsync("status", "--json").of("job") == []


def test_no_source_is_copied_over_another(efsync, bucket, src, dst):
    trees.write(src, HERE)
    trees.write(dst, {"dir/x": "the only copy"})
    bucket.write({"p/dir/x": b"1"})
    for first in (src / "one/dir", f"{src}/one/dir/.", bucket.url("p/*/x")):
        assert (
            "another of the sources" in efsync("copy", first, dst / "dir/x", dst, "--delete", code=2).stderr
        )
    assert trees.read(dst) == {"dir/x": b"the only copy"}


def test_what_lies_beside_the_sources_is_no_part_of_them(efsync, bucket, src):
    trees.write(src, {"a": "new", "b": "b", "into/a": "old"})
    efsync("move", "a", "b", "into", "--backup-dir=kept", cwd=src)
    assert trees.read(src) == {"into/a": b"new", "into/b": b"b", "kept/a": b"old"}
    bucket.write({"p/a": b"1", "q/q/b": b"2"})
    efsync("move", bucket.url("p/*"), bucket.url())
    assert "holds the sources" in efsync("move", bucket.url("q/*"), bucket.url(), code=2).stderr
    assert bucket.contents() == {"a": b"1", "q/q/b": b"2"}


def test_a_source_that_is_a_mount_point_is_entered_under_x(copy, src, dst):
    needs.mounting()
    trees.write(src, {"a": "a"})
    with mounts.tmpfs(src / "volume") as volume, mounts.tmpfs(src / "volume/foreign") as foreign:
        trees.write(volume, {"b": "b"})
        trees.write(foreign, {"c": "c"})
        copy("-x", src / "a", volume, dst)
    assert trees.read(dst) == {"a": b"a", "volume/b": b"b"}


def test_names_that_differ_in_case_need_a_destination_that_tells_them_apart(efsync, src, dst, tmp_path):
    needs.fuse()
    trees.write(src, {"one/README": "1", "two/readme": "2"})
    efsync("copy", "one/README", "two/readme", dst, cwd=src)
    assert trees.read(dst) == {"README": b"1", "readme": b"2"}
    with mounts.slowfs(tmp_path / "backing", tmp_path / "mount", 0, 0, habit="nocase") as mount:
        assert (
            "ignores case" in efsync("copy", "one/README", "two/readme", mount.path, cwd=src, code=2).stderr
        )
        assert os.listdir(mount.backing) == []


def test_a_bare_resume_finishes_the_sources_that_had_not_begun(efsync, src, efs):
    trees.write(src, HERE | {"one/dir/z": "z"})
    arguments = ["copy", src / "one/dir", src / "two/deep", src / "two/b", efs.path, "--threads=1"]
    assert kill_at(efsync, arguments, [efs.path], is_a("create"), 1)
    assert efsync("copy", "--resume", "--json").counts("copied", "skipped") == (3, 1)
    assert trees.read(efs.backing) == {"dir/x": b"x", "dir/z": b"z", "deep/er/y": b"y", "b": b"b"}
    assert efsync("status", "--json").of("job") == []


def test_ls_du_and_rm(efsync, bucket, src):
    trees.write(src, HERE)
    bucket.write({"p/object": b"1234"})
    targets = ["one/a", "one/dir", "two", bucket.url("p")]
    names = ["one/a", "one/dir/x", "two/b", "two/deep/", bucket.url("p/object")]
    assert efsync("ls", *targets, cwd=src).stdout.split() == names
    usage = efsync("du", *targets, "--json", cwd=src).of("usage")
    lines = [("one/a", 1), ("one/dir", 1), ("two", 2), (bucket.url("p"), 4), (".", 8)]
    assert [(line["path"], line["bytes"]) for line in usage] == lines
    assert "add -r" in efsync("rm", "one/a", "one/dir", "--yes", cwd=src, code=1).stderr
    assert "--force" in efsync("rm", "-r", "two", bucket.url(), "--yes", cwd=src, code=2).stderr
    assert efsync("rm", "-r", *targets[1:], "--yes", "--json", cwd=src).counts("deleted") == (4,)
    assert list(trees.walk(src)) == ["one", "one/unnamed"] and bucket.contents() == {}


def test_many_keys_share_a_job_but_one_that_is_also_a_prefix_means_both(efsync, bucket):
    bucket.write({"p/a": b"1", "p/b": b"22", "p/x": b"333", "p/x/y": b"4444", "q/c": b"5", "p/stays": b"6"})
    targets = [bucket.url(key) for key in ("p/a", "p/b", "p/x", "q/c")]
    usage = efsync("du", *targets, "--json").of("usage")
    assert {line["path"]: line["bytes"] for line in usage} == dict(
        zip([*targets, "."], (1, 2, 7, 1, 11), strict=True)
    )
    assert efsync("rm", "-r", *targets, "--yes", "--json").counts("deleted") == (5,)
    assert bucket.keys() == ["p/stays"]


@pytest.mark.parametrize(
    ("pattern", "matched", "unmatched"),
    [
        ("a*.tar", ["a.tar", "ab.tar", "ab.tar/inside"], ["b.tar", "a/b.tar"]),
        ("?/[0-3]", ["a/1"], ["ab/1", "a/4", "a"]),
        ("**/*.tar", ["a.tar", "a/b/c.tar"], ["a/b.txt"]),
        ("**.tar", ["a.tar", "a/b/c.tar"], ["a/b.txt"]),
        ("a/**", ["a/b", "a/b/c"], ["a", "b/c"]),
        ("a*/", ["ab/c"], ["ab"]),
    ],
)
def test_what_a_wildcard_matches(pattern, matched, unmatched):
    assert [path for path in matched + unmatched if Wildcard(pattern).matches(path, False)] == matched


@pytest.mark.minio
def test_matches_land_below_the_fixed_directory_and_only_its_prefix_is_listed(copy, bucket, proxy, dst):
    bucket.write(SHARDS)
    trees.write(dst, {"shard-9.tar": "spared", "shard-dir/extra": "goes"})
    assert copy(bucket.url("ds/shard-*.tar"), dst, "--delete", "--page-size=2").counts("copied") == (2,)
    prefixes = {
        request.query["prefix"]
        for request in proxy.requests("ListObjects")
        if request.query["max-keys"] != "1"
    }
    assert prefixes and all(prefix.startswith(bucket.at("ds/shard-")["Key"]) for prefix in prefixes)
    assert copy(bucket.url("*/shard-[d3]*"), dst / "deeper").counts("copied") == (2,)
    copy(bucket.url("ds/shard-*"), dst, "--delete")
    copy(bucket.url("ds/[odd].tar"), f"{dst}/literal/")
    assert sorted(trees.read(dst)) == [
        *("deeper/ds/shard-3.txt", "deeper/ds/shard-dir/in.tar", "literal/[odd].tar"),
        *("shard-1.tar", "shard-2.tar", "shard-3.txt", "shard-9.tar", "shard-dir/in.tar"),
    ]
    for pattern in ("ds/nothing-*", "nowhere/*"):
        assert "nothing matches" in copy(bucket.url(pattern), dst, code=1).of("error")[0]["message"]


def test_wildcards_in_an_archive(copy, tmp_path, dst):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        for name, content in SHARDS.items():
            archive.writestr(name, content)
    copy(f"zip://ds/**/*n.tar::{tmp_path}/a.zip", dst)
    assert list(trees.walk(dst)) == ["shard-dir", "shard-dir/in.tar"]


def test_ls_du_move_and_rm_take_wildcards(efsync, bucket, dst):
    bucket.write(SHARDS)
    listed = efsync("ls", bucket.url("ds/shard-*")).stdout.split()
    assert listed == ["shard-1.tar", "shard-2.tar", "shard-3.txt", "shard-dir/"]
    assert efsync("du", bucket.url("ds/shard-*"), "--json").counts("files", "bytes") == (4, 10)
    assert efsync("cat", bucket.url("ds/shard-*"), bucket.url("ds/[odd].tar")).stdout == "1223336"
    assert "nothing matches" in efsync("cat", bucket.url("ds/*-dir"), code=1).stderr
    assert efsync("move", bucket.url("ds/o*.tar"), dst, "--json").counts("removed", "kept") == (2, 0)
    assert "does not exist" in efsync("rm", bucket.url("ds/shard-[1].tar"), "--yes", code=1).stderr
    assert "--force" in efsync("rm", bucket.url("**"), "--yes", code=2).stderr

    ours, theirs = pty.openpty()
    os.write(ours, b"y\n")
    command = [executable(), "rm", bucket.url("ds/shard-*")]
    subprocess.run(command, stdin=theirs, stderr=theirs, env=efsync.env, check=True, timeout=PATIENCE)
    assert b"Remove the 3 files" in os.read(ours, 4096)
    os.close(ours)
    os.close(theirs)
    assert sorted(bucket.contents()) == ["ds/[odd].tar", "ds/shard-dir/in.tar"]
