"""The streams that a person's recordings are scored as."""

import numpy as np

from flowpath_edge.readings.recording import SECOND, Readings, Recording, Span

PIECE = 20 * SECOND
# Truth is compared at whole multiples of this, and pieces keep their place on that grid.
GRID = 200_000


def scored_streams(recordings: list[Recording]) -> list[Recording]:
    """Return the recordings as they are, unless each holds one activity.

    Activities that were recorded apart have no changes to be late for, so they become one stream
    of 20 s pieces in a fixed shuffled order.
    """
    labels = [{span.label for span in recording.spans} for recording in recordings]
    if any(len(some) > 1 for some in labels) or len(set().union(*labels)) < 2:
        return recordings
    pieces = [
        (recording, start, min(start + PIECE, -(-span.end // GRID) * GRID), span.label)
        for recording in recordings
        for span in recording.spans
        for start in range(span.start // GRID * GRID, span.end, PIECE)
    ]
    sensors: dict[str, list[Readings]] = {}
    spans, at = [], 0
    for index in np.random.default_rng(0).permutation(len(pieces)):
        recording, start, end, label = pieces[index]
        for name, readings in recording.sensors.items():
            sensors.setdefault(name, []).append(readings.between(start, end).shifted(at - start))
        spans.append(Span(at, at + end - start, label))
        at += end - start
    joined = {name: Readings.joined(parts) for name, parts in sensors.items()}
    return [Recording("shuffled", joined, tuple(spans))]
