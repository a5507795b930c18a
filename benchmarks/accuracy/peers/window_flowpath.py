"""The paper's model, solved afresh over the last window for each label."""

import torch
from torch import Tensor

from benchmarks.accuracy.peers.inputs import Inputs, windows
from benchmarks.accuracy.peers.peer import Network
from flowpath_train.models.window import WindowFlowPath, WindowShape
from flowpath_train.models.window_knots import Knots

# The ticks of a longer window are averaged down to this many knots.
MOST_KNOTS = 50


class SmallFlowPath(Network):
    """The size that `paper-dsads.toml` chose. Pooling its states beats reading the last one."""

    examples = 128
    most_updates = 1200
    learning_rate = 0.012
    shape = WindowShape(path="resnet", hidden=64, path_channels=16, readout="pooled")

    def __init__(self, inputs: Inputs, window: int) -> None:
        super().__init__(inputs, window)
        self.model = WindowFlowPath(inputs.width, inputs.classes, self.shape)

    def forward(self, ticks: Tensor, steps: Tensor, rows: Tensor) -> Tensor:
        length = self.window * self.inputs.per_step
        merged = -(-length // MOST_KNOTS)
        logits = []
        for some, their in zip(steps.split(self.examples), rows.split(self.examples), strict=True):
            cut = windows(ticks, (some + 1) * self.inputs.per_step, their, length - length % merged)
            values = cut.unflatten(0, (-1, merged)).mean(1)
            time = torch.linspace(0, 1, len(values))[:, None, None].expand(-1, len(some), 1)
            logits.append(self.model(Knots(time, values, values.new_ones(()))))
        return torch.cat(logits)


class PaperFlowPath(SmallFlowPath):
    """The paper's size for PAMAP2, its window, and its 20 passes over 4,266 windows."""

    seconds = 6
    most_updates = 680
    learning_rate = 0.006
    shape = WindowShape(path="gru", hidden=128, layers=4, path_channels=18, readout="pooled")
