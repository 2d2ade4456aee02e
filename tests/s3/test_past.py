"""--as-of gives a versioned bucket exactly as it was, or refuses."""

import random
import time
from datetime import UTC, datetime, timedelta

import pytest

from tests.support import faults, trees
from tests.support.routes import IN_PARTS, LARGE, OTHER_LARGE, PART
from tests.support.sampling import sample, seed

# They sort differently as keys and as paths. No name is in both: MinIO never lists `a/b` once `a` has existed.
DIRECTORIES, FILES = ["a", "a-b", "b +"], ["a.b", "a0", "b", "ü"]


def mark():
    """A moment that is strictly between the writes before and after it. MinIO lists milliseconds."""
    time.sleep(0.005)
    moment = datetime.now(UTC)
    time.sleep(0.005)
    return f"--as-of={moment.isoformat()}"


def history(bucket, dice, below):
    """Writes and deletes at random, and returns each moment with what the prefix held then."""
    files, moments = {}, {}
    for _ in range(8):
        for name in dice.sample(sorted(files), min(len(files) // 2, 5)):
            bucket.delete(below + name)
            del files[name]
        names = [
            "/".join([*dice.choices(DIRECTORIES, k=dice.randint(0, 2)), dice.choice(FILES)]) for _ in range(5)
        ]
        for name in [*names, *dice.choices([*names, *files], k=4)]:
            files[name] = dice.randbytes(8)
            bucket.put(below + name, files[name])
        moments[mark()] = dict(files)
    return moments


@pytest.mark.minio
@pytest.mark.timeout(1200)
def test_random_past_moments_agree_with_the_model(route, bucket):
    bucket.keep_versions()
    for number in sample(12, 1):
        dice, job = random.Random(f"{seed()} {number}"), route("download")
        moments = history(bucket, dice, job.src.below)
        for turn, as_of in enumerate(dice.sample(sorted(moments), 4)):
            # With a filter, directories are listed by delimiter.
            flags = as_of, f"--page-size={dice.randint(1, 4)}", "--delete", *["--exclude=none"] * (turn % 2)
            flags += (f"--transport={dice.choice(['auto', 'boto3'])}",)
            files = moments[as_of]
            if turn < 2:
                job.copy(*flags)
                job.assert_holds(files)
                parents = {name[:at] for name in files for at in range(len(name)) if name[at] == "/"}
                assert trees.walk(job.dst.path).keys() == files.keys() | parents
            else:
                job.efsync("copy", job.src.location, job.src.location, *flags)
                assert job.src.read() == files


@pytest.mark.minio
def test_a_backup_comes_back_after_it_mirrored_an_accident(efsync, bucket, proxy, tmp_path):
    bucket.keep_versions()
    entries = {"large": LARGE, "d/private": b"p", "lost/file": b"f", "link": trees.Symlink("d/private")}
    good, bad = trees.write(tmp_path / "good", entries), tmp_path / "bad"
    trees.write(bad, {"large": OTHER_LARGE, "d/private": b"p", "link": b"a file", "later/file": b""})
    (good / "d/private").chmod(0o444)
    url, flags = bucket.url("t"), (IN_PARTS, "--json")
    efsync("copy", good, url, *flags)
    as_of = mark()
    efsync("copy", bad, url, "--delete", *flags)

    def assert_good(copy):
        trees.assert_mirror(good, copy, ignore=["mtime_ns"])
        assert (copy / "large").stat().st_mtime_ns == (good / "large").stat().st_mtime_ns

    result = efsync("copy", url, tmp_path / "past", as_of, *flags)
    assert_good(tmp_path / "past")
    assert (result.summary["unchecked"], result.of("warning")) == (0, [])
    assert efsync("copy", bucket.url("t/large"), "-", as_of, "--transport=boto3").stdout_bytes == LARGE

    assert efsync("du", url, as_of, "--json").counts("files", "bytes") == (4, len(LARGE) + 11)

    proxy.reset()
    before = len(bucket.versions())
    efsync("copy", url, url, as_of, "--delete", "--checksum-algorithm=none", *flags)
    assert proxy.requests("GetObject", "PutObject", "UploadPart") == []
    assert len(bucket.versions()) == before + len(entries) + 1
    assert efsync("verify", url, url, as_of, "--json").summary["matched"] == len(entries)
    efsync("copy", url, tmp_path / "now", *flags)
    assert_good(tmp_path / "now")


@pytest.fixture
def job(route, bucket):
    """A download of `a` as it was before it was replaced."""
    bucket.keep_versions()
    job = route("download")
    job.src.write({"a": b"then"})
    job.arguments.append(mark())
    job.src.write({"a": b"now"})
    return job


@pytest.mark.minio
def test_resume(route, bucket, efsync):
    bucket.keep_versions()
    job = route("download")
    job.src.write({"large": LARGE})
    as_of = mark()
    job.src.remove("large")
    job.interrupt(as_of)

    assert efsync("download", "--resume", "--json").summary["bytes_resumed"] == len(LARGE) - PART
    job.assert_holds({"large": LARGE})


@pytest.mark.minio
def test_named_files(job, bucket, tmp_path):
    job.src.write({"a-later": b""})
    listed = trees.write(tmp_path, {"list": "a\na-later\n"}) / "list"

    [error] = job.copy("--files-from", listed, "--page-size=1", code=1).of("error")

    assert error["path"] == "a-later"
    job.assert_holds({"a": b"then"})


@pytest.mark.minio
@pytest.mark.parametrize("flag", ["--part-size=8M", "--multipart-threshold=1"], ids=["GET", "HEAD"])
def test_version_that_is_removed_during_the_run_is_a_failure(job, bucket, proxy, flag):
    oldest = bucket.versions()[-1]
    proxy.on(faults.first(lambda: bucket.client.delete_object(Bucket=bucket.name, **oldest)), key="/a")

    assert job.copy(flag, code=1).of("error")[0]["path"] == "a"


@pytest.mark.minio
def test_version_that_a_server_calls_a_missing_key_is_a_failure(job, proxy):
    proxy.always(faults.error(404, "NoSuchKey"), "GetObject")
    assert job.copy(code=1).of("error")[0]["path"] == "a"


def refusal(job, *flags, code=2):
    [error] = job.copy(*flags, code=code).of("error")
    assert job.dst.read() == {}
    return error["message"]


@pytest.mark.minio
def test_bucket_that_did_not_keep_versions_is_refused(route, bucket):
    job = route("download")
    job.src.write({"a": b"then"})
    early = mark()
    job.src.write({"a": b"unversioned"})
    late = mark()
    assert "never kept versions" in refusal(job, early)
    bucket.keep_versions("Suspended")
    assert "suspended" in refusal(job, early)
    bucket.keep_versions()
    job.src.write({"a": b"now"})
    assert "kept no versions when" in refusal(job, early, code=1)
    assert "future" in refusal(job, "--as-of=2999-01-01")

    assert "before versioning was turned on" in job.copy(late).of("warning")[0]["message"]
    job.assert_holds({"a": b"unversioned"})


@pytest.mark.minio
def test_lifecycle_rule_that_may_have_removed_a_version_is_refused(job, bucket):
    rules = [
        {"ID": name, "Status": status, "Filter": {"Prefix": prefix}}
        | {"NoncurrentVersionExpiration": {"NoncurrentDays": days}}
        for name, status, prefix, days in [
            ("beside", "Enabled", job.src.below[:-1] + "2", 1),
            ("off", "Disabled", "", 1),
            ("inside", "Enabled", job.src.below + "logs/", 2),
        ]
    ]
    bucket.client.put_bucket_lifecycle_configuration(
        Bucket=bucket.name, LifecycleConfiguration={"Rules": rules}
    )
    ago = {hours: (datetime.now(UTC) - timedelta(hours=hours)).isoformat() for hours in (47, 49)}

    assert "'inside' removes old versions after 2 days" in refusal(job, "--as-of", ago[49])
    assert "does not exist" in refusal(job, "--as-of", ago[47], code=1)


@pytest.mark.minio
@pytest.mark.parametrize(("operation", "code"), [("GetBucketLifecycle", 2), ("ListObjectVersions", 1)])
def test_missing_permission_is_refused(job, proxy, operation, code):
    proxy.always(faults.deny, operation)
    assert f"access denied for {operation}" in refusal(job, code=code)
