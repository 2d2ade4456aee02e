"""Network namespaces that are joined to one hub and to nothing else. They need root."""

import contextlib
import ctypes
import os
import socket
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from itertools import count

from tests.support import needs
from tests.support.servers import LOOPBACK


class Namespace:
    """It has no name, and ends with the process that holds it, which ends with this one."""

    def __init__(self, stack, address):
        self.address = address
        command = ["unshare", "--net", "sh", "-c", "echo; exec cat"]
        holder = stack.enter_context(subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE))
        assert holder.stdout.readline(), "cannot make a network namespace"
        self.pid = holder.pid
        self.prefix = ("nsenter", f"--net=/proc/{self.pid}/ns/net")
        self.ip("link set lo up")

    def ip(self, *commands):
        command = [*self.prefix, needs.program("ip"), "-batch", "-"]
        subprocess.run(command, input="\n".join(commands), text=True, check=True)

    def socket(self):
        """A socket stays in the namespace in which it was made, so a thread goes there to make one."""

        def make():
            with open(f"/proc/{self.pid}/ns/net") as namespace:
                if ctypes.CDLL(None, use_errno=True).setns(namespace.fileno(), 0):
                    raise OSError(code := ctypes.get_errno(), os.strerror(code))
            return socket.socket()

        with ThreadPoolExecutor(1) as thread:
            return thread.submit(make).result()


class Network:
    def __init__(self, stack):
        self._stack = stack
        self._numbers = count(2)
        self.hub = Namespace(stack, "192.0.2.1")

    def add_host(self):
        """Its only route leads to the hub."""
        number = next(self._numbers)
        host, hub = Namespace(self._stack, f"192.0.2.{number}"), self.hub
        hub.ip(
            f"link add to{number} type veth peer name eth0 netns {host.pid}",
            f"address add {hub.address} peer {host.address} dev to{number}",
            f"link set to{number} up",
        )
        host.ip(f"address add {host.address} peer {hub.address} dev eth0", "link set eth0 up")
        return host


@contextlib.contextmanager
def relay(listener, new_socket, target, port=0):
    """Joins each connection to a loopback port of `listener`'s namespace to `target`. Yields that port."""

    def pump(source, sink):
        with contextlib.suppress(OSError):
            while data := source.recv(1 << 16):
                sink.sendall(data)
        with contextlib.suppress(OSError):
            sink.shutdown(socket.SHUT_RDWR)

    def join(near):
        with contextlib.suppress(OSError), near, new_socket() as far:
            far.connect(target)
            for end in (near, far):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            back = threading.Thread(target=pump, args=(far, near), daemon=True)
            back.start()
            pump(near, far)
            back.join()

    def accept():
        with contextlib.suppress(OSError):  # Shutting the listener down ends this loop.
            while True:
                threading.Thread(target=join, args=(listener.accept()[0],), daemon=True).start()

    with listener:
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.bind((LOOPBACK, port))
        listener.listen(256)
        threading.Thread(target=accept, daemon=True).start()
        try:
            yield listener.getsockname()[1]
        finally:
            listener.shutdown(socket.SHUT_RDWR)
