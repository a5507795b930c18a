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
from flowpath_train.models.feedback import feed_back
from flowpath_train.models.flows import SpectralCap
from flowpath_train.models.path import LearnedPath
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

    What the layers read from below is the model's, held over each step, but the path's increments
    and the state are torchcde's own. The scheme takes the drift once a step, at its first tick.
    """

    def __init__(self, network, path, calls):
        self.network, self.path, self.calls = network, path, calls

    def coefficients(self, step, z):
        for (layer, (_, below, lacking, _)), own in zip(self.calls, z.chunk(2, -1), strict=True):
            target, keep, _ = layer.coefficients(layer.norm(below[step])).chunk(3, -1)
            if layer.feedback is not None:
                more = (lacking[step] * own @ layer.feedback).chunk(2, -1)
                target, keep = target + more[0], keep + more[1]
            floor = 0.2 * (1 - lacking[step]) + 0.01 * lacking[step]
            yield target.tanh(), 1 - keep.sigmoid() * (1 - floor / 5)

    def prod(self, t, z, slope):
        tick = int(t)
        parts = zip(*self.coefficients(tick // 5, z), strict=True)
        target, decay = (torch.cat(part, -1) for part in parts)
        change = slope[..., :-1].unflatten(-1, self.path.shape[2:])
        weighed = torch.tanh(self.network.weighing(self.path[tick])) * self.network.along(change)
        drive = self.network.driving(weighed.flatten(1))
        drive = torch.nn.functional.pad(drive, (0, z.shape[-1] - drive.shape[-1]))
        return decay * drive + decay * (target - z) * slope[..., -1:]


class Knots(torchcde.LinearInterpolation):
    """At a knot, torchcde gives the slope before it, and a forward scheme needs the one after."""

    def derivative(self, t):
        return super().derivative(t + 0.5)


def test_torchcde_integrates_the_same_field_along_the_same_path_to_the_same_state(trained):
    network = copy.deepcopy(trained[1])
    values, observed = ticks(60)
    calls = []
    for layer in network.layers:
        layer.register_forward_pre_hook(lambda *call: calls.append(call))
    state, _ = network.unroll(cold(network), values, observed)
    _, path, _ = network.path(cold(network)[:, : network.path.state_size], values, observed)
    time = torch.arange(4, len(path) + 5).div(5, rounding_mode="floor").float()
    knots = torch.cat([torch.zeros_like(path[:1]), path]).flatten(2).transpose(0, 1)
    control = Knots(torch.cat([knots, time[None, :, None]], -1))
    width = sum(network.sizes[-2:])
    z = torchcde.cdeint(
        control,
        Field(network, path, calls),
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
    _, x, time, _ = path.flow_inputs(torch.zeros(1, path.state_size), *ticks(60))
    y = path.flow(x, time)
    assert (y - x).abs().max() > 0.02
    assert (path.flow.inverse(y, time) - x).abs().max() < 1e-4
    assert torch.equal(path.flow(x, 0 * time), x)


def test_the_state_stays_finite_and_bounded_over_a_day(trained, monkeypatch):
    def quick_scan(keep, add, first):
        return scan_by_doubling(keep.expand_as(add), add, first)

    for module in ("path", "streaming"):
        monkeypatch.setattr(f"flowpath_train.models.{module}.scan", quick_scan)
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


@pytest.mark.parametrize("length", [1, 2, 9])
def test_the_gradient_of_the_feedback_is_that_of_its_updates(length):
    torch.manual_seed(length)
    given, weight, z = (
        torch.randn(shape, dtype=torch.float64, requires_grad=True)
        for shape in ((length, 2, 6), (3, 6), (2, 3))
    )
    share, most = 0.5 + torch.rand(2, length, 2, 1, dtype=torch.float64) / 2
    assert torch.autograd.gradcheck(feed_back, (given, share, most, weight, z))


def test_a_few_lost_readings_do_not_move_the_path_of_a_sensor_at_rest():
    path = LearnedPath([f"hip.acc_{axis}" for axis in "xyz"], 0.04, "none", 1)
    values, observed = torch.tensor([0.3, 0.0, 1.7]).expand(500, 1, 3), torch.ones(500, 1, 3)
    observed[300:309] = observed[320:] = 0
    _, points, fresh = path(torch.zeros(1, path.state_size), values, observed)
    assert (points[290:320] - points[290]).abs().max() < 1e-4
    assert path.lacking(fresh)[:320].max() < 1e-6
    assert points[-1, ..., :3].abs().max() == 0
    assert path.lacking(fresh)[-1] == 1


def test_a_channel_that_a_sensor_never_had_is_not_lacking():
    path = LearnedPath(["hip.a", "hip.b", "chest.pulse"], 0.04, "none", 1)
    _, _, fresh = path(torch.zeros(1, path.state_size), *torch.ones(2, 5, 1, 3))
    assert path.lacking(fresh).abs().max() < 1e-6


@pytest.mark.parametrize("seed", range(3))
def test_the_products_of_vectors_stay_the_same_when_a_sensor_is_turned(seed):
    torch.manual_seed(seed)
    names = [f"hip.{kind}_{axis}" for kind in ("acc", "gyro", "mag") for axis in "xyz"]
    path, values = LearnedPath(names, 0.04, "none", 1), torch.randn(50, 1, 9)
    turn = torch.block_diag(*[torch.linalg.qr(torch.randn(3, 3)).Q] * 3)
    plain, turned = (
        path(torch.zeros(1, path.state_size), x, torch.ones_like(x))[1]
        for x in (values, values @ turn)
    )
    assert {"up·motion", "up·gyro", "up·mag", "motion·motion"} <= set(path.columns[9:])
    assert (plain - turned)[..., 9:].abs().max() < 1e-4
    assert (plain - turned)[..., :9].abs().max() > 1


@pytest.mark.parametrize("seed", range(10))
def test_a_capped_matrix_never_passes_its_cap(seed):
    torch.manual_seed(seed)
    weight = torch.randn(*torch.randint(1, 40, (2,)).tolist()) * 10.0 ** (seed % 4)
    assert torch.linalg.matrix_norm(SpectralCap(0.9)(weight), 2) <= 0.9 + 1e-5
