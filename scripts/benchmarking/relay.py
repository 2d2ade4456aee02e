"""Puts relay.c in front of an S3 server."""

import contextlib
import dataclasses
import subprocess
from pathlib import Path
from urllib.parse import urlsplit

from tests.support.mounts import compiled
from tests.support.servers import LOOPBACK, Server


@dataclasses.dataclass
class Relay:
    server: Server  # The same server, by way of the relay.
    process: subprocess.Popen

    def traffic(self):
        """Bytes that clients sent and connections they opened, since the last call."""
        print(file=self.process.stdin, flush=True)
        sent, connections = map(int, self.process.stdout.readline().split())
        return sent, connections


@contextlib.contextmanager
def relay(server, delay_ms=0, bytes_a_second=0):
    address = urlsplit(server.url)
    program = compiled(Path(__file__).with_suffix(".c"), "-pthread")
    command = [program, str(address.port), str(delay_ms), str(bytes_a_second)]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, process_group=0
    ) as process:
        port = int(process.stdout.readline())
        yield Relay(dataclasses.replace(server, url=f"{address.scheme}://{LOOPBACK}:{port}"), process)
