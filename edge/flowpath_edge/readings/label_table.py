"""Labels in a table of their own, with a start, an end and a label in each row."""

import logging
import re
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from flowpath_edge.errors import FlowPathError, quoted
from flowpath_edge.readings.parts import Part, labelled
from flowpath_edge.readings.recording import DATES_FROM, SECOND, Recording, Span
from flowpath_edge.readings.tables.column import Column, File, warn_once
from flowpath_edge.readings.tables.header import SOURCE, by_name, find_labels
from flowpath_edge.readings.tables.labels import read_labels, tidy
from flowpath_edge.readings.tables.names import FILE_COLUMN, edge_name, split_name, time_key, words
from flowpath_edge.readings.tables.numbers import has_decimal_commas
from flowpath_edge.readings.tables.times import (
    DAY,
    NO_TIME,
    is_clock,
    is_local,
    read_times,
    with_date,
)

log = logging.getLogger(__name__)

Times = NDArray[np.int64]

LABELS_IN_STEM = re.compile(r"(?<![^_])(labels?|annotations?)(?![^_])")
HOUR = 3600 * SECOND
ZONES = (0, *range(-12, 0), *range(1, 15), -3.5, 3.5, 4.5, 5.5, 5.75, 6.5, 9.5, 10.5)
# How far a typed time may lie outside its recording, and still count as within it.
SLACK = 2 * SECOND
NO_END = np.iinfo(np.int64).max // 128


@dataclass(frozen=True)
class LabelTable:
    """`row` indexes the columns' cells, and `times` is (2, rows) as they were typed.

    An end of NO_END lasts until the next start. A start of -NO_END labels a whole file.
    """

    start: Column
    row: NDArray[np.intp]
    times: Times
    label: list[str]
    file: list[str] | None
    person: list[str] | None
    is_clock: bool

    @property
    def path(self) -> File:
        return self.start.path

    @property
    def subject(self) -> str:
        """The words in its name that may name a recording: "walk" in walk.labels.csv."""
        return label_subject(self.path.name) or ""

    def only(self, keep: list[bool]) -> "LabelTable":
        def some(cells: list[str] | None) -> list[str]:
            return [cell for cell, kept in zip(cells or (), keep, strict=False) if kept]

        return replace(
            self,
            row=self.row[keep],
            times=self.times[:, keep],
            label=some(self.label),
            file=self.file and some(self.file),
            person=self.person and some(self.person),
        )


class Reading(NamedTuple):
    """One way to read a table's times. `times` is (2, rows), on the recordings' clock."""

    meaning: str
    times: Times
    zone: float = 0


def label_subject(name: str) -> str | None:
    """Return the rest of a file's name, if it has a word such as "labels"."""
    stem = words(split_name(name)[0])
    return words(LABELS_IN_STEM.sub("", stem)) if LABELS_IN_STEM.search(stem) else None


def as_label_table(columns: list[Column]) -> LabelTable | None:
    """Return the table, or None if these are the columns of a recording."""
    named = by_name(columns)
    edges: dict[str, Column] = {}
    for column in columns:
        if edge := edge_name(column.name):
            edges.setdefault(edge.key, replace(column, unit=edge.unit))
    file = next((one for key, one in named.items() if FILE_COLUMN.fullmatch(key)), None)
    person = next((one for key, one in named.items() if _is_person(key)), None)
    labels, time = find_labels(named), time_key([key for key in named if key != "date"])
    if time and labels and len(named) == 2:
        edges = {"start": named[time]}
    elif time or not ("start" in edges or (file and labels and len(named) == 2 + bool(person))):
        return None
    if labels is None:
        raise FlowPathError(
            f'{columns[0].path} has a start but no column named "label". Give a table of labels '
            "the header start,end,label."
        )
    codes, classes = read_labels(labels)
    if not (codes >= 0).any():
        raise FlowPathError(f"{labels.path} holds no labels. Fill it in, or remove it.")
    if "start" in edges:
        row, times = _times(edges, named.get("date"), codes >= 0)
    else:
        row = np.flatnonzero(codes >= 0)
        times = np.repeat([[-NO_END], [NO_END - 1]], len(row), axis=1)
    return LabelTable(
        with_date(edges.get("start", labels), named.get("date")),
        row,
        times,
        [classes[code] if code >= 0 else "" for code in codes[row]],
        _texts(file, row) if file else None,
        _texts(person, row) if person else None,
        any(is_clock(edges[key]) for key in ("start", "end") if key in edges),
    )


def _times(
    edges: dict[str, Column], dates: Column | None, has_label: NDArray[np.bool_]
) -> tuple[NDArray[np.intp], Times]:
    """Return the rows that say something, and their starts and ends."""
    commas = any(map(has_decimal_commas, edges.values()))
    times = {
        key: read_times(with_date(edges[key], None if key == "duration" else dates), commas)
        for key in ("start", "end" if "end" in edges else "duration")
        if key in edges
    }
    row = np.flatnonzero(has_label | (times["start"] != NO_TIME))
    for key in times:
        if (empty := times[key][row] == NO_TIME).any():
            edges[key].refuse(int(row[empty][0]), f"is empty. Give the label its {key}.")
    start = times["start"][row]
    if "end" in times:
        end = times["end"][row]
        if is_clock(edges["end"]):
            end = np.where(end < start - DAY // 2, end + DAY, end)
    else:
        end = start + times["duration"][row] if "duration" in times else np.full_like(start, NO_END)
    if (backwards := end < start).any():
        edges["start"].refuse(int(row[backwards][0]), "is after its end. Correct one of them.")
    return row, np.array([start, end])


def _is_person(key: str) -> bool:
    source = SOURCE.fullmatch(key)
    return bool(source and not source[1])


def _texts(column: Column, row: NDArray[np.intp]) -> list[str]:
    cells = column.cells.cast(pa.string()).to_pylist()
    texts = [tidy(cells[at] or "") for at in row]
    if "" in texts:
        column.refuse(int(row[texts.index("")]), "is empty. Fill it in on every row.")
    return texts


def with_labels(parts: list[Part], table: LabelTable) -> list[Part]:
    """Return the recordings, with the table's labels on those that it is about."""
    if table.person and len(people := sorted(set(table.person))) > 1:
        raise FlowPathError(
            f"{table.path} has the labels of {quoted(people[0])} and {quoted(people[1])}. Put it "
            "in the data folder itself, beside each person's folder."
        )
    if table.file is None:
        return _placed(parts, table)
    parts = list(parts)
    names = [words(part.recording.name) for part in parts]
    for file in dict.fromkeys(table.file):
        own = table.only([one == file for one in table.file])
        spellings = words(file), words(split_name(file.replace("\\", "/"))[0])
        at = next((names.index(name) for name in spellings if name in names), None)
        if at is None:
            raise FlowPathError(
                f"{table.path}, {table.start.place(int(own.row[0]))}: there is no recording "
                f"{quoted(file)}. Name one of: {', '.join(part.recording.name for part in parts)}."
            )
        (parts[at],) = _placed([parts[at]], own)
    return parts


def _placed(parts: list[Part], table: LabelTable) -> list[Part]:
    times = table.times if table.times[0, 0] == -NO_END else _chosen(parts, table)
    order = np.lexsort(times[::-1])
    start, end = times[:, order]
    if table.times[1, 0] == NO_END:
        end = np.r_[start[1:], NO_END]
    spans = [
        Span(begins, ends, table.label[at])
        for begins, ends, at in zip(start.tolist(), end.tolist(), order, strict=True)
    ]
    reach = 0
    for at, span in enumerate(spans):
        if span.start < spans[reach].end and span.label != spans[reach].label:
            other = f"{quoted(spans[reach].label)} of {table.start.place(table.row[order[reach]])}"
            table.start.refuse(table.row[order[at]], f"lies within {other}. Let them not overlap.")
        reach = at if span.end >= spans[reach].end else reach
    spans = [span for span in spans if span.label]
    return [replace(part, recording=_on(part, spans, table)) for part in parts]


def _on(part: Part, spans: list[Span], table: LabelTable) -> Recording:
    recording = part.recording
    spans = [one for one in spans if one.start <= recording.end and one.end >= recording.start]
    if not spans:
        return recording
    if recording.spans:
        warn_once(f"{part.path} has labels of its own. Those of {table.path} replace them.")
    # An end may be typed as the last reading of its label, and not the first after it.
    time = np.unique(np.concatenate([one.time for one in recording.sensors.values()]))
    starts = [one.start for one in spans[1:]] + [recording.end + 1]
    for at, (span, following) in enumerate(zip(spans, starts, strict=True)):
        first, last = time.searchsorted((span.end, following))
        if last - first == 1 and time[first] == span.end:
            spans[at] = span._replace(end=span.end + 1)
    return labelled(recording, tuple(spans))


def _chosen(parts: list[Part], table: LabelTable) -> Times:
    """Return the rows' times on the recordings' clock, if only one reading of them fits."""
    readings = _readings(parts, table)
    fitting = [one for one in readings if _touches(parts, one.times).all()]
    for one, other in pairwise(fitting):
        if np.abs(one.times[0] - other.times[0]).max() > SLACK:
            raise FlowPathError(
                f"{table.path}: its times fit {parts[0].path.name} both as {one.meaning} and as "
                f"{other.meaning}. {_spelling(parts[0])}"
            )
    if fitting:
        if fitting[0].zone:
            log.info("%s: read as %s, as nothing else fits.", table.path, fitting[0].meaning)
        return fitting[0].times
    times = readings[0].times
    touches = _touches(parts, times)
    first = int(table.row[touches.argmin()])
    # A diary of exact moments may well go on after the recording.
    if len(readings) > 1 or table.times[0].min() < DATES_FROM or not touches.any():
        begins, ends = parts[0].recording.start, parts[0].recording.end
        table.start.refuse(
            first,
            f"is outside {'every recording, such as ' * (len(parts) > 1)}{parts[0].path.name}, "
            f"which lasts {(ends - begins) / SECOND:.1f} s from {_moment(begins)}. "
            + _spelling(parts[0]),
        )
    warn_once(f"{table.path}, {table.start.place(first)}: nothing was recorded at that time.")
    return times


def _readings(parts: list[Part], table: LabelTable) -> list[Reading]:
    """Return the ways in which the times could be meant, the likeliest first."""
    times, part = table.times, parts[0]
    if times[0].min() > DATES_FROM:
        is_plain = all(one.local == is_local(table.start) for one in parts)
        return _in_zones(times, not part.local and not is_plain, is_plain)

    # Two fields are minutes and seconds, or else hours and minutes.
    slow = [np.where(times == NO_END, NO_END, times * 60)] if _has_two_fields(table) else []
    found = []
    if len(parts) == 1:
        since = Reading("time since its start", part.from_stopwatch(times))
        own = Reading("times on its own clock", times)
        if part.is_dated:
            found = [since]
        elif times[0].min() >= part.recording.start - SLACK:
            found = [own]
        else:
            found = [own, since] if _within(parts, since.times) else [own]
        hours = [part.from_stopwatch(one) if part.is_dated else one for one in slow]
        found += [Reading("hours and minutes", one) for one in hours if _within(parts, one)]
    for of_day in [times, *slow] if table.is_clock and part.is_dated else ():
        if HOUR <= of_day[0].min() < DAY:
            days = {one.recording.start // DAY + by for one in parts for by in (-1, 0, 1)}
            dated = (_in_zones(of_day + day * DAY, True, part.local) for day in sorted(days))
            found += [one for some in dated for one in some if _within(parts, one.times, HOUR // 6)]
    if not found:
        raise FlowPathError(
            f"{table.path} could be about {part.path.name} or {parts[1].path.name}. Give it a "
            f'column "file", or give each recording its own, as {part.recording.name}.labels.csv.'
        )
    return found


def _in_zones(times: Times, table_is_local: bool, same_zone: bool) -> list[Reading]:
    """Where only one of the table and the recording has a zone, the other could be in any."""
    return [
        Reading(
            f"local times in UTC{zone:+g}",
            times + round(zone * HOUR) * (-1 if table_is_local else 1),
            zone,
        )
        for zone in (ZONES[:1] if same_zone else ZONES)
    ]


def _has_two_fields(table: LabelTable) -> bool:
    return table.is_clock and table.start.is_text and not table.start.filled.count(r":.*:|[.,]")


def _bounds(parts: list[Part]) -> Times:
    """Return (2, recordings, 1): the first and the last time of each."""
    return np.array([(one.recording.start, one.recording.end) for one in parts]).T[..., None]


def _ends(times: Times) -> Times:
    """Where labels hold until the next one, only their starts are known."""
    return np.where(times[1] > NO_END // 2, times[0] + SLACK, times[1])


def _touches(parts: list[Part], times: Times) -> NDArray[np.bool_]:
    first, last = _bounds(parts)
    return ((times[0] <= last + SLACK) & (_ends(times) >= first - SLACK)).any(0)


def _within(parts: list[Part], times: Times, slack: int = 2 * SLACK) -> bool:
    first, last = _bounds(parts)
    return bool(times[0].min() >= first.min() - slack and _ends(times).max() <= last.max() + slack)


def _moment(time: int) -> str:
    return f"{np.datetime64(time // 1000, 'ms')}" if time > DATES_FROM else f"{time / SECOND:g} s"


def _spelling(part: Part) -> str:
    if not part.is_dated:
        return 'Write seconds as in its "time" column, or name their unit, as in start (ms).'
    zone = "" if part.local else "+01:00"
    return f"Write seconds since its start, or times such as 2026-01-31T09:30:00{zone}."
