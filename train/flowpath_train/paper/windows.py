"""The windows of the paper's PAMAP2 protocol, from recordings or from Raindrop's arrays."""

import pickle
from collections import Counter
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from flowpath_edge.errors import FlowPathError
from flowpath_edge.readings.recording import SECOND, Recording, Span
from flowpath_edge.readings.ticks import tick_means
from flowpath_edge.runtime.manifest import Sensor
from flowpath_train.data.survey import survey
from flowpath_train.paper.archive import Examples, with_values_removed

SAMPLES = 600
REMOVED = 0.6
RAINDROP_VALUES = Path("processed_data/PTdict_list.npy")
RAINDROP_LABELS = Path("processed_data/arr_outcomes.npy")

Split = list[NDArray[np.int64]]


class Windows(NamedTuple):
    """`people` has each window's person and `sensors` each channel's sensor, where they are known.

    `splits` are the training, validation and test cases that came with the data, if any.
    """

    examples: Examples
    people: NDArray[np.str_] | None = None
    sensors: list[str] | None = None
    splits: tuple[Split, ...] = ()


def cut_windows(people: dict[str, list[Recording]], activities: int | None = None) -> Windows:
    """Return windows of one activity each, overlapping by half, with 60% of the values removed.

    Samples are at the fastest sensor's rate. `activities` keeps only that many of the commonest.
    """
    sensors = survey([one for recordings in people.values() for one in recordings]).sensors
    tick = round(SECOND / max(sensor.rate for sensor in sensors))
    found = []
    for person, recordings in people.items():
        for recording in recordings:
            for span in recording.spans:
                grid = on_grid(recording, span, sensors, tick)
                for first in range(0, grid.shape[1] - SAMPLES + 1, SAMPLES // 2):
                    found.append((grid[:, first : first + SAMPLES], span.label, person))
    kept = dict(Counter(label for _, label, _ in found).most_common(activities))
    if len(kept) < 2:
        raise FlowPathError(
            f"Fewer than two activities last for a window of {SAMPLES} samples "
            f"({SAMPLES * tick / SECOND:.0f} s). Use recordings with longer labelled spans."
        )
    X, y, who = map(np.array, zip(*(one for one in found if one[1] in kept), strict=True))
    owners = [sensor.name for sensor in sensors for _ in sensor.channels]
    return Windows(Examples(with_values_removed(X, REMOVED, seed=0), y), who, owners)


def on_grid(
    recording: Recording, span: Span, sensors: tuple[Sensor, ...], tick: int
) -> NDArray[np.float32]:
    """Return the span as (channels, samples), with NaN where nothing was observed."""
    samples = -((span.start - span.end) // tick)
    parts = []
    for sensor in sensors:
        part = np.full((samples, len(sensor.channels)), np.nan, np.float32)
        readings = recording.sensors.get(sensor.name) or recording.sensors.get("")
        if readings:
            readings = readings.between(span.start, span.end).arranged(sensor.channels)
            nearest = (readings.time - span.start + tick // 2) // tick
            means, observed = tick_means(nearest, readings.values, samples + 1)
            part = np.where(observed, means, np.float32(np.nan))[:samples]
        parts.append(part.T)
    return np.concatenate(parts)


def read_raindrop(folder: Path) -> Windows:
    """Read the prepared "PAM" set. Its values are already thinned, with zero for a removed one."""
    try:
        values, labels = _load(folder / RAINDROP_VALUES), _load(folder / RAINDROP_LABELS)
        X = values.astype(np.float32).transpose(0, 2, 1)
        y = labels.reshape(len(X), -1)[:, -1].astype(np.int64)
        splits = tuple(
            [np.arange(len(X))[np.asarray(cases, np.int64)] for cases in _load(file)[[0, 1, 2]]]
            for file in sorted(folder.glob("splits/PAM*split*.npy"))
        )
    except (ValueError, IndexError, EOFError, pickle.UnpicklingError) as error:
        raise FlowPathError(
            f"{folder} does not hold Raindrop's PAM arrays ({error}). They are {RAINDROP_VALUES} "
            f"(windows, time, channels), {RAINDROP_LABELS} and splits/PAM_split_<n>.npy."
        ) from error
    return Windows(Examples(np.where(X == 0, np.float32(np.nan), X), y), splits=splits)


class _ArraysOnly(pickle.Unpickler):
    """Raindrop's splits are pickles. This builds arrays from one, and runs nothing else in it."""

    def find_class(self, module: str, name: str) -> Any:
        parts = {
            "_reconstruct": np.empty(0).__reduce__()[0],
            "ndarray": np.ndarray,
            "dtype": np.dtype,
        }
        if module.partition(".")[0] != "numpy" or name not in parts:
            raise pickle.UnpicklingError(f"it holds a pickled {module}.{name}")
        return parts[name]


def _load(file: Path) -> NDArray[Any]:
    with file.open("rb") as stream:
        first_version = np.lib.format.read_magic(stream) == (1, 0)
        header = (
            np.lib.format.read_array_header_1_0
            if first_version
            else np.lib.format.read_array_header_2_0
        )
        return _ArraysOnly(stream).load() if header(stream)[2].hasobject else np.load(file)
