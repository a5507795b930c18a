import copy

import numpy as np
import pytest
import torch
import torchcde

from flowpath_edge.readings.faults import FAULTS
from flowpath_edge.readings.ticks import tick_means
from flowpath_edge.runtime.backend import open_backend
from flowpath_edge.runtime.folder import load_model
from flowpath_train.export.folder import export_model, load_network
from flowpath_train.models.flows import SpectralCap
from flowpath_train.models.scan import scan, scan_by_doubling
from tests.support import wearer


def ticks(seconds, fault="field", seed=0, sensors=("ankle", "wrist"), each=10):
    """Return values and mask as (ticks, 1, channels)."""
    recording = wearer(seconds, seed=seed, start=0, sensors=sensors, each=each)
    recording = FAULTS[fault].on_recording(recording, np.random.default_rng(seed))
    binned = [
        tick_means(x.time // 40_000, x.values, seconds * 25) for x in recording.sensors.values()
    ]
    return [torch.from_numpy(np.hstack(x, dtype="f"))[:, None] for x in zip(*binned, strict=True)]


def cold(network, batch=1):
    return torch.zeros(batch, network.state_size)


def test_the_exported_step_matches_torch_over_an_hour(trained, tmp_path):
    manifest, network = trained
    values, observed = ticks(3600)
    last, expected = network.unroll(cold(network), values, observed)
    backend = open_backend(export_model(network, manifest, tmp_path))
    state, logits = cold(network).numpy(), []
    for step in zip(
        *(x.numpy().reshape(18_000, 1, 5, -1) for x in (values, observed)), strict=True
    ):
        state, step_logits = backend.step(state, *step)
        logits.append(step_logits)
    assert np.abs(np.array(logits) - expected.numpy()).max() < 1e-4
    assert np.abs(state - last.numpy()).max() < 1e-4


class Field:
    """dz = f dΦ + (b − λz) dt for all layers, over a path whose last channel is time in steps.

    Coefficients are those of the model, held over each step, but the path's increments and the
    state are torchcde's own. The scheme takes the drift once a step, at the step's first tick.
    """

    def __init__(self, network, path, fields):
        self.network, self.path, self.fields = network, path, fields

    def prod(self, t, z, slope):
        tick = int(t)
        drift, decay = (
            torch.cat([field[k][tick // 5] for field in self.fields], -1) for k in (0, 1)
        )
        change = slope[..., :-1].unflatten(-1, self.path.shape[2:])
        weighed = torch.tanh(self.network.weighing(self.path[tick])) * self.network.along(change)
        drive = self.network.driving(weighed.flatten(1))
        drive = torch.nn.functional.pad(drive, (0, z.shape[-1] - drive.shape[-1]))
        return decay * drive + (drift - decay * z) * slope[..., -1:]


class Knots(torchcde.LinearInterpolation):
    """At a knot, torchcde gives the slope before it, and a forward scheme needs the one after."""

    def derivative(self, t):
        return super().derivative(t + 0.5)


def test_torchcde_integrates_the_same_field_along_the_same_path_to_the_same_state(trained):
    network = copy.deepcopy(trained[1])
    values, observed = ticks(60)
    fields = []
    for layer in network.layers:
        layer.field.register_forward_hook(lambda _, __, field: fields.append(field))
    state, _ = network.unroll(cold(network), values, observed)
    _, path, _ = network.path(cold(network)[:, : network.path.state_size], values, observed)
    time = torch.arange(4, len(path) + 5).div(5, rounding_mode="floor").float()
    knots = torch.cat([torch.zeros_like(path[:1]), path]).flatten(2).transpose(0, 1)
    control = Knots(torch.cat([knots, time[None, :, None]], -1))
    width = sum(network.sizes[2:])
    z = torchcde.cdeint(
        control,
        Field(network, path, fields),
        torch.zeros(1, width),
        control.interval,
        adjoint=False,
        method="euler",
        options={"step_size": 1},
    )
    assert state[:, -width:].abs().max() > 0.3
    assert (z[:, -1] - state[:, -width:]).abs().max() < 1e-4


def test_each_flow_inverts_after_training(trained):
    path = trained[1].path
    _, held, fresh = path.hold(torch.zeros(1, path.state_size), *ticks(60))
    x, time = path.flow_inputs(held, fresh)
    y = path.flow(x, time)
    assert (y - x).abs().max() > 0.02
    assert (path.flow.inverse(y, time) - x).abs().max() < 1e-4
    assert torch.equal(path.flow(x, 0 * time), x)


def test_the_state_stays_finite_and_bounded_over_a_day(trained, monkeypatch):
    for module in ("path", "streaming"):
        monkeypatch.setattr(f"flowpath_train.models.{module}.scan", scan_by_doubling)
    network = trained[1]
    values, observed = ticks(300)
    state, peaks = cold(network), []
    for turn in range(24 * 12):
        gain = (1, 0, 10, 1e7)[turn % 4]
        state, logits = network.unroll(state, values * gain, observed * (gain > 0))
        assert logits.isfinite().all()
        assert state.isfinite().all()
        peaks.append(state[:, network.path.state_size :].abs().max().item())
    assert max(peaks) < 100
    assert peaks[-4:] == pytest.approx(peaks[4:8], rel=1e-3)


@pytest.mark.parametrize("starter", [False, True])
@pytest.mark.parametrize("fault", ["clean", "loss60"])
@pytest.mark.parametrize(("activity", "start"), [("at rest", 80), ("in hard motion", 40)])
def test_different_pasts_give_the_same_labels_within_thirty_seconds(
    model_path, starter, fault, activity, start
):
    network = load_network(load_model(None if starter else model_path)).requires_grad_(False)
    sensors = ["leg"] if starter else ["ankle", "wrist"]
    pasts = [cold(network)]
    for seconds, gain in ((10, 1), (20, 1), (30, 1), (20, -5)):
        values, observed = ticks(seconds, "clean", seconds, sensors)
        pasts.append(network.unroll(cold(network), values * gain, observed)[0])
    present = (x[start * 25 : (start + 40) * 25] for x in ticks(120, fault, 1, sensors, each=40))
    _, logits, _ = network.classify(torch.cat(pasts), *(x.expand(-1, 5, -1) for x in present))
    odds = logits.softmax(-1)
    assert (odds[0] - odds[0, :1]).abs().max() > 0.01
    assert (odds[149:].argmax(-1) == odds[149:, :1].argmax(-1)).all()
    assert (odds[149:] - odds[149:, :1]).abs().max() < 0.002


def test_a_value_that_was_not_observed_has_no_effect(trained):
    network, (values, observed) = trained[1], ticks(10)
    junk = values + 50 * (1 - observed)
    results = [network.unroll(cold(network), x, observed)[1] for x in (values, junk)]
    assert torch.equal(*results)


@pytest.mark.parametrize("length", [1, 2, 7, 33])
def test_the_scan_its_doubling_form_and_its_gradient_agree(length):
    torch.manual_seed(length)
    keep, add = torch.rand(2, length, 3, dtype=torch.float64, requires_grad=True)
    first = torch.randn(3, dtype=torch.float64, requires_grad=True)
    assert torch.allclose(scan(keep, add, first), scan_by_doubling(keep, add, first))
    assert torch.autograd.gradcheck(scan, (keep, add, first))


@pytest.mark.parametrize("seed", range(10))
def test_a_capped_matrix_never_passes_its_cap(seed):
    torch.manual_seed(seed)
    weight = torch.randn(*torch.randint(1, 40, (2,)).tolist()) * 10.0 ** (seed % 4)
    assert torch.linalg.matrix_norm(SpectralCap(0.9)(weight), 2) <= 0.9 + 1e-5
