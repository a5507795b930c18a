"""The recurrence h ← keep·h + add, which serves a long training run and one exported step alike."""

from typing import Any

import torch
from torch import Tensor

# What a scan of unknown length becomes in ONNX. export/operators.py says how it is computed.
DOMAIN, OPERATOR = "flowpath", "Recurrence"


def scan(keep: Tensor, add: Tensor, first: Tensor) -> Tensor:
    """Return h after each update. `add` and the result are (time, *first.shape).

    So is `keep`, unless it is one number for all.
    """
    if isinstance(add.shape[0], torch.SymInt):
        return torch.onnx.ops.symbolic(
            f"{DOMAIN}::{OPERATOR}", (keep, add, first), dtype=add.dtype, shape=add.shape, version=1
        )
    keep = keep.expand_as(add)
    if torch.is_grad_enabled() and (keep.requires_grad or add.requires_grad):
        return _Scan.apply(keep, add, first)
    if add.is_cuda and not torch.compiler.is_exporting():
        return scan_by_doubling(keep, add, first)
    states = []
    for one_keep, one_add in zip(keep.unbind(), add.unbind(), strict=True):
        first = torch.addcmul(one_add, one_keep, first)
        states.append(first)
    return torch.stack(states)


def scan_by_doubling(keep: Tensor, add: Tensor, first: Tensor) -> Tensor:
    """The same in log(time) rounds: more arithmetic, but few kernel launches."""
    reach = 1
    while reach < len(add):
        add = torch.cat([add[:reach], torch.addcmul(add[reach:], keep[reach:], add[:-reach])])
        keep = torch.cat([keep[:reach], keep[reach:] * keep[:-reach]])
        reach *= 2
    return torch.addcmul(add, keep, first)


class _Scan(torch.autograd.Function):
    """The gradient of a scan is a scan backwards, so autograd need not record each update."""

    @staticmethod
    def forward(ctx: Any, keep: Tensor, add: Tensor, first: Tensor) -> Tensor:
        states = scan(keep, add, first)
        ctx.save_for_backward(keep, first, states)
        return states

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        keep, first, states = ctx.saved_tensors
        total = scan(keep.roll(-1, 0).flip(0), gradient.flip(0), torch.zeros_like(first)).flip(0)
        return total * torch.cat([first[None], states[:-1]]), total, total[0] * keep[0]
