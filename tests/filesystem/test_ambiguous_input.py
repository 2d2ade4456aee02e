"""Input that could mean two things, or nothing, is refused with its right spelling."""

import os
import time

import pytest

from efsync import UsageError
from efsync.config.options import FLAGS, flag, read_options
from efsync.config.spelling import nearest
from efsync.config.stored import merge_options
from efsync.core.quantities import parse_duration
from efsync.journal.database import state_directory
from tests.support import trees

DAY = 86400


def test_months_and_minutes_are_told_apart(efsync, src):
    trees.write(src, {"new": "n", "old": "o"})
    os.utime(src / "new", (0, time.time() - DAY))
    os.utime(src / "old", (0, time.time() - 200 * DAY))
    refusal = efsync("rm", "-ry", src, "--min-age", "6M", code=2).stderr
    assert "6mo for months" in refusal and "6m for minutes" in refusal
    efsync("rm", "-ry", src, "--min-age", "6mo")
    assert list(trees.read(src)) == ["new"]
    assert [parse_duration(text) / DAY for text in ("2w", "6MO", "1y", "7D")] == [14, 180, 365, 7]


def test_a_small_rate_needs_a_unit_unless_a_program_or_the_journal_gives_it():
    with pytest.raises(UsageError, match=r"1000K for KiB .* 1000B for bytes"):
        read_options({"bwlimit": "1000"})
    rates = [read_options({"bwlimit": given}).bwlimit for given in ("1000B", "1000K", "0", "5000000", 1000)]
    assert rates == [1000, 1024000, 0, 5000000, 1000]
    assert merge_options({"bwlimit": 1000}, read_options({}), False).bwlimit == 1000


def test_a_pattern_may_not_start_with_the_bucket_or_the_last_name_of_src(efsync, bucket, src, local_dst):
    bucket.write({"keep/a": b"a"}, "p/")
    refusal = efsync("rm", "-ry", bucket.url("p"), "--exclude", f"{bucket.name}/p/keep/*", code=2).stderr
    assert "write '/keep/*'" in refusal and bucket.keys() == ["p/keep/a"]
    trees.write(src, {".ssh/id": "secret"})
    assert "write '/.ssh'" in efsync("copy", src, local_dst, "--exclude=/src/.ssh", code=2).stderr
    efsync("copy", src, local_dst, "--exclude=src/*.o", "--exclude=src/absent")


def test_quiet_shows_what_was_not_kept(efsync, src, bucket):
    trees.write(src, {"link": trees.Symlink("elsewhere")})
    os.mkfifo(src / "pipe")
    result = efsync("copy", src, bucket.url("p"), "-q")
    assert result.stdout == "" and "warning: pipe: " in result.stderr and "symlink" not in result.stderr


def test_a_table_given_as_a_list_is_one_error_but_names_with_commas_are_copied(
    efsync, src, local_dst, tmp_path
):
    trees.write(src, {"Smith, J.pdf": "s", "Wu, A.pdf": "w"})
    listed = efsync(
        "copy",
        src,
        local_dst,
        "--files-from=-",
        "--manifest",
        tmp_path / "m.csv",
        input="Smith, J.pdf\nWu, A.pdf\n",
    )
    assert "2 copied" in listed.stdout
    [line] = efsync("copy", src, local_dst, "--files-from", tmp_path / "m.csv", code=2).stderr.splitlines()
    assert "looks like a CSV" in line


def test_a_suggested_flag_is_a_near_one(efsync):
    assert efsync("copy", "--exlude", code=2).stderr.endswith("--exlude. Did you mean --exclude?\n")
    assert efsync("copy", "--colour", code=2).stderr.endswith("No such option: --colour.\n")
    known = [flag(name) for name in FLAGS]
    meant = {"--dry": "--dry-run", "--storage_class": "--storage-class", "--no-delete": None, "--bw": None}
    assert {typed: nearest(typed, known) for typed in meant} == meant


def test_a_user_with_no_home_and_no_passwd_entry_still_has_a_place_for_the_journal(monkeypatch):
    for name in ("HOME", "XDG_STATE_HOME", "EFSYNC_STATE_DIR"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr("pwd.getpwuid", {}.__getitem__)
    assert state_directory(None) == "/.local/state/efsync"


def test_h_in_a_cluster_is_no_call_for_help_where_it_means_readable_sizes(efsync, src):
    trees.write(src, {"f": bytes(2048)})
    assert "2.0 KiB" in efsync("ls", "-lh", src, "--scheduler=inline").stdout
