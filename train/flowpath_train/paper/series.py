"""From what a caller hands to the classifier to checked, standardised series."""

from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.sparse import issparse

from flowpath_edge.errors import FlowPathError
from flowpath_train.models.window_knots import Series

LAYOUT = "Give an array of (cases, channels, time), or a list with one (channels, time) per case."
# Values further than this many deviations from the mean are held there, so that float32 is safe.
FURTHEST = 1e3


class BadInput(FlowPathError, ValueError):
    """Bad data or settings. scikit-learn expects a ValueError."""


class Cases(NamedTuple):
    """`values` is (cases, samples, channels), in any units, with NaN for not observed.

    `time` is (cases, samples), counted from each case's first sample, and NaN past its last.
    """

    time: NDArray[np.float64]
    values: NDArray[np.floating]


class Scaling(NamedTuple):
    """What was usual in training: each channel's mean and deviation, and the longest duration."""

    mean: list[float]
    deviation: list[float]
    duration: float

    @classmethod
    def of(cls, cases: Cases) -> "Scaling":
        mean, deviation = [], []
        for channel in np.moveaxis(cases.values, -1, 0):
            seen = channel[~np.isnan(channel)].astype(np.float64)
            mean.append(float(seen.mean()) if len(seen) else 0.0)
            varies = len(seen) and seen.min() < seen.max()
            deviation.append(float(seen.std()) if varies else 1.0)
        return cls(mean, deviation, float(np.nanmax(cases.time)) or 1.0)

    def apply(self, cases: Cases) -> Series:
        """Return values with mean 0 and deviation 1, and a time that is 1 at the usual end."""
        if cases.values.shape[-1] != len(self.mean):
            raise BadInput(
                f"X has {cases.values.shape[-1]} channels of values, and the model was fitted on "
                f"{len(self.mean)}. {LAYOUT}"
            )
        values = cases.values - np.array(self.mean, cases.values.dtype)
        values /= np.array(self.deviation, values.dtype)
        return Series(
            torch.from_numpy(cases.time / self.duration).float(),
            torch.from_numpy(values).clamp_(-FURTHEST, FURTHEST).float().contiguous(),
        )


def read_cases(X: Any, times: Any = None, time_channel: int | None = None) -> Cases:
    """Check and pad X. Without times, samples are one unit apart.

    `times` is one row for all cases, or a row for each. A sample whose time is NaN is padding.
    """
    rows = _each_case(X)
    if time_channel is not None:
        if times is not None:
            raise BadInput("Both times and time_channel are given. Keep one of them.")
        if not -len(rows[0]) <= time_channel < len(rows[0]) or len(rows[0]) == 1:
            raise BadInput(
                f"time_channel is {time_channel}, and X has {len(rows[0])} channels. Name one of "
                "them, counting from 0; the others hold the values."
            )
        times = [row[time_channel] for row in rows]
        rows = [np.delete(row, time_channel, 0) for row in rows]
    longest = max(row.shape[1] for row in rows)
    time = np.full((len(rows), longest), np.nan)
    values = np.full((len(rows), longest, len(rows[0])), np.nan, rows[0].dtype)
    for case, (row, clock) in enumerate(zip(rows, _each_clock(times, rows), strict=True)):
        if clock.shape != row.shape[1:]:
            raise BadInput(
                f"Case {case} has {row.shape[1]} samples, and its times have the shape "
                f"{clock.shape}. Give one time for each sample."
            )
        timed = ~np.isnan(clock)
        if not timed.any() or np.isinf(clock).any() or not np.isnan(row[:, ~timed]).all():
            raise BadInput(f"Case {case} lacks finite times. Give a time to each observed value.")
        order = clock.argsort(kind="stable")
        time[case, : len(clock)] = clock[order] - clock[order[0]]
        values[case, : len(clock)] = row.T[order]
    return Cases(time, values)


def _numbers(data: Any, name: str) -> NDArray[np.floating]:
    if issparse(data):
        raise BadInput(f"{name} is sparse, where absent means zero. Make it dense, with NaN.")
    try:
        if isinstance(data, np.ma.MaskedArray):
            data = np.ma.filled(data.astype(np.float64), np.nan)
        array = np.asarray(data)
        if array.dtype.kind in "cmM":
            raise TypeError(f"its type is {array.dtype}")
        return array if array.dtype == np.float32 else array.astype(np.float64, copy=False)
    except (TypeError, ValueError) as error:
        raise BadInput(f"{name} is not an array of real numbers ({error}). Convert it.") from error


def _each_case(X: Any) -> list[NDArray[np.floating]]:
    """Return (channels, time) for each case. A case with one axis has one channel."""
    ragged = isinstance(X, list | tuple) or (isinstance(X, np.ndarray) and X.dtype == object)
    cases = X if ragged else np.atleast_1d(_numbers(X, "X"))
    if not len(cases):
        raise BadInput(f"X has no cases. {LAYOUT}")
    rows = []
    for case, given in enumerate(cases):
        row = _numbers(given, f"Case {case} of X")
        if row.ndim not in (1, 2) or not row.size:
            raise BadInput(f"Case {case} of X has the shape {row.shape}. {LAYOUT}")
        rows.append(np.atleast_2d(row))
        if len(rows[-1]) != len(rows[0]):
            raise BadInput(
                f"Case {case} of X has {len(rows[-1])} channels, and case 0 has {len(rows[0])}. "
                f"{LAYOUT}"
            )
        if np.isinf(row).any():
            raise BadInput(f"Case {case} of X holds infinity. Write a missing value as NaN.")
    return rows


def _each_clock(times: Any, rows: list[NDArray[np.floating]]) -> list[NDArray[np.floating]]:
    if times is None:
        return [np.arange(row.shape[1], dtype=np.float64) for row in rows]
    if not np.iterable(times) or not any(np.ndim(one) for one in times):
        return [_numbers(times, "times")] * len(rows)
    clocks = [_numbers(one, "times") for one in times]
    if len(clocks) != len(rows):
        raise BadInput(
            f"X has {len(rows)} cases and times has {len(clocks)} rows. Give a row of times for "
            "each case, or one row for all."
        )
    return clocks
