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
    """One step to run."""

    track: Track
    step: int
    fresh: bool


class Stepper:
    def __init__(self, manifest: Manifest, backend: Backend) -> None:
        self.layout, self.classes = Layout(manifest), manifest.classes
        self.limits = [Limits.of(sensor, manifest.step_us) for sensor in manifest.sensors]
        self.gap_steps = max(
            LONGEST_GAP // manifest.step_us, *(x.missing_after for x in self.limits)
        )
        self.runner = Runner(manifest, backend)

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
            track, at = closing.track, closing.first
            while True:
                has_more = len(filled) < len(slots) and slots[len(filled)] == track.slot
                step = steps[len(filled)] if has_more else closing.end
                for empty in range(at, at if track.until is None else min(step, track.until)):
                    rows.append(Row(track, empty, False))
                if not has_more:
                    break
                filled.append(len(rows))
                fresh = track.until is None or step >= track.until
                rows.append(Row(track, step, fresh))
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
        values, mask = (
            x.reshape(*x.shape[:2], -1).swapaxes(0, 1).take(self.layout.model_columns, 2)
            for x in (values, observed.astype(np.float32))
        )
        slots = np.array([row.track.slot for row in rows])
        return self.runner.run(slots, np.array([row.fresh for row in rows]), values, mask)
