"""A buffered socket under paho, which alone would make four or five system calls a message."""

import io
import socket
import ssl
from typing import Any

from paho.mqtt.client import Client

CHUNK = 1 << 16
_WOULD_BLOCK = BlockingIOError, ssl.SSLWantReadError, ssl.SSLWantWriteError


class Wire:
    """paho reads and writes memory. `fill` and `flush` move it to and from the socket.

    `error` is what ended the connection, if the peer did not simply close it.
    """

    def __init__(self, plain: socket.socket) -> None:
        plain.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._socket = plain
        self.fileno, self.setblocking = plain.fileno, plain.setblocking
        self._read = io.BytesIO().read
        self.unread = 0
        self.unsent = bytearray()
        self.ended = False
        self.error: OSError | None = None

    def recv(self, size: int) -> bytes:
        data = self._read(size)
        if not data and not self.ended:
            raise BlockingIOError
        self.unread -= len(data)
        return data

    def send(self, data: bytes) -> int:
        self.unsent += data
        return len(data)

    def fill(self) -> bool:
        """Fetch more, once all is read. Return whether paho has bytes, or the end, to read."""
        if not self.unread and not self.ended:
            try:
                data = self._socket.recv(CHUNK)
            except _WOULD_BLOCK:
                return False
            except OSError as error:
                data, self.error = b"", error
            self._read, self.unread, self.ended = io.BytesIO(data).read, len(data), not data
        return True

    def flush(self) -> None:
        """Send what the socket will take. A broken one is left for `fill` to find."""
        try:
            while self.unsent:
                del self.unsent[: self._socket.send(self.unsent)]
        except _WOULD_BLOCK:
            pass
        except OSError:
            self.unsent.clear()

    def close(self) -> None:
        self.flush()
        self._socket.close()


class WiredClient(Client):
    wire: Wire

    def _create_socket(self) -> Any:
        self.wire = Wire(super()._create_socket())  # type: ignore[arg-type]
        return self.wire
