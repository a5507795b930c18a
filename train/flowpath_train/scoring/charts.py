"""The report's pictures. Users' names are drawn as they are, never as formulas."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from sklearn.calibration import calibration_curve
from sklearn.metrics import confusion_matrix

from flowpath_edge.readings.recording import SECOND, Recording
from flowpath_train.scoring.metrics import Timeline, together

TIMELINE_SECONDS = 300
# A sensor's silence is drawn as a gap from this many seconds on.
GAP = 0.5


def _axes(width: float, height: float) -> tuple[Figure, Axes]:
    figure = Figure((width, height), layout="constrained")
    return figure, figure.subplots()


def against_loss(rates: Sequence[float], scores: Sequence[float]) -> Figure:
    figure, axes = _axes(6, 3)
    axes.plot(np.multiply(rates, 100), scores, marker="o")
    axes.set(xlabel="readings lost, %", ylabel="macro-F1", xlim=(-2, 100), ylim=(0, 102))
    axes.grid(alpha=0.3)
    return figure


def confusion(timelines: Sequence[Timeline], classes: Sequence[str]) -> Figure:
    whole, places = together(timelines), np.arange(len(classes))
    shares = 100 * confusion_matrix(whole.truth, whole.given, labels=places, normalize="true")
    side = min(2.5 + 0.32 * len(classes), 14)
    figure, axes = _axes(side, side)
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=100)
    for row, column in np.argwhere(shares >= 1):
        share = shares[row, column]
        colour = "white" if share > 50 else "black"
        axes.text(column, row, f"{share:.0f}", ha="center", va="center", color=colour, size=8)
    axes.set_xticks(places, classes, rotation=90, parse_math=False)
    axes.set_yticks(places, classes, parse_math=False)
    axes.set(xlabel="label", ylabel="truth")
    return figure


def calibration(runs: dict[str, list[Timeline]]) -> Figure:
    figure, axes = _axes(4, 4)
    axes.plot([0, 1], [0, 1], color="grey", linewidth=1)
    for name, timelines in runs.items():
        whole = together(timelines)
        right = whole.given == whole.truth
        accuracy, confidence = calibration_curve(
            right, whole.confidence, pos_label=True, n_bins=15, strategy="quantile"
        )
        axes.plot(confidence, accuracy, marker="o", markersize=4, label=name)
    axes.set(xlabel="confidence", ylabel="share right")
    axes.legend()
    return figure


def timeline(one: Timeline, stream: Recording, classes: Sequence[str]) -> Figure:
    """Draw a row for each class, and under them a row for each sensor's gaps."""
    seconds = (one.time - one.time[0]) / SECOND
    shown = seconds < TIMELINE_SECONDS
    given, end = shown & (one.given >= 0), seconds[shown][-1]
    used = np.union1d(one.truth[shown], one.given[given])
    figure, axes = _axes(9.5, 1.2 + 0.24 * (len(used) + len(stream.sensors)))
    for points, labels, colour, size, name in (
        (shown, one.truth, "#d8d8d8", 12, "truth"),
        (given & one.unsure, one.given, "#f2b880", 5, "unsure"),
        (given & ~one.unsure, one.given, "#1f5fa8", 5, "label"),
    ):
        rows = used.searchsorted(labels[points])
        axes.plot(seconds[points], rows, "|", color=colour, markersize=size, label=name)
    for row, readings in enumerate(stream.sensors.values(), len(used)):
        heard = np.concatenate([[0], ((readings.time - one.time[0]) / SECOND).clip(0, end), [end]])
        gaps = np.column_stack([heard[:-1], np.diff(heard)])
        axes.broken_barh(gaps[gaps[:, 1] > GAP].tolist(), (row - 0.3, 0.6), color="#c0392b")
    names = [*(classes[index] for index in used), *(f"gaps: {name}" for name in stream.sensors)]
    axes.set_yticks(range(len(names)), names, parse_math=False)
    axes.set(xlabel="seconds", ylim=(len(names) - 0.4, -0.6))
    figure.legend(loc="outside upper right", ncols=3, frameon=False)
    return figure
