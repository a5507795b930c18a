"""What one file gave, and how several files become one recording."""

import logging
from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np
from numpy.typing import NDArray

from flowpath_edge.readings.recording import DATES_FROM, SECOND, Readings, Recording, Span
from flowpath_edge.readings.rows import label_spans, spans_at, to_rows
from flowpath_edge.readings.tables.column import File, warn_once
from flowpath_edge.readings.tables.names import stem_parts, words

log = logging.getLogger(__name__)

# Labels that each sensor's file carries change a few readings apart.
LABEL_SLACK = 0.1
# Files that count from their own start were recorded together only if they last about as long.
LENGTH_SLACK = 0.1


@dataclass(frozen=True)
class Part:
    """A recording and where it came from.

    `local` says that its times were dates with no zone. `starts` pairs a moment on the recorder's
    stopwatch with the same moment in the recording, once for each time that it was started.
    """

    path: File
    recording: Recording
    local: bool = False
    starts: tuple[tuple[int, int], ...] = ()

    @property
    def is_dated(self) -> bool:
        return self.recording.start > DATES_FROM

    def from_stopwatch(self, elapsed: NDArray[np.int64]) -> NDArray[np.int64]:
        shown, true = np.array(self.starts or [(0, self.recording.start)]).T
        run = np.maximum(shown.searchsorted(elapsed, "right") - 1, 0)
        return elapsed + (true - shown)[run]


def merged(name: str, recordings: list[Recording]) -> Recording:
    """Return recordings of different channels as one. Where labels differ, the first counts."""
    sensors: dict[str, list[Readings]] = {}
    for recording in recordings:
        for sensor, readings in recording.sensors.items():
            sensors.setdefault(sensor, []).append(readings)
    whole = Recording(name, {sensor: _side_by_side(some) for sensor, some in sensors.items()})
    spans = [one.spans for one in recordings if one.spans]
    return labelled(whole, *spans) if spans else whole


def _side_by_side(parts: list[Readings]) -> Readings:
    if len(parts) == 1:
        return parts[0]
    rows = to_rows(Recording("", {str(at): part for at, part in enumerate(parts)}))
    channels = tuple(channel for _, channel in rows.columns)
    return Readings(channels, rows.time, np.column_stack(list(rows.columns.values())))


def labelled(recording: Recording, *sources: tuple[Span, ...]) -> Recording:
    """Return the recording as if each of its rows had the label of the first source with one."""
    time = np.unique(np.concatenate([one.time for one in recording.sensors.values()]))
    classes = tuple(dict.fromkeys(span.label for spans in sources for span in spans))
    label = np.full(len(time), -1, np.int32)
    for spans in sources:
        label = np.where(label < 0, spans_at(time, spans, classes), label)
    return replace(recording, spans=label_spans(time, label, classes))


def renamed(recording: Recording, sensor: str) -> Recording:
    """Give the columns that have no prefix a sensor."""
    return replace(recording, sensors={n or sensor: one for n, one in recording.sensors.items()})


def grouped(parts: list[Part], folder_name: str, is_one_session: bool) -> list[Part]:
    """Join the files of a folder that hold different channels of the same time.

    Names say which may belong together, as walk_wrist and walk_ankle do. Failing that, times do.
    In a folder that `is_one_session`, any name may be a sensor's.
    """
    sessions: dict[str, list[Part]] = {}
    for part in parts:
        sessions.setdefault(_session(part), []).append(part)
    found, left = [], []
    for session, some in sessions.items():
        places = [stem_parts(part.recording.name).place for part in some]
        name = folder_name if is_one_session and len(sessions) == 1 else session or folder_name
        if whole := _joined(name, some, places):
            found.append(whole)
        else:
            left += some
    for some in _overlapping(left):
        name = folder_name if len(some) == len(parts) else some[0].recording.name
        by_stem = is_one_session and all(part.is_dated for part in some)
        whole = _joined(name, some, [part.recording.name.lower() * by_stem for part in some])
        found += [whole] if whole else some
        if not whole:
            _warn_of_twins(some)
    order = {str(part.path): at for at, part in enumerate(parts)}
    return sorted(found, key=lambda part: order[str(part.path)])


def _session(part: Part) -> str:
    name = f"_{words(part.recording.name)}_"
    for sensor in part.recording.sensors:
        name = name.replace(f"_{words(sensor)}_", "_", 1)
    return stem_parts(name).session


def _overlapping(parts: list[Part]) -> Iterable[list[Part]]:
    runs: list[list[Part]] = []
    end = 0
    for part in sorted(parts, key=lambda part: part.recording.start):
        if not runs or part.recording.start > end:
            runs.append([])
            end = part.recording.end
        runs[-1].append(part)
        end = max(end, part.recording.end)
    return runs


def _joined(name: str, parts: list[Part], sensors: list[str]) -> Part | None:
    """Return the parts as one, if they can be. `sensors` names columns that have no prefix."""
    recordings = [renamed(part.recording, one) for part, one in zip(parts, sensors, strict=True)]
    channels = [
        (n, c) for one in recordings for n, its in one.sensors.items() for c in its.channels
    ]
    if len(parts) == 1 or len(set(channels)) < len(channels) or len(list(_overlapping(parts))) > 1:
        return None
    if not all(_labels_agree(*two) for two in combinations(recordings, 2)):
        return None
    is_guess = len({one for one, part in zip(sensors, parts, strict=True) if _is_bare(part)}) > 1
    if is_guess and not parts[0].is_dated and not _last_as_long(recordings):
        warn_once(
            f"{_names(parts)} differ in length, and are read as separate recordings. If they are "
            "one, put each sensor's name in front of its columns, as in wrist.acc_x."
        )
        return None
    whole = merged(name, recordings)
    if is_guess:
        log.info("Read %s as one recording, of %s.", _names(parts), ", ".join(whole.sensors))
    return replace(parts[0], recording=whole)


def _is_bare(part: Part) -> bool:
    return "" in part.recording.sensors


def _names(parts: list[Part]) -> str:
    return " and ".join([str(parts[0].path), *(part.path.name for part in parts[1:])])


def _last_as_long(recordings: list[Recording]) -> bool:
    lengths = [one.end - one.start for one in recordings]
    return max(lengths) - min(lengths) <= max(LENGTH_SLACK * max(lengths), 2 * SECOND)


def _labels_agree(one: Recording, other: Recording) -> bool:
    time = np.linspace(max(one.start, other.start), min(one.end, other.end), 1000).astype(np.int64)
    classes = tuple({span.label for span in one.spans + other.spans})
    first, second = (spans_at(np.sort(time), it.spans, classes) for it in (one, other))
    both = (first >= 0) & (second >= 0)
    return bool((first != second)[both].sum() <= LABEL_SLACK * both.sum())


def _warn_of_twins(parts: list[Part]) -> None:
    """Point out files with no sensor names that seem to be of the same moments."""
    seen: dict[object, Part] = {}
    for part in filter(_is_bare, parts):
        spans = part.recording.spans
        story = tuple((round(span.start / SECOND), span.label) for span in spans)
        if (len(spans) > 1 or part.is_dated) and seen.setdefault(story, part) is not part:
            warn_once(
                f"{_names([seen[story], part])} have the same times and labels, and are read as "
                "two recordings of one sensor. If they are two sensors, put each one's name in "
                "front of its columns, as in wrist.acc_x."
            )
