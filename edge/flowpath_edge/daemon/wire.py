"""paho, with less work for each message. It still does the framing, the session and the sending.

Alone it would make four or five system calls a message, and in MQTT 5 build tables of all
properties and reason codes for each. So its socket is buffered, and the two packets that come in
bulk, when they carry no property, are handed over without those objects.
"""

import io
import socket
import ssl
from collections import deque
from collections.abc import Callable
from typing import Any

import msgspec
from paho.mqtt.client import Client, MQTTv5
from paho.mqtt.enums import MQTTErrorCode
from paho.mqtt.reasoncodes import ReasonCode

CHUNK = 1 << 16
# Bytes taken off the socket ahead of paho. mosquitto drops what it has for a client whose socket is
# full, even at QoS 1, once max_queued_messages wait.
MOST_HELD = 32 << 20
_WOULD_BLOCK = BlockingIOError, ssl.SSLWantReadError, ssl.SSLWantWriteError
# What follows the id: nothing, or "success" or "no matching subscribers" with no property.
_PLAIN_ACKS = b"", b"\x00", b"\x00\x00", b"\x10", b"\x10\x00"
_DONE = MQTTErrorCode.MQTT_ERR_SUCCESS


class Incoming(msgspec.Struct, gc=False):
    """What we use of paho's `MQTTMessage`, which a callback may get in its place."""

    topic: str
    payload: bytes
    retain: bool


class Wire:
    """paho reads and writes memory. `fill` and `flush` move it to and from the socket.

    `error` is what ended the connection, if the peer did not simply close it.
    """

    def __init__(self, plain: socket.socket) -> None:
        plain.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._socket, self._is_tls = plain, isinstance(plain, ssl.SSLSocket)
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
            # A short read has emptied the socket, but TLS gives one record at a time.
            if len(data) < CHUNK and not self._is_tls:
                break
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
    """`on_ack` gets the id of each message that the broker answers, and any reason for refusal."""

    wire: Wire
    on_ack: Callable[[int, ReasonCode | None], None]

    def _create_socket(self) -> Any:
        self.wire = Wire(super()._create_socket())  # type: ignore[arg-type]
        self._sock_recv = self.wire.recv  # type: ignore[method-assign,assignment]
        return self.wire

    def _handle_publish(self) -> MQTTErrorCode:
        flags, packet = self._in_packet["command"], bytes(self._in_packet["packet"])
        topic_end = 2 + int.from_bytes(packet[:2], "big")
        id_end = topic_end + (flags & 2)
        start = id_end + (self._protocol is MQTTv5)
        if flags & 4 or start > len(packet) or packet[id_end:start] > b"\0":
            return super()._handle_publish()
        if take := self._on_message:
            message = Incoming(packet[2:topic_end].decode(), packet[start:], flags & 1 == 1)
            take(self, None, message)  # type: ignore[arg-type]
        if flags & 2 and not self._manual_ack:
            return self._send_puback(int.from_bytes(packet[topic_end:id_end], "big"))
        return _DONE

    def _handle_pubackcomp(self, cmd: Any) -> MQTTErrorCode:
        packet = self._in_packet["packet"]
        if cmd != "PUBACK" or len(packet) < 2 or packet[2:] not in _PLAIN_ACKS:
            return super()._handle_pubackcomp(cmd)
        return self._do_on_publish(int.from_bytes(packet[:2], "big"), None, None)

    def _do_on_publish(self, mid: int, reason_code: Any, properties: Any) -> MQTTErrorCode:
        self.forget(mid)
        self.on_ack(mid, reason_code if reason_code and reason_code.is_failure else None)
        return _DONE

    def forget(self, mid: int) -> None:
        """Wait no longer for a message's acknowledgement, so that its id can be used again."""
        self._out_messages.pop(mid, None)
