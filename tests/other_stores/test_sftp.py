"""Copies to and from OpenSSH's server."""

import contextlib
import os
import signal
from types import SimpleNamespace
from urllib.parse import quote

import paramiko
import pytest

from efsync import FatalError, copy, ls
from tests.support import needs, trees
from tests.support.access import setfacl
from tests.support.command import children, wait_until
from tests.support.sftp import PASSPHRASE, sftp_server
from tests.support.trees import Symlink, noise

MIB = 1 << 20
WHOLE_SECOND = 1_600_000_000 * 10**9


def write_old(root, entries):
    trees.write(root, entries)
    for name in trees.walk(root):
        trees.set_mtime(root / name, WHOLE_SECOND)
    return root


@pytest.fixture
def run(efsync, sftp):
    sftp.trust(efsync.home)
    return lambda *args, **how: efsync(*args, *sftp.flags(policy=None), **how)


def test_a_tree_goes_up_converges_and_comes_back(run, sftp, tmp_path):
    files = {f"many/{n}": noise(n * 999, n) for n in range(40)}
    files |= {"a b/ü#?%20*[x]": b"odd", "big": noise(9 * MIB + 1), "run.sh": b"#!", "turns/x": b"x"}
    src, far = write_old(tmp_path / "src", {**files, "empty": None}), tmp_path / "far/away"
    (src / "run.sh").chmod(0o750)
    first = run("copy", src, sftp.url(far), "--json")
    assert first.counts("copied", "failed") == (len(files), 0) and not first.of("warning")
    assert trees.read(far) == files and (far / "empty").is_dir()

    (src / "run.sh").chmod(0o700)
    (src / "many/1").write_bytes(noise(999, 77))
    trees.set_mtime(src / "many/1", WHOLE_SECOND - 10**9)
    (src / "turns/x").unlink()
    (src / "turns").rmdir()
    trees.write(src, {"turns": b"a file now"})
    trees.set_mtime(src / "turns", WHOLE_SECOND)
    trees.write(far, {"extra/deep/x": b"x"})
    found = run("verify", src, sftp.url(far), "--json", code=3)
    assert {each["path"] for each in found.of("difference")} >= {"run.sh", "many/1", "turns", "extra/deep/x"}
    second = run("copy", src, sftp.url(far), "--delete", "--json")
    assert second.counts("copied", "mended", "deleted") == (2, 1, 2)
    trees.assert_mirror(src, far, ignore=["mtime_ns"])

    before = trees.stamps(far)
    assert run("copy", src, sftp.url(far), "--json").counts("copied", "mended") == (0, 0)
    assert trees.stamps(far) == before

    for name in trees.walk(far):
        trees.set_mtime(far / name, WHOLE_SECOND)
    (far / "link").symlink_to("big")
    trees.set_mtime(far / "link", WHOLE_SECOND)
    run("copy", sftp.url(far), tmp_path / "back", "--part-size=2M")
    trees.assert_mirror(far, tmp_path / "back")


def test_symlinks_at_the_destination_are_replaced_not_followed(run, sftp, tmp_path):
    outside = trees.write(tmp_path / "outside", {"f": b"kept"})
    src = trees.write(tmp_path / "src", {"d/f": b"new", "f": b"newer", "link": Symlink("f")})
    links = {"d": Symlink(str(outside)), "f": Symlink(f"{outside}/f"), "extra": Symlink(str(outside))}
    far = trees.write(tmp_path / "far", links)
    result = run("copy", src, sftp.url(far), "--delete", "--json")
    assert trees.read(outside) == {"f": b"kept"}
    assert trees.read(far) == {"d/f": b"new", "f": b"newer"} and sorted(os.listdir(far)) == ["d", "f"]
    assert [(each["path"], "keeps no symlinks" in each["message"]) for each in result.of("warning")] == [
        ("link", True)
    ]


def test_following_symlinks_at_the_source_finds_loops(run, sftp, tmp_path):
    far = write_old(tmp_path / "far", {"d/f": b"f", "d/up": Symlink(".."), "to": Symlink("d/f")})
    result = run("copy", sftp.url(far), tmp_path / "dst", "--follow-symlinks", "--json", code=1)
    assert trees.read(tmp_path / "dst") == {"d/f": b"f", "to": b"f"}
    assert [(each["path"], "loop" in each["message"]) for each in result.of("error")] == [("d/up", True)]


def test_single_files_streams_and_s3(run, sftp, bucket, tmp_path):
    data, far = noise(5 * MIB + 1), tmp_path / "far"
    run("copy", "-", sftp.url(far / "piped"), input=data)
    assert run("copy", sftp.url(far / "piped"), "-").stdout_bytes == data
    run("copy", sftp.url(far / "piped"), bucket.url("in/"), "--part-size=5M")
    assert bucket.contents() == {"in/piped": data}
    run("copy", bucket.url("in"), sftp.url(far / "again"))
    assert trees.read(far) == {"piped": data, "again/piped": data}


def test_a_killed_upload_shows_nothing_and_keeps_no_password(efsync, sftp, tmp_path):
    src, far = trees.write(tmp_path / "src", {"big": noise(3 * MIB)}), tmp_path / "far"
    command = ["copy", src, sftp.url(far, quote(PASSPHRASE, safe="")), *sftp.flags("locked", "warning")]
    running = efsync.start(*command, "--bwlimit=100K")
    wait_until(lambda: trees.hidden(far), "the hidden file")
    os.killpg(running.pid, signal.SIGKILL)
    results = [running.wait(None), efsync("status"), efsync("copy", "--resume", code=1)]
    assert not (far / "big").exists()
    assert ":***@" in results[1].stdout and "run its own command again" in results[2].stderr
    assert not any(b"sesame" in content for content in trees.read(efsync.state_dir).values())
    results.append(efsync(*command))
    assert trees.read(far) == trees.read(src)
    assert "is not in ~/.ssh/known_hosts" in results[-1].stderr
    assert not any("sesame" in result.output for result in results)


def test_a_lost_connection_is_made_again(efsync, tmp_path):
    src, far = trees.write(tmp_path / "src", {"big": noise(3 * MIB)}), tmp_path / "far"
    with sftp_server() as server:
        running = efsync.start("copy", src, server.url(far), *server.flags(), "--bwlimit=3M", "-P1")
        wait_until(lambda: trees.hidden(far), "the hidden file")
        sessions = children(server.pid)
        for pid in sessions + [child for session in sessions for child in children(session)]:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        running.wait()
    assert trees.read(far) == trees.read(src)


def test_a_failed_write_publishes_nothing(efsync, tmp_path):
    src = trees.write(tmp_path / "src", {"big": noise(2 * MIB), "small": b"fits"})
    far = trees.write(tmp_path / "far", {"big": b"old"})
    limited = [needs.program("env"), "--ignore-signal=XFSZ", needs.program("prlimit"), f"--fsize={MIB}"]
    with sftp_server(prefix=limited) as server:
        result = efsync("copy", src, server.url(far), *server.flags(), "--json", code=1)
    assert [each["path"] for each in result.of("error")] == ["big"]
    assert trees.read(far) == {"big": b"old", "small": b"fits"}


def test_refused_logins_and_host_keys_are_one_clear_error(efsync, sftp, tmp_path):
    def refusal(*flags):
        result = efsync("copy", sftp.url(tmp_path, "hunter2"), tmp_path / "dst", *flags, code=1)
        assert len(result.stderr.splitlines()) == 1 and "hunter2" not in result.output
        return result.stderr

    assert "authentication" in refusal(*sftp.flags("host")).lower()
    assert f"ssh-keyscan -p {sftp.port} 127.0.0.1 >> ~/.ssh/known_hosts" in refusal(*sftp.flags(policy=None))
    sftp.trust(efsync.home, "key")
    assert "does not match" in refusal(*sftp.flags())
    assert not (tmp_path / "dst").exists()


def test_a_chain_checks_the_host_key_too(efsync, sftp, tmp_path):
    far = trees.write(tmp_path / "far", {"f": b"f"})
    flags = [flag.replace("option=", "option=sftp.") for flag in sftp.flags(policy=None)]
    command = ["copy", f"simplecache::{sftp.url(far / 'f')}", tmp_path / "f", "--scheduler=inline", *flags]
    assert "ssh-keyscan" in efsync(*command, code=1).stderr
    sftp.trust(efsync.home)
    efsync(*command)


@pytest.fixture
def logs_in(tmp_path, monkeypatch):
    """Whether a server is trusted with these lines in known_hosts, in which {host} and {key} are public keys."""
    monkeypatch.setenv("HOME", str(tmp_path))

    def attempt(server, *lines):
        keys = {
            name: (server.folder / f"{name}.pub").read_text().strip() for name in ("host", "key", "locked")
        }
        trees.write(tmp_path, {".ssh/known_hosts": "\n".join(lines).format(port=server.port, **keys)})
        try:
            return ls(
                server.url(tmp_path), storage_options=server.options(policy=None), scheduler="inline"
            ).ok
        except FatalError as error:
            assert "the host key of" in str(error)
            return False

    return attempt


def test_known_hosts_is_read_as_ssh_reads_it(logs_in):
    with sftp_server(certified_as=["-h", "-n", "127.0.0.1"]) as server:
        hashed = paramiko.HostKeys.hash_host(f"[127.0.0.1]:{server.port}")
        assert logs_in(
            server, "# a comment", "|1|bad|line a b", "@cert-authority *.test {locked}", hashed + " {host}"
        )
        assert logs_in(server, "other,[127.0.0.?]:*\t{host}\r")
        assert logs_in(server, "@cert-authority 127.0.0.* {key}")
        assert not logs_in(server, "@cert-authority 127.0.0.* {locked}")
        assert not logs_in(server, "@cert-authority 127.*,!127.0.0.1 {key}")
        assert not logs_in(server, "@cert-authority * {key}", "@revoked * {key}")
        assert not logs_in(server, "* {host}", "@revoked * {host}")


@pytest.mark.parametrize("terms", ["-h -n other.test", "-h -n 127.0.0.1 -V 20200101:20200102"])
def test_a_certificate_counts_only_for_its_host_and_time(logs_in, terms):
    with sftp_server(certified_as=terms.split()) as server:
        assert not logs_in(server, "@cert-authority * {key}")


def test_a_change_in_the_same_second_as_the_copy_is_noticed_by_the_next_run(sftp, tmp_path, monkeypatch):
    src, far = write_old(tmp_path / "src", {"f": b"one"}), tmp_path / "far"

    def change_meanwhile(context, seconds):
        (src / "f").write_bytes(b"two")
        trees.set_mtime(src / "f", WHOLE_SECOND + 9 * 10**8)

    how = {"storage_options": sftp.options(), "scheduler": "inline", "state_dir": tmp_path / "state"}
    with monkeypatch.context() as then:
        then.setattr("efsync.stores.fsspec.writing.time", SimpleNamespace(time_ns=lambda: WHOLE_SECOND))
        then.setattr("efsync.stores.context.StoreContext.wait", change_meanwhile)
        assert copy(src, sftp.url(far), **how).ok and trees.read(far) == {"f": b"one"}
    assert copy(src, sftp.url(far), **how).ok and trees.read(far) == {"f": b"two"}


def test_a_file_with_an_acl_arrives_no_more_open_than_it_was(run, sftp, tmp_path):
    src, far = write_old(tmp_path / "src", {"d/f": "x"}), tmp_path / "far"
    (src / "d/f").chmod(0o600)
    setfacl(src / "d/f", "-m", "u:1234:rw")
    setfacl(src / "d", "-m", "u:1234:-")
    assert len(run("copy", src, sftp.url(far), "--json").of("warning")) == 1
    assert {name: entry.mode for name, entry in trees.snapshot(far).items()} == {"d": 0o700, "d/f": 0o600}
    assert run("copy", src, sftp.url(far), "--json").counts("copied", "mended") == (0, 0)
