"""The fast solvers against torchcde, and against answers known in closed form."""

from dataclasses import replace

import pytest
import torch
from torch.nn import functional

from benchmarks.window_solver import solver_memory
from flowpath_train.models import window_solver
from flowpath_train.models.window import WindowFlowPath, WindowShape
from flowpath_train.models.window_knots import Series, to_knots
from flowpath_train.models.window_solver import SCHEMES, path_increments, solve

SMALL = WindowShape(hidden=6, layers=2, path_channels=4)


def outcome(length=40, dtype=torch.float64, **settings):
    """Return the logits and each weight's gradient, for the same weights and data every time."""
    torch.manual_seed(0)
    model = WindowFlowPath(2, 3, replace(SMALL, **settings)).to(dtype)
    torch.nn.init.normal_(model.field.time_weight)
    values = 0.3 * torch.randn(5, length, 2, dtype=dtype).cumsum(1)
    values[torch.rand(values.shape) < 0.3] = torch.nan
    time = torch.rand(5, length, dtype=dtype).cumsum(1) * 2 / length
    logits = model(to_knots(Series(time, values), length))
    functional.cross_entropy(logits, torch.arange(5) % 3).backward()
    return {"logits": logits.detach()} | {name: w.grad for name, w in model.named_parameters()}


def worst_error(found, wanted):
    return max(
        float((found[name] - one).norm() / (one.norm() + 1e-30)) for name, one in wanted.items()
    )


@pytest.mark.parametrize(
    "settings",
    [
        *({"solver": solver} for solver in SCHEMES),
        *({"path": path} for path in ("gru", "coupling", "mlp", "spline")),
        {"solver": "rk4", "substeps": 2, "readout": "pooled"},
        {"intensity": True, "inputs": "both", "layers": 1},
        {"inputs": "observed", "layers": 4, "readout": "pooled"},
        {"length": 2},
    ],
    ids=str,
)
def test_the_fast_solver_gives_the_outputs_and_gradients_of_torchcde(settings):
    assert worst_error(outcome(**settings), outcome(engine="torchcde", **settings)) < 1e-9


@pytest.mark.parametrize("large", [2**24, 0], ids=["small model", "large model"])
def test_in_single_precision_they_differ_only_by_rounding(large, monkeypatch):
    monkeypatch.setattr(window_solver, "LARGE_PRODUCT", large)
    wanted = outcome(dtype=torch.float32, engine="torchcde")
    assert worst_error(outcome(dtype=torch.float32), wanted) < 1e-4


@pytest.mark.parametrize("readout", ["last", "pooled"])
@pytest.mark.parametrize("solver", SCHEMES)
def test_adjoint_gradients_equal_direct_ones_between_checkpoints_too(solver, readout, monkeypatch):
    monkeypatch.setattr(window_solver, "BLOCK", 4)
    monkeypatch.setattr(window_solver, "CHECKPOINTS", 3)
    direct = outcome(solver=solver, readout=readout, engine="torchcde")
    assert worst_error(outcome(solver=solver, readout=readout, adjoint=True), direct) < 1e-9


@pytest.mark.parametrize("path", ["resnet", "gru", "coupling"])
def test_the_adjoint_reaches_every_weight_of_the_flow(path):
    found = outcome(path=path, adjoint=True)
    of_flow = [one for name, one in found.items() if name.startswith(("flow.", "embed."))]
    assert len(of_flow) > 4
    assert all(one.abs().max() > 0 for one in of_flow)
    assert worst_error(found, outcome(path=path, engine="torchcde")) < 1e-9


def test_the_continuous_adjoint_of_torchcde_nears_the_direct_gradient_as_steps_shrink():
    errors = []
    for substeps in 1, 16:
        settings = {"length": 6, "solver": "rk4", "substeps": substeps}
        found = outcome(engine="torchcde", adjoint=True, **settings)
        errors.append(worst_error(found, outcome(**settings)))
    assert errors[1] < min(errors[0] / 4, 0.01)


def test_the_adaptive_solver_agrees_with_fine_fixed_steps():
    found = outcome(length=6, solver="dopri5")["logits"]
    wanted = outcome(length=6, solver="rk4", substeps=16)["logits"]
    torch.testing.assert_close(found, wanted, atol=1e-3, rtol=0)


def test_the_adjoints_memory_does_not_grow_with_length(monkeypatch):
    monkeypatch.setattr(window_solver, "BLOCK", 8)
    monkeypatch.setattr(window_solver, "CHECKPOINTS", 4)
    adjoint = replace(SMALL, adjoint=True)
    assert solver_memory(adjoint, 257, 16) <= solver_memory(adjoint, 33, 16) * 1.05
    assert solver_memory(SMALL, 257, 16) > solver_memory(SMALL, 33, 16) * 2.5


@pytest.mark.parametrize("solver", SCHEMES)
def test_each_solver_converges_at_its_order(solver):
    # For z > 0 this field is tanh(z), and dz = tanh(z) dΦ gives sinh z = sinh z₀ · exp(Φ − Φ₀).
    one, zero = torch.ones(1, 1).double(), torch.zeros(1).double()
    path = torch.tensor([0.0, 0.8, 1.5, 2.5]).double().view(-1, 1, 1)
    exact = torch.asinh(torch.sinh(0.3 * one) * path[-1].exp())
    scheme = SCHEMES[solver]
    errors = [
        solve(0.3 * one, *path_increments(path, scheme, substeps), zero, [(one, zero)] * 2, scheme)
        - exact
        for substeps in (32, 64)
    ]
    assert float(torch.log2(errors[0] / errors[1])) == pytest.approx(scheme.order, abs=0.15)
