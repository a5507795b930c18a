"""A recording as the rows of one table, and the way back."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from flowpath_edge.readings.recording import LARGEST_VALUE, SECOND, Readings, Recording, Span

# Longer than any dropout within an activity: nobody can say what happened in such a gap.
LONGEST_LABELLED_GAP = 10 * SECOND

Columns = dict[tuple[str, str], NDArray[np.float32]]


@dataclass(frozen=True)
class Rows:
    """Rows in any order. Every array is (rows,).

    `columns` is keyed by sensor and channel. `label` indexes `classes`, with -1 for unlabelled.
    """

    time: NDArray[np.int64]
    columns: Columns
    label: NDArray[np.int32] | None = None
    classes: tuple[str, ...] = ()

    def __len__(self) -> int:
        return len(self.time)

    def __getitem__(self, rows: slice | NDArray[np.intp]) -> "Rows":
        columns = {name: column[rows] for name, column in self.columns.items()}
        label = None if self.label is None else self.label[rows]
        return Rows(self.time[rows], columns, label, self.classes)

    def followed_by(self, later: "Rows") -> "Rows":
        """Return these rows and then those, without labels."""
        columns = {
            name: np.r_[self._column(name), later._column(name)]
            for name in self.columns | later.columns
        }
        return Rows(np.r_[self.time, later.time], columns)

    def _column(self, name: tuple[str, str]) -> NDArray[np.float32]:
        return self.columns.get(name, np.full(len(self), np.nan, np.float32))

    def in_order(self) -> "Rows":
        """Return the rows by time. Those of one time keep their order."""
        return self if is_in_order(self.time) else self[np.argsort(self.time, kind="stable")]


def is_in_order(time: NDArray[np.int64]) -> bool:
    return bool((time[1:] >= time[:-1]).all())


def to_recording(name: str, rows: Rows) -> Recording:
    """Return the sensors that have a reading in these rows, and the labelled spans."""
    rows = rows.in_order()
    sensors = {}
    for sensor in dict.fromkeys(sensor for sensor, _ in rows.columns):
        channels = tuple(channel for owner, channel in rows.columns if owner == sensor)
        values = np.array([rows.columns[sensor, one] for one in channels], np.float32)
        observed = np.abs(values) <= LARGEST_VALUE
        values[~observed] = np.nan
        kept = np.flatnonzero(observed.any(axis=0))
        readings = Readings(channels, rows.time[kept], values.take(kept, axis=1).T.copy())
        if len(readings):
            sensors[sensor] = _without_repeats(readings)
    spans = () if rows.label is None else label_spans(rows.time, rows.label, rows.classes)
    return Recording(name, sensors, spans)


def _without_repeats(readings: Readings) -> Readings:
    """Keep the first of the readings that have the same time and values."""
    same_time = readings.time[1:] == readings.time[:-1]
    shared = np.flatnonzero(np.r_[False, same_time] | np.r_[same_time, False])
    if not len(shared):
        return readings
    # Adding zero gives -0.0 the bits of 0.0.
    bits = (readings.values[shared] + np.float32(0)).view(np.int32)
    _, firsts = np.unique(np.column_stack([readings.time[shared], bits]), axis=0, return_index=True)
    keep = np.ones(len(readings), bool)
    keep[np.delete(shared, firsts)] = False
    return readings[keep]


def label_spans(
    time: NDArray[np.int64], label: NDArray[np.int32], classes: Sequence[str]
) -> tuple[Span, ...]:
    """Return the spans of rows that are in order. `label` indexes `classes`, or is -1.

    A label holds until a row has another, or none. Before a long gap, and at the end, it stops
    just after its last row. Of the rows at one time, the last that has a label counts.
    """
    if not len(time):
        return ()
    order = np.lexsort((label >= 0, time))
    last_of_time = order[np.r_[time[1:] != time[:-1], True]]
    time, label = time[last_of_time], label[last_of_time]
    gap_follows = np.r_[np.diff(time) > LONGEST_LABELLED_GAP, True]
    lasts = np.flatnonzero(gap_follows | (label != np.roll(label, -1)))
    starts = time[np.r_[0, lasts[:-1] + 1]]
    ends = np.where(gap_follows[lasts], time[lasts] + 1, np.roll(starts, -1))
    return tuple(
        Span(start, end, classes[index])
        for start, end, index in zip(starts.tolist(), ends.tolist(), label[lasts], strict=True)
        if index >= 0
    )


def to_rows(recording: Recording) -> Rows:
    """Return rows, in order, that `to_recording` turns into this recording again.

    Sensors share a row where they share a time. A span's edge between readings gets its own row.
    """
    times = [readings.time for readings in recording.sensors.values()]
    moments = np.unique(np.concatenate(times))
    moments = np.union1d(moments, _span_marks(recording.spans, moments))
    repeats = np.ones(len(moments), np.int64)
    for one in times:
        repeats = np.maximum(
            repeats, one.searchsorted(moments, "right") - one.searchsorted(moments)
        )
    time = np.repeat(moments, repeats)

    columns: Columns = {}
    for sensor, readings in recording.sensors.items():
        earlier_at_same_time = np.arange(len(readings)) - readings.time.searchsorted(readings.time)
        values = np.full((len(readings.channels), len(time)), np.nan, np.float32)
        values[:, time.searchsorted(readings.time) + earlier_at_same_time] = readings.values.T
        columns |= {(sensor, name): values[at] for at, name in enumerate(readings.channels)}
    if not recording.spans:
        return Rows(time, columns)

    classes = tuple(dict.fromkeys(span.label for span in recording.spans))
    return Rows(time, columns, spans_at(time, recording.spans, classes), classes)


def spans_at(
    time: NDArray[np.int64], spans: Sequence[Span], classes: Sequence[str]
) -> NDArray[np.int32]:
    """Return the index into `classes`, or -1, for each of these times, which are in order."""
    label = np.full(len(time), -1, np.int32)
    for start, end, name in spans:
        label[slice(*time.searchsorted((start, end)))] = classes.index(name)
    return label


def _span_marks(spans: tuple[Span, ...], moments: NDArray[np.int64]) -> NDArray[np.int64]:
    """Return the times that need a row for each span to start, last and end as it does."""
    marks: list[int] = []
    for start, end, _ in spans:
        inside = moments[slice(*moments.searchsorted((start, end)))]
        known = np.r_[start, inside, end]
        for gap in np.flatnonzero(np.diff(known) > LONGEST_LABELLED_GAP):
            marks += range(known[gap], known[gap + 1], LONGEST_LABELLED_GAP)
        marks += (start,) if end == moments[-1] + 1 == spans[-1].end else (start, end)
    return np.array(marks, np.int64)
