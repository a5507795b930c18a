"""What every peer reads: ticks with their gaps filled, their slopes, lengths, masks and ages."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from flowpath_edge.readings.recording import SECOND
from flowpath_edge.runtime.manifest import VECTOR_UNITS, Manifest, vector_columns
from flowpath_train.data.corpus import Corpus
from flowpath_train.data.survey import usual_values

# Seconds in which a silent channel's value falls to 1/e, and its recency to a half.
FADES_IN, AGES_IN = 1.5, 0.5
LONGEST_AGE = 30.0


class Inputs:
    """The columns are the `signals` (channels, then vectors' lengths), slopes and recencies.

    A recency is 1 for an observed tick, and otherwise falls from a half with the age.
    """

    def __init__(self, corpus: Corpus, manifest: Manifest) -> None:
        self.centre, self.scale = usual_values(corpus.sensors)
        self.tick, self.per_step = manifest.tick_us / SECOND, manifest.ticks_per_step
        self.channels, self.classes = manifest.channel_count, len(manifest.classes)
        vectors, first = [], 0
        for sensor in manifest.sensors:
            found = (vector_columns(sensor.channels, kind) for kind in VECTOR_UNITS)
            vectors += [[first + column for column in columns] for columns in found if columns]
            first += len(sensor.channels)
        self.vectors = torch.tensor(vectors, dtype=torch.int64).view(-1, 3)
        self.summing = functional.one_hot(self.vectors, self.channels).sum(1).T.float()
        self.signals = self.channels + len(vectors)
        self.width = self.signals + 2 * self.channels

    def __call__(self, values: NDArray[np.float32], observed: NDArray[np.float32]) -> Tensor:
        """Return (ticks, rows, width), from two arrays of (ticks, rows, channels)."""
        now = np.arange(len(values), dtype=np.int32)[:, None, None]
        never = np.int32(-LONGEST_AGE / self.tick)
        latest = np.maximum.accumulate(np.where(observed, now, never))
        age = (torch.from_numpy(now - latest) * self.tick).clamp_max(LONGEST_AGE)
        scaled = torch.from_numpy((values - self.centre) / self.scale * observed)
        held = scaled.gather(0, torch.from_numpy(latest).clamp_min(0).long())
        slope = held.diff(dim=0, prepend=held[:1])
        held = held * torch.exp(age / -FADES_IN)
        recency = 0.5 * torch.from_numpy(observed) + 0.5 * AGES_IN / (AGES_IN + age)
        lengths = (held.square() @ self.summing).sqrt()
        return torch.cat([held, lengths, slope * (slope.abs() + 0.01).rsqrt(), recency], -1)


def by_step(ticks: Tensor, per_step: int) -> Tensor:
    """Return (steps, ticks of a step, rows, columns)."""
    return ticks.unflatten(0, (-1, per_step))


def trailing_sums(steps: Tensor, count: int) -> Tensor:
    """Return each step's sum with the `count` − 1 before it."""
    sums = functional.pad(steps.cumsum(0), (0, 0, 0, 0, count, 0))
    return sums[count:] - sums[:-count]


def trailing_largest(steps: Tensor, count: int, before: float = 0.0) -> Tensor:
    """Return the largest of each step and the `count` − 1 before it."""
    padded = functional.pad(steps, (0, 0, 0, 0, count - 1, 0), value=before)
    return functional.max_pool2d(padded[None].permute(0, 3, 1, 2), (count, 1), 1)[0].permute(
        1, 2, 0
    )


def windows(series: Tensor, ends: Tensor, rows: Tensor, length: int) -> Tensor:
    """Return (length, windows, columns): what stands before each end, with zeros before a row."""
    padded = functional.pad(series, (0, 0, 0, 0, length, 0))
    places = (ends + torch.arange(length)[:, None]) * series.shape[1] + rows
    return padded.flatten(0, 1).index_select(0, places.flatten()).unflatten(0, places.shape)
