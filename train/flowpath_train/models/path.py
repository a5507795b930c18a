"""The streaming model's control path Φ: causal, learned, and defined through any silence."""

import math
from itertools import combinations_with_replacement

import torch
from torch import Tensor, nn

from flowpath_edge.runtime.manifest import VECTOR_UNITS, vector_columns
from flowpath_train.models.flows import FLOWS, FlowName
from flowpath_train.models.scan import scan

# Seconds in which a silent channel's value, and its freshness, fall to 1/e.
VALUE_FADES_IN = 1.5
FRESHNESS_FADES_IN = 0.3
# Values are squashed into (−1, 1), as the GRU flow needs, and are nearly linear up to here.
LINEAR_RANGE = 4.0
# Fading stops here, short of the denormal numbers that a CPU is slow on.
TINY = 1e-12


class LearnedPath(nn.Module):
    """Holds each channel's last value, lets it fade, and sends it through the flow.

    Every sensor gets the same columns, so that weights are shared between sensors: each channel
    name that any sensor has, then the length of each vector and the dot products between them,
    which stay the same when a sensor is turned.
    """

    mean: Tensor
    scale: Tensor
    placement: Tensor
    left: Tensor
    right: Tensor
    summing: Tensor
    fading: Tensor

    def __init__(self, channels: list[str], tick: float, flow: FlowName, hidden: int) -> None:
        super().__init__()
        parts = [channel.rpartition(".")[::2] for channel in channels]
        sensors = list(dict.fromkeys(sensor for sensor, _ in parts))
        names = tuple(dict.fromkeys(name for _, name in parts))
        self.sensors, self.names = len(sensors), len(names)
        places = [sensors.index(sensor) * len(names) + names.index(name) for sensor, name in parts]
        self.in_place = places == list(range(len(sensors) * len(names)))
        self._constant("placement", torch.eye(len(sensors) * len(names))[places])

        kinds = [kind for kind in VECTOR_UNITS if vector_columns(names, kind)]
        products = list(combinations_with_replacement(kinds, 2))
        pairs = [(vector_columns(names, a), vector_columns(names, b)) for a, b in products]
        self.columns = [*names, *map("·".join, products)]
        self._constant("left", torch.eye(len(names))[:, [c for a, _ in pairs for c in a]])
        self._constant("right", torch.eye(len(names))[:, [c for _, b in pairs for c in b]])
        self._constant("summing", torch.eye(len(pairs)).repeat_interleave(3, 0))
        self.width = len(self.columns)

        spans = [VALUE_FADES_IN, FRESHNESS_FADES_IN]
        self._constant("fading", torch.tensor([math.exp(-tick / span) for span in spans]))
        self.register_buffer("mean", torch.zeros(len(channels)))
        self.register_buffer("scale", torch.ones(len(channels)))
        self.flow = FLOWS[flow](self.width, hidden)
        self.time_offset = nn.Parameter(torch.full((len(sensors), 1), 0.3))
        self.state_size = 2 * len(sensors) * len(names)

    def _constant(self, name: str, value: Tensor) -> None:
        self.register_buffer(name, value, persistent=False)

    def hold(
        self, state: Tensor, values: Tensor, observed: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Return the new state, and each channel's faded value and freshness at every tick.

        `values` and `observed` are (ticks, batch, channels). The last two results are (ticks,
        batch, sensors, names). Freshness is 1 when observed and falls towards 0 with age.
        """
        values = (values - self.mean) / self.scale * observed
        if not self.in_place:
            values, observed = values @ self.placement, observed @ self.placement
        silent = 1 - observed
        keep = torch.cat([silent * self.fading[0], silent * self.fading[1]], -1)
        both = scan(keep, torch.cat([values, observed], -1) + TINY, state)
        held, fresh = (x.unflatten(-1, (self.sensors, self.names)) for x in both.chunk(2, -1))
        return both[-1], held, fresh

    def flow_inputs(self, held: Tensor, fresh: Tensor) -> tuple[Tensor, Tensor]:
        """Return x, in (−1, 1), and the flow's time: the sensor's age plus a learned offset."""
        if len(self.summing):
            products = ((held @ self.left) * (held @ self.right)) @ self.summing
            held = torch.cat([held, products / (products.abs() + 0.05).sqrt()], -1)
        return torch.tanh(held / LINEAR_RANGE), 1 - fresh.mean(-1, keepdim=True) + self.time_offset

    def forward(
        self, state: Tensor, values: Tensor, observed: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Return the new state, Φ as (ticks, batch, sensors, width), and freshness."""
        state, held, fresh = self.hold(state, values, observed)
        return state, self.flow(*self.flow_inputs(held, fresh)) * LINEAR_RANGE, fresh
