"""A group that cannot be kept does not pass its rights on to another."""

import os
import random

from tests.support import needs, trees
from tests.support.access import rights, setfacl, xattrs
from tests.support.sampling import seed

MODES = {
    "d": (0o750, 0o700),
    "passage": (0o710, 0o700),
    "d/private": (0o640, 0o600),
    "d/barred": (0o604, 0o600),
    "d/open": (0o664, 0o664),
}


def test_nobody_gains_by_a_refused_chown(data_path, copy, efsync, src, with_habit):
    needs.root()
    trees.write(src, {name: None if name in ("d", "passage") else name for name in MODES})
    for name, (mode, _) in MODES.items():
        os.chown(src / name, 1234, 5555)
        (src / name).chmod(mode)
    mount = with_habit("nochown")
    copy(src, mount.path)
    found = {name: (mount.backing / name).stat().st_mode & 0o7777 for name in MODES}
    assert found == {name: narrowed for name, (_, narrowed) in MODES.items()}
    assert copy(src, mount.path).counts("copied", "mended") == (0, 0)
    efsync("verify", src, mount.path, "--no-owner")


def test_the_kernel_finds_no_gain_where_an_acl_arrives_without_its_group(data_path, copy, src, local_dst):
    needs.root()
    dice, users = random.Random(seed()), [(1234, 77), (2000, 0), (2000, 77), (2000, 88), (2000, 2000)]
    for name in map(str, range(40)):
        os.chown(trees.write(src, {name: ""}) / name, 0, 77)
        named = dice.sample(["u:1234", "g:0", "g:88"], dice.randint(1, 2))
        setfacl(
            src / name, "-m", ",".join(f"{who}:{dice.choice('0466')}" for who in ["g:", "o:", "m:", *named])
        )
    without_chown = needs.program("setpriv"), "--bounding-set=-chown"
    copy(src, local_dst, prefix=without_chown)
    before, after = rights(src, users), rights(local_dst, users)
    assert after < before and len(after) > len(before) / 2
    assert all(xattrs(local_dst / str(number)) for number in range(40))
    assert copy(src, local_dst, prefix=without_chown).counts("copied", "mended") == (0, 0)
