"""One job in any direction, so that a scenario is written once for folders and prefixes alike."""

import signal

from tests.support import trees
from tests.support.command import wait_until
from tests.support.faults import Hold

PART = 5 << 20  # The least that S3 takes.
IN_PARTS = "--part-size=5M"
LARGE = trees.noise(2 * PART + 100_000)
OTHER_LARGE = LARGE[::-1]

# "server-side" and "streamed" both go from S3 to S3.
DIRECTIONS = ("upload", "download", "server-side", "streamed")
PART_OPERATION = {
    "upload": "UploadPart",
    "download": "GetObject",
    "server-side": "UploadPartCopy",
    "streamed": "UploadPart",
}
WRITES = ("PutObject", "CopyObject", "CreateMultipartUpload", "UploadPart", "UploadPartCopy", "DeleteObject",
          "DeleteObjects", "CompleteMultipartUpload", "AbortMultipartUpload")  # fmt: skip


class Folder:
    def __init__(self, path):
        self.path, self.location = path, str(path)

    def write(self, files):
        trees.write(self.path, files)

    def remove(self, name):
        """Also removes the directories that this empties, as happens on S3."""
        path = self.path / name
        path.unlink()
        while (path := path.parent) != self.path and not any(path.iterdir()):
            path.rmdir()

    def read(self):
        return {name: data for name, data in trees.read(self.path).items() if not trees.is_hidden(name)}

    def has(self, name):
        return (self.path / name).exists()

    def leftovers(self):
        return trees.hidden(self.path)


class Prefix:
    def __init__(self, bucket, name):
        self.bucket, self.below, self.location = bucket, f"{name}/", bucket.url(name)

    def write(self, files):
        self.bucket.write(files, self.below, ChecksumAlgorithm="CRC32")

    def remove(self, name):
        self.bucket.delete(self.below + name)

    def read(self):
        return {key: data for key, data in self.bucket.contents(self.below).items() if key[-1:] not in "/"}

    def has(self, name):
        return name in self.bucket.keys(self.below)

    def leftovers(self):
        """The ids of the open uploads."""
        return [upload for upload, key in self.bucket.uploads().items() if key.startswith(self.below)]


class Route:
    def __init__(self, direction, efsync, bucket, proxy, folder, name):
        self.direction, self.efsync, self.proxy = direction, efsync, proxy
        self.part_operation = PART_OPERATION.get(direction)

        def side(role, local):
            return Folder(folder / name / role) if local else Prefix(bucket, f"{name}/{role}")

        self.src = side("src", direction in ("upload", "local"))
        self.dst = side("dst", direction in ("download", "local"))
        self.arguments = [self.src.location, self.dst.location, "--json"]
        if direction == "streamed":
            self.arguments += ["--source-endpoint-url", proxy.second_url]

    def start(self, *flags, **how):
        return self.efsync.start("copy", *self.arguments, *flags, **how)

    def copy(self, *flags, code=0, **how):
        return self.start(*flags, **how).wait(code)

    def verify(self, *flags, code=0):
        return self.efsync("verify", *self.arguments, *flags, code=code)

    def assert_holds(self, files):
        """DST holds exactly these files, and no work in progress."""
        found = self.dst.read()
        assert sorted(found) == sorted(files)
        assert [name for name in files if found[name] != files[name]] == []
        assert self.dst.leftovers() == []

    def part_number(self, request):
        """Which part of a file the request moves; None if it moves none."""
        if request.operation != self.part_operation:
            return None
        return request.part or request.offset // PART + 1

    def parts_moved(self, name="large"):
        numbers = [self.part_number(request) for request in self.proxy.log if request.key.endswith(name)]
        return sorted(filter(None, numbers))

    def start_and_hold(self, *flags, **how):
        """Start a copy of LARGE, and return once all but its second part are in the journal."""
        hold = Hold()
        self.proxy.always(hold, where=lambda request: self.part_number(request) == 2)
        running = self.start(IN_PARTS, *flags, **how)

        def reached(condition):
            assert running.poll() is None, f"ended early: {running.wait(code=None)}"
            return condition

        def answered():
            return {self.part_number(request) for request in self.proxy.log if request.status}

        def recorded():
            jobs = self.efsync("status", "--json", env=how.get("env")).of("job")
            return sum(job["bytes_done"] for job in jobs if job["state"] == "running")

        wait_until(lambda: reached(hold.reached.is_set() and {1, 3} <= answered()), "two parts")
        wait_until(lambda: reached(recorded() >= len(LARGE) - PART), "the journal")
        return running, hold

    def interrupt(self, *flags, by=signal.SIGKILL, **how):
        """Leave a job that lacks only the second part of LARGE, and an empty proxy log."""
        running, _ = self.start_and_hold(*flags, **how)
        if by == signal.SIGINT:
            running.interrupt()
        else:
            running.send_signal(by)
        result = running.wait(-by if by == signal.SIGKILL else 128 + by)
        self.proxy.reset()
        return result
