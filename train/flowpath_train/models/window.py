"""The paper's FlowPath: a neural CDE over one closed window, on a path that a flow has learned.

Φ(tᵢ) = F(tᵢ, W [tᵢ, xᵢ])      joined by a Hermite cubic with backward differences
z(0) = h(Φ(0))                 dz = f(t, z) dΦ                 logits = head(z(1))
"""

from dataclasses import dataclass
from functools import partial
from typing import Annotated, Any, Literal

import torch
import torchcde
from msgspec import Meta
from torch import Tensor, nn

from flowpath_train.models.flows import FLOWS
from flowpath_train.models.window_knots import Knots
from flowpath_train.models.window_solver import SCHEMES, path_increments, solve

Count = Annotated[int, Meta(ge=1)]


@dataclass(kw_only=True, eq=False, repr=False)
class WindowShape:
    """What a window model is made of, and how it is solved.

    path: one of the three flows; "mlp", which is not invertible; or "spline", the plain neural
        CDE, whose path is the data itself.
    hidden, layers: the width of the state and of every hidden layer, and the field's depth.
    path_channels: the width of a learned path.
    inputs: what the path reads. Gaps are "filled" by straight lines, left at the channel's mean
        ("observed"), or given "both" ways.
    intensity: also read each channel's running count of observations.
    readout: classify the "last" state, as the paper does, or the mean and the largest value of
        the head's features over all steps ("pooled").
    solver, substeps: the method, and its steps between two knots. "dopri5" chooses its own.
    adjoint: find gradients by the adjoint method, which keeps no record of each step.
    engine: our "fast" solvers, or `torchcde.cdeint`. "dopri5" always runs on torchcde.
    """

    path: Literal["resnet", "gru", "coupling", "mlp", "spline"] = "resnet"
    hidden: Count = 32
    layers: Count = 1
    path_channels: Annotated[int, Meta(ge=2)] = 8
    inputs: Literal["filled", "observed", "both"] = "filled"
    intensity: bool = False
    readout: Literal["last", "pooled"] = "last"
    solver: Literal["euler", "midpoint", "heun3", "rk4", "dopri5"] = "euler"
    substeps: Count = 1
    adjoint: bool = False
    engine: Literal["fast", "torchcde"] = "fast"


class Field(nn.Module):
    """f(t, z): an MLP that ends in tanh. Returns (batch, hidden, channels), as torchcde wants."""

    def __init__(self, channels: int, hidden: int, layers: int) -> None:
        super().__init__()
        self.inner = nn.ModuleList(nn.Linear(hidden, hidden) for _ in range(layers))
        self.out = nn.Linear(hidden, channels * hidden)
        self.time_weight = nn.Parameter(torch.zeros(hidden))

    def layers(self) -> list[tuple[Tensor, Tensor]]:
        """Return each layer's weight and bias, for a solver that does the arithmetic itself."""
        return [(one.weight, one.bias) for one in self.modules() if isinstance(one, nn.Linear)]

    def forward(self, time: Tensor, state: Tensor) -> Tensor:
        first, *rest = self.inner
        x = torch.relu(first(state) + time * self.time_weight)
        for layer in rest:
            x = torch.relu(layer(x))
        return torch.tanh(self.out(x)).unflatten(-1, (-1, state.shape[-1])).mT


class WindowFlowPath(nn.Module):
    """Reads knots whose values are standardised and whose time runs from 0 to about 1."""

    def __init__(self, channels: int, classes: int, shape: WindowShape) -> None:
        super().__init__()
        self.shape = shape
        inputs = 1 + channels * (1 + (shape.inputs == "both") + shape.intensity)
        width = inputs if shape.path == "spline" else shape.path_channels
        self.embed = nn.Identity() if shape.path == "spline" else nn.Linear(inputs, width)
        self.flow = FLOWS["none" if shape.path == "spline" else shape.path](width, shape.hidden)
        self.start = nn.Linear(width, shape.hidden)
        self.field = Field(width, shape.hidden, shape.layers)
        self.hidden_head = nn.Linear(shape.hidden, shape.hidden)
        self.head = nn.Linear(shape.hidden * (2 if shape.readout == "pooled" else 1), classes)

    def path(self, knots: Knots) -> Tensor:
        """Return Φ at the knots, as (knots, cases, path channels)."""
        parts = [knots.time]
        if self.shape.inputs != "observed":
            parts.append(knots.values)
        if self.shape.inputs != "filled":
            parts.append(knots.values * (knots.observed > 0))
        if self.shape.intensity:
            parts.append(knots.observed.cumsum(0) / len(knots.time))
        x = self.embed(torch.cat(parts, -1))
        # The GRU flow is invertible only on (−1, 1).
        return self.flow(torch.tanh(x) if self.shape.path == "gru" else x, knots.time)

    def states(self, path: Tensor) -> Tensor:
        """Return z as (steps, cases, hidden): after the last step, or after each if pooled."""
        shape, first = self.shape, self.start(path[0])
        if shape.engine == "torchcde" or shape.solver not in SCHEMES:
            return self._states_by_torchcde(path, first)
        scheme = SCHEMES[shape.solver]
        return solve(
            first,
            *path_increments(path, scheme, shape.substeps),
            self.field.time_weight,
            self.field.layers(),
            scheme,
            adjoint=shape.adjoint,
            every_step=shape.readout == "pooled",
        )

    def _states_by_torchcde(self, path: Tensor, first: Tensor) -> Tensor:
        shape = self.shape
        like: dict[str, Any] = {"dtype": path.dtype, "device": path.device}
        knots = torch.linspace(0, 1, len(path), **like)
        steps = torch.linspace(0, 1, (len(path) - 1) * shape.substeps + 1, **like)
        coefficients = torchcde.hermite_cubic_coefficients_with_backward_differences(
            path.transpose(0, 1), knots
        )
        settings: dict[str, Any] = {"method": shape.solver, "adjoint": shape.adjoint}
        if shape.solver in SCHEMES:
            settings["options"] = {"grid_constructor": partial(_steps_between, steps)}
        else:
            settings["options"] = {"step_t": knots[1:-1]}
        if shape.adjoint:
            # Without the coefficients here, the flow would get no gradient.
            settings["adjoint_params"] = (*self.field.parameters(), coefficients)
        wanted = steps if shape.readout == "pooled" else steps[[0, -1]]
        spline = torchcde.CubicSpline(coefficients, knots)
        return torchcde.cdeint(spline, self.field, first, wanted, **settings).transpose(0, 1)[1:]

    def forward(self, knots: Knots) -> Tensor:
        """Return the logits, as (cases, classes)."""
        features = torch.relu(self.hidden_head(torch.tanh(self.states(self.path(knots)))))
        if self.shape.readout == "pooled":
            return self.head(torch.cat([features.mean(0), features.amax(0)], -1))
        return self.head(features[-1])


def _steps_between(steps: Tensor, field: object, state: Tensor, ends: Tensor) -> Tensor:
    """Return the steps from the first of `ends` to the last. The adjoint pass runs backwards."""
    inside = steps[(steps >= ends.min()) & (steps <= ends.max())]
    return inside if ends[0] < ends[-1] else inside.flip(0)
