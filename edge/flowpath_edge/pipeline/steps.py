"""Closed steps into labels: bin the readings, check the sensors, run the model, and decide."""

import math
from collections.abc import Sequence

import msgspec
import numpy as np
from numpy.typing import NDArray

from flowpath_edge.pipeline.health import Health, Limits, Units, blank_zeros, measure
from flowpath_edge.pipeline.labels import Condition, Decision, Label, probabilities
from flowpath_edge.pipeline.layout import Layout
from flowpath_edge.pipeline.pending import Table
from flowpath_edge.readings.recording import SECOND
from flowpath_edge.readings.ticks import tick_means
from flowpath_edge.runtime.backend import Backend, Floats
from flowpath_edge.runtime.manifest import Manifest

# Steps go on this long after a stream's last reading. The rest of a gap is skipped, at no cost,
# and the stream resumes with a fresh state.
LONGEST_GAP = 10 * SECOND
# A larger batch no longer fits a CPU's cache.
LARGEST_BATCH = 256
# Until a fresh state has seen this many ticks, its label is a guess.
ENOUGH_TICKS = 4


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


class Closing(msgspec.Struct, gc=False):
    """The steps of one stream that close now: from `first` up to, and without, `end`."""

    track: Track
    first: int
    end: int


class Row(msgspec.Struct, gc=False):
    """One step to run. `turn` counts the stream's steps in this round."""

    track: Track
    step: int
    turn: int
    fresh: bool


class Stepper:
    def __init__(self, manifest: Manifest, backend: Backend) -> None:
        self.layout, self.backend, self.classes = Layout(manifest), backend, manifest.classes
        self.limits = [Limits.of(sensor, manifest.step_us) for sensor in manifest.sensors]
        self.gap_steps = max(
            LONGEST_GAP // manifest.step_us, *(x.missing_after for x in self.limits)
        )
        self.states = np.zeros((1, manifest.state_size), np.float32)

    def make_room(self, slot: int) -> None:
        if slot >= len(self.states):
            self.states = np.pad(
                self.states, ((0, slot + 1 - len(self.states) + slot // 2), (0, 0))
            )

    def run(self, closings: Sequence[Closing], table: Table) -> list[Label]:
        """Return each stream's labels in order. Both arguments are sorted by slot, then time."""
        layout = self.layout
        step, within = np.divmod(table.time, layout.step_us)
        starts = np.ones(len(step), bool)
        starts[1:] = (step[1:] != step[:-1]) | (table.slot[1:] != table.slot[:-1])
        rows, filled = self._plan(closings, table.slot[starts].tolist(), step[starts].tolist())
        if not rows:
            return []
        row = np.array(filled, np.int64)[starts.cumsum() - 1]
        shape = layout.ticks, len(rows), len(layout.sensors), len(layout.names)
        cell = (within // layout.tick_us * len(rows) + row) * len(layout.sensors) + table.sensor
        blank_zeros(layout, table.values)
        values, observed = tick_means(cell, table.values, math.prod(shape[:3]))
        values, observed = values.reshape(shape), observed.reshape(shape)
        conditions = self._check(rows, values, observed)
        odds = probabilities(self._run_model(rows, values, observed))
        return [
            row.track.decision.decide(
                row.track.stream, (row.step + 1) * layout.step_us, row_odds, self.classes, condition
            )
            for row, row_odds, condition in zip(rows, odds, conditions, strict=True)
        ]

    def _plan(
        self, closings: Sequence[Closing], slots: list[int], steps: list[int]
    ) -> tuple[list[Row], list[int]]:
        """Return the steps to run, and which of them is each step that has readings."""
        rows: list[Row] = []
        filled: list[int] = []
        for closing in closings:
            track, at, start = closing.track, closing.first, len(rows)
            while True:
                has_more = len(filled) < len(slots) and slots[len(filled)] == track.slot
                step = steps[len(filled)] if has_more else closing.end
                for empty in range(at, at if track.until is None else min(step, track.until)):
                    rows.append(Row(track, empty, len(rows) - start, False))
                if not has_more:
                    break
                filled.append(len(rows))
                fresh = track.until is None or step >= track.until
                rows.append(Row(track, step, len(rows) - start, fresh))
                at, track.until = step + 1, step + 1 + self.gap_steps
        return rows, filled

    def _check(
        self, rows: list[Row], values: Floats, observed: NDArray[np.bool_]
    ) -> list[Condition]:
        """Return how the sensors stand at each step, and mend or blank their ticks in place."""
        conditions = []
        for index, (row, figures) in enumerate(
            zip(rows, measure(self.layout, values, observed), strict=True)
        ):
            track, missing, problem = row.track, [], None
            if row.fresh:
                track.ticks, track.decision = 0, Decision()
            for sensor, (health, limits) in enumerate(zip(track.health, self.limits, strict=True)):
                if row.fresh:
                    health.units = Units()
                health.update(row.step, figures[sensor], limits)
                track.ticks += figures[sensor][0]
                units = health.units
                trouble = health.too_slow(row.step, limits) if health.slow_gaps else None
                if health.is_missing(row.step, limits):
                    missing.append(track.sensors[sensor])
                    if health.stuck:
                        observed[:, index, sensor, self.layout.motion] = False
                else:
                    trouble = trouble or units.problem
                    if units.acc_scale != 1:
                        values[:, index, sensor, self.layout.acc] *= units.acc_scale
                    if units.gyro_scale != 1:
                        values[:, index, sensor, self.layout.gyro] *= units.gyro_scale
                if trouble and not problem:
                    problem = f"{track.sensors[sensor]} {trouble}"
            offline = len(missing) == len(self.limits)
            if track.ticks < ENOUGH_TICKS and not (problem or offline):
                problem = "too few readings so far"
            conditions.append(Condition(tuple(missing), offline, problem))
        return conditions

    def _run_model(self, rows: list[Row], values: Floats, observed: NDArray[np.bool_]) -> Floats:
        """Run each stream's first step in one batch, then each one's second, and so on."""
        turns = np.array([row.turn for row in rows])
        order = turns.argsort(kind="stable")
        slots = np.array([row.track.slot for row in rows])[order]
        fresh = {at for at, index in enumerate(order.tolist()) if rows[index].fresh}
        values, mask = (
            x.reshape(*x.shape[:2], -1).take(self.layout.model_columns, 2).swapaxes(0, 1)[order]
            for x in (values, observed.astype(np.float32))
        )
        values, mask = np.ascontiguousarray(values), np.ascontiguousarray(mask)
        logits = np.empty((len(rows), len(self.classes)), np.float32)
        start = 0
        for turn_end in np.bincount(turns).cumsum().tolist():
            while start < turn_end:
                end = min(turn_end, start + LARGEST_BATCH)
                state = self.states.take(slots[start:end], 0)
                for at in fresh.intersection(range(start, end)):
                    state[at - start] = 0
                state, logits[start:end] = self.backend.step(
                    state, values[start:end], mask[start:end]
                )
                self.states[slots[start:end]] = state
                start = end
        return logits[order.argsort()]
