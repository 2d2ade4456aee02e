"""Opens a TCP connection for the boto3 transport, trying a host's addresses side by side."""

import errno
import os
import selectors
import socket
import time
from typing import cast

_HEAD_START = 0.25  # seconds for each address before the next is tried too, as in RFC 8305


def dial(host: str, port: int, timeout: float) -> socket.socket:
    """The first connection that is made. `timeout` counts from the last address's start."""
    addresses = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
    failure, deadline = OSError("it has no address"), 0.0
    with selectors.PollSelector() as selector:
        try:
            while addresses or selector.get_map():
                if addresses:
                    family, kind, protocol, _, address = addresses.pop(0)
                    deadline = time.monotonic() + timeout
                    try:
                        attempt = socket.socket(family, kind, protocol)
                    except OSError as error:  # this host has no IPv6
                        failure = error
                        continue
                    attempt.setblocking(False)
                    if (number := attempt.connect_ex(address)) not in (0, errno.EINPROGRESS):
                        attempt.close()
                        failure = OSError(number, os.strerror(number))
                        continue
                    selector.register(attempt, selectors.EVENT_WRITE)
                ready = selector.select(_HEAD_START if addresses else deadline - time.monotonic())
                if not (ready or addresses):
                    raise TimeoutError(errno.ETIMEDOUT, "timed out")
                for key, _ in ready:
                    attempt = cast(socket.socket, selector.unregister(key.fileobj).fileobj)
                    if not (number := attempt.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR)):
                        attempt.settimeout(timeout)
                        attempt.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                        return attempt
                    attempt.close()
                    failure = OSError(number, os.strerror(number))
            raise failure
        finally:
            for key in selector.get_map().values():
                cast(socket.socket, key.fileobj).close()
