"""--exclude, --exclude-from and --include."""

import os
import random
import subprocess

import pytest

from tests.support import needs, trees
from tests.support.intercept import intercept
from tests.support.sampling import sample, seed

TREE = ["a.jpg", "a.txt", "build/out.jpg", "docs/b.jpg", "docs/b.txt", "docs/build/c.txt", "text/only.txt"]
JPGS = ["a.jpg", "build/out.jpg", "docs/b.jpg"]


@pytest.mark.parametrize(
    ("flags", "wanted"),
    [
        (["--exclude", "build/", "--exclude", "*.txt"], ["a.jpg", "docs/b.jpg"]),
        (["--exclude", "/build", "--exclude", "*.txt", "--exclude", "!c.*"], [*JPGS[::2], TREE[5]]),
        (["--include", "*.jpg"], JPGS),
        (["--include", "/docs"], TREE[3:6]),
        (["--exclude", "*", "--include", "*.jpg"], JPGS),
        (["--include", "*.jpg", "--exclude", "*"], JPGS),
        (["--include", "*.jpg", "--exclude", "build/"], ["a.jpg", "docs/b.jpg"]),
    ],
    ids=lambda value: " ".join(value) if value[0].startswith("-") else "",
)
def test_patterns_select(copy, src, dst, flags, wanted):
    trees.write(src, dict.fromkeys(TREE, "x"))
    assert copy(src, dst, *flags).of("warning") == []
    assert list(trees.read(dst)) == wanted


def test_an_include_that_an_exclude_cancels_is_refused_with_the_right_spelling(efsync, src, dst):
    trees.write(src, dict.fromkeys(TREE, "x"))
    result = efsync("copy", src, dst, "--exclude", "*.txt", "--include", "a.txt", code=2)
    assert "!a.txt" in result.stderr
    assert not dst.exists()


def test_filters_that_select_nothing_give_a_warning(copy, src, dst):
    trees.write(src, dict.fromkeys(TREE, "x"))
    result = copy(src, dst, "--include", "*.jpeg")
    assert len(result.of("warning")) == 1 and trees.read(dst) == {}


def test_an_excluded_directory_is_never_entered(copy, src, dst):
    for root in (src, dst):
        trees.write(root, {"cache/deep/f": "x", "kept/f": "y"})
    with intercept([src, dst]) as watch:
        copy(src, dst, "--exclude", "cache", "--delete", env=watch.env)
    listed = {call.path.name for call in watch.calls if call.kind == "readdir"}
    assert "kept" in listed and not listed & {"cache", "deep"}


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_pattern_file_may_be_saved_by_any_editor(copy, src, dst, tmp_path, encoding):
    trees.write(src, dict.fromkeys([*TREE, "é", "# a comment"], "x"))
    (tmp_path / "patterns").write_bytes("*.txt\r\n\r\n# a comment\r\n./build\r\né\r\n*.txt".encode(encoding))
    copy(src, dst, "--exclude-from", tmp_path / "patterns")
    assert list(trees.read(dst)) == ["# a comment", "a.jpg", "docs/b.jpg"]


def test_a_missing_pattern_file_stops_the_run_before_it_starts(efsync, src, dst):
    assert "no-such-file" in efsync("copy", src, dst, "--exclude-from", "no-such-file", code=2).stderr
    assert not dst.exists()


NAMES = ["a", "b", "ab", "a.c", ".b", "a b", "#a", "!b"]
GLOBS = ["a", "b", "ab", "*", "**", "a*", "*b", "?", "*.c", "[ab]", "[!a]*", "a b", "\\#a", "\\!b", ".*"]


def random_names(rng, depth=3):
    for name in rng.sample(NAMES, 5):
        if depth and rng.random() < 0.5:
            yield from (f"{name}/{inner}" for inner in random_names(rng, depth - 1))
        else:
            yield name


def random_pattern(rng, folder):
    body = "/".join(rng.choices(GLOBS, k=rng.choice([1, 1, 2, 3])))
    anchor = rng.choice([f"/{folder}/", f"{folder}/", f"{folder}/**/"]) if folder else ""
    return rng.choice(["", "", "!"]) + anchor + body + rng.choice(["", "", "/"])


@pytest.mark.parametrize("case", sample(100, 4))
def test_patterns_mean_what_they_mean_to_git(copy, src, dst, tmp_path, case):
    git, rng = needs.program("git"), random.Random(f"{seed()} {case}")
    # Each folder has patterns of its own, so one run tries many sets. The last one holds everywhere.
    folders = [f"set{number}" for number in range(12)]
    trees.write(src, {f"{folder}/{name}": "" for folder in folders for name in random_names(rng)})
    patterns = [random_pattern(rng, folder) for folder in folders for _ in range(4)]
    patterns.append(rng.choice(["", "!"]) + rng.choice(NAMES[:6]) + rng.choice(["", "/"]))
    (tmp_path / "patterns").write_text("\n".join(patterns))

    env = {"GIT_DIR": str(tmp_path / "git"), "GIT_WORK_TREE": str(src), "GIT_CONFIG_GLOBAL": os.devnull}
    subprocess.run([git, "init", "--quiet"], env=env, check=True)
    ask = [git, "-c", f"core.excludesFile={tmp_path}/patterns", "check-ignore", "--no-index", "--stdin", "-z"]
    names = "\0".join(trees.walk(src))
    ignored = subprocess.check_output(ask, input=names, text=True, env=env, cwd=src).split("\0")

    copy(src, dst, "--exclude-from", tmp_path / "patterns")
    assert set(trees.walk(dst)) == set(trees.walk(src)) - set(ignored), patterns


def test_rsync_s_rules_are_refused_before_anything_is_copied_or_deleted(efsync, src, dst, tmp_path):
    trees.write(src, {"secrets/key": "x", "f": "y"})
    trees.write(dst, {"cache/precious": "z"})
    (tmp_path / "rules").write_text("# for rsync\n- /cache/\n- /secrets/\n+ f\n")
    result = efsync("copy", src, dst, "--delete", "--exclude-from", tmp_path / "rules", code=2)
    assert "'- /cache/'" in result.stderr and "write '/cache/'" in result.stderr
    assert trees.read(dst) == {"cache/precious": b"z"}


@pytest.mark.parametrize("pattern", ["{src}/cache", "src/cache", "{dst}/cache"])
def test_a_pattern_that_starts_with_the_path_of_src_or_dst_is_refused(efsync, src, dst, tmp_path, pattern):
    trees.write(src, {"f": "x"})
    trees.write(dst, {"cache/precious": "z"})
    flags = "--delete", "--exclude", pattern.format(src=src, dst=dst)
    assert "write '/cache'" in efsync("copy", "src", dst, *flags, cwd=tmp_path, code=2).stderr
    assert trees.read(dst) == {"cache/precious": b"z"}


def test_a_directory_inside_src_may_share_its_name(copy, src, dst, tmp_path):
    trees.write(src, {"src/cache/f": "x", "cache/f": "y"})
    copy("src", dst, "--exclude", "src/cache", cwd=tmp_path)
    assert list(trees.read(dst)) == ["cache/f"]


def test_an_exception_below_an_excluded_directory_is_pointed_out(copy, src, dst):
    trees.write(src, {"logs/keep": "x", "logs/other": "y", "f": "z"})
    (warning,) = copy(src, dst, "--exclude", "logs", "--exclude", "!logs/keep").of("warning")
    assert "DIR/*" in warning["message"]
    assert copy(src, dst, "--exclude", "logs/*", "--exclude", "!logs/keep").of("warning") == []
    assert list(trees.read(dst)) == ["f", "logs/keep"]


def test_below_an_include_each_directory_is_made_once(copy, src, dst):
    files = {"a/" * depth + "f.jpg": b"" for depth in range(1, 41)}
    trees.write(src, files)
    with intercept([dst]) as watch:
        copy(src, dst, "--include", "*.jpg", env=watch.env)
    assert trees.read(dst) == files
    assert 40 <= sum(call.kind == "mkdir" for call in watch.calls) <= 41


def test_a_utf8_pattern_file_works_in_an_ascii_locale(copy, src, dst, tmp_path):
    trees.write(src, {"né.txt": "1", "other": "2"})
    (tmp_path / "patterns").write_text("né.*\n", encoding="utf-8")
    ascii_only = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    copy(src, dst, "--exclude-from", tmp_path / "patterns", env=ascii_only)
    assert trees.read(dst) == {"other": b"2"}
