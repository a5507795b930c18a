"""Many people's recordings on one timeline, from which labelled pieces are drawn at random."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from flowpath_edge.readings.recording import SECOND, Readings, Recording
from flowpath_edge.runtime.manifest import Manifest

UNLABELLED = -1
# Time that is none of the classes, which teaches a model to be unsure: its label, and its index.
NONE_OF_THESE, NO_CLASS = "\0", -2
# Between recordings: more than any piece's length, so that no piece reaches into another.
APART = 600 * SECOND
# How much rare classes are favoured: 0 draws by time, and 1 draws every class as often.
BALANCE = 0.5


def classes_only(recording: Recording) -> Recording:
    """Return the recording with its time of no class unlabelled."""
    return replace(recording, spans=tuple(x for x in recording.spans if x.label != NONE_OF_THESE))


class Piece(NamedTuple):
    """A stretch of the timeline, in microseconds."""

    start: int
    end: int


class Corpus:
    """Takes recordings whose sensors and channels are the manifest's."""

    def __init__(self, people: list[list[Recording]], manifest: Manifest) -> None:
        nothing = Readings((), np.zeros(0, np.int64), np.zeros((0, 0), np.float32))
        parts = {sensor.name: [nothing.arranged(sensor.channels)] for sensor in manifest.sensors}
        rows, origin, classes = [], 0, [*manifest.classes, NONE_OF_THESE]
        for person, recordings in enumerate(people):
            for recording in recordings:
                shift = origin - recording.start // manifest.step_us * manifest.step_us
                for name, readings in recording.sensors.items():
                    parts[name].append(readings.shifted(shift))
                bounds = recording.start + shift, recording.end + shift + 1
                rows += [
                    (start + shift, end + shift, classes.index(label), person, *bounds)
                    for start, end, label in recording.spans
                    if label in classes
                ]
                origin = (bounds[1] + APART) // manifest.step_us * manifest.step_us
        self.sensors = {name: Readings.joined(some) for name, some in parts.items()}
        self.start, self.end, self.label, person_of, self.first, self.last = np.array(rows).T
        seconds = (self.end - self.start) / SECOND
        totals = np.bincount(self.label, seconds, len(classes))
        weight = seconds / totals[self.label] ** BALANCE
        self.class_seconds = totals[:-1]
        self.label = np.where(self.label < len(manifest.classes), self.label, NO_CLASS)
        self.odds = weight.cumsum()
        self.person_edges = np.append(0, self.odds)[
            person_of.searchsorted(np.arange(len(people) + 1))
        ]

    def draw_person(self, rng: np.random.Generator) -> int:
        return int(self.person_edges.searchsorted(rng.random() * self.odds[-1], "right")) - 1

    def draw_piece(self, person: int, length: int, rng: np.random.Generator) -> Piece:
        """Return a piece of one recording that holds labelled time. It may fall short."""
        span = self.odds.searchsorted(rng.uniform(*self.person_edges[person : person + 2]), "right")
        start = int(rng.uniform(self.start[span], self.end[span]) - rng.random() * length)
        first, last = int(self.first[span]), int(self.last[span])
        start = max(first, min(start, last - length))
        return Piece(start, min(start + length, last))

    def labels_at(self, time: NDArray[np.int64]) -> NDArray[np.int64]:
        span = self.start.searchsorted(time, "right") - 1
        return np.where((span >= 0) & (time < self.end[span]), self.label[span], UNLABELLED)
