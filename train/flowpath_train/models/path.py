"""The streaming model's control path Φ: causal, learned, and defined through any silence."""

import math
from itertools import combinations_with_replacement

import torch
from torch import Tensor, nn

from flowpath_edge.runtime.manifest import AXES, VECTOR_UNITS, vector_columns
from flowpath_train.models.flows import FLOWS, FlowName
from flowpath_train.models.scan import scan

# Seconds in which a silent channel's freshness falls to 1/e.
FRESHNESS_FADES_IN = 0.3
# Seconds over which acceleration is averaged to find gravity.
GRAVITY_SETTLES_IN = 0.8
# Values are squashed into (−1, 1), as the GRU flow needs, and are nearly linear up to here.
LINEAR_RANGE = 4.0
# Fading stops here, short of the denormal numbers that a CPU is slow on.
TINY = 1e-12


def softened(x: Tensor, linear: float) -> Tensor:
    """Return the signed square root of x, which is nearly linear while |x| is below `linear`."""
    return x * (x.abs() + linear).rsqrt()


def presence(fresh: Tensor) -> Tensor:
    """Return 1 for a channel heard in the last 0.4 s. It then fades, and is 0 after 6 s.

    A value that faded from its first lost reading would move more than a body at rest does.
    """
    return (fresh.sqrt().sqrt() * 1.41 - 0.01).clamp(0, 1)


class LearnedPath(nn.Module):
    """Holds each channel's last value, lets it fade, and sends it through the flow.

    Every sensor gets the same columns, so that weights are shared between sensors: each channel
    name that any sensor has, then dot products of vectors, which stay the same when a sensor is
    turned. Acceleration gives two more vectors: "up", the direction of its running mean, and
    "motion", which is what is left without that mean.
    """

    mean: Tensor
    scale: Tensor
    placement: Tensor
    left: Tensor
    right: Tensor
    summing: Tensor
    acceleration: Tensor
    shares: Tensor
    tiny: Tensor

    def __init__(self, channels: list[str], tick: float, flow: FlowName, hidden: int) -> None:
        super().__init__()
        parts = [channel.rpartition(".")[::2] for channel in channels]
        sensors = list(dict.fromkeys(sensor for sensor, _ in parts))
        names = tuple(dict.fromkeys(name for _, name in parts))
        self.sensors, self.names = len(sensors), len(names)
        places = [sensors.index(sensor) * len(names) + names.index(name) for sensor, name in parts]
        self.in_place = places == list(range(len(sensors) * len(names)))
        self._constant("placement", torch.eye(len(sensors) * len(names))[places])
        self._constant("shares", self.placement.mean(0)[:, None])

        kinds = [kind for kind in VECTOR_UNITS if vector_columns(names, kind)]
        products, axes = list(combinations_with_replacement(kinds, 2)), list(names)
        self._constant("acceleration", torch.eye(len(names))[:, vector_columns(names, "acc")])
        if "acc" in kinds:
            axes += [f"{kind}_{axis}" for kind in ("motion", "up") for axis in AXES]
            moving = "motion", *kinds[1:]
            products += [("up", kind) for kind in moving]
            products += [("motion", kind) for kind in moving if kind != "mag"]
        for side, factors in enumerate(("left", "right")):
            chosen = [axes.index(f"{pair[side]}_{axis}") for pair in products for axis in AXES]
            self._constant(factors, torch.eye(len(axes))[:, chosen])
        self._constant("summing", torch.eye(len(products)).repeat_interleave(3, 0))
        self.columns = [*names, *map("·".join, products)]
        self.width = len(self.columns)

        # A buffer, since the ONNX optimiser takes the adding of so small a number for nothing.
        self._constant("tiny", torch.tensor([TINY]))
        self.fading = math.exp(-tick / FRESHNESS_FADES_IN)
        self.settling = math.exp(-tick / GRAVITY_SETTLES_IN)
        self.register_buffer("mean", torch.zeros(len(channels)))
        self.register_buffer("scale", torch.ones(len(channels)))
        self.flow = FLOWS[flow](self.width, hidden)
        self.time_offset = nn.Parameter(torch.full((len(sensors), 1), 0.3))
        self.held_size = 2 * len(sensors) * len(names)
        self.state_size = self.held_size + 2 * len(sensors) * self.acceleration.shape[1]

    def _constant(self, name: str, value: Tensor) -> None:
        self.register_buffer(name, value, persistent=False)

    def flow_inputs(
        self, state: Tensor, values: Tensor, observed: Tensor
    ) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """Return the new state, and at every tick x, the flow's time and each channel's freshness.

        `values` and `observed` are (ticks, batch, channels). The results are (ticks, batch,
        sensors, ...). x is in (−1, 1), and the time is the sensor's age plus a learned offset.
        Freshness is 1 when observed and falls towards 0 with age.
        """
        values = (values - self.mean) / self.scale * observed
        if not self.in_place:
            values, observed = values @ self.placement, observed @ self.placement
        silent = 1 - observed
        keep = torch.cat([silent, silent * self.fading], -1)
        both = scan(keep, torch.cat([values, observed + self.tiny], -1), state[:, : self.held_size])
        held, fresh = (x.unflatten(-1, (self.sensors, self.names)) for x in both.chunk(2, -1))
        x = vectors = held * presence(fresh)
        after = both[-1]
        if self.state_size > self.held_size:
            acc = x @ self.acceleration
            last, motion = state[:, self.held_size :].unflatten(-1, (-1, 6)).chunk(2, -1)
            # The small difference is what is carried, as gravity itself would gather rounding.
            change = acc - torch.cat([last[None], acc[:-1]])
            motion = scan(
                acc.new_full((), self.settling), change * self.settling + self.tiny, motion
            )
            gravity = acc - motion
            up = gravity * ((gravity * gravity).sum(-1, keepdim=True) + 0.01).rsqrt()
            vectors = torch.cat([x, 2 * motion, up], -1)
            after = torch.cat([after, torch.cat([acc[-1], motion[-1]], -1).flatten(1)], -1)
        if len(self.summing):
            products = ((vectors @ self.left) * (vectors @ self.right)) @ self.summing
            x = torch.cat([x, softened(products, 0.05)], -1)
        time = 1 - fresh.mean(-1, keepdim=True) + self.time_offset
        return after, torch.tanh(x / LINEAR_RANGE), time, fresh

    def lacking(self, fresh: Tensor) -> Tensor:
        """Return 0 where every channel is present, and nearly 1 where a fifth or more are not."""
        return 1 - (presence(fresh).flatten(2) @ self.shares) ** 8

    def forward(
        self, state: Tensor, values: Tensor, observed: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Return the new state, Φ as (ticks, batch, sensors, width), and freshness."""
        state, x, time, fresh = self.flow_inputs(state, values, observed)
        return state, self.flow(x, time) * LINEAR_RANGE, fresh
