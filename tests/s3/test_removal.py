"""A removal that is tied to the version that was read, on servers that obey the condition and one that does not."""

from contextlib import closing

import pytest

from efsync.config.locations import parse_location
from efsync.config.options import Options
from efsync.core.errors import SourceChanged
from efsync.core.model import WHOLE, Place
from efsync.stores import open_store
from efsync.stores.base import Remarks
from efsync.stores.context import StoreContext
from tests.support import faults

NAMES = ["a", "b & c", "gone", "replaced", "tab\there"]
DELETES = "DeleteObject", "DeleteObjects"


@pytest.fixture
def folder(bucket, proxy, monkeypatch, tmp_path, data_path):
    """The prefix t/, opened as a source."""
    for name, value in (proxy.server.environment() | {"HOME": str(tmp_path)}).items():
        monkeypatch.setenv(name, value)
    bucket.write(dict.fromkeys(NAMES, b"old"), "t/")
    with closing(open_store(parse_location(bucket.url("t")), StoreContext(Options()), True)) as store:
        yield store.folder(Place("", ""), Remarks())


def assert_only_the_replaced_one_stays(bucket, errors):
    assert {name: type(error) for name, error in errors.items()} == {"replaced": SourceChanged}
    assert bucket.contents("t/") == {"replaced": b"new"}


@pytest.mark.minio
def test_server_that_ignores_the_condition(folder, bucket):
    entries = folder.entries(folder.scan(WHOLE))
    bucket.put("t/replaced", b"new")
    bucket.delete("t/gone")

    assert_only_the_replaced_one_stays(bucket, folder.store.writer(folder).remove_unchanged(entries))


@pytest.mark.parametrize(
    "server", [pytest.param(name, marks=getattr(pytest.mark, name)) for name in ("moto", "seaweedfs")]
)
def test_object_replaced_at_the_last_moment(folder, bucket, proxy, server):
    def concerns(name):
        return lambda request: request.key == f"t/{name}" or f"t/{name}<".encode() in request.body

    proxy.on(faults.first(lambda: bucket.put("t/replaced", b"new")), *DELETES, where=concerns("replaced"))
    proxy.on(faults.first(lambda: bucket.delete("t/gone")), *DELETES, where=concerns("gone"))

    errors = folder.store.writer(folder).remove_unchanged(folder.entries(folder.scan(WHOLE)))

    assert_only_the_replaced_one_stays(bucket, errors)
    if folder.store.client.fan_out > 1:
        assert sorted(request.key for request in proxy.requests(*DELETES)) == ["", "t/tab\there"]


@pytest.mark.minio
@pytest.mark.parametrize("names", [NAMES[:4], ["replaced"]], ids=["batch", "alone"])
def test_each_try_of_a_delete_looks_again(folder, bucket, proxy, names):
    entries = [entry for entry in folder.entries(folder.scan(WHOLE)) if entry.name in names]
    proxy.on(faults.first(lambda: bucket.put("t/replaced", b"new")), *DELETES)
    proxy.on(faults.slow_down, *DELETES)

    errors = folder.store.writer(folder).remove_unchanged(entries)

    assert list(errors) == ["replaced"] and bucket.get("t/replaced") == b"new"
    assert bucket.keys("t/") == sorted({*NAMES} - {*names} | {"replaced"})


@pytest.mark.moto
def test_on_aws_the_condition_alone_decides(folder, bucket, proxy):
    entries = folder.entries(folder.scan(WHOLE))
    bucket.put("t/replaced", b"new")
    client = folder.store.client
    client.endpoint = client.endpoint._replace(custom_url=None)  # its requests still go to the proxy

    assert_only_the_replaced_one_stays(bucket, folder.store.writer(folder).remove_unchanged(entries))
    assert len(proxy.requests("DeleteObjects")) == 1
    assert [request.key for request in proxy.requests("HeadObject")] == ["t/replaced"]


def test_server_that_refuses_the_condition(folder, bucket, proxy):
    refusal = faults.error(501, "NotImplemented")
    proxy.always(refusal, *DELETES, where=lambda request: "if-match" in request.headers or request.body)
    entries = folder.entries(folder.scan(WHOLE))
    bucket.put("t/replaced", b"new")

    assert_only_the_replaced_one_stays(bucket, folder.store.writer(folder).remove_unchanged(entries))


def test_entries_have_their_storage_class(folder, bucket):
    bucket.put("t/a", b"cold", StorageClass="STANDARD_IA")

    listed = folder.entries(folder.scan(WHOLE))[:2]

    for entries in (listed, map(folder.describe, listed), map(folder.stat, NAMES[:2])):
        assert [entry.storage_class for entry in entries] == ["STANDARD_IA", "STANDARD"]
