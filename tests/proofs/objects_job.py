"""The small job that the S3 sweeps break at every step, and what must hold afterwards."""

from tests.support import trees
from tests.support.routes import DIRECTIONS, IN_PARTS, LARGE, PART

SOURCE = {"new": b"new" * 100, "d/changed": b"new version", "d/large": LARGE[: PART + 1000]}
BEFORE = {"d/changed": b"old", "d/large": b"old", "stale": b"stale"}
FLAGS = IN_PARTS, "--page-size=2"


class Copy:
    directions = DIRECTIONS
    command = "copy", "--delete"

    def __init__(self, route, direction):
        self.route = route(direction)
        self.src, self.dst = self.route.src, self.route.dst
        self.efsync, self.proxy = self.route.efsync, self.route.proxy
        self.args = [*self.command, *self.route.arguments, *FLAGS]
        self.src.write(SOURCE)
        self.dst.write(BEFORE)
        self.proxy.reset()

    @staticmethod
    def sampled_as(operation):
        """A sample shows each value that this returns."""
        return operation

    def run(self, *flags, code=0):
        return self.efsync(*self.args, *flags, code=code)

    def assert_no_harm(self, step):
        """Whatever is visible is the whole old file or the whole new one, and nothing went too early."""
        # A move between buckets may be stopped with its probe in one. The next run removes it.
        found = {name: data for name, data in self.dst.read().items() if not trees.is_hidden(name)}
        wrong = [name for name, data in found.items() if data not in (SOURCE.get(name), BEFORE.get(name))]
        assert wrong == [], step
        assert {"d/changed", "d/large"} <= found.keys(), step
        assert "stale" in found or found == SOURCE, step

    def assert_done(self):
        self.route.assert_holds(SOURCE)
        assert self.src.read() == SOURCE
        # The server keeps its objects until the test ends, and a sweep makes many.
        for side in (self.src, self.dst):
            side.remove("d/large")


class Move(Copy):
    directions = "upload", "download", "server-side"
    command = "move", "--overwrite"

    @staticmethod
    def sampled_as(operation):
        return operation.startswith("Delete")  # The copy's sample shows the others.

    def assert_no_harm(self, step):
        super().assert_no_harm(step)
        left, arrived = self.src.read(), self.dst.read()
        lost = [name for name, data in SOURCE.items() if data not in (left.get(name), arrived.get(name))]
        assert lost == [], step

    def assert_done(self):
        self.route.assert_holds(BEFORE | SOURCE)
        assert (self.src.read(), self.src.leftovers()) == ({}, [])
        self.dst.remove("d/large")


def requests_of(job):
    """A request is named by its operation and its place among those, which parallel runs agree on."""
    job.run()
    counts = sorted(job.proxy.counts().items())
    job.assert_done()
    return [(operation, nth) for operation, count in counts for nth in range(1, count + 1)]
