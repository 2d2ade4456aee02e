"""Signals, and processes that die."""

import os
import signal

import pytest

from tests.support import trees
from tests.support.command import alive, children, wait_until
from tests.support.intercept import Hold, Once, intercept, is_a, kill_at

FILES = 60


@pytest.fixture(autouse=True)
def tree(src):
    trees.write(src, {f"d{n % 6}/f{n}": trees.noise(20_000, n) for n in range(FILES)})


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM], ids=["SIGINT", "SIGTERM"])
@pytest.mark.parametrize("to_group", [False, True], ids=["orchestrator", "group"])
def test_a_signal_ends_the_run_and_says_how_to_resume(efsync, src, dst, number, to_group):
    """At this rate the copy would take ten minutes."""
    trees.write(dst, {"extra": "spared"})
    with intercept([dst]) as watch:
        running = efsync.start("copy", src, dst, "--delete", "--bwlimit=2K", "-P2", env=watch.env)
        wait_until(lambda: any(call.kind == "create" for call in watch.calls), "the first file")
        (os.killpg if to_group else os.kill)(running.pid, number)
        result = running.wait(code=128 + number)
    assert "resume" in result.stderr.splitlines()[-1]
    assert trees.read(dst).items() <= (trees.read(src) | {"extra": b"spared"}).items()
    assert (dst / "extra").exists()


def test_an_interrupted_run_still_ends_with_a_summary(efsync, src, dst):
    running = efsync.start("copy", src, dst, "--bwlimit=2K", "--json")
    running.wait_for_event(lambda event: event["event"] == "start")
    running.interrupt()
    assert running.wait(code=130).counts("interrupted", "exit_code") == (True, 130)


def test_ctrl_c_ends_a_run_whose_storage_no_longer_answers(efsync, src, dst):
    hold = Hold(is_a("write"))
    with intercept([dst], hold) as watch:
        running = efsync.start("copy", src, dst, "-P2", env=watch.env)
        hold.wait(running)
        running.interrupt()
        running.wait(code=130)
    assert all(map(trees.is_hidden, trees.read(dst)))


def test_after_a_kill_the_next_run_copies_only_the_rest(copy, efsync, src, local_dst):
    assert kill_at(efsync, ["copy", src, local_dst], [local_dst], is_a("write"), FILES // 2)
    done = sum(not trees.is_hidden(name) for name in trees.read(local_dst))
    assert done > 0 and trees.hidden(local_dst)
    assert copy(src, local_dst).counts("copied", "skipped") == (FILES - done, done)
    trees.assert_mirror(src, local_dst)


def test_killing_the_orchestrator_leaves_no_process_behind(efsync, src, dst):
    hold = Hold(is_a("write"))
    with intercept([dst], hold) as watch:
        running = efsync.start("copy", src, dst, "-P2", env=watch.env)
        assert hold.wait(running).pid in running.workers()
        family = children(running.pid) + running.workers()
        running.kill()
        wait_until(lambda: not any(map(alive, family)), "the workers to die")


def kill_caller(call):
    os.kill(call.pid, signal.SIGKILL)


@pytest.mark.parametrize("moment", ["readdir", "write", "rename", "link", "remove"])
@pytest.mark.parametrize("dst", ["local", "network"], indirect=True)
def test_killing_one_worker_does_not_fail_the_run(copy, src, dst, moment):
    trees.write(src, {"d0/big": trees.noise(300_000), "d1/twin": trees.HardLink("d0/f0")})
    trees.write(dst, {"d1/extra": "x", "gone/extra": "x"})
    killer = Once(lambda call: call.kind == moment and call.path != dst, kill_caller)
    with intercept([dst], killer) as watch:
        result = copy(src, dst, "-P2", "--delete", "--part-size=64K", env=watch.env)
    assert killer.call and result.counts("failed") == (0,)
    assert sum(result.counts("copied", "skipped")) == FILES + 2
    trees.assert_mirror(src, dst)


def test_a_file_that_kills_every_worker_ends_in_an_error_not_a_loop(copy, src, dst):
    def kill_reader(call):
        if is_a("open", named="f7")(call):
            kill_caller(call)

    with intercept([src], kill_reader) as watch:
        assert copy(src, dst, "-P2", env=watch.env, code=1).of("error")
    copy(src, dst)
    trees.assert_mirror(src, dst)


def test_the_run_outlives_its_launcher_and_a_worker(efsync, src, dst):
    hold = Hold(is_a("write"))
    with intercept([dst], hold) as watch:
        running = efsync.start("copy", src, dst, "-P2", "--json", env=watch.env)
        worker = hold.wait(running).pid
        (launcher,) = children(running.pid)
        os.kill(launcher, signal.SIGKILL)
        wait_until(lambda: not alive(launcher), "the launcher's end")
        os.kill(worker, signal.SIGKILL)
        hold.release()
        running.wait()
    trees.assert_mirror(src, dst)
