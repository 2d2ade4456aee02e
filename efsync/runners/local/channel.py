"""Pickled messages over a socket pair between the orchestrator and one of its own workers."""

import pickle
import socket
import threading
from typing import Any


class Channel:
    def __init__(self, end: socket.socket) -> None:
        self.socket = end
        self._unread = bytearray()
        self._sending = threading.Lock()

    def send(self, message: object) -> None:
        data = pickle.dumps(message, pickle.HIGHEST_PROTOCOL)
        with self._sending:
            self.socket.sendall(len(data).to_bytes(8) + data, getattr(socket, "MSG_NOSIGNAL", 0))

    def receive(self) -> list[Any]:
        """Reads once, and returns the messages that are now whole. Raises EOFError at the end."""
        try:
            data = self.socket.recv(1 << 16)
        except ConnectionError:
            data = b""
        if not data:
            raise EOFError
        unread, messages = self._unread, []
        unread += data
        while len(unread) >= (end := 8 + int.from_bytes(unread[:8])):
            messages.append(pickle.loads(unread[8:end]))
            del unread[:end]
        return messages
