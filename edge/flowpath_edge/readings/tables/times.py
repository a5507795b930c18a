"""Time from cells, and the checks that it can order the readings."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from flowpath_edge.errors import FlowPathError, quoted
from flowpath_edge.readings.recording import (
    LARGEST_SECONDS,
    SECOND,
    Recording,
    microseconds_per_unit,
)
from flowpath_edge.readings.tables.column import Column, File, warn_once
from flowpath_edge.readings.tables.numbers import read_numbers
from flowpath_edge.readings.units import scale
from flowpath_edge.runtime.manifest import VECTOR_UNITS, vector_columns

# What numpy stores for "not a time".
NO_TIME = np.iinfo(np.int64).min
DATE_OR_CLOCK = r"^\d{1,4}([-/. ]\w{1,9}[-/ ]\d|\.\d\d?\.\d{2,4}\b( |$)|:\d\d)|^\pL+,? \d\d?\b"
ZONE = r"\d[T ]\d.*(Z|UTC|GMT|[-+]\d\d(:?\d\d)?)$"
CLOCK = r"^(?:(?P<hours>\d+):)?(?P<minutes>\d+):(?P<seconds>[0-5]\d(?:[.,]\d+)?)$"
MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
# Spellings that leave no doubt: a month's name, the year first, one digit, a zone after a space.
NEARLY_ISO = {
    **{
        rf"(?i)^(?:(\d\d?)\.?[ -]{name}\pL*\.?|{name}\pL*\.? (\d\d?)\.?)[ -](\d{{4}})\.?": (
            rf"\3-{number}-\1\2"
        )
        for number, name in enumerate(MONTHS, 1)
    },
    r"^(\d{4})[/.](\d\d?)[/.](\d\d?)": r"\1-\2-\3",
    r"^(\d{4})-(\d)-": r"\1-0\2-",
    r"^(\d{4}-\d\d)-(\d)\b": r"\1-0\2",
    r" (\d:)": r" 0\1",
    r" ?(?:UTC|GMT)?([-+]\d\d:?\d\d)$": r"\1",
    r" ?(UTC|GMT)$": "Z",
}
YEAR_LAST = r"^(\d\d?)[-/.](\d\d?)[-/.](\d{4})"
OVER_TWELVE = r"(1[3-9]|[23]\d)[-/.]"
DAY = 86_400 * SECOND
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
        if is_clock(column):
            return _read_clocks(column)
        if _is_dates(column):
            return _read_dates(column)
    time = read_numbers(column, decimal_commas).astype(np.float64)
    size = np.nan_to_num(np.abs(time))
    if size.max(initial=0) >= LARGEST_SECONDS * 1e9:
        column.refuse(int(size.argmax()), f"is too large to be a time. {SPELLING}")
    if kind == pa.float32() and np.spacing(np.float32(size.max(initial=0))) > 0.01:
        column.refuse(int(size.argmax()), "is a float32, which is too coarse. Save it as float64.")
    unit = _unit(column, size)
    if (size * unit).max(initial=0) >= LARGEST_SECONDS * SECOND:
        column.refuse(int(size.argmax()), "is too large for the unit in the header. Correct that.")
    return np.where(np.isnan(time), NO_TIME, np.rint(time * unit)).astype(np.int64)


def _unit(column: Column, size: NDArray[np.float64]) -> float | NDArray[np.float64]:
    """Return microseconds per unit: as the header says, or else as each number's size tells."""
    if stated := scale("time", column.unit):
        return stated
    units = {microseconds_per_unit(one) for one in (size.min(initial=np.inf), size.max(initial=0))}
    if column.unit and size.max(initial=0) < LARGEST_SECONDS / 100:
        warn_once(f"The column {quoted(column.name)} is read as seconds. Its unit is not known.")
    return units.pop() if len(units) == 1 else np.fromiter(map(microseconds_per_unit, size), float)


def _most(column: Column, pattern: str) -> bool:
    if not column.is_text or column.plain_numbers is not None:
        return False
    # A sample spares a long column one pass for each question.
    some = column.holding(column.filled.cells.drop_null()[:1000])
    return some.count(pattern) * 2 > len(some.cells)


def is_clock(column: Column) -> bool:
    """Say whether a column holds times such as 1:30 or 10:33:20.5."""
    return _most(column, CLOCK + "|^0$")


def _is_dates(column: Column) -> bool:
    return _most(column, DATE_OR_CLOCK) and not is_clock(column)


def is_local(column: Column) -> bool:
    """Say whether a column holds dates with no zone."""
    if pa.types.is_timestamp(column.cells.type):
        return column.cells.type.tz is None
    return _is_dates(column) and not _most(column, ZONE)


def with_date(times: Column, dates: Column | None) -> Column:
    """Return a column of times of day with the dates from another column in front."""
    if dates is None or not is_clock(times):
        return times
    days = dates.filled.cells if dates.is_text else dates.cells.cast(pa.string())
    clocks = pc.replace_substring_regex(times.filled.cells, r"^(\d:)", r"0\1")
    return times.holding(pc.binary_join_element_wise(days, clocks, " "))


def _read_clocks(column: Column) -> NDArray[np.int64]:
    """Read h:mm:ss or m:ss. A time of day that passes midnight goes on counting."""
    text = pc.replace_substring_regex(column.filled.cells, "^0$", "0:00")
    parts = pc.extract_regex(pc.replace_substring(text, ",", "."), CLOCK)
    if (odd := np.asarray(parts.is_null()) & np.asarray(text.is_valid())).any():
        column.refuse(int(odd.argmax()), "is not a time such as 1:30 or 10:33:20, as the rest are.")
    hours, minutes, seconds = (
        pc.utf8_lpad(part, 1, "0").cast(pa.float64()).to_numpy(zero_copy_only=False)
        for part in parts.flatten()
    )
    time = np.rint(((hours * 60 + minutes) * 60 + seconds) * SECOND)
    timed = ~np.isnan(time)
    if (time[timed] >= LARGEST_SECONDS * SECOND).any():
        column.refuse(int(np.nanargmax(time)), f"is too large to be a time. {SPELLING}")
    # Only a leap of nearly a day is midnight: a night without readings is none.
    time[timed] = np.unwrap(time[timed], discont=DAY * 0.9, period=DAY)
    return np.where(timed, time, NO_TIME).astype(np.int64)


def _read_dates(column: Column) -> NDArray[np.int64]:
    text = column.holding(pc.replace_substring(column.filled.cells, ",", "."))
    kind = pa.timestamp("ns", "UTC" if text.count(ZONE) else None)
    dates = text.try_cast(kind)
    if dates is None:
        # Day and month can be told apart only by a day after the twelfth.
        orders = {"^": r"\3-\2-\1", r"^\d\d?[-/.]": r"\3-\1-\2"}
        shown = [order for before, order in orders.items() if text.count(before + OVER_TWELVE)]
        forms = {YEAR_LAST: shown[0]} if len(shown) == 1 else {}
        for form, plain in (forms | NEARLY_ISO).items():
            text = text.holding(pc.replace_substring_regex(text.cells, form, plain))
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


def check_clocks(path: File, recording: Recording) -> None:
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
                    "If it is in another unit, say so in the header, as in time (ms)."
                )
