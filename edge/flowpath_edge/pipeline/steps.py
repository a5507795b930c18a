"""Closed steps into labels: bin the readings, check the sensors, run the model, and decide.

A row is one step of one stream, and a part is one sensor's share of a row. A model of named
sensors runs on rows. A model of any sensor runs on parts, whose outputs are then combined.
"""

from collections.abc import Sequence
from math import inf

import msgspec
import numpy as np
from numpy.typing import NDArray

from flowpath_edge.pipeline.health import UNWORN_AFTER, Health, Limits, Units, blank_zeros, measure
from flowpath_edge.pipeline.labels import UNWORN, Condition, Decision, Judge, Label, combine
from flowpath_edge.pipeline.layout import MOST_SENSORS, Layout
from flowpath_edge.pipeline.pending import Table
from flowpath_edge.pipeline.runner import Runner
from flowpath_edge.readings.recording import SECOND
from flowpath_edge.readings.ticks import tick_means
from flowpath_edge.runtime.backend import Backend, Floats
from flowpath_edge.runtime.manifest import Manifest

# Steps go on this long after a stream's last reading. The rest of a gap is skipped, at no cost,
# and the stream resumes with a fresh state.
LONGEST_GAP = 10 * SECOND
# Until a fresh state has seen this many ticks, its label is a guess.
ENOUGH_TICKS = 4
# A model of any sensor lists a silent one as missing for this long, and then forgets it.
LONGEST_MISSED = 600 * SECOND


class Track(msgspec.Struct):
    """What the steps remember of one stream, beside its row of model state."""

    stream: str
    slot: int
    sensors: list[str]
    health: list[Health]
    decision: Decision = msgspec.field(default_factory=Decision)
    # The first step that is too long after the last reading to be run.
    until: int | None = None
    ticks: float = 0.0
    # The sensors' indexes in the order in which labels name them.
    order: list[int] = []


class Closing(msgspec.Struct, gc=False):
    """The steps of one stream that close now: from `first` up to, and without, `end`."""

    track: Track
    first: int
    end: int


class Row(msgspec.Struct, gc=False):
    """One step to run."""

    track: Track
    step: int
    fresh: bool


class Verdicts(msgspec.Struct):
    """A condition for each row, and three lists of parts.

    They are those whose sensor is missing, has been silent for so long that its model state has
    lapsed, or is back from such a silence.
    """

    conditions: list[Condition] = []
    missing: list[int] = []
    idle: list[int] = []
    fresh: list[int] = []


class Stepper:
    """`runners` has one for a model of named sensors, or else one for each index of a sensor."""

    def __init__(self, manifest: Manifest, backend: Backend) -> None:
        self.layout, self.judge = Layout(manifest), Judge(manifest)
        copies = MOST_SENSORS if self.layout.any_name else 1
        self.limits = [Limits.of(sensor, manifest.step_us) for sensor in manifest.sensors] * copies
        self.gap_steps = max(
            LONGEST_GAP // manifest.step_us, *(x.missing_after for x in self.limits)
        )
        self.runners = [Runner(manifest, backend)]
        self._manifest, self._backend = manifest, backend

    def make_room(self, track: Track) -> None:
        """Give the stream a model state, or one for each of its sensors."""
        count = len(track.sensors) if self.layout.any_name else 1
        while len(self.runners) < count:
            self.runners.append(Runner(self._manifest, self._backend))
        for runner in self.runners[:count]:
            runner.make_room(track.slot)

    def read(self, slots: list[int]) -> Floats:
        """Return a row for each stream, with all its model states side by side."""
        for runner in self.runners:
            runner.make_room(max(slots, default=0))
        return np.hstack([runner.read(slots) for runner in self.runners])

    def write(self, slots: list[int], states: Floats) -> None:
        """Take back what `read` gave, for streams that have room."""
        each = np.hsplit(states, states.shape[1] // self._manifest.state_size)
        for runner, some in zip(self.runners, each, strict=False):
            runner.make_room(max(slots, default=0))
            runner.write(slots, some)

    def run(self, closings: Sequence[Closing], table: Table) -> list[Label]:
        """Return each stream's labels in order. Both arguments are sorted by slot."""
        layout = self.layout
        tick = table.time // layout.tick_us
        step, slot = tick // layout.ticks, table.slot
        edge = np.ones(len(step) + 1, bool)
        edge[1:-1] = (step[1:] != step[:-1]) | (slot[1:] != slot[:-1])
        bounds = edge.nonzero()[0]
        runs = list(zip(*(x.take(bounds[:-1]).tolist() for x in (slot, step)), strict=True))
        rows, firsts, parts = self._plan(closings, sorted(set(runs)))
        if not rows:
            return []
        part = np.array([firsts[run] for run in runs], np.int64).repeat(bounds[1:] - bounds[:-1])
        cell = (tick - step * layout.ticks) * parts + part + table.sensor
        zeros = set((cell[blank_zeros(layout, table.values)] % parts).tolist())
        values, observed = tick_means(cell, table.values, layout.ticks * parts)
        shape = len(layout.names), layout.ticks, parts
        values, observed = values.T.reshape(shape), observed.T.reshape(shape)
        verdicts = self._check(rows, values, observed, zeros)
        outputs = self.judge.weigh(self._run_model(rows, verdicts, values, observed))
        decide, step_us = self.judge.decide, layout.step_us
        return [
            decide(row.track.decision, row.track.stream, (row.step + 1) * step_us, odds, new, state)
            for row, odds, new, state in zip(rows, *outputs, verdicts.conditions, strict=True)
        ]

    def _plan(
        self, closings: Sequence[Closing], filled: list[tuple[int, int]]
    ) -> tuple[list[Row], dict[tuple[int, int], int], int]:
        """Return the steps to run, the first part of each that is `filled`, and the parts' number.

        `filled` has the slot and the step of those with readings, in order.
        """
        rows: list[Row] = []
        firsts, parts, left = {}, 0, iter(filled)
        key = next(left, None)
        for closing in closings:
            track, at = closing.track, closing.first
            width = len(track.health)
            while True:
                is_filled = key is not None and key[0] == track.slot
                step = key[1] if key and is_filled else closing.end
                if step > at and track.until is not None:
                    for empty in range(at, min(step, track.until)):
                        rows.append(Row(track, empty, False))
                        parts += width
                if not (key and is_filled):
                    break
                rows.append(Row(track, step, track.until is None or step >= track.until))
                firsts[key], parts, key = parts, parts + width, next(left, None)
                at, track.until = step + 1, step + 1 + self.gap_steps
        return rows, firsts, parts

    def _check(
        self, rows: list[Row], values: Floats, observed: NDArray[np.bool_], zeros: set[int]
    ) -> Verdicts:
        """Return how the sensors stand at each step, and mend or blank their ticks in place.

        `zeros` are the parts in which a sensor sent a dead one's readings.
        """
        layout, verdicts, first = self.layout, Verdicts(), 0
        figures, gap_steps = measure(layout, values, observed), self.gap_steps
        remembered = LONGEST_MISSED // layout.step_us
        for row in rows:
            track, step, missing, unworn, problem = row.track, row.step, [], [], None
            if row.fresh:
                track.ticks, track.decision = 0, Decision()
                for health in track.health:
                    health.units = Units()
            offline = True
            for sensor in track.order:
                health, limits, part = track.health[sensor], self.limits[sensor], first + sensor
                before, some = health.seen, figures[part]
                health.update(step, some, limits)
                track.ticks += some[0]
                if before == step - 1 and some[0] and health.is_plain:
                    offline = False
                    continue
                silence = inf if health.seen is None else step - health.seen
                if part in zeros and silence >= limits.stuck_after:
                    health.stuck = True
                if silence > gap_steps:
                    verdicts.idle.append(part)
                elif before is None or step - before > gap_steps:
                    verdicts.fresh.append(part)
                trouble = health.too_slow(step, limits) if health.slow_gaps else None
                if silence >= limits.missing_after or health.stuck or health.unworn:
                    verdicts.missing.append(part)
                    if silence < remembered or not layout.any_name:
                        missing.append(track.sensors[sensor])
                    if health.unworn and silence <= gap_steps:
                        unworn.append(track.sensors[sensor])
                    if health.stuck or health.unworn:
                        observed[layout.motion, :, part] = False
                else:
                    offline, units = False, health.units
                    trouble = trouble or units.problem
                    if units.acc_scale != 1.0:
                        values[layout.acc, :, part] *= units.acc_scale
                    if units.gyro_scale != 1.0:
                        values[layout.gyro, :, part] *= units.gyro_scale
                if trouble and not problem:
                    problem = f"{track.sensors[sensor] or 'the sensor'} {trouble}"
            if offline and unworn:
                names = " or ".join(name or "the sensor" for name in unworn)
                problem = f"{UNWORN}: no movement of {names} for {UNWORN_AFTER // 60} minutes"
            elif track.ticks < ENOUGH_TICKS and not (problem or offline):
                problem = "too few readings so far"
            verdicts.conditions.append(Condition(tuple(missing), offline, problem))
            first += len(track.order)
        return verdicts

    def _run_model(
        self,
        rows: list[Row],
        verdicts: Verdicts,
        values: Floats,
        observed: NDArray[np.bool_],
    ) -> Floats:
        """Return each row's logits."""
        layout = self.layout
        slots = np.array([row.track.slot for row in rows])
        fresh = np.array([row.fresh for row in rows])
        shape = len(layout.names), layout.ticks, -1, len(layout.sensors)
        channels = layout.model_names, slice(None), slice(None), layout.model_sensors
        values, mask = (
            x.reshape(shape)[channels].T.astype(np.float32, order="C") for x in (values, observed)
        )
        if (runs := len(values)) == len(rows):
            return self.runners[0].run(slots, fresh, values, mask)

        row = np.arange(len(rows)).repeat([len(row.track.health) for row in rows])
        sensor, slots, fresh = np.arange(runs) - row.searchsorted(row), slots[row], fresh[row]
        counts = np.ones(runs, bool)
        fresh[verdicts.fresh], sensor[verdicts.idle], counts[verdicts.missing] = True, -1, False
        outputs = [
            (parts, runner.run(slots[parts], fresh[parts], values[parts], mask[parts]))
            for index, runner in enumerate(self.runners)
            if len(parts := np.flatnonzero(sensor == index))
        ]
        width = len(self.judge.classes) + 1
        each, logits = np.zeros((runs, width), np.float32), np.zeros((len(rows), width), np.float32)
        for parts, some in outputs:
            each[parts] = some
        if counts.any():
            labelled, starts = np.unique(row[counts], return_index=True)
            logits[labelled] = combine(each[counts], starts)
        return logits
