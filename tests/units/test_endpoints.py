"""Addresses on AWS itself. They are only worked out here: nothing is sent."""

import pytest

from efsync.config.options import Options
from efsync.stores.s3.config import Access
from efsync.stores.s3.session import new_session, resolve


@pytest.mark.parametrize(
    ("bucket", "region", "url"),
    [
        ("data", "eu-west-1", "https://data.s3.eu-west-1.amazonaws.com"),
        ("with.dots", "eu-west-1", "https://s3.eu-west-1.amazonaws.com/with.dots"),
        ("data", "cn-north-1", "https://data.s3.cn-north-1.amazonaws.com.cn"),
        (
            "d--usw2-az1--x-s3",
            "us-west-2",
            "https://d--usw2-az1--x-s3.s3express-usw2-az1.us-west-2.amazonaws.com",
        ),
    ],
)
def test_a_bucket_gets_the_address_that_boto3_would_use(monkeypatch, tmp_path, bucket, region, url):
    for name in ("AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3", "AWS_PROFILE", "AWS_CA_BUNDLE"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("AWS_CONFIG_FILE", str(tmp_path / "none"))
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setattr("botocore.httpsession.URLLib3Session.send", lambda *_: pytest.fail("it was sent"))
    assert resolve(new_session(None), bucket, Access(None, region, None), Options()).url == url
