"""What a user types gives the right value or a UsageError."""

import json
import os
from fractions import Fraction
from urllib.parse import quote, urlencode

import pytest
from hypothesis import example
from hypothesis import strategies as st

from efsync.config.locations import PATH, S3, STREAM, URL, Location, parse_location
from efsync.config.options import read_options
from efsync.core.errors import UsageError
from efsync.core.quantities import parse_duration, parse_size
from efsync.stores.fsspec.arguments import Redactor, read_arguments
from efsync.stores.fsspec.urls import parse_url
from tests.units.fuzzing import ARGUMENTS, attempt, fuzz, made_of

LOCATIONS = st.builds(
    str.__add__,
    st.sampled_from(["", "s3://", "S3://", "file://", "sftp://", "https://", "zip://", "zip::file://"]),
    made_of(
        "a", "b", "/", ":", "::", "@", "?", "#", "[", "]", "%", "-", "ü", "\udcff", "\0", "\n", "http://"
    ),
)
NUMBERS = made_of(*"019.-+e_ ٣", "inf", "nan", "k", "M", "iB", "b", "s", "d", "\n", "9" * 30, most=5)
ACCESS_POINT = "arn:aws:s3:us-west-2:123456789012:accesspoint/reports"
OUTPOST = "arn:aws:s3-outposts:us-west-2:123456789012:outpost/op-01/accesspoint/reports"
ASCII = st.text(st.characters(min_codepoint=32, max_codepoint=126), max_size=12)


@fuzz(LOCATIONS | ARGUMENTS)
def test_a_location_loses_nothing(text):
    location = attempt(UsageError, parse_location, text)
    if location is None:
        assert (
            not text
            or "\0" in text
            or text.lower().startswith(("s3:/", "file:"))
            or ":" in text.split("/")[0]
        )
    elif location.scheme == S3:
        assert text[5:] in (location.bucket, f"{location.bucket}/{location.path}")
        assert parse_location(str(location)) == location
    else:
        assert text in (location.path, f"{text[:7]}{location.path}")
        if location.scheme == URL and (url := attempt(UsageError, parse_url, text)):
            assert attempt(UsageError, Redactor, url, {}) or url.container


@pytest.mark.parametrize(
    ("text", "wanted"),
    [
        ("-", Location(STREAM, "-")),
        ("./s3://x", Location(PATH, "./s3://x")),
        ("./a::b", Location(PATH, "./a::b")),
        ("backup-2026-01-02T03:04/x", Location(PATH, "backup-2026-01-02T03:04/x")),
        ("me@example.com/mail", Location(PATH, "me@example.com/mail")),
        (f"s3://{ACCESS_POINT}/a/b", Location(S3, "a/b", ACCESS_POINT)),
        (f"s3://{OUTPOST}", Location(S3, "", OUTPOST)),
        ("file:///data", Location(PATH, "/data")),
        ("s3://bucket//a b?#", Location(S3, "/a b?#", "bucket")),
        ("simplecache::gs://b/k", Location(URL, "simplecache::gs://b/k")),
    ],
)
def test_locations(text, wanted):
    assert parse_location(text) == wanted


@pytest.mark.parametrize(
    "text", ["me@host:dir", "host:", "host:~/x", "host::module", "[::1]:/x", "10.0.0.1:/", r"C:\x"]
)
def test_the_spellings_of_scp_rsync_and_mount_are_refused(text):
    with pytest.raises(UsageError, match="another host"):
        parse_location(text)


@fuzz(st.sampled_from(["me", "me@corp", ""]), made_of(*"x1:@?#% ü"), st.sampled_from(["", "zip://a::"]))
def test_a_password_is_masked_and_reaches_the_driver(user, rest, chain):
    password = "SECRET" + rest
    for spelled in (password, quote(password, safe=""), "SECRET/SECRET"):
        text = f"{chain}sftp://{user}:{spelled}@[::1]:22/a@b"
        assert str(parse_location(text)) == f"{chain}sftp://{user}:***@[::1]:22/a@b"
    url = parse_url(f"sftp://me:{quote(password, safe='')}@[::1]:22/a")
    assert url.login() == {"hostname": "::1", "port": 22, "username": "me", "password": password}
    assert str(parse_location(f"HTTPS://host/a b?key={password}")) == "HTTPS://host/a b?***"


@pytest.mark.parametrize(
    "text", ["sftp://me@host:22/a@b", "sftp://[::1]/a@b", "zip://a::/b@c.zip", "gs://b/c:d@e"]
)
def test_a_url_without_secrets_is_shown_as_it_is(text):
    assert str(parse_location(text)) == text


@fuzz(st.integers(0, 10**18), st.sampled_from(["", ".5", ".001"]), st.integers(1, 5), st.data())
def test_sizes_are_binary_and_exact(whole, fraction, power, data):
    unit = " KMGTP"[power] + data.draw(st.sampled_from(["", "B", "iB"]))
    spelled = data.draw(st.sampled_from([unit, unit.lower(), " " + unit.upper()]))
    assert parse_size(f"{whole}{fraction}{spelled}") == int(Fraction(f"{whole}{fraction}") * 1024**power)
    assert parse_size(whole) == parse_size(f"{whole}b") == whole


@fuzz(st.integers(1, 10**6), st.sampled_from([("s", 1), ("m", 60), ("H", 3600), ("d", 86400)]))
def test_durations_need_their_unit(number, unit):
    assert parse_duration(f"{number}{unit[0]}") == number * unit[1]
    assert parse_duration(number) == number and parse_duration("0") == 0
    with pytest.raises(UsageError, match="give its unit"):
        parse_duration(str(number))


@fuzz(NUMBERS | ARGUMENTS | st.floats() | st.integers() | st.lists(st.none()))
@example(10**400)
@example(b"7d")
def test_a_quantity_is_finite_and_not_negative(given):
    for parse in (parse_size, parse_duration):
        value = attempt(UsageError, parse, given)
        assert value is None or 0 <= value < float("inf")


@fuzz(st.dictionaries(st.from_regex(r"[a-z][a-z0-9-]{0,5}", fullmatch=True), ASCII, min_size=1, max_size=3))
def test_metadata_and_tags_in_each_spelling(pairs):
    assert read_options({"metadata": json.dumps(pairs)}).metadata == pairs
    assert read_options({"tagging": urlencode(pairs)}).tagging == pairs
    if not any("," in value for value in pairs.values()):
        listed = [f"{key}={value}" for key, value in pairs.items()]
        assert read_options({"metadata": listed}).metadata == pairs
        assert read_options({"metadata": ",".join(listed)}).metadata == pairs


@fuzz(
    st.sampled_from(["metadata", "tagging", "content_type", "acl", "part_size", "timeout", "dir_markers"]),
    made_of(*'a=,&{}[]":1 %', '{"a":', "%0a", "\r\n", "ü", "\udcff") | ARGUMENTS,
)
@example("metadata", '{"a":' * 5000)
def test_no_option_can_break_a_header(name, text):
    if options := attempt(UsageError, read_options, {name: text}):
        headers = [*options.metadata, *options.metadata.values(), options.content_type, options.acl]
        assert all(header.isascii() and header.isprintable() for header in filter(None, headers))
        assert all((key + value).isprintable() for key, value in options.tagging.items())


def test_storage_options_get_their_types():
    given = ["port=22", "timeout=0.5", "anon=True", "x=none", "password=1234", "key_filename=/a=b", "pin=007"]
    given += ['version="1"', "sftp.compress=false", "headers.X-Id=5", 'token={"a": [1]}', "y=NaN", "z="]
    assert read_arguments(given) == {
        "port": 22,
        "timeout": 0.5,
        "anon": True,
        "x": None,
        "password": "1234",
        "key_filename": "/a=b",
        "pin": "007",
        "version": "1",
        "sftp": {"compress": False},
        "headers": {"X-Id": "5"},
        "token": {"a": [1]},
        "y": "NaN",
        "z": "",
    }


@fuzz(st.lists(made_of(*"ab.=1[{", "true", os.fsdecode(b"\xff")), max_size=3))
def test_storage_options_are_all_read_or_refused(given):
    arguments = attempt(UsageError, read_arguments, given)
    assert arguments is None or arguments.keys() == {
        text.replace("=", ".").partition(".")[0] for text in given
    }
