"""A flag that is given now beats the one that the journal stored."""

import pytest

from efsync.config.options import read_options
from efsync.config.stored import merge_options
from tests.support.routes import LARGE


@pytest.fixture
def profiles(efsync, bucket):
    """Writes the credentials file with only the given profile."""

    def only(name):
        keys = (
            f"aws_access_key_id={bucket.server.access_key}\naws_secret_access_key={bucket.server.secret_key}"
        )
        (efsync.home / ".aws").mkdir(exist_ok=True)
        (efsync.home / ".aws/credentials").write_text(f"[{name}]\n{keys}\n")

    return only


def test_a_download_resumes_with_another_profile_and_comparison(route, efsync, profiles):
    job = route("download")
    job.src.write({"large": LARGE})
    profiles("old")
    job.interrupt("--profile=old", "--size-only")
    profiles("new")
    efsync("download", "--resume", "--profile=new", "--checksum")
    job.assert_holds({"large": LARGE})


def test_forget_takes_every_connection_flag_that_is_given(route, efsync, proxy):
    job = route("upload")
    job.src.write({"large": LARGE})
    job.interrupt()
    (stored,) = efsync("status", "--json").of("job")
    efsync("status", "--forget", stored["id"], "--request-payer=requester")
    (abort,) = proxy.requests("AbortMultipartUpload")
    assert abort.headers["x-amz-request-payer"] == "requester"


@pytest.mark.parametrize(
    ("stored", "given", "wanted"),
    [
        ({"timeout": 5.0, "transport": "boto3"}, {"timeout": "60s", "transport": "auto"}, {}),
        ({"no_sign_request": True}, {"profile": "new"}, {"profile": "new"}),
        ({"no_verify_ssl": True}, {"ca_bundle": "/ca"}, {"ca_bundle": "/ca"}),
        ({"sse": "aws:kms", "sse_kms_key_id": "k"}, {"sse": "AES256"}, {"sse": "AES256"}),
        ({"profile": "old", "source_profile": "old"}, {"profile": "new"}, {"profile": "new"}),
        (
            {"profile": "old", "source_profile": "own"},
            {"profile": "new"},
            {"profile": "new", "source_profile": "own"},
        ),
    ],
)
def test_between_buckets(stored, given, wanted):
    assert merge_options(stored, read_options(given), to_bucket=True) == read_options(wanted)


def test_stored_patterns_stay_as_they_are():
    stored = {"exclude": ["#comment", "- rsync"]}
    assert merge_options(stored, read_options({}), to_bucket=False).exclude == ("#comment", "- rsync")
