"""Extended attributes, which is also how Linux keeps ACLs."""

import errno
import os
from collections.abc import Mapping

from efsync.stores.base import Remarks

_KERNEL_ENOTSUPP = 524  # some NFS clients let this internal number out
_UNSUPPORTED = {errno.ENOTSUP, errno.EOPNOTSUPP, errno.ENOSYS, _KERNEL_ENOTSUPP}


def _copied(name: str) -> bool:
    if name.startswith(("user.", "system.posix_acl_")):
        return True
    # A label belongs to the policy of its host, and the rest of system.* to its file system.
    return os.geteuid() == 0 and name != "security.selinux" and not name.startswith("system.")


def _path(directory: int, name: str) -> str:
    return f"/proc/self/fd/{directory}/{name}"  # these calls take no directory descriptor


def read(directory: int, name: str, follow: bool = False) -> dict[str, bytes] | None:
    """None where the file system has none."""
    if not hasattr(os, "listxattr"):
        return None
    path = _path(directory, name)
    try:
        keys = filter(_copied, os.listxattr(path, follow_symlinks=follow))
        return {key: os.getxattr(path, key, follow_symlinks=follow) for key in keys}
    except OSError as error:
        if error.errno in _UNSUPPORTED:
            return None
        raise


def write(directory: int, name: str, wanted: Mapping[str, bytes], remarks: Remarks) -> bool:
    """Makes the attributes equal `wanted`, and says if any changed."""
    present = read(directory, name)
    if (present or {}) == wanted:
        return False
    if present is not None:
        path = _path(directory, name)
        try:
            for key in present.keys() - wanted.keys():
                os.removexattr(path, key, follow_symlinks=False)
            # An ACL can take away the write permission that the others need, so it goes last.
            for key in sorted(wanted, key=lambda key: key.startswith("system.")):
                if present.get(key) != wanted[key]:
                    os.setxattr(path, key, wanted[key], follow_symlinks=False)
            return True
        except OSError as error:
            if error.errno not in _UNSUPPORTED:
                raise
    remarks.warnings["xattrs"] = "the destination keeps no xattrs or ACLs; the data is copied without them"
    return False
