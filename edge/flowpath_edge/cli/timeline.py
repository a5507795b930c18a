"""Labels and users' names as text for a terminal."""

from collections.abc import Iterable, Iterator
from itertools import groupby

from flowpath_edge.pipeline.labels import Label


def printable(text: str) -> str:
    """Return text with every character that a terminal would act on escaped."""
    return "".join(one if one.isprintable() else ascii(one)[1:-1] for one in text)


def remarks(label: Label) -> str:
    """Return what a reader should know beside the label itself."""
    notes = [] if label.status == "ok" else [f"{label.status}: {label.reason}"]
    if label.missing and label.label is not None:
        notes.append(f"missing: {', '.join(label.missing)}")
    return printable("; ".join(notes))


def timeline(labels: Iterable[Label]) -> Iterator[str]:
    """Yield a line for each stretch of one stream with the same label, status and missing list.

    Times count from the stream's first label.
    """
    origin = None
    for _, stretch in groupby(labels, lambda one: (one.label, one.since, one.status, one.missing)):
        first = last = next(stretch)
        count, total = 1, first.confidence
        for last in stretch:
            count, total = count + 1, total + last.confidence
        if origin is None:
            origin = first.time
            yield f"{printable(first.stream)}, from {origin:.1f} s on its clock"
            yield f"{'from':>11} {'to':>11}  {'label':<20} confidence"
        span = f"{_clock(first.time - origin):>11} {_clock(last.time - origin):>11}"
        confidence = "" if first.label is None else f"{total / count:.2f}"
        name = printable(first.label or "-")
        yield f"{span}  {name:<20} {confidence:<10}  {remarks(first)}".rstrip()


def _clock(seconds: float) -> str:
    minutes, tenths = divmod(round(abs(seconds) * 10), 600)
    return f"{'-' * (seconds < 0)}{minutes // 60}:{minutes % 60:02}:{tenths / 10:04.1f}"
