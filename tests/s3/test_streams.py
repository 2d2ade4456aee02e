"""`-` for stdin and stdout."""

import signal
from contextlib import closing

import pytest

from efsync.config.locations import parse_location
from efsync.config.options import read_options
from efsync.stores import open_store
from efsync.stores.context import StoreContext
from tests.support import faults
from tests.support.routes import IN_PARTS, LARGE, PART


@pytest.mark.minio
def test_stream_goes_up_and_comes_down_in_order(efsync, bucket, proxy, transport):
    up = efsync("upload", "-", bucket.url("stream"), IN_PARTS, "--json", transport, input=LARGE)
    assert up.counts("copied", "bytes") == (1, len(LARGE))
    assert sorted(request.part for request in proxy.requests("UploadPart")) == [1, 2, 3]

    # The first range is answered only once a later one has been served.
    first, last = faults.Hold(), faults.Hold(served=True)
    proxy.on(first, "GetObject", where=lambda request: request.offset == 0)
    proxy.on(last, "GetObject", where=lambda request: request.offset > 0)
    running = efsync.start("download", bucket.url("stream"), "-", IN_PARTS, transport)
    last.wait()
    last.release()
    first.release()

    assert running.wait().stdout_bytes == LARGE
    assert bucket.uploads() == {}


@pytest.mark.parametrize(("size", "unbuffered"), [(0, None), (PART, None), (PART, "1")])
def test_stream_that_ends_on_a_boundary(efsync, bucket, size, unbuffered):
    efsync(
        "upload",
        "-",
        bucket.url("stream"),
        IN_PARTS,
        input=LARGE[:size],
        env={"PYTHONUNBUFFERED": unbuffered},
    )
    assert bucket.contents() == {"stream": LARGE[:size]}
    assert bucket.uploads() == {}


def test_failed_stream_publishes_nothing_and_aborts_its_upload(efsync, bucket, proxy):
    proxy.always(faults.deny, "UploadPart", where=lambda request: request.part == 2)
    efsync("upload", "-", bucket.url("stream"), IN_PARTS, input=LARGE, code=1)
    assert (bucket.keys(), bucket.uploads()) == ([], {})


def test_a_stream_waits_for_a_server_that_is_away(efsync, bucket, proxy):
    hold = faults.Hold()
    proxy.on(hold, "UploadPart")
    running = efsync.start(
        "upload", "-", bucket.url("stream"), IN_PARTS, "--json", input=LARGE, env={"AWS_MAX_ATTEMPTS": 2}
    )
    hold.wait()
    away = proxy.always(faults.bad_gateway)
    hold.hang_up()
    running.wait_for_event(lambda event: "paused" in event.get("message", ""))
    away.times = 0

    running.wait()
    assert bucket.contents() == {"stream": LARGE}


def test_interrupted_stream_aborts_its_upload(efsync, bucket, proxy, transport):
    hold = faults.Hold(served=True)
    proxy.on(hold, "UploadPart")
    flags = IN_PARTS, "--timeout=1h", transport
    running = efsync.start("upload", "-", bucket.url("stream"), *flags, input=LARGE)
    hold.wait()
    running.interrupt()

    running.wait(130)
    assert (bucket.keys(), bucket.uploads()) == ([], {})


def test_hang_up_aborts_the_upload_of_a_stream(efsync, bucket, proxy):
    hold = faults.Hold(served=True)
    proxy.on(hold, "UploadPart")
    running = efsync.start("upload", "-", bucket.url("stream"), IN_PARTS, input=LARGE)
    hold.wait()
    running.send_signal(signal.SIGHUP)

    running.wait(129)
    assert (bucket.keys(), bucket.uploads()) == ([], {})


def test_upload_of_a_killed_stream_is_in_the_journal(efsync, bucket, proxy):
    hold = faults.Hold(served=True)
    proxy.on(hold, "UploadPart")
    running = efsync.start("upload", "-", bucket.url("stream"), IN_PARTS, input=LARGE)
    hold.wait()
    running.kill()
    running.wait(-signal.SIGKILL)
    proxy.reset()

    efsync("upload", "--resume", code=1)  # Must not publish its own empty stdin.
    efsync("gc", "--older-than=0")
    assert (bucket.keys(), bucket.uploads()) == ([], {})


def test_damaged_download_to_stdout_fails(efsync, bucket, proxy):
    bucket.put("stream", LARGE, ChecksumAlgorithm="CRC32")
    proxy.always(faults.flip_reply_bit, "GetObject")
    result = efsync("download", bucket.url("stream"), "-", IN_PARTS, code=1)
    assert "checksum" in result.stderr.lower() or "CRC" in result.stderr


def test_stream_needs_one_object(efsync, bucket):
    bucket.put("t/a", b"a")
    assert efsync("download", bucket.url("t"), "-", code=2).stdout == ""
    efsync("upload", "-", bucket.url("t/"), input=b"nameless", code=2)
    assert bucket.keys() == ["t/a"]


def test_parts_of_a_long_stream_grow(efsync, bucket, monkeypatch):
    # Asks the store, since the first growth would come only after gigabytes through the command.
    for name, value in efsync.env.items():
        monkeypatch.setenv(name, value)
    monkeypatch.delenv("AWS_PROFILE", raising=False)
    context = StoreContext(read_options({"part_size": PART}))
    with closing(open_store(parse_location(bucket.url("stream")), context, False)) as store:
        sizes = [store.stream_part_size(number) for number in range(1, 10_001)]

    assert sizes[0] == PART
    assert max(sizes) <= 5 << 30
    assert sum(sizes) > 100 * 10_000 * PART


def test_an_empty_stream_replaces_nothing_that_has_content(efsync, bucket, tmp_path):
    for target, content in [
        (bucket.url("dump"), lambda: bucket.contents()["dump"]),
        (tmp_path / "dump", (tmp_path / "dump").read_bytes),
    ]:
        efsync("copy", "-", target, input=b"last night's")
        assert "--allow-empty-source" in efsync("copy", "-", target, input=b"", code=1).stderr
        assert content() == b"last night's"
        efsync("copy", "-", target, "--allow-empty-source", input=b"")
        assert content() == b""
