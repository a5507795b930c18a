"""Simulated movement that daily life has and the public sets, recorded in a lab, lack.

Readings here are evenly sampled, and of acceleration and then gyro, in SI units.
"""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import gaussian_filter1d, uniform_filter1d
from scipy.spatial.transform import Rotation

from flowpath_edge.readings.recording import SECOND, Readings, Recording, Span


def fidgeting(readings: Readings, rng: np.random.Generator) -> Readings:
    """Add small turns that come and go with no rhythm, as someone who sits or stands makes."""
    tick = _tick(readings)

    def drifting(seconds: float, width: int) -> NDArray[np.float64]:
        noise = gaussian_filter1d(rng.normal(size=(len(readings), width)), seconds / tick, axis=0)
        return noise / noise.std()

    vigour = (0.1 * np.exp(1.2 * drifting(1.5, 1))).clip(max=0.8)
    turning = vigour * (drifting(0.08, 3) + drifting(0.3, 3)) / 1.4
    angle = (turning * tick).cumsum(0)
    back = Rotation.from_rotvec(gaussian_filter1d(angle, 10 / tick, axis=0) - angle)
    jolts = np.cross(np.gradient(turning, tick, axis=0), rng.normal(0, 0.12, 3))
    acc, gyro = (back.apply(x.astype(np.float64)) for x in np.hsplit(readings.values, 2))
    return replace(readings, values=np.hstack([acc + jolts, gyro + turning], dtype=np.float32))


def on_a_road(readings: Readings, rng: np.random.Generator) -> Readings:
    """Add the shaking that a road gives a bicycle, and an exercise bike has not."""
    roughness = gaussian_filter1d(rng.normal(size=len(readings)), 5 / _tick(readings))
    size = np.exp(0.5 * roughness / roughness.std())[:, None] * rng.uniform(0.3, 1.3, 6)
    shaking = rng.normal(size=size.shape) * size * np.repeat([1.0, 0.12], 3)
    return replace(readings, values=(readings.values + shaking).astype(np.float32))


def at_pace(recording: Recording, pace: float) -> Recording:
    """Play it at this speed: turning scales with it, and acceleration about gravity squared."""

    def played(readings: Readings) -> Readings:
        acc, gyro = np.hsplit(readings.values, 2)
        gravity = uniform_filter1d(np.nan_to_num(acc), max(round(1 / _tick(readings)), 1), axis=0)
        values = np.hstack([gravity + (acc - gravity) * pace**2, gyro * pace])
        return Readings(readings.channels, (readings.time / pace).astype(np.int64), values)

    spans = (Span(int(start / pace), int(end / pace), x) for start, end, x in recording.spans)
    sensors = {name: played(readings) for name, readings in recording.sensors.items()}
    return Recording(recording.name, sensors, tuple(spans))


def _tick(readings: Readings) -> float:
    return float(np.diff(readings.time).mean() / SECOND)
