"""The gradient step that both models train with, and the device that they train on."""

import math

import torch
from torch import Tensor, nn

from flowpath_edge.errors import FlowPathError

WARM_UP = 0.04
LARGEST_GRADIENT = 1.0


def choose_device(name: str) -> torch.device:
    """Return the device for "auto", "cpu" or "cuda"."""
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    if name == "cuda" and not torch.cuda.is_available():
        raise FlowPathError(
            f"torch {torch.__version__} sees no CUDA GPU. Use --device cpu, or install a CUDA "
            "build of torch and the NVIDIA driver."
        )
    return torch.device(name)


def rate_at(progress: float) -> float:
    """Return the share of the full learning rate: a short warm-up, then a cosine to zero."""
    return min(1.0, 0.05 + progress / WARM_UP) * (1 + math.cos(math.pi * progress)) / 2


class Optimiser:
    """AdamW with clipped gradients. Only matrices decay."""

    def __init__(self, model: nn.Module, learning_rate: float, weight_decay: float) -> None:
        self.learning_rate = learning_rate
        self.weights = [weight for weight in model.parameters() if weight.requires_grad]
        groups = [
            {"params": [w for w in self.weights if w.ndim > 1], "weight_decay": weight_decay},
            {"params": [w for w in self.weights if w.ndim <= 1], "weight_decay": 0.0},
        ]
        self.adam = torch.optim.AdamW(groups, lr=learning_rate, fused=True)

    def descend(self, loss: Tensor, rate: float = 1.0) -> None:
        """Take one step, at `rate` times the learning rate."""
        for group in self.adam.param_groups:
            group["lr"] = self.learning_rate * rate
        self.adam.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(self.weights, LARGEST_GRADIENT, foreach=True)
        self.adam.step()
