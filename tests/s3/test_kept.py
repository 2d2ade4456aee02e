"""What an object keeps when it is mended, copied within its bucket or rolled back."""

import os
from datetime import UTC, datetime, timedelta

import pytest

from tests.s3.test_past import mark
from tests.support import faults, needs, trees
from tests.support.buckets import Bucket
from tests.support.routes import IN_PARTS, LARGE, PART

KMS = {"ServerSideEncryption": "aws:kms", "SSEKMSKeyId": "their-key"}
EVERYONE = "http://acs.amazonaws.com/groups/global/AllUsers"


def stored(path):
    """The metadata that efsync would give the file's object."""
    status = path.lstat()
    facts = f"{status.st_mtime_ns}ns", f"{status.st_mode:07o}", status.st_uid, status.st_gid
    names = "file-mtime", "file-permissions", "file-owner", "file-group"
    return dict(zip(names, map(str, facts), strict=True))


def test_a_mend_changes_only_the_mode(efsync, proxy, bucket, tmp_path):
    locked = Bucket(bucket.client, bucket.name + "-locked")
    locked.client.create_bucket(Bucket=locked.name, ObjectLockEnabledForBucket=True)
    until = datetime.now(UTC).replace(microsecond=0) + timedelta(days=1)
    objects = {
        "public": {"ACL": "public-read", "ContentType": "text/x-own", "Tagging": "a=b"},
        "held": {
            "ObjectLockLegalHoldStatus": "ON",
            "ObjectLockMode": "GOVERNANCE",
            "ObjectLockRetainUntilDate": until,
        },
        "secret": KMS | {"StorageClass": "STANDARD_IA"},
        "cold": {"StorageClass": "DEEP_ARCHIVE"},
        "closed": {},
    }
    src = trees.write(tmp_path / "src", dict.fromkeys(objects, b"data"))
    for name, settings in objects.items():
        locked.put(name, b"data", Metadata=stored(src / name), ChecksumAlgorithm="CRC32", **settings)
        (src / name).chmod(0o600)
    proxy.always(faults.deny, "GetObjectAcl", key="closed")
    arguments = "copy", src, locked.url(), "--json", "--content-type=text/x-other"

    dry = efsync(*arguments, "--dry-run")
    result = efsync(*arguments)

    assert "cold" not in [event["path"] for event in dry.of("file")]
    assert "archived" in dry.of("warning")[0]["message"]
    assert result.counts("copied", "mended") == (0, 3)
    assert proxy.requests("PutObject") == []
    copies = {request.key: request.headers for request in proxy.requests("CopyObject")}
    heads = {name: locked.head(name) for name in copies}
    assert {name: head["Metadata"]["file-permissions"] for name, head in heads.items()} == dict.fromkeys(
        ("public", "held", "secret"), "0100600"
    )
    assert objects["secret"].items() <= heads["secret"].items()
    assert (heads["public"]["ContentType"], locked.tags("public")) == ("text/x-own", {"a": "b"})
    assert copies["public"]["x-amz-grant-read"] == f'uri="{EVERYONE}"'
    assert not any("grant" in name for name in copies["secret"])
    assert copies["held"]["x-amz-object-lock-legal-hold"] == "ON"
    assert datetime.fromisoformat(copies["held"]["x-amz-object-lock-retain-until-date"]) == until


def test_a_move_keeps_a_file_whose_copy_cannot_take_its_mode(efsync, proxy, bucket, tmp_path):
    src = trees.write(tmp_path / "src", dict.fromkeys(("cold", "closed", "plain"), b"data"))
    for name, storage_class in (("cold", "DEEP_ARCHIVE"), ("closed", "STANDARD"), ("plain", "STANDARD")):
        bucket.put(name, b"data", Metadata=stored(src / name), StorageClass=storage_class)
        (src / name).chmod(0o600)
    proxy.always(faults.deny, "GetObjectAcl", key="closed")
    assert efsync("move", src, bucket.url(), "--json").counts("removed", "kept") == (1, 2)
    assert sorted(trees.read(src)) == ["closed", "cold"]
    assert efsync("move", src, bucket.url(), "--json", "--ignore-times").counts("removed") == (2,)
    assert bucket.head("closed")["Metadata"]["file-permissions"] == "0100600"


def test_a_copy_within_a_bucket_keeps_encryption_redirects_and_data_in_markers(efsync, proxy, bucket):
    files = {"small": b"small", "large": LARGE[: PART + 9]}
    bucket.write(files, "src/", WebsiteRedirectLocation="/new", **KMS)
    bucket.put("src/a/page/", b"<html>")

    efsync("copy", bucket.url("src"), bucket.url("kept"), IN_PARTS)
    efsync("copy", bucket.url("src"), bucket.url("named"), IN_PARTS, "--sse=AES256")

    assert bucket.contents("kept/") == files | {"a/page/": b"<html>"}
    for name in files:
        assert KMS.items() <= bucket.head("kept/" + name).items()
        assert bucket.head("named/" + name)["ServerSideEncryption"] == "AES256"
    creations = [
        each for each in proxy.requests("CopyObject", "CreateMultipartUpload") if each.key[-1] != "/"
    ]
    assert [each.headers["x-amz-website-redirect-location"] for each in creations] == ["/new"] * 4


def test_an_upload_spares_data_in_a_marker_and_names_web_types(efsync, bucket, tmp_path):
    types = {"page/a.webp": "image/webp", "page/a.woff2": "font/woff2", "page/a.JS": "text/javascript"}
    src = trees.write(tmp_path / "src", dict.fromkeys(types, b"x"))
    bucket.put("t/page/", b"<html>")

    efsync("copy", src, bucket.url("t"), "--dir-markers=all")

    assert bucket.get("t/page/") == b"<html>"
    assert {name: bucket.head("t/" + name)["ContentType"] for name in types} == types


def test_a_marker_is_written_wherever_a_restore_would_differ(efsync, bucket, tmp_path):
    needs.root()
    modes = {"plain": 0o755, "team": 0o2775, "tmp": 0o1777, "theirs": 0o755, "frozen": 0o555}
    src = trees.write(tmp_path / "src", {f"{name}/f": b"f" for name in modes})
    for name in "team", "theirs":
        os.chown(src / name, 1234, 77)
    for name, mode in modes.items():
        (src / name).chmod(mode)

    efsync("copy", src, bucket.url("t"))
    efsync("copy", bucket.url("t"), tmp_path / "back", "--owner")

    assert {key[:-1] for key in bucket.keys("t/") if key.endswith("/")} == modes.keys() - {"plain"}
    for name in modes:
        ours, theirs = (src / name).stat(), (tmp_path / "back" / name).stat()
        assert (ours.st_mode, ours.st_uid, ours.st_gid) == (theirs.st_mode, theirs.st_uid, theirs.st_gid)


@pytest.mark.minio
def test_the_past_comes_back_under_the_same_mtime_and_no_wider(efsync, bucket, tmp_path):
    bucket.keep_versions()
    src, url = (
        trees.write(tmp_path / "src", {"f": b"good", "private/key": b"k", "open/f": b"f"}),
        bucket.url("t"),
    )
    (src / "private/key").chmod(0o600)
    (src / "private").chmod(0o700)
    efsync("copy", src, url)
    as_of = mark()
    bucket.put("t/f", b"evil", Metadata=bucket.head("t/f")["Metadata"])
    bucket.delete("t/private/")

    efsync("copy", url, tmp_path / "past", as_of)
    rolled_back = [efsync("copy", url, url, as_of, "--json").summary["copied"] for _ in range(2)]

    assert [(tmp_path / "past" / name).stat().st_mode & 0o777 for name in ("private", "open")] == [
        0o700,
        0o755,
    ]
    assert (rolled_back, bucket.get("t/f")) == ([1, 0], b"good")


def test_a_copy_between_regions_behind_a_vpc_endpoint_is_streamed(route, proxy):
    job, files = route("server-side"), {"a": b"a", "b": b"b", "large": LARGE[: PART + 9]}
    job.src.write(files)
    refusal = faults.error(403, "AccessDenied", "VPC endpoints do not support cross-region requests")
    proxy.always(refusal, "CopyObject", "UploadPartCopy")

    assert "VPC endpoint" in job.copy(IN_PARTS).of("warning")[0]["message"]
    job.assert_holds(files)


def test_an_expedited_restore_without_capacity_falls_back(route, proxy, bucket):
    job = route("download")
    bucket.put(job.src.below + "cold", b"cold", StorageClass="GLACIER")
    refusal = faults.error(503, "GlacierExpeditedRetrievalNotAvailable")
    proxy.always(refusal, "RestoreObject", where=lambda request: b"Expedited" in request.body)

    result = job.copy("--restore=expedited", code=1)

    assert [request.status for request in proxy.requests("RestoreObject")] == [503, 202]
    assert result.summary["pending"] == 1
    assert "standard" in result.of("warning")[0]["message"]


@pytest.mark.moto
def test_an_empty_bucket_is_an_empty_source(efsync, bucket, tmp_path):
    assert efsync("copy", bucket.url(), tmp_path / "dst", "--json").summary["copied"] == 0
    efsync("copy", bucket.url("typo"), tmp_path / "dst", code=1)


def test_a_private_root_is_private_before_its_first_file_arrives(route, proxy, bucket):
    job, seen = route("download"), []
    bucket.put(job.src.below, b"", Metadata={"file-permissions": "0040700"})
    job.src.write({"f": b"f"})
    proxy.on(faults.first(lambda: seen.append(job.dst.path.stat().st_mode & 0o777)), "GetObject")

    job.copy()

    assert seen == [0o700]
