"""Between a table's columns and a recording's rows."""

import numpy as np
import pyarrow as pa

from flowpath_edge.readings.recording import LARGEST_VALUE, SECOND
from flowpath_edge.readings.rows import Rows
from flowpath_edge.readings.tables.column import Column
from flowpath_edge.readings.tables.header import by_name, find_channels
from flowpath_edge.readings.tables.labels import read_labels
from flowpath_edge.readings.tables.numbers import has_decimal_commas, read_numbers
from flowpath_edge.readings.tables.times import NO_TIME, read_times


def from_columns(columns: list[Column], labelled: bool) -> Rows:
    """Return the rows that have a time, in the file's order. The others must hold no reading."""
    named = by_name(columns)
    channels = find_channels(named)
    commas = any(map(has_decimal_commas, [named["time"], *channels.values()]))
    time = read_times(named["time"], commas)
    untimed = time == NO_TIME
    values = {}
    for name, column in channels.items():
        numbers = read_numbers(column, commas)
        observed = np.abs(numbers) <= LARGEST_VALUE
        if (stray := observed & untimed).any():
            column.refuse(int(stray.argmax()), "has no time. Give its row one, or remove the row.")
        values[name] = np.where(observed, numbers, np.nan).astype(np.float32)
    labels = read_labels(named["label"]) if labelled and "label" in named else (None, ())
    rows = Rows(time, values, *labels)
    return rows[np.flatnonzero(~untimed)] if untimed.any() else rows


def to_table(rows: Rows) -> pa.Table:
    """Return rows as a table, with time in seconds and null where nothing was observed."""
    prefixed = any(sensor for sensor, _ in rows.columns)
    columns = {"time": pa.array(rows.time / SECOND)}
    for (sensor, channel), values in rows.columns.items():
        columns[f"{sensor}.{channel}" if prefixed else channel] = pa.array(values, from_pandas=True)
    if rows.label is not None:
        columns["label"] = pa.array(rows.classes).take(pa.array(rows.label, mask=rows.label < 0))
    return pa.table(columns)
