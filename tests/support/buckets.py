"""Fixtures that give a test a fresh place on S3, and point the `efsync` fixture at it.

`bucket` is on moto, or on MinIO in a test marked `minio` (`minio(tls=True)` for TLS), or on
SeaweedFS in one marked `seaweedfs`. `proxy` stands before that server.

With EFSYNC_TEST_BUCKET=name[/prefix], a test that has neither a mark nor a proxy runs below a fresh
prefix of that bucket instead, with the caller's own AWS settings.
"""

import itertools
import os
import uuid

import boto3
import pytest
from botocore.config import Config

from tests.support import needs
from tests.support.identity import issuing
from tests.support.proxy import fault_proxy
from tests.support.routes import Route
from tests.support.servers import minio_server, moto_server, seaweedfs_server


class Bucket:
    """A bucket, or one prefix of it. Keys given and returned are relative to that prefix."""

    def __init__(self, client, name, prefix="", server=None):
        self.client, self.name, self.prefix, self.server = client, name, prefix, server

    @classmethod
    def create(cls, server, client=None):
        bucket = cls(client or server.client(), f"efsync-{uuid.uuid4().hex[:16]}", server=server)
        bucket.client.create_bucket(Bucket=bucket.name)
        return bucket

    def url(self, key=""):
        return f"s3://{self.name}/{self.prefix}{key}"

    def at(self, key):
        """The arguments that name an object in a boto3 call."""
        return {"Bucket": self.name, "Key": self.prefix + key}

    def put(self, key, body, **options):
        self.client.put_object(**self.at(key), Body=body, **options)

    def write(self, objects, below="", **options):
        for key, body in objects.items():
            self.put(below + key, body, **options)

    def get(self, key):
        return self.client.get_object(**self.at(key))["Body"].read()

    def head(self, key):
        return self.client.head_object(**self.at(key), ChecksumMode="ENABLED")

    def tags(self, key):
        return {tag["Key"]: tag["Value"] for tag in self.client.get_object_tagging(**self.at(key))["TagSet"]}

    def delete(self, key):
        self.client.delete_object(**self.at(key))

    def keys(self, below=""):
        start = self.prefix + below
        pages = self.client.get_paginator("list_objects_v2").paginate(Bucket=self.name, Prefix=start)
        return sorted(
            entry["Key"].removeprefix(start) for page in pages for entry in page.get("Contents", [])
        )

    def contents(self, below=""):
        return {key: self.get(below + key) for key in self.keys(below)}

    def keep_versions(self, status="Enabled"):
        self.client.put_bucket_versioning(Bucket=self.name, VersioningConfiguration={"Status": status})

    def versions(self):
        """The arguments that name each delete marker and then each version. A key's newest comes first."""
        pages = self.client.get_paginator("list_object_versions").paginate(
            Bucket=self.name, Prefix=self.prefix
        )
        found = [
            each for page in pages for kind in ("DeleteMarkers", "Versions") for each in page.get(kind, [])
        ]
        return [{"Key": each["Key"], "VersionId": each["VersionId"]} for each in found]

    def uploads(self):
        """The open multipart uploads, as {upload id: key}."""
        # MinIO takes only a whole key as the prefix of this listing.
        pages = self.client.get_paginator("list_multipart_uploads").paginate(Bucket=self.name)
        return {
            upload["UploadId"]: upload["Key"].removeprefix(self.prefix)
            for page in pages
            for upload in page.get("Uploads", [])
            if upload["Key"].startswith(self.prefix)
        }

    def begin_upload(self, key, parts=(), **options):
        """Leave an upload open, as another tool would, and return its id."""
        upload_id = self.client.create_multipart_upload(**self.at(key), **options)["UploadId"]
        for number, body in enumerate(parts, 1):
            self.client.upload_part(**self.at(key), UploadId=upload_id, PartNumber=number, Body=body)
        return upload_id

    def parts(self, key, upload_id):
        return self.client.list_parts(**self.at(key), UploadId=upload_id).get("Parts", [])

    def abort_uploads(self):
        for upload_id, key in self.uploads().items():
            self.client.abort_multipart_upload(**self.at(key), UploadId=upload_id)

    def empty(self):
        self.abort_uploads()
        while keys := self.keys():  # MinIO lists `a/b` only once `a` has gone.
            for key in keys:
                self.delete(key)


def pytest_configure(config):
    config.addinivalue_line("markers", "minio(tls=False): needs signatures and checksums to be checked")
    config.addinivalue_line("markers", "seaweedfs: runs against SeaweedFS")
    config.addinivalue_line("markers", "moto: needs a whole bucket, or something that only moto has")


@pytest.fixture(scope="session")
def moto():
    with moto_server() as server:
        yield server


@pytest.fixture(scope="session")
def minio():
    needs.program("minio")
    with minio_server() as server:
        yield server


@pytest.fixture(scope="session")
def minio_tls():
    needs.program("minio")
    with minio_server(tls=True) as server:
        yield server


@pytest.fixture(scope="session")
def seaweedfs():
    needs.program("weed")
    with seaweedfs_server() as server:
        yield server


@pytest.fixture
def bucket(request, efsync):
    marks = [mark for mark in request.node.iter_markers() if mark.name in ("minio", "moto", "seaweedfs")]
    if not (marks or "proxy" in request.fixturenames) and os.environ.get("EFSYNC_TEST_BUCKET"):
        place, variables = _chosen_bucket(os.environ["EFSYNC_TEST_BUCKET"])
    else:
        name = "moto" if not marks else marks[0].name + "_tls" * bool(marks[0].kwargs.get("tls"))
        place = Bucket.create(request.getfixturevalue(name))
        variables = place.server.environment()
    efsync.env.update(variables)
    yield place
    place.empty()


@pytest.fixture
def proxy(bucket, efsync):
    """Only efsync goes through it: what the test does with `bucket` is neither logged nor faulted."""
    with fault_proxy(bucket.server) as running:
        efsync.env["AWS_ENDPOINT_URL"] = running.url
        yield running


@pytest.fixture
def issuer():
    with issuing() as running:
        yield running


@pytest.fixture(params=["auto", "boto3"])
def transport(request):
    """Runs the test once with each transport; the value is the flag."""
    return f"--transport={request.param}"


@pytest.fixture
def route(request, efsync, bucket, proxy, tmp_path):
    """`route("upload")` is a fresh job in that direction, through the proxy."""
    numbers = itertools.count()

    def make(direction):
        job = Route(direction, efsync, bucket, proxy, tmp_path, f"job{next(numbers)}")
        if direction == "server-side" and request.node.get_closest_marker("minio"):
            # MinIO copies no part into an upload that has a checksum, and efsync would stream instead.
            job.arguments.append("--checksum-algorithm=none")
        return job

    return make


def _chosen_bucket(location):
    name, _, parent = location.removeprefix("s3://").partition("/")
    prefix = "/".join(filter(None, [parent.strip("/"), f"efsync-test-{uuid.uuid4().hex}"])) + "/"
    session = boto3.Session(region_name=os.environ.get("AWS_REGION"))
    client = session.client("s3", config=Config(request_checksum_calculation="when_required"))
    # efsync runs with a private HOME, so it is handed what the caller's profile resolves to.
    credentials = session.get_credentials().get_frozen_credentials()
    variables = {
        "AWS_ACCESS_KEY_ID": credentials.access_key,
        "AWS_SECRET_ACCESS_KEY": credentials.secret_key,
        "AWS_SESSION_TOKEN": credentials.token,
        "AWS_REGION": client.meta.region_name,
        "AWS_ENDPOINT_URL": client.meta.endpoint_url,
        "AWS_CA_BUNDLE": os.environ.get("AWS_CA_BUNDLE"),
    }
    return Bucket(client, name, prefix), {name: value for name, value in variables.items() if value}
