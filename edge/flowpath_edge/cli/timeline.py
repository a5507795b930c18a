"""Labels and users' names as text for a terminal."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from flowpath_edge.pipeline.labels import Label


@dataclass
class Stretch:
    """Consecutive labels of a stream that differ only in time and confidence."""

    first: Label
    end: float = 0.0
    steps: int = 0
    confidence: float = 0.0

    def takes(self, label: Label) -> bool:
        fields = "label", "since", "status", "missing"
        return all(getattr(label, name) == getattr(self.first, name) for name in fields)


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
    """Yield a table of stretches for each stream. Times count from its first label."""
    streams: dict[str, list[Stretch]] = {}
    for label in labels:
        stretches = streams.setdefault(label.stream, [])
        if not (stretches and stretches[-1].takes(label)):
            stretches.append(Stretch(label))
        last = stretches[-1]
        last.end, last.steps = label.time, last.steps + 1
        last.confidence += (label.confidence - last.confidence) / last.steps
    for stream, stretches in streams.items():
        origin = stretches[0].first.time
        yield f"{printable(stream)}, from {origin:.1f} s on its clock"
        yield f"{'from':>11} {'to':>11}  {'label':<20} confidence"
        for one in stretches:
            span = f"{_clock(one.first.time - origin):>11} {_clock(one.end - origin):>11}"
            confidence = "" if one.first.label is None else f"{one.confidence:.2f}"
            name = printable(one.first.label or "-")
            yield f"{span}  {name:<20} {confidence:<10}  {remarks(one.first)}".rstrip()


def _clock(seconds: float) -> str:
    minutes, tenths = divmod(round(abs(seconds) * 10), 600)
    return f"{'-' * (seconds < 0)}{minutes // 60}:{minutes % 60:02}:{tenths / 10:04.1f}"
