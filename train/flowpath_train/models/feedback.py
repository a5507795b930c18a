"""The recurrence of a layer whose field reads its own state, in training and in export."""

from typing import Any

import torch
from torch import Tensor

from flowpath_train.models.scan import DOMAIN

# What a run of unknown length becomes in ONNX. export/operators.py says how it is computed.
OPERATOR = "Feedback"


def feed_back(given: Tensor, share: Tensor, most: Tensor, weight: Tensor, z: Tensor) -> Tensor:
    """Return z after each update z ← target + keep·(z − target), as (time, batch, width).

    The two halves of given + share·z·weight, through tanh and a sigmoid, are the target and the
    keep as a share of `most`. `share` and `most` are (time, batch, 1), and get no gradient.
    """
    inputs = given, share, most, weight, z
    if isinstance(given.shape[0], torch.SymInt):
        shape = given.shape[0], *z.shape
        return torch.onnx.ops.symbolic(
            f"{DOMAIN}::{OPERATOR}", inputs, dtype=z.dtype, shape=shape, version=1
        )
    if torch.is_grad_enabled() and (given.requires_grad or weight.requires_grad):
        return _Feedback.apply(*inputs)
    return _updates(*inputs)[0]


def _updates(
    given: Tensor, share: Tensor, most: Tensor, weight: Tensor, z: Tensor
) -> tuple[Tensor, list[Tensor], list[Tensor]]:
    states, targets, keeps = [], [], []
    for one, one_share, one_most in zip(given.unbind(), share.unbind(), most.unbind(), strict=True):
        target, keep = torch.addmm(one, z * one_share, weight).chunk(2, -1)
        targets.append(target.tanh())
        keeps.append(keep.sigmoid() * one_most)
        z = torch.addcmul(targets[-1], keeps[-1], z - targets[-1])
        states.append(z)
    return torch.stack(states), targets, keeps


class _Feedback(torch.autograd.Function):
    """Takes every update's derivatives at once, which leaves little to do at each."""

    @staticmethod
    def forward(ctx: Any, *inputs: Tensor) -> Tensor:
        states, targets, keeps = _updates(*inputs)
        ctx.save_for_backward(*inputs[1:], states, torch.stack(targets), torch.stack(keeps))
        return states

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        share, most, weight, first, states, target, keep = ctx.saved_tensors
        before = torch.cat([first[None], states[:-1]])
        halves = (1 - keep) * (1 - target * target), (before - target) * keep * (1 - keep / most)
        by_given = torch.stack(halves, 2)
        by_z, back = torch.zeros_like(first), weight.T.contiguous()
        steps = zip(*(x.unbind() for x in (gradient, by_given, keep, share)), strict=True)
        for from_above, one, one_keep, one_share in reversed(list(steps)):
            by_z = by_z + from_above
            by_z = torch.addcmul(
                by_z * one_keep, one.mul_(by_z[:, None]).flatten(1) @ back, one_share
            )
        by_given = by_given.flatten(2)
        by_weight = (before * share).flatten(0, 1).T @ by_given.flatten(0, 1)
        return by_given, None, None, by_weight, by_z
