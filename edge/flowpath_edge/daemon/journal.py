"""A journal is a capture of one wearer's standard payloads and labels. Here it becomes a recording.

Readings go through the pipeline's own clock, so a recording's sensors are aligned as a daemon would
align them. No model is needed, and a reading that a daemon would have found too late is kept.
"""

import math
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated

import msgspec
import numpy as np
from numpy.typing import NDArray

from flowpath_edge.daemon.topics import LABELS, READINGS
from flowpath_edge.errors import BadMessage, FlowPathError, quoted
from flowpath_edge.pipeline.clock import FAR_BACK, NEVER, Clock, Surroundings
from flowpath_edge.pipeline.link import Link
from flowpath_edge.pipeline.pending import Pending, Table
from flowpath_edge.pipeline.tally import Tally
from flowpath_edge.readings.captures import Entry, read_capture
from flowpath_edge.readings.payloads import Decoder, Message, parse
from flowpath_edge.readings.recording import SECOND, Readings, Recording, Span
from flowpath_edge.readings.rows import LONGEST_LABELLED_GAP, Rows, label_spans, to_recording
from flowpath_edge.readings.sources.source import MOTION

# A counter or a battery level would tell a model when a reading was taken, and so its label.
USUAL_CHANNELS = (*MOTION, "heart_rate")
# Readings a second, for spreading a first batch that has no times.
USUAL_RATE = 50.0
# Seconds that each line adds to its arrival, so that those read together keep their order.
TURN = 1e-7


class Mark(msgspec.Struct, omit_defaults=True):
    """A label that holds until the next, from `time` on the stream's clock or from its arrival."""

    label: Annotated[str, msgspec.Meta(max_length=200)] | None
    time: Annotated[float, msgspec.Meta(gt=-1e11, lt=1e11)] | None = None


class _Aligner:
    """Puts messages on one timeline. Their last channel is free for the caller's use."""

    def __init__(self, stream: str, sensors: list[str], width: int, host: float) -> None:
        links = [Link(index, name) for index, name in enumerate(sensors)]
        self._clock, self._pending = Clock(stream, 0, links, host), Pending(width)
        rates = (USUAL_RATE,) * len(links)
        self._world = Surroundings(self._pending, Tally(), rates, self._drain)
        self._closed: list[Table] = []
        self._drained: list[Table] = []

    def receive(self, sensor: int, message: Message, arrival: float) -> None:
        clock = self._clock
        if not clock.offline and clock.is_silent(arrival):
            clock.stop_waiting(self._world)
            self._close(clock.horizon())
            clock.offline = True
        self._world.tally.now = arrival
        clock.receive(clock.links[sensor], message, arrival, self._world)
        if (horizon := clock.horizon()) - clock.closed >= SECOND:
            self._close(horizon)

    def finish(self) -> Table:
        self._clock.stop_waiting(self._world)
        self._drain(0)
        return _joined(self._drained or [self._pending.table])

    def _close(self, horizon: int) -> None:
        """Readings from far back stay: their sensor's clock may yet be mapped."""
        clock, table = self._clock, self._pending.table
        if horizon > clock.closed:
            since = clock.origin() if clock.closed == NEVER else clock.closed - FAR_BACK
            due = (since <= table.time) & (table.time < horizon)
            self._closed.append(table.where(due))
            self._pending.table, clock.closed = table.where(~due), horizon

    def _drain(self, _: int) -> None:
        """End a timeline. One that was set back is moved to after those before it."""
        self._close(self._clock.frontier + (self._clock.frontier > NEVER))
        left, times = self._pending.table, [one.time for one in self._closed if len(one.time)]
        if times:
            first = min(int(one.min()) for one in times)
            inside = (first <= left.time) & (left.time < self._clock.closed)
            table = _joined([*self._closed, left.where(inside)])
            if self._drained:
                table.time[:] += self._drained[-1].time.max() + 2 * LONGEST_LABELLED_GAP - first
            self._drained.append(table)
        self._closed = []
        self._pending.clear([0])


def read_journal(path: Path) -> Recording:
    """Return the recording in a capture of one stream's standard payloads and labels."""
    stream, sensors = _contents(path, read_capture(path)[1])
    header, entries = read_capture(path)
    channels = header.channels or USUAL_CHANNELS
    decoder = Decoder(channels, (*channels, ""), lambda _: None)
    aligner = _Aligner(stream, sensors, len(channels) + 1, header.start)
    arrivals, marks = list[float](), list[tuple[float, Mark]]()
    for line, entry in enumerate(entries):
        topic, arrival = entry.topic or "", entry.arrival + line * TURN
        try:
            if topic == LABELS + stream:
                marks.append((arrival, msgspec.json.decode(entry.payload, type=Mark)))
            elif topic.startswith(READINGS) and not entry.retained:
                message = decoder.decode(parse(entry.payload))
                message = msgspec.structs.replace(message, block=message.block.copy())
                message.block[-1] = len(arrivals)
                arrivals.append(arrival)
                aligner.receive(sensors.index(_route(topic)[1]), message, entry.arrival)
        except BadMessage:
            continue
        except msgspec.DecodeError as error:
            raise FlowPathError(
                f"The label {quoted(entry.text)} in {path} is damaged ({error}). Mend its line."
            ) from error
    table = aligner.finish()
    table = table.rows(table.time.argsort(kind="stable"))
    found: dict[str, Readings] = {}
    for index, name in enumerate(sensors):
        found |= _readings(name, channels, table.where(table.sensor == index))
    if not found:
        raise FlowPathError(f"{path} holds no usable readings.")
    arrived = np.array(arrivals)[table.values[:, -1].astype(np.intp)]
    return Recording(path.stem, found, _spans(table.time, arrived, marks))


def _route(topic: str) -> tuple[str, str]:
    stream, _, sensor = topic.removeprefix(READINGS).partition("/")
    return stream, sensor.strip().lower()


def _contents(path: Path, entries: Iterable[Entry]) -> tuple[str, list[str]]:
    """Return the one stream, and its sensors."""
    topics = {x.topic for x in entries if x.topic and not x.retained}
    routes = sorted({_route(topic) for topic in topics if topic.startswith(READINGS)})
    streams = sorted({stream for stream, _ in routes})
    if len(streams) != 1:
        raise FlowPathError(
            f"{path} is a capture of {len(streams)} streams on {READINGS}, and a recording is one "
            "wearer's. Give `record` a folder as --out."
        )
    return streams[0], [sensor for _, sensor in routes]


def _joined(tables: list[Table]) -> Table:
    return Table._make(np.concatenate(columns) for columns in zip(*tables, strict=True))


def _readings(sensor: str, channels: tuple[str, ...], table: Table) -> dict[str, Readings]:
    columns = {
        (sensor, name): values
        for name, values in zip(channels, table.values.T, strict=False)
        if not np.isnan(values).all()
    }
    return to_recording("", Rows(table.time, columns)).sensors


def _spans(
    time: NDArray[np.int64], arrived: NDArray[np.float64], marks: list[tuple[float, Mark]]
) -> tuple[Span, ...]:
    """Give each reading the label that held when it was taken, however late it arrived.

    A reading was taken at its own time plus the link's least lag. That is sought both before and
    after it, and the greater counts: the lag of a clock that was paused rises for good, and that of
    a recording played fast keeps falling, but that of a backlog comes back to what it was.
    """
    seconds = (time - time[0]) / SECOND
    lag = arrived - seconds
    least = np.maximum(np.minimum.accumulate(lag), np.minimum.accumulate(lag[::-1])[::-1])
    taken = np.maximum.accumulate(seconds + least)
    classes = list(dict.fromkeys(mark.label for _, mark in marks if mark.label))
    codes = {name: code for code, name in enumerate(classes)}
    starts = [
        taken.searchsorted(at)
        if x.time is None
        else time.searchsorted(math.ceil(x.time * SECOND - 0.5))
        for at, x in marks
    ]
    order = np.argsort(starts, kind="stable")
    said = np.array([*(codes.get(marks[at][1].label or "", -1) for at in order), -1], np.int32)
    holding = np.sort(starts).searchsorted(np.arange(len(time)), "right") - 1
    return label_spans(time, said[holding], classes)
