"""What the tests of packs share. Nothing here reads an archive with efsync's own code."""

import gzip
import json
import os
import struct
import subprocess

from tests.support import needs, trees
from tests.support.trees import HardLink, Symlink, noise

MIB = 1 << 20
SMALL_PACKS = "--part-size=5M", "--multipart-threshold=5M"
ACL = struct.pack(
    "<I" + "HHI" * 5, 2, 1, 6, 2**32 - 1, 2, 4, 1234, 4, 0, 2**32 - 1, 16, 4, 2**32 - 1, 32, 0, 2**32 - 1
)
XATTRS = {
    "d/file": {"user.a=%b": b"\xff\x00\n"},
    "private": {"system.posix_acl_access": ACL},
    "d": {"user.d": b""},
}


def awkward_tree(root):
    """One of everything that an archive must keep."""
    trees.write(
        root,
        {
            "d/file": "content",
            "d/e/twin": HardLink("d/file"),
            "d/e/link": Symlink("../file"),
            "absolute": Symlink("/nowhere/" + "x" * 200),
            "empty": None,
            "nothing": b"",
            "private": "secret",
            "large": noise(5 * MIB + 1),
            "large twin": HardLink("large"),
            b"latin\xe9/new\nline \xff": "odd",
            "long/" * 30 + "☃" * 80: "deep",
        },
    )
    for name, attributes in XATTRS.items():
        for key, value in attributes.items():
            os.setxattr(root / name, key, value)
    os.chmod(root / "d/e", 0o2750)
    if os.geteuid() == 0:
        os.chown(root / "d/e", 3_000_000, 77)
        os.chown(root / "d/e/link", 1234, 77, follow_symlinks=False)
    trees.set_mtime(root / "nothing", -1_500_000_001)
    return root


def assert_same_tree(source, copy):
    trees.assert_mirror(source, copy)
    for name in trees.walk(source):
        found = [
            {
                key: os.getxattr(root / name, key, follow_symlinks=False)
                for key in os.listxattr(root / name, follow_symlinks=False)
            }
            for root in (source, copy)
        ]
        assert found[0] == found[1], name


def packs_in(archive):
    return sorted((archive / "packs").glob("*.tar"))


def untar(archive, into):
    needs.program("tar")
    into.mkdir()
    for pack in packs_in(archive):
        subprocess.run(["tar", "-xpf", pack, "-C", into, "--xattrs", "--xattrs-include=*"], check=True)
    return into


def restored(efsync, url, into, *flags):
    """On a machine that has no journal."""
    efsync("copy", url, into, *flags, env={"EFSYNC_STATE_DIR": f"{into}-state"})
    return into


def snapshots_of(efsync, url):
    return efsync("snapshots", url, "--json").of("snapshot")


def flip_bit_in(archive, content):
    [pack] = [pack for pack in packs_in(archive) if content in pack.read_bytes()]
    pack.write_bytes(pack.read_bytes().replace(content, bytes([content[0] ^ 1]) + content[1:]))


def is_pack(request):
    return request.key.endswith(".tar")


def write_archive(root, rows, pack=b""):
    """An archive as a stranger might make it. A row gets the place of its content appended."""
    writer = "20260101T000000000000Z-00000000"
    lines = [json.dumps([*row[:-1], "", f"{writer}-a00000000.tar", row[-1]]) for row in rows]
    block, first = gzip.compress("\n".join(lines).encode()), "\0".join(rows[0][:2])
    index = block + gzip.compress(json.dumps([[first, len(block)]]).encode())
    snapshot = dict.fromkeys(("files", "bytes", "written", "written_bytes", "removed", "time_ns"), 1)
    snapshot |= {"number": 1, "writer": writer, "newest_writer": writer, "command": "copy"}
    snapshot["levels"] = [[len(rows), [[f"{writer}-00000000.gz", first, len(index), len(block)]]]]
    return trees.write(
        root,
        {
            "efsync-archive.json": '{"format":1}',
            f"packs/{writer}-a00000000.tar": pack,
            f"index/{writer}-00000000.gz": index,
            "snapshots/0000000001.json.gz": gzip.compress(json.dumps(snapshot).encode()),
        },
    )


def row(directory, name, kind="f", **more):
    """Of an entry with no content."""
    return [directory, name, kind, 0, 1, 0o755, None, None, 1, "", 0, "", more or None, 0]
