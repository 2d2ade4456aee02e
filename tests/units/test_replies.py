"""Whatever a server sends gives the right value or a BadReply, and any metadata gives a sound entry."""

import os
import stat
from datetime import UTC, datetime
from email.utils import format_datetime
from html import escape
from types import SimpleNamespace
from urllib.parse import quote_plus

import pytest
from hypothesis import example
from hypothesis import strategies as st

from efsync import native
from efsync.core.model import SECOND, Entry, Kind, Times
from efsync.stores.fsspec.drivers.generic import moment_ns
from efsync.stores.fsspec.drivers.web import keys_on_page
from efsync.stores.s3 import metadata, refusals, replies
from efsync.stores.s3.keyspace import guess_cuts
from efsync.stores.s3.listing import entries_of, group, listed, parse_page
from efsync.stores.s3.replies import BadReply
from tests.units.fuzzing import ARGUMENTS, attempt, fuzz, made_of

MOMENTS = st.datetimes(datetime(1971, 1, 1), datetime(2200, 1, 1), timezones=st.just(UTC)).map(
    lambda moment: moment.replace(microsecond=0)
)
LISTED = listed("key", ("key", 3, "tag", 1_700_000_000 * SECOND, "STANDARD", ""))
VALUES = made_of(*"0179-.", "ns", "ms", "9" * 10, "mtime:", "/", " ", "_", "٣", "e9", "0120777", most=4)
FIELDS = made_of("p/", "a", "/", "%", "%ff", "+", "1", "-1", "true", "false", "url", "&#9;", "ü", "<", most=3)
LISTINGS = st.builds(
    "<ListBucketResult><IsTruncated>{}</IsTruncated><EncodingType>url</EncodingType><Contents><Key>p/{}</Key>"
    "<Size>{}</Size><ETag>{}</ETag><LastModified>{}</LastModified></Contents>"
    "<CommonPrefixes><Prefix>p/{}</Prefix></CommonPrefixes></ListBucketResult>".format,
    *(st.just("false") | FIELDS, FIELDS, st.just("1") | FIELDS, FIELDS),
    *(
        st.sampled_from(
            ["2001-02-03T04:05:06.789Z", "", "0001-01-01T00:00:00+23:00", "9999-12-31T23:59:59Z", "x"]
        ),
        st.just("d/") | FIELDS,
    ),
).map(str.encode)


def page_of(rows, encoded=True):
    items = "".join(
        f"<Contents><Key>{quote_plus('p/' + key) if encoded else escape('p/' + key)}</Key><Size>{size}</Size>"
        f"<ETag>&quot;tag&quot;</ETag><LastModified>{moment:%Y-%m-%dT%H:%M:%S}.000Z</LastModified></Contents>"
        for key, size, moment in rows
    )
    return (
        '<?xml version="1.0" encoding="UTF-8"?><ListBucketResult xmlns="http://s3.amazonaws.com/doc/2006-03-01/">'
        f"{'<EncodingType>url</EncodingType>' * encoded}<IsTruncated>false</IsTruncated>{items}</ListBucketResult>"
    ).encode()


@fuzz(st.lists(st.tuples(st.text(max_size=8), st.integers(0, 1 << 46), MOMENTS), max_size=3), st.data())
def test_a_listing_gives_its_keys_and_a_cut_one_never_passes(rows, data):
    body = page_of(rows, data.draw(st.booleans()) or not all(row[0].isprintable() for row in rows))
    wanted = [
        (os.fsdecode(key.encode()), size, "tag", int(at.timestamp()) * SECOND, "STANDARD", "")
        for key, size, at in rows
    ]
    assert parse_page(body, "p/") == (wanted, [], None)
    with pytest.raises(BadReply):
        parse_page(body[: data.draw(st.integers(0, len(body) - 1))], "p/")


@fuzz(LISTINGS | st.binary())
@example(b'<?xml version="1.0" encoding="utf-7"?><ListBucketResult/>')
@example(page_of([("a", 1, datetime(9999, 1, 1))]))
def test_any_listing_gives_entries_of_one_directory(body):
    if page := attempt(BadReply, parse_page, body, "p/"):
        for entry in entries_of(group(page.rows, page.directories)):
            assert entry.name and "/" not in entry.name and entry.size >= 0


@pytest.mark.skipif(not native.AVAILABLE, reason="needs the native extension")
@fuzz(LISTINGS)
@example(page_of([("a b+é/", 1, datetime(2024, 2, 29))]))
def test_the_extension_reads_a_listing_as_python_does_or_not_at_all(body):
    parsed = native.http.parse_page(body, b"p/")
    assert parsed or b"2024-02-29" not in body
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(native, "AVAILABLE", False)
        assert parsed is None or parsed == parse_page(body, "p/")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "utf-16-be"])
def test_entities_are_never_expanded(encoding):
    with pytest.raises(BadReply):
        replies.document('<!DOCTYPE a [<!ENTITY e "x">]><Error>&e;</Error>'.encode(encoding), "Error")


@fuzz(st.integers(300, 599), st.text(max_size=900), st.binary())
def test_any_refusal_is_a_short_error(status, text, junk):
    for body in (
        f"<Error><Code>{escape(text * 99)}</Code><Message>{escape(text * 99)}</Message></Error>",
        junk,
    ):
        response = SimpleNamespace(status=status, headers={}, body=os.fsencode(body))
        error = refusals.from_response("GetObject", response)
        assert error.status == status and "GetObject" in str(error) and len(str(error)) < 1000


@fuzz(MOMENTS, ARGUMENTS | VALUES)
def test_times_numbers_and_etags(moment, junk):
    http, seconds = format_datetime(moment, usegmt=True), int(moment.timestamp())
    assert replies.http_time(http) == replies.iso_time(moment.isoformat()) == seconds
    forms = (moment, moment.isoformat(), http, f"{moment:%Y%m%d%H%M%S}", seconds, float(seconds))
    assert set(map(moment_ns, forms)) == {seconds * SECOND}
    assert 0 <= moment_ns(junk) < 1 << 63
    assert replies.http_time(f"Mon, {junk} Foo 2020 00:00:00 GMT") is replies.iso_time("x" + junk) is None
    number = attempt(BadReply, replies.number, junk)
    assert number is None or str(number).zfill(len(junk)) == junk
    assert (attempt(BadReply, replies.etag_of, junk) or "").isprintable()


@fuzz(st.lists(st.text("019az-_é", max_size=5), min_size=1, unique=True).map(sorted), st.booleans())
def test_a_cut_lies_beyond_the_page_and_inside_the_span(keys, bounded):
    page, until = (keys[:-1], keys[-1]) if bounded else (keys, None)
    cuts = guess_cuts(page, until)
    assert cuts == sorted(set(cuts))
    assert all(page[-1] < cut and (until is None or cut < until) for cut in cuts)


@fuzz(st.integers(-(2**63) + 1, 2**63 - 1), st.integers(0, 0o7777), st.integers(0, 2**32 - 2), st.booleans())
def test_metadata_and_index_notes_give_back_what_was_stored(mtime, bits, owner, is_link):
    kind, mode = (Kind.SYMLINK, stat.S_IFLNK | bits) if is_link else (Kind.FILE, stat.S_IFREG | bits)
    wanted = LISTED._replace(kind=kind, mtime_ns=mtime, mode=mode, uid=owner, gid=0, times=Times.EXACT)
    headers = metadata.headers_for(wanted)
    assert metadata.described(LISTED, headers) == wanted
    assert metadata.described(LISTED, {"x-amz-meta-mtime": headers["x-amz-meta-mtime"]}).mtime_ns == mtime
    note = metadata.note_of(wanted, LISTED.ctime_ns // SECOND)
    assert metadata.from_note(LISTED, note) == wanted
    for replaced in (LISTED._replace(etag="other"), LISTED._replace(ctime_ns=LISTED.ctime_ns + SECOND)):
        assert metadata.from_note(replaced, note) == replaced


def assert_sound(entry: Entry):
    assert (entry.name, entry.size) == ("key", 3) and abs(entry.mtime_ns) < 1 << 63
    assert entry.mode is None or stat.S_IFMT(entry.mode) in (stat.S_IFREG, stat.S_IFLNK)
    assert all(number is None or 0 <= number < 2**32 - 1 for number in (entry.uid, entry.gid))


@fuzz(
    st.dictionaries(st.sampled_from([*metadata.POSIX_HEADERS, "x-amz-meta-s3cmd-attrs"]), VALUES | ARGUMENTS)
)
def test_any_metadata_gives_an_entry_that_can_be_written(headers):
    assert_sound(metadata.described(LISTED, headers))


@fuzz(st.lists(VALUES | st.just("-"), min_size=3, max_size=5), ARGUMENTS)
def test_a_damaged_note_gives_an_entry_that_can_be_written(facts, junk):
    assert_sound(metadata.from_note(LISTED, " ".join([*facts, "1700000000", "tag"])))
    assert metadata.from_note(LISTED, junk) == LISTED


@fuzz(made_of("a", "/", "..", ".", "%2F", "%2e", "?C=N", "#", "//host", "http://", "[", "/pub/", "<![", '">'))
@example('"><![')
def test_a_link_on_an_index_page_names_one_entry_or_none(link):
    page = f'<a href="plain">x</a><A HREF="/pub/sub%20dir/"><a href="../"><a href="//other/pub/x"><a href="{link}">'
    keys = keys_on_page(page, "http://host/pub/")
    assert {"plain", "sub dir/"} <= keys and len(keys) <= 3 and "x" not in keys
    assert not any("/" in key[:-1] for key in keys)
