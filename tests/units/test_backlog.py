"""The order in which waiting work is handed out."""

from efsync.core.model import Entry, Kind, Place
from efsync.work.backlog import Backlog
from efsync.work.units import Directory, Enter, Transfer

ROOT, OTHER = Directory(Place("", "")), Directory(Place("other", "other"))
NEW = [Enter(ROOT, Entry(f"d{number}", Kind.DIRECTORY), None) for number in range(30)]
BATCH = Transfer(OTHER, b"", files=1, size=0, memory=0)


def filled(makes_wait):
    backlog = Backlog(per_directory=4, makes_wait=makes_wait)
    for unit in (*NEW, BATCH):
        backlog.add(unit)
    return backlog


def take_all(backlog):
    return list(iter(lambda: backlog.take(lambda unit: True), None))


def test_files_go_ahead_of_directories_that_would_queue_for_one_lock():
    backlog = filled(makes_wait=True)
    order = take_all(backlog)
    assert order.index(BATCH) == 8
    assert (len(order), set(order), backlog.size) == (31, {*NEW, BATCH}, 0)


def test_a_directory_that_was_held_back_takes_the_turn_of_one_that_is_done():
    backlog = filled(makes_wait=True)
    taken = [backlog.take(lambda unit: True) for _ in range(9)]
    backlog.add(BATCH)
    assert set(backlog) == {*NEW, BATCH} - set(taken[:8])

    backlog.returned(taken[0])

    assert take_all(backlog).index(BATCH) == 1


def test_on_a_local_disk_all_scans_go_first():
    assert take_all(filled(makes_wait=False)).index(BATCH) == len(NEW)


def test_a_long_directory_on_nfs_is_kept_busy_ahead_of_the_scans():
    for makes_wait, first in ((True, [BATCH] * 8), (False, [])):
        backlog = filled(makes_wait)
        for _ in range(20):
            backlog.add(BATCH)
        assert take_all(backlog)[: len(first) + 1] == [*first, NEW[-1]]
