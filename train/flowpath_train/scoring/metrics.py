"""Scores of labels against the truth, compared at every multiple of 0.2 s."""

from collections.abc import Sequence
from typing import NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray
from sklearn.metrics import f1_score

from flowpath_edge.pipeline.labels import Label
from flowpath_edge.readings.recording import SECOND, Span
from flowpath_train.scoring.streams import GRID

NO_LABEL = -1
CONFIDENCE_BINS = 15

# Each score's heading and format.
COLUMNS = {
    "macro_f1": ("macro-F1", ".1f"),
    "accuracy": ("accuracy", ".1f"),
    "median_delay": ("median\ndelay s", ".1f"),
    "late_delay": ("90%\ndelay s", ".1f"),
    "false_changes_per_minute": ("false\nchanges\na minute", ".1f"),
    "calibration_error": ("calibration\nerror", ".3f"),
    "unsure_share": ("unsure", ".0%"),
}


class Timeline(NamedTuple):
    """One stream at each labelled point of the grid. Labels are indices of the classes.

    `given` is the latest label at that time, or NO_LABEL before the first. `span` numbers the
    true stretch, and `elapsed` is the seconds since it began, or NaN if it is no change.
    """

    time: NDArray[np.int64]
    truth: NDArray[np.int64]
    given: NDArray[np.int64]
    confidence: NDArray[np.float64]
    unsure: NDArray[np.bool_]
    span: NDArray[np.int64]
    elapsed: NDArray[np.float64]


class Scores(msgspec.Struct):
    """F1 and accuracy are out of 100, and delays are in seconds, or None with no change."""

    macro_f1: float
    accuracy: float
    median_delay: float | None
    late_delay: float | None
    false_changes_per_minute: float
    calibration_error: float
    unsure_share: float


def timeline(spans: Sequence[Span], labels: Sequence[Label], classes: Sequence[str]) -> Timeline:
    """Through an outage the last label stands, and an unsure one counts by its guess."""
    index = {name: at for at, name in enumerate(classes)}
    said = [(-np.inf, NO_LABEL, 0.0, True)] + [
        (round(label.time * SECOND), index[label.label], label.confidence, label.status != "ok")
        for label in labels
        if label.label is not None
    ]
    times, given, confidence, unsure = map(np.array, zip(*said, strict=True))
    grids = [np.arange(-(-span.start // GRID) * GRID, span.end, GRID) for span in spans]
    grid = np.concatenate(grids)
    span = np.repeat(np.arange(len(spans)), [len(points) for points in grids])
    truth = np.array([index[one.label] for one in spans])
    starts = np.where(np.diff(truth, prepend=truth[0]) != 0, [one.start for one in spans], np.nan)
    latest = times.searchsorted(grid, "right") - 1
    elapsed = (grid - starts[span]) / SECOND
    return Timeline(
        grid, truth[span], given[latest], confidence[latest], unsure[latest], span, elapsed
    )


def cells(scores: Scores) -> list[str]:
    """Return the scores as text, in the order of `COLUMNS`."""
    values = ((getattr(scores, name), style) for name, (_, style) in COLUMNS.items())
    return ["-" if value is None else format(value, style) for value, style in values]


def together(timelines: Sequence[Timeline]) -> Timeline:
    return Timeline(*map(np.concatenate, zip(*timelines, strict=True)))


def score(timelines: Sequence[Timeline]) -> Scores:
    """Return the scores of all streams together. Macro-F1 is over the classes in the truth."""
    whole = together(timelines)
    right = whole.given == whole.truth
    f1 = f1_score(whole.truth, whole.given, labels=np.unique(whole.truth), average="macro")
    delays = [delay for one in timelines for delay in _delays(one)]
    minutes = len(right) * GRID / SECOND / 60
    bins = (whole.confidence * CONFIDENCE_BINS).astype(int).clip(max=CONFIDENCE_BINS - 1)
    return Scores(
        macro_f1=round(100 * float(f1), 2),
        accuracy=round(100 * float(right.mean()), 2),
        median_delay=round(float(np.median(delays)), 2) if delays else None,
        late_delay=round(float(np.quantile(delays, 0.9)), 2) if delays else None,
        false_changes_per_minute=round(sum(map(_false_changes, timelines)) / minutes, 2),
        calibration_error=round(
            float(np.abs(np.bincount(bins, whole.confidence - right)).sum() / len(right)), 4
        ),
        unsure_share=round(float(whole.unsure.mean()), 4),
    )


def _delays(one: Timeline) -> list[float]:
    """Return each change's time to its first right label, or its whole length if none came."""
    delays = []
    for points in np.split(np.arange(len(one.span)), np.flatnonzero(np.diff(one.span)) + 1):
        if len(points) and not np.isnan(one.elapsed[points[0]]):
            hits = points[one.given[points] == one.truth[points]]
            delays.append(float(one.elapsed[hits[0] if len(hits) else points[-1]]))
    return delays


def _false_changes(one: Timeline) -> int:
    """Return how often, within a true stretch, the label changed to a wrong one."""
    changed = (np.diff(one.given) != 0) & (np.diff(one.span) == 0)
    return int((changed & (one.given != one.truth)[1:]).sum())
