"""Who may do what, as the kernel judges it, and the tools that set and compare ACLs."""

import os
import subprocess

from tests.support import needs, trees

_PROBE = """
for name in "$@"; do
    for right in r w x; do test -$right "$name" && printf '%s\\0' "$right $name"; done
done; true
"""


def setfacl(path, *arguments):
    subprocess.run([needs.program("setfacl"), *arguments, path], check=True)


def xattrs(path):
    names = os.listxattr(path, follow_symlinks=False)
    return {name: os.getxattr(path, name, follow_symlinks=False) for name in names}


def rights(root, users):
    """All that `users`, given as (uid, gid), may do below root: {(user, "r name"), ...}."""
    needs.root()
    names, found = [".", *trees.walk(root)], set()
    for user in users:
        become = [needs.program("setpriv"), f"--reuid={user[0]}", f"--regid={user[1]}", "--clear-groups"]
        output = subprocess.check_output([*become, "sh", "-c", _PROBE, "sh", *names], cwd=root)
        found |= {(user, os.fsdecode(right)) for right in output.split(b"\0")[:-1]}
    return found


def rsync_differences(src, dst, *flags):
    command = [needs.program("rsync"), "-aHAXnic", "--numeric-ids", "--delete", *flags, f"{src}/", f"{dst}/"]
    return subprocess.check_output(command, text=True).splitlines()
