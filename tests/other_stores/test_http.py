"""A web server as the source."""

import os
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.support import trees
from tests.support.command import wait_until
from tests.support.trees import noise

MIB = 1 << 20


class Handler(SimpleHTTPRequestHandler):
    """Python's own file server, which ignores ranges unless `server.ranges` is set."""

    def send_head(self):
        self.server.requests.append((self.command, self.path, self.headers))
        if status := self.server.before(self):
            return self.send_error(status)
        if not (self.server.ranges and "Range" in self.headers):
            return super().send_head()
        file = open(self.translate_path(self.path), "rb")  # noqa: SIM115  (the caller closes it)
        start, size = file.seek(int(self.headers["Range"][6:-1])), os.fstat(file.fileno()).st_size
        self.send_response(206)
        self.send_header("Content-Range", f"bytes {start}-{size - 1}/{size}")
        self.send_header("Content-Length", size - start)
        self.end_headers()
        return file

    def send_header(self, name, value):
        if name not in self.server.withheld:
            super().send_header(name, value)

    def log_message(self, *args):
        pass


@pytest.fixture
def site(tmp_path):
    root = trees.write(tmp_path / "site", {})
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=root)) as server:
        server.root, server.url = root, f"http://127.0.0.1:{server.server_port}"
        server.requests, server.ranges, server.withheld, server.before = [], False, (), lambda request: None
        server.handle_error = lambda *args: None  # A client may hang up once it has its range.
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server
        server.shutdown()


def publish(site, files):
    trees.write(site.root, files)
    for name in files:
        trees.set_mtime(site.root / name)


@pytest.mark.parametrize("ranges", [True, False], ids=["ranges", "no ranges"])
def test_an_index_is_copied_as_a_tree(efsync, site, tmp_path, ranges):
    files = {"a b/ü#?%41&.txt": b"odd", "a b/page.html": b"<a href=x>", "big": noise(3 * MIB), "nil": b""}
    publish(site, {f"pub/{name}": content for name, content in files.items()})
    site.ranges, dst = ranges, tmp_path / "dst"
    efsync("copy", f"{site.url}/pub", dst, "--part-size=256K")
    assert trees.read(dst) == files
    assert (dst / "big").stat().st_mtime == trees.LONG_AGO_NS // 10**9
    assert efsync("copy", f"{site.url}/pub/", dst, "--json").counts("copied", "skipped") == (0, 4)


def test_a_large_download_resumes_without_paths(efsync, site, tmp_path):
    publish(site, {"a b/big": noise(2 * MIB)})
    site.ranges = True
    flags = ["--part-size=128K", "--bwlimit=256K", "-P1", "--threads=1"]
    running = efsync.start("copy", f"{site.url}/a%20b", tmp_path / "dst", *flags)
    wait_until(lambda: sum(method == "HEAD" for method, _, _ in site.requests) > 6, "some parts")
    running.interrupt()
    running.wait(130)
    moved, resumed = efsync("copy", "--resume", "--bwlimit=0", "--json").counts("bytes", "bytes_resumed")
    assert resumed > 0 and moved + resumed == 2 * MIB
    assert trees.read(tmp_path / "dst") == {"big": noise(2 * MIB)}


def test_one_file_takes_its_decoded_name(efsync, site, tmp_path):
    publish(site, {"a b.txt": b"text"})
    url = f"{site.url}/a%20b.txt?signature=se%2Fcret"
    result = efsync("copy", url, f"{tmp_path}/dst/", "--storage-option=headers.X-Key=0123")
    assert {(path, headers["X-Key"]) for _, path, headers in site.requests} == {
        (url[len(site.url) :], "0123")
    }
    assert "cret" not in result.output
    assert trees.read(tmp_path / "dst") == {"a b.txt": b"text"}


def test_a_failing_server_is_not_taken_for_a_missing_file(efsync, site, tmp_path):
    publish(site, dict.fromkeys(["broken", "fine", "forbidden", "hiccup"], b"x"))
    hiccups = [503]

    def before(request):
        if (request.command, request.path) == ("GET", "/hiccup") and hiccups:
            return hiccups.pop()
        return {"/broken": 500, "/forbidden": 403}.get(request.path)

    site.before, dst = before, trees.write(tmp_path / "dst", {"broken": b"old", "extra": b"old"})
    result = efsync("copy", site.url.replace("//", "//me:hunter2@"), dst, "--delete", "--json", code=1)
    errors = {each["path"]: each["message"] for each in result.of("error")}
    assert (
        errors.keys() == {"broken", "forbidden"}
        and "500" in errors["broken"]
        and "403" in errors["forbidden"]
    )
    assert trees.read(dst) == {"broken": b"old", "extra": b"old", "fine": b"x", "hiccup": b"x"}
    assert "hunter2" not in result.output


def test_a_file_that_changes_is_read_again(efsync, site, tmp_path):
    publish(site, {"f": b"first"})
    changes = [b"other, and longer"]

    def before(request):
        if (request.command, request.path) == ("GET", "/f") and changes:
            (site.root / "f").write_bytes(changes.pop())

    site.before = before
    efsync("copy", site.url, tmp_path / "dst")
    assert trees.read(tmp_path / "dst") == {"f": b"other, and longer"}


def test_without_a_time_a_file_is_always_copied_and_without_a_size_never(efsync, site, tmp_path):
    site.withheld = ["Last-Modified"]
    for content in (b"one", b"two"):
        publish(site, {"f": content})
        efsync("copy", f"{site.url}/f", tmp_path / "f")
        assert (tmp_path / "f").read_bytes() == content
    site.withheld = ["Content-Length"]
    assert "does not state its size" in efsync("copy", f"{site.url}/f", tmp_path / "g", code=1).stderr
