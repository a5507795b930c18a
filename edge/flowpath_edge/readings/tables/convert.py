"""Between a table's columns and a recording's rows."""

import numpy as np
import pyarrow as pa

from flowpath_edge.errors import FlowPathError, quoted
from flowpath_edge.readings.recording import LARGEST_VALUE, SECOND
from flowpath_edge.readings.rows import Rows
from flowpath_edge.readings.tables.column import Column, warn_once
from flowpath_edge.readings.tables.header import (
    MOTION,
    by_name,
    find_channels,
    find_labels,
    find_time,
)
from flowpath_edge.readings.tables.labels import read_labels
from flowpath_edge.readings.tables.numbers import has_decimal_commas, read_numbers
from flowpath_edge.readings.tables.times import NO_TIME, read_times, with_date
from flowpath_edge.readings.units import scale


def from_columns(columns: list[Column], labelled: bool) -> Rows:
    """Return the rows that have a time, in the file's order. The others must hold no reading."""
    named = by_name(columns)
    stamps = time_column(named, columns)
    channels = find_channels(named)
    commas = any(map(has_decimal_commas, [stamps, *channels.values()]))
    time = read_times(stamps, commas)
    untimed = time == NO_TIME
    any_untimed, values = untimed.any(), {}
    for name, column in channels.items():
        numbers = read_numbers(column, commas)
        observed = np.abs(numbers) <= LARGEST_VALUE
        if any_untimed and (stray := observed & untimed).any():
            column.refuse(int(stray.argmax()), "has no time. Give its row one, or remove the row.")
        if not observed.all():
            numbers = np.where(observed, numbers, np.nan)
        if (factor := _to_si(name[1], column)) != 1:
            numbers = numbers * factor
        values[name] = numbers.astype(np.float32, copy=False)
    labels = find_labels(named) if labelled else None
    rows = Rows(time, values, *((None, ()) if labels is None else read_labels(labels)))
    return rows[np.flatnonzero(~untimed)] if any_untimed else rows


def time_column(named: dict[str, Column], columns: list[Column]) -> Column:
    return with_date(find_time(named, columns), named.get("date"))


def _to_si(channel: str, column: Column) -> float:
    """Return the factor for the unit in a column's header. Only acc and gyro have a fixed one."""
    motion = MOTION.search(channel)
    if not column.unit or not motion or motion[1] == "mag":
        return 1.0
    kind, other = ("gyro", "acc") if motion[1] == "gyro" else ("acc", "gyro")
    if factor := scale(kind, column.unit):
        return factor
    if scale(other, column.unit):
        raise FlowPathError(
            f"{column.path}: the column {quoted(column.name)} is named like {kind}, and has a "
            f"unit of {other}. Correct the name or the unit."
        )
    warn_once(
        f"The column {quoted(column.name)} is not converted, as its unit is none of "
        f"{'m/s², g and mg' if kind == 'acc' else 'rad/s and °/s'}."
    )
    return 1.0


def to_table(rows: Rows) -> pa.Table:
    """Return rows as a table, with time in seconds and null where nothing was observed."""
    prefixed = any(sensor for sensor, _ in rows.columns)
    columns = {"time": pa.array(rows.time / SECOND)}
    for (sensor, channel), values in rows.columns.items():
        columns[f"{sensor}.{channel}" if prefixed else channel] = pa.array(values, from_pandas=True)
    if rows.label is not None:
        columns["label"] = pa.array(rows.classes).take(pa.array(rows.label, mask=rows.label < 0))
    return pa.table(columns)
