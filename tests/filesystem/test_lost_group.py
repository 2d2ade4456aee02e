"""A group that cannot be kept does not pass its rights on to another."""

import os

from tests.support import needs, trees

MODES = {
    "d": (0o750, 0o700),
    "d/private": (0o640, 0o600),
    "d/barred": (0o604, 0o600),
    "d/open": (0o664, 0o664),
}


def test_nobody_gains_by_a_refused_chown(data_path, copy, efsync, src, with_habit):
    needs.root()
    trees.write(src, {name: None if name == "d" else name for name in MODES})
    for name, (mode, _) in MODES.items():
        os.chown(src / name, 1234, 5555)
        (src / name).chmod(mode)
    mount = with_habit("nochown")
    copy(src, mount.path)
    found = {name: (mount.backing / name).stat().st_mode & 0o7777 for name in MODES}
    assert found == {name: narrowed for name, (_, narrowed) in MODES.items()}
    assert copy(src, mount.path).counts("copied", "mended") == (0, 0)
    efsync("verify", src, mount.path, "--no-owner")
