"""Acceleration with gravity, from the parts into which phones split it."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from flowpath_edge.readings.recording import Readings, Recording
from flowpath_edge.runtime.manifest import AXES, vector_columns

# The first that a sensor has is its acceleration.
ACCELERATIONS = ("total_acc", "acc", "linear_acc")
PARTS = {f"{kind}_{axis}" for kind in (*ACCELERATIONS, "gravity") for axis in AXES}


def with_gravity(recording: Recording) -> Recording:
    """Leave each sensor one acceleration, as acc_x, acc_y and acc_z, with any gravity added."""
    return replace(recording, sensors={n: _whole(one) for n, one in recording.sensors.items()})


def _whole(readings: Readings) -> Readings:
    vectors = {
        kind: readings.values[:, columns]
        for kind in ("total_acc", "linear_acc", "gravity")
        if (columns := vector_columns(readings.channels, kind))
    }
    if vectors and (columns := vector_columns(readings.channels, "acc")):
        vectors["acc"] = readings.values[:, columns]
    kind = next((kind for kind in ACCELERATIONS if kind in vectors), None)
    if kind is None:
        return readings
    acc = vectors[kind]
    if "gravity" in vectors and kind != "total_acc":
        gravity = _at_every_reading(readings.time, vectors["gravity"])
        # To Sensor Logger and Apple, plain "acceleration" is without gravity. The data tell.
        if np.nansum(acc * gravity) < 0.5 * np.nansum(gravity**2 + 0 * acc):
            acc = (acc + gravity).astype(np.float32)
    others = [at for at, name in enumerate(readings.channels) if name not in PARTS]
    channels = (*(f"acc_{axis}" for axis in AXES), *(readings.channels[at] for at in others))
    values = np.hstack([acc, readings.values[:, others]], dtype=np.float32)
    return Readings(channels, readings.time, values)[np.flatnonzero(~np.isnan(values).all(1))]


def _at_every_reading(time: NDArray[np.int64], gravity: NDArray[np.float32]) -> NDArray[np.float64]:
    seen = np.isfinite(gravity.sum(1))
    if not seen.any():
        return np.zeros(gravity.shape)
    between = np.column_stack([np.interp(time, time[seen], axis) for axis in gravity[seen].T])
    return np.where(seen[:, None], gravity, between)
