"""The gradient step that both models train with, and the device that they train on."""

import math
import os
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from flowpath_edge.errors import FlowPathError

WARM_UP = 0.04
LARGEST_GRADIENT = 1.0
MOMENTUM = 0.95


def choose_device(name: str) -> torch.device:
    """Return the device for "auto", "cpu" or "cuda". Under torchrun, it is this process's GPU."""
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    if name == "cuda" and not torch.cuda.is_available():
        raise FlowPathError(
            f"torch {torch.__version__} sees no CUDA GPU. Use --device cpu, or install a CUDA "
            "build of torch and the NVIDIA driver."
        )
    if name == "cuda" and "LOCAL_RANK" in os.environ:
        index, count = int(os.environ["LOCAL_RANK"]), torch.cuda.device_count()
        if index >= count:
            raise FlowPathError(
                f"Each process needs a GPU of its own, and this machine has {count}. "
                f"Give torchrun --nproc-per-node {count}."
            )
        torch.cuda.set_device(index)
    return torch.device(name)


def rate_at(progress: float) -> float:
    """Return the share of the full learning rate: a short warm-up, then a cosine to zero."""
    return min(1.0, 0.05 + progress / WARM_UP) * (1 + math.cos(math.pi * progress)) / 2


def orthogonalised(matrix: Tensor) -> Tensor:
    """Return the matrix with its singular values near 1, by five Newton–Schulz rounds."""
    if len(matrix) > matrix.shape[1]:
        return orthogonalised(matrix.T).T
    matrix = matrix / matrix.norm().clamp_min(1e-7)
    for _ in range(5):
        gram = matrix @ matrix.T
        shaping = torch.addmm(gram, gram, gram, beta=-4.775, alpha=2.0315)
        matrix = torch.addmm(matrix, shaping, matrix, beta=3.4445)
    return matrix


class Optimiser:
    """AdamW with clipped gradients. Only matrices decay.

    The matrices in `orthogonal` take Muon steps instead, of the same size. torch's own Muon works
    in bfloat16, which most CPUs are slow at.
    """

    def __init__(
        self,
        model: nn.Module,
        learning_rate: float,
        weight_decay: float,
        orthogonal: Sequence[nn.Parameter] = (),
    ) -> None:
        self.learning_rate, self.weight_decay = learning_rate, weight_decay
        self.model, self.orthogonal = model, orthogonal
        self.momenta = [torch.zeros_like(weight) for weight in orthogonal]
        self.weights = [weight for weight in model.parameters() if weight.requires_grad]
        rest = [weight for weight in self.weights if not any(weight is w for w in orthogonal)]
        groups = [
            {"params": [w for w in rest if w.ndim > 1], "weight_decay": weight_decay},
            {"params": [w for w in rest if w.ndim <= 1], "weight_decay": 0.0},
        ]
        # A tensor, so that a CUDA graph of the step follows the schedule.
        self.size = torch.tensor(learning_rate, dtype=torch.float32, device=self.weights[0].device)
        self.adam = torch.optim.AdamW(groups, lr=self.size, fused=True)
        for weight in rest:
            moments = {name: torch.zeros_like(weight) for name in ("exp_avg", "exp_avg_sq")}
            self.adam.state[weight] = moments | {"step": torch.zeros_like(self.size)}

    def moments(self) -> dict[str, Tensor]:
        """Return what the optimiser remembers. These stay the same tensors from step to step."""
        tensors = {f"momentum.{at}": momentum for at, momentum in enumerate(self.momenta)}
        for at, moments in enumerate(self.adam.state.values()):
            tensors |= {f"adam.{at}.{name}": tensor for name, tensor in moments.items()}
        return tensors

    def set_rate(self, rate: float) -> None:
        """Make the next steps `rate` times the learning rate."""
        self.size.fill_(self.learning_rate * rate)

    def descend(self, loss: Tensor, rate: float = 1.0) -> None:
        self.model.zero_grad()
        loss.backward()
        self.set_rate(rate)
        self.step()

    @torch.no_grad()
    def step(self) -> None:
        """Follow the weights' gradients."""
        # The fused step is the same either way, but torch objects if this flag is out of place.
        for group in self.adam.param_groups:
            group["capturable"] = self.size.is_cuda and torch.cuda.is_current_stream_capturing()
        nn.utils.clip_grad_norm_(self.weights, LARGEST_GRADIENT, foreach=True)
        self.adam.step()
        kept = 1 - self.size * self.weight_decay
        for weight, momentum in zip(self.orthogonal, self.momenta, strict=True):
            assert weight.grad is not None
            momentum.lerp_(weight.grad, 1 - MOMENTUM)
            direction = orthogonalised(weight.grad.lerp(momentum, MOMENTUM))
            weight.mul_(kept).addcmul_(direction, self.size, value=-0.2 * max(weight.shape) ** 0.5)
