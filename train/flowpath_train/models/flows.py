"""The paper's three invertible flows, and two stand-ins for ablations.

A flow F(t, x) is the identity at t = 0 and is invertible in x at every t. `x` is
(..., channels). `time` is (..., times), where `times` is 1, or one for each channel.
"""

from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn.utils import parametrize

FlowName = Literal["resnet", "gru", "coupling", "mlp", "none"]

# Each residual is a contraction by about this much, which is what makes its flow invertible.
CONTRACTION = 0.9
# Enough for the contraction to reach the rounding of float32.
INVERSE_ITERATIONS = 200


class SpectralCap(nn.Module):
    """Shrinks a matrix whose spectral norm may pass `cap`.

    The Frobenius norm of a power of the Gram matrix bounds the spectral norm from above, so the
    cap is certain. Power iteration estimates it from below.
    """

    def __init__(self, cap: float) -> None:
        super().__init__()
        self.cap = cap

    def forward(self, weight: Tensor) -> Tensor:
        size = weight.norm().clamp_min(1e-6)
        unit = weight / size
        gram = unit @ unit.T if len(unit) < unit.shape[1] else unit.T @ unit
        for _ in range(2):
            gram = gram @ gram
        bound = size * gram.norm().clamp_min(1e-18) ** (1 / 8)
        return weight / (bound / self.cap).clamp_min(1.0)


def capped_linear(inputs: int, outputs: int, cap: float) -> nn.Linear:
    layer = nn.Linear(inputs, outputs)
    parametrize.register_parametrization(layer, "weight", SpectralCap(cap))
    return layer


class TimeGate(nn.Module):
    """The paper's φ(t): tanh of a learned scale times t."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.scale = nn.Parameter(torch.ones(channels))

    def forward(self, time: Tensor) -> Tensor:
        return torch.tanh(self.scale * time)


class Flow(nn.Module):
    """The identity, which is the ablation with no flow, and the base of the others."""

    def __init__(self, channels: int, hidden: int, times: int = 1) -> None:
        super().__init__()

    def forward(self, x: Tensor, time: Tensor) -> Tensor:
        return x

    def inverse(self, y: Tensor, time: Tensor) -> Tensor:
        return y


class ResidualFlow(Flow):
    """x plus a contraction of x, which fixed-point iteration inverts for |x| < `reach`."""

    reach = float("inf")

    def residual(self, x: Tensor, time: Tensor) -> Tensor:
        raise NotImplementedError

    def forward(self, x: Tensor, time: Tensor) -> Tensor:
        return x + self.residual(x, time)

    def inverse(self, y: Tensor, time: Tensor) -> Tensor:
        x = y
        with parametrize.cached():
            for _ in range(INVERSE_ITERATIONS):
                x = y - self.residual(x.clamp(-self.reach, self.reach), time)
        return x


class ResNetFlow(ResidualFlow):
    """x + φ(t) g(t, x)."""

    def __init__(self, channels: int, hidden: int, times: int = 1) -> None:
        super().__init__(channels, hidden, times)
        self.from_x = capped_linear(channels, hidden, 1.0)
        self.from_time = nn.Linear(times, hidden, bias=False)
        self.out = capped_linear(hidden, channels, CONTRACTION)
        self.gate = TimeGate(channels)

    def residual(self, x: Tensor, time: Tensor) -> Tensor:
        return self.gate(time) * self.out(torch.tanh(self.from_x(x) + self.from_time(time)))


class GRUFlow(ResidualFlow):
    """x + φ(t) u(t, x) (c(t, x) − x). It is invertible only for x in (−1, 1)."""

    reach = 1.0
    update_scale = 2 / 5
    reset_scale = 4 / 5

    def __init__(self, channels: int, hidden: int, times: int = 1) -> None:
        super().__init__(channels, hidden, times)
        self.update = capped_linear(channels, channels, CONTRACTION)
        self.reset = capped_linear(channels, channels, CONTRACTION)
        self.candidate = capped_linear(channels, channels, CONTRACTION)
        self.from_time = nn.Linear(times, 3 * channels, bias=False)
        self.gate = TimeGate(channels)

    def residual(self, x: Tensor, time: Tensor) -> Tensor:
        for_update, for_reset, for_candidate = self.from_time(time).chunk(3, -1)
        update = self.update_scale * torch.sigmoid(self.update(x) + for_update)
        reset = self.reset_scale * torch.sigmoid(self.reset(x) + for_reset)
        candidate = torch.tanh(self.candidate(reset * x) + for_candidate)
        return self.gate(time) * update * (candidate - x)


class CouplingFlow(Flow):
    """Scales and shifts the even channels by amounts that the odd ones decide."""

    moved: Tensor

    def __init__(self, channels: int, hidden: int, times: int = 1) -> None:
        super().__init__(channels, hidden, times)
        self.register_buffer("moved", (torch.arange(channels) % 2 == 0).float())
        self.from_x = nn.Linear(channels, hidden)
        self.from_time = nn.Linear(times, hidden, bias=False)
        self.out = nn.Linear(hidden, 2 * channels)
        self.scale_gate = TimeGate(channels)
        self.shift_gate = TimeGate(channels)

    def affine(self, x: Tensor, time: Tensor) -> tuple[Tensor, Tensor]:
        hidden = torch.tanh(self.from_x(x * (1 - self.moved)) + self.from_time(time))
        log_scale, shift = self.out(hidden).chunk(2, -1)
        log_scale = torch.tanh(log_scale) * self.scale_gate(time)
        return torch.exp(log_scale * self.moved), shift * self.shift_gate(time) * self.moved

    def forward(self, x: Tensor, time: Tensor) -> Tensor:
        scale, shift = self.affine(x, time)
        return x * scale + shift

    def inverse(self, y: Tensor, time: Tensor) -> Tensor:
        scale, shift = self.affine(y, time)
        return (y - shift) / scale


class MLPPath(Flow):
    """The ablation that learns a path with no constraint."""

    def __init__(self, channels: int, hidden: int, times: int = 1) -> None:
        super().__init__(channels, hidden, times)
        self.from_x = nn.Linear(channels, hidden)
        self.from_time = nn.Linear(times, hidden, bias=False)
        self.out = nn.Linear(hidden, channels)

    def forward(self, x: Tensor, time: Tensor) -> Tensor:
        return self.out(torch.tanh(self.from_x(x) + self.from_time(time)))

    def inverse(self, y: Tensor, time: Tensor) -> Tensor:
        raise TypeError("The MLP path is not invertible.")


FLOWS: dict[FlowName, type[Flow]] = {
    "resnet": ResNetFlow,
    "gru": GRUFlow,
    "coupling": CouplingFlow,
    "mlp": MLPPath,
    "none": Flow,
}
