"""Listen to a broker, and hand what arrives to a capture file or to a collector."""

import logging
import time
from pathlib import Path
from typing import Any, Protocol

from flowpath_edge.daemon.broker import Broker
from flowpath_edge.daemon.connection import Connection
from flowpath_edge.daemon.keys import Keys, keyboard
from flowpath_edge.daemon.signals import Signals
from flowpath_edge.daemon.wire import Incoming
from flowpath_edge.errors import FlowPathError
from flowpath_edge.readings.captures import FORMAT_VERSION, Entry, Header, line

log = logging.getLogger(__name__)

# Seconds, at most, for reading what has already come when it is told to stop.
LAST_READ = 2.0


class Sink(Protocol):
    """Times are seconds since `begin`, which is given the host's UTC."""

    path: Path
    topics: set[str]
    takes_keys: bool

    def begin(self, start: float) -> None: ...
    def write(self, entries: list[Entry], now: float, keys: str) -> None: ...
    def end(self) -> None: ...


class Capture:
    takes_keys = False

    def __init__(self, path: Path, topics: set[str]) -> None:
        if path.is_file() and path.stat().st_size:
            raise FlowPathError(
                f"{path} exists, and is not overwritten. Give another name, or move it."
            )
        self.path, self.topics, self._count = path, topics, 0

    def begin(self, start: float) -> None:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        self._file = self.path.open("wb")
        self._file.write(line(Header(FORMAT_VERSION, start)))

    def write(self, entries: list[Entry], now: float, keys: str) -> None:
        self._file.writelines(map(line, entries))
        self._file.flush()
        self._count += sum(entry.topic is not None for entry in entries)

    def end(self) -> None:
        self._file.close()
        log.info("Recorded %d messages.", self._count)


def record(broker: Broker, sink: Sink, seconds: float) -> None:
    """Record for so long, or until a signal."""
    signals, heard = Signals(), list[Incoming]()

    def take(client: Any, _: Any, message: Incoming) -> None:
        heard.append(message)

    connection = Connection(broker, sink.topics, take)
    try:
        while not (connection.ready or signals.stop):
            connection.turn(1.0, signals.descriptor)
        with keyboard(sink.takes_keys) as keys:
            sink.begin(time.time())
            log.info("Recording from %s to %s. Stop with Ctrl-C.", connection.address, sink.path)
            _listen(connection, heard, sink, signals, keys, seconds)
        connection.close()
        sink.end()
    except OSError as error:
        raise FlowPathError(
            f"{sink.path} cannot be written: {error.strerror}. What it holds so far can be used. "
            "Free some space, or give another path."
        ) from error
    finally:
        connection.close()


def _listen(
    connection: Connection,
    heard: list[Incoming],
    sink: Sink,
    signals: Signals,
    keys: Keys,
    most: float,
) -> None:
    """Messages that are read together get one arrival time, as they do in the daemon."""
    start, listened, was_ready, is_last = time.monotonic(), 0.0, True, False
    while True:
        now, entries = round(time.monotonic() - start, 6), []
        if connection.ready or heard:
            if not was_ready:
                entries.append(Entry(now, away=now - listened))
            listened = now
        was_ready = listened == now
        entries += [Entry.of_message(now, x.topic, bytes(x.payload), bool(x.retain)) for x in heard]
        heard.clear()
        if is_last:
            entries.append(Entry(now, away=now - listened))
        sink.write(entries, now, keys.pressed())
        if is_last:
            return
        if is_last := signals.stop or now >= most:
            if connection.ready:
                connection.read(LAST_READ)
        else:
            connection.turn(min(most - now, 0.25), signals.descriptor, *keys.descriptors)
