"""move and --backup-dir never take the only copy of a file. What must stay does, and the run says why."""

import os
import signal

import pytest
from awscrt.checksums import crc32c

from tests.support import faults, mounts, needs, trees
from tests.support.intercept import Hold, Once, intercept, is_a
from tests.support.routes import IN_PARTS, LARGE, OTHER_LARGE, Folder, Prefix
from tests.support.trees import HardLink, Symlink


@pytest.fixture
def move(efsync):
    return lambda *arguments, **how: efsync("move", "--json", *arguments, **how)


def failed(result):
    return sorted(error["path"] for error in result.of("error"))


@pytest.mark.minio
@pytest.mark.parametrize("direction", ["local", "upload", "download", "server-side"])
def test_a_later_move_replaces_only_what_the_new_file_starts_with(move, route, direction):
    job = route(direction)
    january = {"app.log.1": b"january", "d/longer": b"jan", "grown": b"jan", "large": LARGE}
    february = {"app.log.1": b"JANUARY", "d/longer": b"february", "grown": b"jan feb", "large": OTHER_LARGE}
    job.src.write(january)
    move(*job.arguments, IN_PARTS)
    job.src.write(february)
    job.proxy.reset()

    result = move(*job.arguments, IN_PARTS, code=1)

    assert failed(result) == ["app.log.1", "d/longer", "large"]
    assert "--overwrite" in result.of("error")[0]["message"]
    assert result.summary["kept_because"] == {"failed": 3}
    assert job.proxy.requests("CreateMultipartUpload") == []
    job.assert_holds(january | {"grown": february.pop("grown")})
    assert job.src.read() == february


@pytest.mark.minio
def test_a_move_does_not_take_a_file_with_the_same_crc_for_its_copy(move, bucket, src):
    theirs, ours = (block + crc32c(block).to_bytes(4, "little") for block in (b"january", b"JANUARY"))
    assert crc32c(theirs) == crc32c(ours)
    bucket.put("segment", theirs, ChecksumAlgorithm="CRC32C")
    assert failed(move(trees.write(src, {"segment": ours}), bucket.url(), code=1)) == ["segment"]
    assert (trees.read(src), bucket.contents()) == ({"segment": ours}, {"segment": theirs})


def test_the_flags_that_let_a_move_replace_and_what_a_dry_run_says(move, src, dst, tmp_path):
    trees.write(src, {"a": "new a", "b": "new b", "one": "new", "two": HardLink("one"), "link": "new"})
    trees.write(dst, {"a": "a", "b": "b", "two": "2", "link": Symlink("somewhere")})
    assert failed(move(src, dst, "--dry-run", code=1)) == ["a", "b", "link", "two"]
    assert failed(move(src, dst, "--exclude", "[ab]", code=1)) == ["link", "two"]
    assert failed(move(src / "a", dst / "b", code=1)) == ["a"]
    move(src, dst, "--include", "a", "--backup-dir", tmp_path / "kept")
    assert trees.read(tmp_path / "kept") == {"a": b"a"}
    move(src, dst, "--overwrite")
    assert trees.read(dst) == {"a": b"new a", "b": b"new b", "one": b"new", "two": b"new", "link": b"new"}


@pytest.mark.moto
def test_a_move_replaces_an_object_whose_version_survives(move, bucket, src):
    bucket.put("before versioning", b"1")
    bucket.client.put_bucket_versioning(Bucket=bucket.name, VersioningConfiguration={"Status": "Enabled"})
    bucket.put("versioned", b"2")
    move(trees.write(src, {"before versioning": "3", "versioned": "4"}), bucket.url())
    assert len(bucket.client.list_object_versions(Bucket=bucket.name)["Versions"]) == 4
    bucket.client.put_bucket_versioning(Bucket=bucket.name, VersioningConfiguration={"Status": "Suspended"})
    bucket.put("unversioned", b"5")
    result = move(trees.write(src, {"versioned": "6", "unversioned": "7"}), bucket.url(), code=1)
    assert failed(result) == ["unversioned"]


def test_a_copy_counts_as_the_only_one_once_a_killed_move_has_removed_its_source(efsync, move, src, dst):
    def kill_at(matches, act=lambda path: None):
        with intercept([src, dst], Once(matches, lambda call: (act(call.path), running.kill())[1])) as watch:
            running = efsync.start("move", src, dst, env=watch.env)
            running.wait(-signal.SIGKILL)

    trees.write(src, {"a": "first"})
    kill_at(is_a("stat", named="a", below=dst))  # as it is about to be removed
    trees.write(src, {"a": "first"})
    kill_at(is_a("remove", named="a", below=src), os.unlink)
    trees.write(src, {"a": "second"})
    assert failed(move(src, dst, code=1)) == ["a"]
    assert trees.read(dst) == {"a": b"first"}


@pytest.mark.parametrize("dst", ["local", "network"], indirect=True)
@pytest.mark.parametrize("command", ["move", "copy"])
def test_a_file_that_appears_in_the_destination_is_not_lost(efsync, src, dst, command):
    trees.settle(trees.write(src, {"a": "ours", "d/b": "ours"}))
    dst.mkdir()
    kept, theirs = dst.parent / "kept", {"a": b"theirs", "d/b": b"theirs too"}
    flags = ("--backup-dir", kept) if command == "copy" else ()
    hold = Hold(lambda call: call.kind == "open" and call.path.name in ("a", "b"))
    with intercept([src], hold) as watch:
        # The extension's calls cannot be held.
        running = efsync.start(command, src, dst, *flags, env=watch.env | {"EFSYNC_PURE_PYTHON": 1})
        hold.wait(running)
        trees.write(dst, theirs)
        hold.release()
        result = running.wait(code=None)
    if command == "move":
        assert result.code == 1 and trees.read(dst) == theirs and len(trees.read(src)) == 2
    else:
        efsync(command, src, dst, *flags)
        assert trees.read(kept) == theirs and trees.read(dst) == trees.read(src)


def test_a_file_that_is_swapped_while_its_replacement_is_written_is_kept_too(copy, src, dst, tmp_path):
    trees.write(src, {"a": "ours"})
    trees.write(dst, {"a": "old"})

    def swap(call):
        (trees.write(tmp_path, {"theirs": "theirs!"}) / "theirs").rename(dst / "a")

    with intercept([dst], Once(is_a("utime"), swap)) as watch:
        copy(src, dst, "--backup-dir", tmp_path / "kept", env=watch.env)
    assert sorted(trees.read(tmp_path / "kept").values()) == [b"old", b"theirs!"]


@pytest.mark.minio
def test_an_object_that_appears_in_the_destination_is_not_lost(move, route, bucket):
    for flags in ((), ("--backup-dir", bucket.url("kept"))):
        job = route("upload")
        job.src.write({"a": b"ours", "b": b"ours"})
        job.proxy.on(faults.first(lambda job=job: job.dst.write({"a": b"theirs"})), "PutObject", key="/a")
        move(*job.arguments, *flags, code=0 if flags else 1)
        assert job.dst.read()["a"] == (b"ours" if flags else b"theirs")
    assert bucket.contents("kept/") == {"a": b"theirs"}


@pytest.mark.minio
def test_a_move_gets_over_a_lost_reply_and_a_server_without_conditional_writes(move, route):
    job, files = route("upload"), {"lost": b"1", "d/refused": b"2"}
    job.src.write(files)
    job.proxy.on(faults.lose_reply, "PutObject", key="lost")
    refusal = faults.error(501, "NotImplemented")
    job.proxy.always(refusal, key="refused", where=lambda request: "if-none-match" in request.headers)
    assert move(*job.arguments).counts("removed") == (2,)
    job.assert_holds(files)


@pytest.mark.parametrize("user", ["owner", "other"])
def test_a_file_that_is_open_for_writing_stays(efsync, move, src, dst, user):
    trees.write(src, {"app.log": "one\n", "read.log": "1", "done.log": "2"})
    prefix = ()
    if user == "other":  # who gets no lease, and must look in /proc
        needs.root()
        prefix = (needs.program("setpriv"), "--bounding-set=-lease")
        os.chown(src / "app.log", 1234, 1234)
    with open(src / "app.log", "a") as log, open(src / "read.log"):
        assert "1 kept (1 open for writing)" in efsync("move", src, dst, prefix=prefix).output
        log.write("two\n")
    assert trees.read(src) == {"app.log": b"one\ntwo\n"}
    move(src, dst, prefix=prefix)
    assert trees.read(src) == {} and (dst / "app.log").read_text() == "one\ntwo\n"


@pytest.mark.parametrize("place", ["mount", "bucket"])
def test_an_attribute_that_the_destination_cannot_hold_keeps_its_file(request, move, src, place):
    dst = request.getfixturevalue("efs").path if place == "mount" else request.getfixturevalue("bucket").url()
    trees.write(src, {"tagged": "1", "plain": "2", "folder": None})
    for name in ("tagged", "folder"):
        os.setxattr(src / name, "user.k", b"v")
    result = move(src, dst, "--xattrs")
    assert result.summary["kept_because"] == {"with attributes that DST cannot hold": 1}
    assert sorted(os.listdir(src)) == ["folder", "tagged"]
    move(src, dst, "--no-xattrs")
    assert os.listdir(src) == []


def test_the_summary_gives_each_reason_and_calls_no_kept_file_unchanged(efsync, src, dst):
    trees.write(src, {"other": "1", "same": "2", "a.tmp": "3"})
    trees.write(dst, {"other": "X", "same": "2"})
    output = efsync("move", src, dst, "--no-overwrite", "--exclude", "*.tmp").output
    assert "1 already in DST" in output and "2 kept (1 different in DST, 1 left out)" in output


def test_a_move_that_failed_is_not_done_once_its_source_is_gone(move, bucket, proxy, src):
    trees.write(src, {"f": "1"})
    bucket.put("p/other", b"2")
    proxy.always(faults.deny, "PutObject")
    move(src / "f", bucket.url("p/"), code=1)
    (src / "f").rename(src / "g")
    assert "does not exist" in move(src / "f", bucket.url("p/"), code=1).of("error")[0]["message"]


def test_a_move_between_a_bucket_and_an_s3_files_mount_is_refused(move, efs, bucket, tmp_path):
    trees.write(efs.path, {"a": "1"})
    (tmp_path / "fstab").write_text(f"fs-0123:/ {efs.path} s3files _netdev 0 0\n")
    prefix = mounts.with_fstab(tmp_path / "fstab")
    bucket.put("b", b"2")
    for sides in ((efs.path, bucket.url()), (bucket.url(), efs.path)):
        assert "both copies" in move(*sides, prefix=prefix, code=2).of("error")[0]["message"]


def test_a_file_with_many_names_is_read_once(move, src, dst):
    names = {f"d{number % 7}/{number}": HardLink("first") for number in range(200)}
    trees.settle(trees.write(src, {"first": "content"} | names))
    with intercept([src]) as watch:
        result = move(src, dst, env=watch.env | {"EFSYNC_PURE_PYTHON": 1})
    assert result.counts("removed") == (201,) and (dst / "first").stat().st_nlink == 201
    assert len({call.path for call in watch.calls if call.kind == "read"}) <= 1


@pytest.mark.moto  # MinIO does not list x/y beside x
@pytest.mark.parametrize("direction", ["local", "upload"])
def test_every_run_keeps_its_backups_in_one_directory(route, bucket, tmp_path, direction):
    job = route(direction)
    backup = Prefix(bucket, "kept") if direction == "upload" else Folder(tmp_path / "kept")
    long = "n" * 250
    runs = [
        {"a": b"1", "x": b"file"},
        {"a": b"22", "x/y": b"inner"},
        {"a": b"333", "x": b"again"},
        {"a": b"4444"},
    ]
    for files in runs:
        for name in job.src.read():
            job.src.remove(name)
        job.src.write(files | {long: files["a"] + b"!"})
        job.copy("--delete", "--backup-dir", backup.location)
    kept = backup.read()
    assert sorted(kept.values()) == sorted(
        [b"1", b"22", b"333", b"1!", b"22!", b"333!", b"file", b"inner", b"again"]
    )
    assert kept["a"] == b"333" and backup.leftovers() == []


def test_a_backup_is_as_private_as_its_original(copy, src, dst, tmp_path):
    trees.write(src, {"private/a": "newer", "b": "newer"})
    trees.write(dst, {"private/a": "old", "b": "old"})
    kept = trees.write(tmp_path / "kept", {"private": None})
    (dst / "private").chmod(0o700)
    dst.chmod(0o750)
    copy(src, dst, "--backup-dir", kept)
    assert [path.stat().st_mode & 0o777 for path in (kept, kept / "private")] == [0o750, 0o700]


@pytest.mark.moto
def test_a_backup_does_not_get_the_acl_of_new_objects(copy, bucket, proxy, src):
    bucket.put("site/secret", b"1")
    flags = "--acl", "public-read", "--delete", "--backup-dir", bucket.url("old")
    copy(trees.write(src, {"page": "2"}), bucket.url("site"), *flags)
    acls = {
        request.key: request.headers.get("x-amz-acl") for request in proxy.requests("PutObject", "CopyObject")
    }
    assert (acls["site/page"], acls["old/secret"]) == ("public-read", None)


def test_a_backup_in_a_deep_tree_makes_each_directory_once(copy, src, dst, tmp_path):
    depth = 60
    trees.write(src, {"a": "1"})
    trees.write(dst, {"d/" * level + "old": "x" for level in range(1, depth + 1)})
    with intercept([tmp_path / "kept"]) as watch:
        copy(src, dst, "--delete", "--backup-dir", tmp_path / "kept", "-P1", "--threads=1", env=watch.env)
    assert len(trees.read(tmp_path / "kept")) == depth
    assert len(watch.calls) < 40 * depth
