"""The streaming FlowPath: dz = f dΦ + (b − λz) dt, in layers. docs/model.md gives the scheme."""

import math
from typing import Annotated

import msgspec
import torch
from torch import Tensor, nn
from torch.nn import functional

from flowpath_train.models.flows import FlowName
from flowpath_train.models.novelty import Novelty
from flowpath_train.models.path import LearnedPath
from flowpath_train.models.scan import scan

# The floor of λ, per second. In 30 s a layer's past shrinks by e⁻⁹.
SLOWEST_FORGETTING = 0.3

Size = Annotated[int, msgspec.Meta(gt=0, le=4096)]


class Shape(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """The size of a streaming model. `rank` and `sensor_width` are for each sensor."""

    flow: FlowName = "resnet"
    flow_width: Size = 16
    rank: Size = 16
    sensor_width: Size = 64
    width: Size = 96
    layers: Size = 3
    dropout: Annotated[float, msgspec.Meta(ge=0, lt=1)] = 0.1


class Field(nn.Module):
    """One layer's b and λ. They read Φ and the layers below, never the layer's own z."""

    def __init__(self, width: int, step: float) -> None:
        super().__init__()
        self.floor = 1 - math.exp(-SLOWEST_FORGETTING * step)
        self.norm = nn.LayerNorm(width)
        self.coefficients = nn.Linear(width, 3 * width)
        with torch.no_grad():
            self.coefficients.bias[width : 2 * width] = torch.linspace(-3, 1, width)

    def forward(self, below: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Return b dt, λ dt and the gate on z's way out, each as (steps, batch, width)."""
        target, rate, gate = self.coefficients(self.norm(below)).chunk(3, -1)
        decay = self.floor + (1 - self.floor) * torch.sigmoid(rate)
        return decay * torch.tanh(target), decay, functional.silu(gate)


class Layer(nn.Module):
    """One layer of state. In the first, `drive` times λ dt is the step's ∫ f dΦ."""

    def __init__(self, width: int, step: float) -> None:
        super().__init__()
        self.field = Field(width, step)
        self.out = nn.Linear(width, width)

    def forward(self, z: Tensor, below: Tensor, drive: Tensor | None) -> tuple[Tensor, Tensor]:
        drift, decay, gate = self.field(below)
        states = scan(1 - decay, drift if drive is None else drift + decay * drive, z)
        return states[-1], below + self.out(states * gate)


class StreamingFlowPath(nn.Module):
    """`channels` are `<sensor>.<name>`, and `tick` is in seconds.

    A stream's state is one row of floats, all zero at a cold start: each channel's held value
    and freshness, the last point of Φ, and each layer's z.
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

        blocks = range(4 + ticks_per_step)
        self.summary_columns = [f"{block}.{name}" for block in blocks for name in path.columns]
        self.summary_columns += path.columns[: path.names]
        self.per_sensor = nn.Linear(len(self.summary_columns), shape.sensor_width, bias=False)
        self.sensor_bias = nn.Parameter(torch.zeros(path.sensors, shape.sensor_width))
        self.joining = nn.Linear(path.sensors * shape.sensor_width, shape.width)
        self.dropout = nn.Dropout(shape.dropout)
        step = tick * ticks_per_step
        self.layers = nn.ModuleList(Layer(shape.width, step) for _ in range(shape.layers))
        self.head = nn.Sequential(nn.LayerNorm(shape.width), nn.Linear(shape.width, classes))
        self.novelties = nn.ModuleList(Novelty(shape.width, classes) for _ in range(2))
        self.sizes = [path.state_size, path.sensors * path.width] + [shape.width] * shape.layers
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
        held, last, *zs = state.split(self.sizes, -1)
        held, path, fresh = self.path(held, values, observed)
        change = path - torch.cat([last.unflatten(-1, path.shape[2:])[None], path[:-1]])
        last = path[-1].flatten(1)
        path, change, fresh = (
            x.unflatten(0, (-1, self.ticks_per_step)) for x in (path, change, fresh)
        )
        drive = self.driving(
            (torch.tanh(self.weighing(path)) * self.along(change)).sum(1).flatten(2)
        )
        summary = self.summarise(path, change, fresh)
        below = summary + drive
        for index, layer in enumerate(self.layers):
            zs[index], below = layer(zs[index], below, drive if index == 0 else None)
        top = self.head[0](below)
        return torch.cat([held, last, *zs], -1), self.head[1](top), (summary, top)

    def summarise(self, path: Tensor, change: Tensor, fresh: Tensor) -> Tensor:
        """Return what the first layer's field reads of each step's piece of Φ.

        The arguments are (steps, ticks, batch, sensors, columns). Sizes are compressed, because
        standing in a lift and running differ by three orders of magnitude.
        """
        size = change.abs()
        slopes = (change * (size + 0.01).rsqrt()).permute(0, 2, 3, 1, 4).flatten(3)
        variation = (size.mean(1) + 0.002).log() * 0.5 + 1.5
        level = path.mean(1)
        height = level.abs() + 0.003
        levels = level, 2 * level * height.rsqrt(), height.log() * 0.5 + 1
        seen = torch.cat([*levels, variation, slopes, fresh.mean(1)], -1)
        sensed = functional.relu(self.per_sensor(seen) + self.sensor_bias)
        return self.joining(self.dropout(sensed.flatten(2)))
