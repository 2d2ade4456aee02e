"""verify, and --dry-run: the two ways of looking without touching."""

import os
import shutil

import pytest

from tests.support import needs, trees
from tests.support.intercept import CHANGING, Once, intercept
from tests.support.trees import HardLink, Symlink


@pytest.fixture
def mirror(copy, src, dst):
    trees.write(
        src, {f"d/{name}": "same" for name in ("content", "size", "mode", "mtime", "missing", "kind")}
    )
    trees.write(src, {"big": trees.noise(3 << 20), "link": Symlink("aa"), "lost/f": "x", "empty": None})
    trees.write(src, {"one": "twin", "two": HardLink("one")})
    copy(src, dst)


def overwrite_in_disguise(path, offset, data):
    mtime_ns = path.stat().st_mtime_ns
    with open(path, "r+b") as file:
        file.seek(offset)
        file.write(data)
    trees.set_mtime(path, mtime_ns)


def differences(result):
    return {event["path"]: event["kind"] for event in result.of("difference")}


def test_a_mirror_verifies_whatever_work_is_in_progress(efsync, src, dst, mirror):
    trees.write(dst, {".efsync-01234567-0123456789abcdef0123": "x"})
    result = efsync("verify", src, dst, "--json")
    assert result.counts("matched", "missing", "extra", "differing", "failed") == (11, 0, 0, 0, 0)


def test_each_difference_is_listed_and_nothing_is_changed(efsync, src, dst, mirror):
    overwrite_in_disguise(dst / "d/content", 0, b"SAME")
    overwrite_in_disguise(dst / "big", (3 << 20) - 4, b"tail")
    overwrite_in_disguise(dst / "d/size", 4, b"+")
    (dst / "d/mode").chmod(0o600)
    trees.set_mtime(dst / "d/mtime")
    for name in ("d/missing", "d/kind", "link"):
        (dst / name).unlink()
    shutil.rmtree(dst / "lost")
    (dst / "empty").rmdir()
    trees.write(dst, {"d/kind": Symlink("same"), "link": Symlink("bb"), "d/extra": "x", "added/f": "x"})
    trees.set_mtime(dst / "d", (src / "d").stat().st_mtime_ns)

    with intercept([src, dst]) as watch:
        result = efsync("verify", src, dst, "--json", env=watch.env, code=3)
    assert not [call for call in watch.calls if call.kind in CHANGING]
    found = differences(result)
    assert {found.pop("lost", "missing"), found.pop("added", "extra")} == {"missing", "extra"}
    assert found == {
        **dict.fromkeys(["big", "link", "d/content", "d/size", "d/mode", "d/mtime", "d/kind"], "differs"),
        **dict.fromkeys(["d/missing", "lost/f", "empty"], "missing"),
        **dict.fromkeys(["d/extra", "added/f"], "extra"),
    }
    assert result.counts("differing", "exit_code") == (7, 3)


def test_a_broken_hard_link_and_a_directory_mode_are_differences(efsync, src, dst, mirror):
    (dst / "two").unlink()
    shutil.copy2(dst / "one", dst / "two")
    (dst / "empty").chmod(0o700)
    assert set(differences(efsync("verify", src, dst, "--json", code=3))) in (
        {"empty", "one"},
        {"empty", "two"},
    )


def test_another_owner_is_a_difference(efsync, copy, src, local_dst):
    needs.root()
    copy(trees.write(src, {"f": "x"}), local_dst)
    os.chown(local_dst / "f", 1234, 5678)
    assert differences(efsync("verify", src, local_dst, "--json", code=3)) == {"f": "differs"}
    efsync("verify", src, local_dst, "--no-owner")


def test_filters_and_single_files_work_as_in_copy(efsync, src, dst, mirror):
    overwrite_in_disguise(dst / "big", 0, b"head")
    trees.write(dst, {"extra.log": "x"})
    efsync("verify", src, dst, "--exclude", "*.log", "--exclude", "/big")
    efsync("verify", src / "d/size", dst / "d")
    assert "big" in efsync("verify", src / "big", dst / "big", code=3).stdout


def test_an_unreadable_file_is_a_failure_not_a_match(efsync, src, dst, mirror):
    for root in (src, dst):
        (root / "big").chmod(0)
    result = efsync("verify", src, dst, "--json", prefix=needs.ordinary_user(), code=1)
    assert [error["path"] for error in result.of("error")] == ["big"]


@pytest.mark.parametrize(("moment", "name"), [("stat", "d/size"), ("open", "d/size"), ("open", "lost")])
def test_what_vanishes_from_the_destination_meanwhile_is_missing(efsync, src, dst, mirror, moment, name):
    def remove(call):
        (shutil.rmtree if name == "lost" else os.unlink)(call.path)

    gone = Once(lambda call: call.kind == moment and call.path == dst / name, remove)
    with intercept([dst], gone) as watch:
        result = efsync("verify", src, dst, "--json", env=watch.env, code=3)
    assert gone.call and result.of("warning") == []
    assert differences(result)["lost/f" if name == "lost" else name] == "missing"


def test_a_missing_destination_is_not_created(efsync, src, dst):
    trees.write(src, {"f": "x"})
    efsync("verify", src, dst, code=3)
    assert not dst.exists()


@pytest.mark.parametrize("dst", ["local", "network"], indirect=True)
def test_a_dry_run_foretells_the_real_one_and_changes_nothing(copy, efsync, src, dst):
    copy(trees.write(src, {"same": "1", "mode": "2", "changed": "3", "gone/f": "4", "kind/f": "5"}), dst)
    shutil.rmtree(src / "gone")
    shutil.rmtree(src / "kind")
    (src / "mode").chmod(0o600)
    trees.write(
        src, {"changed": "33", "new/big": trees.noise(200_000), "kind": "6", "twin": HardLink("same")}
    )
    flags = ["--delete", "--part-size=64K"]

    with intercept([dst]) as watch:
        foretold = copy(src, dst, "-n", *flags, env=watch.env)
    assert not [call for call in watch.calls if call.kind in CHANGING]
    assert foretold.summary["dry_run"] and efsync("status", "--json").of("job") == []

    real = copy(src, dst, "-v", *flags)
    fields = ("copied", "skipped", "mended", "deleted")
    assert foretold.counts(*fields) == real.counts(*fields) == (4, 2, 1, 2)
    expected, done = (sorted(str(e | {"time": None}) for e in run.of("file")) for run in (foretold, real))
    assert expected == done


def test_a_dry_run_does_not_create_the_destination(efsync, src, dst):
    trees.write(src, {"d/file": "x"})
    assert "d/file" in efsync("copy", src, dst / "deep", "--dryrun").stdout
    assert not dst.exists()
