"""The errors that efsync raises, and the one place that words a library's error for people."""

import errno


class EfsyncError(Exception):
    """Base of every error that efsync raises."""

    exit_code = 1


class UsageError(EfsyncError):
    """Bad arguments, or a refusal. Nothing was changed."""

    exit_code = 2


class FatalError(EfsyncError):
    """A fault that stops a whole run, such as a full disk, no credentials or no such bucket."""


class SourceNotFoundError(FatalError):
    """The source does not exist."""


class ItemError(EfsyncError):
    """One file or directory failed; the run goes on."""


class Vanished(ItemError):
    """The source went away after it was listed."""


class SourceChanged(ItemError):
    """The source is no longer the version that was being read."""


class Corrupted(ItemError):
    """Bytes did not match their checksum."""


class PartialLost(ItemError):
    """The hidden file or multipart upload of a large transfer is gone."""


class AlreadyThere(ItemError):
    """The final name appeared during a transfer that may not overwrite."""


class Unsupported(ItemError):
    """The destination has no such kind of file. It is skipped with a warning."""


class Denied(ItemError):
    """A remote store refused a request for lack of permission."""


class Stopped(Exception):
    """Unwinds a unit of work after the run was told to stop."""


_STOPS_THE_RUN = {errno.ENOSPC, errno.EDQUOT, errno.EROFS}
_ADVICE = {
    errno.ENOSPC: "free some space and run again",
    errno.EDQUOT: "raise the quota or free some space, and run again",
    errno.EROFS: "mount it read-write and run again",
    errno.EACCES: "check its permissions",
    errno.EPERM: "check its owner and permissions",
    errno.EIO: "check the disk or mount, and run again",
    errno.ESTALE: "another client replaced it; run again",
    errno.EMFILE: "raise `ulimit -n` or lower --threads",
    errno.ENAMETOOLONG: "the destination allows only shorter names",
}


def is_fatal(error: BaseException) -> bool:
    return isinstance(error, FatalError) or (isinstance(error, OSError) and error.errno in _STOPS_THE_RUN)


def explain(error: BaseException, excludable: bool = False) -> str:
    """The cause, and what to do next where that is known. `excludable` is for an entry below the roots."""
    if isinstance(error, EfsyncError):
        return str(error)
    if isinstance(error, OSError) and error.strerror:
        advice = _ADVICE.get(error.errno or 0, "")
        if excludable and error.errno == errno.EACCES:
            advice += ", or leave it out with --exclude"
        return f"{error.strerror}; {advice}" if advice else error.strerror
    return f"{type(error).__name__}: {error}"
