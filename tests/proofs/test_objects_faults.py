"""Each fault at each request: the result is the right bytes, or a failure by name that a rerun mends."""

import collections

import pytest

from tests.proofs.file_steps import SHARDS, in_shards
from tests.proofs.objects_job import Copy, Move, requests_of
from tests.support import faults
from tests.support.sampling import cover

pytestmark = [pytest.mark.minio, pytest.mark.timeout(1800)]

# Each makes a fault. A denial is the one that no retry hides.
ON_ANY_REQUEST = {
    "an error": lambda: faults.internal_error,
    "a denial": lambda: faults.deny,
    "a lost reply": lambda: faults.lose_reply,
    "a cut body": lambda: faults.cut_body,
    "a stall": faults.Hold,
}
# Only object data has a checksum. Listings and headers have TLS to guard them.
ON_DATA = {
    "PutObject": {"a flipped bit": lambda: faults.flip_request_bit},
    "UploadPart": {"a flipped bit": lambda: faults.flip_request_bit},
    "GetObject": {"a flipped bit": lambda: faults.flip_reply_bit},
}


@in_shards
@pytest.mark.parametrize("kind", [Copy, Move])
def test_each_fault_at_each_request(route, proxy, kind, shard, record_property):
    steps = [
        (direction, transport, operation, name, nth, make)
        for direction in kind.directions
        for operation, nth in requests_of(kind(route, direction))
        for name, make in (ON_ANY_REQUEST | ON_DATA.get(operation, {})).items()
        for transport in ("auto", "boto3")
    ]
    exits = collections.Counter()

    chosen = cover(steps[shard::SHARDS], lambda step: (*step[:2], kind.sampled_as(step[2]), step[3]))
    for direction, transport, operation, name, nth, make in chosen:
        print(step := f"{direction}, {transport}: {name} at {operation} number {nth}")
        job, flags = kind(route, direction), (f"--transport={transport}", "--timeout=2s")
        rule = proxy.on(make(), operation, nth=nth)
        result = job.run(*flags, code=None)
        proxy.reset()
        if rule.hits:
            exits[result.code] += 1

        job.assert_no_harm(step)
        if result.code != 0:
            assert result.code == 1, result
            assert name in ("a denial", "a flipped bit"), f"{step} was not retried: {result}"
            assert result.of("error"), result
            nameless = [error for error in result.of("error") if error["path"] is None]
            assert [error for error in nameless if "s3://" not in error["message"]] == []
            job.run(*flags)
        job.assert_done()

    assert exits
    record_property("steps", exits.total())
