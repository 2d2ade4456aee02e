"""The steps of scripts/demo, which sets up the environment that this needs."""

import contextlib
import hashlib
import os
import shlex
import signal
import subprocess
import sys
import sysconfig
import tempfile
import textwrap
import time
from pathlib import Path

from tests.support.servers import moto_server

MIB = 1 << 20
FILE_MIB = 160
BUCKET = "demo"


class Tour:
    def __init__(self, folder, server):
        self.folder, self.s3 = folder, server.client()
        # Nothing of the user's own AWS settings or journal takes part.
        kept = {name: value for name, value in os.environ.items() if not name.startswith(("AWS_", "EFSYNC_"))}
        self.environment = kept | server.environment()
        self.environment |= {
            "AWS_CONFIG_FILE": os.devnull,
            "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
            "EFSYNC_STATE_DIR": str(folder / "state"),
            "no_proxy": "127.0.0.1",
            "NO_PROXY": "127.0.0.1",
        }
        self.s3.create_bucket(Bucket=BUCKET)

    def copy_a_tree(self):
        heading("1. Copy a tree: this Python's standard library")
        library = sysconfig.get_path("stdlib")
        filters = "--exclude", "site-packages", "--exclude", "__pycache__"
        self.run("copy", library, "mirror", *filters)
        remark("A second run finds nothing to do.")
        self.run("copy", library, "mirror", *filters)

    def kill_and_resume_an_upload(self):
        heading(f"2. Upload {FILE_MIB} MiB to a stand-in for S3 (moto), and kill the upload")
        with open(self.folder / "large.bin", "wb") as file:
            for _ in range(FILE_MIB):
                file.write(os.urandom(MIB))
        with self.started("upload", "large.bin", f"s3://{BUCKET}/", "--bwlimit", "40M") as upload:
            while self.bytes_in_open_uploads() < FILE_MIB * MIB * 0.6:
                if upload.poll() is not None:
                    sys.exit("demo: the upload ended before it could be killed")
                time.sleep(0.05)
            upload.kill()
        print()
        remark(f"Killed with SIGKILL. The server holds {self.bytes_in_open_uploads() // MIB} MiB of parts.")
        self.run("status")

        heading("3. Resume it: no paths needed, and only the missing parts are sent")
        self.run("upload", "--resume")
        stored = self.s3.get_object(Bucket=BUCKET, Key="large.bin")["Body"].read()
        if (
            hashlib.sha256(stored).digest()
            != hashlib.sha256((self.folder / "large.bin").read_bytes()).digest()
        ):
            sys.exit("demo: the object differs from the file")
        remark("Read back with boto3, the object has the file's SHA-256.")

    def collect_an_orphan(self):
        heading("4. Abort an upload that another tool left behind")
        orphan = {"Bucket": BUCKET, "Key": "forgotten.tar"}
        orphan["UploadId"] = self.s3.create_multipart_upload(**orphan)["UploadId"]
        self.s3.upload_part(**orphan, PartNumber=1, Body=bytes(32 * MIB))
        remark("Its parts show in no listing of objects, yet S3 bills them. gc waits 7 days unless told.")
        self.run("gc", f"s3://{BUCKET}", "--older-than", "0")
        if self.bytes_in_open_uploads():
            sys.exit("demo: an upload is still open")

    def archive_in_packs(self):
        heading("5. Archive the tree in Deep Archive, as a few tar files with an index")
        archive, flags = f"pack:s3://{BUCKET}/archive", ("--delete", "--storage-class", "DEEP_ARCHIVE")
        self.run("copy", "mirror", archive, *flags)
        objects = self.s3.list_objects_v2(Bucket=BUCKET, Prefix="archive/")["KeyCount"]
        remark(f"The bucket holds them in {objects} objects. After one edit, the next run packs one file.")
        with open(edited := self.folder / "mirror/this.py", "a") as file:
            file.write("# Edited.\n")
        self.run("copy", "mirror", archive, *flags)
        self.run("snapshots", archive)
        remark("To get a file back, only its own pack is thawed. moto does that at once; S3 takes hours.")
        self.run("copy", f"{archive}/this.py", ".", "--restore", "bulk", "--wait")
        if (self.folder / "this.py").read_bytes() != edited.read_bytes():
            sys.exit("demo: the restored file differs from the edited one")

    def compare_storage(self):
        heading("6. Compare a local folder with the bucket")
        remark("The bucket's figures are those of moto on this machine, and say nothing about S3.")
        (self.folder / "disk").mkdir()
        self.run(
            "bench", "--quick", "--files", "96", "--size", "16M", "disk=disk", f"moto=s3://{BUCKET}/bench"
        )

    def bytes_in_open_uploads(self):
        uploads = self.s3.list_multipart_uploads(Bucket=BUCKET).get("Uploads", [])
        listings = [
            self.s3.list_parts(Bucket=BUCKET, Key=each["Key"], UploadId=each["UploadId"]) for each in uploads
        ]
        return sum(part["Size"] for listing in listings for part in listing.get("Parts", []))

    def run(self, *arguments):
        with self.started(*arguments) as process:
            if process.wait():
                sys.exit(f"demo: efsync ended with status {process.returncode}")

    @contextlib.contextmanager
    def started(self, *arguments):
        print(styled(f"$ efsync {shlex.join(arguments)}", "36"), flush=True)
        # In a group of its own, so that Ctrl-C reaches it once, from here, and it can tidy up.
        process = subprocess.Popen(
            ["efsync", *arguments], cwd=self.folder, env=self.environment, process_group=0
        )
        try:
            yield process
        finally:
            process.terminate()
            process.wait()


def styled(text, code):
    return f"\033[{code}m{text}\033[0m" if sys.stdout.isatty() and "NO_COLOR" not in os.environ else text


def heading(text):
    print(f"\n{styled(text, '1')}\n", flush=True)


def remark(text):
    print(styled(textwrap.fill(text, 80, initial_indent="# ", subsequent_indent="# "), "2"), flush=True)


def stop(number, frame):
    for each in STOPPING:
        signal.signal(each, signal.SIG_IGN)  # A second Ctrl-C must not cut the cleaning short.
    sys.exit(128 + number)


STOPPING = signal.SIGINT, signal.SIGTERM, signal.SIGHUP


def main():
    for number in STOPPING:
        signal.signal(number, stop)
    try:
        with tempfile.TemporaryDirectory(prefix="efsync-demo-") as folder, moto_server() as server:
            tour = Tour(Path(folder), server)
            tour.copy_a_tree()
            tour.kill_and_resume_an_upload()
            tour.collect_an_orphan()
            tour.archive_in_packs()
            tour.compare_storage()
    finally:
        print("\nThe server is stopped and the demo's files are removed.")


if __name__ == "__main__":
    main()
