"""A long job rides out a server, a network or a source of credentials that is away."""

import os
import signal
import time
from collections import Counter
from email.utils import formatdate

import pytest

from tests.support import faults
from tests.support.command import wait_until
from tests.support.identity import key_of
from tests.support.routes import IN_PARTS, LARGE, PART

OUTAGE_SECONDS = float(os.environ.get("EFSYNC_TEST_OUTAGE", "0"))  # At least; it lasts until the run pauses.
SMALL = {f"d{number % 3}/{number}": b"x" * number for number in range(24)}
FEW_ATTEMPTS = {"AWS_MAX_ATTEMPTS": 3}  # Retries alone then outlast none of this.


def says(words):
    return lambda event: event["event"] == "warning" and words in event["message"]


def start_and_hold_data(job, *flags, **how):
    hold = faults.Hold()
    job.proxy.always(hold, "PutObject", "UploadPart", "GetObject")
    running = job.start(IN_PARTS, "-P2", *flags, **how)
    hold.wait()
    return running, hold


def test_one_run_survives_an_outage_a_failed_renewal_and_throttling(route, proxy, issuer, transport):
    job, files = route("upload"), SMALL | {"large": LARGE}
    job.src.write(files)
    running, hold = start_and_hold_data(job, transport, env=issuer.as_container() | FEW_ATTEMPTS)

    with proxy.away():
        hold.hang_up()
        running.wait_for_event(says("paused, and trying again until --retry-for has passed: cannot reach"))
        time.sleep(OUTAGE_SECONDS)
        proxy.reset()
        issuer.failing, first_keys = True, set(issuer.expiries)
        proxy.always(faults.expired, where=lambda request: key_of(request) in first_keys)
        tries = Counter()

        def is_early_try(request):
            """The whole burst must not fall on one object, which would use up its attempts."""
            tries[request.key] += key_of(request) not in first_keys
            return 0 < tries[request.key] <= 4 and key_of(request) not in first_keys

        burst = proxy.on(faults.slow_down, "PutObject", where=is_early_try, times=16)
    running.wait_for_event(says("cannot get AWS credentials"))
    issuer.failing = False

    result = running.wait()
    job.assert_holds(files)
    assert (result.counts("copied", "failed"), len(burst.hits)) == ((len(files), 0), 16)
    assert says("going on after a pause")(result.of("warning")[-1])
    print(*(warning["message"] for warning in result.of("warning")), result.summary, sep="\n")


def test_gateway_that_answers_502_pauses_a_download_once(route, proxy, transport):
    job = route("download")
    job.src.write(SMALL)
    running, hold = start_and_hold_data(job, transport, env=FEW_ATTEMPTS)

    away = proxy.always(faults.bad_gateway)
    hold.hang_up()
    running.wait_for_event(says("answers HTTP 502"))
    hold.release()
    away.times = 0

    paused, going_on = running.wait().of("warning")
    assert says("paused")(paused) and says("going on")(going_on)
    job.assert_holds(SMALL)


@pytest.mark.parametrize(("end", "code"), [("Ctrl-C", 128 + signal.SIGINT), ("--retry-for", 1)])
def test_pause_that_is_ended_keeps_the_parts(route, proxy, end, code):
    job = route("upload")
    job.src.write({"large": LARGE})
    running, hold = job.start_and_hold("--retry-for=10m" if end == "Ctrl-C" else "--retry-for=1s")

    with proxy.away():
        hold.hang_up()
        if end == "Ctrl-C":
            running.wait_for_event(says("paused"))
            running.interrupt()
        errors = running.wait(code).of("error")
        proxy.reset()

    assert ["gave up after 1 s (--retry-for)" in error["message"] for error in errors] == [True] * (code == 1)
    assert job.copy(IN_PARTS).summary["bytes_resumed"] == len(LARGE) - PART


def test_object_that_always_fails_is_no_outage(route, proxy):
    job = route("upload")
    job.src.write({"bad": b"", "good": b""})
    proxy.always(faults.internal_error, key="bad")

    result = job.copy(env=FEW_ATTEMPTS, code=1)

    assert ([error["path"] for error in result.of("error")], result.of("warning")) == (["bad"], [])


def test_old_keys_serve_while_their_renewal_fails(route, proxy, issuer, transport):
    issuer.lifetime = 19  # So close to their end, keys are due for renewal every second.
    job = route("upload")
    job.src.write(SMALL)
    slow = proxy.always(faults.first(lambda: time.sleep(0.3)), "PutObject")
    running = job.start(transport, "-P2", "--threads=1", env=issuer.as_container())
    wait_until(lambda: slow.hits, "an upload")

    issuer.failing = True
    wait_until(lambda: issuer.failures or running.poll() is not None, "a renewal")
    slow.times = 0

    assert running.wait().of("warning") == []
    assert issuer.failures
    job.assert_holds(SMALL)


def test_keys_are_renewed_once_for_all_workers(route, proxy, issuer, transport):
    job = route("upload")
    job.src.write(SMALL)
    proxy.always(faults.expired, "PutObject", where=lambda request: key_of(request) == "KEY1")

    job.copy(transport, "-P3", env=issuer.as_instance())

    assert list(issuer.expiries) == ["KEY1", "KEY2"]
    job.assert_holds(SMALL)


def test_slow_first_listing_has_all_of_the_timeout(route, proxy):
    """Only connecting has a limit of a few seconds."""
    jobs = {transport: route("upload") for transport in ("auto", "boto3")}
    hold = faults.Hold()
    held = proxy.always(hold, "ListObjects")
    for job in jobs.values():
        job.src.write({"a": b"a"})
    runs = [job.start("--timeout=5m", "--transport", transport) for transport, job in jobs.items()]
    wait_until(lambda: len(held.hits) >= 2, "both listings")

    time.sleep(8.5)
    assert len(held.hits) == 2
    hold.release()

    assert [running.wait().summary["copied"] for running in runs] == [1, 1]


@pytest.mark.parametrize("skew", [0, 1000])
def test_clock_is_blamed_only_if_the_server_shows_another_time(route, proxy, transport, skew):
    job = route("upload")
    job.src.write({"large": LARGE[: PART + 1]})
    date = {"date": formatdate(time.time() + skew, usegmt=True)}
    proxy.on(faults.error(403, "RequestTimeTooSkewed", headers=date), "UploadPart")

    result = job.copy(IN_PARTS, transport, code=1 if skew else 0)

    if skew:
        assert "clock" in result.of("error")[0]["message"]
    else:
        job.assert_holds({"large": LARGE[: PART + 1]})


def test_stream_rides_out_an_outage(efsync, bucket, proxy):
    hold = faults.Hold()
    proxy.on(hold, "UploadPart")
    running = efsync.start("copy", "-", bucket.url("t"), IN_PARTS, "--json", input=LARGE, env=FEW_ATTEMPTS)
    hold.wait()

    with proxy.away():
        hold.hang_up()
        running.wait_for_event(says("paused"))

    running.wait()
    assert bucket.get("t") == LARGE
