"""The window model's solver beside plain torchcde: time for an epoch, agreement and memory.

Run it on one core: OMP_NUM_THREADS=1 python benchmarks/window_solver.py
"""

import time
from dataclasses import replace

import torch
from torch import Tensor
from torch.nn import functional

from flowpath_train.models.window import WindowFlowPath, WindowShape
from flowpath_train.models.window_knots import Series, to_knots
from flowpath_train.models.window_solver import SCHEMES, path_increments, solve
from flowpath_train.paper.tables import markdown
from flowpath_train.paper.training import Labelled, Training, train

CLASSES = 4
# The shape, then cases, channels, knots, batch size and repeats.
SIZES = {
    "the defaults": (WindowShape(), 192, 3, 64, 32, 7),
    "the defaults, a knot per sample": (WindowShape(), 192, 3, 206, 32, 5),
    "rk4": (WindowShape(solver="rk4"), 192, 3, 64, 32, 5),
    "the paper's PAMAP2 size": (
        WindowShape(path="gru", hidden=128, layers=4, path_channels=18),
        *(128, 17, 600, 128, 5),
    ),
}


def random_walks(cases: int, channels: int, length: int) -> Labelled:
    torch.manual_seed(0)
    values = torch.randn(cases, length, channels).cumsum(1) / length**0.5
    values[torch.rand(values.shape) < 0.5] = torch.nan
    series = Series(torch.linspace(0, 1, length).expand(cases, -1), values)
    return Labelled(series, torch.arange(cases) % CLASSES)


def new_model(shape: WindowShape, data: Labelled) -> WindowFlowPath:
    torch.manual_seed(0)
    return WindowFlowPath(data.series.values.shape[-1], CLASSES, shape)


def epoch_seconds(shape: WindowShape, data: Labelled, batch: int) -> float:
    """Return the CPU time of a whole epoch: batches, knots, flow, solver and optimiser."""
    model = new_model(shape, data)
    start = time.process_time()
    train(model, data, None, data.series.time.shape[1], Training(epochs=1, batch_size=batch), float)
    return time.process_time() - start


def logits_and_gradient(shape: WindowShape, data: Labelled, dtype: torch.dtype) -> list[Tensor]:
    model = new_model(shape, data).to(dtype)
    series = Series(*(part.to(dtype) for part in data.series))
    logits = model(to_knots(series, series.time.shape[1]))
    functional.cross_entropy(logits, data.labels).backward()
    return [logits.detach(), torch.cat([weight.grad.flatten() for weight in model.parameters()])]


def differences(shape: WindowShape, data: Labelled) -> list[str]:
    """Return relative errors of logits and gradient, against torchcde in double precision."""
    plain = replace(shape, engine="torchcde")
    wanted = logits_and_gradient(plain, data, torch.float64)
    cells = []
    for one, dtype in (shape, torch.float64), (shape, torch.float32), (plain, torch.float32):
        pairs = zip(logits_and_gradient(one, data, dtype), wanted, strict=True)
        cells.append(", ".join(f"{(a - b).norm() / b.norm():.0e}" for a, b in pairs))
    return cells


def solver_memory(shape: WindowShape, knots: int, batch: int) -> int:
    """Return the most bytes that the solver holds at once, forwards and backwards.

    The path's increments and their gradient, which are the size of the data, are left out.
    """
    scheme, field = SCHEMES[shape.solver], WindowFlowPath(1, CLASSES, shape).field
    time, increments = path_increments(torch.randn(knots, batch, shape.path_channels), scheme, 1)
    inputs = torch.zeros(batch, shape.hidden), time, increments.requires_grad_(), field.time_weight
    with torch.profiler.profile(profile_memory=True) as profile:
        solve(*inputs, field.layers(), scheme, adjoint=shape.adjoint).sum().backward()
    events = [e for e in profile.profiler.kineto_results.events() if e.name() == "[memory]"]
    changes = [e.nbytes() for e in sorted(events, key=lambda e: e.start_ns())]
    return int(torch.tensor(changes).cumsum(0).max()) - increments.nbytes


def main() -> None:
    lines, errors = [], []
    for name, (shape, cases, channels, length, batch, repeats) in SIZES.items():
        data = random_walks(cases, channels, length)
        plain = replace(shape, engine="torchcde")
        shapes = plain, shape, replace(shape, adjoint=True)
        seconds = [[epoch_seconds(one, data, batch) for one in shapes] for _ in range(repeats)]
        slow, fast, adjoint = torch.tensor(seconds).median(0).values.tolist()
        times = [f"{one:.3f}" for one in (slow, fast, adjoint)]
        lines.append([name, *times, f"{slow / fast:.1f}×"])
        errors.append([name, *differences(shape, data.take(torch.arange(batch)))])
    header = ["size", "torchcde", "ours", "ours, adjoint", "speed-up"]
    print(markdown("CPU seconds for an epoch", header, lines), end="\n\n")
    header = ["size", "ours, float64", "ours, float32", "torchcde, float32"]
    print(markdown("Errors of the logits and the gradient", header, errors), end="\n\n")

    lengths = 2049, 4097, 8193
    lines = [
        [name, *(f"{solver_memory(shape, knots, 32) / 1e6:.1f}" for knots in lengths)]
        for name, shape in (("direct", WindowShape()), ("adjoint", WindowShape(adjoint=True)))
    ]
    print(markdown("The solver's peak MB, by steps", ["", *(str(n - 1) for n in lengths)], lines))


if __name__ == "__main__":
    main()
