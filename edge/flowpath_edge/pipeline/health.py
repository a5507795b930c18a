"""Whether each sensor's readings can be believed: silent, stuck, unworn, slow, in other units.

Verdicts rest on ticks alone, so they do not depend on how or when readings arrived.
"""

import math

import msgspec
import numpy as np
from numpy.typing import NDArray

from flowpath_edge.pipeline.layout import Layout
from flowpath_edge.readings.recording import SECOND
from flowpath_edge.readings.units import DEGREE, FASTEST_TURN, GRAVITY
from flowpath_edge.runtime.manifest import Sensor

# Seconds with no reading after which a sensor is missing, unless it is slow by nature. The model
# bridges shorter silences well, and the status should not flap with them.
MISSING_AFTER = 3.0
STUCK_AFTER = 2.0
# Seconds at rest after which a sensor is unworn. A resting limb can be as still as a table for
# many minutes, so only the length tells them apart, and it has to outlast a sleeper's stirrings.
UNWORN_AFTER = 45 * 60
# A sensor rests while acceleration stays this near its resting value, as a share of gravity: in
# each step, and in the running mean, which has far less noise.
JOLT, TILT = 0.015, 0.005
# The share by which the resting value follows in a step, since an offset drifts with temperature.
DRIFT = 0.002
# The share of their weight that earlier steps keep in a sensor's means, and the steps needed.
MEMORY, EVIDENCE = 0.85, 4
# A sensor must send an eighth of its rate in training, or this many readings a second.
ENOUGH_RATE = 2.5
# It is too slow after so many slow gaps in a row, or if its very first gap is so many seconds.
SLOW_GAPS, LONG_GAP = 3, 10.0


def blank_zeros(layout: Layout, values: NDArray[np.float32]) -> NDArray[np.intp]:
    """Return the readings whose motion is all zero, as a dead sensor's is, and mark it absent."""
    rows = np.zeros(0, np.intp)
    if layout.acc and (rows := (values[:, layout.acc[0]] == 0).nonzero()[0]).size:
        some = values[rows]
        dead = (some[:, layout.acc] == 0).all(1) & ~(np.abs(some[:, layout.motion]) > 0).any(1)
        rows = rows[dead]
        values[rows[:, None], layout.motion] = np.nan
    return rows


def measure(layout: Layout, values: NDArray[np.float32], observed: NDArray[np.bool_]) -> list:
    """Return the figures of `Health.update` for each part, as lists.

    `values` and `observed` are (names, ticks, parts). A part is one step of one sensor.
    """
    figures = np.zeros((9, values.shape[2]))
    figures[0], figures[1] = observed.any(0).sum(0), np.nan
    motion = np.where(observed, values, np.nan).take(layout.motion, 0)
    top = np.fmax.reduce(motion, 1)
    moves = (top > np.fmin.reduce(motion, 1)).any(0)
    if np.count_nonzero(moves) < len(moves):
        seen = top == top
        np.copyto(figures[1], np.where(seen, top, 0).sum(0), where=seen.any(0) & ~moves)
    if layout.acc:
        # Acceleration, and then any gyro, as (vectors, axes, ticks, parts).
        whole = np.logical_and.reduce(observed.take(layout.vectors, 0), 1)
        vectors = np.minimum(np.maximum(values.take(layout.vectors, 0), -100), 100) * whole[:, None]
        counts = whole.sum(1)
        share = 1 / np.maximum(counts, 1)
        figures[2], figures[3:6] = counts[0], vectors[0].sum(1) * share[0]
        figures[6 : 6 + len(counts)] = np.sqrt((vectors * vectors).sum(1)).sum(1) * share
        if layout.gyro:
            figures[8] = np.abs(vectors[1]).max((0, 1))
    return figures.T.tolist()


class Limits(msgspec.Struct):
    """What is expected of one of the model's sensors. Times are in steps."""

    missing_after: int
    stuck_after: int
    unworn_after: int
    needed_rate: float
    step: float
    gravity: bool

    @classmethod
    def of(cls, sensor: Sensor, step_us: int) -> "Limits":
        step = step_us / SECOND
        missing_after = round(max(MISSING_AFTER, 3 / sensor.rate) / step)
        rate = min(sensor.rate / 8, ENOUGH_RATE)
        stuck_after, unworn_after = round(STUCK_AFTER / step), round(UNWORN_AFTER / step)
        return cls(missing_after, stuck_after, unworn_after, rate, step, sensor.gravity)


class Units(msgspec.Struct, gc=False):
    """Running means of one sensor's vectors, as they are sent, and what they show."""

    weight: float = 0.0
    x: float = 0.0
    y: float = 0.0
    z: float = 0.0
    size: float = 0.0
    turning: float = 0.0
    steps: int = 0
    weightless_steps: int = 0
    spinning_steps: int = 0
    acc_scale: float = 1.0
    gyro_scale: float = 1.0
    problem: str | None = None

    def update(self, x: float, y: float, z: float, size: float, turn: float, peak: float) -> None:
        weight = self.weight = self.weight * MEMORY + 1
        x = self.x = self.x + (x - self.x) / weight
        y = self.y = self.y + (y - self.y) / weight
        z = self.z = self.z + (z - self.z) / weight
        size = self.size = self.size + (size - self.size) / weight
        turning = self.turning = self.turning + (turn - self.turning) / weight
        self.steps += 1
        if self.steps < EVIDENCE:
            return
        # Over a second or so, a body's own acceleration cancels and gravity is left.
        pull = math.hypot(x, y, z)
        if pull > 5.0 or pull < 0.2:
            self.acc_scale = 1.0
        elif 0.8 < pull < 1.35 and pull > 0.7 * size:
            self.acc_scale = GRAVITY
        if pull * self.acc_scale > 6.0:
            self.weightless_steps = 0
        elif pull * self.acc_scale < 4.0:
            # A sensor that is turned over has no mean for a moment, but its size stays.
            self.weightless_steps += 1 if size * self.acc_scale > 6.0 else 8

        # A sensor that turns sees gravity swing. This is the angle, in radians.
        swing = math.sqrt(2.0 - 2.0 * pull / size) if pull < size else 0.0
        if turning > 14.0 and peak > FASTEST_TURN:
            self.gyro_scale = DEGREE
        elif swing > 0.4 and turning < 5.0:
            self.gyro_scale = 1.0
        turning *= self.gyro_scale
        is_spinning = turning > 0.5 and (swing < 0.02 * turning or turning > 14.0)
        self.spinning_steps = self.spinning_steps + 1 if is_spinning else 0

        if self.weightless_steps >= 8:
            self.problem = (
                "sends acceleration without gravity, or in g; it must be m/s² with gravity"
            )
        elif self.spinning_steps >= EVIDENCE:
            self.problem = "turns faster by its gyro than gravity shows: it may send °/s, not rad/s"
        else:
            self.problem = None


class Health(msgspec.Struct, gc=False):
    """One sensor of one stream. Times are in steps."""

    seen: int | None = None
    lone: bool = False
    slow_gaps: int = 0
    gap: int = 0
    fingerprint: float = math.nan
    flat_since: int = 0
    stuck: bool = False
    units: Units = msgspec.field(default_factory=Units)
    # The acceleration at which it rests, and the steps with readings for which it has.
    rest: tuple[float, float, float] = (0.0, 0.0, 0.0)
    rested: int = 0
    unworn: bool = False
    # At its last readings, there was nothing to mend or to say.
    is_plain: bool = False

    def update(self, step: int, figures: list[float], limits: Limits) -> None:
        ticks, fingerprint, whole, x, y, z, size, turn, peak = figures
        if not ticks:
            return
        lone = ticks == 1.0
        if self.seen is not None:
            gap = step - self.seen
            if lone and self.lone and gap * limits.step * limits.needed_rate > 1.01:
                is_plain = gap * limits.step > LONG_GAP and not self.gap
                self.slow_gaps += SLOW_GAPS if is_plain else 1
            else:
                self.slow_gaps = 0
            self.gap = gap
        self.seen, self.lone = step, lone
        if fingerprint != self.fingerprint:
            self.fingerprint, self.flat_since = fingerprint, step
        self.stuck = step - self.flat_since + 1 >= limits.stuck_after
        units = self.units
        if whole and limits.gravity and not self.stuck:
            units.update(x, y, z, size, turn, peak)
            if math.dist((x, y, z), self.rest) > JOLT * size:
                self.rest, self.rested, self.unworn = (x, y, z), 0, False
            elif units.steps >= EVIDENCE:
                self._watch_rest(limits)
        is_odd = self.stuck or self.unworn or self.slow_gaps or units.problem
        self.is_plain = not is_odd and units.acc_scale == 1.0 == units.gyro_scale

    def _watch_rest(self, limits: Limits) -> None:
        units, (x, y, z) = self.units, self.rest
        if math.dist((units.x, units.y, units.z), self.rest) > TILT * units.size:
            self.rested = 0
        self.rested += 1
        share = max(1 / self.rested, DRIFT)
        self.rest = x + (units.x - x) * share, y + (units.y - y) * share, z + (units.z - z) * share
        self.unworn = self.rested >= limits.unworn_after

    def too_slow(self, step: int, limits: Limits) -> str | None:
        if self.slow_gaps < SLOW_GAPS or self.seen is None or step - self.seen > 2 * self.gap:
            return None
        rate = 1 / (self.gap * limits.step)
        return f"sends {rate:.2g} readings a second, and the model needs {limits.needed_rate:.2g}"
