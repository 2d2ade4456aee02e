"""Follows a copy through its events.

python progress.py /data /mnt/efs/data
"""

import sys

import efsync


def show(event: efsync.Event) -> None:
    match event:
        case efsync.Start(source=source, destination=destination):
            print(f"{source} -> {destination}")
        case efsync.Progress(scanning=True):
            print(f"{event.files} files so far, still scanning")
        case efsync.Progress():
            print(f"{event.files} of {event.files_total} files, {event.bytes} of {event.bytes_total} bytes")
        case efsync.Notice() | efsync.Failure():
            print(f"{event.event}: {event.path!r}: {event.message}", file=sys.stderr)


if len(sys.argv) != 3:
    sys.exit(__doc__)
result = efsync.copy(sys.argv[1], sys.argv[2], on_event=show)
print(f"{result.copied} copied in {result.seconds:.1f} s")
sys.exit(result.exit_code)
