"""Help, completion, and the habits that people bring from other tools."""

import os
import re
import signal
import subprocess

import pytest

from tests.support import trees
from tests.support.command import executable
from tests.support.intercept import Hold, intercept, is_a


def test_help_has_groups_with_the_everyday_one_first_and_loads_little(efsync):
    result = efsync("copy", "--help", env={"PYTHONPROFILEIMPORTTIME": "1"})
    headings = re.findall(r"^([A-Z].*):$", result.stdout, re.M)
    assert headings[0] == "Everyday options" and "Reaching S3" in headings
    assert "--delete " in result.stdout.partition(headings[1])[0]
    assert not re.findall(r" (?:rich|pydantic|sqlite3|botocore|tqdm|efsync\.api)$", result.stderr, re.M)


def test_bash_completes_commands_flags_and_values(efsync):
    script = """
        eval "$(efsync --show-completion; true)"
        for line in "efsync ver" "efsync copy --dry-r" "efsync copy --transport b" "efsync gc --old"; do
            COMP_WORDS=($line); COMP_CWORD=$((${#COMP_WORDS[@]} - 1))
            _efsync_completion efsync; echo "${COMPREPLY[@]}"
        done
    """
    env = efsync.env | {"PATH": os.path.dirname(executable()) + os.pathsep + efsync.env["PATH"]}
    completed = subprocess.check_output(["bash", "-c", script], env=env, text=True)
    assert completed.splitlines() == ["verify", "--dry-run", "boto3", "--older-than"]


def test_a_user_without_the_extension_is_told(efsync, src, dst):
    env = {"EFSYNC_PURE_PYTHON": "1"}
    assert "native extension" in efsync("--version", env=env).stderr
    assert "native extension" in efsync("copy", src, dst, env=env).stdout.splitlines()[0]


def test_cp_accepts_flags_that_ask_for_what_it_does_anyway(efsync, src, dst):
    trees.write(src, {"d/f": "x"})
    result = efsync("cp", "-avH", "-r", "--recursive", "--progress", "--partial", src, dst)
    assert "d/f" in result.stdout
    trees.assert_mirror(src, dst)


@pytest.mark.parametrize(
    ("arguments", "advice"),
    [
        ("-avP src dst", "-P N sets the worker processes"),
        ("src dst -P", "-P N sets the worker processes"),
        ("-avz src dst", "whole files"),
        ("-avh src dst", "leave it out"),
        ("-rt dst src", "write -t DIR by itself"),
        ("-tv src dst", "write -t DIR by itself"),
        ("--ignore-existing src dst", "--no-overwrite"),
        ("--remove-source-files src dst", "efsync move"),
    ],
)
def test_another_tool_s_flag_is_answered_with_efsync_s_way(efsync, src, tmp_path, arguments, advice):
    assert advice in efsync("copy", *arguments.split(), cwd=tmp_path, code=2).stderr
    assert os.listdir(tmp_path) == ["src"]


@pytest.mark.parametrize(("prefix", "code"), [((), 129), (("nohup",), 0)], ids=["plain", "nohup"])
def test_a_hang_up_stops_a_run_in_order_except_under_nohup(efsync, src, dst, prefix, code):
    trees.write(src, {"a": "1", "b": "2"})
    hold = Hold(is_a("write"))
    with intercept([dst], hold) as watch:
        running = efsync.start("copy", src, dst, "--json", env=watch.env, prefix=prefix)
        hold.wait(running)
        os.killpg(running.pid, signal.SIGHUP)
        hold.release()
        assert running.wait(code).summary["interrupted"] == bool(code)


def test_ls_and_du_keep_names_from_acting_on_a_terminal(efsync, src):
    name = "\x1b[2J\n\udcff"
    trees.write(src, {f"{name}/f": "x" * 2048, "link": trees.Symlink(name)})
    directory, link = efsync("ls", "-lh", src).stdout.splitlines()
    assert directory.endswith(r" \x1b[2J\n\xff/") and link.endswith(r" link -> \x1b[2J\n\xff")
    assert efsync("du", "-hd1", src).stdout.splitlines()[0].split() == [
        "2.0",
        "KiB",
        "1",
        "file",
        r"\x1b[2J\n\xff",
    ]
    assert {entry["path"] for entry in efsync("ls", src, "--json").of("entry")} == {name, "link"}


def test_ls_ends_quietly_when_nobody_reads(efsync, src):
    trees.write(src, {f"{'x' * 200}{n}": "" for n in range(1200)})
    result = efsync("ls", src, prefix=("bash", "-c", 'set -o pipefail; "$@" | head -n 1', "bash"))
    assert result.output == "x" * 200 + "0\n"


def test_rm_asks_on_a_terminal_and_needs_yes_elsewhere(efsync, src):
    trees.write(src, {"f": "x"})
    assert "--yes" in efsync("rm", "-r", src, input="y\n", code=2).stderr
    for answer, code in ((b"\n", 2), (b"y\n", 0)):
        assert (src / "f").exists()
        master, slave = os.openpty()
        with open(master, "r+b", buffering=0) as keyboard, open(slave, "rb"):
            keyboard.write(answer)
            on_it = "sh", "-c", 'exec "$@" <"$0" 2>"$0"', os.ttyname(slave)
            efsync("rm", "-r", src, prefix=on_it, code=code)
            assert f"Remove {src} and all below it?".encode() in keyboard.read(4096)
    assert not src.exists()
