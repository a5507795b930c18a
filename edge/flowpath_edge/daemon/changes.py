"""Which labels are news."""

from collections.abc import Iterable, Iterator

from flowpath_edge.pipeline.labels import Label


class Changes:
    """Passes a label that differs from the last one passed, or is `heartbeat` seconds from it.

    The heartbeat runs in stream time. `passed` holds each stream's last.
    """

    def __init__(self, heartbeat: float) -> None:
        self.heartbeat = heartbeat
        self.passed: dict[str, Label] = {}

    def among(self, labels: Iterable[Label]) -> Iterator[Label]:
        passed = self.passed
        for label in labels:
            last = passed.get(label.stream)
            if (
                last is None
                or label.label != last.label
                or label.status != last.status
                or label.missing != last.missing
                or not 0 <= label.time - last.time < self.heartbeat - 1e-3
            ):
                passed[label.stream] = label
                yield label
