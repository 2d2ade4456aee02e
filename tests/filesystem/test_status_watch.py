"""status, while a job runs."""

from efsync.core.events import JobStatus
from efsync.core.wording import job_progress
from efsync.housekeeping.watching import Pace
from tests.support import trees
from tests.support.command import wait_until

MIB = 1 << 20


def start_slowly(efsync, src, dst, size):
    trees.write(src, {"large": trees.noise(size)})
    running = efsync.start("copy", src, dst, "--bwlimit=1M", "--part-size=128K", "--multipart-threshold=128K")
    wait_until(lambda: efsync("status", "--json").of("job"), "the job")
    return running


def test_watch_gives_rate_and_time_left_and_then_how_the_job_ended(efsync, src, local_dst):
    assert efsync("status", "--watch").stdout == "No job is running.\n"
    running = start_slowly(efsync, src, local_dst, 40 * MIB)
    assert "No " not in efsync("status").stdout
    watcher = efsync.start("status", "--watch", "--json")
    job = watcher.wait_for_event(lambda event: event.get("seconds_left"))
    assert job["bytes_per_second"] > 0 and job["bytes_done"] < job["bytes_total"] == 40 * MIB
    running.kill()
    assert [run["outcome"] for run in watcher.wait(code=1).of("run")] == ["killed"]
    assert "no unfinished job" in efsync("status", "--watch", "xyz", code=2).stderr


def test_the_rate_is_the_recent_one_and_falls_when_a_job_stalls():
    def reading(now, done, idle=0):
        job = JobStatus(
            "id", "a", "b", "running", done * MIB, 0, idle, None, files_total=1, bytes_total=1000 * MIB
        )
        pace.measure(job, now)
        return job_progress(job).partition(" done")[2]

    pace = Pace()
    assert reading(0, 0) == ""
    assert reading(10, 500) == ", 50.0 MiB/s, 10s left"
    assert reading(30, 700) == ", 10.0 MiB/s, 30s left"
    assert reading(60, 700, idle=30) == ", 0 B/s, time left unknown"
