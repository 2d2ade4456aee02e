"""What is left to read after a run: failed jobs, the history and the log."""

import re

import pytest

import efsync as library
from efsync.journal import history
from tests.support import needs, trees
from tests.support.intercept import intercept, is_a, kill_at

ODD = "d/new\nline\udcff"
TREE = {"fine/a": "1", "d/ok": "2", ODD: "3", "closed/deep/f": "4", "gone": "5", "skip.log": "6"}
LOCKED = (ODD, "closed", "gone")


@pytest.fixture
def as_user(efsync):
    return lambda *args, **how: efsync(*args, prefix=needs.ordinary_user(), **how)


def set_modes(src, mode, names=LOCKED):
    for name in names:
        (src / name).chmod(mode)


@pytest.mark.parametrize("command", ["copy", "move"])
def test_a_retry_tries_only_what_failed_with_the_job_s_own_flags(efsync, as_user, src, dst, command):
    trees.write(src, TREE)
    set_modes(src, 0)
    as_user(command, src, dst, "--exclude", "*.log", code=1)
    (job,) = efsync("status", "-v", "--json").of("job")
    assert (job["command"], job["state"], job["failed"]) == (command, "failed", 3)
    assert set(job["failures"]) == set(LOCKED)
    shown = efsync("status", "-v").stdout
    assert "failed (3 errors)" in shown and r"d/new\nline\xff: Permission denied" in shown

    assert "other filters" in efsync(command, src, dst, "--retry-failed", "--exclude=gone", code=2).stderr

    set_modes(src, 0o700, LOCKED[:2])
    trees.write(src, {"fine/later": "7", "closed/skip.log": "8"})
    with intercept([src]) as watch:
        result = as_user(command, src, dst, "--retry-failed", "--json", env=watch.env, code=1)
    assert result.counts("copied", "failed") == (2, 1)
    assert [call for call in watch.calls if call.below(src / "fine")] == []
    assert set(trees.read(dst)) == {"fine/a", "d/ok", ODD, "closed/deep/f"}
    assert [list(job["failures"]) for job in efsync("status", "-v", "--json").of("job")] == [["gone"]]

    (src / "gone").unlink()
    efsync(command, src, dst, "--retry-failed")
    assert efsync("status", "--json").of("job") == []
    assert "no " + command in efsync(command, src, dst, "--retry-failed", code=2).stderr


def test_a_job_that_was_cut_short_is_not_taken_for_one_with_few_failures(efsync, as_user, src, dst):
    trees.write(src, TREE)
    set_modes(src, 0)
    as_user("copy", src, dst, code=1)
    set_modes(src, 0o700)
    assert kill_at(efsync, ["copy", src, dst], [dst], is_a("write"), 1)

    assert [job["state"] for job in efsync("status", "--json").of("job")] == ["interrupted"]
    assert "leave out --retry-failed" in efsync("copy", src, dst, "--retry-failed", code=2).stderr
    efsync("copy", src, dst)
    runs = efsync("status", "--history", "--json").of("run")
    assert [(run["outcome"], run["failed"]) for run in runs] == [("failed", 3), ("killed", 0), ("done", 0)]


def test_each_resumed_job_is_judged_by_its_own_failures_and_several_can_be_forgotten(
    efsync, as_user, tmp_path
):
    for name in "abc":
        set_modes(trees.write(tmp_path / name, {"f": name}), 0, ["f"])
        as_user("copy", tmp_path / name, tmp_path / f"{name}-copy", "--scheduler=inline", code=1)
    set_modes(tmp_path / "b", 0o600, ["f"])
    assert as_user("copy", "--retry-failed", "--json", code=1).counts("copied", "failed") == (1, 2)
    left = {job["id"]: job["source"] for job in efsync("status", "--json").of("job")}
    assert sorted(left.values()) == [str(tmp_path / "a"), str(tmp_path / "c")]

    efsync("status", "--forget", *left, "typo", code=2)
    assert efsync("status", "--forget", *left).stdout.count("Forgot") == 2
    assert library.status(state_dir=efsync.state_dir) == []


def test_the_records_are_bounded(src, dst, tmp_path, monkeypatch):
    monkeypatch.setattr(history, "MAX_RUNS", 2)
    monkeypatch.setattr(history, "MAX_FAILURES", 2)
    trees.write(src, dict.fromkeys("abcd", "x"))
    trees.write(dst, {f"{name}/in the way": "" for name in "abcd"})
    how = {"state_dir": tmp_path / "state", "scheduler": "inline"}
    for _ in range(2):
        library.copy(src, dst, **how)
    (job,) = library.status(state_dir=how["state_dir"], verbose=True)
    assert (job.failed, len(job.failures), job.failures["."]) == (4, 3, "and 2 more")

    for name in "abcd":
        (dst / name / "in the way").unlink()
    assert library.copy(src, dst, retry_failed=True, **how).copied == 4
    assert [run.outcome for run in library.history(state_dir=how["state_dir"])] == ["failed", "done"]


def test_the_log_gets_every_change_and_error_whatever_the_terminal_shows(efsync, src, dst, tmp_path):
    trees.write(src, {ODD: "1", "blocked": "2"})
    trees.write(dst, {"blocked/inner": "3"})
    log = tmp_path / "log"
    assert efsync("copy", src, dst, "--log-file", log, "--json", code=1).of("file") == []
    efsync("copy", src / "missing", dst, "--log-file", log, "-q", code=1)

    lines = [
        re.fullmatch(r"\d{4}-\d\d-\d\dT[\d:.]{12}Z (.*)", line)[1] for line in log.read_text().splitlines()
    ]
    assert lines[0].startswith(str(src)) and r"copied d/new\nline\xff" in lines
    assert any(line.startswith("error: blocked: ") for line in lines)
    assert lines[-2] == "exit 1" and "missing does not exist" in lines[-1]


def test_a_log_that_cannot_be_written_is_not_passed_over(efsync, src, dst, tmp_path):
    trees.write(src, {"f": "x"})
    assert "--log-file" in efsync("copy", src, dst, "--log-file", tmp_path / "no/log", code=2).stderr
    assert not dst.exists()
    (tmp_path / "full").symlink_to("/dev/full")
    assert "No space" in efsync("copy", src, dst, "--log-file", tmp_path / "full", code=1).stderr
    trees.assert_mirror(src, dst)
