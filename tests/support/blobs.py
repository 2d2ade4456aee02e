"""An fsspec driver, blobs://, that behaves as those for stores of objects do.

It has no rename and no directories, and an upload appears when its file is closed. Each object is one
local file, so that several processes see the same store.
"""

import os
from datetime import UTC, datetime
from pathlib import Path
from urllib.parse import quote, unquote

from fsspec.spec import AbstractBufferedFile, AbstractFileSystem


def install(folder):
    """Return the environment in which a Python process finds the driver."""
    about = folder / "blobs-1.dist-info"
    about.mkdir(parents=True)
    (about / "METADATA").write_text("Metadata-Version: 2.1\nName: blobs\nVersion: 1\n")
    (about / "entry_points.txt").write_text("[fsspec.specs]\nblobs = blobs:BlobFileSystem\n")
    (folder / "blobs.py").symlink_to(__file__)
    return {"PYTHONPATH": folder}


def contents(folder):
    return {unquote(path.name): path.read_bytes() for path in Path(folder).iterdir()}


class BlobFileSystem(AbstractFileSystem):
    protocol = "blobs"

    def __init__(self, folder, token=None, **options):
        super().__init__(**options)
        if token not in (None, "right"):
            raise RuntimeError(f"the token {token} is not valid")
        self.folder = Path(folder)

    @classmethod
    def _strip_protocol(cls, path):
        """If asked, it reads each path as a URL, as Azure's driver does."""
        path = super()._strip_protocol(path)
        return path.partition("#")[0].removesuffix("?") if os.environ.get("BLOBS_PARSE_URLS") else path

    def local(self, path):
        return self.folder / quote(self._strip_protocol(path), safe="")

    def ls(self, path, detail=True, **options):
        path, found = self._strip_protocol(path), {}
        for key in map(unquote, os.listdir(self.folder)):
            name, slash, _ = key.removeprefix(path + "/").partition("/")
            if key == path or (key.startswith(path + "/") and not slash):
                found[key] = self.info(key)
            elif key.startswith(path + "/"):
                found[name + "/"] = {"name": f"{path}/{name}", "type": "directory", "size": 0}
        if not found and "/" in path:
            raise FileNotFoundError(path)
        return list(found.values())

    def info(self, path, **options):
        if not self.local(path).exists():
            self.ls(path)
            return {"name": path, "type": "directory", "size": 0}
        status = self.local(path).stat()
        updated = datetime.fromtimestamp(status.st_mtime, UTC).isoformat()
        return {
            "name": path,
            "type": "file",
            "size": status.st_size,
            "updated": updated,
            "etag": status.st_ino,
        }

    def rm_file(self, path):
        self.local(path).unlink()

    def _open(self, path, mode="rb", **options):
        return _Blob(self, path, mode)


class _Blob(AbstractBufferedFile):
    def _initiate_upload(self):
        self.received = b""

    def _upload_chunk(self, final=False):
        self.received += self.buffer.getvalue()
        if final:
            arriving = self.fs.folder.with_name(os.urandom(8).hex())
            arriving.write_bytes(self.received)
            arriving.rename(self.fs.local(self.path))

    def _fetch_range(self, start, end):
        return self.fs.local(self.path).read_bytes()[start:end]
