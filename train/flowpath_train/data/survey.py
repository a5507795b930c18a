"""What a model must be for some recordings: its sensors, channels, tick, classes and scales."""

import logging

import numpy as np
from numpy.typing import NDArray

from flowpath_edge.errors import FlowPathError, quoted
from flowpath_edge.readings.recording import SECOND, Readings, Recording
from flowpath_edge.readings.units import FASTEST_TURN
from flowpath_edge.runtime.manifest import VECTOR_UNITS, Manifest, Sensor, vector_columns
from flowpath_train.data.corpus import NONE_OF_THESE

log = logging.getLogger(__name__)

STEP_US = 200_000
# Ticks of 40 ms hold nearly all of human movement. Slower sensors get longer ones.
TICKS_PER_STEP = (5, 4, 2, 1)
# The name of a model's sensor when its columns had no prefix.
UNNAMED_SENSOR = "imu"


def survey(recordings: list[Recording]) -> Manifest:
    """Return a manifest with all that the data decide. Its state size is yet to be set."""
    classes = sorted({span.label for recording in recordings for span in recording.spans})
    classes = [name for name in classes if name != NONE_OF_THESE]
    if len(classes) < 2:
        raise FlowPathError(
            f"Training needs at least two labels, and the training people have {classes or 'none'}."
            ' Fill the "label" column of the recordings.'
        )
    found: dict[str, list[Readings]] = {}
    for recording in recordings:
        for name, readings in recording.sensors.items():
            found.setdefault(name, []).append(readings)
    if "" in found and len(found) > 2:
        raise FlowPathError(
            f"Some columns have no sensor, beside the sensors {sorted(filter(None, found))}. "
            "Name each column <sensor>.<channel>, such as wrist.acc_x."
        )
    if "" in found:
        unnamed = found.pop("")
        found.setdefault(next(iter(found), UNNAMED_SENSOR), []).extend(unnamed)
    sensors = tuple(_describe(name, found[name]) for name in sorted(found))
    per_step = max(sensor.rate for sensor in sensors) * STEP_US / SECOND
    ticks = next((ticks for ticks in TICKS_PER_STEP if ticks <= per_step * 1.1), 1)
    return Manifest(
        sensors=sensors,
        classes=tuple(classes),
        tick_us=STEP_US // ticks,
        ticks_per_step=ticks,
        state_size=1,
    )


def _describe(name: str, parts: list[Readings]) -> Sensor:
    channels = tuple(sorted({channel for part in parts for channel in part.channels}))
    gaps = np.concatenate([np.diff(part.time) for part in parts]) / SECOND
    gaps = gaps[gaps > 0]
    if not len(gaps):
        raise FlowPathError(f'The sensor "{name}" has one reading only. Remove its columns.')
    rate = 1 / gaps[gaps <= 10 * np.quantile(gaps, 0.9)].mean()
    values = np.concatenate([part.arranged(channels).values for part in parts])
    acc, gyro = (_sizes(values, vector_columns(channels, kind)) for kind in ("acc", "gyro"))
    gravity = bool(len(acc) and 8 < np.median(acc) < 16)
    in_degrees = bool(len(gyro) and np.quantile(gyro, 0.99) > FASTEST_TURN)
    if is_foreign := in_degrees or bool(len(acc) and not gravity):
        gravity, wanted = False, "rad/s" if in_degrees else "m/s² with gravity"
        log.warning(
            "The sensor %s does not look like %s. The model learns its units as they are, and "
            "will neither check nor convert live readings.",
            quoted(name),
            wanted,
        )
    known = {} if is_foreign else VECTOR_UNITS
    units = tuple(known.get(channel.rpartition("_")[0], "") for channel in channels)
    return Sensor(name, channels, units, round(float(rate), 3), gravity)


def _sizes(values: NDArray[np.float32], columns: list[int]) -> NDArray[np.float32]:
    """Return the lengths of the whole vectors in these columns, if there are any."""
    sizes = np.linalg.norm(values[:, columns], axis=1)
    return sizes[sizes > 0]


def usual_values(sensors: dict[str, Readings]) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    """Return each channel's centre and scale.

    A vector is centred on zero and its axes share one scale, so that turning it means the same
    before and after scaling.
    """
    centres, scales = [], []
    for readings in sensors.values():
        values = np.ma.masked_invalid(readings.values.astype(np.float64))
        centre, scale = values.mean(0).filled(0), values.std(0).filled(0)
        for kind in VECTOR_UNITS:
            if columns := vector_columns(readings.channels, kind):
                scale[columns] = np.sqrt((scale[columns] ** 2 + centre[columns] ** 2).mean())
                centre[columns] = 0
        centres.append(centre)
        scales.append(np.where(scale > 1e-9, scale, 1))
    return np.concatenate(centres, dtype=np.float32), np.concatenate(scales, dtype=np.float32)
