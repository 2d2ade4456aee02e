"""An empty place in each kind of storage, which a test can fill and read behind the store's back."""

import functools
import shutil
from contextlib import ExitStack, closing

import fsspec

import efsync
from efsync.config.locations import parse_location
from efsync.config.options import read_options
from efsync.core.model import Place, Span
from efsync.stores import open_store
from efsync.stores.base import Remarks
from efsync.stores.context import StoreContext
from tests.support import blobs, mounts, needs, trees
from tests.support.buckets import Bucket

JOB = "0123456789ab"


class Site(ExitStack):
    folds_case = False

    def __init__(self, url, write, read, **options):
        super().__init__()
        self.url, self.write, self.read, self._options = url, write, read, options

    def store(self, below="", is_source=False, handover=None, **options):
        context = StoreContext(read_options(self._options | options), JOB)
        location = parse_location(self.url + below)
        return self.enter_context(closing(open_store(location, context, is_source, handover)))

    def folder(self, is_source=False, **options):
        """The root, as a worker has it."""
        first = self.store(is_source=is_source, **options)
        first.inspect()
        if not is_source:
            first.create_root(None)
        return self.enter(self.store("", is_source, first.handover(True), **options))

    def enter(self, store, place=Place("", "")):  # noqa: B008
        return self.enter_context(store.folder(place, Remarks()))


def pages(folder, span=Span()):  # noqa: B008
    """The listings that cover a span. Where one offers cuts, each piece is listed on its own."""
    waiting, found = [span], []
    while waiting:
        span = waiting.pop()
        listing = folder.scan(span)
        found.append(listing.within(Span(span.after, listing.reached or span.until)))
        if listing.reached is not None:
            edges = [listing.reached, *listing.cuts, span.until]
            assert span.holds(listing.reached) and all(map(span.holds, listing.cuts))
            waiting += reversed([Span(*edges[at : at + 2]) for at in range(len(edges) - 1)])
    return found


def _on_disk(request, url_of, **options):
    root = request.getfixturevalue("tmp_path") / "mount" / "site"

    def write(files):
        for name, content in files.items():
            trees.set_mtime(
                trees.write(root, {name: content}) / name, trees.LONG_AGO_NS + len(content) * 10**9
            )

    return Site(url_of(root), write, lambda: trees.read(root), **options)


def directory(request, scheme=""):
    return _on_disk(request, lambda root: f"{scheme}{root}")


def case_insensitive(request, plain_site):
    """Another site, with its folder on a mount that ignores case."""
    needs.fuse()
    site, root = plain_site(request), request.getfixturevalue("tmp_path")
    site.enter_context(mounts.slowfs(root / "backing", root / "mount", 0, 0, habit="nocase"))
    site.folds_case = True
    return site


def sftp(request):
    server = request.getfixturevalue("sftp")
    return _on_disk(request, server.url, storage_options=server.options())


def bucket(request, transport, server=None):
    server = request.getfixturevalue(server or ("minio" if shutil.which("minio") else "moto"))
    for name, value in server.environment().items():
        request.getfixturevalue("monkeypatch").setenv(name, value)
    place = Bucket.create(server)
    place.prefix = "site/"
    return Site(f"s3://{place.name}/site", place.write, place.contents, transport=transport)


def objects(request):
    fsspec.register_implementation("blobs", blobs.BlobFileSystem)
    folder, prefix = trees.write(request.getfixturevalue("tmp_path") / "blobs", {}), "bucket/site/"

    def write(files):
        blobs.BlobFileSystem(folder).pipe({prefix + name: content for name, content in files.items()})

    def read():
        return {key.removeprefix(prefix): content for key, content in blobs.contents(folder).items()}

    return Site(f"blobs://{prefix[:-1]}", write, read, storage_options={"folder": folder})


class ArchiveSite(Site):
    """An archive shows a change only after the commit. So here, each call of a writer is a run of its own."""

    def __init__(self, scratch):
        self._scratch, self._stores = scratch, []
        super().__init__(f"pack:{scratch}/site", self._write, self._read)

    def _copy(self, source, destination):
        assert efsync.copy(source, destination, scheduler="inline", state_dir=self._scratch / "state").ok

    def _write(self, files):
        self._copy(trees.write(self._scratch / "in", files), self.url)
        shutil.rmtree(self._scratch / "in")
        self._catch_up()

    def _read(self):
        shutil.rmtree(self._scratch / "out", ignore_errors=True)
        if list(self._scratch.glob("site/snapshots/*")):
            self._copy(self.url, self._scratch / "out")
        return trees.read(self._scratch / "out")

    def _catch_up(self):
        for store in self._stores:
            store._has_caught_up = False
            store.catch_up()

    def store(self, below="", is_source=False, handover=None, **options):
        store = super().store(below, is_source, handover, **options)
        for opener in ("open_writer", "open_multipart"):
            setattr(store, opener, functools.partial(self._committing, getattr(store, opener)))
        self._stores += [store] * (handover is not None)
        return store

    def _committing(self, open_writer, folder):
        def call(method, *arguments):
            result = method(*arguments)
            if folder.remarks.changes:
                run = super(ArchiveSite, self).store(is_source=folder.store.is_source)
                run.inspect()
                run.begin("copy", lambda: False)
                run.take_in(folder.remarks.changes)
                assert not run.commit(Remarks())
                folder.remarks.changes.clear()
                self._catch_up()
            return result

        writer = open_writer(folder)
        for name in {"put", "link", "remove", "make_directory", "commit"} & set(dir(writer)):
            setattr(writer, name, functools.partial(call, getattr(writer, name)))
        return writer


def archive(request):
    return ArchiveSite(request.getfixturevalue("tmp_path"))
