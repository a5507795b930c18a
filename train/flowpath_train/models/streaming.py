"""The streaming FlowPath: dz = f dΦ + (b − λz) dt, in layers. docs/model.md gives the scheme."""

import math
from typing import Annotated

import msgspec
import torch
from torch import Tensor, nn
from torch.nn import functional

from flowpath_train.models.feedback import feed_back
from flowpath_train.models.flows import FlowName
from flowpath_train.models.novelty import Novelty
from flowpath_train.models.path import LearnedPath, softened
from flowpath_train.models.scan import scan

# The floor of λ, per second, while every channel is present: in 30 s a layer's past shrinks by e⁻⁶.
# With channels lacking, the past may be all that tells one posture from another.
SLOWEST_FORGETTING, SLOWEST_IN_A_GAP = 0.2, 0.01
# Seconds of the running means that each step's level of Φ is compared with.
RECENT = 0.4, 2.4

Size = Annotated[int, msgspec.Meta(gt=0, le=4096)]


class Shape(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """The size of a streaming model. `rank` and `sensor_width` are for each sensor."""

    flow: FlowName = "resnet"
    flow_width: Size = 16
    rank: Size = 16
    sensor_width: Size = 64
    width: Size = 96
    layers: Size = 2
    dropout: Annotated[float, msgspec.Meta(ge=0, lt=1)] = 0.1


class Layer(nn.Module):
    """One layer of state. Its b and λ read the layers below, and in the top one its own z too."""

    def __init__(self, width: int, step: float, reads_itself: bool) -> None:
        super().__init__()
        self.step = step
        self.norm = nn.LayerNorm(width)
        self.coefficients = nn.Linear(width, 3 * width)
        self.out = nn.Linear(width, width)
        with torch.no_grad():
            self.coefficients.bias[width : 2 * width] = torch.linspace(3, -1, width)
        feedback = torch.randn(width, 2 * width) / (2 * width**0.5)
        self.feedback = nn.Parameter(feedback) if reads_itself else None

    def forward(
        self, z: Tensor, below: Tensor, lacking: Tensor, drive: Tensor | None
    ) -> tuple[Tensor, Tensor]:
        """`lacking` is 0 at a step with every channel present, and nears 1 as channels go.

        `drive` times λ dt is the step's ∫ f dΦ, which the first layer gets.
        """
        given, gate = self.coefficients(self.norm(below)).split(2 * z.shape[-1], -1)
        floor = SLOWEST_FORGETTING + (SLOWEST_IN_A_GAP - SLOWEST_FORGETTING) * lacking
        most = 1 - floor * self.step
        if self.feedback is None:
            target, keep = given.chunk(2, -1)
            target, keep = target.tanh(), keep.sigmoid() * most
            states = scan(keep, (1 - keep) * (target if drive is None else target + drive), z)
        else:
            states = feed_back(given, lacking, most, self.feedback, z)
        return states[-1], below + self.out(states * functional.silu(gate))


class StreamingFlowPath(nn.Module):
    """`channels` are `<sensor>.<name>`, and `tick` is in seconds.

    A stream's state is one row of floats, all zero at a cold start: the path's own, the last point
    of Φ, its running means, and each layer's z.
    """

    def __init__(
        self, channels: list[str], classes: int, tick: float, ticks_per_step: int, shape: Shape
    ) -> None:
        super().__init__()
        self.channels, self.ticks_per_step = channels, ticks_per_step
        self.path = path = LearnedPath(channels, tick, shape.flow, shape.flow_width)
        self.along = nn.Linear(path.width, shape.rank, bias=False)
        self.weighing = nn.Linear(path.width, shape.rank)
        self.driving = nn.Linear(path.sensors * shape.rank, shape.width, bias=False)

        blocks = range(4 + len(RECENT) + ticks_per_step)
        self.summary_columns = [f"{block}.{name}" for block in blocks for name in path.columns]
        self.summary_columns += path.columns[: path.names]
        self.per_sensor = nn.Linear(len(self.summary_columns), shape.sensor_width, bias=False)
        self.sensor_bias = nn.Parameter(torch.zeros(path.sensors, shape.sensor_width))
        self.joining = nn.Linear(path.sensors * shape.sensor_width, shape.width)
        self.dropout = nn.Dropout(shape.dropout)
        step = tick * ticks_per_step
        self.layers = nn.ModuleList(
            Layer(shape.width, step, 0 < at == shape.layers - 1) for at in range(shape.layers)
        )
        self.recent = [math.exp(-step / seconds) for seconds in RECENT]
        self.head = nn.Sequential(nn.LayerNorm(shape.width), nn.Linear(shape.width, classes))
        self.novelties = nn.ModuleList(Novelty(shape.width, classes) for _ in range(2))
        points = [path.sensors * path.width] * (1 + len(RECENT))
        self.sizes = [path.state_size, *points, *[shape.width] * shape.layers]
        self.state_size = sum(self.sizes)

    def hidden_matrices(self) -> list[nn.Parameter]:
        """Return the weights that map one hidden layer to the next."""
        owners = self.driving, self.per_sensor, self.joining, self.layers
        return [weight for owner in owners for weight in owner.parameters() if weight.ndim == 2]

    def normalise(self, mean: Tensor, scale: Tensor) -> None:
        """Set each channel's usual value, which a silent one fades to, and its usual spread."""
        self.path.mean.copy_(mean)
        self.path.scale.copy_(scale)

    def forward(self, state: Tensor, values: Tensor, observed: Tensor) -> tuple[Tensor, Tensor]:
        """Take one step: `values` and `observed` are (batch, ticks, channels)."""
        state, logits = self.unroll(state, values.transpose(0, 1), observed.transpose(0, 1))
        return state, logits[0]

    def unroll(self, state: Tensor, values: Tensor, observed: Tensor) -> tuple[Tensor, Tensor]:
        """Return the last state, and the logits of every step as (steps, batch, classes).

        `values`, in the channels' units, and `observed`, 0 or 1, are (ticks, batch, channels).
        Outside training, each step's novelty follows its logits as one more column.
        """
        state, logits, views = self.classify(state, values, observed)
        if self.training:
            return state, logits
        first, last = (novelty(view) for novelty, view in zip(self.novelties, views, strict=True))
        novelty = ((first + last) * logits.softmax(-1)).sum(-1, keepdim=True)
        return state, torch.cat([logits, novelty], -1)

    def classify(
        self, state: Tensor, values: Tensor, observed: Tensor
    ) -> tuple[Tensor, Tensor, tuple[Tensor, Tensor]]:
        """Return the last state, the logits, and the features below and above the layers."""
        held, last, *rest = state.split(self.sizes, -1)
        means, zs = rest[: len(RECENT)], rest[len(RECENT) :]
        held, path, fresh = self.path(held, values, observed)
        change = path - torch.cat([last.unflatten(-1, path.shape[2:])[None], path[:-1]])
        last = path[-1].flatten(1)
        path, change, fresh = (
            x.unflatten(0, (-1, self.ticks_per_step)) for x in (path, change, fresh)
        )
        drive = self.driving(
            (torch.tanh(self.weighing(path)) * self.along(change)).sum(1).flatten(2)
        )
        means, summary = self.summarise(means, path, change, fresh)
        below = summary + drive
        lacking = self.path.lacking(fresh[:, -1])
        for index, layer in enumerate(self.layers):
            zs[index], below = layer(zs[index], below, lacking, drive if index == 0 else None)
        top = self.head[0](below)
        return torch.cat([held, last, *means, *zs], -1), self.head[1](top), (summary, top)

    def summarise(
        self, means: list[Tensor], path: Tensor, change: Tensor, fresh: Tensor
    ) -> tuple[list[Tensor], Tensor]:
        """Return the new running means, and what the first layer reads of each step's piece of Φ.

        The tensors are (steps, ticks, batch, sensors, columns). Sizes are compressed, because
        standing in a lift and running differ by three orders of magnitude.
        """
        size = change.abs()
        slopes = (change * (size + 0.01).rsqrt()).permute(0, 2, 3, 1, 4).flatten(3)
        variation = (size.mean(1) + 0.002).log() * 0.5 + 1.5
        level = path.mean(1)
        height = level.abs() + 0.003
        levels = level, 2 * level * height.rsqrt(), height.log() * 0.5 + 1
        means = [
            scan(
                level.new_full((), keep),
                level * (1 - keep) + self.path.tiny,
                mean.unflatten(-1, level.shape[2:]),
            )
            for keep, mean in zip(self.recent, means, strict=True)
        ]
        shifts = (2 * softened(level - mean, 0.01) for mean in means)
        seen = torch.cat([*levels, *shifts, variation, slopes, fresh.mean(1)], -1)
        sensed = functional.relu(self.per_sensor(seen) + self.sensor_bias)
        summary = self.joining(self.dropout(sensed.flatten(2)))
        return [mean[-1].flatten(1) for mean in means], summary
