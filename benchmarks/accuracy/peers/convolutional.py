"""The 1-D CNN and DeepConvLSTM. Windows overlap, so each convolution runs once along a stream."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from benchmarks.accuracy.peers.inputs import (
    Inputs,
    by_step,
    trailing_largest,
    trailing_sums,
    windows,
)
from benchmarks.accuracy.peers.peer import Network

FILTERS, KERNEL, HIDDEN, DROPOUT = 64, 5, 128, 0.1
# The steps that the CNN also averages apart, so that a long window need not make it slow.
RECENT = 4


class Convolutions(nn.Module):
    """Gives the mean and the largest of each filter over each step, which reads `reach` more."""

    def __init__(self, inputs: Inputs, layers: int) -> None:
        super().__init__()
        widths = [inputs.width] + [FILTERS] * (layers - 1)
        # Kernels are kept as matrices, which is what Muon takes.
        self.kernels = nn.ModuleList(nn.Linear(KERNEL * w, FILTERS, bias=False) for w in widths)
        self.norms = nn.ModuleList(nn.BatchNorm2d(FILTERS) for _ in widths)
        self.per_step, self.lead = inputs.per_step, layers * (KERNEL - 1)
        self.reach = self.lead // inputs.per_step

    def forward(self, ticks: Tensor) -> Tensor:
        x = functional.pad(ticks, (0, 0, 0, 0, self.lead, 0))[None].permute(0, 3, 1, 2)
        for kernel, norm in zip(self.kernels, self.norms, strict=True):
            weight = kernel.weight.view(FILTERS, KERNEL, 1, -1).permute(0, 3, 1, 2)
            x = norm(functional.conv2d(x, weight)).relu_()
        largest = functional.max_pool2d(x, (self.per_step, 1)).permute(0, 2, 3, 1).squeeze(0)
        mean = by_step(x.permute(0, 2, 3, 1).squeeze(0), self.per_step).mean(1)
        return torch.cat([mean, largest], -1)


class CNN(Network):
    """Three convolutions, pooled over the last step, the last few and the whole window."""

    def __init__(self, inputs: Inputs, window: int) -> None:
        super().__init__(inputs, window)
        self.convolutions = Convolutions(inputs, 3)
        self.hidden = nn.Sequential(nn.Linear(8 * FILTERS, HIDDEN), nn.ReLU(), nn.Dropout(DROPOUT))
        self.head = nn.Linear(HIDDEN, inputs.classes)

    def forward(self, ticks: Tensor, steps: Tensor, rows: Tensor) -> Tensor:
        x = self.convolutions(ticks)
        whole = max(1, self.window - self.convolutions.reach)
        means = (trailing_sums(x, count) / count for count in (min(RECENT, whole), whole))
        pooled = torch.cat([x, *means, trailing_largest(x, whole)], -1)
        return self.head(self.hidden(pooled))[steps, rows]


class DeepConvLSTM(Network):
    """Four convolutions, and an LSTM that starts afresh for each window and reads it by steps."""

    examples = 256
    most_updates = 2000
    learning_rate = 0.01

    def __init__(self, inputs: Inputs, window: int) -> None:
        super().__init__(inputs, window)
        self.convolutions = Convolutions(inputs, 4)
        self.dropout = nn.Dropout(DROPOUT)
        self.narrowing = nn.Linear(2 * FILTERS, FILTERS)
        self.lstm = nn.LSTM(FILTERS, HIDDEN)
        self.head = nn.Linear(HIDDEN, inputs.classes)

    def forward(self, ticks: Tensor, steps: Tensor, rows: Tensor) -> Tensor:
        x = self.narrowing(self.dropout(self.convolutions(ticks)))
        cut = windows(x, steps + 1, rows, max(1, self.window - self.convolutions.reach))
        return self.head(self.dropout(self.lstm(cut)[1][0][0]))
