"""A versioned bucket with a past, for the examples that restore yesterday.

`python -m tests.manual.past COMMAND...` runs a command with s3://bucket filled.
"""

import contextlib
import datetime
import logging
import os
import subprocess
import sys
from unittest import mock

import awscrt.checksums

from tests.support.buckets import Bucket
from tests.support.servers import LOOPBACK, Server

FILES = {"a.txt": b"text", "photos/cat.jpg": b"photo", "build/x.tmp": b"", "reports/2026.csv": b"1,2"}


@contextlib.contextmanager
def versioned_bucket(name):
    """On a moto server in this process, so that `days_ago` can set its clock."""
    sys.modules.setdefault("crc32c", awscrt.checksums)  # See RUN_MOTO.
    from moto.s3.models import s3_backends
    from moto.server import ThreadedMotoServer

    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    moto = ThreadedMotoServer(LOOPBACK, port=0, verbose=False)
    moto.start()
    try:
        server = Server(f"http://{LOOPBACK}:{moto.get_host_and_port()[1]}")
        bucket = Bucket(server.client(), name, server=server)
        with days_ago(3000):
            bucket.client.create_bucket(Bucket=name)
        bucket.client.put_bucket_versioning(Bucket=name, VersioningConfiguration={"Status": "Enabled"})
        yield bucket
    finally:
        moto.stop()
        for account in s3_backends.values():
            for backend in account.values():
                backend.reset()


def days_ago(days):
    """What is written in this block gets that date."""
    then = datetime.datetime.now(datetime.UTC).replace(tzinfo=None) - datetime.timedelta(days)
    return mock.patch("moto.s3.models.utcnow", return_value=then)


if __name__ == "__main__":
    with versioned_bucket("bucket") as filled:
        with days_ago(2500):
            filled.write(FILES, "data/")
            filled.write(FILES, "backup/")
        sys.exit(subprocess.call(sys.argv[1:], env=os.environ | filled.server.environment()))
