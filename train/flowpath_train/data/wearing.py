"""The readings that a sensor would have given had it been worn, moved and calibrated otherwise."""

from dataclasses import replace
from typing import Annotated

import msgspec
import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import uniform_filter1d
from scipy.spatial.transform import Rotation

from flowpath_edge.readings.recording import SECOND, Readings
from flowpath_edge.runtime.manifest import VECTOR_UNITS, Sensor, vector_columns

Share = Annotated[float, msgspec.Meta(ge=0, le=1)]
Floats = NDArray[np.float32]

# The narrowest range of a common accelerometer, ±2 g, and the share of rows that have it.
CLIPPED_AT, CLIPPED = 19.6, 0.1
# The spread of a sensor's offset, as a share of its vector's usual length. Iron nearby makes the
# magnetometer's the largest.
OFFSETS = {"acc": 0.02, "gyro": 0.01, "mag": 0.2}
# Angular acceleration is taken over this long, before and after a reading.
SLOPE_SPAN = SECOND // 25


class Augmentation(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """How training varies the recordings.

    turn: the spread, in degrees about each axis, of how a sensor is worn. 180 is any way at all.
    astray: the share of rows in which a sensor is worn any way at all, where there are enough
        others to outvote it.
    shift: the spread, in metres along each axis, of where on its limb it sits.
    pace, gain: the spread of the logarithm of speed, and of the size of movements.
    faulty: the share of rows that come over a bad link.
    piece: the mean seconds between cuts to another moment of the same person.
    """

    turn: Annotated[float, msgspec.Meta(ge=0, le=180)] = 15.0
    astray: Share = 0.15
    shift: Share = 0.05
    pace: Share = 0.1
    gain: Share = 0.15
    faulty: Share = 0.75
    piece: Annotated[float, msgspec.Meta(ge=1)] = 25.0


def worn(
    readings: Readings,
    sensor: Sensor,
    edges: NDArray[np.intp],
    vary: Augmentation,
    rng: np.random.Generator,
) -> Readings:
    """Wear the sensor another way in each row of a batch. `edges` bound the rows' readings."""
    rows, values = len(edges) - 1, readings.values.T.copy()
    turns = Rotation.from_rotvec(rng.normal(0, np.radians(vary.turn), (rows, 3))).as_matrix()
    if share := 1 if vary.turn == 180 else vary.astray:
        any_way = rng.random(rows) < share
        turns[any_way] = Rotation.from_quat(rng.normal(size=(rows, 4))).as_matrix()[any_way]
    for kind in VECTOR_UNITS:
        columns = vector_columns(readings.channels, kind)
        if not columns:
            continue
        absent = np.isnan(values[columns])
        vectors: Floats = np.where(absent, np.float32(0), values[columns])
        whole = np.asarray(~absent.any(0))
        if not whole.any():
            continue
        if kind == "acc":
            vectors[:, whole] += _other_motion(readings, sensor, whole, edges, vary, rng)
        gains = np.exp(rng.normal(0, vary.gain * (0.2 if kind == "acc" else 1), (rows, 1, 1)))
        length = np.sqrt((vectors * vectors).sum() / whole.sum())
        offsets = rng.normal(0, OFFSETS[kind] * length, (rows, 3, 1)).astype(np.float32)
        for row, matrix in enumerate((turns * gains).astype(np.float32)):
            part = vectors[:, edges[row] : edges[row + 1]]
            part[:] = matrix @ part + offsets[row]
            if kind == "acc" and sensor.gravity and rng.random() < CLIPPED:
                part.clip(-CLIPPED_AT, CLIPPED_AT, out=part)
        vectors[absent] = np.nan
        values[columns] = vectors
    return replace(readings, values=values.T.copy())


def _other_motion(
    readings: Readings,
    sensor: Sensor,
    whole: NDArray[np.bool_],
    edges: NDArray[np.intp],
    vary: Augmentation,
    rng: np.random.Generator,
) -> Floats:
    """Return, as (3, readings that are `whole`), what another vigour and place add to acceleration.

    A point at r from the sensor, on a rigid limb, feels α × r + ω × (ω × r) more.
    """
    counts = np.diff(np.flatnonzero(whole).searchsorted(edges))

    def each_row(spread: float) -> Floats:
        return rng.normal(0, spread, (3, len(counts))).astype(np.float32).repeat(counts, 1)

    acc = readings.values.T[vector_columns(readings.channels, "acc")].compress(whole, 1)
    gravity = uniform_filter1d(acc, max(round(sensor.rate), 1))
    added = (acc - gravity) * np.expm1(each_row(vary.gain))
    gyro = readings.values.T[vector_columns(readings.channels, "gyro")]
    known = ~np.isnan(gyro).any(0)
    if sensor.gravity and len(gyro) and known.any():
        gyro, given, time = gyro.compress(known, 1), readings.time[known], readings.time[whole]
        before, after = (
            np.array([np.interp(time + by, given, axis) for axis in gyro], np.float32)
            for by in (-SLOPE_SPAN, SLOPE_SPAN)
        )
        turning, place = (before + after) / 2, each_row(vary.shift)
        added += np.cross((after - before) * (SECOND / SLOPE_SPAN / 2), place, axis=0)
        added += turning * (turning * place).sum(0) - place * (turning * turning).sum(0)
    return added
