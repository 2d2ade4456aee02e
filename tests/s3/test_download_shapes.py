"""Downloads take short cuts by size: small objects side by side, ranges as they arrive, pages used whole."""

import pytest

from tests.support import faults, trees
from tests.support.command import wait_until
from tests.support.routes import IN_PARTS, LARGE, PART

SMALL = {f"{number:02}": trees.noise(100 + number) for number in range(16)}


def test_small_objects_are_fetched_side_by_side_and_once(extension, route, proxy):
    job = route("download")
    job.src.write(SMALL)
    hold = faults.Hold()
    rule = proxy.always(hold, "GetObject")

    running = job.start("-P1")
    wait_until(lambda: len(rule.hits) == len(SMALL), "all requests to be out at once")
    hold.release()

    running.wait()
    job.assert_holds(SMALL)
    assert len(proxy.requests("GetObject")) == len(SMALL)


@pytest.mark.minio
def test_each_fault_among_small_objects_costs_only_its_own_object_a_request(extension, route, proxy):
    job = route("download")
    job.src.write(SMALL)
    mishaps = {
        "01": faults.cut_body,
        "03": faults.flip_reply_bit,
        "05": faults.internal_error,
        "07": faults.lose_reply,
        "09": faults.slow_down,
        "11": faults.Hold(),
    }
    for name, fault in mishaps.items():
        proxy.on(fault, "GetObject", key=name)
    proxy.on(faults.first(lambda: job.src.write({"13": b"replaced"})), "GetObject", key="13")
    proxy.always(faults.deny, key="15")

    result = job.copy("--timeout=2s", code=1)

    assert [error["path"] for error in result.of("error")] == ["15"]
    job.assert_holds({name: data for name, data in SMALL.items() if name != "15"} | {"13": b"replaced"})
    asked = [request.key[-2:] for request in proxy.requests("GetObject")]
    assert sorted({name for name in asked if asked.count(name) > 1}) == [*mishaps, "13", "15"]


@pytest.mark.minio
def test_a_range_that_is_cut_goes_on_from_where_it_stopped(route, proxy, transport):
    job = route("download")
    job.src.write({"large": LARGE})
    proxy.on(faults.cut_body, "GetObject", where=lambda request: request.offset == PART)

    result = job.copy(IN_PARTS, transport)

    offsets = sorted(request.offset for request in proxy.requests("GetObject"))
    assert offsets == [0, PART, PART + PART // 2, 2 * PART]
    assert result.counts("bytes", "unchecked") == (len(LARGE), 0)
    job.assert_holds({"large": LARGE})


def test_a_page_that_ends_inside_a_directory_is_not_listed_again(route, proxy):
    job = route("download")
    files = {f"{folder}/{number}": b"x" for folder in "abcdef" for number in range(10)}
    job.src.write(files)
    listed = []

    def count_keys(request, forward):
        reply = forward(request)
        listed.append(reply.body.count(b"<Contents>"))
        return reply

    proxy.always(count_keys, "ListObjects")

    job.copy("--page-size=20")

    job.assert_holds(files)
    assert len(files) <= sum(listed) <= 1.2 * len(files)
