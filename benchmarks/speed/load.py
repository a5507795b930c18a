"""Usual wearers, live: three IMUs of six channels at 100 Hz, each sending at its own moment."""

import socket
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from typing import NamedTuple

import msgspec
import numpy as np
import paho.mqtt.client as mqtt

from benchmarks.speed.baselines import CHANNELS, SENSORS
from flowpath_edge.daemon.topics import readings_topic
from tests.support import wearer

RATE = 100
# Seconds after which the motion repeats.
CYCLE = 30


def as_list(columns: dict) -> list[dict]:
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


FORMS: dict[str, Callable[[dict], bytes]] = {
    "one reading": lambda columns: msgspec.json.encode(as_list(columns)[0]),
    "columns": msgspec.json.encode,
    "list": lambda columns: msgspec.json.encode(as_list(columns)),
    "MessagePack": msgspec.msgpack.encode,
}


class Load(NamedTuple):
    wearers: int
    form: str = "columns"
    qos: int = 0

    @property
    def readings(self) -> int:
        """Readings in a message."""
        return 1 if self.form == "one reading" else 20


class Batch(NamedTuple):
    """One payload, which this sensor of each of these wearers sends. `last` is its latest time."""

    wearers: tuple[str, ...]
    sensor: str
    last: float
    payload: bytes


@cache
def motion(sensor: str) -> list[list[float]]:
    """Return each channel over two cycles, to four decimals."""
    values = wearer(CYCLE, sensors=SENSORS, rate=RATE).sensors[sensor].values
    return np.tile(values.astype(float).round(4).T, 2).tolist()


def batches(load: Load, start: float) -> Iterator[list[Batch]]:
    """Yield what is sent at each reading's time, from `start` on."""
    rng, size = np.random.default_rng(0), load.readings
    phases = rng.integers(size, size=(len(SENSORS), load.wearers))
    groups = [
        [tuple(f"wearer-{n}" for n in np.flatnonzero(row == phase)) for row in phases]
        for phase in range(size)
    ]
    for tick in range(1 << 40):
        first, phase = tick - size + 1, tick % size
        times = [round(start + (first + n) / RATE, 3) for n in range(size)]
        at, due = first % (CYCLE * RATE), []
        for sensor, names in zip(SENSORS, groups[phase], strict=True):
            if names:
                values = [channel[at : at + size] for channel in motion(sensor)]
                columns = {"time": times, **dict(zip(CHANNELS, values, strict=True))}
                due.append(Batch(names, sensor, times[-1], FORMS[load.form](columns)))
        yield due


class Sender:
    """Sends a load in real time, and goes on from where it was at each call of `send`.

    It frames its own PUBLISH packets on paho's socket, since `publish` would need a whole core.
    """

    def __init__(self, port: int, load: Load) -> None:
        self.load, self.sent = load, 0
        self._client = mqtt.Client(mqtt.CallbackAPIVersion.VERSION2)
        self._client.connect("127.0.0.1", port, keepalive=0)
        self._socket = self._client.socket()
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._socket.setblocking(True)
        motion(SENSORS[0]), motion(SENSORS[1]), motion(SENSORS[2])
        self._due = round(time.time(), 2) + 0.1
        self._batches = batches(load, self._due)

    def send(
        self,
        seconds: float,
        wait: Callable[[float], None] = time.sleep,
        sending: Callable[[list[Batch]], None] = lambda _: None,
    ) -> None:
        for _, due in zip(range(round(seconds * RATE)), self._batches, strict=False):
            packets = [self._packets(batch) for batch in due]
            wait(0)
            while (early := self._due - time.time()) > 0:
                wait(early)
            self._due += 1 / RATE
            sending(due)
            self._socket.sendall(b"".join(packets))
            self.sent += sum(len(batch.wearers) for batch in due)
            if self.load.qos:
                self._discard_acknowledgements()

    def _packets(self, batch: Batch) -> bytes:
        heads = _heads(batch.wearers, batch.sensor, len(batch.payload), self.load.qos)
        return batch.payload.join(heads) + batch.payload

    def _discard_acknowledgements(self) -> None:
        with suppress(BlockingIOError):
            self._socket.recv(1 << 20, socket.MSG_DONTWAIT)


@cache
def _topics(wearers: tuple[str, ...], sensor: str) -> list[bytes]:
    topics = (readings_topic(name, sensor).encode() for name in wearers)
    return [len(topic).to_bytes(2, "big") + topic for topic in topics]


def _heads(wearers: tuple[str, ...], sensor: str, size: int, qos: int) -> list[bytes]:
    """Return what goes before each wearer's payload in MQTT 3.1.1."""
    return [
        _fixed_header(len(topic) + 2 * qos + size, qos) + topic + b"\0\1" * qos
        for topic in _topics(wearers, sensor)
    ]


@cache
def _fixed_header(size: int, qos: int) -> bytes:
    """For a size under 16,384."""
    length = [size] if size < 128 else [size % 128 + 128, size // 128]
    return bytes([0x30 | qos << 1, *length])
