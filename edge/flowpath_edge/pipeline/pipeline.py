"""The one pipeline: messages in, labels out, for many streams of one model.

`receive` only decodes and files a message. `advance` then closes every step that it can, across
all streams at once, so call it after many messages and not after each. Arrival time, in seconds
on any clock that never jumps, is always an argument.
"""

from functools import partial
from typing import Any

import msgspec
import numpy as np

from flowpath_edge.errors import BadMessage, quoted
from flowpath_edge.pipeline.clock import NEVER, Clock, Surroundings
from flowpath_edge.pipeline.health import Health
from flowpath_edge.pipeline.labels import Label
from flowpath_edge.pipeline.layout import MOST_SENSORS
from flowpath_edge.pipeline.link import Link
from flowpath_edge.pipeline.pending import Pending, Table
from flowpath_edge.pipeline.steps import LONGEST_MISSED, Closing, Stepper, Track
from flowpath_edge.pipeline.tally import Tally
from flowpath_edge.readings.payloads import Decoder, Message, parse
from flowpath_edge.readings.recording import SECOND
from flowpath_edge.runtime.backend import Backend
from flowpath_edge.runtime.manifest import Manifest

MOST_STREAMS = 10_000
# Readings that may wait for their steps, in all streams together. Each takes about 50 bytes.
MOST_PENDING = 2_000_000
# Seconds after which an offline stream is forgotten, and between looks for silent streams.
FORGET_AFTER, SWEEP_EVERY = 3600.0, 0.25
# One stream's share of a round, so that a backlog does not hold up the rest.
LONGEST_ROUND = 60 * SECOND


class Stream(msgspec.Struct):
    clock: Clock
    track: Track


class Pipeline:
    """`host` is UTC less arrival time. Keep it current: each stream reads it once, at its start."""

    def __init__(
        self,
        manifest: Manifest,
        backend: Backend,
        *,
        tally: Tally | None = None,
        most_streams: int = MOST_STREAMS,
        most_pending: int = MOST_PENDING,
    ) -> None:
        self.manifest, self.tally = manifest, tally or Tally()
        self.most_streams, self.most_pending = most_streams, most_pending
        self.host = 0.0
        self.stepper = Stepper(manifest, backend)
        self.layout = layout = self.stepper.layout
        self.pending = Pending(len(layout.names))
        self.streams: dict[str, Stream] = {}
        self._by_slot: dict[int, Stream] = {}
        self._free_slots: list[int] = []
        self._left_slots: list[int] = []
        self._offline: dict[int, Stream] = {}
        self._stirred: set[int] = set()
        self._loud: set[int] = set()
        self._labels: list[Label] = []
        self._swept = -np.inf
        self._sensors = {sensor.name: index for index, sensor in enumerate(manifest.sensors)}
        self._decoders = [
            Decoder(sensor.channels, layout.names, partial(self._ignore_key, sensor.channels))
            for sensor in manifest.sensors
        ]
        rates = tuple(sensor.rate for sensor in manifest.sensors)
        rates *= MOST_SENSORS if layout.any_name else 1
        self._world = Surroundings(self.pending, self.tally, rates, self._drain)

    @property
    def busy(self) -> bool:
        """Whether `advance` may have more labels to give with no new message."""
        return bool(self._stirred or self._labels)

    def receive(self, stream: str, sensor: str, payload: bytes, arrival: float) -> None:
        """Take a message as it came off the wire. A bad one is dropped and counted."""
        self.tally.received += 1
        try:
            self.feed(stream, sensor, parse(payload), arrival)
        except BadMessage as error:
            self.tally.now = arrival
            self.tally.drop(stream, error.cause, f"from {quoted(sensor)}, {error}")

    def feed(self, name: str, sensor: str, body: Any, arrival: float) -> None:
        """Take a parsed payload, or a `Message` in the layout's channels. Raise if it is bad."""
        any_name = self.layout.any_name
        index = 0 if any_name else self._sensors.get(sensor)
        if index is None:
            index = self._find_sensor(sensor)
        message = body if type(body) is Message else self._decoders[index].decode(body)
        stream = self.streams.get(name) or self._open(name)
        clock = stream.clock
        if clock.slot in self._loud or self.pending.size > self.most_pending:
            raise BadMessage("shed", "more readings wait to be labelled than the limit allows")
        if any_name:
            known = stream.track.sensors
            index = known.index(sensor) if sensor in known else self._admit(stream, sensor, arrival)
        if clock.offline:
            self._offline.pop(clock.slot, None)
        clock.receive(clock.links[index], message, arrival, self._world)
        self._stirred.add(clock.slot)

    def advance(self, now: float | None = None) -> list[Label]:
        """Return the labels of the steps that can close. With `now`, silent streams go offline."""
        if now is not None:
            self.tally.now = now
            if now - self._swept >= SWEEP_EVERY:
                self._sweep(now)
        if self._loud or self.pending.size > self.most_pending // 2:
            self._relieve()
        if self._stirred:
            self._close(sorted(self._stirred))
        labels, self._labels = self._labels, []
        return labels

    def flush(self, *names: str) -> list[Label]:
        """Wait no longer for the sensors of these streams, or of all, and return all labels due."""
        streams = [self.streams[name] for name in names or self.streams if name in self.streams]
        self._finish(streams)
        return self.advance()

    def adopt(self, stream: Stream) -> None:
        """Take in a stream, under the slot that it names."""
        clock = stream.clock
        self.streams[clock.stream] = self._by_slot[clock.slot] = stream
        self.stepper.make_room(stream.track)
        if clock.offline:
            self._offline[clock.slot] = stream

    def _ignore_key(self, channels: tuple[str, ...], key: str) -> None:
        self.tally.remark(
            f"The key {quoted(key)} is ignored. The model has: {', '.join(channels)}."
        )

    def _find_sensor(self, sensor: str) -> int:
        if (index := self._sensors.get(sensor.strip().lower())) is not None:
            return index
        if not sensor and len(self._sensors) == 1:
            return 0
        raise BadMessage("unknown_sensor", f"the model takes only: {', '.join(self._sensors)}")

    def _admit(self, stream: Stream, sensor: str, arrival: float) -> int:
        """Return the index of a sensor of any name. A new one may replace one that has left."""
        clock, track, sensor = stream.clock, stream.track, sensor.strip().lower()
        if sensor in track.sensors:
            return track.sensors.index(sensor)
        index = len(clock.links)
        if index == MOST_SENSORS:
            oldest = min(clock.links, key=lambda link: link.heard)
            if arrival - oldest.heard < LONGEST_MISSED / SECOND:
                known = ", ".join(map(quoted, track.sensors))
                raise BadMessage("unknown_sensor", f"{index} sensors are the limit: {known}")
            index = oldest.index
            self.pending.remove(clock.slot, index, NEVER, -NEVER)
        place = slice(index, index + 1)
        clock.links[place] = [Link(index, sensor, awaited=True)]
        track.sensors[place], track.health[place] = [sensor], [Health()]
        track.order = sorted(range(len(track.sensors)), key=track.sensors.__getitem__)
        self.stepper.make_room(track)
        return index

    def _open(self, name: str) -> Stream:
        if len(self.streams) >= self.most_streams:
            if not self._offline:
                raise BadMessage("too_many_streams", f"{self.most_streams} streams are live")
            for stream in list(self._offline.values())[: 1 + self.most_streams // 10]:
                self._forget(stream)
        if self._left_slots:
            self._clear_left_slots()
        slot = self._free_slots.pop() if self._free_slots else len(self._by_slot)
        while slot in self._by_slot:
            slot = max(self._by_slot) + 1
        is_open = self.layout.any_name
        names = [] if is_open else list(self._sensors)
        links = [Link(index, sensor) for index, sensor in enumerate(names)]
        track = Track(name, slot, names, [Health() for _ in names], order=list(range(len(names))))
        self.adopt(Stream(Clock(name, slot, links, self.host, is_open), track))
        return self.streams[name]

    def _forget(self, stream: Stream) -> None:
        slot = stream.clock.slot
        del self.streams[stream.clock.stream], self._by_slot[slot], self._offline[slot]
        self._stirred.discard(slot)
        self._left_slots.append(slot)

    def _clear_left_slots(self) -> None:
        self.pending.clear(self._left_slots)
        self._free_slots += self._left_slots
        self._left_slots = []

    def _sweep(self, now: float) -> None:
        self._swept = now
        clocks = ((stream, stream.clock) for stream in self._by_slot.values())
        silent = [stream for stream, clock in clocks if not clock.offline and clock.is_silent(now)]
        self._finish(silent)
        for stream in silent:
            clock, track = stream.clock, stream.track
            clock.offline, self._offline[clock.slot] = True, stream
            if track.until is not None:
                time, reason = clock.closed / SECOND, "no message is arriving"
                missing = tuple(track.sensors[index] for index in track.order)
                self._labels.append(
                    Label(track.stream, time, None, 0.0, time, "offline", missing, reason)
                )
        while self._offline:
            oldest = next(iter(self._offline.values()))
            if now - oldest.clock.heard < FORGET_AFTER:
                break
            self._forget(oldest)
        if self._left_slots:
            self._clear_left_slots()

    def _relieve(self) -> None:
        """Stop waiting in the streams that hold more than their share, and shed what they send."""
        counts = np.bincount(self.pending.table.slot, minlength=1)
        share = self.most_pending / 2 / max(int(np.count_nonzero(counts)), 1)
        is_full = self.pending.size > self.most_pending // 2
        loud = (
            set(np.flatnonzero(counts > share).tolist()) & self._by_slot.keys()
            if is_full
            else set()
        )
        for slot in loud:
            clock = self._by_slot[slot].clock
            clock.stop_waiting(self._world)
            if clock.frontier - clock.closed < self.layout.step_us or clock.frontier == NEVER:
                self.tally.discard(
                    clock.stream, "shed", int(counts[slot]), "their time does not move"
                )
                self.pending.clear([slot])
        self._stirred |= loud
        self._loud = loud if self.pending.size > self.most_pending * 3 // 4 else set()

    def _finish(self, streams: list[Stream]) -> None:
        for stream in streams:
            stream.clock.stop_waiting(self._world)
        slots = {stream.clock.slot for stream in streams}
        while slots:
            self._close(sorted(slots))
            slots &= self._stirred

    def _drain(self, slot: int) -> None:
        self._stirred.add(slot)
        while slot in self._stirred:
            self._close([slot])
        self.pending.clear([slot])
        track = self._by_slot[slot].track
        track.until, track.health = None, [Health() for _ in track.health]

    def _close(self, slots: list[int]) -> None:
        """Run one round for these slots. One that has more to close stays stirred."""
        step_us, closings = self.layout.step_us, []
        self._stirred.difference_update(slots)
        for slot in slots:
            stream = self._by_slot[slot]
            clock = stream.clock
            horizon = clock.horizon()
            if horizon - clock.closed < step_us:
                continue
            start = clock.origin() if clock.closed == NEVER else clock.closed
            if horizon - start > LONGEST_ROUND:
                limit = max(start, self.pending.earliest(slot, horizon)) + LONGEST_ROUND
                if limit < horizon:
                    horizon = limit
                    self._stirred.add(slot)
            clock.closed = horizon // step_us * step_us
            closings.append(Closing(stream.track, start // step_us, horizon // step_us))
        if closings:
            self._labels += self.stepper.run(closings, self._take(closings))

    def _take(self, closings: list[Closing]) -> Table:
        firsts, ends = np.full((2, self.stepper.runners[0].capacity), NEVER)
        step_us, slots = self.layout.step_us, np.array([one.track.slot for one in closings])
        firsts[slots] = [one.first * step_us for one in closings]
        ends[slots] = [one.end * step_us for one in closings]
        table = self.pending.take(ends)
        late = table.time < firsts.take(table.slot)
        if not np.count_nonzero(late):
            return table
        for slot, count in zip(*np.unique(table.slot[late], return_counts=True), strict=True):
            stream = self._by_slot[slot].track.stream
            self.tally.discard(stream, "late", int(count), "their step had been labelled")
        return table.where(~late)
