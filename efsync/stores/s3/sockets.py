"""Two things about the CRT's sockets that its Python binding does not offer."""

import ctypes
import os
import socket
from contextlib import suppress

from efsync.stores.s3.transport import CONNECT_SECONDS, CertificateError

_libc = ctypes.PyDLL(None)


def disable_nagle(port: int) -> None:
    """Else the tail of each small upload waits 40 ms for a delayed ACK.

    The binding hides its descriptors, so they are told by the port they are connected to.
    """
    address, wanted, on = ctypes.create_string_buffer(128), port.to_bytes(2), ctypes.c_int(1)
    with suppress(OSError):
        for descriptor in map(int, os.listdir("/dev/fd")):
            connected = not _libc.getpeername(descriptor, address, ctypes.byref(ctypes.c_int(128)))
            if connected and address.raw[2:4] == wanted:
                _libc.setsockopt(descriptor, socket.IPPROTO_TCP, socket.TCP_NODELAY, ctypes.byref(on), 4)


def refuse_untrusted(host: str, port: int, bundle: str | None) -> None:
    """The CRT sits on a failed handshake for up to 30 s, so a slow one is diagnosed here."""
    import ssl

    try:
        with socket.create_connection((host, port), CONNECT_SECONDS) as plain:
            ssl.create_default_context(cafile=bundle).wrap_socket(plain, server_hostname=host).close()
    except ssl.SSLCertVerificationError as error:
        raise CertificateError(error.verify_message) from None
    except OSError:
        pass  # the CRT's own attempt will say what is wrong
