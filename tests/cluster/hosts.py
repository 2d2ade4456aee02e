"""A cluster as on separate hosts: each has its own network, and its own mount of one simulated EFS."""

import contextlib
import socket
from itertools import count
from pathlib import Path
from urllib.parse import urlsplit

from tests.cluster.clusters import CREDENTIALS, Cluster, after_mounting
from tests.cluster.network import Network, relay
from tests.support.mounts import slowfs
from tests.support.servers import LOOPBACK


class Hosts:
    """The orchestrator and each worker can reach the scheduler, and not each other."""

    def __init__(self, stack, folder, latencies=(0.25, 2.7), env=None):
        self._stack = stack
        self._folder = folder
        self._latencies = latencies
        self._env = CREDENTIALS | (env or {})
        self._numbers = count()
        self._network = Network(stack)
        self.mount = self._new_mount()  # The orchestrator's. Each worker has its own at the same path.
        self.orchestrator = self._network.add_host()
        self.cluster = Cluster(stack, self._network.hub)
        self.homes = {}  # Each worker's namespace and mount, by its name.

    def _new_mount(self):
        point = self._folder / f"mount{next(self._numbers)}"
        return self._stack.enter_context(slowfs(self._folder / "backing", point, *self._latencies))

    def staff(self, wanted):
        """Add or remove workers until there are so many."""
        self.cluster.remove(*self.cluster.workers[wanted:])
        homes = [
            (self._network.add_host(), self._new_mount()) for _ in range(wanted - len(self.cluster.workers))
        ]
        settings = [
            {
                "host": host.address,
                "prefix": host.prefix + after_mounting("mount", "--bind", mount.path, self.mount.path),
                "env": self._env,
            }
            for host, mount in homes
        ]
        self.homes |= zip((worker.name for worker in self.cluster.add_workers(*settings)), homes, strict=True)
        return self.cluster.workers

    def stored(self, path):
        """Where a path of the mount can be read past every cache."""
        return self.mount.backing / path.relative_to(self.mount.path)

    def bytes_to_scheduler(self):
        """All that the other hosts have sent it."""
        rows = map(str.split, Path(f"/proc/{self._network.hub.pid}/net/dev").read_text().splitlines())
        return sum(int(row[1]) for row in rows if row[0].startswith("to"))

    @contextlib.contextmanager
    def reaching(self, url):
        """Lets every host reach a server on this process's loopback, at the same address."""
        port = urlsplit(url).port
        with contextlib.ExitStack() as stack:
            for host in (self.orchestrator, *(self.homes[worker.name][0] for worker in self.cluster.workers)):
                stack.enter_context(relay(host.socket(), socket.socket, (LOOPBACK, port), port))
            yield
