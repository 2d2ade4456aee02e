"""A bucket on MinIO with TLS. It is filled and emptied through MinIO's own folders where that is quicker."""

import base64
import contextlib
import os
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from awscrt.checksums import crc32c

from scripts.benchmarking import checks
from scripts.benchmarking.datasets import MIB, group_name
from tests.support.servers import minio_server

PART_SIZE = 16 * MIB


class Bucket:
    name = "benchmark"

    def __init__(self, server, data):
        self.server, self.client = server, server.client()
        self._folder = data / self.name
        self.client.create_bucket(Bucket=self.name)

    def url(self, key):
        return f"s3://{self.name}/{key}"

    def holds(self, name):
        return (self._folder / name).exists()

    def remove(self, name):
        for upload in checks.open_uploads(self.client, self.name):
            self.client.abort_multipart_upload(
                Bucket=self.name, Key=upload["Key"], UploadId=upload["UploadId"]
            )
        subprocess.run(["rm", "-rf", self._folder / name], check=True)

    def put_groups(self, source, name, groups=None):
        """Upload the first of the equal groups. MinIO's files hold no key, so the rest can be links to it."""
        first, *others = map(group_name, range(groups or len(os.listdir(source))))
        for path in (source / first).rglob("file*"):
            key = f"{name}/{path.relative_to(source)}"
            body = path.read_bytes()
            self.client.put_object(
                Bucket=self.name,
                Key=key,
                Body=body,
                ChecksumCRC32C=_encoded(crc32c(body)),
                Metadata=_posix(path),
            )
        for other in others:
            subprocess.run(["cp", "-al", group_name(0), other], cwd=self._folder / name, check=True)

    def put_large(self, source, name):
        """With a whole-object CRC, so that a tool which checks downloads has to."""
        where = {"Bucket": self.name, "Key": name}
        where["UploadId"] = self.client.create_multipart_upload(
            **where, ChecksumAlgorithm="CRC32C", ChecksumType="FULL_OBJECT", Metadata=_posix(source)
        )["UploadId"]

        def send(number):
            body = os.pread(file.fileno(), PART_SIZE, (number - 1) * PART_SIZE)
            part = {"PartNumber": number, "ChecksumCRC32C": _encoded(crc32c(body))}
            return {**part, "ETag": self.client.upload_part(**where, **part, Body=body)["ETag"]}

        with source.open("rb") as file, ThreadPoolExecutor(4) as pool:
            sending = pool.map(send, range(1, -(-source.stat().st_size // PART_SIZE) + 1))
            crc = 0
            while piece := file.read(PART_SIZE):
                crc = crc32c(piece, crc)
            parts = list(sending)
        self.client.complete_multipart_upload(
            **where,
            MultipartUpload={"Parts": parts},
            ChecksumCRC32C=_encoded(crc),
            ChecksumType="FULL_OBJECT",
        )

    def part_sizes(self):
        """The size of each part that the open uploads hold."""
        sizes = []
        for upload in checks.open_uploads(self.client, self.name):
            where = {"Bucket": self.name, "Key": upload["Key"], "UploadId": upload["UploadId"]}
            for page in self.client.get_paginator("list_parts").paginate(**where):
                sizes += [part["Size"] for part in page.get("Parts", [])]
        return sizes


@contextlib.contextmanager
def bucket_below(parent, compress=False):
    with (
        tempfile.TemporaryDirectory(dir=parent) as folder,
        minio_server(tls=True, parent=folder, compress=compress) as server,
    ):
        (home,) = Path(folder).iterdir()
        yield Bucket(server, home / "data")


def _encoded(crc):
    return base64.b64encode(crc.to_bytes(4)).decode()


def _posix(path):
    """The metadata of an upload by efsync, which a download then has to restore."""
    status = path.stat()
    return {
        "file-mtime": f"{status.st_mtime_ns}ns",
        "file-permissions": f"0{status.st_mode:o}",
        "file-owner": str(status.st_uid),
        "file-group": str(status.st_gid),
    }
