"""A random forest on the statistics of a window's observed ticks."""

from collections.abc import Iterable

import torch
from sklearn.ensemble import RandomForestClassifier
from torch import Tensor

from benchmarks.accuracy.peers.inputs import Inputs, by_step, trailing_largest, trailing_sums
from benchmarks.accuracy.peers.peer import Lesson, Peer

TREES = 100
# The last steps, which get statistics of their own, so that a change shows early.
RECENT = 3
# Stands for a statistic of nothing. It is beyond any scaled value.
ABSENT = -100.0


class Forest(Peer):
    examples = 128
    most_updates = 750

    def __init__(self, inputs: Inputs, window: int) -> None:
        self.inputs, self.window = inputs, window
        seed = int(torch.randint(2**31, ()))
        self.forest = RandomForestClassifier(
            TREES, min_samples_leaf=2, max_samples=0.5, random_state=seed
        )

    def learn(self, lessons: Iterable[Lesson], updates: int) -> None:
        pairs = [(self.statistics(one.ticks)[one.steps, one.rows], one.labels) for one in lessons]
        self.forest.fit(*(torch.cat(parts).numpy() for parts in zip(*pairs, strict=True)))

    def probabilities(self, ticks: Tensor, steps: Tensor, rows: Tensor) -> Tensor:
        known = self.forest.predict_proba(self.statistics(ticks)[steps, rows].numpy())
        odds = torch.zeros(len(steps), self.inputs.classes)
        odds[:, self.forest.classes_] = torch.from_numpy(known).float()
        return odds

    def statistics(self, ticks: Tensor) -> Tensor:
        """Return (steps, rows, statistics), of each channel and each vector's length.

        The window and its last steps each give the share observed, the mean, the deviation and the
        mean change. The window also gives the extremes, and the correlations between axes.
        """
        inputs = self.inputs
        signal, recency = ticks[..., : inputs.signals], ticks[..., -inputs.channels :]
        seen = (recency == 1).float()
        seen = torch.cat([seen, (seen @ inputs.summing).clamp_max(1)], -1)
        change = signal.diff(dim=0, prepend=signal[:1]).abs()
        left, right = inputs.vectors.flatten(), inputs.vectors.roll(1, 1).flatten()
        present, both = signal * seen, seen[..., left] * seen[..., right]
        terms = seen, present, present * signal, change * seen, both
        terms += (present[..., left] * present[..., right],)
        totals = [by_step(term, inputs.per_step).sum(1).double() for term in terms]

        found = []
        for span in (RECENT, self.window):
            count, *sums, pairs, products = (trailing_sums(total, span) for total in totals)
            mean, square, moved = (one / count.clamp_min(1) for one in sums)
            deviation = (square - mean**2).clamp_min(0).sqrt()
            found += [count, *(x.where(count > 0, ABSENT) for x in (mean, deviation, moved))]
        covariance = products / pairs.clamp_min(1) - mean[..., left] * mean[..., right]
        correlation = covariance / (deviation[..., left] * deviation[..., right] + 1e-6)
        found.append(correlation.clamp(-1, 1).where(pairs > 1, ABSENT))
        for signed in (signal, -signal):
            largest = by_step(signed.where(seen > 0, ABSENT), inputs.per_step).amax(1)
            found.append(trailing_largest(largest, self.window, ABSENT))
        return torch.cat([one.float() for one in found], -1)
