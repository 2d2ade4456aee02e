"""Was the copy right? Each check returns what is wrong, or None."""

import hashlib
import os
import subprocess
from concurrent.futures import ThreadPoolExecutor

PIECE = 4 << 20


def same_tree(source, copy, with_metadata, *more_flags):
    """Names, kinds and content for every tool; for efsync also modes, owners, times and hard links."""
    flags = ["-aHAX", "--modify-window=-1"] if with_metadata else ["-rl"]
    command = ["rsync", "-nic", "--delete", *flags, *more_flags, f"{source}/", f"{copy}/"]
    compared = subprocess.run(command, capture_output=True, text=True, errors="replace")
    # A destination root keeps its own mode and times.
    lines = [line for line in compared.stdout.splitlines() if not line.endswith(" ./")]
    if compared.returncode:
        return f"cannot compare: {compared.stderr.strip()[:200]}"
    return f"{len(lines)} entries differ, first: {lines[0]}" if lines else None


def same_file(source, copy):
    compared = subprocess.run(["cmp", source, copy], capture_output=True, text=True)
    return (compared.stdout + compared.stderr).strip() if compared.returncode else None


def same_objects(source, client, bucket, prefix):
    """MinIO's ETag of an object sent in one request is the MD5 of what it stored."""
    pages = client.get_paginator("list_objects_v2").paginate(Bucket=bucket, Prefix=prefix)
    stored = {(item["Key"], item["ETag"].strip('"')) for page in pages for item in page.get("Contents", [])}
    wanted = {
        (f"{prefix}{path.relative_to(source)}", hashlib.md5(path.read_bytes()).hexdigest())
        for path in source.rglob("*")
        if path.is_file()
    }
    wrong = sorted({key for key, _ in stored ^ wanted})
    return f"{len(wrong)} objects differ, first: {wrong[0]}" if wrong else None


def same_object(source, client, bucket, key):
    size = source.stat().st_size
    try:
        if (stored := client.head_object(Bucket=bucket, Key=key)["ContentLength"]) != size:
            return f"the object has {stored} bytes, not {size}"
    except client.exceptions.ClientError as error:
        return str(error)
    if open_uploads(client, bucket):
        return "an upload was left open"

    def same_range(start, end):
        body = client.get_object(Bucket=bucket, Key=key, Range=f"bytes={start}-{end - 1}")["Body"]
        with source.open("rb") as file:
            while piece := body.read(PIECE):
                if piece != os.pread(file.fileno(), len(piece), start):
                    return False
                start += len(piece)
        return start == end

    with ThreadPoolExecutor() as pool:
        halves = list(pool.map(same_range, [0, size // 2], [size // 2, size]))
    return None if all(halves) else "the object's content differs"


def open_uploads(client, bucket):
    return client.list_multipart_uploads(Bucket=bucket).get("Uploads", [])
