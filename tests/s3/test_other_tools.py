"""The real AWS CLI and rclone on the same bucket."""

import signal
import subprocess
import time

import pytest

from tests.support import faults, needs, trees
from tests.support.command import PATIENCE, wait_until
from tests.support.routes import IN_PARTS, LARGE, PART

pytestmark = pytest.mark.minio

FILES = {"a b+c": b"small", "d/e/f": b"f", "d/large": LARGE}


@pytest.fixture
def src(tmp_path):
    root = trees.write(tmp_path / "src", FILES)
    for name in FILES:
        trees.set_mtime(root / name)
    return root


@pytest.fixture
def aws_command(efsync):
    # The CLI's own CRT mode can ignore the endpoint.
    settings = "[default]\ns3 =\n  preferred_transfer_client = classic\n  multipart_chunksize = 5MB\n"
    config = trees.write(efsync.home, {"aws-cli-config": settings}) / "aws-cli-config"
    program = needs.program("aws")

    def start(*arguments):
        command = [program, "--endpoint-url", efsync.env["AWS_ENDPOINT_URL"], "s3", *arguments]
        return subprocess.Popen(command, env=efsync.env | {"AWS_CONFIG_FILE": str(config)})

    return start


@pytest.fixture
def aws(aws_command):
    def run(*arguments):
        assert aws_command(*arguments).wait(PATIENCE) == 0

    return run


@pytest.fixture
def rclone(efsync, bucket):
    program = needs.program("rclone")
    remote = {"TYPE": "s3", "PROVIDER": "Minio", "ENV_AUTH": "true", "ENDPOINT": bucket.server.url}
    environment = efsync.env | {f"RCLONE_CONFIG_TEST_{name}": value for name, value in remote.items()}

    def run(*arguments):
        arguments = [str(argument).replace("s3://", "test:") for argument in arguments]
        subprocess.run([program, "--quiet", *arguments], env=environment, check=True, timeout=PATIENCE)

    return run


def mtimes(root):
    return {name: entry.mtime_ns for name, entry in trees.snapshot(root).items() if entry.kind == "-"}


def test_other_tools_read_what_efsync_wrote(efsync, bucket, src, tmp_path, aws, rclone):
    efsync("upload", src, bucket.url("t"), IN_PARTS)

    aws("sync", bucket.url("t"), tmp_path / "aws")
    rclone("copy", bucket.url("t"), tmp_path / "rclone")

    assert trees.read(tmp_path / "aws") == trees.read(tmp_path / "rclone") == FILES
    assert mtimes(tmp_path / "rclone") == mtimes(src)


def test_efsync_reads_and_skips_what_rclone_wrote(efsync, bucket, src, tmp_path, rclone):
    rclone("copy", src, bucket.url("t"), "--s3-upload-cutoff=5M")

    assert efsync("upload", src, bucket.url("t"), "--json").counts("copied", "skipped") == (0, 3)
    efsync("download", bucket.url("t"), tmp_path / "back")

    assert trees.read(tmp_path / "back") == FILES
    assert mtimes(tmp_path / "back") == mtimes(src)


def test_efsync_reads_and_skips_what_the_aws_cli_wrote(efsync, bucket, src, tmp_path, aws):
    # LastModified has whole seconds, and must be later than the files' ctime.
    written = max(status.st_ctime for status in trees.walk(src).values())
    wait_until(lambda: time.time() > written + 1)
    aws("sync", src, bucket.url("t"))

    assert efsync("upload", src, bucket.url("t"), "--json").counts("copied", "skipped") == (0, 3)
    down = efsync("download", bucket.url("t"), tmp_path / "back", "--json")

    assert trees.read(tmp_path / "back") == FILES
    assert down.summary["unchecked"] == 0


def test_adopt_finishes_a_killed_aws_cp(efsync, route, proxy, bucket, aws_command):
    job = route("upload")
    job.src.write({"large": LARGE})
    proxy.always(faults.Hold(), "UploadPart", where=lambda request: request.part == 2)
    with aws_command("cp", job.src.path / "large", f"{job.dst.location}/large") as cli:
        try:
            wait_until(lambda: sum(request.status == 200 for request in proxy.requests("UploadPart")) == 2)
        finally:
            cli.send_signal(signal.SIGKILL)
    proxy.reset()

    result = job.copy("--adopt", IN_PARTS)

    assert job.parts_moved() == [2]
    assert result.summary["bytes_resumed"] == len(LARGE) - PART
    job.assert_holds({"large": LARGE})
    assert job.copy(IN_PARTS).counts("copied", "skipped") == (0, 1)
