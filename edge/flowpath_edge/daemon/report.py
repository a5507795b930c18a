"""What the daemon tells `watch` about its streams. Links are measured only while someone asks."""

import heapq
from collections import deque
from contextlib import suppress
from typing import NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from flowpath_edge.daemon.router import Router
from flowpath_edge.errors import BadMessage
from flowpath_edge.pipeline.labels import Label
from flowpath_edge.pipeline.pipeline import Stream
from flowpath_edge.pipeline.tally import Tally
from flowpath_edge.readings.payloads import Decoder, parse
from flowpath_edge.readings.recording import DATES_FROM, SECOND

MOST_STREAMS, MOST_SENSORS, MOST_TROUBLES = 100, 16, 1000
# Messages of a sensor that are measured, and the latest readings of each.
SAMPLE = 200
# Seconds: between answers at least, of measuring after a question, of messages measured, and for
# which a stream's trouble is shown.
ANSWER_EVERY, MEASURE_FOR, MEASURE_OVER, TROUBLE_LASTS = 0.2, 5.0, 5.0, 60.0


class SensorReport(msgspec.Struct):
    """`rate` is readings a second, and `loss` the share that its usual spacing shows to be absent.

    The rest is in seconds. `delay` is how much longer a message's oldest reading took to arrive
    than the quickest did. `clock` is its clock less the host's, if it tells the date. `mapped` is
    what the daemon adds to its times. None is not known.
    """

    name: str
    silent: float | None = None
    rate: float | None = None
    loss: float | None = None
    delay: float | None = None
    clock: float | None = None
    mapped: float = 0.0


class StreamReport(msgspec.Struct):
    name: str
    label: Label | None
    trouble: str | None
    sensors: list[SensorReport]


class Report(msgspec.Struct):
    """`streams` may be only some of `stream_count`. `topics` is where it takes readings."""

    received: int
    dropped: dict[str, int]
    behind: float
    stream_count: int
    streams: list[StreamReport]
    topics: list[str]


class Troubles(Tally):
    """A tally that also remembers the latest warning about each stream, and its time."""

    def __init__(self) -> None:
        super().__init__()
        self.latest: dict[str, tuple[float, str]] = {}

    def warn(self, stream: str, cause: str, text: str) -> None:
        super().warn(stream, cause, text)
        if len(self.latest) >= MOST_TROUBLES:
            self.latest.clear()
        self.latest[stream[:200]] = self.now, text


class _Heard(NamedTuple):
    """A message's arrival in UTC, and its readings' own times in seconds, if they have any."""

    utc: float
    readings: int
    times: NDArray[np.float64] | None


class Reporter:
    """`watched` holds the streams whose messages should be shown to `measure`."""

    def __init__(self, troubles: Troubles) -> None:
        self.watched: dict[str, dict[str, deque[_Heard]]] = {}
        self._troubles = troubles
        self._wanted: set[str] = set()
        self._wants_all = False
        self._answered = -np.inf
        self._asked: dict[str, float] = {}

    def ask(self, payload: bytes) -> None:
        """Take a question: a JSON list of streams, which is empty for all."""
        with suppress(ValueError, msgspec.DecodeError):
            names = msgspec.json.decode(payload, type=list[str])
            self._wants_all |= not names
            if len(self._wanted) < MOST_STREAMS:
                self._wanted.update(names[:MOST_STREAMS])

    def measure(self, router: Router, stream: str, sensor: str, payload: bytes) -> None:
        sensors, pipeline = self.watched[stream], router.pipeline(stream)
        if sensor in sensors or len(sensors) < MOST_SENSORS:
            heard, names = sensors.setdefault(sensor, deque(maxlen=SAMPLE)), pipeline.layout.names
            with suppress(BadMessage):
                message = Decoder(names, names, lambda _: None).decode(parse(payload))
                # A phone reads each vector at times of its own, so one channel is measured.
                seen = ~np.isnan(message.block[1:])
                rows = seen[seen.any(1).argmax()]
                times = message.times()[rows][-SAMPLE:] / SECOND if message.unit else None
                if count := int(rows.sum()):
                    heard.append(_Heard(self._troubles.now + pipeline.host, count, times))

    def answer(
        self, router: Router, latest: dict[str, Label], now: float, behind: float
    ) -> Report | None:
        """Return a report if one is asked for and due."""
        if self.watched and now - self._answered > MEASURE_FOR:
            self.watched = {}
        if not (self._wanted or self._wants_all) or now - self._answered < ANSWER_EVERY:
            return None
        tally = self._troubles
        troubles = {n: text for n, (at, text) in tally.latest.items() if now - at < TROUBLE_LASTS}
        streams = {stream.clock.stream: stream for stream in router.streams()}
        known = streams.keys() | troubles.keys()
        names = self._wanted & known
        if self._wants_all:
            names.update(
                heapq.nsmallest(MOST_STREAMS, known, lambda n: (_is_idle(streams.get(n)), n))
            )
        self._wanted, self._wants_all, self._answered = set(), False, now
        self._asked = {n: at for n, at in self._asked.items() if now - at < MEASURE_FOR}
        self._asked |= dict.fromkeys(names, now)
        self.watched = {name: self.watched.get(name, {}) for name in self._asked}
        reports = [
            StreamReport(
                name,
                latest.get(name),
                troubles.get(name),
                _sensors(streams.get(name), self.watched[name], now, router.pipeline(name).host),
            )
            for name in sorted(names)
        ]
        topics = router.settings.patterns()
        return Report(tally.received, dict(tally.dropped), behind, len(known), reports, topics)


def _is_idle(stream: Stream | None) -> bool:
    return stream is None or stream.clock.offline


def _sensors(
    stream: Stream | None, heard: dict[str, deque[_Heard]], now: float, host: float
) -> list[SensorReport]:
    """Report on the model's sensors, and then on any others that send."""
    links = stream.clock.links if stream else []
    reports = {
        link.name.lower(): SensorReport(
            link.name, now - link.heard if link.readings else None, mapped=link.offset / SECOND
        )
        for link in links
    }
    for name, messages in heard.items():
        key = links[0].name if len(links) == 1 and not name else name
        report = reports.setdefault(key.strip().lower(), SensorReport(name))
        if messages:
            report.silent = now + host - messages[-1].utc
            if report.silent < MEASURE_OVER:
                since = min(now + host - MEASURE_OVER, messages[max(len(messages) - 2, 0)].utc)
                _measure(report, [one for one in messages if one.utc >= since])
    return list(reports.values())


def _measure(report: SensorReport, messages: list[_Heard]) -> None:
    if (span := messages[-1].utc - messages[0].utc) > 0:
        report.rate = sum(one.readings for one in messages[1:]) / span
    timed = [(one.utc, one.times) for one in messages if one.times is not None]
    if not timed:
        return
    quickest = min(utc - float(times.max()) for utc, times in timed)
    report.delay = float(np.median([utc - times.min() for utc, times in timed])) - quickest
    if timed[-1][1].max() >= DATES_FROM / SECOND:
        report.clock = -quickest
    gaps = np.diff(np.unique(np.concatenate([times for _, times in timed])))
    if len(gaps) >= 10 and all(one.readings <= SAMPLE for one in messages):
        spacing = np.quantile(gaps, 0.25)
        # Gaps of one spacing are those with no reading lost. Each pass centres on them better.
        for _ in range(4):
            spacing = gaps[gaps <= 1.6 * spacing].mean()
        report.rate = float(1 / gaps.mean())
        report.loss = max(float(1 - spacing / gaps.mean()), 0.0)
