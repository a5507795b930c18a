"""A buffered socket under paho, which alone would make four or five system calls a message."""

import io
import socket
import ssl
from collections import deque
from typing import Any

from paho.mqtt.client import Client

CHUNK = 1 << 16
# Bytes taken off the socket ahead of paho. mosquitto drops what it has for a client whose socket is
# full, even at QoS 1, once max_queued_messages wait.
MOST_HELD = 32 << 20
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
        self._chunks: deque[bytes] = deque()
        self.unread = self._held = 0
        self.unsent = bytearray()
        self.ended = False
        self.error: OSError | None = None

    def recv(self, size: int) -> bytes:
        data = self._read(size)
        if not data and (self._chunks or not self.ended):
            raise BlockingIOError
        self.unread -= len(data)
        return data

    def send(self, data: bytes) -> int:
        self.unsent += data
        return len(data)

    @property
    def has_more(self) -> bool:
        """Whether paho has bytes, or the end, to read with no help from the socket."""
        return bool(self.unread or self._chunks or self.ended)

    def fill(self) -> bool:
        """Empty the socket, line up a chunk for paho, and return `has_more`."""
        while not self.ended and self._held < MOST_HELD:
            try:
                data = self._socket.recv(CHUNK)
            except _WOULD_BLOCK:
                break
            except OSError as error:
                data, self.error = b"", error
            self._chunks.append(data)
            self._held, self.ended = self._held + len(data), not data
        if not self.unread and self._chunks:
            data = self._chunks.popleft()
            self._read, self.unread = io.BytesIO(data).read, len(data)
            self._held -= len(data)
        return self.has_more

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

    def forget(self, mid: int) -> None:
        """Wait no longer for a message's acknowledgement, so that its id can be used again."""
        self._out_messages.pop(mid, None)
