"""A nightly backup of a file system to S3, and its restore. Run it as root to get the owners back.

python nightly_backup.py backup /mnt/efs s3://bucket/backup
python nightly_backup.py restore s3://bucket/backup /mnt/restored       the latest backup
python nightly_backup.py restore s3://bucket/backup /mnt/restored 1d    as it was a day ago

Restoring an earlier day needs a bucket with versioning turned on.
"""

import sys

import efsync


def backup(directory: str, url: str) -> efsync.CopyResult:
    # A marker for every directory stores its mode, owner and mtime.
    return efsync.copy(directory, url, dir_markers="all", delete=True)


def restore(url: str, directory: str, when: str | None = None) -> efsync.CopyResult:
    # Whoever can write to the bucket can set an object's owner, so a restore must ask for owners.
    return efsync.copy(url, directory, owner=True, as_of=when)


try:
    match sys.argv[1:]:
        case ["backup", directory, url]:
            result = backup(directory, url)
        case ["restore", url, directory, *when] if len(when) <= 1:
            result = restore(url, directory, *when)
        case _:
            sys.exit(__doc__)
except efsync.EfsyncError as error:
    sys.exit(f"{sys.argv[1]} failed: {error}")

for failure in result.errors:
    print(f"{failure.path!r}: {failure.message}", file=sys.stderr)
print(f"{sys.argv[1]}: {result.copied} copied, {result.skipped} unchanged, {result.deleted} deleted")
sys.exit(result.exit_code)
