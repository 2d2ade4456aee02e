"""Which files count as unchanged."""

import pytest

from tests.support import trees

SECOND = 1_000_000_000
# name: (content at the destination, how much newer the source is). The source always holds "new!".
CASES = {
    "equal": ("new!", 0),
    "touched": ("new!", SECOND),
    "newer": ("old!", SECOND),
    "newer by 1 ns": ("old!", 1),
    "older": ("old!", -SECOND),
    "resized": ("old", 0),
    "resized and older": ("old", -SECOND),
    "disguised": ("old!", 0),
}
EVERYTHING = {*CASES, "absent"}


@pytest.mark.parametrize(
    ("flags", "sent"),
    [
        ([], EVERYTHING - {"equal", "disguised"}),
        (["--size-only"], {"absent", "resized", "resized and older"}),
        (["--checksum"], EVERYTHING - {"equal", "touched"}),
        (["--ignore-times"], EVERYTHING),
        (["--update"], {"absent", "touched", "newer", "newer by 1 ns", "resized"}),
        (["--no-overwrite"], {"absent"}),
        (["--update", "--checksum"], {"absent", "newer", "newer by 1 ns", "resized", "disguised"}),
    ],
    ids=lambda value: " ".join(value) if isinstance(value, list) else "",
)
def test_each_rule_sends_what_it_should(copy, src, dst, flags, sent):
    trees.write(src, dict.fromkeys(EVERYTHING, "new!"))
    for name, (content, newer_by) in CASES.items():
        trees.set_mtime(trees.write(dst, {name: content}) / name)
        trees.set_mtime(src / name, trees.LONG_AGO_NS + newer_by)
    expected = trees.read(dst) | dict.fromkeys(sent, b"new!")

    result = copy(src, dst, "-v", *flags)
    assert {event["path"] for event in result.of("file") if event["action"] == "copied"} == sent
    assert result.counts("copied", "skipped") == (len(sent), len(EVERYTHING - sent))
    assert trees.read(dst) == expected


def test_a_round_time_at_the_destination_is_not_taken_for_a_coarse_clock(copy, src, dst):
    """Archives leave whole seconds on file systems that can keep nanoseconds."""
    trees.set_mtime(trees.write(dst, {"f": "aaaa"}) / "f", 1_600_000_000 * SECOND)
    trees.set_mtime(trees.write(src, {"f": "bbbb"}) / "f", 1_600_000_000 * SECOND + SECOND // 2)
    copy(src, dst)
    trees.assert_mirror(src, dst)


def test_checksum_finds_one_byte_deep_in_a_large_file_and_mends_times(copy, src, dst):
    content = trees.noise(3 << 20)
    trees.write(src, {"damaged": content, "touched": content})
    trees.write(dst, {"damaged": content[:-1] + bytes([content[-1] ^ 1]), "touched": content})
    for path in (src / "damaged", dst / "damaged", dst / "touched"):
        trees.set_mtime(path)
    assert copy(src, dst, "--checksum", "--part-size=1M").counts("copied", "skipped") == (1, 1)
    trees.assert_mirror(src, dst)


@pytest.mark.parametrize("flag", ["--no-overwrite", "--update"])
def test_a_kept_file_keeps_its_mode_too(copy, src, dst, flag):
    trees.set_mtime(trees.write(src, {"f": "source"}) / "f")
    (trees.write(dst, {"f": "private"}) / "f").chmod(0o600)
    before = trees.stamps(dst)
    copy(src, dst, flag)
    assert trees.stamps(dst) == before


def test_no_overwrite_keeps_an_entry_of_another_kind(copy, src, dst):
    trees.write(src, {"x/inner": "new", "y": trees.Symlink("new")})
    trees.write(dst, {"x": "kept", "y": "kept"})
    copy(src, dst, "--no-overwrite", code=1)
    assert trees.read(dst) == {"x": b"kept", "y": b"kept"}


def test_rules_that_contradict_each_other_are_refused(efsync, src, dst):
    result = efsync("copy", src, dst, "--size-only", "--checksum", code=2)
    assert "--size-only" in result.stderr and "--checksum" in result.stderr
