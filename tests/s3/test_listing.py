"""A bucket is listed many ways at once. No key may be missed or seen twice, as --delete depends on it."""

import random
from collections import Counter

import pytest

from tests.support import trees
from tests.support.buckets import Bucket
from tests.support.lister import lister, size_of

ODD = ["a", "b", "0", "9", "-", ".", " ", "+", "%2F", "&", "<", "é", "日", "😀", "\t", "~", "/", "/"]


def odd_keys(seed):
    """Runs of several shapes, among names from a tiny alphabet, which therefore collide."""
    chance = random.Random(seed)

    def name(most):
        return "".join(chance.choices(ODD, k=chance.randint(1, most)))

    keys = {name(6) for _ in range(500)}
    for shape in (
        lambda number: chance.randbytes(4).hex(),
        lambda number: f"{number}.jpg",
        lambda number: f"{number // 3:04}/{name(2)}",
        lambda number: f"day={number // 90:02}/hour={number // 7 % 13:02}/{number}",
        lambda number: chr(0x4E00 + chance.randrange(3000)) + name(3),
    ):
        stem = name(3)
        keys |= {stem + shape(number) for number in range(300)}
    return sorted(keys)


@pytest.fixture(scope="module", params=[(1, 12, True), (2, 100, False)], ids=str)
def bucket(request):
    """The keys below s3://bucket/top/, and the flags that reach them."""
    seed, page_size, short_pages = request.param
    keys = odd_keys(seed)
    stored = ["top.", "top0", *(f"top/{key}" for key in keys)]
    with lister(stored, short_pages=short_pages) as server:
        yield keys, (f"--endpoint-url={server.url}", f"--page-size={page_size}", "--json")


def test_ls_shows_each_key_once(efsync, bucket, data_path):
    keys, flags = bucket
    listed = efsync("ls", "-r", "s3://bucket/top/", *flags).of("entry")
    assert sorted(event["path"] for event in listed) == [key for key in keys if not key.endswith("/")]


@pytest.mark.parametrize("excluded", ["", "0"])
def test_du_counts_each_key_once(efsync, bucket, data_path, excluded):
    keys, flags = bucket
    kept = [key for key in keys if key[-1] != "/" and not (excluded and excluded in key)]
    patterns = [f"--exclude=*{excluded}*"] if excluded else ["--depth=1"]

    result = efsync("du", "s3://bucket/top/", *patterns, *flags)

    if not excluded:
        files = Counter(key.partition("/")[0] for key in kept if "/" in key and key[0] not in "./")
        shown = {event["path"]: event["files"] for event in result.of("usage")}
        assert {name: shown[name] for name in files} == files
    assert result.counts("files", "bytes") == (len(kept), sum(size_of(f"top/{key}") for key in kept))
    folders = {key[:at] for key in keys for at, character in enumerate(key) if character == "/"}
    assert result.summary["directories"] == sum(not (excluded and excluded in path) for path in folders)


def test_delete_takes_exactly_the_files_that_the_bucket_lacks(efsync, tmp_path, data_path):
    chance = random.Random(4)
    names = sorted(
        {f"{chance.randbytes(2).hex()}{chance.choice(['', ' é', '/f', '/g/h'])}." for _ in range(900)}
    )
    extra = set(chance.sample(names, 50))
    trees.write(tmp_path, dict.fromkeys(extra | set(chance.sample(names, 200)), b""))
    with lister(set(names) - extra, short_pages=True) as server:
        flags = f"--endpoint-url={server.url}", "--page-size=10", "--exclude=*.orig", "--json"
        result = efsync("copy", "s3://bucket", tmp_path, "--delete", "--dry-run", "--size-only", *flags)
    deleted = {event["path"] for event in result.of("file") if event["action"] == "deleted"}
    assert {path for path in deleted if path.endswith(".")} == extra
    assert result.summary["copied"] == len(names) - len(extra)


@pytest.mark.parametrize("kind", ["minio", "seaweedfs"])
def test_a_real_server_loses_no_key_at_a_cut(request, efsync, kind):
    """Neither server starts a listing after every name as S3 does."""
    server = request.getfixturevalue(kind)
    stored = Bucket.create(server)
    endings = "/a", "/b/c", "/e", "-x", "0"
    keys = [f"top/d{number:02}{ending}" for number in range(30) for ending in endings[: 2 + number % 4]]
    stored.write(dict.fromkeys(keys, b""))
    for page_size in (2, 7):
        result = efsync(
            "ls", "-r", stored.url(), f"--page-size={page_size}", "--json", env=server.environment()
        )
        assert sorted(event["path"] for event in result.of("entry")) == sorted(keys)
    stored.empty()
