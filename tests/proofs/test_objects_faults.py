"""Each fault at each request: the result is the right bytes, or a failure by name that a rerun mends."""

import collections

import pytest

from tests.proofs.objects_job import FLAGS, assert_finished, assert_whole_versions, prepared
from tests.support import faults
from tests.support.routes import DIRECTIONS
from tests.support.sampling import sample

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


def steps_of(counts):
    """A request is named by its operation and its place among those, which parallel runs agree on."""
    return [
        (operation, nth, name, make)
        for operation, count in sorted(counts.items())
        for nth in range(1, count + 1)
        for name, make in (ON_ANY_REQUEST | ON_DATA.get(operation, {})).items()
    ]


@pytest.mark.parametrize("direction", DIRECTIONS)
def test_each_fault_at_each_request(route, proxy, direction, transport, record_property):
    flags = *FLAGS, transport, "--timeout=2s"
    prepared(route, direction).copy(*flags)
    exits = collections.Counter()

    for operation, nth, name, make in sample(steps_of(proxy.counts()), 2):
        print(step := f"{name} at {operation} number {nth}")
        job = prepared(route, direction)
        rule = proxy.on(make(), operation, nth=nth)
        result = job.copy(*flags, code=None)
        proxy.reset()
        if rule.hits:
            exits[result.code] += 1

        assert_whole_versions(job, step)
        if result.code != 0:
            assert result.code == 1, result
            assert name in ("a denial", "a flipped bit"), f"{step} was not retried: {result}"
            assert result.of("error"), result
            nameless = [error for error in result.of("error") if error["path"] is None]
            assert [error for error in nameless if "s3://" not in error["message"]] == []
            job.copy(*flags)
        assert_finished(job)

    assert exits
    record_property("steps", exits.total())
