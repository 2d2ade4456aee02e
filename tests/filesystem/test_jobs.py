"""status, a bare --resume, and the journal's part in a copy between file systems."""

import errno
import shlex
import shutil

import pytest

from tests.support import mounts, needs, trees
from tests.support.intercept import Hold, always, intercept, is_a, journal_write, kill_at


@pytest.fixture(autouse=True)
def tree(src):
    trees.write(src, {"a/f": "1", "b/f": "2", "b/skip.log": "3", "big": trees.noise(300_000)})


def interrupt(efsync, src, dst, *flags):
    assert kill_at(efsync, ["copy", src, dst, "--part-size=64K", *flags], [dst], is_a("write"), 3)


def jobs(efsync):
    return efsync("status", "--json").of("job")


def test_nothing_to_resume_is_success(efsync):
    assert jobs(efsync) == []
    assert efsync("copy", "--resume").output


def test_a_bare_resume_finishes_every_job_with_its_options_from_any_directory(efsync, src, dst):
    interrupt(efsync, src, dst / "all")
    interrupt(efsync, src, dst / "filtered", "--exclude", "*.log")
    found = {(job["source"], job["destination"], job["state"]) for job in jobs(efsync)}
    assert found == {(str(src), str(dst / name), "interrupted") for name in ("all", "filtered")}

    efsync("upload", "--resume")
    assert len(jobs(efsync)) == 2
    efsync("copy", "--resume", cwd="/")
    trees.assert_mirror(src, dst / "all")
    assert list(trees.read(dst / "filtered")) == ["a/f", "b/f", "big"]
    assert jobs(efsync) == []


def test_a_bare_resume_remembers_a_list_that_is_gone(efsync, src, dst, tmp_path):
    (tmp_path / "list").write_text("big\na/f\n")
    interrupt(efsync, src, dst, "--files-from", tmp_path / "list")
    (tmp_path / "list").unlink()
    efsync("copy", "--resume")
    assert list(trees.read(dst)) == ["a/f", "big"]


def test_a_bare_resume_never_deletes_but_prints_the_command_that_would(efsync, src, dst):
    trees.write(dst, {"extra": "x"})
    interrupt(efsync, src, dst, "--delete", "--exclude", "*.log")
    (line,) = [line for line in efsync("copy", "--resume").output.splitlines() if "efsync copy" in line]
    assert all(str(word) in line for word in (src, dst, "--delete", "*.log"))
    assert list(trees.read(dst)) == ["a/f", "b/f", "big", "extra"]


def test_a_bare_resume_passes_over_a_job_whose_mount_is_gone(efsync, src, tmp_path):
    needs.mounting()
    with mounts.tmpfs(tmp_path / "disk") as disk:
        interrupt(efsync, src, disk / "dst")
    assert "mount" in efsync("copy", "--resume", code=1).stderr
    assert trees.walk(disk) == {}


def test_a_bare_resume_passes_over_a_job_that_a_later_one_has_overwritten(efsync, src, dst, tmp_path):
    interrupt(efsync, src, dst)
    later = trees.write(tmp_path / "later", {"big": "newer"})
    efsync("copy", later, dst)
    assert "later" in efsync("copy", "--resume", code=1).stderr
    assert (dst / "big").read_text() == "newer"


def test_forget_drops_a_job(efsync, src, dst):
    interrupt(efsync, src, dst)
    (job,) = jobs(efsync)
    assert job["id"] in efsync("status").stdout
    assert "nonesuch" in efsync("status", "--forget", "nonesuch", code=2).stderr
    efsync("status", "--forget", job["id"])
    assert jobs(efsync) == []


def test_a_running_job_is_refused_a_second_run_while_other_jobs_go_on(efsync, src, dst):
    hold = Hold(is_a("write"))
    with intercept([dst], hold) as watch:
        running = efsync.start("copy", src, dst / "one", env=watch.env)
        hold.wait(running)
        assert [job["state"] for job in jobs(efsync)] == ["running"]
        assert "running" in efsync("sync", f"{src}/", dst / "one", "-P3", code=2).stderr
        efsync("copy", src, dst / "two")
        hold.release()
        running.wait()
    trees.assert_mirror(src, dst / "one")
    trees.assert_mirror(src, dst / "two")


def test_the_journal_is_private_and_goes_where_it_is_told(efsync, src, dst, tmp_path):
    efsync("copy", src, dst, "--state-dir", tmp_path / "flag")
    efsync("copy", src, dst, env={"EFSYNC_STATE_DIR": None, "XDG_STATE_HOME": tmp_path / "xdg"})
    for folder in (tmp_path / "flag", tmp_path / "xdg/efsync"):
        assert (folder / "journal.sqlite3").stat().st_mode & 0o077 == 0
    assert not efsync.state_dir.exists()


def test_a_lost_journal_costs_only_time(copy, efsync, src, dst):
    interrupt(efsync, src, dst)
    shutil.rmtree(efsync.state_dir)
    copy(src, dst)
    trees.assert_mirror(src, dst)


def test_a_journal_that_cannot_be_written_is_one_warning(copy, efsync, src, dst):
    with intercept([efsync.state_dir], always(journal_write(efsync), errno.ENOSPC)) as watch:
        (warning,) = copy(src, dst, "--part-size=64K", env=watch.env).of("warning")
    assert "journal" in warning["message"]
    trees.assert_mirror(src, dst)


def test_a_bare_resume_only_prints_the_command_of_a_move(efsync, src, dst):
    assert kill_at(efsync, ["move", src, dst, "--exclude", "*.log"], [dst], is_a("write"), 1)
    before = trees.read(src)
    copying, moving = (efsync(command, "--resume").stderr for command in ("copy", "move"))
    assert copying == moving and trees.read(src) == before

    efsync(*shlex.split(moving.partition("run: efsync ")[2]))
    assert list(trees.read(src)) == ["b/skip.log"] and jobs(efsync) == []
