"""--min-age, --max-age, --min-size and --max-size."""

import os
import time

import pytest

from tests.support import trees

DAY_NS = 86_400 * 10**9


@pytest.fixture
def logs(src):
    trees.write(src, {"old/small": "1", "old/big": "x" * 2048, "new/small": "2", "new/big": "y" * 1024})
    for name in ("old/small", "old/big"):
        trees.set_mtime(src / name, time.time_ns() - 100 * DAY_NS)
    return src


@pytest.mark.parametrize(
    ("flags", "taken"),
    [
        ("--min-age 90d", ["old/big", "old/small"]),
        ("--max-age 90d", ["new/big", "new/small"]),
        ("--min-size 1K", ["new/big", "old/big"]),
        ("--max-size 1K --max-age 2020-01-01 --min-age 1h", ["old/small"]),
    ],
)
def test_only_the_chosen_files_and_their_directories_arrive(copy, efsync, logs, dst, flags, taken):
    copy(logs, dst, *flags.split())
    assert sorted(trees.read(dst)) == taken
    assert sorted(os.listdir(dst)) == sorted({name.split("/")[0] for name in taken})
    efsync("verify", logs, dst, *flags.split())


def test_delete_spares_what_they_leave_out(copy, logs, dst):
    trees.write(dst, {"old/small": "other", "extra/small": "1", "extra/big": "z" * 4096})
    assert copy(logs, dst, "--delete", "--min-size", "1K").summary["deleted"] == 1
    assert sorted(trees.read(dst)) == ["extra/small", "new/big", "old/big", "old/small"]
    assert (dst / "old/small").read_text() == "other"


def test_an_archive_and_its_objects_age_by_the_files_own_times(efsync, copy, logs, dst, bucket, tmp_path):
    (logs / "unused").mkdir()
    result = efsync("move", logs, bucket.url("logs"), "--min-age", "90d", "--json")
    assert result.counts("removed", "kept") == (2, 2)
    assert sorted(os.listdir(logs)) == ["new", "unused"]
    copy(logs, bucket.url("logs"))
    copy(bucket.url("logs"), dst, "--min-age", "90d", "--state-dir", tmp_path / "knows nothing")
    assert sorted(trees.read(dst)) == ["old/big", "old/small"]


def test_a_named_file_that_they_leave_out_is_refused(copy, logs, dst):
    assert "leave it out" in copy(logs / "new/big", dst, "--min-age", "1d", code=2).of("error")[0]["message"]
