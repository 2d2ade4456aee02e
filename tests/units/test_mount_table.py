"""/proc/self/mountinfo and /etc/fstab, with any names in them."""

import io
import os
import re
from unittest import mock

from hypothesis import example
from hypothesis import strategies as st

from efsync.host import mounts
from tests.units.fuzzing import fuzz, made_of

ROOT = b"1 0 8:1 / / rw - ext4 /dev/sda1 rw\n"
NAMES = made_of(*"a- \t\n\r\x0b\\#ü\udcff", "\\040").map("x{}".format)


def tables(mountinfo, fstab=b""):
    files = {"/proc/self/mountinfo": mountinfo, "/etc/fstab": fstab}
    return mock.patch.object(mounts, "open", lambda path, mode: io.BytesIO(files[path]), create=True)


def as_the_kernel_writes(text):
    return re.sub(rb"[ \t\n\\]", lambda match: b"\\%03o" % match[0][0], os.fsencode(text))


@fuzz(NAMES, NAMES | st.just(""), st.sampled_from([b"", b"shared:1 ", b"shared:1 master:2 "]))
@example("x", "", b"")
def test_a_mount_is_found_under_any_name(name, source, optional):
    point = f"/no-such-parent/{name}"
    escaped = as_the_kernel_writes(point)
    line = b"2 1 0:50 / %s rw %s- nfs4 %s vers=4.1\n" % (escaped, optional, as_the_kernel_writes(source))
    fstab = b"# /a /no-such-parent ext4\nserver:/  %s\tnfs4 defaults 0 0\n" % escaped
    with tables(ROOT + line, fstab):
        found = mounts.mount_of(point + "/below")
        assert found == (point, "nfs4", source, ("rw", "vers=4.1"), "0:50", "/") and found.is_network
        assert mounts.mount_of(point + "2").type == "ext4"
        assert mounts.unmounted_fstab_point(point) is None
    with tables(ROOT, fstab):
        assert mounts.unmounted_fstab_point(point + "/below") == point


@fuzz(made_of("1 ", "- ", "/x", "/", " ", "\\000", "\\777", "\n", "#", "\udcff", most=14).map(os.fsencode))
@example(b"a /x\\000/y ext4")
def test_a_line_that_makes_no_sense_hides_no_other(junk):
    with tables(junk + b"\n" + ROOT, junk + b"\n/dev/sdb /no-such-mount ext4\n"):
        assert mounts.mount_of("/elsewhere").type == "ext4"
        assert mounts.unmounted_fstab_point("/no-such-mount/a") == "/no-such-mount"
