"""Time from cells, and the checks that it can order the readings."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from flowpath_edge.errors import FlowPathError
from flowpath_edge.readings.recording import (
    LARGEST_SECONDS,
    SECOND,
    Recording,
    microseconds_per_unit,
)
from flowpath_edge.readings.tables.column import Column, warn_once
from flowpath_edge.readings.tables.numbers import read_numbers
from flowpath_edge.runtime.manifest import VECTOR_UNITS, vector_columns

# What numpy stores for "not a time".
NO_TIME = np.iinfo(np.int64).min
DATE_OR_CLOCK = r"^\d{1,4}([-/. ]\w{1,9}[-/ ]\d|\.\d\d?\.\d{2,4}\b( |$)|:\d\d)|^\pL+,? \d\d?\b"
ZONE = r"\d[T ]\d.*(Z|[-+]\d\d(:?\d\d)?)$"
# Batches may share a stamp, but one shared over half a second hides the motion within it.
COARSEST_STAMP = SECOND // 2
# Fewer readings say nothing about a clock.
FEWEST_TO_JUDGE = 10
# A motion sensor outside these readings a second most likely has its time in another unit.
SLOWEST_MOTION, FASTEST_MOTION = 1.5, 20_000
SPELLING = "Write seconds, or ISO 8601 such as 2026-01-31T09:30:00.250."


def read_times(column: Column, decimal_commas: bool) -> NDArray[np.int64]:
    """Return microseconds, with NO_TIME for an empty cell. A date with no zone is in UTC."""
    kind = column.cells.type
    if pa.types.is_timestamp(kind) or pa.types.is_duration(kind):
        return _microseconds(column.cells)
    if column.plain_numbers is None:
        if not column.is_text:
            column.refuse(0, f"is not a time. {SPELLING}")
        if column.filled.count(DATE_OR_CLOCK) * 2 > column.filled_count():
            return _read_dates(column)
    time = read_numbers(column, decimal_commas).astype(np.float64)
    size = np.nan_to_num(np.abs(time))
    if size.max(initial=0) >= LARGEST_SECONDS * 1e9:
        column.refuse(int(size.argmax()), f"is too large to be a time. {SPELLING}")
    if kind == pa.float32() and np.spacing(np.float32(size.max(initial=0))) > 0.01:
        column.refuse(int(size.argmax()), "is a float32, which is too coarse. Save it as float64.")
    units = {microseconds_per_unit(one) for one in (size.min(initial=np.inf), size.max(initial=0))}
    unit = units.pop() if len(units) == 1 else np.fromiter(map(microseconds_per_unit, size), float)
    return np.where(np.isnan(time), NO_TIME, np.rint(time * unit)).astype(np.int64)


def _read_dates(column: Column) -> NDArray[np.int64]:
    text = column.holding(pc.replace_substring(column.filled.cells, ",", "."))
    kind = pa.timestamp("ns", "UTC" if text.count(ZONE) else None)
    dates = text.try_cast(kind)
    if dates is None:
        index = text.first_failure(kind)
        if text.holding(text.cells[index : index + 1]).try_cast(pa.timestamp("ns")) is not None:
            column.refuse(index, "has no time zone, and other times have one. Give all a zone.")
        column.refuse(index, f"is not a date that can be read without guessing. {SPELLING}")
    return _microseconds(dates)


def _microseconds(cells: pa.Array) -> NDArray[np.int64]:
    times = cells.to_numpy(zero_copy_only=False)
    return times.astype(f"{times.dtype.kind}8[us]").view(np.int64)


def check_clocks(path: Path, recording: Recording) -> None:
    """Refuse times that are too coarse to order readings, and warn of an unlikely unit."""
    for readings in recording.sensors.values():
        count = np.isfinite(readings.values).sum(axis=0).max()
        steps = np.diff(readings.time)
        steps = steps[steps > 0]
        if count < FEWEST_TO_JUDGE:
            continue
        coarse = steps.min() >= COARSEST_STAMP if len(steps) else recording.start == recording.end
        if coarse and count >= 2 * (len(steps) + 1):
            raise FlowPathError(
                f'{path}, column "time": about {count // (len(steps) + 1)} readings share each '
                "time, so their order and rate are lost. Save the times with fractions of a "
                "second. Spreadsheets and float32 both round an epoch."
            )
        if len(steps) and any(vector_columns(readings.channels, kind) for kind in VECTOR_UNITS):
            rate = count * SECOND / (len(steps) + 1) / np.median(steps)
            if not SLOWEST_MOTION <= rate <= FASTEST_MOTION:
                warn_once(
                    f"A motion sensor has {rate:.2g} readings a second, taking time as seconds. "
                    "If it is in another unit, such as milliseconds since start, convert it."
                )
