"""The streaming GRU: what merely being recurrent gives, at our model's cost."""

import math

import torch
from torch import Tensor, nn
from torch.utils.flop_counter import FlopCounterMode

from benchmarks.accuracy.peers.inputs import Inputs, by_step
from benchmarks.accuracy.peers.peer import Network
from flowpath_edge.runtime.manifest import Manifest
from flowpath_train.export.folder import build_network
from flowpath_train.models.streaming import Shape

COLD_STARTS = 0.3


def our_cost(manifest: Manifest) -> int:
    """Return the multiply-adds in the matrix products of one step of our default model."""
    network = build_network(manifest, Shape()).eval()
    ticks = torch.zeros(1, manifest.ticks_per_step, manifest.channel_count)
    with FlopCounterMode(display=False) as counter:
        network(torch.zeros(1, network.state_size), ticks, ticks)
    return counter.get_total_flops() // 2


class GRU(Network):
    """A layer over each step's ticks, and a GRU, as wide as `cost` multiply-adds a step allow.

    As in our training, most rows go on from the last batch's state.
    """

    seconds = 0

    def __init__(self, inputs: Inputs, cost: int) -> None:
        super().__init__(inputs, 0)
        seen = inputs.per_step * inputs.width
        # A width of w costs 6w² in the GRU, and `linear` times w round it.
        linear = seen + inputs.classes
        width = round((math.sqrt(linear**2 + 24 * cost) - linear) / 12)
        self.reading = nn.Sequential(nn.Linear(seen, width), nn.ReLU(), nn.Dropout(Shape().dropout))
        self.gru = nn.GRU(width, width)
        self.head = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, inputs.classes))
        self.carried: Tensor | None = None

    def forward(self, ticks: Tensor, steps: Tensor, rows: Tensor) -> Tensor:
        x = self.reading(by_step(ticks, self.inputs.per_step).transpose(1, 2).flatten(2))
        states, last = self.gru(x, self.carried if self.training else None)
        self.carried = last.detach() * (torch.rand(last.shape[1], 1) > COLD_STARTS)
        return self.head(states + x)[steps, rows]
