"""Write what arrives on the readings topics to a capture."""

import logging
import math
import time
from pathlib import Path
from typing import Any, BinaryIO

from paho.mqtt.client import MQTTMessage

from flowpath_edge.daemon.connection import Connection
from flowpath_edge.daemon.settings import Settings
from flowpath_edge.daemon.signals import Signals
from flowpath_edge.errors import FlowPathError
from flowpath_edge.readings.captures import FORMAT_VERSION, Entry, Header, line

log = logging.getLogger(__name__)


def record(settings: Settings, path: Path, seconds: float = math.inf) -> int:
    """Record for so long, or until a signal, and return the number of messages."""
    if path.is_file() and path.stat().st_size:
        raise FlowPathError(
            f"{path} exists, and is not overwritten. Give another name, or move it."
        )
    signals, heard = Signals(), list[MQTTMessage]()

    def take(client: Any, _: Any, message: MQTTMessage) -> None:
        heard.append(message)

    connection = Connection(settings.broker, settings.topics(), take)
    try:
        while not (connection.ready or signals.stop):
            connection.turn(1.0, signals.descriptor)
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("wb") as file:
            log.info("Recording from %s to %s. Stop with Ctrl-C.", connection.address, path)
            return _write(connection, heard, file, signals, seconds)
    except OSError as error:
        raise FlowPathError(
            f"{path} cannot be written: {error.strerror}. What it holds so far can be replayed. "
            "Free some space, or give another path."
        ) from error
    finally:
        connection.close()


def _write(
    connection: Connection, heard: list[MQTTMessage], file: BinaryIO, signals: Signals, most: float
) -> int:
    """Messages that are read together get one arrival time, as they do in the daemon."""
    file.write(line(Header(FORMAT_VERSION, time.time())))
    start, count, listened, was_ready = time.monotonic(), 0, 0.0, True
    while True:
        now = round(time.monotonic() - start, 6)
        if connection.ready or heard:
            if not was_ready:
                file.write(line(Entry(now, away=now - listened)))
            listened = now
        was_ready = listened == now
        file.writelines(
            line(Entry.of_message(now, one.topic, bytes(one.payload), bool(one.retain)))
            for one in heard
        )
        file.flush()
        count += len(heard)
        heard.clear()
        if signals.stop or now >= most:
            file.write(line(Entry(now, away=now - listened)))
            return count
        connection.turn(min(most - now, 0.25), signals.descriptor)
