"""Copies and then verifies on a Dask cluster. With no address, it starts two workers on this host.

python dask_cluster.py /mnt/efs/data s3://bucket/data [tcp://scheduler:8786]
"""

import sys

from distributed import Client

import efsync


def connect(address: str | None = None) -> Client:
    if address:
        return Client(address)
    return Client(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0")


if __name__ == "__main__":  # Dask's local workers import this file; efsync itself needs no guard.
    if len(sys.argv) not in (3, 4):
        sys.exit(__doc__)
    source, destination = sys.argv[1:3]
    with connect(*sys.argv[3:]) as client:
        copied = efsync.copy(source, destination, scheduler=client)
        checked = efsync.verify(source, destination, scheduler=client)
    print(f"{copied.copied} copied, {checked.matched} verified")
    sys.exit(copied.exit_code or checked.exit_code)
