"""Addresses on AWS itself. They are only worked out here: nothing is sent to them."""

import os

import pytest
from botocore.httpsession import URLLib3Session

from efsync.config.options import Options
from efsync.stores.context import StoreContext
from efsync.stores.s3.client import Client
from efsync.stores.s3.config import Access
from efsync.stores.s3.lifecycle import read_configuration
from efsync.stores.s3.session import address_by_rules, new_session, resolve, session_if_needed


@pytest.fixture(autouse=True)
def only_the_mock_is_reached(monkeypatch, tmp_path, issuer):
    def send(session, request, send=URLLib3Session.send):
        assert request.url.startswith(issuer.url + "/")
        return send(session, request)

    for name in [name for name in os.environ if name.startswith("AWS_") or name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("AWS_CONFIG_FILE", str(tmp_path / "none"))
    monkeypatch.setenv("AWS_EC2_METADATA_SERVICE_ENDPOINT", issuer.url)
    monkeypatch.setattr(URLLib3Session, "send", send)


@pytest.mark.parametrize(
    ("bucket", "region", "url"),
    [
        ("data", "eu-west-1", "https://data.s3.eu-west-1.amazonaws.com"),
        ("data", None, "https://data.s3.ap-south-1.amazonaws.com"),  # The instance's region.
        (
            "arn:aws:s3:eu-west-3:123456789012:accesspoint/data",
            "us-east-1",
            "https://data-123456789012.s3-accesspoint.eu-west-3.amazonaws.com",
        ),
        ("with.dots", "eu-west-1", "https://s3.eu-west-1.amazonaws.com/with.dots"),
        ("data", "cn-north-1", "https://data.s3.cn-north-1.amazonaws.com.cn"),
        (
            "d--usw2-az1--x-s3",
            "us-west-2",
            "https://d--usw2-az1--x-s3.s3express-usw2-az1.us-west-2.amazonaws.com",
        ),
    ],
)
def test_a_bucket_gets_the_address_that_boto3_would_use(bucket, region, url):
    assert resolve(new_session(None), bucket, Access(None, region, None), Options()).url == url


@pytest.mark.parametrize("region", ["us-east-1", "mx-central-1", "us-gov-west-1", "eusc-de-east-1"])
@pytest.mark.parametrize("variable", ["AWS_SESSION_TOKEN", "AWS_USE_DUALSTACK_ENDPOINT"])
def test_the_environment_alone_gives_what_botocore_gives(monkeypatch, tmp_path, region, variable):
    monkeypatch.delenv("AWS_CONFIG_FILE")
    monkeypatch.delenv("AWS_EC2_METADATA_SERVICE_ENDPOINT")
    given = {
        "HOME": tmp_path,
        "AWS_ACCESS_KEY_ID": "id",
        "AWS_SECRET_ACCESS_KEY": "key",
        "AWS_REGION": region,
    }
    for name, value in (given | {variable: "true", "AWS_EC2_METADATA_DISABLED": "true"}).items():
        monkeypatch.setenv(name, str(value))
    quick, session, access = session_if_needed(None), new_session(None), Access(None, None, None)
    assert (quick is None) == (variable == "AWS_SESSION_TOKEN")

    endpoint = resolve(quick, "my-data", access, Options())

    assert endpoint == resolve(session, "my-data", access, Options())
    assert (endpoint.url, endpoint.signing_name, endpoint.region) == address_by_rules(
        session, "my-data", None
    )


def test_lifecycle_of_a_directory_bucket_is_asked_of_the_control_endpoint(monkeypatch):
    def answer(request, **_):
        asked.append(request)
        raise LookupError

    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "ROLE")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "secret")
    session, bucket, asked = new_session(None), "d--usw2-az1--x-s3", []
    endpoint = resolve(session, bucket, Access(None, "us-west-2", None), Options())
    session.register("before-send.s3", answer)

    with pytest.raises(LookupError):
        read_configuration(Client(endpoint, StoreContext(Options()), session))

    assert asked[0].url == f"https://s3express-control.us-west-2.amazonaws.com/{bucket}?lifecycle"
    assert b"Credential=ROLE/" in asked[0].headers["Authorization"]
