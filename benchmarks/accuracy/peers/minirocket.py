"""MiniRocket: aeon fits the transform, and a logistic regression reads it.

Transforming each window apart would convolve every tick up to 40 times, so aeon's kernels run
once along the stream. No window is padded then, and aeon pads half of its features.
"""

from collections.abc import Iterable
from itertools import chain, combinations

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from benchmarks.accuracy.peers.inputs import Inputs, by_step, trailing_sums, windows
from benchmarks.accuracy.peers.peer import Lesson, Network

KERNELS, TAPS = 84, 9
FEATURES = 60 * KERNELS
RECENT = 2


class Rocket(Network):
    """Kernels sum to zero and cannot see a posture, so the head also reads the inputs' means."""

    examples = 512
    most_updates = 1000
    learning_rate = 0.003

    def __init__(self, inputs: Inputs, window: int) -> None:
        super().__init__(inputs, window)
        self.length = max(TAPS, window * inputs.per_step)
        self.banks: list[tuple[int, Tensor, Tensor]] = []
        self.norm = nn.BatchNorm1d(FEATURES + 2 * inputs.width, affine=False)
        self.head = nn.Linear(self.norm.num_features, inputs.classes)
        nn.init.zeros_(self.head.weight)

    def learn(self, lessons: Iterable[Lesson], updates: int) -> None:
        first = next(lessons := iter(lessons))
        ends = (first.steps + 1) * self.inputs.per_step
        cut = windows(first.ticks[..., : self.inputs.signals], ends, first.rows, self.length)
        fitted = _fitted(cut.permute(1, 2, 0).contiguous().numpy())
        self.banks = _banks(fitted, self.inputs.signals)
        super().learn(chain([first], lessons), updates)

    def shares(self, ticks: Tensor, steps: Tensor, rows: Tensor) -> Tensor:
        """Return how much of each window each kernel's output is above each of its biases."""
        per_step, found = self.inputs.per_step, []
        signals = ticks[..., : self.inputs.signals]
        for dilation, kernels, biases in self.banks:
            lead = (TAPS - 1) * dilation
            padded = functional.pad(signals, (0, 0, 0, 0, lead, 0))[None].permute(0, 3, 1, 2)
            outputs = functional.conv2d(padded, kernels, dilation=(dilation, 1))[0].permute(1, 2, 0)
            above = (outputs.numpy()[:, :, None] > biases.numpy()).view(np.uint8)
            counts = above.reshape(-1, per_step, ticks.shape[1], biases.numel())
            span = max(1, (self.length - lead) // per_step)
            sums = np.zeros((span + len(counts), *counts.shape[2:]), np.int16)
            for at, count in enumerate(counts.sum(1, dtype=np.uint8), span):
                np.add(sums[at - 1], count, out=sums[at])
            within = sums[steps.numpy() + span, rows.numpy()] - sums[steps.numpy(), rows.numpy()]
            found.append(torch.from_numpy(within) / (span * per_step))
        return torch.cat(found, -1)

    def forward(self, ticks: Tensor, steps: Tensor, rows: Tensor) -> Tensor:
        means = by_step(ticks, self.inputs.per_step).mean(1)
        levels = [trailing_sums(means, span)[steps, rows] for span in (RECENT, self.window)]
        return self.head(self.norm(torch.cat([self.shares(ticks, steps, rows), *levels], -1)))


def _fitted(cases: NDArray[np.float32]) -> tuple[NDArray, ...]:
    """Fit aeon to (cases, signals, ticks). Importing it changes torch's number of threads."""
    threads = torch.get_num_threads()
    from aeon.transformations.collection.convolution_based import MiniRocket

    rocket = MiniRocket(FEATURES, random_state=int(torch.randint(2**31, ()))).fit(cases)
    torch.set_num_threads(threads)
    return rocket.parameters


def _banks(fitted: tuple[NDArray, ...], signals: int) -> list[tuple[int, Tensor, Tensor]]:
    """Return each dilation, its kernels as conv2d takes them, and (biases of a kernel, kernels)."""
    counts, channels, dilations, features, biases = fitted
    taps = torch.full((KERNELS, TAPS), -1.0)
    taps.scatter_(1, torch.tensor(list(combinations(range(TAPS), 3))), 2.0)
    reads = torch.zeros(len(counts), signals)
    reads[np.repeat(np.arange(len(counts)), counts), channels] = 1
    kernels = reads.view(-1, KERNELS, signals, 1, 1) * taps[:, None, :, None]
    own = torch.from_numpy(biases).split((features * KERNELS).tolist())
    return [
        (int(dilation), bank, some.view(KERNELS, -1).T.contiguous())
        for dilation, bank, some in zip(dilations, kernels, own, strict=True)
    ]
