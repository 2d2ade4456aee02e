"""A full backup of a file system to S3, and its restore. Run it as root to get the owners back.

python backup_and_restore.py backup /mnt/efs s3://bucket/backup
python backup_and_restore.py restore s3://bucket/backup /mnt/efs
"""

import sys

import efsync

if len(sys.argv) != 4 or sys.argv[1] not in ("backup", "restore"):
    sys.exit(__doc__)
action, source, destination = sys.argv[1:]

try:
    if action == "backup":
        # A marker for every directory stores its mode, owner and mtime.
        result = efsync.copy(source, destination, dir_markers="all", delete=True)
    else:
        # Whoever can write to the bucket can set an object's owner, so a restore must ask for owners.
        result = efsync.copy(source, destination, owner=True)
except efsync.EfsyncError as error:
    sys.exit(f"{action} failed: {error}")

for failure in result.errors:
    print(f"{failure.path!r}: {failure.message}", file=sys.stderr)
print(f"{action}: {result.copied} copied, {result.skipped} unchanged, {result.deleted} deleted")
sys.exit(result.exit_code)
