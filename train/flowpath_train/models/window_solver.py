"""Fixed-step Runge-Kutta solvers for dz = f(t, z) dΦ, with the gradient written by hand.

They compute what `torchcde.cdeint` computes for the same field, path and method. They are faster
because dΦ is found for all steps at once, autograd records nothing inside the loop, and the
weights' gradients take one matrix product for each block of steps.

The backward pass carries the adjoint state a = ∂loss/∂z from the last step to the first. It is
the adjoint of the discrete steps, so it is exact at any step size. It needs each block's
activations, which are either kept from the forward pass or, with `adjoint`, computed again from
one of a fixed number of saved states.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

# The steps whose activations are held together. Few enough to stay in the processor's cache.
BLOCK = 32
# The most states that the adjoint method saves. Up to BLOCK × CHECKPOINTS steps, it costs one more
# forward pass; past that it trades time, and never memory.
CHECKPOINTS = 64
# Multiply-adds in one pass through the field's last layer, from which oneDNN repays its overhead.
LARGE_PRODUCT = 2**24


class Scheme(NamedTuple):
    """An explicit Runge-Kutta method.

    Stage i is taken `nodes[i]` of the way through a step. `rows[i]` weighs the slopes so far to
    give the next stage's state, and the last row gives the next step's.
    """

    order: int
    nodes: tuple[float, ...]
    rows: tuple[tuple[float, ...], ...]


SCHEMES = {
    "euler": Scheme(1, (0,), ((1,),)),
    "midpoint": Scheme(2, (0, 1 / 2), ((1 / 2,), (0, 1))),
    "heun3": Scheme(3, (0, 1 / 3, 2 / 3), ((1 / 3,), (0, 2 / 3), (1 / 4, 0, 3 / 4))),
    "rk4": Scheme(
        4,
        (0, 1 / 3, 2 / 3, 1),
        ((1 / 3,), (-1 / 3, 1), (1, -1, 1), (1 / 8, 3 / 8, 3 / 8, 1 / 8)),
    ),
}


def path_increments(knots: Tensor, scheme: Scheme, substeps: int) -> tuple[Tensor, Tensor]:
    """Return the time, from 0 to 1, and dΦ at each stage of each step.

    Φ is the Hermite cubic with backward differences through `knots`, which is (knots, batch,
    channels). The results are (stages,) and (stages, batch, channels), where `stages` counts every
    stage of `substeps` steps between each two knots.
    """
    rise = knots.diff(dim=0)
    before = torch.cat([rise[:1], rise[:-1]])
    part = knots.new_tensor(
        [(i + node) / substeps for i in range(substeps) for node in scheme.nodes]
    )
    bend = (4 * part - 3 * part**2)[:, None, None]
    slopes = before[:, None] + bend * (rise - before)[:, None]
    time = (torch.arange(len(rise), device=knots.device)[:, None] + part) / len(rise)
    return time.flatten(), slopes.flatten(0, 1) / substeps


def solve(
    first: Tensor,
    time: Tensor,
    increments: Tensor,
    time_weight: Tensor,
    layers: Sequence[tuple[Tensor, Tensor]],
    scheme: Scheme,
    *,
    adjoint: bool = False,
    every_step: bool = False,
) -> Tensor:
    """Return the last state as (1, batch, hidden), or each step's as (steps, batch, hidden).

    `first` is (batch, hidden); `time` and `increments` come from `path_increments`. The field is
    `layers` (the weights and biases of linear layers) with ReLU between them and tanh at the end,
    read as (batch, channels, hidden). Its first layer also adds `time_weight` times the time.
    """
    # The blocks use tanh(x) = 2 (sigmoid(2x) − 1/2): on some processors sigmoid is far faster.
    *inner, (weight, bias) = layers
    weights = [tensor for layer in (*inner, (2 * weight, 2 * bias)) for tensor in layer]
    keep = torch.is_grad_enabled() and not adjoint
    return _Solve.apply(scheme, keep, every_step, first, time, increments, time_weight, *weights)


def _add_up(total: Tensor | None, factors: Sequence[float], terms: Sequence[Tensor]) -> Tensor:
    """Return `total` plus each term times its factor. At least one factor is not zero."""
    for factor, term in zip(factors, terms, strict=True):
        if factor and total is None:
            total = term if factor == 1 else term * factor
        elif factor and total is not None:
            total = torch.add(total, term, alpha=factor)
    assert total is not None
    return total


def _suits_onednn(increments: Tensor, weight: Tensor) -> bool:
    """torch's own matrix product leaves AVX-512 unused on AMD processors, and oneDNN does not."""
    return (
        increments.shape[1] * weight.numel() >= LARGE_PRODUCT
        and (weight.device.type, weight.dtype) == ("cpu", torch.float32)
        and torch.backends.mkldnn.is_available()
        and torch.backends.cpu.get_cpu_capability() == "AVX512"
    )


def _by_onednn(left: Tensor, right: Tensor, bias: Tensor | None = None) -> Tensor:
    return torch.ops.mkldnn._linear_pointwise(left, right.T, bias, "none", [], "")


class _Blocks:
    """One solve, cut into blocks of steps that can each be run forwards and backwards."""

    def __init__(
        self, scheme: Scheme, time: Tensor, increments: Tensor, time_weight: Tensor, *layers: Tensor
    ) -> None:
        self.scheme = scheme
        self.stages = len(scheme.nodes)
        self.time = time.split(BLOCK * self.stages)
        self.increments = increments.unsqueeze(-1).split(BLOCK * self.stages)
        self.time_weight = time_weight
        self.weights, self.biases = layers[::2], layers[1::2]
        self.transposed = [weight.T.contiguous() for weight in self.weights]
        self.onednn = _suits_onednn(increments, self.weights[-1])

    def __len__(self) -> int:
        return len(self.time)

    def forward(self, block: int, state: Tensor) -> list[Tensor]:
        """Return the block's tape: the state at each stage and at the end, then each activation."""
        increments = 2 * self.increments[block]
        count, batch, channels, _ = increments.shape
        activations = [state.new_empty(count, batch, len(bias)) for bias in self.biases]
        first_biases = torch.addr(self.biases[0], self.time[block], self.time_weight)
        matrices = activations[-1].view(count, batch, channels, -1)
        half = state.new_tensor(0.5)
        states, slopes = [state], []
        for at, (bias, increment, matrix, *outputs) in enumerate(
            zip(first_biases, increments, matrices, *activations, strict=True)
        ):
            x = torch.addmm(bias, states[-1], self.transposed[0], out=outputs[0])
            for layer in range(1, len(outputs)):
                weight, bias = self.transposed[layer], self.biases[layer]
                if self.onednn:
                    x = outputs[layer].copy_(_by_onednn(x.relu_(), weight, bias))
                else:
                    x = torch.addmm(bias, x.relu_(), weight, out=outputs[layer])
            slopes.append((matrix.sigmoid_().sub_(half) * increment).sum(1))
            stage = at % self.stages
            states.append(
                _add_up(states[at - stage], self.scheme.rows[stage], slopes[at - stage :])
            )
        return [torch.stack(states), *activations]

    def backward(
        self,
        block: int,
        tape: list[Tensor],
        adjoint: Tensor,
        outside: Tensor | None,
        scratch: Tensor,
    ) -> tuple[Tensor, Tensor, list[Tensor]]:
        """Carry the adjoint state from the block's end to its start.

        `outside` is the loss's own gradient at the end of each step, if it reads them. `scratch`
        has room for a block's matrices, since fresh memory of that size is slow to get. Returns
        the adjoint state, and the gradients of the block's increments and of the weights.
        """
        states, *hidden, last = tape
        increments = 2 * self.increments[block]
        count, batch, channels, _ = increments.shape
        matrices = last.view(count, batch, channels, -1)
        # Each layer's local derivative, which the loop turns in place into its output's gradient.
        by_matrix = scratch[:count]
        torch.addcmul(last.new_tensor(0.25), matrices, matrices, value=-1, out=by_matrix)
        deltas = [*(h.sign() for h in hidden), by_matrix.mul_(increments).view_as(last)]
        rows = list(zip(by_matrix, *deltas, strict=True))
        columns = [[row[i] for row in self.scheme.rows[i:]] for i in range(self.stages)]
        product = _by_onednn if self.onednn else torch.mm
        by_slope: list[Tensor] = []
        for step in reversed(range(count // self.stages)):
            later = [adjoint if outside is None else adjoint + outside[step]]
            for stage in reversed(range(self.stages)):
                matrix, *delta = rows[step * self.stages + stage]
                by_slope.append(_add_up(None, columns[stage], later).unsqueeze(1))
                matrix.mul_(by_slope[-1])
                for layer in range(len(delta) - 1, 0, -1):
                    delta[layer - 1].mul_(product(delta[layer], self.weights[layer]))
                later.insert(0, product(delta[0], self.weights[0]))
            adjoint = sum(later[1:], later[0])
        by_weights = [self.time[block] @ deltas[0].sum(1)]
        for inputs, outputs in zip((states[:-1], *hidden), deltas, strict=True):
            x, y = inputs.flatten(0, 1), outputs.flatten(0, 1)
            # oneDNN copies its left matrix, so that is the narrow one.
            by_weights += [product(x.T, y).T if self.onednn else y.T @ x, outputs.sum((0, 1))]
        by_increments = 2 * torch.mul(matrices, torch.stack(by_slope[::-1]), out=by_matrix).sum(-1)
        return adjoint, by_increments, by_weights


class _Solve(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, scheme: Scheme, keep: bool, every_step: bool, state: Tensor, *inputs: Tensor
    ) -> Tensor:
        ctx.save_for_backward(*inputs)
        ctx.scheme, ctx.every_step, ctx.tapes, ctx.checkpoints = scheme, every_step, [], []
        steps = []
        with torch.inference_mode():
            blocks = _Blocks(scheme, *inputs)
            ctx.spacing = math.ceil(len(blocks) / CHECKPOINTS)
            for block in range(len(blocks)):
                if block % ctx.spacing == 0:
                    ctx.checkpoints.append(state)
                tape = blocks.forward(block, state)
                state = tape[0][-1].clone()
                if keep:
                    ctx.tapes.append(tape)
                if every_step:
                    steps.append(tape[0][blocks.stages :: blocks.stages])
                del tape
        return torch.cat(steps or [state[None]])

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        time, increments, *weights = ctx.saved_tensors
        by_increments = torch.empty_like(increments)
        by_weights = [torch.zeros_like(weight) for weight in weights]
        with torch.inference_mode():
            blocks = _Blocks(ctx.scheme, time, increments, *weights)
            parts = by_increments.split(BLOCK * blocks.stages)
            outside = gradient.split(BLOCK) if ctx.every_step else [None] * len(blocks)
            adjoint = torch.zeros_like(gradient[-1]) if ctx.every_step else gradient[-1]
            scratch = gradient.new_empty(*parts[0].shape, gradient.shape[-1])
            for block in reversed(range(len(blocks))):
                adjoint, part, more = blocks.backward(
                    block, _tape(ctx, blocks, block), adjoint, outside[block], scratch
                )
                parts[block].copy_(part)
                for total, one in zip(by_weights, more, strict=True):
                    total.add_(one)
        return None, None, None, adjoint.clone(), None, by_increments, *by_weights


def _tape(ctx: Any, blocks: _Blocks, block: int) -> list[Tensor]:
    """Return a block's tape: the kept one, or one computed from the last checkpoint before it."""
    if ctx.tapes:
        return ctx.tapes[block]
    state = ctx.checkpoints[block // ctx.spacing]
    for earlier in range(block - block % ctx.spacing, block):
        state = blocks.forward(earlier, state)[0][-1].clone()
    return blocks.forward(block, state)
