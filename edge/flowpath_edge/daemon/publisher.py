"""Play recordings into a broker, as their sensors would."""

import time
from collections.abc import Iterable, Iterator

from flowpath_edge.daemon.broker import Broker
from flowpath_edge.daemon.connection import Connection, Outgoing
from flowpath_edge.daemon.intake import Intake
from flowpath_edge.daemon.topics import LABELS, level, readings_topic
from flowpath_edge.errors import FlowPathError
from flowpath_edge.pipeline.recordings import pieces
from flowpath_edge.readings.captures import Entry
from flowpath_edge.readings.payloads import encode
from flowpath_edge.readings.recording import SECOND, Recording

# A message holds this much of one sensor. It is far less than any wait, so nothing comes late.
BATCH = SECOND // 5
# Messages that may be undelivered at a time.
AHEAD = 1000
# Seconds without one message delivered, after which the broker is given up on.
PATIENCE = 30.0

# A message, after the second at which it is due.
Timed = tuple[float, Outgoing]


def publish(
    parts: Iterable[Recording], broker: Broker | str, stream: str, speed: float = 1.0
) -> int:
    """Play the consecutive parts of a recording, and return how many messages were delivered."""
    return play(messages(parts, stream), broker, speed)


def messages(parts: Iterable[Recording], stream: str) -> Iterator[Timed]:
    """Yield a recording's messages, each due at the end of its batch, in seconds from the first."""
    start = None
    for part in parts:
        for piece in pieces(part, BATCH):
            for sensor, readings in sorted(piece.items(), key=lambda item: item[1].time[0]):
                batch = int(readings.time[0]) // BATCH
                start = batch if start is None else start
                message = Outgoing(readings_topic(stream, sensor), encode(readings))
                yield (batch - start) * BATCH / SECOND, message


def captured(entries: Iterable[Entry], intake: Intake) -> Iterator[Timed]:
    """Yield a capture's readings messages, each due at its arrival. Retained ones were not sent."""
    for entry in entries:
        if entry.topic and not (entry.retained or entry.topic.startswith(LABELS)):
            if not intake.is_readings(entry.topic):
                intake.take(entry.topic, entry.payload, False)
                continue
            for name in filter(None, entry.topic.split("/")):
                level(name, "stream or sensor")
            yield entry.arrival, Outgoing(entry.topic, entry.payload)


def play(timed: Iterable[Timed], broker: Broker | str, speed: float = 1.0) -> int:
    """Send each message when it is due, and return their number once the broker has them all."""
    connection = Connection(Broker(broker) if isinstance(broker, str) else broker)
    count, start = 0, None
    try:
        while not connection.ready:
            connection.turn(1.0)
        for due, message in timed:
            start = start or time.monotonic() - due / speed
            while (early := start + due / speed - time.monotonic()) > 0:
                connection.turn(early)
            connection.outbox.append(message)
            count += 1
            if connection.undelivered >= AHEAD or connection.refused:
                _deliver(connection, AHEAD // 2)
        _deliver(connection, 0)
    finally:
        connection.close()
    return count


def _deliver(connection: Connection, leaving: int) -> None:
    moved = time.monotonic()
    while (left := connection.undelivered) > leaving and not connection.refused:
        connection.turn(1.0)
        if connection.undelivered < left:
            moved = time.monotonic()
        elif time.monotonic() - moved > PATIENCE:
            raise FlowPathError(
                f"The broker {connection.address} has taken no message for {PATIENCE:.0f} s, so "
                "the rest is not sent. Check that it runs, and play again."
            )
    if connection.refused:
        raise FlowPathError(connection.refusal)
